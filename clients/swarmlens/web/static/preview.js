import { CANNOT_SHOW, watchFeed } from "./feed.js";
import { PAINT, Stage, caption, setText } from "./stage.js";

const stage = new Stage(document.querySelector(".stage"));
const [light, verdict, pace] = ["light", "verdict", "pace"].map(id => document.getElementById(id));
let shown = null, hasEnded = false;

function summary(facts) {
  if (facts.error) return facts.error;
  if (!facts.predictions) return "Recording";
  if (facts.predictions.length > 3) return `${facts.predictions.length} faces`;
  return facts.predictions.map(caption).join(", ") || "No face";
}

function paceOf({ fps, latency_ms }) {
  return `${fps?.toFixed(1) ?? "–"} frames/s` + (latency_ms === undefined ? "" : ` · ${Math.round(latency_ms)} ms`);
}

// A finished file keeps its last verdict. A camera's is shown only while it is the present.
function show(frame, status) {
  if (frame) stage.draw((shown = frame).picture);
  hasEnded = Boolean(status?.ended);
  const isFinished = Boolean(status?.keeps);
  const facts = (!status || isFinished) && shown?.facts;
  stage.say(!facts ? status : shown.picture ? null : CANNOT_SHOW);
  stage.mark(facts?.predictions ?? [], facts?.size, facts?.colours);
  setText(verdict, facts ? summary(facts) : status.title);
  setText(pace, !facts ? "" : isFinished ? status.title : paceOf(facts));
  light.hidden = !shown?.facts.light;
  light.style.background = PAINT[status ? "off" : facts.light];
}

for (;;) {
  await watchFeed("frames", show).closed;
  if (!hasEnded) show(null, { title: "swarmlens has stopped", ended: true });
  await new Promise(resolve => setTimeout(resolve, 1000));
}
