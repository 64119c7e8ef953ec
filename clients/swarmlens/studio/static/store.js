// The folder as the server last described it, and the requests that change it.

import { $, fill, h, sentence } from "./dom.js";

const STOPPED = "The studio has stopped. Your photos are safe: run swarmlens studio again, and open its new address.";
const COLOURS = ["#1f9e8f", "#e8833a", "#5b7fe0", "#d4568f", "#7fae2e", "#9a6ad6", "#d9a514", "#35a7d1", "#cf5548"];
const TOAST_MS = 6000;

export const state = {};
const listeners = [];
let queue = Promise.resolve(), toastTimer, lastSeen, offered;

export const onChange = listener => listeners.push(listener);
export const colourOf = label => COLOURS[state.labels.indexOf(label) % COLOURS.length] ?? "var(--quiet)";
export const dot = label => h("span.dot", { style: { "--colour": colourOf(label) } });
// The keys 1 to 9 stand for the first classes.
export const labelForKey = key => /^[1-9]$/.test(key) ? state.labels[key - 1] : undefined;
export const newKey = () => crypto.randomUUID();
export const largeUrl = (id, frame) => `pictures/${id}?large&frame=${frame ?? 0}`;
export const thumbnailUrl = (id, frame) => `pictures/${id}?region=${state.region}&frame=${frame ?? 0}`;

export function changed() {
  if (offered && offered !== state.last_edit) closeToast();  // Its button would now undo another edit.
  listeners.forEach(listener => listener());
}

export async function request(path, body) {
  const response = await fetch(path, body === undefined ? {} : { method: "POST", body }).catch(() => null);
  // A studio that was started again on the same port has another token.
  const isGone = !response || response.status === 403;
  Object.assign($("#banner"), { hidden: !isGone, textContent: isGone ? STOPPED : "" });
  if (isGone) throw new Error("the studio does not answer");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const requestJson = async (path, body) => (await request(path, body)).json();

// Requests that change the state go one at a time, so that an old answer never replaces a newer one.
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

// Gives the new state, or null after it has shown an error.
export function act(action, parameters = {}) {
  return inTurn(async () => {
    document.body.ariaBusy = "true";
    let isNews = true;
    try {
      const { value, ...fresh } = await requestJson(action, JSON.stringify(parameters)), seen = JSON.stringify(fresh);
      // Redrawing for nothing would swallow the click that brought the window to the front.
      isNews = action !== "refresh" || seen !== lastSeen;
      lastSeen = seen;
      return Object.assign(state, fresh, { value });
    } catch (error) {
      complain(error);
      return null;
    } finally {
      document.body.ariaBusy = "false";
      if (isNews) changed();
    }
  });
}

export async function edit(action, parameters) {
  const done = await act(action, parameters);
  if (done) offerUndo();
  else act("refresh");  // Another program may have changed the folder.
  return done;
}

export async function undo() {
  await queue;
  const words = state.last_edit;
  if (words && await act("undo")) toast(`Undone: ${words[0].toLowerCase()}${words.slice(1)}`);
}

// The blob may be a promise. The result is how many photos were added.
export function addPhotos(blob, parameters) {
  return inTurn(async () => {
    const { photos, last_edit } = await requestJson(`photos?${new URLSearchParams(parameters)}`, await blob);
    state.photos.unshift(...photos);
    state.last_edit = last_edit;
    lastSeen = null;
    return photos.length;
  });
}

export function toast(text, { action, run, kind = "", stays = false } = {}) {
  closeToast();
  fill($("#toast"), h(kind ? `.${kind}` : "div", h("span", text), action && h("button", { onclick: run }, action)));
  if (!stays) toastTimer = setTimeout(closeToast, TOAST_MS);
}

function closeToast() {
  clearTimeout(toastTimer);
  offered = null;
  fill($("#toast"));
}

export function offerUndo(text = state.last_edit) {
  toast(text, { action: "Undo", run: undo });
  offered = state.last_edit;
}

export function complain(error) {
  toast(sentence(error.message), { kind: "error", action: "Close", run: closeToast, stays: true });
}

export function classPicker(name, title, first, onPick) {
  const options = state.labels.map(label => h("option", { value: label }, label));
  const select = h("select", { name, ariaLabel: title, disabled: Boolean(state.read_only) }, h("option", { value: "" }, first), options);
  select.onchange = () => select.value && onPick(select.value);
  return select;
}
