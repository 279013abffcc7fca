// How long an ONNX model's files are kept.

import assert from "node:assert/strict";
import { test } from "node:test";

import { InferenceSession, Tensor } from "fuselift";

import { f32, product, WEIGHTS, X, Y } from "./support/models.mjs";
import { bytesOf, initializer, model, node, value } from "./support/onnx.mjs";
import { serve } from "./support/server.mjs";

test("a large download shrinks as it is placed, but for a tensor that is read again", async (t) => {
  const [names, length] = [Array.from("abcdefgh"), 2 ** 24 + 4];
  // `w` lies across the end of a block, and is needed first as it is and last in packed form.
  const first = 2 ** 23 - 1000;
  const offsetOf = (at) => first + WEIGHTS.length + at * length;
  const data = new Uint8Array(offsetOf(names.length));
  data.set(WEIGHTS, first);
  names.forEach((_, at) => (data[offsetOf(at + 1) - 1] = at + 1));
  const place = (offset, length) => ({ location: "data", offset, length });
  const tied = model({
    nodes: [
      ...["w", ...names].map((name) => node("Gather", [name, "index"], `${name}0`)),
      node("MatMul", ["x", "w"], "y"),
    ],
    inputs: [value("index", "int64", []), value("x", "float32", X.dims)],
    outputs: [value("w0", "float32"), ...names.map((name) => value(`${name}0`, "uint8")), value("y", "float32")],
    initializers: [
      initializer("w", "float32", [300, 200], place(first, WEIGHTS.length)),
      ...names.map((name, at) => initializer(name, "uint8", [length], place(offsetOf(at), length))),
    ],
  });
  const { url, close } = await serve({ tied, data });
  t.after(close);

  // A clock that races makes each piece a slice of its own.
  let now = 0;
  t.mock.method(performance, "now", () => (now += 20));
  const [resize, freed] = [t.mock.method(ArrayBuffer.prototype, "resize"), new Set()];
  const session = await InferenceSession.create(url("tied"), { onProgress: () => freed.add(resize.mock.callCount()) });
  assert.ok(freed.size > names.length, `blocks were freed in the steps ${[...freed]}`);

  const results = await session.run({ index: new Tensor("int64", [-1n], []), x: X });
  assert.deepEqual(names.map((name) => results[`${name}0`].data[0]), names.map((_, at) => at + 1));
  assert.deepEqual([bytesOf(results.w0.data), results.y], [WEIGHTS.subarray(-800), Y]);
});

test("a model that is compiled in its runs keeps its download", async (t) => {
  const rankless = model({
    nodes: [node("MatMul", ["x", "w"], "y")],
    inputs: [value("x", "float32")],
    outputs: [value("y", "float32")],
    initializers: [initializer("w", "float32", [300, 200], { location: "data" })],
  });
  const { url, close } = await serve({ rankless, data: WEIGHTS });
  t.after(close);
  const session = await InferenceSession.create(url("rankless"));
  assert.deepEqual(await session.run({ x: X }), { y: Y });
  assert.deepEqual(await session.run({ x: f32(X.data) }), { y: f32(Y.data) });
});

test("weights that are transferred too early are an error", async () => {
  const data = WEIGHTS.slice();
  function onProgress({ stage }) {
    if (stage === "compile") structuredClone(data, { transfer: [data.buffer] });
  }
  const options = { externalData: [{ path: "data", data }], onProgress };
  await assert.rejects(InferenceSession.create(product("data"), options), /were transferred/);
});
