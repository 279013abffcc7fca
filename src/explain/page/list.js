// A list of any length, of which only the visible rows are elements.

import { clamp, element, onKeys } from "./dom.js";

const ROWS_BEYOND_VIEW = 4;

export class List {
  count = 0;
  /** The row that the keys move from, or -1. */
  current = -1;
  body = element("div.rows");
  #options;
  #made = new Map();
  /** The first row that is wholly in view, and how many are. */
  #first = 0;
  #rows = 1;

  /**
   * `row(index)` makes a row, `mark(row, index)` updates one, and `activate(index)` hears of a click or a key.
   * `keyboard` is the element that has the focus.
   */
  constructor(scroller, { rowHeight, row, mark, activate, keyboard = scroller }) {
    this.#options = { scroller, rowHeight, row, mark, keyboard };
    scroller.append(this.body);
    scroller.style.setProperty("--row", `${rowHeight}px`);
    const follow = () => {
      this.measure();
      this.refresh();
    };
    scroller.addEventListener("scroll", follow);
    new ResizeObserver(follow).observe(scroller);
    this.body.addEventListener("click", (event) => {
      const clicked = event.target.closest("[data-index]");
      const isCopying = !getSelection().isCollapsed && this.body.contains(getSelection().anchorNode);
      if (clicked && !isCopying) activate(Number(clicked.dataset.index));
    });
    const moveTo = (index) => this.count > 0 && this.goTo(clamp(index, 0, this.count - 1), activate);
    onKeys(keyboard, {
      ArrowDown: () => moveTo(this.current + 1),
      ArrowUp: () => moveTo(this.current - 1),
      PageDown: () => moveTo(this.current + this.#rows),
      PageUp: () => moveTo(this.current - this.#rows),
      ...(keyboard === scroller && { Home: () => moveTo(0), End: () => moveTo(this.count - 1) }),
    });
  }

  /** Reading sizes makes the browser lay out the page, so they are kept. A heading may stick above the rows. */
  measure() {
    const { scroller, rowHeight } = this.#options;
    this.#rows = Math.max(Math.floor((scroller.clientHeight - this.body.offsetTop) / rowHeight), 1);
    this.#first = Math.ceil(scroller.scrollTop / rowHeight);
  }

  #scrollTo(row) {
    const first = clamp(row, 0, this.count - this.#rows);
    if (first !== this.#first) this.#options.scroller.scrollTop = first * this.#options.rowHeight;
    this.#first = first;
  }

  #isInView = (index) => index >= this.#first && index < this.#first + this.#rows;

  reset(count) {
    [this.count, this.current] = [count, -1];
    this.body.style.height = `${count * this.#options.rowHeight}px`;
    this.body.replaceChildren();
    this.#made.clear();
    this.#scrollTo(0);
  }

  goTo(index, activate) {
    this.current = index;
    this.reveal(index);
    activate(index);
  }

  /** Scrolls by little to a row that is near, and puts a distant one a third of the way down. */
  reveal(index) {
    if (index < 0 || this.#isInView(index)) return;
    if (index === this.#first - 1) this.#scrollTo(index);
    else if (index === this.#first + this.#rows) this.#scrollTo(this.#first + 1);
    else this.#scrollTo(index - Math.floor(this.#rows / 3));
  }

  /** Scrolls to where these rows, which are in order, lie thickest, unless half as many are in view already. */
  revealMost(indices) {
    const rows = this.#rows;
    let best = { count: 2 * indices.filter(this.#isInView).length };
    for (let [start, end] = [0, 0]; end < indices.length; end++) {
      while (indices[end] - indices[start] >= rows) start++;
      if (end - start + 1 > best.count) best = { count: end - start + 1, from: indices[start], to: indices[end] };
    }
    if (best.from === undefined) return;
    const spare = rows - 1 - (best.to - best.from);
    this.#scrollTo(best.from - Math.max(Math.floor(spare / 2), Math.floor(rows / 5)));
  }

  /** Makes the rows that have come into view, and brings the state of all up to date. */
  refresh() {
    const { scroller, rowHeight, row, mark, keyboard } = this.#options;
    const start = Math.max(this.#first - ROWS_BEYOND_VIEW, 0);
    const end = Math.min(this.#first + this.#rows + ROWS_BEYOND_VIEW, this.count);
    for (const [index, made] of this.#made) {
      if (index >= start && index < end) continue;
      made.remove();
      this.#made.delete(index);
    }
    for (let index = end - 1; index >= start; index--) {
      if (!this.#made.has(index)) {
        const made = Object.assign(row(index), { id: `${scroller.id}-${index}` });
        [made.dataset.index, made.style.top] = [index, `${index * rowHeight}px`];
        made.role ??= "option";
        this.#made.set(index, this.body.insertBefore(made, this.#made.get(index + 1) ?? null));
      }
      this.#made.get(index).ariaSelected = index === this.current;
      mark?.(this.#made.get(index), index);
    }
    keyboard.setAttribute("aria-activedescendant", this.#made.get(this.current)?.id ?? "");
  }
}
