// Figures and names, as the page words them.

const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** A model's text on one line. Characters that would hide or reorder it are spelled out. */
export function legible(text, limit = 2000) {
  const half = Math.floor(limit / 2);
  const short = text.length > limit ? `${text.slice(0, half)}…${text.slice(1 - half)}` : text;
  return short.replace(UNSEEN, (unseen) => (unseen === "\n" ? "\\n" : `\\u{${unseen.codePointAt(0).toString(16)}}`));
}

/** Names in a model are paths, whose ends tell them apart. */
export function ending(text, limit) {
  return text.length > limit ? `…${text.slice(text.length - limit + 1)}` : text;
}

/** PyTorch's exporter names a value after its node, with this suffix. */
export const withoutSuffix = (name) => name.replace(/_output_0$/, "");

/** The last steps of a path, such as "query/MatMul". */
export const lastSteps = (name, count = 2) => withoutSuffix(name).split("/").slice(-count).join("/");

/** A node's label where its op is shown already: "exp at line 3" is just "line 3". */
export const briefLabel = ({ label }) => lastSteps(label.replace(/^\w+ (?:in |at (?=line \d+$|\S+:\d+$))/, ""));

/** How an operand that is constant is written: a number as itself, and a tensor as `tensor`. */
export const constantWords = ({ op, label }, tensor) => ({ scalar: label, constant: tensor })[op] ?? op;

function scaled(value, units) {
  const rounded = Number(value.toPrecision(3));
  const step = Math.min(Math.max(Math.floor(Math.log10(Math.abs(rounded)) / 3), 0), units.length - 1);
  return `${Number((rounded / 1000 ** step).toPrecision(3))} ${units[step]}`.trim();
}

const orDash = (format) => (value) => (value === null || value === undefined ? "–" : format(value));

export const formatBytes = orDash((bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]));
export const formatSeconds = orDash((seconds) => scaled(seconds * 1e9, ["ns", "µs", "ms", "s"]));
export const formatCount = orDash((count) => scaled(count, ["", "k", "M", "G", "T"]));
export const formatShare = orDash((share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`));

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const reasonWords = (boundary) => boundary.reason.replaceAll("_", " ");

export function backendWords(kernel) {
  if (!kernel.backend) return "–";
  return `${kernel.backend} ${kernel.lanes > 1 ? kernel.vector_bits : "scalar"}`;
}
