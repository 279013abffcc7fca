// A layered layout, in time that is near linear in the boxes and links.
//
// A link that skips layers runs in a trunk, which has a track between the boxes of each. One trunk serves all uses
// of a value, or all operands of a box that has many. A link that finds no room gets no route, and is drawn as stubs.

import { FIRST_LANE } from "./lanes.js";
import { layersOf } from "./layers.js";

const MOST_TRACKS_IN_A_LAYER = 24;
const MOST_TRACKS = 30000;
const MANY_LINKS = 8;
const BOX_GAP = 24;
const TRACK_GAP = 10;
const LAYER_GAP = 26;
/** How hard a track holds its place, where a box has 1. */
const TRACK_WEIGHT = 1e-4;

/** Sets `x` and `y` on each box. A layer's wires start in it and end at the top of the next. */
export function layOut({ boxes, links }) {
  const layers = layersOf(boxes);
  addTracks(layers, links);
  for (const layer of layers) layer.items = [...layer.tracks, ...layer.boxes];
  for (const box of boxes) box.at = 0;
  for (const [isDown, reorders] of [
    [1, 1],
    [0, 1],
    [1, 1],
    [0, 0],
    [1, 0],
    [0, 0],
  ]) {
    for (const layer of isDown ? layers : layers.toReversed()) settle(layer, isDown, reorders);
  }

  let [left, right] = [0, 0];
  for (const [number, { items }] of layers.entries()) {
    const [first, last] = [items[0].at - reachLeft(items[0]), items.at(-1).at + reachRight(items.at(-1))];
    [left, right] = number === 0 ? [first, last] : [Math.min(left, first), Math.max(right, last)];
  }
  for (const { items } of layers) for (const item of items) item.x = item.at - reachLeft(item) - left;
  addWires(layers, links);
  return { layers, width: Math.max(right - left, 1), height: Math.max(stack(layers), 1) };
}

const isTrack = (item) => item.width === undefined;
const reachLeft = (item) => (isTrack(item) ? 0 : FIRST_LANE);
const reachRight = (item) => (isTrack(item) ? 0 : item.width - FIRST_LANE);

const gathers = ({ from, to }) => to.entering.length > Math.max(MANY_LINKS, from.leaving.length);

/** The links of a box that has many share a level line, this far down the gap between layers. Others are curves. */
function busOf(link) {
  if (gathers(link)) return 0.2 + (link.to.id % 3) * 0.1;
  return link.from.leaving.length > MANY_LINKS ? 0.8 - (link.from.id % 3) * 0.1 : null;
}

function addTracks(layers, links) {
  const trunks = new Map();
  for (const link of links.filter(({ from, to }) => to.layer > from.layer + 1)) {
    const { from, to } = link;
    const key = gathers(link) ? to : `${from.id} ${link.value}`;
    if (!trunks.has(key)) trunks.set(key, { beside: gathers(link) ? to : from, first: Infinity, last: 0, tracks: [] });
    link.trunk = trunks.get(key);
    link.trunk.first = Math.min(link.trunk.first, from.layer + 1);
    link.trunk.last = Math.max(link.trunk.last, to.layer - 1);
  }
  let budget = MOST_TRACKS;
  for (const trunk of [...trunks.values()].sort((a, b) => a.last - a.first - (b.last - b.first))) {
    if (trunk.last - trunk.first >= budget) break;
    const crossed = layers.slice(trunk.first, trunk.last + 1);
    if (crossed.some(({ tracks }) => tracks.length >= MOST_TRACKS_IN_A_LAYER)) continue;
    budget -= crossed.length;
    for (const layer of crossed) {
      const track = { trunk, above: trunk.tracks.at(-1) };
      if (track.above) track.above.below = track;
      trunk.tracks.push(track);
      // Longer trunks come later, and so lie further out.
      layer.tracks.unshift(track);
    }
  }
}

/** Where an item would like to be, given the layers on one side of it. Near neighbours count most. */
function wish(item, isDown, reorders) {
  if (isTrack(item)) {
    const next = isDown ? item.above : item.below;
    return next?.at ?? (isDown && reorders ? item.trunk.beside.at : item.at);
  }
  let [sum, weights] = [0, 0];
  for (const link of isDown ? item.entering : item.leaving) {
    const other = isDown ? link.from : link.to;
    const distance = Math.max(Math.abs(other.layer - item.layer), 1);
    const weight = (other.kernel || !item.kernel ? 1 : 1e-3) * (distance === 1 ? 1 : 0.01 / distance);
    sum += other.at * weight;
    weights += weight;
  }
  return weights > 0 ? sum / weights : item.at;
}

/** Moves a layer's items as near to their wishes as they can be without touching: isotonic regression. */
function settle({ items }, isDown, reorders) {
  for (const item of items) item.wish = wish(item, isDown, reorders);
  // Each layer stays centred. A motif that leans to one side would otherwise make a long graph drift.
  const kernels = items.filter(({ kernel }) => kernel);
  const lean = kernels.reduce((sum, box) => sum + box.wish, 0) / kernels.length;
  for (const box of kernels) box.wish -= lean;
  const middle = (item) => item.wish + (reachRight(item) - reachLeft(item)) / 2;
  if (reorders) items.sort((a, b) => middle(a) - middle(b));

  const blocks = [];
  items.forEach((item, position) => {
    const before = items[position - 1];
    const gap = before && (isTrack(item) && isTrack(before) ? TRACK_GAP : BOX_GAP);
    item.offset = before ? before.offset + reachRight(before) + gap + reachLeft(item) : 0;
    const weight = isTrack(item) ? TRACK_WEIGHT : item.kernel ? 1 : 0.01;
    const block = { start: position, end: position + 1, weight, sum: (item.wish - item.offset) * weight };
    while (blocks.length > 0 && blocks.at(-1).sum / blocks.at(-1).weight > block.sum / block.weight) {
      const pooled = blocks.pop();
      Object.assign(block, { start: pooled.start, weight: block.weight + pooled.weight, sum: block.sum + pooled.sum });
    }
    blocks.push(block);
  });
  for (const { start, end, sum, weight } of blocks) {
    for (let position = start; position < end; position++) items[position].at = sum / weight + items[position].offset;
  }
}

/** The part of a link that starts in a layer. */
export function wireOf(link, layer) {
  const { from, to, fromX, toX, trunk } = link;
  const [isFirst, isLast] = [layer === from.layer, layer + 1 === to.layer];
  return {
    from: isFirst ? from : null,
    start: isFirst ? from.x + fromX : trunk.tracks[layer - trunk.first].x,
    end: isLast ? to.x + toX : trunk.tracks[layer + 1 - trunk.first].x,
    bus: isFirst || isLast ? busOf(link) : null,
  };
}

export const isRouted = ({ from, to, trunk }) => to.layer === from.layer + 1 || trunk?.tracks.length > 0;

function addWires(layers, links) {
  for (const link of links.filter(isRouted)) {
    for (const layer of new Set([link.from.layer, link.to.layer - 1])) layers[layer].wires.push(wireOf(link, layer));
  }
  for (const { tracks, wires } of layers) {
    for (const { x, below } of tracks) if (below) wires.push({ from: null, start: x, end: below.x });
  }
}

/** Gives layers and boxes their heights, with more room where wires go far sideways. Returns the whole height. */
function stack(layers) {
  let top = 0;
  for (const layer of layers) {
    for (const box of layer.boxes) box.y = top;
    const sideways = layer.wires.reduce((most, { start, end }) => Math.max(most, Math.abs(end - start)), 0);
    layer.top = top;
    layer.bottom = top + layer.boxes.reduce((most, { height }) => Math.max(most, height), 0);
    top = layer.next = layer.bottom + Math.min(LAYER_GAP + sideways * 0.06, 2.5 * LAYER_GAP);
  }
  return layers.at(-1)?.bottom ?? 0;
}

/** The layers that reach between two heights. */
export function layersBetween(layers, top, bottom) {
  const firstThat = (test) => {
    let [low, high] = [0, layers.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      [low, high] = test(layers[middle]) ? [low, middle] : [middle + 1, high];
    }
    return low;
  };
  return layers.slice(
    firstThat((layer) => layer.next >= top),
    firstThat((layer) => layer.top > bottom),
  );
}
