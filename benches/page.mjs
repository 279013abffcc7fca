// Times pages from `fuselift explain --html` in headless Chromium: node benches/page.mjs PAGE.html...
// Each figure is the median processor time of the page's main thread, in ms, up to the frame that shows the result.

import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { launchChromium } from "../tests/browser/chromium.mjs";

const browser = await launchChromium();
const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
const session = await page.context().newCDPSession(page);
await session.send("Performance.enable", { timeDomain: "threadTicks" });

async function spent() {
  await page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
  const { metrics } = await session.send("Performance.getMetrics");
  return 1000 * metrics.find(({ name }) => name === "TaskDuration").value;
}

/** `act` gets the number of the turn. The clock restarts when a page loads. */
async function median(turns, act, loads = false) {
  const times = [];
  for (let turn = 0; turn < turns; turn++) {
    const before = loads ? 0 : await spent();
    await act(turn);
    times.push((await spent()) - before);
  }
  return Math.round(times.sort((a, b) => a - b)[turns >> 1]);
}

const rows = {};
for (const file of process.argv.slice(2)) {
  const row = (rows[file] = { MB: Number((statSync(file).size / 1e6).toFixed(1)) });
  row.load = await median(3, (turn) => page.goto(`${pathToFileURL(file)}?${turn}`), true);
  row.kernel = await median(9, () => page.keyboard.press("]"));
  await page.focus("#stage-ops");
  row.line = await median(9, () => page.keyboard.press("ArrowDown"));
  await page.focus("#graph");
  row.pan = await median(9, () => page.keyboard.press("Shift+ArrowDown"));
  row.all = await median(9, () => page.keyboard.press("0"));
  await page.focus("#search");
  row.search = await median(9, (turn) => page.keyboard.press(turn % 2 ? "Backspace" : "l"));
}
console.table(rows);
await browser.close();
