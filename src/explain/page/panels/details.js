// The chosen kernel's figures, and the reason for each of its boundaries.

import { button, byId, element, fill } from "../dom.js";
import { backendWords, formatBytes, formatSeconds, formatShare, lastSteps, legible, reasonWords } from "../text.js";
import { pathCell } from "./table.js";

const MOST_LINKS = 8;
const MOST_LOADS = 64;

/** Buttons that go to kernels, and pick `nodes` there. */
export function kernelLinks(kernels, selection, nodes = []) {
  const link = (kernel) => button(`link.${kernel.kind}`, `k${kernel.id}`, () => selection.choose(kernel, nodes));
  const more = kernels.length > MOST_LINKS && element("span.muted", `and ${kernels.length - MOST_LINKS} more`);
  return element("span.links", kernels.slice(0, MOST_LINKS).map(link), more);
}

/** A sentence of the report. The names that it quotes are as short as tells them apart; its tip has them whole. */
export function sentence(text) {
  const parts = legible(text).split(/`([^`]+)`/);
  const names = parts.filter((_, at) => at % 2);
  const distinct = (steps) => new Set(names.map((name) => lastSteps(name, steps))).size;
  const steps = [3, 4, 5, 6].find((steps) => distinct(steps) === distinct(Infinity)) ?? Infinity;
  const shown = parts.map((part, at) => (at % 2 ? element("code.name", legible(lastSteps(part, steps), 80)) : part));
  return Object.assign(element("span.sentence", shown), { title: legible(text) });
}

export function showDetails(report, selection) {
  let shown = null;
  selection.listen(() => {
    const { kernel } = selection;
    if (kernel === shown) return;
    shown = kernel;
    // A link that was just followed is about to go, and would take the focus with it.
    if (byId("notes").contains(document.activeElement)) byId("notes").focus();
    const kind = element(`span.kind.${kernel.kind}`, kernel.kind);
    fill(byId("kernel-name"), [element("b", `k${kernel.id}`), kind, pathCell(kernel.title)]);
    fill(
      byId("facts"),
      factsOf(kernel).map(([name, value]) => element("span", element("small", name), value)),
    );
    fill(byId("notes"), notesOf(report, kernel, selection));
    byId("notes").scrollTop = 0;
  });
}

function factsOf(kernel) {
  const { seconds, share, limit, launches, spills, backend } = kernel;
  return [
    seconds !== null && ["time", `${formatSeconds(seconds)} (${formatShare(share)})`],
    limit &&
      (limit.bound === "overhead" ? ["limit", "overhead"] : [`of ${limit.bound} limit`, formatShare(limit.fraction)]),
    kernel.loops && ["loops", kernel.loops],
    backend && ["back end", backendWords(kernel)],
    launches !== 1 && ["launches", String(launches)],
    launches > 0 && ["threads", String(kernel.threads)],
    ["read", formatBytes(kernel.bytes_read)],
    ["written", formatBytes(kernel.bytes_written)],
    ["saved", formatBytes(kernel.bytes_saved)],
    spills !== null && ["spills", String(spills)],
    backend && ["code", formatBytes(kernel.code_bytes)],
    kernel.compile_seconds > 0 && ["compile", formatSeconds(kernel.compile_seconds)],
  ].filter(Boolean);
}

function notesOf({ kernels }, kernel, selection) {
  const note = (style, label, ...content) =>
    element(`li.${style}`, element("small", label), element("span", ...content));
  const boundaryNote = (boundary, label, others) => {
    const links = kernelLinks(
      others.map((id) => kernels[id]),
      selection,
      boundary.node === null ? [] : [boundary.node],
    );
    const reason = element("b", reasonWords(boundary));
    return note("boundary", boundary.kind === "stored" ? label : "apart from", links, reason, sentence(boundary.text));
  };
  const twins = kernel.twins.filter((twin) => twin !== kernel);
  const unlisted = kernel.incoming.length - MOST_LOADS;
  return [
    ...kernel.advice.map((advice) => note("advice", "advice", sentence(advice))),
    kernel.backend_reason && note("advice", "back end", kernel.backend_reason),
    ...kernel.outgoing.map((boundary) => boundaryNote(boundary, "stores", boundary.to)),
    ...kernel.incoming.slice(0, MOST_LOADS).map((boundary) => boundaryNote(boundary, "loads from", [boundary.from])),
    unlisted > 0 && note("more", "loads from", `${unlisted} more, whose kernels have the reasons`),
    twins.length > 0 && note("twins", "same as", kernelLinks(twins, selection)),
  ];
}
