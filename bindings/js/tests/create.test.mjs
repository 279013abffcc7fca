import assert from "node:assert/strict";
import { openAsBlob, readFileSync, symlinkSync, truncateSync } from "node:fs";
import { describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";

import { env, InferenceSession } from "fuselift";

import { ARITHMETIC, f32, FEEDS, folderOf, precompile, product, RESULTS, WEIGHTS, X, Y } from "./support/models.mjs";
import { initializer, model, node, value } from "./support/onnx.mjs";
import { serve } from "./support/server.mjs";

const { create } = InferenceSession;
const LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n";
const NAME = "model.wasm.data";

async function served(t, routes) {
  const server = await serve(routes);
  t.after(server.close);
  return server;
}

async function multiplies(...given) {
  assert.deepEqual(await (await create(...given)).run({ x: X }), { y: Y });
}

const beside = precompile(product(), "--weights-beside");
const KINDS = {
  ONNX: { inside: product(), outside: product(NAME), weights: WEIGHTS },
  precompiled: {
    inside: readFileSync(precompile(product())),
    outside: readFileSync(beside),
    weights: readFileSync(`${beside}.data`),
  },
};

for (const [kind, { inside, outside, weights }] of Object.entries(KINDS)) {
  describe(kind, () => {
    const files = { inside, "model.wasm": outside, [NAME]: weights };
    const path = folderOf(files);

    test("loads from every kind of place, whatever its name", async (t) => {
      const compressed = (response) => response.setHeader("content-encoding", "gzip").end(gzipSync(inside));
      const { url } = await served(t, { inside, compressed });
      const padded = new Uint8Array(inside.length + 5);
      padded.set(inside, 3);
      const places = [
        path("inside"), pathToFileURL(path("inside")), url("compressed"), new URL(url("inside")),
        padded.subarray(3, -2), padded.buffer.slice(3, -2), new Blob([inside]),
      ];
      for (const place of places) await multiplies(place);
      await multiplies(padded.buffer, 3, inside.length, {});
    });

    test("takes external data in every form", async (t) => {
      const { url } = await served(t, files);
      const contents = [path(NAME), url(NAME), weights, Uint8Array.from(weights).buffer, await openAsBlob(path(NAME))];
      const entries = [path(NAME), url(`${NAME}?download`), ...contents.map((data) => ({ path: `./${NAME}`, data }))];
      for (const entry of entries) await multiplies(outside, { externalData: [entry] });
    });

    test("finds external data beside the model", async (t) => {
      await multiplies(path("model.wasm"));
      await multiplies((await served(t, files)).url("model.wasm?version=2"));
      await assert.rejects(create(outside), /list that (file )?in externalData/);
    });

    test("fetches external data while the model is on its way", async (t) => {
      let release;
      const isAsked = new Promise((resolve) => (release = resolve));
      const { url } = await served(t, {
        model: (response) => isAsked.then(() => response.end(outside)),
        [NAME]: (response) => {
          release();
          // With no length, and a first chunk too short to tell anything.
          response.write(weights.subarray(0, 3), () => response.end(weights.subarray(3)));
        },
      });
      const stages = new Set();
      await multiplies(url("model"), { externalData: [url(NAME)], onProgress: ({ stage }) => stages.add(stage) });
      assert.deepEqual([...stages], kind === "ONNX" ? ["read", "import", "compile", "weights"] : ["read", "weights"]);
    });

    test("names what is wrong with external data", async (t) => {
      const { url } = await served(t, {
        broken: (response) => response.write(weights.subarray(0, 999), () => response.destroy()),
        huge: (response) => response.setHeader("content-length", 5e9).write(weights),
      });
      const cases = [
        [url("absent"), /absent: the server answered 404/],
        [url("broken"), /cannot read .*broken: terminated: \w/],
        [url("huge"), /huge has 5000000000 bytes, .* wasm32's 4 GB/],
        [path("absent"), /ENOENT/],
        [new Blob([LFS_POINTER]), /model.wasm.data is a Git LFS pointer/],
        [weights.subarray(0, 1000), /1000 bytes/],
        [5, /must be a URL, a path, .* not Number/],
      ];
      for (const [data, message] of cases) {
        await assert.rejects(create(outside, { externalData: [{ path: NAME, data }] }), { message });
      }
    });

    test("refuses a model that is cut short", async () => {
      for (const length of [5, 100, inside.length - 1000]) {
        await assert.rejects(create(inside.subarray(0, length)), /damaged/);
      }
    });
  });
}

test("what is no model is refused by name", async (t) => {
  const { url } = await served(t, { "front.onnx": "<!DOCTYPE html><title>App</title>" });
  const path = folderOf({ "pointer.onnx": LFS_POINTER, "empty.onnx": "", "notes.txt": "Some words." });
  const unknownOp = model({
    nodes: [node("Frobnicate", ["x"], "y")],
    inputs: [value("x", "float32", [1])],
    outputs: [value("y", "float32", [1])],
  });
  const cases = [
    [url("absent.onnx"), /absent.onnx: the server answered 404/],
    [url("front.onnx"), /front.onnx is a web page/],
    [path("absent.onnx"), /cannot read .*absent.onnx: ENOENT/],
    [path(), /EISDIR/],
    [path("pointer.onnx"), /pointer.onnx is a Git LFS pointer/],
    [path("empty.onnx"), /empty.onnx is empty/],
    [path("notes.txt"), /notes.txt: .*ONNX/],
    [Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0), /not from `fuselift compile --emit wasm`/],
    [Uint8Array.of(0x89, 70, 76, 77), /native code/],
    [unknownOp, /Frobnicate/],
    [undefined, /not Undefined/],
  ];
  for (const [file, message] of cases) await assert.rejects(create(file), { message });
});

test("a module takes only its own weights", async () => {
  const { outside, weights } = KINDS.precompiled;
  const withWeights = (data) => create(outside, { externalData: [{ path: NAME, data }] });
  await assert.rejects(withWeights(new Blob([weights, "!"])), /too long/);
  await assert.rejects((await withWeights(new Uint8Array(weights.length))).run({ x: X }), /weights/);
});

test("a model's locations stay in its folder, or where its own link leads", async (t) => {
  const path = folderOf({
    "secret": WEIGHTS,
    "a/up.onnx": product("../secret"),
    "a/link.onnx": product("link"),
    "blobs/1": product("weights"),
    "blobs/2": WEIGHTS,
  });
  for (const [link, target] of [["a/link", "secret"], ["a/cached.onnx", "blobs/1"], ["a/weights", "blobs/2"]]) {
    symlinkSync(path(target), path(link));
  }
  for (const name of ["a/up.onnx", "a/link.onnx"]) await assert.rejects(create(path(name)), /outside/);
  await multiplies(path("a/cached.onnx"));

  const { url, requests } = await served(t, { "a/model": product("%2e%2e/w?#"), "a/%2e%2e/w?#": WEIGHTS });
  await multiplies(url("a/model"));
  assert.equal(requests[1], "/a/%252e%252e/w%3F%23");
});

test("files of one name in different folders are told apart", async () => {
  const path = folderOf({ "w": Float32Array.of(1), "a/w": Float32Array.of(10) });
  const difference = model({
    nodes: [node("Sub", ["a/w", "w"], "y")],
    outputs: [value("y", "float32", [1])],
    initializers: ["w", "a/w"].map((location) => initializer(location, "float32", [1], { location })),
  });
  const session = await create(difference, { externalData: [path("a/w"), path("w")] });
  assert.deepEqual(await session.run({}), { y: f32([9]) });
});

test("weights past 4 GB are refused by name", async () => {
  const [names, length] = [["a", "b", "c", "d", "e"], 2 ** 30];
  const table = (name, at) => initializer(name, "uint8", [length], { location: "data", offset: at * length, length });
  const path = folderOf({
    data: "",
    model: model({
      nodes: names.map((name) => node("Gather", [name, "index"], `${name} picked`)),
      inputs: [value("index", "int64", [])],
      outputs: names.map((name) => value(`${name} picked`, "uint8", [])),
      initializers: names.map(table),
    }),
  });
  truncateSync(path("data"), names.length * length);
  await assert.rejects(create(path("model")), /wasm32's 4 GB/);
});

test("freeDimensionOverrides fixes a size", async () => {
  const session = await create(ARITHMETIC, { freeDimensionOverrides: { rows: 2, absent: 1 } });
  assert.deepEqual(session.inputMetadata[0].shape, [2, 2]);
  assert.deepEqual(await session.run(FEEDS), RESULTS);
  await assert.rejects(session.run({ ...FEEDS, a: f32([1, 2], [1, 2]) }), /input `a` must be/);
});

test("the settings of onnxruntime-web are accepted", async () => {
  Object.assign(env.wasm, { numThreads: 4, wasmPaths: "/onnxruntime/", proxy: true });
  const options = { executionProviders: ["webgpu", { name: "wasm" }], graphOptimizationLevel: "all" };
  const session = await create(ARITHMETIC, { ...options, enableProfiling: true });
  assert.deepEqual(await session.run(FEEDS), RESULTS);
  assert.deepEqual(session.endProfiling().map(({ cat }) => cat), ["Compile", "Node", "Session"]);

  const cases = [
    [{ executionProviders: ["webgpu"] }, /must include "wasm" or "cpu": fuselift has no webgpu/],
    [{ freeDimensionOverrides: { rows: -1 } }, /`rows` cannot be -1/],
    [{ externalData: "weights" }, /externalData must be an array/],
    [{ externalData: [null] }, /an entry of externalData/],
    ["wasm", /options must be an object/],
  ];
  for (const [given, message] of cases) await assert.rejects(create(ARITHMETIC, given), { message });
});

test("`function` chooses among a module's functions", async () => {
  const path = precompile("func twice(x: f32[n]) -> (y) { y = x + x }\nfunc square(x: f32[n]) -> (y) { y = x * x }");
  await assert.rejects(create(path), /`function` must be one of `twice`, `square`/);
  assert.deepEqual(await (await create(path, { function: "square" })).run({ x: f32([3]) }), { y: f32([9]) });
});

test("env.compiler moves the compiler, which only ONNX needs, and a failure is not remembered", async (t) => {
  const routes = {};
  const { url, requests } = await served(t, routes);
  t.after(() => delete env.compiler);
  env.compiler = url("compiler.wasm");
  await multiplies(KINDS.precompiled.inside);
  await assert.rejects(create(product()), /cannot load fuselift's compiler.*404/);

  routes["compiler.wasm"] = readFileSync(new URL(import.meta.resolve("fuselift/compiler.wasm")));
  await Promise.all([multiplies(product()), multiplies(product())]);
  assert.equal(requests.length, 2);
});
