// The screen that hands over the model, and a file that runs it.

import { camera } from "./camera.js";
import { $, emptyState, fill, h, icon } from "./dom.js";
import { complain, requestJson, state } from "./store.js";
import { download, score } from "./train.js";

const source = h("input", { id: "source", name: "source", spellcheck: false, autocomplete: "off", oninput: showSetup });
const setup = h("pre", { id: "setup", tabIndex: 0 });
let asked = 0, suggested;

const setupText = () => requestJson("setup", source.value);

async function showSetup() {
  const number = ++asked, text = await setupText().catch(() => "");
  if (number === asked) setup.textContent = text;
}

const step = (number, title, ...content) => h(".card.padded.step", h("i", number), h(".rows", h("h2", title), content));

export function render() {
  const { result } = state, model = `${state.short_name}.onnx`;
  if (!result) {
    const text = "Once you have trained one, you can download it here, with a file that runs it on your camera.";
    return fill($("#use"), h(".card.empty", icon("down"), emptyState("There is no model yet", text, h("a.button.primary", { href: "#train" }, "Go to Train"))));
  }
  const inUse = camera.source ?? state.sources[0] ?? suggested ?? "0";
  if (inUse !== suggested) source.value = suggested = inUse;
  const facts = [
    result.test ? `${score(result.test.accuracy)} right` : "no score yet",
    `${(result.size_bytes / 1e6).toFixed(1)} MB`,
    `${result.latency_ms.toPrecision(2)} ms a picture`,
    result.region.length && "carries its region",
  ];
  fill($("#use"),
    state.is_outdated && h("p.callout", "The folder has changed since this model was trained. ", h("a", { href: "#train" }, "Train again"), " to take that in."),
    step("1", "Download the model",
      h(".between", h(".grow", h("strong", model), h("p.quiet", facts.filter(Boolean).join(" · "))),
        h("a.button.primary", { id: "get-model", href: "model", download: model }, icon("down"), "Download")),
      result.terms && h("p.quiet.small", result.terms)),
    step("2", "Download the camera's settings",
      h(".between.ends", h("label.grow", h("span.quiet.small", "A webcam's number, picamera or a URL"), source),
        h("button.primary", { id: "get-setup", name: "setup", onclick: () => setupText().then(text => download(new Blob([text]), "cameras.toml"), complain) },
          icon("down"), "cameras.toml")),
      setup),
    step("3", "Put both in one folder, and run it there",
      h("pre", { tabIndex: 0 }, "swarmlens run cameras.toml"),
      h("p.quiet", "Frames that the model is unsure of come back to ", h("a", { href: "#try" }, "Try"), ", under Review."),
      h("p.quiet", "To train the same model from a terminal:"),
      h("pre", { tabIndex: 0 }, state.command)));
  showSetup();
}
