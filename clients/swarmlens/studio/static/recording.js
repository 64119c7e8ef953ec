// The button that records while it is held. Each hold is one recording, and so one group.

import { setText } from "../web/stage.js";
import { camera } from "./camera.js";
import { $, counted, isPlainKey } from "./dom.js";
import { act, addPhotos, changed, complain, newKey, offerUndo, state } from "./store.js";

// Frames that are closer than this are all but the same.
const MS_BETWEEN_FRAMES = 190;

const button = $("#record");
let label, take = null, isStarting = false;

export function showRecording(forLabel) {
  label = forLabel;
  button.disabled = !camera.needsStart && !take && !(label && camera.grab && !state.read_only);
  button.classList.toggle("recording", Boolean(take));
  button.classList.toggle("armed", !camera.needsStart);
  setText(button, take ? `Recording… ${counted(take.count, "photo")}`
    : camera.needsStart ? (camera.choice ? "Start it again" : "Turn the camera on")
    : label ? `Hold to record “${label}”` : "Choose a class to record");
}

function start() {
  if (take || !label || !camera.grab || state.read_only) return;
  take = { label, key: newKey(), count: 0, due: 0 };
  keepFrame();
}

function keepFrame() {
  if (!take || performance.now() < take.due) return;
  const own = take;
  own.due = performance.now() + MS_BETWEEN_FRAMES;
  own.count++;
  addPhotos(camera.grab(), { label: own.label, recording: own.key, step: own.key }).then(changed, error => {
    own.hasFailed = true;
    complain(error);
    finish();
  });
  showRecording(label);
}

async function finish() {
  const own = take;
  if (!own) return;
  take = null;
  showRecording(label);
  if (await act("refresh") && !own.hasFailed) offerUndo(`Recorded ${counted(own.count, "photo")} of “${own.label}”`);
}

const isHoldKey = event => event.key.toLowerCase() === "r" || (event.target === button && [" ", "Enter"].includes(event.key));

camera.onFrame(keepFrame);
button.onpointerdown = event => {
  isStarting = camera.needsStart;
  if (event.button) return;
  button.setPointerCapture(event.pointerId);
  start();
};
button.onlostpointercapture = finish;
button.oncontextmenu = event => event.preventDefault();  // A long touch would open the menu.
button.onclick = event => {
  // A recording that ran to the end of a video must not start that again.
  if (camera.needsStart) return (isStarting || !event.detail) && camera.turnOn();
  if (!event.detail) finish(start());  // Assistive tools can only click, which takes one photo.
};
addEventListener("keydown", event => {
  if (!isPlainKey(event) || !isHoldKey(event) || !button.checkVisibility() || (camera.needsStart && !take)) return;
  event.preventDefault();
  if (!event.repeat) start();
});
addEventListener("keyup", event => isHoldKey(event) && finish());
addEventListener("blur", finish);
