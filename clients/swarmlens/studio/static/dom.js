// Builds elements. Strings always become text, never markup.

export const $ = selector => document.querySelector(selector);
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?…]$/.test(text) ? "" : ".");
export const nameOf = photo => photo.path.split("/").pop();

// h("button.primary", { onclick }, "Train") gives a button with that class, handler and text.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const { style = {}, ...properties } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return Object.assign(element, properties);
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map(tag => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

export const iconButton = (name, title, onclick, more = {}) =>
  h("button.plain.square", { title, ariaLabel: title, name: title, onclick, ...more }, icon(name));

export const emptyState = (title, text, ...buttons) =>
  [h("h2", title), h("p.quiet", text), h(".buttons", buttons)];

// Replaces the children. The keyboard's focus goes on to the new control of the same name.
export function fill(element, ...children) {
  const name = element.contains(document.activeElement) && document.activeElement.name;
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (name) [...element.querySelectorAll("[name]")].find(one => one.name === name)?.focus({ preventScroll: true });
  return element;
}

// Whether a key is a shortcut, and not meant for a field or a dialog.
export const isShortcut = event => !event.target.closest("input, select, textarea, dialog[open]");
export const isPlainKey = event => isShortcut(event) && !(event.ctrlKey || event.metaKey || event.altKey);

// Gives the typed text, or null.
export function ask(question, hint, button, value = "") {
  const dialog = $("#ask"), input = dialog.querySelector("input");
  $("#question").textContent = question;
  dialog.querySelector("p").textContent = hint;
  dialog.querySelector(".primary").textContent = button;
  dialog.returnValue = "";
  input.value = value;
  dialog.showModal();
  input.select();
  return new Promise(resolve => dialog.onclose = () => resolve(dialog.returnValue ? input.value : null));
}

export function chooseFiles(properties, then) {
  const input = h("input", { type: "file", id: "chooser", hidden: true, ...properties });
  input.onchange = () => then([...input.files]);
  $("#chooser")?.remove();
  document.body.append(input);
  input.click();
}

export function enlarge(src, text) {
  const dialog = $("#large");
  dialog.querySelector("img").replaceWith(h("img", { src, alt: "" }));
  dialog.querySelector("p").textContent = text;
  dialog.onclick = () => dialog.close();
  dialog.showModal();
}
