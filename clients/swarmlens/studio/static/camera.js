// The one camera that Collect and Try share: the browser's webcam, or a source that swarmlens opens.

import { CANNOT_SHOW, watchFeed } from "../web/feed.js";
import { Stage } from "../web/stage.js";
import { $, ask, fill, h } from "./dom.js";
import { changed, newKey, state } from "./store.js";

// `swarmlens run` asks a webcam for the same size, so a region means the same there.
const SIZE = { width: 640, height: 480 }, JPEG_QUALITY = 0.85, STALL_MS = 3000;
const WEBCAM_FAULTS = {
  NotAllowedError: "Allow the camera for this page, in the browser's address bar.",
  NotFoundError: "No webcam was found. Plug one in, or choose another source.",
};

const panel = $("#camera"), picker = $("#sources"), listeners = [];
let stop = () => {}, webcams = [], typed = [];

export const camera = {
  stage: new Stage(panel.querySelector(".stage")),
  choice: "",  // It is empty, `webcam:` and a device's id, or `source:` and a name.
  session: "",  // It changes whenever a camera is turned on.
  status: null,
  grab: null,  // While there is a live picture, this gives it as a blob.
  onFrame: listener => listeners.push(listener),
  get source() { return this.choice.startsWith("source:") ? this.choice.slice(7) : null; },

  moveTo(section, region) {
    const place = section.querySelector(".camera-place");
    if (panel.parentNode !== place) place.append(panel);
    Object.assign(panel, { hidden: false, className: this.choice ? "" : "off" });
    this.stage.showRegion(region);
    const sources = [...new Set([...state.sources, ...typed])];
    const options = [
      ["", "Camera off"],
      ["webcam:", "Webcam"],
      ...webcams.length > 1 ? webcams.map(device => [`webcam:${device.deviceId}`, device.label]) : [],
      ...sources.map(name => [`source:${name}`, withoutSecrets(name)]),
      ["other", "Another camera or stream…"],
    ];
    if (picker.length !== options.length) fill(picker, options.map(([value, text]) => h("option", { value }, text)));
    picker.value = this.choice;
  },

  // With no argument, it starts the last camera again, or else the likeliest one.
  turnOn(choice = this.choice || (state.sources.length ? `source:${state.sources[0]}` : "webcam:")) {
    stop();
    stop = () => {};
    Object.assign(this, { choice, session: newKey(), grab: null, status: undefined });
    this.stage.draw(null);
    setStatus(choice ? { title: "Starting the camera…" } : null);
    if (choice) stop = this.source === null ? openWebcam(choice.slice(7)) : openSource(this.source);
  },
  get needsStart() { return !this.choice || Boolean(this.status?.ended); },
};

picker.onchange = async () => {
  if (picker.value !== "other") return camera.turnOn(picker.value);
  const hint = "Give an rtsp:// or http:// address, a webcam's number, or picamera. It is not saved.";
  const name = (await ask("Which camera?", hint, "Connect"))?.trim();
  if (!name) return changed();
  typed.push(name);
  camera.turnOn(`source:${name}`);
};

function withoutSecrets(name) {
  return name.includes("://") ? URL.parse(name)?.hostname || "Stream" : name.split(/[\\/]/).pop() || name;
}

function setStatus(status) {
  const isNews = camera.status === undefined || camera.status?.title !== status?.title;
  camera.status = status;
  if (status) camera.grab = null;
  camera.stage.say(status);
  if (isNews) changed();
}

function show(picture, grab) {
  camera.grab = grab;
  setStatus(null);
  if (!panel.checkVisibility()) return;
  camera.stage.draw(picture);
  listeners.forEach(listener => listener());
}

function openSource(name) {
  let newest;
  const feed = watchFeed("source", (frame, status) => {
    newest = frame ?? newest;
    if (status) {
      if (frame) camera.stage.draw(frame.picture);
      setStatus(status);
    } else if (!newest.picture) setStatus(CANNOT_SHOW);
    else if (frame) show(frame.picture, () => frame.blob);
  }, name);
  feed.closed.then(saidWhy => saidWhy || setStatus({ title: "The studio has stopped", ended: true }));
  return feed.stop;
}

function openWebcam(deviceId) {
  const video = h("video", { muted: true, playsInline: true }), canvas = h("canvas");
  let stream, watchdog, isStopped = false;

  function grab() {
    Object.assign(canvas, { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    return new Promise(resolve => canvas.toBlob(resolve, "image/jpeg", JPEG_QUALITY));
  }

  function onFrame() {
    if (isStopped) return;
    clearTimeout(watchdog);
    watchdog = setTimeout(() => setStatus({ title: "No new frames", detail: "The webcam has stalled." }), STALL_MS);
    video.requestVideoFrameCallback(onFrame);
    show(video, grab);
  }

  function release() {
    isStopped = true;
    clearTimeout(watchdog);
    stream?.getTracks().forEach(track => track.stop());
  }

  function fail(title, detail) {
    if (!isStopped) setStatus({ title, detail, ended: true });
    release();
  }

  (async () => {
    stream = await navigator.mediaDevices.getUserMedia({ video: { ...SIZE, ...deviceId && { deviceId: { exact: deviceId } } } });
    if (isStopped) return release();
    stream.getTracks()[0].onended = () => fail("The webcam is lost", "Plug it in again.");
    webcams = (await navigator.mediaDevices.enumerateDevices()).filter(device => device.kind === "videoinput");
    video.srcObject = stream;
    video.requestVideoFrameCallback(onFrame);
    await video.play();
  })().catch(error => fail("The webcam does not open", WEBCAM_FAULTS[error.name] ?? "Close other programs that use it."));
  return release;
}
