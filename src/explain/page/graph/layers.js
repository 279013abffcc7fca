// Puts each box in a layer below those that it reads. No layer is much wider than the drawing is tall.

/** Sets `layer` on each box, and returns the layers. */
export function layersOf(boxes) {
  const capacity = Math.max(6, Math.ceil(Math.sqrt(boxes.length) / 2));
  const order = depthFirstOrder(boxes);
  const counts = new Int32Array(boxes.length + 2);
  const isInput = (box) => !box.kernel && box.entering.length === 0;

  for (const box of order) {
    box.layer = box.entering.reduce((layer, { from }) => Math.max(layer, (from.layer ?? -1) + 1), 0);
    if (!box.kernel) continue;
    while (counts[box.layer] >= capacity) box.layer++;
    counts[box.layer]++;
  }
  // A box sinks towards its users if that makes its links no longer in sum. Inputs follow for nothing.
  for (const box of order.toReversed()) {
    const pulledUp = box.entering.filter(({ from }) => !isInput(from) || from.leaving.length > 1).length;
    if (box.leaving.length === 0 || box.leaving.length < pulledUp) continue;
    const lowest = box.leaving.reduce((layer, { to }) => Math.min(layer, to.layer - 1), Infinity);
    if (lowest <= box.layer || (box.kernel && counts[lowest] >= capacity)) continue;
    if (box.kernel) [counts[box.layer], counts[lowest]] = [counts[box.layer] - 1, counts[lowest] + 1];
    box.layer = lowest;
  }

  const sparse = [];
  for (const box of order) (sparse[box.layer] ??= []).push(box);
  return sparse.filter(Boolean).map((members, layer) => {
    for (const box of members) box.layer = layer;
    return { boxes: members, tracks: [], wires: [] };
  });
}

/** A topological order that follows one path as far as it can, so that a fan's branches stay together. */
function depthFirstOrder(boxes) {
  const waiting = boxes.map((box) => box.entering.length);
  const [order, ready] = [[], boxes.filter((box) => box.entering.length === 0).reverse()];
  while (ready.length > 0) {
    const box = ready.pop();
    order.push(box);
    for (const { to } of box.leaving.toReversed()) if (--waiting[to.id] === 0) ready.push(to);
  }
  return order.concat(boxes.filter((box) => waiting[box.id] > 0));
}
