// Draws a picture with its boxes, labels and region, and says why there is none.

export const PAINT = { green: "#28c85a", yellow: "#fac814", red: "#f0504a", off: "#39414d" };
const OTHER = "#5ab4fa", UNSURE = "#bebebe";
const ROWS_FOR_LABELS = 3;

export const percent = share => `${Math.round(100 * share)}%`;
export const caption = p => p.unknown ? "unknown" : `${p.label}${p.sure ? "" : "?"} ${percent(p.confidence)}`;

export class Stage {
  constructor(element) {
    this.element = element;
    this.view = add(element, "div", "view");
    this.canvas = add(this.view, "canvas");
    this.canvas.role = "img";
    this.canvas.ariaLabel = "The picture";
    this.regionBox = add(this.view, "div", "region");
    this.marks = add(this.view, "div", "marks");
    this.notice = add(element, "div", "notice");
    this.notice.role = "status";
    this.title = add(this.notice, "strong");
    this.detail = add(this.notice, "p");
    this.draw(null);
    this.showRegion([]);
    this.mark([]);
    new ResizeObserver(() => this.mark(...this.marked)).observe(this.view);
  }

  // Takes a bitmap or a playing video. Without one, the picture before it is taken away.
  draw(picture) {
    this.view.hidden = !picture;
    if (!picture) return;
    const { canvas } = this;
    const width = picture.videoWidth ?? picture.width, height = picture.videoHeight ?? picture.height;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    this.view.style.setProperty("--ratio", width / height);
    const pen = canvas.getContext("2d");
    pen.fillStyle = "#fff";  // The model sees transparent areas as white.
    pen.fillRect(0, 0, width, height);
    pen.drawImage(picture, 0, 0);
  }

  // A status has a title and a detail, and greys the picture out. Null takes it away.
  say(status) {
    this.element.classList.toggle("stale", Boolean(status));
    this.notice.hidden = !status;
    setText(this.title, status?.title ?? "");
    setText(this.detail, status?.detail ?? "");
  }

  showRegion(region) {
    this.regionBox.hidden = !region.length;
    place(this.regionBox, region.map(share => 100 * share), "%");
  }

  // The boxes are in the pixels of a picture of this `size`.
  mark(predictions, size = [this.canvas.width, this.canvas.height], colours = {}) {
    this.marked = [predictions, size, colours];
    this.marks.replaceChildren();
    if (!predictions.length) return;
    const room = [this.view.clientWidth, this.view.clientHeight], zoom = room[0] / size[0];
    const marks = predictions.map(p => {
      const own = Object.hasOwn(colours, p.label) && colours[p.label] !== "off";
      const colour = !p.sure ? UNSURE : own ? PAINT[colours[p.label]] : OTHER;
      const box = p.box?.map(pixels => pixels * zoom);
      if (box) place(add(this.marks, "div", "box", colour), box, "px");
      return { box: box ?? [8, 8, 0, 0], colour, text: caption(p) };
    });
    const labels = marks.map(({ colour, text }) => setText(add(this.marks, "div", "label one-line", colour), text));
    const sizes = labels.map(label => [label.offsetWidth + 1, label.offsetHeight + 1]), taken = [];
    labels.forEach((label, index) => {
      const free = freePlace(marks[index].box, sizes[index], room, taken);
      if (!free) return label.remove();  // The box's colour still tells its class.
      taken.push(free);
      place(label, free.slice(0, 2), "px");
    });
  }
}

// The nearest row above or below the box in which a label covers no other.
function freePlace([x, y, , down], [width, height], room, taken) {
  const left = Math.max(0, Math.min(x, room[0] - width));
  for (let row = 0; row < ROWS_FOR_LABELS; row++) {
    for (const wanted of [y - (row + 1) * height, y + down + row * height + 1]) {
      const top = Math.max(0, Math.min(wanted, room[1] - height));
      const covers = ([a, b, w, h]) => a < left + width && left < a + w && b < top + height - 0.5 && top < b + h - 0.5;
      if (!taken.some(covers)) return [left, top, width, height];
    }
  }
}

// Equal text is left alone, so that a screen reader does not say it again.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
  return element;
}

function add(parent, tag, className = "", colour = "") {
  const element = parent.appendChild(Object.assign(document.createElement(tag), { className }));
  element.style.setProperty("--colour", colour);
  return element;
}

function place(element, numbers, unit) {
  numbers.forEach((number, index) => element.style[["left", "top", "width", "height"][index]] = number + unit);
}
