// The JSON of `fuselift explain`, with the look-ups that the page needs.

const SOURCELESS = new Set(["constant", "scalar", "size"]);
const VIEWS = new Set(["broadcast", "reshape", "transpose", "slice", "window"]);

export const isView = (node) => VIEWS.has(node.op);

export function indexed(report) {
  const { nodes, kernels, boundaries, summary } = report;
  nodes.forEach((node, id) => {
    node.id = id;
    // A constant, or a view of one, is named where it is used and never drawn.
    const viewed = isView(node) && node.kernels.length === 0 ? nodes[node.operands[0]].constant : undefined;
    node.constant = SOURCELESS.has(node.op) && node.kernels.length === 0 ? node : viewed;
  });
  kernels.forEach((kernel, id) => {
    Object.assign(kernel, { id, incoming: [], outgoing: [], twins: [] });
    kernel.bytes = kernel.bytes_read + kernel.bytes_written;
    kernel.share = kernel.seconds === null || !summary.kernel_seconds ? null : kernel.seconds / summary.kernel_seconds;
  });
  for (const kernel of kernels) {
    kernel.twins = kernels[kernel.same_as].twins;
    kernel.twins.push(kernel);
  }
  for (const boundary of boundaries) {
    kernels[boundary.from]?.outgoing.push(boundary);
    for (const to of boundary.to) if (to !== boundary.from) kernels[to].incoming.push(boundary);
  }
  return report;
}

/** What a kernel costs: its time if that was measured, or else its traffic. */
export const costOf = (kernel) => kernel.seconds ?? kernel.bytes;
