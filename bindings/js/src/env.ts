import type { FileType } from "./options.js";

/** The build fills it in. */
declare const VERSION: string;

/** Settings for sessions that are created later. Those of onnxruntime-web are accepted, and change nothing. */
export interface Env {
  /** Our compiler. By default it is `compiler.wasm`, beside the package's code. */
  compiler?: FileType;
  /** ONNX models use relaxed SIMD's FMA where the engine has it, unless `simd` is `"fixed"`. */
  readonly wasm: { simd?: boolean | "fixed" | "relaxed"; [name: string]: unknown };
  readonly webgl: Record<string, unknown>;
  readonly webgpu: Record<string, unknown>;
  /** Both are this package's version. */
  readonly versions: { readonly common: string; readonly web: string };
  [name: string]: unknown;
}

export const env: Env = { wasm: {}, webgl: {}, webgpu: {}, versions: { common: VERSION, web: VERSION } };
