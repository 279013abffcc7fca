import assert from "node:assert/strict";
import { before, describe, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

import { InferenceSession, Tensor } from "fuselift";

import { ARITHMETIC, f32, FEEDS, precompile, RESULTS } from "./support/models.mjs";
import { bytesOf, ELEMENT_TYPES, initializer, model, node, value } from "./support/onnx.mjs";

const i64 = (numbers, dims) => new Tensor("int64", numbers, dims);

/** Also gives the exports of each instance that the session has made, weakly. */
async function createWatched(t, file) {
  const [instances, { instantiate }] = [[], WebAssembly];
  t.after(() => (WebAssembly.instantiate = instantiate));
  WebAssembly.instantiate = async (...given) => {
    const instance = await instantiate(...given);
    instances.push(new WeakRef(instance.exports));
    return instance;
  };
  return [await InferenceSession.create(file), instances];
}

async function assertAlive(references, expected) {
  setFlagsFromString("--expose-gc");
  await setImmediate();
  runInNewContext("gc")();
  assert.equal(references.filter((reference) => reference.deref()).length, expected);
}

for (const [kind, file] of Object.entries({ ONNX: ARITHMETIC, precompiled: precompile(ARITHMETIC) })) {
  describe(kind, () => {
    let session;
    before(async () => (session = await InferenceSession.create(file)));

    test("describes itself", () => {
      assert.deepEqual([session.inputNames, session.outputNames], [["a", "b"], ["sum", "product"]]);
      assert.deepEqual(session.inputMetadata[1], { name: "b", isTensor: true, type: "float32", shape: [2] });
      assert.deepEqual(session.outputMetadata[0], { name: "sum", isTensor: true, type: "float32", shape: ["rows", 2] });
    });

    test("gives all outputs, or some", async () => {
      assert.deepEqual(await session.run(FEEDS), RESULTS);
      assert.deepEqual(await session.run(FEEDS, { logSeverityLevel: 2, extra: {} }), RESULTS);
      assert.deepEqual(await session.run(FEEDS, ["product"], {}), { product: RESULTS.product });
      assert.deepEqual(await session.run(FEEDS, { sum: null }), { sum: RESULTS.sum });
      assert.deepEqual((await session.run({ ...FEEDS, a: f32([], [0, 2]) })).sum, f32([], [0, 2]));
    });

    test("fills preallocated outputs, or none of them", async () => {
      const around = new Float32Array(6);
      const sum = f32(around.subarray(1, 5), [2, 2]);
      const message = "output `product` is float32[2, 2], but its tensor is float32[4]";
      await assert.rejects(session.run(FEEDS, { sum, product: f32([0, 0, 0, 0]) }), { message });
      assert.deepEqual(around, new Float32Array(6));

      const results = await session.run(FEEDS, { sum, product: null });
      assert.equal(results.sum, sum);
      assert.deepEqual([around, results.product], [Float32Array.of(0, 11, 22, 13, 24, 0), RESULTS.product]);
    });

    test("takes views, and the tensors of other libraries", async () => {
      const b = { type: "float32", data: Float32Array.of(0, 10, 20).subarray(1), dims: [2] };
      assert.deepEqual(await session.run({ ...FEEDS, b }), RESULTS);
    });

    test("takes a tensor whose dims were set later, if its data is enough", async () => {
      const a = Object.assign(f32([1, 2, 3, 4]), { dims: [2, 2] });
      assert.deepEqual(await session.run({ ...FEEDS, a }), RESULTS);
      a.dims = [3, 2];
      await assert.rejects(session.run({ ...FEEDS, a }), /input `a` is too short for float32\[3, 2\]/);
    });

    test("is not changed through its metadata", async () => {
      const own = await InferenceSession.create(file);
      own.inputMetadata[0].shape[0] = 1;
      await assert.rejects(own.run({ ...FEEDS, a: i64([1]) }), /must be float32\[rows, 2\]/);
    });

    test("names what is wrong with a run, and stays usable", async () => {
      const [disposed, moved] = [f32([1, 2]), f32([1, 2])];
      disposed.dispose();
      structuredClone(moved.data, { transfer: [moved.data.buffer] });
      const cases = [
        [[], /feeds must be an object/],
        [[{ a: FEEDS.a }], /input `b` is missing/],
        [[{ ...FEEDS, c: FEEDS.a }], /no input `c`; it has `a`, `b`/],
        [[{ ...FEEDS, b: [1, 2] }], /input `b` must be a Tensor/],
        [[{ ...FEEDS, b: i64([1, 2]) }], /input `b` must be float32\[2\], not int64\[2\]/],
        [[{ ...FEEDS, b: f32([1, 2, 3]) }], /input `b` must be .*b: float32\[3\]/],
        [[{ ...FEEDS, a: f32([1], Array(40).fill(1)) }], /input `a` must be/],
        [[{ ...FEEDS, a: f32([], [0, 2 ** 32 + 2]) }], /input `a` must be/],
        [[{ ...FEEDS, b: { type: "float32", data: Float32Array.of(1), dims: [2] } }], /does not match/],
        [[{ ...FEEDS, b: disposed }], /disposed/],
        [[{ ...FEEDS, b: moved }], /input `b` was transferred/],
        [[FEEDS, ["total"]], /no output `total`; it has `sum`, `product`/],
        [[FEEDS, { total: RESULTS.sum }], /no output `total`/],
        [[FEEDS, []], /empty/],
        [[FEEDS, RESULTS.sum], /cannot be a Tensor/],
        [[FEEDS, "sum"], /fetches must be an object/],
        [[FEEDS, { terminate: true }], /cancelled/],
      ];
      for (const [given, message] of cases) await assert.rejects(session.run(...given), { message });
      assert.deepEqual(await session.run(FEEDS), RESULTS);
    });

    test("keeps concurrent runs apart, while their feeds change", async () => {
      const [b, counts] = [f32([0, 0]), [1, 40000, 3, 100, 3]];
      const runs = counts.map((rows) => {
        b.data.fill(rows);
        return session.run({ a: f32(new Float32Array(2 * rows).fill(1), [rows, 2]), b });
      });
      const expected = counts.map((rows) => new Float32Array(2 * rows).fill(rows + 1));
      assert.deepEqual((await Promise.all(runs)).map(({ sum }) => sum.data), expected);
    });

    test("profiles the runs between start and end", async () => {
      session.startProfiling();
      await session.run(FEEDS, { tag: "first" });
      const [kernel, run, ...rest] = session.endProfiling();
      assert.deepEqual([kernel.cat, kernel.args.nodes.toSorted()], ["Node", ["Add for sum", "Mul for product"]]);
      assert.deepEqual([run.cat, run.name, rest], ["Session", "first", []]);
      assert.ok(run.ts <= kernel.ts && kernel.dur > 0 && kernel.ts + kernel.dur <= run.ts + run.dur);
      await session.run(FEEDS);
      assert.deepEqual(session.endProfiling(), []);
    });

    test("leaks nothing in runs that succeed or fail", async (t) => {
      const [own, instances] = await createWatched(t, file);
      const { allocate, free } = instances.at(-1).deref();
      async function topAfter(rounds) {
        for (let round = 0; round < rounds; round++) {
          const a = f32(new Float32Array(200 * (round % 7)), [100 * (round % 7), 2]);
          await own.run({ ...FEEDS, a }, ["sum"]);
          await assert.rejects(own.run({ a, b: f32([1]) }));
          await assert.rejects(own.run(FEEDS, { sum: f32([1]) }));
        }
        const top = allocate(1n << 20n);
        free(top);
        return top;
      }
      assert.equal(await topAfter(7), await topAfter(210));
    });

    test("keeps only the model's instance, and nothing after release", async (t) => {
      const [own, instances] = await createWatched(t, file);
      await assertAlive(instances, 1);
      const started = own.run(FEEDS);
      await own.release();
      await own.release();
      assert.deepEqual(await started, RESULTS);
      await assert.rejects(own.run(FEEDS), /session is released/);
      assert.throws(() => own.startProfiling(), /session is released/);
      await assertAlive(instances, 0);
    });
  });
}

test("every type passes in and out with all its bits", async () => {
  const types = Object.keys(ELEMENT_TYPES).filter((type) => type !== "string");
  const session = await InferenceSession.create(model({
    nodes: types.map((type) => node("Transpose", [type], `${type} out`)),
    inputs: types.map((type) => value(type, type, [2, 2])),
    outputs: types.map((type) => value(`${type} out`, type, [2, 2])),
  }));
  const feeds = Object.fromEntries(types.map((type) => {
    const Elements = type.endsWith("float16") ? Uint16Array : new Tensor(type, []).data.constructor;
    const tensor = new Tensor(type, new Elements(4), [2, 2]);
    bytesOf(tensor.data).forEach((_, at, bytes) => (bytes[at] = type === "bool" ? at % 2 : 200 + at));
    return [type, tensor];
  }));
  const results = await session.run(feeds);
  for (const [type, { data }] of Object.entries(feeds)) {
    const transposed = data.constructor.of(data[0], data[2], data[1], data[3]);
    assert.deepEqual(results[`${type} out`], new Tensor(type, transposed, [2, 2]));
  }
});

test("sizes may come from data, and names may be any text", async () => {
  const session = await InferenceSession.create(model({
    nodes: [node("NonZero", ["constructor"], "__proto__")],
    inputs: [value("constructor", "float32", [null]), value("unused", "float32", [])],
    outputs: [value("__proto__", "int64", [1, "count"])],
  }));
  assert.deepEqual(session.inputMetadata.map(({ shape }) => shape), [["?"], []]);
  const results = await session.run({ constructor: f32([0, 5, 0, 7]), unused: f32([0], []) });
  assert.deepEqual(Object.entries(results), [["__proto__", i64([1, 3], [1, 2])]]);
  await assert.rejects(session.run({}), /`constructor` is missing/);
});

test("a cache starts empty and is fed back, and a dimension's name means one size", async () => {
  const session = await InferenceSession.create(model({
    nodes: [node("Concat", ["past", "x"], "present", { axis: 1 })],
    inputs: [value("past", "float32", ["batch", "past"]), value("x", "float32", ["batch", "new"])],
    outputs: [value("present", "float32", ["batch", "past + new"])],
  }));
  let past = f32([], [2, 0]);
  for (const step of [1, 2, 3]) past = (await session.run({ past, x: f32([step, -step], [2, 1]) })).present;
  assert.deepEqual(past, f32([1, 2, 3, -1, -2, -3], [2, 3]));
  await assert.rejects(session.run({ past, x: f32([1], [1, 1]) }), /input `x` must be f32\[batch, new\]/);
});

test("a failure inside a run is an error", async () => {
  const session = await InferenceSession.create(model({
    nodes: [node("Gather", ["table", "index"], "picked"), node("ConstantOfShape", ["shape"], "zeros")],
    inputs: [value("index", "int64", []), value("shape", "int64", [1])],
    outputs: [value("picked", "float32", []), value("zeros", "float32", ["n"])],
    initializers: [initializer("table", "float32", [2], Float32Array.of(5, 6))],
  }));
  const run = (index, size) => session.run({ index: i64([index], []), shape: i64([size]) });
  await assert.rejects(run(2, 1), /out of range/);
  await assert.rejects(run(1, 2 ** 31), /4 GB/);
  assert.deepEqual(await run(1, 2), { picked: f32([6], []), zeros: f32([0, 0]) });
});

test("a model that needs its feeds is compiled once for each rank and axis", async (t) => {
  const [session, instances] = await createWatched(t, model({
    nodes: [node("ReduceSum", ["x", "axes"], "y", { keepdims: 0 })],
    inputs: [value("x", "float32"), value("axes", "int64", [1])],
    outputs: [value("y", "float32")],
  }));
  const axes = i64([0]);
  async function sum(dims, axis) {
    axes.data[0] = axis;
    return (await session.run({ x: f32([1, 2, 3, 4], dims), axes })).y;
  }
  const sums = await Promise.all([sum([2, 2], 0n), sum([2, 2], 1n), sum([4], 0n), sum([4, 1], 0n), sum([2, 2], 1n)]);
  assert.deepEqual(sums, [f32([4, 6]), f32([3, 7]), f32([10], []), f32([10]), f32([3, 7])]);
  assert.equal(instances.length, 4);

  await assert.rejects(sum([4], 3n), /axis/);
  assert.deepEqual(await sum([1, 4], 1n), f32([10]));
});

test("a feed that has become a constant is compiled again when it changes", async () => {
  const session = await InferenceSession.create(model({
    nodes: [node("Resize", ["x", "", "scales"], "y")],
    inputs: [value("x", "float32", [2]), value("scales", "float32", [1])],
    outputs: [value("y", "float32", ["n"])],
  }));
  for (const [scale, y] of [[2, [1, 1, 2, 2]], [3, [1, 1, 1, 2, 2, 2]], [2, [1, 1, 2, 2]]]) {
    assert.deepEqual(await session.run({ x: f32([1, 2]), scales: f32([scale]) }), { y: f32(y) });
  }
});
