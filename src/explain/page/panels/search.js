// Finds nodes by name, op, type and source, and kernels by number, kind, back end and reason. Every word must match.

import { byId, element, fill, onKeys } from "../dom.js";
import { List } from "../list.js";
import { backendWords, reasonWords } from "../text.js";
import { pathCell } from "./table.js";

export function showSearch(report, drawing, selection) {
  const [input, popup] = [byId("search"), byId("hits")];
  let [entries, hits] = [null, []];
  const open = (isOpen) => {
    popup.hidden = !isOpen || hits.length === 0;
    input.ariaExpanded = !popup.hidden;
  };
  const visit = (index) => {
    const { node, kernels } = hits[index];
    list.current = index;
    list.refresh();
    fill(byId("hit-count"), [`${index + 1} of ${hits.length}`]);
    selection.choose(kernels.includes(selection.kernel) ? null : kernels[0], node ? [node.id] : []);
  };
  const list = new List(popup, {
    rowHeight: 24,
    row: (index) => hitRow(hits[index]),
    activate: visit,
    keyboard: input,
  });

  const search = () => {
    const query = input.value.trim().toLowerCase();
    entries ??= entriesOf(report, drawing);
    hits = query ? matching(entries, query) : [];
    fill(byId("hit-count"), [query && `${hits.length} found`]);
    open(true);
    list.reset(hits.length);
    list.measure();
    list.refresh();
    const nodes = new Set(hits.map(({ node }) => node?.id));
    selection.find(
      query ? { nodes, kernels: new Set(hits.flatMap(({ kernels }) => kernels.map(({ id }) => id))) } : null,
    );
  };
  input.addEventListener("input", search);
  input.addEventListener("focus", () => {
    input.select();
    open(true);
  });
  input.addEventListener("blur", () => open(false));
  popup.addEventListener("pointerdown", (event) => event.preventDefault());
  popup.addEventListener("click", () => input.blur());
  onKeys(input, {
    Enter({ shiftKey }) {
      const next = shiftKey ? Math.max(list.current, 0) - 1 + hits.length : list.current + 1;
      if (hits.length > 0) list.goTo(next % hits.length, visit);
    },
    Escape() {
      if (input.value === "") byId("graph").focus();
      input.value = "";
      search();
    },
  });
  // What is typed here is no shortcut.
  input.addEventListener("keydown", (event) => event.stopPropagation());
  onKeys(document, { "/": () => input.focus() });
}

function entriesOf({ nodes, kernels }, { boxesOfNode }) {
  // A weight is found in the kernels that use it.
  const users = new Map();
  for (const node of nodes) {
    for (const constant of node.operands.map((operand) => nodes[operand].constant).filter(Boolean)) {
      if (!users.has(constant)) users.set(constant, new Set());
      node.kernels.forEach((id) => users.get(constant).add(kernels[id]));
    }
  }
  const entry = (names, rest, found) => {
    const lower = names.map((name) => name.toLowerCase());
    return { names: lower, text: [...lower, ...rest].join("\n").toLowerCase(), ...found };
  };
  const ofKernel = (kernel) => {
    const rest = [kernel.kind, backendWords(kernel), ...kernel.outgoing.map(reasonWords)];
    return entry([`k${kernel.id}`], rest, { kernels: [kernel] });
  };
  const ofNode = (node) => {
    const drawn = boxesOfNode.get(node.id)?.flatMap(({ kernel }) => kernel ?? []);
    const names = [node.label, node.op, `%${node.id}`, ...(node.outputs ?? [])];
    return entry(names, [node.source, node.type ?? ""], { node, kernels: drawn ?? [...(users.get(node) ?? [])] });
  };
  const isShown = (node) => boxesOfNode.has(node.id) || (node.op === "constant" && users.has(node));
  return [...kernels.map(ofKernel), ...nodes.filter(isShown).map(ofNode)];
}

/** Those whose very name it is come first. */
function matching(entries, query) {
  const words = query.split(/\s+/);
  const hits = entries.filter(({ text }) => words.every((word) => text.includes(word)));
  const isExact = ({ names }) => names.includes(query);
  return [...hits.filter(isExact), ...hits.filter((hit) => !isExact(hit))];
}

function hitRow({ node, kernels: [kernel] }) {
  const where = kernel && element(`span.where.${kernel.kind}`, `k${kernel.id}`);
  return element("div.hit", element("code", node?.op ?? "kernel"), pathCell(node?.label ?? kernel.title), where);
}
