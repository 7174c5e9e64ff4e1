// Building the page. Users' values only ever go in as text nodes.

export const $ = (id) => document.getElementById(id);

const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const escaped = (char) => ESCAPES[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
export const visible = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, escaped);

// Rebuilding a part loses the reader's selection and hover, so it is redrawn only if it changed.
export const drawn = new Map();
export function changed(part, ...inputs) {
  const now = JSON.stringify(inputs);
  return drawn.get(part) !== now && Boolean(drawn.set(part, now));
}

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

export function button(text, onClick) {
  return Object.assign(element("button", "", text), { type: "button", onclick: onClick });
}

export function setText(id, text) {
  const shown = visible(text || "");
  if ($(id).textContent !== shown) $(id).textContent = shown;
  $(id).hidden = !text;
}

// Replaces the children, and keeps the keyboard focus on the control at the same position.
export function replace(parent, children) {
  const controls = () => [...parent.querySelectorAll("a, button")];
  const focused = controls().indexOf(document.activeElement);
  parent.replaceChildren(...children);
  if (focused >= 0) controls()[focused]?.focus({ preventScroll: true });
}

export function fill(id, children) {
  const html = children.map((child) => child.outerHTML);
  if (changed(id, html)) replace($(id), children);
}

export const paragraph = (text) => element("p", "", text);
export const readout = ({ name, value, tone }) =>
  element("div", tone, element("dt", "", name), element("dd", "", value));

// Whether the page is being laid out for paper.
export const paper = { printing: false };
