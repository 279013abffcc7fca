// Which part of the drawing is on screen.
//
// Graphs are far taller than wide. So once the whole width shows, zooming out only flattens the boxes, which keeps
// room for their names.

import { clamp } from "../dom.js";

/** From this zoom on, boxes show their ops. */
export const DETAILED = 0.62;
const MOST_ZOOM = 2.5;
const MARGIN = 18;
const ROOM_FOR_A_BOX = 380;

export class Camera {
  /** The point of the drawing at the middle of the screen. */
  x = 0;
  y = 0;
  zoom = 1;
  width = 1;
  height = 1;
  #extent;

  constructor(extent) {
    this.#extent = extent;
  }

  get #zoomOfWidth() {
    return Math.max(this.width - 2 * MARGIN, 1) / this.#extent.width;
  }

  get #zoomOfAll() {
    return Math.min(this.#zoomOfWidth, Math.max(this.height - 2 * MARGIN, 1) / this.#extent.height, 1);
  }

  get zoomX() {
    return Math.max(this.zoom, Math.min(this.#zoomOfWidth, DETAILED));
  }

  screenX = (x) => (x - this.x) * this.zoomX + this.width / 2;
  screenY = (y) => (y - this.y) * this.zoom + this.height / 2;

  pointAt({ x, y }) {
    return { x: (x - this.width / 2) / this.zoomX + this.x, y: (y - this.height / 2) / this.zoom + this.y };
  }

  /** The drawing cannot leave the screen, and is centred along an axis on which it fits. */
  moveTo(x, y) {
    const within = (at, extent, screen, zoom) => {
      const reach = (screen / 2 - MARGIN) / zoom;
      return extent <= 2 * reach ? extent / 2 : clamp(at, reach, extent - reach);
    };
    this.zoom = clamp(this.zoom, this.#zoomOfAll, MOST_ZOOM);
    this.x = within(x, this.#extent.width, this.width, this.zoomX);
    this.y = within(y, this.#extent.height, this.height, this.zoom);
  }

  resize(width, height) {
    [this.width, this.height] = [width, height];
    this.moveTo(this.x, this.y);
  }

  pan(right, down) {
    this.moveTo(this.x + right / this.zoomX, this.y + down / this.zoom);
  }

  zoomBy(factor, about = { x: this.width / 2, y: this.height / 2 }) {
    const before = this.pointAt(about);
    this.zoom = clamp(this.zoom * factor, this.#zoomOfAll, MOST_ZOOM);
    const after = this.pointAt(about);
    this.moveTo(this.x + before.x - after.x, this.y + before.y - after.y);
  }

  /** Brings a rectangle into view, or its top if it is too tall. With `closely`, at a zoom that shows ops. */
  reveal({ x, y, width, height }, closely) {
    const zooms = closely && this.zoom < DETAILED;
    if (zooms) this.zoom = clamp(this.width / ROOM_FOR_A_BOX, DETAILED, 1);
    const shown = Math.min(height, (this.height - 4 * MARGIN) / this.zoom);
    const fitsAcross = this.screenX(x) >= 0 && this.screenX(x + width) <= this.width;
    const fitsDown = this.screenY(y) >= 0 && this.screenY(y + shown) <= this.height;
    this.moveTo(fitsAcross && !zooms ? this.x : x + width / 2, fitsDown && !zooms ? this.y : y + shown / 2);
  }
}
