// Compiles and runs the model, so that the page stays responsive.

import { InferenceSession, Tensor } from "../dist/index.js";

/** Runs go on for this long, but not beyond this many. */
const [MEASURING_MS, MOST_RUNS] = [1500, 200];
const SHOWN_ELEMENTS = 4;

let session;

async function load({ model, others }) {
  const externalData = others.map((file) => ({ path: file.name, data: file }));
  const onProgress = (progress) => postMessage({ kind: "progress", at: performance.now(), ...progress });
  session = await InferenceSession.create(model, { externalData, onProgress });
  postMessage({ kind: "loaded", at: performance.now(), inputs: session.inputMetadata });
}

async function run({ shapes }) {
  const inputs = session.inputMetadata;
  const feeds = Object.fromEntries(inputs.map(({ name, type }, position) => [name, madeUp(type, shapes[position])]));
  const times = [];
  const timed = async () => {
    const start = performance.now();
    await session.run(feeds);
    return performance.now() - start;
  };
  const first = await timed();
  for (const end = performance.now() + MEASURING_MS; performance.now() < end && times.length < MOST_RUNS; ) {
    times.push(await timed());
  }

  session.startProfiling();
  const results = await session.run(feeds);
  const kernels = session.endProfiling().filter((event) => event.cat === "Node");
  const outputs = Object.entries(results).map(([name, { type, dims, data, size }]) => {
    return { name, type, shape: dims, size, elements: Array.from(data.subarray(0, SHOWN_ELEMENTS)) };
  });
  postMessage({ kind: "ran", first, times, outputs, kernels });
}

/** Ones are valid as token ids, masks and indices in most models. */
function madeUp(type, dims) {
  const size = dims.reduce((product, own) => product * own, 1);
  const random = () => 2 * Math.random() - 1;
  if (type.endsWith("float16")) {
    const [half, fractionBits] = type === "float16" ? [0x3800, 10] : [0x3f00, 7];
    const bits = () => (random() < 0 ? 0x8000 : 0) | half | (Math.random() * 2 ** fractionBits);
    return new Tensor(type, new Uint16Array(size).map(bits), dims);
  }
  const data = new (new Tensor(type, []).data.constructor)(size);
  return new Tensor(type, type.startsWith("float") ? data.map(random) : data.fill(type.endsWith("64") ? 1n : 1), dims);
}

addEventListener("message", ({ data }) => {
  ({ load, run })[data.kind](data).catch((error) => postMessage({ kind: "failed", message: error.message }));
});
