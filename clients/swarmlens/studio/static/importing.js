// Adds the files and folders that are dropped on the page, or chosen.

import { chooseFiles, counted } from "./dom.js";
import { act, addPhotos, complain, newKey, offerUndo, state, toast } from "./store.js";

const has = (suffixes, path) => suffixes.some(suffix => path.toLowerCase().endsWith(suffix));
const stemOf = path => path.replace(/\.[^.]*$/, "");

export function pickFiles(label) {
  const accept = [...state.suffixes.photos, ...state.suffixes.videos].join();
  chooseFiles({ multiple: true, accept }, files => add(files.map(file => ({ file, path: file.name })), label));
}

export function pickFolder() {
  chooseFiles({ webkitdirectory: true }, files => add(files.map(file => ({ file, path: file.webkitRelativePath }))));
}

// Everything goes to `label`. Without one, folders become classes, and loose files go to `fallback`.
export async function addDropped(transfer, label, fallback) {
  const items = [...transfer.items].filter(item => item.kind === "file").map(item => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = await Promise.all(items.map(([entry, file]) => entry ? filesIn(entry) : { file, path: file.name }));
  await add(found.flat(), label, fallback);
}

async function filesIn(entry) {
  if (entry.isFile) return [{ file: await new Promise((...settle) => entry.file(...settle)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader(), found = [];
  // Each call gives only some of a folder's entries.
  for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length;) {
    found.push(...await Promise.all(some.map(filesIn)));
  }
  return found.flat();
}

function usable(files) {
  const visible = files.filter(({ path }) => !/(^|\/)(\.|__MACOSX\/)/.test(path));
  const stills = new Set(visible.filter(({ path }) => has(state.suffixes.photos, path)).map(({ path }) => stemOf(path)));
  // A video with the stem of a photo is a live photo's.
  return visible.filter(({ path }) =>
    has(state.suffixes.photos, path) || (has(state.suffixes.videos, path) && !stills.has(stemOf(path))));
}

async function add(all, label, fallback) {
  const files = usable(all), step = newKey(), faults = [], classes = new Map();
  if (!files.length) return complain(new Error("there are no photos or videos among those files"));
  const nameFor = path => label ?? path.split("/").at(-2)?.normalize() ?? fallback;
  for (const name of new Set(files.map(({ path }) => nameFor(path)))) {
    if (!name) return complain(new Error("choose a class for these photos first"));
    const known = state.labels.find(one => one === name) ?? state.labels.find(one => one.toLowerCase() === name.toLowerCase());
    classes.set(name, known ?? (await act("add-class", { name }))?.value);
    if (!classes.get(name)) return;
  }
  let added = 0, repeated = 0, isStopped = false;
  toast("Adding…", { action: "Stop", run: () => isStopped = true, stays: true });
  const words = document.querySelector("#toast span");
  for (const [index, { file, path }] of files.entries()) {
    if (isStopped) break;
    words.textContent = `Adding ${index + 1} of ${counted(files.length, "file")}…`;
    await addPhotos(file, { label: classes.get(nameFor(path)), name: file.name, step }).then(
      count => count ? added += count : repeated++,
      error => faults.push(`${path}, as ${error.message}`));
  }
  await act("refresh");
  const text = `Added ${counted(added, "photo")}` + (repeated ? `, and passed over ${repeated} that the class has already` : "");
  if (faults.length) complain(new Error(`${text}. Left out ${counted(faults.length, "file")}: ${faults.slice(0, 3).join("; ")}`));
  else if (added) offerUndo(text);
  else toast(text);
}
