// What a user does on the page of a small function.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { skip } from "../browser/chromium.mjs";
import { Pages, chosen, colourAt, painted, reportOf, textsOnGraph } from "./support.mjs";

const BLOCK = `func block(x: f32[64, 128], w: f32[128, 128]) -> (y, first, second, third) {
  centre = mean(x, axes=0)
  first = tanh((x - centre) @ w)
  second = tanh(first @ w)
  third = tanh(second @ w)
  root = sqrt(abs(third @ w))
  y = softmax(root)
}`;

const FLOW = `func flow(x: f32[16], flag: bool) -> (y, order) {
  doubled = if flag { yield x * 2 } else { yield exp(x) }
  y = for i < 3 with total = doubled { yield total + sin(total) }
  order = argsort(y, axis=0)
}`;

const pages = new Pages();
after(() => pages.close());
let block;
const useBlock = (use, options) => pages.open((block ??= pages.write(BLOCK)), use, options);

const kernelOf = ({ nodes }, op) => nodes.find((node) => node.op === op).kernels[0];
const related = (page, stage) => page.locator(`#stage-${stage} .related`).allTextContents();
const rows = (page, column) => page.locator(`#table .rows .${column}`).allTextContents();

async function search(page, query) {
  await page.keyboard.press("/");
  await page.keyboard.type(query);
}

test("it opens at the costliest kernel, and the table folds and sorts", { skip }, () =>
  useBlock(async (page) => {
    const { kernels } = await reportOf(page);
    const slowest = Math.max(...kernels.map(({ seconds }) => seconds));
    assert.equal(await chosen(page), `k${kernels.findIndex(({ seconds }) => seconds === slowest)}`);
    assert.ok((await rows(page, "id")).some((id) => id.includes("×")));

    await page.uncheck("#fold");
    await page.getByRole("button", { name: "Kernel", exact: true }).click();
    const ids = kernels.map((_, id) => `k${id}`);
    assert.deepEqual(await rows(page, "id"), ids);
    await page.getByRole("button", { name: "Kernel ↑" }).click();
    assert.deepEqual(await rows(page, "id"), ids.toReversed());
    await page.locator("#table .rows .id").first().click();
    assert.equal(await chosen(page), ids.at(-1));
    await page.keyboard.press("ArrowDown");
    assert.equal(await chosen(page), ids.at(-2));
  }),
);

test("a picked line highlights its relatives in each stage and in the graph", { skip }, () =>
  useBlock(async (page) => {
    await search(page, `k${kernelOf(await reportOf(page), "sqrt")}\n`);
    await page.keyboard.press("Escape");
    await page.click('.toggle:text-is("kernel")');
    await page.click('.toggle:text-is("clif")');
    const spot = (await textsOnGraph(page)).find(({ text }) => text === "sqrt");
    const beside = { x: spot.x - 3, y: spot.y - 6 };
    const plain = await colourAt(page, beside);

    await page.click('#stage-ops .line:has-text("= sqrt")');
    await painted(page);
    for (const stage of ["kernel", "loops", "clif", "asm"]) {
      const lines = await related(page, stage);
      assert.ok(
        lines.some((line) => line.includes("sqrt")),
        stage,
      );
      assert.ok(!lines.some((line) => /\b(v?div|fdiv)/.test(line)), stage);
    }
    assert.notDeepEqual(await colourAt(page, beside), plain);
    assert.match(await page.textContent("#picked"), /root.*line 6/);

    await page.keyboard.press("Escape");
    assert.deepEqual(await related(page, "asm"), []);
    await page.locator('#stage-asm .line:has-text("sqrt")').first().click();
    assert.match((await related(page, "ops")).join(), /= sqrt/);
    await page.focus("#stage-ops");
    await page.keyboard.press("n");
    await page.keyboard.press("ArrowUp");
    assert.match(await page.textContent("#picked"), /= abs/);
  }),
);

test("a click in the graph picks the op under it, and the arrows walk the kernels", { skip }, () =>
  useBlock(
    async (page) => {
      const report = await reportOf(page);
      const position = (await textsOnGraph(page)).find(({ text }) => text === "contract");
      await page.click("#graph", { position: { x: position.x + 4, y: position.y } });
      const product = kernelOf(report, "contract");
      assert.equal(await chosen(page), `k${product}`);
      assert.match((await related(page, "ops")).join(), /= contract/);
      await page.keyboard.press("ArrowDown");
      assert.equal(await chosen(page), `k${product + 1}`);
      await page.keyboard.press("[");
      assert.equal(await chosen(page), `k${product}`);
    },
    { hash: "#k0" },
  ),
);

test("search finds names, ops and lines, and steps through them", { skip }, () =>
  useBlock(async (page) => {
    const { nodes } = await reportOf(page);
    await search(page, "TANH");
    assert.equal(await page.textContent("#hit-count"), "3 found");
    assert.match(await page.textContent("#table-count"), /^3 of/);
    for (const node of nodes.filter(({ op }) => op === "tanh")) {
      await page.keyboard.press("Enter");
      assert.equal(await chosen(page), `k${node.kernels[0]}`);
      assert.match(await page.textContent("#picked"), new RegExp(node.label));
      assert.match((await related(page, "ops")).join(), /= tanh/);
    }
    await page.fill("#search", "tanh second");
    assert.equal(await page.textContent("#hit-count"), "1 found");
    await page.fill("#search", "(no such [thing");
    await page.keyboard.press("Enter");
    assert.deepEqual(await rows(page, "id"), []);
    await page.keyboard.press("Escape");
    assert.notDeepEqual(await rows(page, "id"), []);
  }),
);

test("each boundary shows its reason, in the graph and at both its kernels", { skip }, () =>
  useBlock(async (page) => {
    const { boundaries } = await reportOf(page);
    assert.ok(boundaries.length >= 3);
    for (const { from, to, text, reason } of boundaries) {
      for (const kernel of [...to, from]) {
        await page.fill("#search", `k${kernel}`);
        await page.keyboard.press("Enter");
        assert.ok((await page.textContent("#notes")).includes(text.replaceAll("`", "")), text);
      }
      assert.ok(
        (await textsOnGraph(page)).some(({ text }) => text.endsWith(reason.replaceAll("_", " "))),
        reason,
      );
    }
  }),
);

test("a point of the roofline chooses its kernel", { skip }, () =>
  useBlock(
    async (page) => {
      await page.evaluate(() => {
        const context = document.getElementById("roofline").getContext("2d");
        context.arc = (x, y) => (window.ring = { x, y });
      });
      await page.keyboard.press("[");
      await painted(page);
      const position = await page.evaluate(() => window.ring);
      await page.keyboard.press("]");
      await page.click("#roofline", { position });
      assert.equal(await chosen(page), "k0");
    },
    { hash: "#k1" },
  ),
);

test("a narrow, dark window needs no scrolling sideways, and the graph follows the theme", { skip }, () =>
  useBlock(
    async (page) => {
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380);
      const brightness = async () => {
        const { x, y } = (await textsOnGraph(page)).find(({ text }) => text.startsWith("stored"));
        return (await colourAt(page, { x: x - 3, y }))[0];
      };
      assert.ok((await brightness()) < 64);
      await page.click("#theme");
      assert.ok((await brightness()) > 192);
    },
    { hash: "#k0", viewport: { width: 380, height: 700 }, colorScheme: "dark" },
  ),
);

test("it works in a sandboxed frame that starts hidden, as in a notebook", { skip }, () => {
  const path = (block ??= pages.write(BLOCK));
  const source = readFileSync(path, "utf8").replaceAll("&", "&amp;").replaceAll('"', "&quot;");
  const frame = `<iframe hidden sandbox="allow-scripts" width="1000" height="720" srcdoc="${source}"></iframe>`;
  writeFileSync(`${path}.framed.html`, `<!doctype html><meta charset="utf-8">${frame}`);
  return pages.open(`${path}.framed.html`, async (page) => {
    await page.locator("iframe").evaluate((element) => (element.hidden = false));
    const inner = page.frames()[1];
    await inner.fill("#search", "sqrt");
    await inner.press("#search", "Enter");
    assert.match((await related(inner, "asm")).join(), /sqrt/);
    assert.ok((await textsOnGraph(inner)).some(({ text }) => text === "sqrt"));
  });
});

test("branches, loops and routines are drawn, also without times", { skip }, () =>
  pages.open(pages.write(FLOW, ["--no-timing"]), async (page) => {
    assert.match(await page.textContent("#roofline-panel"), /not timed/);
    const seen = new Set();
    for (const [id] of (await reportOf(page)).kernels.entries()) {
      await page.fill("#search", `k${id}`);
      await page.keyboard.press("Enter");
      (await textsOnGraph(page)).forEach(({ text }) => seen.add(text));
    }
    for (const word of ["branch", "then", "else", "end branch", "loop", "end loop", "argsort", "did not run"]) {
      assert.ok(seen.has(word), word);
    }
  }),
);

test("a function with no kernel has a page too", { skip }, () =>
  pages.open(pages.write("func nothing(x: f32[4]) -> () {}"), async (page) => {
    assert.match(await page.textContent("#kernel-name"), /no kernel/);
    await search(page, "x\n");
    assert.ok((await textsOnGraph(page)).some(({ text }) => text === "x"));
  }),
);
