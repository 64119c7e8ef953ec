// The screen that trains, and then tells how good the model is and what to do next.

import { percent, setText } from "../web/stage.js";
import { lackList } from "./collect.js";
import { $, counted, enlarge, fill, h, icon, iconButton, nameOf, sentence } from "./dom.js";
import { act, classPicker, colourOf, complain, dot, edit, largeUrl, request, requestJson, state, thumbnailUrl } from "./store.js";

const MS_BETWEEN_LOOKS = 300, FIRST_PICTURES = 12, GOOD_RECALL = 0.9;
const opened = new Set();
let isFollowing = false, isCancelling = false;

export const isTraining = () => state.progress.state === "running";
export const isBlocked = () => state.lacks.some(lack => lack.blocks);
// Only a perfect score may read as 100%.
export const score = share => percent(share < 1 ? Math.min(share, 0.99) : 1);

export function render() {
  fill($("#trainer"), isTraining() ? running() : ready());
  if (isTraining()) showProgress();
  fill($("#result"), state.result ? result(state.result) : overview());
  $("#result").classList.toggle("old", isTraining() && Boolean(state.result));
}

export function train() {
  isCancelling = false;
  return act("train");
}

export function progressText() {
  const { words, seconds_left: left } = state.progress;
  const time = left === null ? "" : ` About ${left < 90 ? `${Math.ceil(left)} s` : `${Math.round(left / 60)} minutes`} left.`;
  return isCancelling ? "Cancelling…" : sentence(`${words}…`) + time;
}

function showProgress() {
  document.querySelectorAll(".progress-text").forEach(element => setText(element, progressText()));
  const bar = $("#trainer progress"), { done } = state.progress;
  if (done === null) bar?.removeAttribute("value");
  else bar?.setAttribute("value", done);
}

// Asks for progress while a search runs, whichever screen is shown.
export async function follow() {
  if (isFollowing || !isTraining()) return;
  isFollowing = true;
  try {
    for (let progress; (progress = await requestJson("progress")).state === "running";) {
      state.progress = progress;
      showProgress();
      await new Promise(resolve => setTimeout(resolve, MS_BETWEEN_LOOKS));
    }
    await act("refresh");
  } catch (error) {
    complain(error);
  }
  isFollowing = false;
}

function running() {
  const cancel = () => { isCancelling = true; act("cancel"); };
  return [
    h(".between", h(".grow", h("h1", "Training"), h("p.quiet.progress-text", { role: "status" })),
      h("button.large", { name: "train", onclick: cancel }, "Cancel")),
    h("progress", { ariaLabel: "Training" }),
  ];
}

function ready() {
  const { result, progress, photos, labels, region } = state, isFresh = result && !state.is_outdated;
  const title = isBlocked() ? "Not ready to train yet" : !result ? "Ready to train"
    : isFresh ? "The model is up to date" : "The folder has changed since training";
  const facts = `${counted(photos.length, "photo")} in ${labels.length} ${labels.length === 1 ? "class" : "classes"}`;
  return [
    h(".between", h(".grow", h("h1", title), h("p.quiet", !photos.length ? "There are no photos." : facts + (region.length ? ", cut to the region." : "."))),
      h(isFresh ? "button.large" : "button.large.primary", { id: "start", name: "train", disabled: isBlocked(), onclick: train },
        result ? "Train again" : "Train")),
    progress.state === "failed" && h("p.callout.bad", { role: "alert" }, `Training failed. ${sentence(progress.words)}`),
    progress.state === "cancelled" && h("p.callout", "Training was cancelled." + (result ? " The model below is the one from before." : "")),
    !isFresh && state.lacks.length > 0 && h(".callout", lackList(), h("a", { href: "#collect" }, "Back to Collect")),
  ];
}

// Before there is a model, this shows what it will learn from.
function overview() {
  const byLabel = Map.groupBy(state.photos, photo => photo.label);
  return h(".overview", state.labels.map(label => {
    const photos = byLabel.get(label) ?? [], spread = new Set([0, 1, 2, 3].map(n => photos[Math.floor(n * photos.length / 4)]));
    return h(".card.padded",
      h(".between", h("strong.named", dot(label), h("span.one-line", label)), h("span.count", counted(photos.length, "photo"))),
      h(".strip", [...spread].map(photo => photo && h("img", { loading: "lazy", src: thumbnailUrl(photo.id), alt: "" }))));
  }));
}

function result(own) {
  const suspected = new Set(own.suspects.map(finding => finding.path + finding.frame));
  const mistakes = own.mistakes.filter(finding => !suspected.has(finding.path + finding.frame));
  const shown = own.mistakes.length < own.mistake_count ? ` Here are ${own.mistakes.length} of all ${own.mistake_count.toLocaleString("en")}.` : "";
  return [
    h(".halves", scoreCard(own), h(".card.padded", h("h2.overline", "What to do next"), nextSteps(own), confusions(own))),
    findings("Labels to check", "These look more like another class. Move those that are labelled wrongly.", own.suspects, "Looks like"),
    findings(own.suspects.length ? "Other mistakes" : "Mistakes",
      `If a label is wrong, correct it here. If it is right, add more photos like that one.${shown}`, mistakes, "Taken for"),
    findings("Left out", "Training could not use these.", own.left_out),
  ];
}

function scoreCard({ test, folds }) {
  if (!test) {
    return h(".card.padded", h("h2.overline", "Score"), h(".score", "No score yet"),
      h("p", "The model works, but the photos are too alike for any of them to test it honestly."));
  }
  const right = Math.round(test.accuracy * test.images).toLocaleString("en");
  const method = folds ? "Each photo was judged by a model that had not learnt from it." : "These photos were kept back from training.";
  return h(".card.padded",
    h("h2.overline", "Score"),
    h(".headline", h(".score", { id: "score" }, score(test.accuracy)),
      h("p", h("strong", `Right on ${right} of ${counted(test.images, "photo")}.`),
        ` On new photos like these, expect ${score(test.accuracy_low)} to ${score(test.accuracy_high)}.`)),
    h(".recalls", test.classes.map(({ label, images, recall }) => [
      h("span.named", dot(label), h("span.one-line", { title: label }, label)),
      h(".meter", { style: { "--share": recall, "--colour": colourOf(label) } }),
      h("span.quiet.small", images ? `${Math.round(recall * images)} of ${images}` : "untested"),
    ])),
    h("p.quiet.small", method, " ", h("button.plain.link", { name: "report", onclick: downloadReport }, "Download the full report")));
}

function nextSteps({ test, warnings, suspects }) {
  const weakest = test?.classes.filter(one => one.images && one.recall < GOOD_RECALL).sort((a, b) => a.recall - b.recall)[0];
  const steps = [
    ...warnings.map(sentence),
    suspects.length > 0 && `Check the ${counted(suspects.length, "label")} below, and train again if you correct any.`,
    weakest && `Add more photos of “${weakest.label}”, which it finds only ${score(weakest.recall)} of the time.`,
    [h("a", { href: "#try" }, "Try it on the camera"), ", and file whatever it gets wrong."],
  ];
  return h("ol.points", steps.filter(Boolean).map(step => h("li", step)));
}

function confusions({ pairs }) {
  return pairs.length > 0 && [
    h("h2.overline", "Most confused"),
    h("ul.pairs", pairs.slice(0, 3).map(([label, taken, count]) =>
      h("li", h("span", h("strong", label), " taken for ", h("strong", taken)), h("span.count", `${count}×`)))),
  ];
}

function findings(title, hint, all, verb) {
  if (!all.length) return null;
  const now = [...state.photos, ...state.removed];
  const byId = new Map(now.map(photo => [photo.id, photo])), byPath = new Map(now.map(photo => [photo.path, photo]));
  const shown = opened.has(title) ? all : all.slice(0, FIRST_PICTURES);
  return h(".card.padded",
    h("div", h("h2", title, " ", h("span.count", String(all.length))), h("p.quiet", hint)),
    h(".findings", shown.map(finding => card(finding, byId.get(finding.id) ?? byPath.get(finding.path), verb))),
    shown.length < all.length && h("button", { onclick: () => render(opened.add(title)) }, `Show all ${all.length}`));
}

function card({ label, said, frame, path }, photo, verb) {
  if (!photo) return h("figure.finding.done", h(".picture"), h("figcaption", h("p.quiet.small", `${path} is no longer in the folder.`)));
  const ids = [photo.id], move = to => edit("move", { ids, label: to }), name = `${verb} ${path} ${frame}`;
  const isDone = !photo.label || photo.path.normalize() !== path, disabled = Boolean(state.read_only);
  const other = classPicker(`${name} other`, `Move ${nameOf(photo)} to another class`, "Other…", move);
  return h(isDone ? "figure.finding.done" : "figure.finding",
    h("button.picture", { name: `${name} look`, ariaLabel: `Enlarge ${path}`, onclick: () => enlarge(largeUrl(photo.id, frame), photo.path) },
      h("img", { loading: "lazy", src: thumbnailUrl(photo.id, frame), alt: "" })),
    h("figcaption",
      h("p.one-line", h("span.quiet", "Labelled "), h("strong", label)),
      verb ? h("p.one-line", h("span.quiet", `${verb} `), h("strong", said)) : h("p.small", sentence(said)),
      h("p.quiet.tiny.one-line", { title: path }, frame === null ? path : `The whole video ${path}`),
      isDone ? h("button.settled", { name, ariaDisabled: true }, icon("check"), h("span.one-line", photo.label ? `Now “${photo.label}”` : "Removed")) : [
        verb && state.labels.includes(said) && h("button.accept", { name, disabled, onclick: () => move(said) }, h("span.one-line", `Move to ${said}`)),
        h(".between", other, iconButton("bin", `Remove ${nameOf(photo)}`, () => edit("remove", { ids }), { disabled })),
      ]));
}

async function downloadReport() {
  await request("report").then(async response => download(await response.blob(), `${state.short_name}-report.html`), complain);
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
