// Times one engine for web.py: `node web.mjs PACKAGE`, with the jobs as JSON on stdin.

import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";

const ARRAYS = { float16: Uint16Array, float32: Float32Array, int64: BigInt64Array, uint8: Uint8Array };
/** The engine optimises code that has run for a while. */
const WARM_UP_MS = 600;
const WARM_UP_CALLS = 3;
const TIMED_MS = 300;
const FEWEST_CALLS = 7;

const jobs = JSON.parse(readFileSync(0));
let start = performance.now();
const { env, InferenceSession, Tensor } = await import(process.argv[2]);
env.wasm.numThreads = 1;

function tensorOf({ path, offset, type, dims }) {
  return new Tensor(type, new ARRAYS[type](new Uint8Array(readFileSync(path).subarray(offset)).buffer), dims);
}

/** The median, in microseconds. */
async function time(call, fewestCalls, milliseconds) {
  const times = [];
  for (const end = performance.now() + milliseconds; times.length < fewestCalls || performance.now() < end; ) {
    const before = performance.now();
    await call();
    times.push(performance.now() - before);
  }
  return 1e3 * times.sort((a, b) => a - b)[times.length >> 1];
}

const rows = [];
for (const { name, model, external, feeds: files } of jobs) {
  const externalData = external.map((path) => ({ path: basename(path), data: path }));
  const session = await InferenceSession.create(model, { externalData });
  const loaded = performance.now() - start;
  const feeds = Object.fromEntries(files.map((file, position) => [session.inputNames[position], tensorOf(file)]));
  const call = () => session.run(feeds);
  const first = await time(call, 1, 0);
  await time(call, WARM_UP_CALLS, WARM_UP_MS);
  const us = await time(call, FEWEST_CALLS, TIMED_MS);

  const results = await call();
  const outputs = session.outputNames.map((output, position) => {
    const [{ type, dims, data }, path] = [results[output], `${name}.y${position}`];
    writeFileSync(path, data);
    return { path, type, dims };
  });
  rows.push({ us, load_ms: loaded, first_ms: first / 1e3, outputs });
  await session.release();
  start = performance.now();
}
console.log(JSON.stringify(rows));
