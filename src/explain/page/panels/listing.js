// A kernel's stages as lines of text, each with the nodes that it derives from.

import { element } from "../dom.js";
import { briefLabel, constantWords, ending, legible } from "../text.js";

const TOKENS = new RegExp(
  [
    /(?<indent>^ +)/,
    /(?<comment>(?<=^|\s)[;#]\s.*$)/,
    /(?<label>^\.?\w+(?:\(.*\))?:$)/,
    /(?<keyword>\b(?:for|in|step|if|else|next|yield|when|task|fold|sweep|reducing|over)\b)/,
    /(?<jump>\b(?:brif|call|ret|return|j[a-z]{1,3})\b)/,
    /(?<memory>\b(?:load|store|prefetch)\w*|\bptr\b)/,
    /(?<type>\b(?:[iuf]|bf|mask)(?:8|16|32|64)(?:x\d+)?\b|\b(?:bool|word|[xyz]mmword|[dq]word|byte)\b)/,
    /(?<value>%\w+|\b(?:v\d+|[xyz]mm\d+|r\d+[dwb]?|[re](?:[abcd]x|[sd]i|[sb]p))\b)/,
    /(?<number>\b\d[\w.]*(?:(?<=\de)-\d+)?)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/** Comments are drawn close to their instruction, since a pane is narrow. */
export function coloured(line) {
  const [text, parts] = [legible(line).replace(/(?<=\S) {3,};/, "  ;"), []];
  let end = 0;
  for (const match of text.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    parts.push(text.slice(end, match.index), element(`span.${kind}`, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

/** Whether a line of the loops, of CLIF or of x86 only works on words, which mostly means addresses. */
export const isAddressing = (line) => /: word =|= i(?:add|mul|shl|const)\b|^\s*\w+ r\w+, (?![xyz]mm)/.test(line);

/** By the stage's name: `lines`, and `nodesOf(line)`. */
export function listingsOf(report, box) {
  const { code, origins } = box.kernel;
  const stages = report.codes?.[code]?.stages ?? [];
  const listing = ({ name, lines, tags }) => [name, { lines, nodesOf: (line) => origins[tags[line]] ?? [] }];
  return new Map([["ops", opsListing(report, box)], ...stages.map(listing)]);
}

/** What the kernel loads, computes and stores, in the graph's terms. */
function opsListing({ nodes }, { kernel, ops, loaded }) {
  const reads = new Map(kernel.reads.map((read) => [read.node, read]));
  const name = (id) => {
    const { constant } = nodes[id];
    return constant ? constantWords(constant, `%${constant.id}`) : `%${id}`;
  };
  const weights = ops.flatMap(({ operands }) => operands.map((id) => nodes[id].constant));
  const load = ({ id, type }) => {
    const read = reads.get(id) ?? { type: type ?? "", access: "dense" };
    return [id, `%${id} = load ${read.type} ${read.access === "dense" ? "" : read.access}`];
  };
  const rows = [
    ...loaded.map(load),
    ...[...new Set(weights)].filter((node) => node?.op === "constant").map(load),
    ...ops.map(({ id, op, operands }) => [id, `%${id} = ${op} ${operands.map(name).join(", ")}`]),
    ...kernel.writes.map(({ node, type }) => [node, `store %${node}: ${type}`]),
  ];
  const lines = rows.map(([id, text]) => `${text.trimEnd().padEnd(24)} # ${ending(briefLabel(nodes[id]), 60)}`);
  return { lines, nodesOf: (line) => [rows[line][0]] };
}
