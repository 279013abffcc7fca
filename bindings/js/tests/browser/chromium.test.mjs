// The package and the example page in Chromium. With SCREENSHOTS, pictures of the page go to that folder.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { launchChromium, skip } from "../../../../tests/browser/chromium.mjs";
import { ARITHMETIC, folderOf, PACKAGE, precompile, product, WEIGHTS, X, Y } from "../support/models.mjs";
import { model, node, value } from "../support/onnx.mjs";
import { serve } from "../support/server.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";
const unary = (op, type, [x, y, size] = ["x", "y", "n"]) =>
  model({ nodes: [node(op, [x], y)], inputs: [value(x, type, [size])], outputs: [value(y, type, [size])] });

describe("in Chromium", { skip }, () => {
  let browser, server, page;
  const errors = [];

  before(async () => {
    const beside = precompile(product(), "--weights-beside");
    const routes = {
      "blank.html": "<!doctype html>",
      "models/model.wasm": readFileSync(beside),
      "models/model.wasm.data": readFileSync(`${beside}.data`),
      "models/model.onnx": product("weights"),
      "models/weights": WEIGHTS,
      "models/negate.onnx": unary("Neg", "float16"),
    };
    [browser, server] = [await launchChromium(), await serve(routes, PACKAGE)];
    page = await browser.newPage();
    page.on("pageerror", (error) => errors.push(error));
  });

  after(async () => {
    server?.close();
    await browser?.close();
    assert.deepEqual(errors, []);
  });

  const text = (selector) => page.locator(selector).innerText();
  const cells = (selector) => page.locator(`${selector} td`).allInnerTexts();
  const screenshot = async (name) =>
    process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });

  async function choose(files) {
    await page.setInputFiles("#files", Object.keys(files).map(folderOf(files)));
  }

  async function run() {
    await page.click("#run");
    await page.waitForSelector("#run:enabled");
  }

  test("models run from relative URLs, and only ONNX fetches the compiler", async () => {
    await page.goto(server.url("blank.html"));
    const multiply = (url) =>
      page.evaluate(async ([url, x]) => {
        const { InferenceSession, Tensor } = await import("/dist/index.js");
        const session = await InferenceSession.create(url);
        return [...(await session.run({ x: new Tensor("float32", x, [1, x.length]) })).y.data];
      }, [url, [...X.data]]);
    const lazy = () => server.requests.filter((url) => /dist\/(compiler|model)/.test(url)).length;

    assert.deepEqual([await multiply("models/model.wasm"), lazy()], [[...Y.data], 0]);
    assert.deepEqual([await multiply("models/model.onnx"), lazy()], [[...Y.data], 2]);
    await assert.rejects(multiply("absent.onnx"), /404/);
  });

  test("float16 is a Float16Array, from numbers or from bits", async () => {
    const results = await page.evaluate(async () => {
      const { InferenceSession, Tensor } = await import("/dist/index.js");
      const session = await InferenceSession.create("models/negate.onnx");
      const negate = async (data) => (await session.run({ x: new Tensor("float16", data) })).y.data[0];
      return [await negate([1.5]), await negate(Uint16Array.of(0x4000))];
    });
    assert.deepEqual(results, [-1.5, -2]);
  });

  test("an image becomes a tensor and back", async () => {
    const pixels = [10, 20, 30, 255, 40, 50, 60, 255];
    const results = await page.evaluate(async (pixels) => {
      const { Tensor } = await import("/dist/index.js");
      const image = new ImageData(new Uint8ClampedArray(pixels), 2);
      const norm = { mean: [1, 1, 10], bias: 10 };
      const planes = await Tensor.fromImage(image, { tensorFormat: "BGR", norm });
      const url = planes.toDataURL({ format: "BGR", norm });
      const decoded = await Tensor.fromImage(url);
      const resized = await Tensor.fromImage(image, { resizedWidth: 4, resizedHeight: 5, tensorLayout: "NHWC" });
      return [planes.dims, [...planes.data], [...decoded.toImageData().data], resized.dims];
    }, pixels);
    assert.deepEqual(results, [[1, 3, 1, 2], [4, 7, 30, 60, 20, 50], pixels, [1, 5, 4, 3]]);
  });

  test("the page compiles a dropped file, and runs it at the sizes in its form", async () => {
    await page.goto(server.url("example/index.html"));
    await screenshot("empty");
    await page.evaluate((bytes) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(bytes)], "arithmetic.onnx"));
      document.getElementById("drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }, [...ARITHMETIC]);
    await page.getByLabel("rows").fill("7");
    assert.match(await text("#load-time"), /^ready in [\d.]+ m?s$/);
    assert.deepEqual(await cells("#inputs"), ["a", "float32[rows, 2]", "b", "float32[2]"]);

    await run();
    await screenshot("results");
    assert.deepEqual((await cells("#outputs")).slice(0, 2), ["sum", "float32[7, 2]"]);
    assert.match(await text("#median"), /[\d.]+ ms$/);
    assert.match((await cells("#kernels"))[2], /Add for sum/);
  });

  test("the page says which file it lacks, and takes both together", async () => {
    await choose({ "model.onnx": product("weights") });
    assert.match(await page.locator("#error:visible").innerText(), /has weights in `weights`: drop both/);
    await screenshot("error");
    await choose({ "weights": WEIGHTS, "model.onnx": product("weights") });
    await run();
    assert.deepEqual((await cells("#outputs")).slice(0, 2), ["y", "float32[1, 200]"]);
    assert.ok(await page.isHidden("#error"));
  });

  test("the page shows a model's names as text", async () => {
    await choose({ [`${MARKUP}.onnx`]: unary("Neg", "int64", [MARKUP, `${MARKUP}!`, MARKUP]) });
    await run();
    assert.deepEqual(await cells("#outputs"), [`${MARKUP}!`, "int64[1]", "-1"]);
    assert.deepEqual([await text("#sizes"), await page.locator("img").count()], [MARKUP, 0]);
  });

  test("the page answers during a run, and can stop it", async () => {
    const square = (name) => value(name, "float32", ["n", "n"]);
    const nodes = Array.from({ length: 9 }, (_, at) => node("MatMul", [`x${at}`, "x0"], `x${at + 1}`));
    await choose({ "slow.onnx": model({ nodes, inputs: [square("x0")], outputs: [square("x9")] }) });
    await page.locator("#sizes input").fill("3000");
    await page.click("#run");
    await page.click("#stop");
    await page.waitForSelector("#run:enabled");
    assert.ok(await page.isHidden("#results"));
  });
});
