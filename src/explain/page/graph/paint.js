// Paints the visible part of the graph, in as much detail as the zoom has room for.

import { palette, shade, stroke, write } from "../canvas.js";
import { clamp } from "../dom.js";
import { formatSeconds, lastSteps } from "../text.js";
import { DETAILED } from "./camera.js";
import { isRouted, layersBetween, wireOf } from "./layout.js";
import { paintKernel, paintPill } from "./paint_box.js";

const STUB = 12;
const OUTLINE_LINE = 12;

export const colourOf = (box) => palette[box.kernel?.kind] ?? palette.wire;

export function isFound(box, { found }) {
  return Boolean(found && (box.kernel ? found.kernels.has(box.kernel.id) : found.nodes.has(box.node.id)));
}

export function paintGraph(context, scene) {
  const { camera, layout, selection } = scene;
  const [corner, opposite] = [camera.pointAt({ x: 0, y: 0 }), camera.pointAt({ x: camera.width, y: camera.height })];
  const crosses = (a, b) => Math.max(a, b) >= corner.x && Math.min(a, b) <= opposite.x;
  const layers = layersBetween(layout.layers, corner.y, opposite.y);
  const boxes = layers.flatMap((layer) => layer.boxes.filter(({ x, width }) => crosses(x, x + width)));
  const isDetailed = camera.zoom >= DETAILED;

  // Wires between layers a few pixels apart would only be a smear.
  if (layers.length < camera.height / 4) {
    context.globalAlpha = isDetailed ? 1 : 0.6;
    for (const layer of layers) {
      const wires = layer.wires.filter(({ start, end }) => crosses(start, end));
      stroke(context, palette.wire, 1, () => wires.forEach((wire) => traceWire(context, camera, layer, wire)));
    }
    context.globalAlpha = 1;
    if (isDetailed) boxes.forEach((box) => paintStubs(context, camera, box));
  }
  const chosen = scene.drawing.boxes[selection.kernel?.id];
  if (chosen) paintLinksOf(context, scene, chosen, layers);

  for (const box of boxes) {
    context.globalAlpha = selection.found && !isDetailed && !isFound(box, selection) && box !== chosen ? 0.4 : 1;
    if (!isDetailed) {
      paintOutline(context, scene, box);
      continue;
    }
    context.save();
    context.translate(camera.screenX(box.x), camera.screenY(box.y));
    context.scale(camera.zoom, camera.zoom);
    if (box.kernel) paintKernel(context, scene, box, [corner.y - box.y, opposite.y - box.y]);
    else paintPill(context, scene, box);
    context.restore();
  }
  context.globalAlpha = 1;
  if (chosen && !isDetailed) {
    const [x, y, width, height] = onScreen(camera, chosen);
    stroke(context, palette.accent, 2, () => context.roundRect(x - 1.5, y - 1.5, width + 3, height + 3, 3));
  }
}

function traceWire(context, camera, layer, { from, start, end, bus }) {
  const [x0, x1] = [camera.screenX(start), camera.screenX(end)];
  const [y0, y1] = [camera.screenY(layer.bottom), camera.screenY(layer.next)];
  context.moveTo(x0, camera.screenY(from ? from.y + from.height : layer.top));
  context.lineTo(x0, y0);
  if (!bus) {
    context.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
    return;
  }
  const [level, corner] = [y0 + (y1 - y0) * bus, Math.min(Math.abs(x1 - x0) / 2, (y1 - y0) * 0.2)];
  context.arcTo(x0, level, x1, level, corner);
  context.arcTo(x1, level, x1, y1, corner);
  context.lineTo(x1, y1);
}

function paintStubs(context, camera, box) {
  const stub = (port, y, length) => {
    const [x, end] = [camera.screenX(box.x + port), camera.screenY(y + length)];
    stroke(context, palette.wire, 1, () => {
      context.moveTo(x, camera.screenY(y));
      context.lineTo(x, end);
      context.arc(x, end + Math.sign(length) * 2, 2, -Math.sign(length) * (Math.PI / 2), 3 * Math.PI);
    });
  };
  const ports = (links, side) => new Set(links.filter((link) => !isRouted(link)).map((link) => link[side]));
  ports(box.entering, "toX").forEach((port) => stub(port, box.y, -STUB));
  ports(box.leaving, "fromX").forEach((port) => stub(port, box.y + box.height, STUB));
}

/** The chosen kernel's links stand out. One without a route is drawn only now, straight across. */
function paintLinksOf(context, { camera, layout }, box, visible) {
  if (visible.length === 0) return;
  const [first, last] = [visible[0].boxes[0].layer, visible.at(-1).boxes[0].layer];
  const [links, drawn] = [[...box.entering, ...box.leaving], new Set()];
  const width = links.length > 64 ? 1 : 1.6;
  for (const link of links.filter(({ from, to }) => from.layer <= last && to.layer >= first)) {
    const { from, to } = link;
    if (!isRouted(link)) {
      const across = { bottom: from.y + from.height, next: to.y };
      const wire = { from, start: from.x + link.fromX, end: to.x + link.toX };
      stroke(context, palette.accent, 1, () => traceWire(context, camera, across, wire), [4, 4]);
      continue;
    }
    stroke(context, palette.accent, width, () => {
      for (let layer = Math.max(from.layer, first); layer < to.layer && layer <= last; layer++) {
        const isShared = layer > from.layer && layer < to.layer - 1;
        const track = isShared && link.trunk.tracks[layer - link.trunk.first];
        if (isShared && drawn.has(track)) continue;
        drawn.add(track);
        traceWire(context, camera, layout.layers[layer], wireOf(link, layer));
      }
    });
  }
}

function onScreen(camera, box) {
  const [width, height] = [box.width * camera.zoomX, box.height * camera.zoom];
  return [camera.screenX(box.x), camera.screenY(box.y), Math.max(width, 1), Math.max(height, 1)];
}

/** From afar a box is a patch, stronger the more it costs, with as many words as fit. */
function paintOutline(context, { camera, selection, heatOf }, box) {
  const [x, y, width, height] = onScreen(camera, box);
  const colour = isFound(box, selection) ? palette.found : colourOf(box);
  const heat = box.kernel ? heatOf(box.kernel) : 0;
  if (height < 9 || width < 24) {
    context.globalAlpha *= isFound(box, selection) ? 1 : 0.4 + 0.6 * heat;
    context.fillStyle = colour;
    context.fillRect(x, y, width, height);
    return;
  }
  const outline = () => context.roundRect(x, y, width, height, 3);
  shade(context, palette.panel, 1, outline);
  shade(context, colour, 0.1 + 0.35 * heat, outline);
  stroke(context, colour, isFound(box, selection) ? 2 : 0.75, outline);

  writeOutline(context, box, [x + 5, y, width - 10, height]);
}

/** A kernel's name shares a line with its number only if there is no other. */
function writeOutline(context, { kernel, label, role }, [x, y, room, height]) {
  const lines = kernel ? clamp(Math.floor((height - 3) / OUTLINE_LINE), 1, 3) : 1;
  const middle = (line) => y + height / 2 + (line - (lines - 1) / 2) * OUTLINE_LINE + 0.5;
  const [size, colour] = [Math.min(10.5, height - 1), palette.ink];
  context.font = `600 ${size}px ${palette.sans}`;
  const used = kernel ? write(context, `k${kernel.id}`, x, middle(0), { room, colour }) + 5 : 0;
  context.font = `${size}px ${palette.sans}`;
  const name = lastSteps(kernel?.title ?? (label || role));
  if (lines === 1) {
    write(context, name, x + used, middle(0), { room: room - used, colour });
    return;
  }
  const time = kernel.seconds && room - used > 42 ? formatSeconds(kernel.seconds) : "";
  write(context, time, x + room, middle(0), { colour, align: "right" });
  write(context, name, x, middle(1), { room, colour });
  if (lines === 3) write(context, kernel.ops, x, middle(2), { room, colour: palette.muted });
}
