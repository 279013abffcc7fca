// The models that the tests share, and files of them.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

import { Tensor } from "fuselift";

import { bytesOf, initializer, model, node, value } from "./onnx.mjs";

export const PACKAGE = join(import.meta.dirname, "../..");
export const ROOT = join(PACKAGE, "../..");

export const f32 = (numbers, dims) => new Tensor("float32", numbers, dims);

/** sum = a + b and product = a * b. */
export const ARITHMETIC = model({
  nodes: [node("Add", ["a", "b"], "sum"), node("Mul", ["a", "b"], "product")],
  inputs: [value("a", "float32", ["rows", 2]), value("b", "float32", [2])],
  outputs: [value("sum", "float32", ["rows", 2]), value("product", "float32", ["rows", 2])],
});
export const FEEDS = { a: f32([1, 2, 3, 4], [2, 2]), b: f32([10, 20]) };
export const RESULTS = { sum: f32([11, 22, 13, 24], [2, 2]), product: f32([10, 40, 30, 80], [2, 2]) };

const [DEPTH, COLUMNS] = [300, 200];
/** Small integers, so that the order of a sum does not matter. They take several chunks of a download. */
export const WEIGHTS = bytesOf(Float32Array.from({ length: DEPTH * COLUMNS }, (_, at) => ((at * at) % 17) - 8));
export const X = f32(Array.from({ length: DEPTH }, (_, at) => (at % 5) - 2), [1, DEPTH]);
const weightAt = (row, column) => new Float32Array(WEIGHTS.buffer)[row * COLUMNS + column];
const columnOf = (_, column) => X.data.reduce((sum, x, row) => sum + x * weightAt(row, column), 0);
export const Y = f32(Array.from({ length: COLUMNS }, columnOf), [1, COLUMNS]);

/** y = x @ WEIGHTS, which lie inside unless there is a location. */
export function product(location) {
  return model({
    nodes: [node("MatMul", ["x", "w"], "y")],
    inputs: [value("x", "float32", ["rows", DEPTH])],
    outputs: [value("y", "float32", ["rows", COLUMNS])],
    initializers: [initializer("w", "float32", [DEPTH, COLUMNS], location === undefined ? WEIGHTS : { location })],
  });
}

const scratch = mkdtempSync(join(tmpdir(), "fuselift-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

/** Writes files into a new folder, and gives a function from a name to its path there. */
export function folderOf(files) {
  const folder = mkdtempSync(join(scratch, "é #"));
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), contents);
  }
  return (name = "") => join(folder, name);
}

/** Gives the path of a standalone module, from ONNX bytes or the text form, with the package's variants. */
export function precompile(source, ...options) {
  const name = typeof source === "string" ? "model.fl" : "model.onnx";
  const path = folderOf({ [name]: source });
  const program = process.env.FUSELIFT ?? join(ROOT, "target/debug/fuselift");
  execFileSync(program, ["compile", path(name), "--emit=wasm", "--variants=4", "-o", path("model.wasm"), ...options]);
  return path("model.wasm");
}
