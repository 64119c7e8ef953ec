// The screen that shows the model's answer for a live picture, a photo, or a frame kept for review.

import { CANNOT_SHOW, decoded } from "../web/feed.js";
import { Stage, percent, setText } from "../web/stage.js";
import { camera } from "./camera.js";
import { $, chooseFiles, fill, h, icon, isPlainKey, nameOf, sentence } from "./dom.js";
import { act, addPhotos, changed, colourOf, complain, dot, edit, labelForKey, largeUrl, offerUndo, request, requestJson, state, toast } from "./store.js";
import { isBlocked, isTraining, progressText, train } from "./train.js";

const MOST_IN_FLIGHT = 2, MOST_MS_FOR_AN_ANSWER = 2000, MS_AFTER_AN_ERROR = 1000, FRAMES_FOR_RATE = 30;
const section = $("#try"), reviewStage = new Stage($("#review .stage"));
const leaving = new Set();  // These kept frames are on their way out, so the next one shows at once.
const startButton = h("button.primary", { id: "try-camera", onclick: () => camera.turnOn() });
let isReviewing = false, position = 0, tried = null;
// A subject is what the answer is about: a kept frame's `id`, or a `blob` with its `name` or `recording`.
let subject = null, shownKey, rows = new Map();
let inFlight = 0, sent = 0, answered = 0, pausedUntil = 0, watchdog, times = [];

const waiting = () => state.to_review.filter(photo => !leaving.has(photo.id));
const isLive = () => !section.hidden && !isReviewing && Boolean(camera.grab);

export function render() {
  const queue = waiting();
  position = Math.max(0, Math.min(position, queue.length - 1));
  if (camera.choice) tried = null;
  const { region } = state.result ?? state;  // The model keeps the region that it was trained with.
  camera.moveTo(section, region);
  camera.stage.notice.append(Object.assign(startButton, { hidden: !camera.needsStart }));
  setText(startButton, camera.choice ? "Start it again" : "Turn the camera on");
  section.querySelector(".camera-place").hidden = $("#try-photo").hidden = isReviewing;
  $("#review").hidden = !isReviewing;
  $("#show-live").ariaPressed = !isReviewing;
  $("#show-review").ariaPressed = isReviewing;
  setText($("#review-count"), String(queue.length)).hidden = !queue.length;
  reviewStage.showRegion(region);
  fill($("#review-bar"), reviewBar(queue)).hidden = !queue.length;
  fill($("#labels"), labelRows());
  fill($("#retrain"), retraining());

  const key = [isReviewing ? queue[position]?.id : [camera.session, isLive(), tried?.name], state.result?.search].join();
  if (key === shownKey) return showAnswer();
  shownKey = key;
  setSubject(null);
  if (isReviewing) showKept(queue[position], key);
  else if (!camera.choice) showTried(key);
}

export function leave() {
  startButton.remove();
  shownKey = undefined;
  setText($("#rate"), "");
}

function setSubject(next) {
  subject = next;
  if (!next?.recording) times = [];
  showAnswer();
}

async function judge(next, path, key) {
  const answer = state.result && await requestJson(path, next.blob).then(prediction => ({ prediction }), error => ({ error }));
  if (key === shownKey) setSubject({ ...next, ...answer });
}

async function showKept(photo, key) {
  const picture = photo && await request(largeUrl(photo.id)).then(async response => decoded(await response.blob()), () => null);
  if (key !== shownKey) return;
  const none = { title: "Nothing to review", detail: "While your cameras run, the frames that the model is unsure of wait here." };
  reviewStage.draw(picture);
  reviewStage.say(picture ? null : photo ? CANNOT_SHOW : none);
  if (!photo) return;
  setSubject({ id: photo.id });
  judge(subject, `verdicts/${photo.id}`, key);
}

async function showTried(key) {
  const picture = tried && await decoded(tried);
  if (key !== shownKey) return;
  camera.stage.draw(picture);
  camera.stage.say(picture ? null : tried ? CANNOT_SHOW : { title: "The camera is off" });
  startButton.hidden = Boolean(tried);
  if (!tried) return;
  setSubject({ blob: tried, name: tried.name });
  judge(subject, "classify", key);
}

camera.onFrame(async () => {
  if (!isLive() || inFlight >= MOST_IN_FLIGHT || performance.now() < pausedUntil) return;
  const number = ++sent, key = shownKey, began = performance.now();
  inFlight++;
  // What is filed from one look at one model is one group, as those frames are much alike.
  const next = { blob: await camera.grab(), recording: camera.session + state.result?.search };
  if (state.result) await requestJson("classify", next.blob).then(prediction => next.prediction = prediction, error => next.error = error);
  inFlight--;
  if (next.error) pausedUntil = performance.now() + MS_AFTER_AN_ERROR;
  if (key !== shownKey || number < answered || performance.now() - began > MOST_MS_FOR_AN_ANSWER) return;
  answered = number;
  times = [...times.slice(-FRAMES_FOR_RATE), performance.now()];
  setSubject(next);
  clearTimeout(watchdog);
  watchdog = setTimeout(() => subject === next && setSubject(null), MOST_MS_FOR_AN_ANSWER);
});

function showAnswer() {
  const p = subject?.prediction;
  const [verdict, certainty] = !state.result ? ["No model yet", "Train one to see its answers here."]
    : subject?.error ? ["No answer", sentence(subject.error.message)]
    : !p ? ["–", subject || isLive() ? "Asking the model…" : "There is no picture to judge."]
    : p.unknown ? ["unknown", "This is unlike the photos that it learnt from."]
    : [p.label, p.sure ? "It is sure." : "It is not sure."];
  setText($("#verdict"), verdict).classList.toggle("quiet", !p || p.unknown);
  setText($("#certainty"), certainty);
  for (const [label, { row, number, button }] of rows) {
    const share = label === null ? p && +p.unknown : p && Object.hasOwn(p.probabilities, label) ? p.probabilities[label] : undefined;
    row.style.setProperty("--share", share ?? 0);
    setText(number, typeof share !== "number" ? "–" : label === null ? (share ? "yes" : "no") : percent(share));
    if (button) button.disabled = !subject || Boolean(state.read_only);
  }
  const rate = p && times.length > 5 ? 1000 * (times.length - 1) / (times.at(-1) - times[0]) : 0;
  setText($("#rate"), rate ? `${Math.round(rate)} verdicts/s` : "");
}

function labelRows() {
  const labels = [...new Set([...state.labels, ...state.result?.labels ?? []]), ...state.result ? [null] : []];
  rows = new Map(labels.map((label, index) => {
    const number = h("span.share"), isClass = state.labels.includes(label);
    const button = isClass && h("button", { name: `file ${label}`, ariaLabel: `File this picture under ${label}`, onclick: () => file(label) },
      "File here", index < 9 && h("kbd", String(index + 1)));
    const row = h(".answer-row", { style: { "--colour": colourOf(label) } },
      h("span.named", dot(label), h(label === null ? "em.one-line" : "span.one-line", label ?? "unknown")), number, h(".meter"), button);
    return [label, { row, number, button }];
  }));
  const hint = isReviewing ? "File each frame under its right class, or discard it." : "File a picture under its right class, and the next training learns from it.";
  return [[...rows.values()].map(({ row }) => row), state.labels.length > 0 && h("p.quiet.small", hint)];
}

function retraining() {
  if (isTraining()) return h(".callout.calm", h("strong", "Training"), h("span.progress-text", progressText()));
  if (state.progress.state === "failed") return h("p.callout.bad", `Training failed. ${sentence(state.progress.words)}`);
  if (state.result && !state.is_outdated) return null;
  const button = isBlocked() ? h("a.button", { href: "#collect" }, "Go to Collect")
    : h("button.primary", { id: "train-again", onclick: train }, state.result ? "Train again" : "Train");
  return state.result ? h(".callout.calm.between", h("span", "The folder has changed since training."), button) : button;
}

function reviewBar(queue) {
  return queue.length > 0 && [
    h("button.square", { name: "back", ariaLabel: "Previous frame", disabled: !position, onclick: () => step(-1) }, "←"),
    h("button.square", { name: "next", ariaLabel: "Next frame", disabled: position === queue.length - 1, onclick: () => step(1) }, "→"),
    h(".grow", h("strong", `${position + 1} of ${queue.length}`), h("p.quiet.tiny.one-line", nameOf(queue[position]))),
    h("button", { name: "discard", onclick: () => settle("remove", {}) }, icon("bin"), "Discard", h("kbd", "Del")),
  ];
}

function step(by) {
  position += by;
  render();
}

// Only a frame that is on show can be filed or discarded.
async function settle(action, parameters) {
  const id = subject?.id;
  if (!id) return;
  leaving.add(id);
  render();
  await edit(action, { ids: [id], ...parameters });
  leaving.delete(id);
  changed();
}

async function file(label) {
  if (isReviewing) return settle("move", { label });
  if (!subject) return;
  const { blob, name = "", recording = "" } = subject;
  const added = await addPhotos(blob, { label, name, recording }).catch(complain);
  if (added === undefined || !await act("refresh")) return;
  if (added) offerUndo(`Filed under “${label}”`);
  else toast(`“${label}” has this photo already`);
}

function switchTo(review) {
  isReviewing = review;
  render();
  act("refresh");
}

$("#show-live").onclick = () => switchTo(false);
$("#show-review").onclick = () => switchTo(true);
$("#try-photo").onclick = () => chooseFiles({ accept: state.suffixes.photos.join() }, ([photo]) => {
  tried = photo;
  camera.turnOn("");
});

addEventListener("keydown", event => {
  if (section.hidden || !isPlainKey(event)) return;
  const label = labelForKey(event.key), by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (isReviewing && by) step(by);
  else if (event.repeat) return;
  else if (label) file(label);
  else if (isReviewing && ["Delete", "Backspace"].includes(event.key)) settle("remove", {});
});
