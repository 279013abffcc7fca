// The table of kernels. Equal kernels can share a row, which then has their sums.

import { button, byId, element, fill, showTip } from "../dom.js";
import { List } from "../list.js";
import { backendWords, counted, formatBytes, formatSeconds, formatShare, legible, withoutSuffix } from "../text.js";
import { kernelTip } from "./tips.js";

const first = (field) => (group) => field(group[0]);
const sum = (name) => (group) => (group[0][name] === null ? null : group.reduce((all, one) => all + one[name], 0));
const fractionOfLimit = (group) =>
  group[0].limit && group.reduce((all, { limit }) => all + limit.seconds, 0) / sum("seconds")(group);

/** `value` sorts, and `show` gets it with the row's kernels. Figures sort from the largest. */
const COLUMNS = [
  { name: "Kernel", style: "id", value: first(({ id }) => id), show: kernelCell, ascends: true },
  { name: "Source", style: "title", value: first(({ title }) => title), show: pathCell, ascends: true },
  { name: "Time", style: "time", value: sum("seconds"), show: formatSeconds },
  { name: "Of limit", style: "limit", value: fractionOfLimit, show: limitCell },
  { name: "Moved", style: "moved", value: sum("bytes"), show: formatBytes },
  { name: "Saved", style: "saved", value: sum("bytes_saved"), show: formatBytes },
  { name: "Ops", style: "ops", value: first(({ ops }) => ops), ascends: true },
  { name: "Loops", style: "loops", value: first(({ loops }) => loops), ascends: true },
  { name: "Back end", style: "backend", value: first(backendWords), ascends: true },
  { name: "Spills", style: "spills", value: first(({ spills }) => spills), show: (spills) => spills ?? "–" },
  { name: "Compile", style: "compile", value: first((kernel) => kernel.compile_seconds), show: formatSeconds },
];

function kernelCell(id, group) {
  return [element(`i.swatch.${group[0].kind}`), `k${id}`, group.length > 1 && element("small", `×${group.length}`)];
}

/** It is cut at its start, where the names of a model are alike. */
export function pathCell(text) {
  return element("span.path", element("bdi", legible(withoutSuffix(text), 300)));
}

function limitCell(fraction, group) {
  if (fraction === null) return "–";
  const { bound } = group[0].limit;
  if (bound === "overhead") return bound;
  return [`${formatShare(fraction)} `, element("small", bound === "memory" ? "mem" : "ops")];
}

export function showTable({ kernels, summary }, selection) {
  const [scroller, folds] = [byId("table"), byId("fold")];
  let [groups, longest] = [[], 0];
  let sorting = COLUMNS.find(({ style }) => style === (summary.kernel_seconds === null ? "moved" : "time"));
  let isReversed = false;

  const headings = COLUMNS.map((column) => {
    const sort = () => {
      [isReversed, sorting] = [sorting === column && !isReversed, column];
      arrange();
    };
    return Object.assign(element(`div.${column.style}`, button("plain", column.name, sort)), { role: "columnheader" });
  });
  scroller.append(Object.assign(element("div.kernel-row.heading", headings), { role: "row" }));

  const row = (index) => {
    const group = groups[index];
    const cells = COLUMNS.map(({ style, value, show = String }) =>
      Object.assign(element(`div.${style}`, show(value(group), group)), { role: "gridcell" }),
    );
    const made = Object.assign(element(`div.kernel-row.${group[0].kind}`, cells), { role: "row" });
    made.style.setProperty("--bar", `${(100 * sum("seconds")(group)) / longest || 0}%`);
    return made;
  };
  const list = new List(scroller, { rowHeight: 22, row, activate: (index) => selection.choose(groups[index][0]) });
  list.body.addEventListener("pointermove", (event) => {
    const index = event.target.closest(".title, .ops, .loops")?.parentElement.dataset.index;
    showTip(event, index && kernelTip(groups[index][0]));
  });
  list.body.addEventListener("pointerleave", (event) => showTip(event, null));

  function follow() {
    list.current = groups.findIndex((group) => group.includes(selection.kernel));
    list.reveal(list.current);
    list.refresh();
  }

  function arrange() {
    const shown = kernels.filter(({ id }) => selection.found?.kernels.has(id) ?? true);
    const grouped = [...Map.groupBy(shown, (kernel) => (folds.checked ? kernel.same_as : kernel.id)).values()];
    const direction = Boolean(sorting.ascends) === isReversed ? -1 : 1;
    const keyed = grouped.map((group) => ({ group, key: sorting.value(group) ?? -1 }));
    groups = keyed.sort((a, b) => direction * ((a.key > b.key) - (a.key < b.key))).map(({ group }) => group);
    longest = groups.reduce((most, group) => Math.max(most, sum("seconds")(group)), 0);
    headings.forEach((heading, position) => {
      heading.ariaSort = COLUMNS[position] !== sorting ? "none" : direction > 0 ? "ascending" : "descending";
    });
    const all = counted(kernels.length, "kernel");
    fill(byId("table-count"), [selection.found ? `${shown.length} of ${all} match` : all]);
    scroller.ariaRowCount = groups.length + 1;
    list.reset(groups.length);
    follow();
  }

  scroller.style.setProperty("--first", `${38 + 14 * String(kernels.length).length}px`);
  folds.parentElement.hidden = kernels.every(({ twins }) => twins.length === 1);
  folds.addEventListener("change", arrange);
  selection.listen((origin) => (origin === "query" ? arrange() : follow()));
  list.measure();
  arrange();
}
