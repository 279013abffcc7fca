// What the user has chosen. Each panel changes it, and hears of every change.

export class Selection {
  /** The kernel whose stages are shown. */
  kernel = null;
  /** The nodes whose lines are highlighted. */
  nodes = new Set();
  /** What the search finds, as sets of node ids and kernel ids; null with no query. */
  found = null;
  #listeners = [];

  /** `listener` gets the panel that made the change, which has no need to scroll to it. */
  listen(listener) {
    this.#listeners.push(listener);
  }

  choose(kernel, nodes = [], origin = null) {
    this.kernel = kernel ?? this.kernel;
    this.nodes = new Set(nodes);
    this.#listeners.forEach((listener) => listener(origin));
  }

  find(found) {
    this.found = found;
    this.#listeners.forEach((listener) => listener("query"));
  }
}
