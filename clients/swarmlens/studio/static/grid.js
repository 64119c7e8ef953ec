// A grid of photos to choose from. Only the rows near the window exist, however many there are.

import { h, nameOf } from "./dom.js";
import { thumbnailUrl } from "./store.js";

const LEAST_SIDE = 96, GAP = 8, SPARE_ROWS = 2;
// Rows that only fly past ask for no pictures.
const MS_BEFORE_LOADING = 60;
export const DRAGGED = "application/x-swarmlens-photos";

export class Grid {
  photos = [];
  chosen = new Set();
  cursor = 0;
  #anchor = 0;
  #tiles = new Map();
  #timer;

  constructor(element, { onChoice, onOpen, badgeOf }) {
    Object.assign(this, { element, onChoice, onOpen, badgeOf });
    addEventListener("scroll", () => this.#draw(), { passive: true });
    addEventListener("resize", () => this.#draw());
    element.onkeydown = event => this.#onKey(event);
  }

  show(photos) {
    const ids = new Set(photos.map(photo => photo.id));
    this.photos = photos;
    this.chosen = new Set([...this.chosen].filter(id => ids.has(id)));
    this.cursor = Math.max(0, Math.min(this.cursor, photos.length - 1));
    this.element.hidden = !photos.length;
    this.#draw();
  }

  choose(photos) {
    this.chosen = new Set(photos.map(photo => photo.id));
    this.onChoice();
  }

  // What an action applies to: the chosen photos, or else the one under the keyboard's cursor.
  get targets() {
    const hasCursor = this.element.matches(":focus-visible") && this.photos.length;
    return this.chosen.size || !hasCursor ? [...this.chosen] : [this.photos[this.cursor].id];
  }

  #draw() {
    const { element, photos } = this, { top, width } = element.getBoundingClientRect();
    if (!width) return;
    const columns = this.columns = Math.max(1, Math.floor((width + GAP) / (LEAST_SIDE + GAP)));
    const step = this.step = (width + GAP) / columns, tiles = new Map();
    element.style.height = `${Math.ceil(photos.length / columns) * step - GAP}px`;
    element.style.setProperty("--side", `${step - GAP}px`);
    const first = Math.max(0, Math.floor(-top / step) - SPARE_ROWS) * columns;
    const end = Math.min(photos.length, (Math.ceil((innerHeight - top) / step) + SPARE_ROWS) * columns);
    for (let index = first; index < end; index++) {
      const photo = photos[index], url = thumbnailUrl(photo.id);
      const tile = this.#tiles.get(url) ?? element.appendChild(this.#newTile(photo));
      tiles.set(url, Object.assign(tile, { index, ariaPosInSet: index + 1, ariaSetSize: photos.length }));
      tile.ariaSelected = this.chosen.has(photo.id);
      tile.dataset.badge = this.badgeOf(photo);
      tile.classList.toggle("cursor", index === this.cursor);
      tile.style.translate = `${index % columns * step}px ${Math.floor(index / columns) * step}px`;
      if (index === this.cursor) element.setAttribute("aria-activedescendant", tile.id);
    }
    for (const [url, tile] of this.#tiles) {
      if (tiles.has(url)) continue;
      tile.firstChild.removeAttribute("src");
      tile.remove();
    }
    const isJump = this.#tiles.size && ![...tiles.keys()].some(url => this.#tiles.has(url));
    this.#tiles = tiles;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => tiles.forEach((tile, url) => tile.firstChild.src ||= url), isJump ? MS_BEFORE_LOADING : 0);
  }

  #newTile(photo) {
    const image = h("img", { alt: "", draggable: false, decoding: "async" });
    const tile = h(".tile", { id: `photo-${photo.id}`, role: "option", title: photo.path, ariaLabel: nameOf(photo), draggable: true }, image);
    image.onerror = () => tile.classList.add("broken");
    tile.onclick = event => this.#goTo(tile.index, event.shiftKey ? "extend" : "toggle");
    tile.ondblclick = () => this.onOpen(photo);
    tile.ondragstart = ({ dataTransfer }) =>
      dataTransfer.setData(DRAGGED, JSON.stringify(this.chosen.has(photo.id) ? [...this.chosen] : [photo.id]));
    return tile;
  }

  #goTo(index, how) {
    this.cursor = Math.max(0, Math.min(index, this.photos.length - 1));
    const { id } = this.photos[this.cursor];
    if (how === "toggle" && !this.chosen.delete(id)) this.chosen.add(id);
    if (how === "extend") {
      const [from, to] = [this.#anchor, this.cursor].sort((a, b) => a - b);
      this.photos.slice(from, to + 1).forEach(photo => this.chosen.add(photo.id));
    } else this.#anchor = this.cursor;
    this.onChoice();
  }

  #onKey(event) {
    const { columns, cursor, photos } = this, page = columns * Math.floor(innerHeight / this.step - 1);
    const offset = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns,
                     PageUp: -page, PageDown: page, Home: -cursor, End: photos.length }[event.key];
    if (offset !== undefined) {
      this.#goTo(cursor + offset, event.shiftKey && "extend");
      this.#reveal();
    } else if (event.key === " ") this.#goTo(cursor, "toggle");
    else if (event.key === "Enter") this.onOpen(photos[cursor]);
    else if (event.key === "Escape") this.choose([]);
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) this.choose(photos);
    else return;
    event.preventDefault();
  }

  #reveal() {
    const top = this.element.getBoundingClientRect().top + Math.floor(this.cursor / this.columns) * this.step;
    const margin = 140;  // The bars at the window's edges take up to this much.
    scrollBy(0, Math.min(0, top - margin) || Math.max(0, top + this.step + margin / 2 - innerHeight));
  }
}
