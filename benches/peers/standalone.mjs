// Node's half of standalone.py: times a module as `fuselift bench` does, and writes its first output's bytes.

import { readFileSync, writeFileSync } from "node:fs";

import { Host } from "../../tests/suite/wasm/host.mjs";

const CALLS = 7;

function timed(work) {
  const start = performance.now();
  return { result: work(), ms: performance.now() - start };
}

const [modulePath, inputsJson, outputPath] = process.argv.slice(2);
const load = timed(() => new Host(modulePath));
const [host, given] = [load.result, JSON.parse(inputsJson)];
const inputs = host.description.functions[0].inputs.map(({ name, dtype_number: dtype }) => {
  return { bytes: readFileSync(given[name].path), dtype, shape: given[name].shape };
});

const [first, ...later] = Array.from({ length: 1 + CALLS }, () => timed(() => host.run(0, inputs)));
const median = later.map(({ ms }) => ms).sort((a, b) => a - b)[CALLS >> 1];
const { bytes, shape } = later.at(-1).result[0];
writeFileSync(outputPath, bytes);
console.log(JSON.stringify({ shape, compile_ms: load.ms, first_us: 1e3 * first.ms, median_us: 1e3 * median }));
