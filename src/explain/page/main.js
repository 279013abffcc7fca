// Reads the report that the page holds, and starts each panel.

import { byId, onKeys } from "./dom.js";
import { boxesOf } from "./graph/boxes.js";
import { showGraph } from "./graph/view.js";
import { showDetails } from "./panels/details.js";
import { followDivider, followTheme, showSummary } from "./panels/frame.js";
import { showRoofline } from "./panels/roofline.js";
import { showSearch } from "./panels/search.js";
import { showStages } from "./panels/stages.js";
import { showTable } from "./panels/table.js";
import { costOf, indexed } from "./report.js";
import { Selection } from "./selection.js";

function startPage() {
  const report = indexed(JSON.parse(byId("report").textContent));
  const [drawing, selection] = [boxesOf(report), new Selection()];
  followTheme();
  followDivider(byId("divide-x"), "x");
  followDivider(byId("divide-y"), "y");
  showSummary(report, selection);
  showGraph(report, drawing, selection);
  showSearch(report, drawing, selection);
  showTable(report, selection);
  showRoofline(report, selection);
  if (report.kernels.length === 0) return;
  showDetails(report, selection);
  showStages(report, drawing, selection);

  const step = (by) => () => selection.choose(report.kernels[selection.kernel.id + by]);
  onKeys(document, { "]": step(1), "[": step(-1) });
  // Escape is left to the browser too, which closes the help.
  document.addEventListener("keydown", ({ key }) => key === "Escape" && selection.choose(null, [], "graph"));
  followAddress(report, selection);
}

/** `#k12` in the address is the chosen kernel. Without it, that is the costliest. */
function followAddress({ kernels }, selection) {
  const named = () => kernels[/^#k(\d+)$/.exec(location.hash)?.[1]];
  selection.choose(named() ?? kernels.reduce((most, kernel) => (costOf(kernel) > costOf(most) ? kernel : most)));
  if (window !== top) return;
  addEventListener("hashchange", () => selection.choose(named()));
  // Browsers limit how often the address may change, and a held key goes faster.
  let pending;
  selection.listen(() => {
    clearTimeout(pending);
    pending = setTimeout(() => history.replaceState(null, "", `#k${selection.kernel.id}`), 300);
  });
}

startPage();
