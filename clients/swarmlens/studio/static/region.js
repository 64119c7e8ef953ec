// Sets the part of the picture that the model looks at, by dragging or by typing.

import { camera } from "./camera.js";
import { $, fill, h, icon } from "./dom.js";
import { changed, edit, state } from "./store.js";

const LEAST_SHARE = 0.02, SIDES = ["Left", "Top", "Width", "Height"];
const { stage } = camera, { view } = stage;
let isDrawing = false, from = null;

export function showRegion(isShown = true) {
  isDrawing &&= isShown;
  view.classList.toggle("drawing", isDrawing);
  const has = state.region.length > 0;
  const toggle = () => { isDrawing = !isDrawing; changed(); };
  fill($("#region"),
    h(".between",
      h("button", { name: "region", onclick: toggle, ariaPressed: isDrawing }, icon(isDrawing ? "check" : "crop"),
        isDrawing ? "Done" : has ? "Change the region" : "Draw a region"),
      has ? h("button.plain", { onclick: () => save([]) }, "Clear") : h("span.quiet.small", "Whole picture")),
    isDrawing && h("p.quiet.small", "Drag over the part that matters, or type it in percent."),
    isDrawing && h(".numbers", SIDES.map((name, index) => h("label", name, h("input", {
      name, type: "number", min: 0, max: 100, step: "any", onchange: typed,
      value: +(100 * (state.region[index] ?? (index > 1))).toFixed(1),
    })))));
}

function typed() {
  const [x, y, width, height] = [...$("#region").querySelectorAll("input")].map(input => input.value / 100);
  save([x, y, Math.min(width, 1 - x), Math.min(height, 1 - y)]);
}

const rounded = share => +share.toFixed(3);
const save = region => edit("set-region", { region: region.map(rounded) });

function pointOf(event) {
  const box = view.getBoundingClientRect(), within = share => rounded(Math.max(0, Math.min(1, share)));
  return [within((event.clientX - box.left) / box.width), within((event.clientY - box.top) / box.height)];
}

function regionTo(event) {
  const to = pointOf(event);
  return [Math.min(from[0], to[0]), Math.min(from[1], to[1]), Math.abs(from[0] - to[0]), Math.abs(from[1] - to[1])];
}

view.onpointerdown = event => {
  if (!isDrawing) return;
  from = pointOf(event);
  view.setPointerCapture(event.pointerId);
};
view.onpointermove = event => from && stage.showRegion(regionTo(event));
view.onpointerup = view.onpointercancel = event => {
  if (!from) return;
  const region = regionTo(event);
  from = null;
  if (event.type !== "pointerup" || Math.min(region[2], region[3]) < LEAST_SHARE) return stage.showRegion(state.region);
  isDrawing = false;
  save(region);
};
