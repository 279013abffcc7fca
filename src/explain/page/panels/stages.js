// The chosen kernel's stages side by side. Picking a line highlights the lines that derive from the same nodes.

import { painter, palette } from "../canvas.js";
import { button, byId, element, fill, onKeys } from "../dom.js";
import { List } from "../list.js";
import { briefLabel, counted, legible } from "../text.js";
import { coloured, isAddressing, listingsOf } from "./listing.js";

const STAGES = ["ops", "kernel", "schedule", "loops", "clif", "asm"];
/** As many of these are open at first as there is room for. */
const MOST_WANTED = ["ops", "asm", "loops", "kernel", "schedule", "clif"];
const ROOM_FOR_A_STAGE = 300;
const LINE_HEIGHT = 17;
/** In degrees: the hues of ops that follow each other stay far apart. */
const GOLDEN_ANGLE = 137.5;

export function showStages(report, drawing, selection) {
  const room = Math.max(2, Math.floor(byId("stages").clientWidth / ROOM_FOR_A_STAGE));
  const panes = STAGES.map((name) => new Pane(name, selection, MOST_WANTED.indexOf(name) < room));
  fill(
    byId("stages"),
    panes.map((pane) => pane.root),
  );
  fill(
    byId("toggles"),
    panes.map((pane) => pane.toggle),
  );
  onKeys(document, Object.fromEntries(panes.map((pane, position) => [position + 1, () => pane.toggle.click()])));

  let shown = null;
  selection.listen((origin) => {
    if (origin === "query") return;
    if (selection.kernel !== shown) {
      shown = selection.kernel;
      const listings = listingsOf(report, drawing.boxes[shown.id]);
      panes.forEach((pane) => pane.show(listings.get(pane.name)));
      // The notes above them have changed in height.
      panes.forEach((pane) => pane.measure());
    }
    panes.forEach((pane) => pane.highlight(origin === pane));
    fill(byId("picked"), describePicked(report, selection));
  });
}

function describePicked({ nodes }, selection) {
  const [id, ...others] = selection.nodes;
  if (id === undefined) return [element("span.muted", "Pick a line to see its relatives in the other stages.")];
  const { op, type, label, source } = nodes[id];
  return [
    element("code", `%${id} = ${op}${type ? `: ${legible(type, 100)}` : ""}`),
    !source.includes(briefLabel(nodes[id])) && element("b", legible(label, 100)),
    element("span", legible(source, 200)),
    others.length > 0 && element("span.muted", `and ${counted(others.length, "more op")}`),
  ];
}

class Pane {
  #listing = null;
  /** The numbers of the highlighted lines, in order. */
  #related = [];
  #count = element("small");
  #selection;
  #list;
  #repaintMarks;

  constructor(name, selection, isOpen) {
    [this.name, this.#selection] = [name, selection];
    const [scroller, marks] = [element("div.lines"), element("canvas.marks")];
    Object.assign(scroller, { id: `stage-${name}`, tabIndex: 0, role: "listbox", ariaLabel: `The stage ${name}` });
    const step = (label, direction, words) =>
      Object.assign(
        button("plain.step", label, () => this.#step(direction)),
        { title: words, ariaLabel: words },
      );
    const steps = [step("↑", -1, "Previous relative (p)"), step("↓", 1, "Next relative (n)")];
    this.root = element("section.stage", element("h3", name, this.#count, steps), scroller, marks);
    this.toggle = button("toggle", name, () => {
      this.#open(this.root.hidden);
      this.measure();
      this.highlight(false);
    });
    this.#open(isOpen);
    const [row, activate] = [(line) => this.#row(line), (line) => this.#pick(line)];
    const mark = (row, line) => row.classList.toggle("related", this.#isRelated(line));
    this.#list = new List(scroller, { rowHeight: LINE_HEIGHT, row, mark, activate });
    this.#repaintMarks = painter(marks, (context, width, height) => {
      const pitch = Math.min(height / this.#list.count, LINE_HEIGHT);
      context.fillStyle = palette.pick;
      this.#related.forEach((line) => context.fillRect(0, line * pitch, width, Math.max(pitch, 2)));
    });
    onKeys(scroller, { n: () => this.#step(1), p: () => this.#step(-1) });
  }

  #open(isOpen) {
    [this.root.hidden, this.toggle.ariaPressed] = [!isOpen, isOpen];
  }

  show(listing) {
    this.#listing = listing;
    const lines = listing?.lines ?? [];
    const longest = lines.reduce((most, line) => Math.max(most, line.length), 0);
    this.#list.body.style.setProperty("--columns", Math.min(longest, 2000));
    this.#list.body.style.setProperty("--digits", String(lines.length).length);
    this.root.classList.toggle("empty", lines.length === 0);
    this.#list.reset(lines.length);
  }

  measure() {
    this.#list.measure();
  }

  #isRelated(line) {
    return this.#listing.nodesOf(line).some((node) => this.#selection.nodes.has(node));
  }

  highlight(isOrigin) {
    if (this.root.hidden) return;
    const list = this.#list;
    this.#related = Array.from({ length: list.count }, (_, line) => line).filter((line) => this.#isRelated(line));
    if (!isOrigin) {
      list.current = -1;
      const telling = this.#related.filter((line) => !isAddressing(this.#listing.lines[line]));
      list.revealMost(telling.length > 0 ? telling : this.#related);
    }
    const lines = counted(list.count, "line");
    fill(this.#count, [this.#selection.nodes.size > 0 ? `${this.#related.length} of ${lines}` : lines]);
    this.root.classList.toggle("has-relatives", this.#related.length > 0);
    list.refresh();
    this.#repaintMarks();
  }

  #pick(line) {
    this.#list.current = line;
    this.#selection.choose(null, this.#listing.nodesOf(line), this);
  }

  /** Goes to the next highlighted line, and keeps what is picked. */
  #step(direction) {
    const [list, related] = [this.#list, direction > 0 ? this.#related : this.#related.toReversed()];
    const next = related.find((line) => (line - list.current) * direction > 0) ?? related[0];
    if (next !== undefined) list.goTo(next, () => list.refresh());
  }

  #row(line) {
    const [node] = this.#listing.nodesOf(line);
    const row = element(node === undefined ? "div.line" : "div.line.has-source", coloured(this.#listing.lines[line]));
    row.style.setProperty("--hue", (node ?? 0) * GOLDEN_ANGLE);
    row.dataset.number = line + 1;
    return row;
  }
}
