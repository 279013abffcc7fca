// The compiler for wasm32, where `usize` has 32 bits.

import assert from "node:assert/strict";
import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { InferenceSession, Tensor } from "fuselift";

import { folderOf, PACKAGE, precompile, product, WEIGHTS, X, Y } from "./support/models.mjs";
import { initializer, model, node, value } from "./support/onnx.mjs";

const COMPILER = new WebAssembly.Module(readFileSync(join(PACKAGE, "dist/compiler.wasm")));

/** Gives a function that makes a request of a new compiler, whose only file is this one. */
function start(file) {
  const view = (address, length) => new Uint8Array(exports.memory.buffer, address, length);
  const read = (_, offset, address, length) => view(address, length).set(file.subarray(offset, offset + length));
  const { exports } = new WebAssembly.Instance(COMPILER, { host: { read, write: assert.fail, fail: assert.fail } });
  return (action, request) => {
    const text = Buffer.from(JSON.stringify(request));
    view(exports.request(text.length), text.length).set(text);
    const rest = view(exports[action]());
    const reply = JSON.parse(Buffer.from(rest.subarray(0, rest.indexOf(0))));
    return "address" in reply ? Buffer.from(view(reply.address, reply.bytes)) : reply;
  };
}

/** It has packed weights, constants to fold, a chain of products, reductions, and symbolic sizes. */
const ATTENTION = model({
  nodes: [
    node("Gather", ["table", "tokens"], "x"),
    node("MatMul", ["x", "w"], "q"),
    node("Sqrt", ["width"], "scale"),
    node("Div", ["q", "scale"], "scaled"),
    node("Transpose", ["q"], "k"),
    node("MatMul", ["scaled", "k"], "scores"),
    node("Softmax", ["scores"], "shares"),
    node("MatMul", ["shares", "q"], "mixed"),
    node("Erf", ["mixed"], "y"),
    node("ArgMax", ["y"], "best", { axis: 1 }),
  ],
  inputs: [value("tokens", "int64", ["length"])],
  outputs: [value("y", "float32", ["length", 200]), value("best", "int64", ["length", 1])],
  initializers: [
    initializer("table", "float32", [200, 300], WEIGHTS),
    initializer("w", "float32", [300, 200], WEIGHTS),
    initializer("width", "float32", [], Float32Array.of(200)),
  ],
});

test("it writes the same bytes as the program", () => {
  const ask = start(ATTENTION);
  ask("load", { model: { file: 0, bytes: ATTENTION.length } });
  const other = [{ relaxed_simd: true, outputs: ["y"] }, ["--relaxed-simd", "--output=y"]];
  for (const [request, flags] of [[{}, []], other]) {
    const expected = readFileSync(precompile(ATTENTION, ...flags));
    assert.ok(expected.equals(ask("compile", { ...request, weights_inside: true })), flags.join(" "));
  }
});

test("a wrong request is an error, and the instance stays usable", () => {
  const file = product();
  const [ask, whole] = [start(file), { file: 0, bytes: file.length }];
  assert.match(ask("compile", {}).error, /no model is loaded/);
  assert.match(ask("load", { model: { file: 0, bytes: 2 ** 31 } }).error, /limit of 2 GB/);
  assert.match(ask("load", { model: whole, dimensions: { rows: -1 } }).error, /`rows` must be/);
  assert.deepEqual(ask("load", { model: whole }).inputs[0].shape, ["rows", 300]);
  assert.match(ask("compile", { outputs: ["z"] }).error, /invalid output 'z'/);
  assert.ok(WebAssembly.validate(ask("compile", {})));
});

test("weights may lie beyond 2 GB of memory, and beyond 4 GB of their file", async () => {
  const [names, length, first] = [Array.from("abcdefghijklmnopq"), 2 ** 27, 2 ** 32];
  const place = (at, bytes) => ({ location: "data", offset: first + at * length, length: bytes });
  const path = folderOf({
    model: model({
      nodes: [...names.map((name) => node("Gather", [name, "index"], `${name}0`)), node("MatMul", ["x", "w"], "y")],
      inputs: [value("index", "int64", []), value("x", "float32", X.dims)],
      outputs: [...names.map((name) => value(`${name}0`, "uint8", [])), value("y", "float32", Y.dims)],
      initializers: [
        ...names.map((name, at) => initializer(name, "uint8", [length], place(at, length))),
        initializer("w", "float32", [300, 200], place(names.length, WEIGHTS.length)),
      ],
    }),
  });
  // All the rest is a hole.
  const data = openSync(path("data"), "w");
  names.forEach((_, at) => writeSync(data, Uint8Array.of(at + 1), 0, 1, first + (at + 1) * length - 1));
  writeSync(data, WEIGHTS, 0, WEIGHTS.length, first + names.length * length);
  closeSync(data);

  const session = await InferenceSession.create(path("model"));
  const results = await session.run({ index: new Tensor("int64", [-1n], []), x: X });
  assert.deepEqual(names.map((name) => results[`${name}0`].data[0]), names.map((_, at) => at + 1));
  assert.deepEqual(results.y, Y);
});
