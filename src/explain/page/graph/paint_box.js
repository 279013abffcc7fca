// A box from close by, in its own coordinates.

import { palette, shade, stroke, write } from "../canvas.js";
import { isView } from "../report.js";
import { briefLabel, constantWords, formatBytes, formatSeconds, reasonWords, withoutSuffix } from "../text.js";
import { HEADER_HEIGHT, ROW_HEIGHT } from "./boxes.js";
import { FIRST_LANE } from "./lanes.js";

const PADDING = 8;

export const rowTop = (row) => HEADER_HEIGHT + 4 + row * ROW_HEIGHT;
const rowMiddle = (row) => rowTop(row) + ROW_HEIGHT / 2;

export function paintPill(context, { selection }, { role, label, node, width, height }) {
  const outline = () => context.roundRect(0, 0, width, height, height / 2);
  const isPicked = selection.nodes.has(node.id);
  const border = isPicked ? palette.pick : selection.found?.nodes.has(node.id) && palette.found;
  shade(context, isPicked ? palette.picked : palette.panel, 1, outline);
  stroke(context, border || palette.wire, border ? 2 : 1, outline);
  shade(context, palette.wire, 1, () => context.arc(FIRST_LANE, height / 2, 3, 0, 2 * Math.PI));
  context.font = `11px ${palette.mono}`;
  const start = 24 + write(context, `${role} `, 24, height / 2, { colour: palette.muted });
  write(context, label, start, height / 2, { room: width - start - PADDING, colour: palette.ink, keepsEnd: true });
}

/** Only the rows between the heights `top` and `bottom` are written. */
export function paintKernel(context, scene, box, [top, bottom]) {
  const { kernel, ops, width, height } = box;
  const { selection } = scene;
  const colour = palette[kernel.kind] ?? palette.wire;
  const outline = () => context.roundRect(0, 0, width, height, 6);
  shade(context, palette.panel, 1, outline);
  paintHeader(context, box, colour, scene.heatOf(kernel));

  const isVisible = (row) => rowTop(row + 1) >= top && rowTop(row) <= bottom;
  const band = (row) => () => context.rect(0, rowTop(row), width, ROW_HEIGHT);
  ops.forEach((node, row) => {
    if (!isVisible(row)) return;
    if (selection.nodes.has(node.id)) shade(context, palette.picked, 1, band(row));
    else if (selection.found?.nodes.has(node.id)) shade(context, palette.found, 0.2, band(row));
    writeOp(context, scene.report, box, row);
  });
  kernel.outgoing.forEach((boundary, position) => {
    if (isVisible(ops.length + position)) writeBoundary(context, box, boundary, rowMiddle(ops.length + position));
  });
  paintLanes(context, box, colour, selection);

  if (kernel === selection.kernel) stroke(context, palette.accent, 2.2, outline);
  else if (selection.found?.kernels.has(kernel.id)) stroke(context, palette.found, 1.8, outline);
  else stroke(context, palette.rule, 1.2, outline);
}

function paintHeader(context, { kernel, width, gutter }, colour, heat) {
  const middle = HEADER_HEIGHT / 2;
  shade(context, colour, 0.16, () => context.roundRect(0, 0, width, HEADER_HEIGHT, [6, 6, 0, 0]));
  shade(context, colour, 1, () => context.rect(width * (1 - heat), HEADER_HEIGHT - 2, width * heat, 2));
  context.font = `700 12px ${palette.sans}`;
  const start = gutter + write(context, `k${kernel.id}`, gutter, middle, { colour }) + 7;
  context.font = `11px ${palette.sans}`;
  const time = kernel.launches === 0 ? "did not run" : kernel.seconds === null ? "" : formatSeconds(kernel.seconds);
  const end = width - PADDING - write(context, time, width - PADDING, middle, { colour: palette.ink, align: "right" });
  context.font = `600 11px ${palette.sans}`;
  write(context, withoutSuffix(kernel.title), start, middle, {
    room: end - start - PADDING,
    colour: palette.ink,
    keepsEnd: true,
  });
}

function writeOp(context, { nodes }, { ops, gutter, width }, row) {
  const [node, y, end] = [ops[row], rowMiddle(row), width - PADDING];
  context.font = `11px ${palette.mono}`;
  let x = gutter + write(context, `${node.op} `, gutter, y, { colour: isView(node) ? palette.muted : palette.ink });
  const constants = node.operands.map((operand) => nodes[operand].constant).filter(Boolean);
  const words = constants.map((constant) => constantWords(constant, constant.type)).join(", ");
  x += write(context, words, x, y, { room: (end - x) * 0.6, colour: palette.muted });
  if (row > 0 && briefLabel(node) === briefLabel(ops[row - 1])) return;
  context.font = `10.5px ${palette.sans}`;
  const style = { room: end - x - 12, colour: palette.muted, align: "right", keepsEnd: true };
  write(context, briefLabel(node), end, y, style);
}

function writeBoundary(context, { gutter, width }, boundary, y) {
  const [end, colour] = [width - PADDING, palette.boundary];
  context.font = `10.5px ${palette.sans}`;
  const isStored = boundary.kind === "stored";
  const size = isStored ? write(context, formatBytes(boundary.bytes), end, y, { colour, align: "right" }) : 0;
  const what = isStored ? "stored" : `apart from k${boundary.to[0]}`;
  write(context, `${what}: ${reasonWords(boundary)}`, gutter, y, { room: end - gutter - size - PADDING, colour });
}

/** A value runs down its lane, and bends into each op that uses it. One that is stored has a square. */
function paintLanes(context, { ops, lanes, height }, colour, selection) {
  const bend = ROW_HEIGHT / 2;
  stroke(context, palette.wire, 1, () => {
    for (const { x, first, last } of lanes.values()) {
      if (last === first) continue;
      context.moveTo(x, first < 0 ? 0 : rowMiddle(first));
      context.lineTo(x, last === Infinity ? height : rowMiddle(last) - bend);
    }
    ops.forEach((node, row) => {
      const [to, y] = [lanes.get(node.id).x, rowMiddle(row)];
      for (const { x } of node.operands.map((operand) => lanes.get(operand)).filter(Boolean)) {
        context.moveTo(x, y - bend);
        context.quadraticCurveTo(x, y, x + Math.sign(to - x) * Math.min(Math.abs(to - x), bend), y);
        context.lineTo(to, y);
      }
    });
  });
  ops.forEach((node, row) => {
    const [{ x, last }, y] = [lanes.get(node.id), rowMiddle(row)];
    const own = selection.nodes.has(node.id) ? palette.pick : isView(node) ? palette.wire : colour;
    if (last === Infinity) shade(context, palette.boundary, 1, () => context.rect(x - 3.5, y - 3.5, 7, 7));
    else shade(context, own, 1, () => context.arc(x, y, isView(node) ? 2 : 3, 0, 2 * Math.PI));
  });
}
