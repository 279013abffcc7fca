// A list of any length, of which only the visible rows are elements.

import { clamp, element, onKeys } from "./dom.js";

const ROWS_BEYOND_VIEW = 4;

export class List {
  count = 0;
  /** The row that the keys move from, or -1. */
  current = -1;
  body = element("div.rows");
  #options;

  /** `row(index)` makes a row, and `activate(index)` hears of a click or a key. `keyboard` has the focus. */
  constructor(scroller, { rowHeight, row, activate, keyboard = scroller }) {
    this.#options = { scroller, rowHeight, row, keyboard };
    scroller.append(this.body);
    scroller.style.setProperty("--row", `${rowHeight}px`);
    scroller.addEventListener("scroll", () => this.refresh());
    new ResizeObserver(() => this.refresh()).observe(scroller);
    this.body.addEventListener("click", (event) => {
      const clicked = event.target.closest("[data-index]");
      const isCopying = !getSelection().isCollapsed && this.body.contains(getSelection().anchorNode);
      if (clicked && !isCopying) activate(Number(clicked.dataset.index));
    });
    const moveTo = (index) => this.count > 0 && this.goTo(clamp(index, 0, this.count - 1), activate);
    onKeys(keyboard, {
      ArrowDown: () => moveTo(this.current + 1),
      ArrowUp: () => moveTo(this.current - 1),
      PageDown: () => moveTo(this.current + this.#view().rows),
      PageUp: () => moveTo(this.current - this.#view().rows),
      ...(keyboard === scroller && { Home: () => moveTo(0), End: () => moveTo(this.count - 1) }),
    });
  }

  /** The first row that is wholly in view, and how many are. A heading may stick above them. */
  #view() {
    const { scroller, rowHeight } = this.#options;
    const rows = Math.floor((scroller.clientHeight - this.body.offsetTop) / rowHeight);
    return { first: Math.ceil(scroller.scrollTop / rowHeight), rows: Math.max(rows, 1) };
  }

  reset(count) {
    [this.count, this.current] = [count, -1];
    this.body.style.height = `${count * this.#options.rowHeight}px`;
    this.#options.scroller.scrollTop = 0;
    this.refresh();
  }

  goTo(index, activate) {
    this.current = index;
    this.reveal(index);
    activate(index);
  }

  /** Scrolls by little to a row that is near, and puts a distant one a third of the way down. */
  reveal(index) {
    const { first, rows } = this.#view();
    if (index < 0 || (index >= first && index < first + rows)) return;
    const above = index === first - 1 ? 0 : index === first + rows ? rows - 1 : Math.floor(rows / 3);
    this.#options.scroller.scrollTop = (index - above) * this.#options.rowHeight;
  }

  /** Scrolls to where these rows, which are in order, lie thickest, unless half as many are in view already. */
  revealMost(indices) {
    const { first, rows } = this.#view();
    let best = { count: 2 * indices.filter((index) => index >= first && index < first + rows).length };
    for (let [start, end] = [0, 0]; end < indices.length; end++) {
      while (indices[end] - indices[start] >= rows) start++;
      if (end - start + 1 > best.count) best = { count: end - start + 1, from: indices[start], to: indices[end] };
    }
    if (best.from === undefined) return;
    const above = Math.max(Math.floor((rows - 1 - (best.to - best.from)) / 2), Math.floor(rows / 5));
    this.#options.scroller.scrollTop = (best.from - above) * this.#options.rowHeight;
  }

  refresh() {
    const { scroller, rowHeight, row, keyboard } = this.#options;
    const { first, rows } = this.#view();
    const [start, end] = [first - ROWS_BEYOND_VIEW, first + rows + ROWS_BEYOND_VIEW];
    const shown = [];
    keyboard.removeAttribute("aria-activedescendant");
    for (let index = Math.max(start, 0); index < Math.min(end, this.count); index++) {
      const made = row(index);
      made.dataset.index = index;
      made.style.top = `${index * rowHeight}px`;
      made.role ??= "option";
      made.ariaSelected = index === this.current;
      if (index === this.current) keyboard.setAttribute("aria-activedescendant", (made.id = `${scroller.id}-current`));
      shown.push(made);
    }
    this.body.replaceChildren(...shown);
  }
}
