// Canvases that follow their size on screen, and the style sheet's colours.

import { byId } from "./dom.js";
import { ending, legible } from "./text.js";

const COLOURS = ["ground", "panel", "ink", "muted", "rule", "wire", "accent", "picked", "pick", "found", "boundary"];
const KINDS = ["elementwise", "reduction", "product", "chain", "routine", "callback"];

export const palette = {};
const repaints = [];

/** A canvas cannot read a custom property, so each is resolved on an element. */
export function readPalette() {
  const probe = byId("tip");
  for (const name of [...COLOURS, ...KINDS]) {
    probe.style.color = `var(--${name})`;
    palette[name] = getComputedStyle(probe).color;
  }
  probe.style.color = "";
  const style = getComputedStyle(probe);
  palette.sans = style.getPropertyValue("--sans");
  palette.mono = style.getPropertyValue("--mono");
  repaints.forEach((repaint) => repaint());
}

/** Returns a function that has `paint(context, width, height)` called before the next frame. */
export function painter(canvas, paint) {
  let isWaiting = false;
  const paintNow = () => {
    isWaiting = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (width === 0 || height === 0) return;
    const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    const context = canvas.getContext("2d");
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.textBaseline = "middle";
    paint(context, width, height);
  };
  const repaint = () => {
    if (!isWaiting) requestAnimationFrame(paintNow);
    isWaiting = true;
  };
  new ResizeObserver(paintNow).observe(canvas);
  repaints.push(repaint);
  return repaint;
}

/** Writes as much of the text as fits in `room`, and returns the width that it took. */
export function write(context, text, x, y, { room = 2000, colour, align = "left", keepsEnd = false }) {
  let shown = legible(text, 400);
  let { width } = context.measureText(shown);
  while (width > room) {
    const length = Math.min(shown.length - 1, Math.floor((shown.length * room) / width));
    if (length < 3) return 0;
    shown = keepsEnd ? ending(shown, length) : `${shown.slice(0, length - 1)}…`;
    ({ width } = context.measureText(shown));
  }
  context.fillStyle = colour;
  context.textAlign = align;
  context.fillText(shown, x, y);
  return width;
}

export function stroke(context, colour, width, trace, dashes = []) {
  context.beginPath();
  trace();
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.setLineDash(dashes);
  context.stroke();
}

export function shade(context, colour, opacity, trace) {
  const before = context.globalAlpha;
  context.beginPath();
  trace();
  context.fillStyle = colour;
  context.globalAlpha = before * opacity;
  context.fill();
  context.globalAlpha = before;
}
