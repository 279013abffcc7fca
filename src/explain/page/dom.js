// The page makes elements only here, and only of text: its policy forbids parsing markup.

import { legible } from "./text.js";

export const byId = (id) => document.getElementById(id);
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** `description` is a tag and its classes, as in "span.muted". Children that are false or null are left out. */
export function element(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  return fill(made, children);
}

export function fill(parent, children) {
  const present = children.flat().filter((child) => child || child === 0);
  parent.replaceChildren(...present.map((child) => (child instanceof Node ? child : legible(String(child)))));
  return parent;
}

export function button(description, label, act) {
  const made = element(`button.${description}`, label);
  made.addEventListener("click", act);
  return made;
}

/** Runs the action that `actions` has for a key. The browser then does nothing with it. */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const isCommand = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isCommand || !Object.hasOwn(actions, event.key)) return;
    actions[event.key](event);
    event.preventDefault();
    event.stopPropagation();
  });
}

/** Where a pointer is, from an element's top left corner. */
export function pointIn(target, event) {
  const { left, top } = target.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

/** Calls `move` when the pointer goes down on the target, and as it moves until it is released. */
export function onDrag(target, move) {
  target.addEventListener("pointerdown", (event) => {
    target.setPointerCapture(event.pointerId);
    move(event);
  });
  target.addEventListener("pointermove", (event) => target.hasPointerCapture(event.pointerId) && move(event));
}

/** Shows lines beside the pointer. With none, it hides the tip. */
export function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  fill(tip, lines);
  const left = clamp(event.clientX + 14, 4, innerWidth - tip.offsetWidth - 4);
  const below = event.clientY + 18;
  const top = below + tip.offsetHeight < innerHeight ? below : Math.max(4, event.clientY - tip.offsetHeight - 10);
  tip.style.translate = `${left}px ${top}px`;
}
