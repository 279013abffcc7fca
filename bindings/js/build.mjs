// Builds dist/ and copies the licences in. With FUSELIFT_COMPILER_WASM, that file is taken as the compiler.

import { spawnSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";

const TARGET = "wasm32-unknown-unknown";
const [here, root] = [import.meta.dirname, join(import.meta.dirname, "../..")];
const dist = join(here, "dist");

function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** Returns what the program prints, which must not reach stdout: there `npm pack` names its file. */
function run(program, args) {
  const shell = process.platform === "win32" && program === "npm";
  const options = { cwd: root, shell, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"], maxBuffer: Infinity };
  const { error, status, stdout } = spawnSync(program, args, options);
  if (error?.code === "ENOENT") fail(`${program} is not on PATH. The package needs npm, and Rust: https://rustup.rs`);
  if (status !== 0) fail(`${program} ${args.join(" ")} failed\n${error ?? stdout}`);
  return stdout;
}

function buildCompiler() {
  if (!existsSync(run("rustc", ["--print", "target-libdir", "--target", TARGET]).trim())) {
    fail(`Rust has no standard library for WebAssembly. Add it with: rustup target add ${TARGET}`);
  }
  const options = ["--locked", "--package", "fuselift-js-compiler", "--target", TARGET, "--profile", "browser"];
  const messages = run("cargo", ["build", ...options, "--message-format", "json-render-diagnostics"]);
  const files = messages.trim().split("\n").flatMap((line) => JSON.parse(line).filenames ?? []);
  return files.findLast((file) => file.endsWith(".wasm"));
}

const compiler = process.env.FUSELIFT_COMPILER_WASM ?? buildCompiler();
const tsc = join(root, "node_modules/typescript/bin/tsc");
// The options of `npm pack` come along in the environment.
if (!existsSync(tsc)) run("npm", ["ci", "--include=dev", "--ignore-scripts", "--dry-run=false", "--loglevel=error"]);

rmSync(dist, { recursive: true, force: true });
run(process.execPath, [tsc, "--project", here]);
const { build } = await import("esbuild");
await build({
  entryPoints: [join(here, "src/index.ts")],
  outdir: dist,
  bundle: true,
  splitting: true,
  format: "esm",
  target: "es2022",
  minify: true,
  sourcemap: true,
  define: { VERSION: JSON.stringify(JSON.parse(readFileSync(join(here, "package.json"))).version) },
});
copyFileSync(compiler, join(dist, "compiler.wasm"));
for (const licence of ["LICENSE-MIT", "LICENSE-APACHE"]) copyFileSync(join(root, licence), join(here, licence));
