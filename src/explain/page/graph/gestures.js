// Dragging, pinching and the wheel.

import { pointIn, showTip } from "../dom.js";

/** A press that moves less than this is a click. */
const SLOP = 4;

export function followGestures(canvas, camera, { moved, clicked, describe }) {
  const pointers = new Map();
  let travelled = 0;
  canvas.addEventListener("pointerdown", (event) => {
    if (pointers.size === 0) travelled = 0;
    pointers.set(event.pointerId, pointIn(canvas, event));
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const [before, now] = [pointers.get(event.pointerId), pointIn(canvas, event)];
    showTip(event, before ? null : describe(now));
    if (!before) return;
    pointers.set(event.pointerId, now);
    travelled += Math.hypot(now.x - before.x, now.y - before.y);
    const other = [...pointers.values()].find((point) => point !== now);
    const distance = ({ x, y }) => Math.max(Math.hypot(x - other.x, y - other.y), 1);
    if (other) camera.zoomBy(distance(now) / distance(before), other);
    else camera.pan(before.x - now.x, before.y - now.y);
    moved();
  });
  canvas.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("pointerleave", (event) => showTip(event, null));
  canvas.addEventListener("click", (event) => travelled < SLOP && clicked(pointIn(canvas, event), event.detail > 1));

  const wheel = (event) => {
    const zooms = event.ctrlKey || event.metaKey;
    // In a notebook or a narrow window the wheel is the page's, until the graph is clicked.
    const pageScrolls = window !== top || document.documentElement.scrollHeight > innerHeight;
    if (!zooms && pageScrolls && document.activeElement !== canvas) return;
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    const [right, down] = [event.deltaX * pixels, event.deltaY * pixels];
    if (zooms) camera.zoomBy(Math.exp(-Math.sign(down) * Math.min(Math.abs(down), 30) * 0.01), pointIn(canvas, event));
    else if (event.shiftKey) camera.pan(right + down, 0);
    else camera.pan(right, down);
    showTip(event, null);
    moved();
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}
