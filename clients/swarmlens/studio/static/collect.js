// The screen for classes and their photos.

import { decoded } from "../web/feed.js";
import { camera } from "./camera.js";
import { $, ask, counted, emptyState, enlarge, fill, h, icon, iconButton, isPlainKey, sentence } from "./dom.js";
import { DRAGGED, Grid } from "./grid.js";
import { addDropped, pickFiles, pickFolder } from "./importing.js";
import { showRecording } from "./recording.js";
import { showRegion } from "./region.js";
import { act, classPicker, complain, dot, edit, labelForKey, largeUrl, request, state } from "./store.js";

// No folder can have these names.
const UNSORTED = "", REMOVED = "/removed";
const section = $("#collect");
let current = null, recordings = new Map(), stillShown;

const grid = new Grid($("#grid"), {
  onChoice: render,
  onOpen: photo => enlarge(largeUrl(photo.id), photo.path),
  badgeOf: ({ path, group }) => isVideo(path) ? "video" : group ? `rec ${recordings.get(group)}` : "",
});
const isVideo = path => state.suffixes.videos.some(suffix => path.toLowerCase().endsWith(suffix));
const currentClass = () => state.labels.includes(current) ? current : undefined;

export function render() {
  const bins = new Map([[UNSORTED, []], ...state.labels.map(label => [label, []]), [REMOVED, state.removed]]);
  for (const photo of state.photos) bins.get(photo.label)?.push(photo);
  for (const bin of [UNSORTED, REMOVED]) if (!bins.get(bin).length) bins.delete(bin);
  if (!bins.has(current)) current = [...bins.keys()].find(bin => bin !== REMOVED) ?? null;
  const photos = bins.get(current) ?? [];
  recordings = new Map([...new Set(photos.map(photo => photo.group).filter(Boolean).reverse())].map((group, n) => [group, n + 1]));

  camera.moveTo(section, state.region);
  fill($("#classes"), [...bins].map(([bin, own]) => binButton(bin, own.length)));
  $("#new-class").hidden = Boolean(state.read_only);
  grid.show(photos);
  fill($("#photos-head"), grid.chosen.size ? choiceBar() : titleBar(photos)).hidden = current === null;
  fill($("#no-photos"), noPhotos()).hidden = photos.length > 0;
  fill($("#lacks"), lacks());
  showRecording(currentClass());
  showRegion();
  showStill(photos[grid.cursor] ?? state.photos[0]);
}

export function leave() {
  showRegion(false);
  stillShown = undefined;
}

function open(bin) {
  current = bin;
  grid.cursor = 0;
  grid.choose([]);
  $(".bin[aria-current=true]").scrollIntoView({ block: "nearest" });
  if ($("#photos").getBoundingClientRect().top < 0) scrollTo(0, 0);
}

function binButton(bin, count) {
  const isClass = state.labels.includes(bin), lack = isClass && state.lacks.find(one => one.label === bin);
  const name = isClass ? bin : bin === REMOVED ? "Removed" : "Unsorted";
  const button = h("button.bin", { name: `bin ${bin}`, ariaCurrent: bin === current, title: lack?.text ?? name, onclick: () => open(bin) },
    isClass ? dot(bin) : icon(bin === REMOVED ? "bin" : "folder"),
    h("span.one-line", name),
    h(lack || bin === UNSORTED ? "span.count.warn" : "span.count", count.toLocaleString("en")));
  if (bin === UNSORTED) return button;
  return takesDrops(button, [DRAGGED, ...isClass ? ["Files"] : []], transfer => {
    const ids = transfer.getData(DRAGGED);
    return !ids ? addDropped(transfer, bin) : isClass ? move(JSON.parse(ids), bin) : edit("remove", { ids: JSON.parse(ids) });
  });
}

function takesDrops(element, kinds, onDrop) {
  const fits = event => kinds.some(kind => event.dataTransfer.types.includes(kind));
  const light = isOn => element.classList.toggle("drop", isOn);
  const take = event => { event.preventDefault(); event.stopPropagation(); };
  element.ondragover = event => {
    if (!fits(event)) return;
    take(event);
    light(true);
  };
  element.addEventListener("dragleave", () => light(false));
  element.ondrop = event => {
    if (!fits(event)) return;
    take(event);
    light(false);
    onDrop(event.dataTransfer).catch(complain);
  };
  return element;
}

const move = (ids, label) => edit("move", { ids, label });

function titleBar(photos) {
  const label = currentClass();
  const facts = label ? counted(photos.length, "photo") + (recordings.size ? ` · ${counted(recordings.size, "recording")}` : "")
    : current === REMOVED ? "Choose photos to put them back." : "Choose photos to move them to a class.";
  return [
    h(".grow", h("h1.one-line", label ?? (current === REMOVED ? "Removed" : "Unsorted")), h("p.quiet.small.one-line", facts)),
    label && !state.read_only && [
      iconButton("pen", "Rename the class", () => rename(label)),
      iconButton("bin", "Remove the class", () => edit("remove-class", { label })),
      h("button", { name: "add", onclick: () => pickFiles(label) }, icon("plus"), "Add photos"),
    ],
  ];
}

function choiceBar() {
  const ids = [...grid.chosen], disabled = Boolean(state.read_only);
  const groups = new Set(grid.photos.filter(photo => grid.chosen.has(photo.id)).map(photo => photo.group));
  const related = grid.photos.filter(photo => grid.chosen.has(photo.id) || (photo.group && groups.has(photo.group)));
  const [more, words] = related.length > ids.length ? [related, "Whole recording"] : [grid.photos, "All"];
  return [
    iconButton("close", "Choose none", () => grid.choose([])),
    h("strong", `${ids.length.toLocaleString("en")} chosen`),
    h(".grow", more.length > ids.length && h("button.plain.link", { name: "more", onclick: () => grid.choose(more) }, words)),
    classPicker("move", "Move the chosen photos", "Move to…", label => move(ids, label)),
    current === REMOVED ? h("button.primary", { disabled, onclick: () => edit("restore", { ids }) }, "Put back")
      : iconButton("bin", "Remove the chosen photos", () => edit("remove", { ids }), { disabled }),
  ];
}

async function rename(label) {
  const name = await ask("Rename the class", "Its folder gets the same name.", "Rename", label);
  if (name && name !== label && await edit("rename-class", { label, name })) open(state.value);
}

function noPhotos() {
  const folders = h("button", { onclick: pickFolder }, icon("folder"), "Add folders as classes");
  if (current !== null) {
    return [icon("photo"), emptyState(`No photos of “${current}” yet`, "Record some with the camera, or drop photos and videos here.", folders)];
  }
  return [icon("photo"), emptyState("What should the camera tell apart?",
    "Add a class for each answer, such as “open” and “closed”. If you have photos, drop a folder for each class here.",
    h("button.primary", { onclick: () => $("#new-class input").focus() }, icon("plus"), "Add a class"), folders)];
}

export function lackList() {
  const sorted = state.lacks.toSorted((a, b) => b.blocks - a.blocks), rest = sorted.length - 5;
  return h("ul.points.warn", sorted.slice(0, 5).map(lack => h("li", sentence(lack.text))), rest > 0 && h("li", `And ${rest} more.`));
}

function lacks() {
  const isBlocked = state.lacks.some(lack => lack.blocks);
  return [
    h("h2.overline", isBlocked ? "Still needed" : state.lacks.length ? "For a better model" : "Ready"),
    state.lacks.length ? lackList() : h("p", "Every class has enough photos to train on."),
    state.read_only && h("p.quiet.small", sentence(state.read_only)),
    !isBlocked && h("a.button", { href: "#train" }, "Go to Train"),
  ];
}

// While no camera is on, a photo stands in for it, so that a region can be drawn.
async function showStill(photo) {
  const id = camera.choice ? undefined : photo?.id ?? null;
  if (id === stillShown) return;
  if ((stillShown = id) === undefined) return;
  const picture = id && await request(largeUrl(id)).then(async response => decoded(await response.blob()), () => null);
  if (stillShown !== id) return;
  camera.stage.draw(picture);
  camera.stage.say(picture ? null : { title: "The camera is off" });
}

takesDrops(section, ["Files"], transfer => addDropped(transfer, undefined, currentClass()));

$("#add-folders").onclick = pickFolder;
$("#new-class").onsubmit = async event => {
  event.preventDefault();
  const input = $("#new-class input"), name = input.value;
  input.value = "";
  const done = await act("add-class", { name });
  if (done) open(done.value);
  else input.value ||= name;
};

addEventListener("keydown", event => {
  if (section.hidden || !isPlainKey(event) || event.repeat) return;
  const ids = grid.targets, label = labelForKey(event.key);
  if (label && !ids.length) open(label);
  else if (label && label !== current) move(ids, label);
  else if (["Delete", "Backspace"].includes(event.key) && ids.length && current !== REMOVED) edit("remove", { ids });
});
