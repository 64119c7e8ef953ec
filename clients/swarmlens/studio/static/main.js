// Shows the screen that the address names, and keeps it in step with the folder.

import * as collect from "./collect.js";
import { $, isShortcut } from "./dom.js";
import { act, changed, onChange, state, undo } from "./store.js";
import * as train from "./train.js";
import * as trying from "./try.js";
import * as use from "./use.js";

const screens = new Map(Object.entries({ collect, train, try: trying, use }));
let shown;

function render() {
  const name = screens.has(location.hash.slice(1)) ? location.hash.slice(1) : "collect";
  if (name !== shown) {
    screens.get(shown)?.leave?.();
    for (const other of screens.keys()) {
      $(`#${other}`).hidden = other !== name;
      $(`nav [href="#${other}"]`).ariaCurrent = other === name ? "page" : null;
    }
    shown = name;
    scrollTo(0, 0);
  }
  document.title = `${state.name} · swarmlens studio`;
  Object.assign($("#folder"), { textContent: state.name, title: state.path });
  Object.assign($("#undo"), { disabled: !state.last_edit, title: state.last_edit });
  $('nav [href="#train"]').classList.toggle("busy", train.isTraining());
  screens.get(name).render();
  train.follow();
}

if (await act("refresh")) {
  $("#loading").remove();
  onChange(render);
  changed();
  addEventListener("hashchange", render);
  // Other programs may change the folder while the page is out of sight.
  addEventListener("focus", () => act("refresh"));
} else $("#loading").textContent = "The folder cannot be read. Mend it, and reload this page.";

$("#undo").onclick = undo;
addEventListener("keydown", event => {
  if (event.key === "z" && (event.ctrlKey || event.metaKey) && isShortcut(event)) undo();
  // In a closed list, an arrow key would pick the next entry, and so act on it at once.
  if (event.target.matches("select") && event.target.showPicker && event.key.startsWith("Arrow")) {
    event.preventDefault();
    event.target.showPicker();
  }
});
// A file that is dropped anywhere else would replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, event => event.preventDefault());
