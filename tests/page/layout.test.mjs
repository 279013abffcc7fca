// The layout of graphs of 5,000 kernels, and the page of one.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { isRouted, layOut, wireOf } from "../../src/explain/page/graph/layout.js";
import { skip } from "../browser/chromium.mjs";
import { Pages, chosen, reportOf, textsOnGraph } from "./support.mjs";

const SIZE = 5000;
const range = (count) => Array.from({ length: count }, (_, index) => index);

/** For each shape, what box `i` reads; how many boxes wide it may be drawn; and whether each link has a route. */
const SHAPES = {
  chain: { operands: (i) => [i - 1], widest: 1 },
  "chain that reads its start": { operands: (i) => [i - 1, 0], widest: 2 },
  diamonds: { operands: (i) => [[i - 1, i - 3], [i - 1], [i - 2], [i - 1]][i % 4], widest: 3 },
  fan: { operands: (i) => (i === SIZE - 1 ? range(i).filter((j) => j % 2 === 0) : [i % 2 ? 0 : i - 1]), widest: 45 },
  // Like a gradient, its second half reads its first half in reverse.
  mirror: { operands: (i) => (i < SIZE / 2 ? [i - 1] : [i - 1, SIZE - 1 - i]), widest: 3, hasStubs: true },
  tangle: { operands: (i) => [i - 1 - ((i * i) % 23), ((i * 7919) % 4999) % i], widest: 60, hasStubs: true },
};

function drawingOf(operands) {
  const box = (id) => ({ id, kernel: {}, width: 320, height: 50 + (id % 7) * 16, entering: [], leaving: [] });
  const [boxes, links] = [range(SIZE).map(box), []];
  for (const to of boxes.slice(1)) {
    for (const from of [...new Set(operands(to.id))].map((id) => boxes[id]).filter(Boolean)) {
      const link = { from, to, value: from.id, fromX: 14, toX: 14 };
      [links, from.leaving, to.entering].forEach((list) => list.push(link));
    }
  }
  return { boxes, links };
}

for (const [name, { operands, widest, hasStubs = false }] of Object.entries(SHAPES)) {
  test(`${name}: values flow down, and nothing lies on a box`, () => {
    const drawing = drawingOf(operands);
    const { layers, width } = layOut(drawing);
    assert.ok(width <= widest * 345, `${width} wide`);
    assert.ok(drawing.links.every(({ from, to }) => from.y + from.height < to.y));
    assert.equal(drawing.links.every(isRouted), !hasStubs);
    for (const { boxes } of layers) {
      const sorted = boxes.toSorted((a, b) => a.x - b.x);
      assert.ok(sorted.every((box, at) => box.x >= (at === 0 ? 0 : sorted[at - 1].x + 320) && box.x + 319 < width));
    }
    for (const link of drawing.links.filter(isRouted)) {
      for (const layer of new Set([link.from.layer + 1, link.to.layer - 1])) {
        if (layer === link.from.layer || layer === link.to.layer) continue;
        const { start } = wireOf(link, layer);
        assert.ok(layers[layer].boxes.every(({ x }) => start < x || start > x + 320));
      }
    }
  });
}

const pages = new Pages();
after(() => pages.close());

test("on 5,000 nodes only what is visible is made, and search jumps to a node", { skip }, () => {
  const lines = range(SIZE).map((i) => `v${i + 1} = v${i} * v${i % 3 ? Math.max(i - 2, 0) : 0}`);
  // Kernels in an arm that is not taken are drawn like any others, and cost no time to compile.
  const arm = [...lines, `yield v${SIZE}`].join("\n");
  const text = `func large(v0: f32[n]) -> (y) { y = if n > 100 { ${arm} } else { yield -v0 } }`;
  return pages.open(pages.write(text, ["--no-fuse", "--no-timing"]), async (page) => {
    const { nodes, kernels } = await reportOf(page);
    assert.ok(kernels.length >= SIZE);
    await page.click("#all");
    await page.fill("#search", "v");
    assert.ok((await page.locator("*").count()) < 2000);

    await page.fill("#search", "v4321");
    await page.keyboard.press("Enter");
    assert.equal(await chosen(page), `k${nodes.find(({ label }) => label === "v4321").kernels[0]}`);
    const texts = (await textsOnGraph(page)).map(({ text }) => text);
    assert.ok(texts.includes("v4321") && texts.includes("stored: fusion off") && texts.length < 200);

    await page.click("#frame", { position: { x: 20, y: 1 } });
    assert.ok((await textsOnGraph(page)).some(({ text }) => text === "v1"));
  });
});
