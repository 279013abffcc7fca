// What the pointer's tip says of a node or a kernel.

import { element } from "../dom.js";
import { formatBytes, formatSeconds, formatShare, legible } from "../text.js";

export function nodeTip({ id, op, type, label, source, kernels }) {
  return [
    element("div.strong", legible(label, 200)),
    element("code", `%${id} = ${op}${type ? `: ${legible(type, 200)}` : ""}`),
    element("div.muted", legible(source, 200)),
    kernels.length > 1 && element("div", `Computed again in each of ${kernels.length} kernels`),
  ];
}

export function kernelTip({ id, title, ops, loops, seconds, share, bytes, limit }) {
  const figures = [
    seconds !== null && `${formatSeconds(seconds)}, ${formatShare(share)} of the time`,
    limit && `${formatShare(limit.fraction)} of the ${limit.bound} limit`,
    `${formatBytes(bytes)} moved`,
  ];
  return [
    element("div.strong", `k${id} ${legible(title, 200)}`),
    element("code", legible(ops, 200)),
    element("div.muted", loops),
    element("div", figures.filter(Boolean).join(" · ")),
  ];
}
