// The packed package, installed in an empty folder.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { ARITHMETIC, folderOf, PACKAGE, precompile, ROOT } from "./support/models.mjs";

const path = folderOf({
  "package.json": "{}",
  "model.onnx": ARITHMETIC,
  "model.wasm": readFileSync(precompile(ARITHMETIC)),
});

function run(program, ...args) {
  const { status, stdout, stderr } = spawnSync(program, args, { cwd: path(), encoding: "utf8" });
  assert.equal(status, 0, stdout + stderr);
  return stdout;
}

function runScript(name, code) {
  writeFileSync(path(name), code);
  return run(process.execPath, name);
}

const archive = run("npm", "pack", "--ignore-scripts", "--silent", PACKAGE).trim();
run("npm", "install", "--offline", "--no-audit", archive);

for (const page of ["docs/javascript.md", "bindings/js/README.md"]) {
  test(`the snippets of ${page} print what their comments say`, () => {
    const blocks = readFileSync(join(ROOT, page), "utf8").matchAll(/```js\n(.*?)```/gs);
    const code = Array.from(blocks, ([, block]) => block).join("");
    const expected = Array.from(code.matchAll(/console\.log\(.*\); +\/\/ (.*\n)/g), ([, line]) => line);
    assert.ok(expected.length > 0);
    assert.equal(runScript("snippets.mjs", code), expected.join(""));
  });
}

test("the package has its licences, the crates' version, and no tests or sources", () => {
  const installed = path("node_modules/fuselift");
  const expected = ["LICENSE-APACHE", "LICENSE-MIT", "README.md", "dist", "example", "package.json"];
  assert.deepEqual(readdirSync(installed).sort(), expected);
  const [, version] = readFileSync(join(ROOT, "Cargo.toml"), "utf8").match(/^version = "(.*)"/m);
  assert.equal(JSON.parse(readFileSync(join(installed, "package.json"))).version, version);
});

test("`require` works", () => {
  const code = `require("fuselift").InferenceSession.create("model.onnx").then((own) => console.log(own.inputNames));`;
  assert.equal(runScript("required.cjs", code), "[ 'a', 'b' ]\n");
});

test("the types fit code that was written for onnxruntime-web", () => {
  writeFileSync(path("types.mts"), readFileSync(join(import.meta.dirname, "support/types.mts")));
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--lib", "es2022,dom", "--skipDefaultLibCheck"];
  run(process.execPath, join(ROOT, "node_modules/typescript/bin/tsc"), ...options, "types.mts");
});

test("the loader is at most 8 kB compressed, and the compiler 3 MB as it is", () => {
  const installed = (name) => path(`node_modules/fuselift/dist/${name}`);
  const index = readFileSync(installed("index.js"), "utf8");
  const imported = Array.from(index.matchAll(/from"(.*?)"/g), ([, name]) => readFileSync(installed(name)));
  const loader = [index, ...imported].reduce((sum, code) => sum + gzipSync(code).length, 0);
  const compiler = statSync(installed("compiler.wasm")).size;
  assert.ok(loader <= 8000 && compiler <= 3e6, `they have ${loader} and ${compiler} bytes`);
});
