// Inside a kernel's box each op has a row, and each value a lane, from where it is made or loaded to its last use.

export const FIRST_LANE = 14;
const LANE_GAP = 9;
const MOST_GUTTER = 84;

/** `lanes` has each value's x and its first and last row: -1 if it is loaded, and Infinity if it is stored. */
export function assignLanes(ops, loaded, stored) {
  const lastUses = new Map();
  ops.forEach((op, row) => op.operands.forEach((operand) => lastUses.set(operand, row)));
  const [lanes, busyUntil] = [new Map(), []];
  const place = ({ id }, first) => {
    const last = stored.has(id) ? Infinity : (lastUses.get(id) ?? first);
    const free = busyUntil.findIndex((until) => until <= first && first >= 0);
    const lane = free < 0 ? busyUntil.length : free;
    busyUntil[lane] = last;
    lanes.set(id, { lane, first, last });
  };
  loaded.forEach((node) => place(node, -1));
  ops.forEach(place);

  const widest = Math.max(busyUntil.length - 1, 0);
  const gap = Math.min(LANE_GAP, MOST_GUTTER / widest);
  for (const value of lanes.values()) value.x = FIRST_LANE + value.lane * gap;
  return { lanes, gutter: FIRST_LANE + widest * gap + 12 };
}
