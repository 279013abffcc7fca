// Whatever a model calls things stays text.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { skip } from "../browser/chromium.mjs";
import { Pages, chosen, textsOnGraph } from "./support.mjs";

/** Each as the text form writes it, and as the page shows it. */
const NAMES = [
  ["</script><b>"],
  ["<!--<script>"],
  ["<img src=x onerror=alert(1)>"],
  ["&lt;{script}${x}$&"],
  ["__proto__"],
  [String.raw`\"'\\`, "\"'\\"],
  [String.raw`a\u{2028}b\u{202e}c`],
  [String.raw`a\0b\nc`, String.raw`a\u{0}b\nc`],
].map(([written, shown = written]) => ({ written: `"${written}"`, shown }));
const LONG = `"start${"é".repeat(100_000)}end"`;

function hostileFunction() {
  const names = [...NAMES.map(({ written }) => written), LONG];
  const input = '"</style><i>"';
  const lines = names.map((name, position) => `${name} = exp(${names[position - 1] ?? input})`);
  return `func "</title><u>"(${input}: f32["<s>"]) -> ("<p>" = ${LONG}) {\n${lines.join("\n")}\n}`;
}

const pages = new Pages();
after(() => pages.close());
let hostile;
const pageOfNames = () => (hostile ??= pages.write(hostileFunction(), ["--no-fuse", "--no-timing"]));

test("the file has no markup of the model's", { skip }, () => {
  const html = readFileSync(pageOfNames(), "utf8");
  assert.equal(html.match(/<\/script/gi).length, 2);
  assert.doesNotMatch(html, /<!--|<img|<[bius]>/);
});

test("names are shown as they are, and can be found", { skip }, () =>
  pages.open(pageOfNames(), async (page) => {
    assert.equal(await page.title(), "</title><u> · fuselift explain");
    await page.uncheck("#fold");
    const titles = await page.locator("#table .rows .title").allTextContents();
    for (const [id, { shown }] of NAMES.entries()) {
      assert.ok(titles.includes(shown), shown);
      await page.fill("#search", `k${id}`);
      await page.keyboard.press("Enter");
      assert.equal(await page.textContent("#kernel-name .path"), shown);
      assert.ok(
        (await textsOnGraph(page)).some(({ text }) => text === shown),
        shown,
      );
    }
    await page.fill("#search", "</script><b>");
    await page.keyboard.press("Enter");
    assert.equal(await chosen(page), "k0");
    assert.match(await page.textContent("#stage-ops"), /# <\/script><b>/);
    await page.hover("#table .rows .title");
    assert.match(await page.textContent("#tip"), /<\/script><b>/);
    assert.equal(await page.locator("img, u, s").count(), 0);
  }),
);

test("a very long name keeps its ends, and moves no panel", { skip }, () =>
  pages.open(pageOfNames(), async (page) => {
    await page.fill("#search", "startéé");
    await page.keyboard.press("Enter");
    assert.match(await page.textContent("#kernel-name .path"), /^starté{1,300}…é{1,300}end$/);
    const size = await page.evaluate(() => [document.body.scrollWidth, document.body.scrollHeight]);
    assert.deepEqual(size, [1440, 900]);
  }),
);

test("the policy refuses markup and fetching", { skip }, () =>
  pages.open(pageOfNames(), async (page, events) => {
    await assert.rejects(
      page.evaluate(() => document.createRange().createContextualFragment("<b>")),
      /TrustedHTML/,
    );
    const refused = await page.evaluate(() => {
      new Image().src = "data:image/svg+xml,";
      return new Promise((done) => {
        addEventListener("securitypolicyviolation", (event) => event.blockedURI === "data" && done(event.disposition));
      });
    });
    assert.equal(refused, "enforce");
    assert.ok(events.splice(0).every((event) => /TrustedHTML|Content Security Policy/.test(event)));
  }),
);
