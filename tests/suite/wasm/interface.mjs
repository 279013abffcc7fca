// What a host can count on, with the modules that mod.rs writes.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

import { DATA, DTYPE, Failure, Host, RANK, RESERVED, SHAPE } from "./host.mjs";

const [SCALE, OUTER, POSITIVE, PICK, ENDLESS] = [0, 1, 2, 3, 4];
const [F32, I32, GB] = [1, 6, 2 ** 30];

const tensor = (array, dtype, shape) => ({ bytes: new Uint8Array(array.buffer), dtype, shape });
const f32 = (numbers, shape = [numbers.length]) => tensor(Float32Array.from(numbers), F32, shape);
const X = f32([1, 2, 3, 4, 5, 6], [2, 3]);
const Y = f32([2, 6, 12, 8, 15, 24], [2, 3]);

const works = (host) => assert.deepEqual(host.run(SCALE, [X]), [Y]);

function fails(call, pattern) {
  assert.throws(call, (error) => error instanceof Failure && pattern.test(error.message), String(pattern));
}

/** Where a block goes that fits no gap. It moves if anything leaks. */
function top(host) {
  const address = host.allocate(1 << 20);
  host.exports.free(address);
  return address;
}

function hasNoImportsAndDescribesItself(host) {
  assert.deepEqual(WebAssembly.Module.imports(host.module), []);
  const type = { dtype: "i64", dtype_number: 7, shape: ['rows "of" x', 2] };
  const inputs = [{ name: 'x"\0', gives_sizes: false, ...type }];
  const outputs = [{ name: "</y>\u2028", late: false, ...type }];
  assert.deepEqual(host.description.functions, [{ name: 'a "name"\\\n\0é', inputs, outputs }]);
}

function describesOutputsAndFillsThoseThatAreGiven(host) {
  const [inputs, outputs] = [host.describe([{ dtype: F32, shape: [2, 3] }]), host.describe([{}])];
  host.check(host.exports.query(SCALE, inputs, outputs));
  assert.deepEqual(host.read(outputs), { data: 0, dtype: F32, shape: [2, 3] });
  const [x, y] = [host.place(X).data, host.allocate(25) + 1];
  [host.words(inputs)[DATA], host.words(outputs)[DATA]] = [BigInt(x), BigInt(y)];
  host.check(host.exports.run(SCALE, inputs, outputs));
  assert.deepEqual(host.copyOut({ ...Y, data: y }), Y);
  assert.deepEqual(host.run(SCALE, [f32([], [0, 3])]), [f32([], [0, 3])]);
  assert.deepEqual(host.run(POSITIVE, [f32([1, -2, 3])]), [f32([1, 3])]);
}

function refusesWrongCallsAndChangesNothing(host) {
  const [x, y] = [host.place(X), host.place(Y)];
  const [inputs, outputs] = [host.describe([x]), host.describe([y])];
  const [freed, end] = [host.allocate(640), host.allocate(1)];
  host.exports.free(freed);
  const [before, stray] = [top(host), /`[xy]` must be dense, and lie within one allocation/];
  const strays = [8, freed, end + 64, host.exports.weights(), 3 * GB, 4 * GB + x.data, -8];
  const changes = [
    [inputs, SHAPE + 1, 2, /input `x` must be f32\[n, 3\]/],
    [inputs, SHAPE, -1, /input `x` must be f32/],
    [inputs, DTYPE, I32, /input `x` must be f32/],
    [inputs, RANK, 1e9, /input `x` must be f32/],
    [inputs, SHAPE, 1000, stray],
    [inputs, SHAPE, 2 ** 32 + 2, /over the limit of wasm32's 4 GB/],
    [inputs, SHAPE, 2 ** 62, /over the limit of wasm32's 4 GB/],
    [inputs, DATA, 0, stray],
    [outputs, SHAPE, 1, /output `y` must be f32\[n, 3\]/],
    [outputs, DTYPE, 0, /output `y` must be f32/],
    [outputs, DATA, x.data, /output `y` overlaps/],
    ...[inputs, outputs].map((array) => [array, RESERVED, 8, stray]),
    ...[inputs, outputs].flatMap((array) => strays.map((address) => [array, DATA, address, stray])),
  ];
  for (const [array, word, value, pattern] of changes) {
    const kept = host.words(array)[word];
    host.words(array)[word] = BigInt(value);
    fails(() => host.check(host.exports.run(SCALE, inputs, outputs)), pattern);
    host.words(array)[word] = kept;
    assert.deepEqual(host.read(outputs), y);
  }
  for (const call of [host.exports.query, host.exports.run]) {
    for (const address of [0, freed, -1]) {
      fails(() => host.check(call(SCALE, address, outputs)), /descriptions/);
      fails(() => host.check(call(SCALE, inputs, address)), /descriptions/);
    }
    [5, -1].forEach((number) => fails(() => host.check(call(number, inputs, outputs)), /no function/));
  }
  fails(() => host.check(-1), /no such status/);
  fails(() => host.run(PICK, [f32([1, 2]), tensor(Int32Array.of(0, 2), I32, [2])]), /out of range/);
  works(host);
  assert.equal(top(host), before);
}

function survivesRunningOutOfMemory(host) {
  const ones = (count) => f32(Array(count).fill(1));
  fails(() => host.run(OUTER, [ones(40000), ones(40000)]), /over the limit of wasm32's 4 GB/);
  [-1, 4 * GB - 65536, 4 * GB, 2 ** 62].forEach((count) => fails(() => host.allocate(count), /out of memory/));
  // It leaves 4 MB, and is never touched.
  host.allocate(4 * GB - top(host) - (1 << 22));
  const before = top(host);
  assert.ok(before > 3 * GB);
  fails(() => host.run(OUTER, [ones(2000), ones(2000)]), /out of memory/);
  fails(() => host.run(ENDLESS, [ones(1000)]), /out of memory/);
  works(host);
  assert.deepEqual(host.run(POSITIVE, [ones(30000)]), [ones(30000)]);
  assert.equal(top(host), before);
}

function keepsAllocationsApartAndJoinsFreedOnes(host) {
  const [before, live] = [top(host), []];
  let state = 1;
  const random = (below) => (state = (state * 48271) % 2147483647) % below;
  for (let step = 0; step < 3000; step++) {
    if (live.length > random(60)) {
      const [{ address, count, mark }] = live.splice(random(live.length), 1);
      assert.ok(host.bytes(address, count).every((byte) => byte === mark));
      // All but the second are ignored.
      [address + 1, address, address, 0, -1].forEach((own) => host.exports.free(own));
    } else {
      const [count, mark] = [random(700), step % 256];
      live.push({ address: host.allocate(count), count, mark });
      assert.equal(live.at(-1).address % 64, 0);
      host.bytes(live.at(-1).address, count).fill(mark);
    }
  }
  assert.ok(top(host) - before < 60 * 800);
  live.forEach(({ address }) => host.exports.free(address));
  assert.equal(top(host), before);
}

async function needsAllOfItsOwnWeights(host) {
  const weights = readFileSync("beside.wasm.data");
  assert.deepEqual(host.description.weights, { beside: true, bytes: weights.length });
  writeFileSync("short", weights.subarray(0, -8));
  for (const path of ["short", "other.wasm.data", "beside.wasm.data"]) {
    fails(() => works(host), /the weights are not loaded, or are not this module's/);
    await host.loadWeights(path);
  }
  works(host);
}

function tellsAHookOfEachLaunch(host) {
  const [calls, { hooks }] = [[], host.exports];
  const idle = hooks.get(0);
  const wrapper = new WebAssembly.Module(Buffer.from("AGFzbQEAAAABBQFgAX8AAgcBAWgBZgAABwUBAWYAAA==", "base64"));
  hooks.set(0, new WebAssembly.Instance(wrapper, { h: { f: (number) => calls.push(number) } }).exports.f);
  works(host);
  host.run(OUTER, [f32([1, 2]), f32([3])]);
  hooks.set(0, idle);
  works(host);
  assert.deepEqual(calls, [0, -1, 1, -1]);
  assert.ok(Array.isArray(host.description.launches[1]));
}

hasNoImportsAndDescribesItself(new Host("names.wasm"));
describesOutputsAndFillsThoseThatAreGiven(new Host("inside.wasm"));
refusesWrongCallsAndChangesNothing(new Host("inside.wasm"));
survivesRunningOutOfMemory(new Host("inside.wasm"));
keepsAllocationsApartAndJoinsFreedOnes(new Host("inside.wasm"));
tellsAHookOfEachLaunch(new Host("inside.wasm"));
await needsAllOfItsOwnWeights(new Host("beside.wasm"));
