// What is drawn: a box for each kernel, input, output and end of a subgraph, and links that carry values.

import { clamp } from "../dom.js";
import { briefLabel } from "../text.js";
import { FIRST_LANE, assignLanes } from "./lanes.js";

export const HEADER_HEIGHT = 26;
export const ROW_HEIGHT = 16;
const KERNEL_WIDTH = 320;
const PILL_HEIGHT = 24;

export function boxesOf(report) {
  const drawing = { boxes: [], links: [], makers: new Map(), boxesOfNode: new Map() };
  report.kernels.forEach((kernel) => addBox(drawing, { kernel, width: KERNEL_WIDTH }));
  for (const kernel of report.kernels) {
    storedBy(kernel).forEach((node) => drawing.makers.set(node, drawing.boxes[kernel.id]));
  }
  const loads = addPills(report, drawing);
  for (const kernel of report.kernels) loads.push(...fillKernel(report, drawing, drawing.boxes[kernel.id]));
  for (const { value, to } of loads) {
    const from = makerOf(report, drawing, value);
    if (from && from !== to) link(drawing, from, to, value);
  }
  return drawing;
}

const storedBy = ({ writes, outgoing }) => [...writes, ...outgoing].flatMap(({ node }) => node ?? []);

function addBox(drawing, box) {
  drawing.boxes.push(Object.assign(box, { id: drawing.boxes.length, entering: [], leaving: [] }));
  return box;
}

function register(drawing, node, box) {
  if (!drawing.boxesOfNode.get(node)?.push(box)) drawing.boxesOfNode.set(node, [box]);
}

function link(drawing, from, to, value) {
  const port = (box) => box.lanes?.get(value)?.x ?? FIRST_LANE;
  const made = { from, to, value, fromX: port(from), toX: port(to) };
  [drawing.links, from.leaving, to.entering].forEach((links) => links.push(made));
}

/** The box that a value comes from, through any views. A constant has none. */
function makerOf({ nodes }, { makers, boxes }, value) {
  for (let node = nodes[value]; node; node = nodes[node.operands[0]]) {
    const maker = makers.get(node.id) ?? boxes[node.kernels[0]];
    if (maker) return maker;
  }
  return null;
}

/** Adds what is no kernel, and returns the values that it takes. */
function addPills({ nodes, graphs }, drawing) {
  const [loads, ends] = [[], new Map()];
  const pill = (role, node, label) => {
    const width = clamp(44 + (role.length + label.length) * 6.7, 80, 240);
    const box = addBox(drawing, { role, node, label, width, height: PILL_HEIGHT });
    register(drawing, node.id, box);
    return box;
  };
  const parents = new Set(graphs.map(({ parent }) => parent));
  for (const node of nodes.filter(({ id, op }) => parents.has(id) || op === "read")) {
    const start = pill(node.op, node, briefLabel(node));
    const end = parents.has(node.id) ? pill(`end ${node.op}`, node, "") : start;
    if (end !== start) link(drawing, start, end, node.id);
    // A condition or a trip count comes as a size, from the read just before.
    if (nodes[node.id - 1]?.op === "read") loads.push({ value: node.id - 1, to: start });
    new Set(node.operands).forEach((value) => loads.push({ value, to: start }));
    drawing.makers.set(node.id, end);
    ends.set(node.id, { start, end });
  }
  for (const node of nodes) {
    const { parent, role } = graphs[node.graph];
    const around = ends.get(parent);
    if (node.op === "input") {
      const box = pill(around ? role : "input", node, node.label);
      drawing.makers.set(node.id, box);
      if (around) link(drawing, around.start, box, node.id);
    }
    if (node.outputs) {
      loads.push({ value: node.id, to: around?.end ?? pill("output", node, node.outputs.join(", ")) });
    }
  }
  return loads;
}

/** Gives a kernel's box its rows: its ops, the views that it reads through, and its boundaries. */
function fillKernel({ nodes }, drawing, box) {
  const { kernel } = box;
  const stored = storedBy(kernel);
  const read = new Set([...kernel.reads, ...kernel.incoming].map(({ node }) => node));
  const [own, loaded] = [new Set([...kernel.nodes, ...stored]), new Set()];
  for (const id of own) {
    for (const operand of nodes[id].op === "input" ? [] : nodes[id].operands.map((operand) => nodes[operand])) {
      if (own.has(operand.id) || operand.constant) continue;
      const isMadeElsewhere = operand.kernels.length > 0 || drawing.makers.has(operand.id);
      (read.has(operand.id) || isMadeElsewhere || operand.op === "result" ? loaded : own).add(operand.id);
    }
  }
  // A kernel that only copies an input stores a value that it does not make.
  for (const id of own) if (nodes[id].op === "input" && own.delete(id)) loaded.add(id);

  box.ops = [...own].sort((a, b) => a - b).map((id) => nodes[id]);
  box.loaded = [...loaded].sort((a, b) => a - b).map((id) => nodes[id]);
  box.height = HEADER_HEIGHT + (box.ops.length + kernel.outgoing.length) * ROW_HEIGHT + 8;
  Object.assign(box, assignLanes(box.ops, box.loaded, new Set(stored)));
  own.forEach((id) => register(drawing, id, box));
  return box.loaded.map(({ id }) => ({ value: id, to: box }));
}
