// Opens the page that `fuselift explain --html` writes, and watches what it does.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { launchChromium } from "../browser/chromium.mjs";

const PROGRAM = process.env.FUSELIFT ?? fileURLToPath(new URL("../../target/debug/fuselift", import.meta.url));

export class Pages {
  #folder = mkdtempSync(join(tmpdir(), "fuselift-page-"));
  #browser;
  #page;
  #events = [];
  #written = 0;
  #opened = 0;

  /** Returns the path of the page for a function in the text form. */
  write(text, options = []) {
    const [model, page] = ["fl", "html"].map((extension) => join(this.#folder, `${this.#written}.${extension}`));
    this.#written++;
    writeFileSync(model, text);
    execFileSync(PROGRAM, ["explain", model, "--html", page, ...options], { stdio: "pipe" });
    return page;
  }

  /** Runs `use` on the page, which must then have logged nothing and asked for nothing. */
  async open(path, use, { hash = "", viewport = { width: 1440, height: 900 }, colorScheme = "light" } = {}) {
    const [page, events] = [await (this.#page ??= this.#watchedPage()), this.#events];
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    // A new query makes the same file load again.
    const address = `${pathToFileURL(path)}?${this.#opened++}`;
    events.length = 0;
    await page.goto(address + hash);
    await painted(page);
    assert.deepEqual(events.splice(0), [address]);
    await use(page, events);
    await painted(page);
    assert.deepEqual(events, []);
  }

  async #watchedPage() {
    this.#browser = await launchChromium();
    const page = await this.#browser.newPage();
    page.on("console", (message) => this.#events.push(message.text()));
    page.on("pageerror", (error) => this.#events.push(error.stack));
    page.on("request", (request) => this.#events.push(request.url().split("#")[0]));
    return page;
  }

  async close() {
    await this.#browser?.close();
    rmSync(this.#folder, { recursive: true });
  }
}

export const painted = (page) =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));

export const reportOf = (page) => page.evaluate(() => JSON.parse(document.getElementById("report").textContent));
export const chosen = (page) => page.locator("#kernel-name b").textContent();

/** The texts that the graph's canvas shows, each with where it is on screen. */
export async function textsOnGraph(page) {
  await painted(page);
  await page.evaluate(() => {
    const canvas = document.getElementById("graph");
    const context = canvas.getContext("2d");
    context.reset = () => {
      window.texts = [];
      CanvasRenderingContext2D.prototype.reset.call(context);
    };
    context.fillText = (text, x, y) => {
      const point = context.getTransform().transformPoint({ x, y });
      const isVisible = point.x >= 0 && point.x <= canvas.width && point.y >= 0 && point.y <= canvas.height;
      if (isVisible) window.texts.push({ text: text.trim(), x: point.x, y: point.y });
      CanvasRenderingContext2D.prototype.fillText.call(context, text, x, y);
    };
    canvas.dispatchEvent(new WheelEvent("wheel", { ctrlKey: true }));
  });
  await painted(page);
  return page.evaluate(() => window.texts);
}

/** The colour of the graph's canvas at a point, as red, green and blue. */
export const colourAt = (page, { x, y }) =>
  page.evaluate(
    ([x, y]) => {
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      copy.drawImage(document.getElementById("graph"), -Math.round(x), -Math.round(y));
      return [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    },
    [x, y],
  );
