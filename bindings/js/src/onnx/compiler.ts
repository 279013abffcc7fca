// Drives our compiler, whose exports bindings/js/compiler/src/lib.rs describes.

import { bytesOf } from "../dtypes.js";
import type { NumericArray } from "../dtypes.js";
import { env } from "../env.js";
import type { Call } from "../model.js";
import type { FileType, SessionOptions } from "../options.js";
import { locate, open, readAll } from "../source.js";
import { instantiateSync, Standalone, textAt } from "../standalone.js";
import { Download } from "./download.js";
import { inMemory } from "./files.js";
import type { RandomFile } from "./files.js";

interface Exports {
  memory: WebAssembly.Memory;
  request(bytes: number): number;
  load(): number;
  compile(): number;
  place(first: number, end: number): number;
}

export interface Port {
  name: string;
  dtype: string | null;
  shape: (number | string | null)[] | null;
}

export interface Ports {
  inputs: Port[];
  outputs: Port[];
}

interface ExternalFile {
  location: string;
  file: RandomFile;
}

/** The compiler has turned a request down, and can take another. */
export interface Refusal extends Error {
  /** It could succeed with the feeds of a run. */
  needs_inputs?: boolean;
  /** It could succeed with these external files. */
  missing?: string[];
}

type Step = () => void;

/** How long placing weights may keep the thread from its other work. */
const SLICE_MS = 30;
/** A rehearsal packs each weight once more, which saving less memory than this is not worth. */
const LEAST_REHEARSED_BYTES = 2 ** 27;

/** Exports `f(a, c)`, which is relaxed SIMD's `a * a + c`. */
const MULTIPLY_ADD = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 7, 1, 96, 2, 125, 125, 1, 125, 3, 2, 1, 0, 7, 5, 1, 1, 102, 0, 0,
  10, 22, 1, 20, 0, 32, 0, 253, 19, 32, 0, 253, 19, 32, 1, 253, 19, 253, 133, 2, 253, 31, 0, 11,
];

let cached: { file?: FileType; module: Promise<WebAssembly.Module> } | undefined;

/** It is fetched once for all sessions. A failure is not remembered. */
function compilerModule(): Promise<WebAssembly.Module> {
  const file = env.compiler;
  if (cached && cached.file === file) return cached.module;
  const fetchModule = async (): Promise<WebAssembly.Module> => {
    // Bundlers know this form, and copy the file.
    const place = locate(file ?? new URL("./compiler.wasm", import.meta.url));
    return WebAssembly.compile(await readAll(await open(place, "env.compiler")));
  };
  const module = fetchModule().catch((cause: Error) => {
    cached = undefined;
    throw new Error(`cannot load fuselift's compiler, whose place \`env.compiler\` sets: ${cause.message}`, { cause });
  });
  cached = { file, module };
  return module;
}

function hasFusedMultiplyAdd(): boolean {
  if (!WebAssembly.validate(new Uint8Array(MULTIPLY_ADD))) return false;
  const multiplyAdd = instantiateSync(MULTIPLY_ADD).f as (a: number, c: number) => number;
  // A product that is rounded first cancels exactly.
  return multiplyAdd(1 + 2 ** -23, -(1 + 2 ** -22)) !== 0;
}

/** An instance, for one model. It does one thing at a time. */
export class Compiler {
  #exports!: Exports;
  readonly #name: string;
  readonly #files: RandomFile[] = [];
  #external: RandomFile[] = [];
  readonly #relaxedSimd = env.wasm.simd !== "fixed" && hasFusedMultiplyAdd();
  /** Where weights go. */
  #target?: Standalone;
  /** The piece that is placed only to see what it reads. */
  #rehearsed?: number;
  /** What was thrown through the compiler's frames, after which its state cannot be trusted. */
  #fatal?: Error;

  private constructor(name: string) {
    this.#name = name;
  }

  /** `name` is the model's, for messages. */
  static async start(name: string): Promise<Compiler> {
    const compiler = new Compiler(name);
    const host = {
      read: (file: number, offset: number, address: number, length: number) =>
        compiler.#read(compiler.#files[file], offset, compiler.#bytes(address, length)),
      write: (offset: number, address: number, length: number) =>
        compiler.#target?.writeWeights(compiler.#bytes(address, length), offset >>> 0),
      fail: (address: number, length: number) => {
        throw new Error(new TextDecoder().decode(compiler.#bytes(address, length)));
      },
    };
    compiler.#exports = (await WebAssembly.instantiate(await compilerModule(), { host })).exports as unknown as Exports;
    return compiler;
  }

  load(model: RandomFile, external: ExternalFile[], dimensions?: Record<string, number>): Ports {
    const numbered = (file: RandomFile): object => ({ file: this.#files.push(file) - 1, bytes: file.bytes });
    const files = external.map(({ location, file }) => ({ location, ...numbered(file) }));
    const ports = this.#ask<Ports>("load", { model: numbered(model), external: files, dimensions });
    this.#external = external.map(({ file }) => file);
    // The compiler has its own copy.
    if (model instanceof Download) model.freeAfter(Infinity);
    return ports;
  }

  /**
   * Makes a module and fills in its weights. Feeds are needed only after a refusal that says so.
   * A module without them is the only one, and uses up the downloads.
   */
  async compile(tensors?: Call["feeds"], onProgress?: SessionOptions["onProgress"]): Promise<Standalone> {
    const fileCount = this.#files.length;
    try {
      const feeds = [...(tensors ?? [])].map(([name, { type, data, dims }]) => {
        const file = this.#files.push(inMemory(bytesOf(data as NumericArray))) - 1;
        return { name, dtype: type.replace("float", "f").replace("uint", "u").replace("int", "i"), shape: dims, file };
      });
      const request = { feeds, relaxed_simd: this.#relaxedSimd };
      const { address, bytes, pieces } = this.#ask<Record<string, number>>("compile", request);
      const module = await Standalone.instantiate(this.#bytes(address, bytes), this.#name);
      const downloads = tensors ? [] : this.#external.filter((file) => file instanceof Download);
      await inSlices(this.#placing(module, pieces, downloads), onProgress);
      for (const download of downloads) download.freeAfter(Infinity);
      return module;
    } finally {
      this.#files.length = fileCount;
      this.#target = undefined;
    }
  }

  /**
   * The steps that fill a module. Large downloads shrink as it grows. Several pieces may read one tensor,
   * as tied embeddings do, so a rehearsal without data first finds the last reader of each.
   */
  #placing(module: Standalone, pieces: number, downloads: Download[]): Step[] {
    const shrinking = downloads.reduce((sum, { bytes }) => sum + bytes, 0) < LEAST_REHEARSED_BYTES ? [] : downloads;
    const pass = (target?: Standalone): Step[] =>
      Array.from({ length: pieces }, (_, piece) => () => {
        [this.#target, this.#rehearsed] = [target, target ? undefined : piece];
        this.#call(() => this.#exports.place(piece, piece + 1));
        if (target) for (const download of shrinking) download.freeAfter(piece);
      });
    return [...(shrinking.length ? pass() : []), ...pass(module)];
  }

  #read(file: RandomFile, offset: number, target: Uint8Array): void {
    if (this.#rehearsed === undefined) file.read(offset, target);
    else if (file instanceof Download) file.keepFor(this.#rehearsed, offset, target.length);
  }

  #ask<T>(action: "load" | "compile", request: object): T {
    const text = new TextEncoder().encode(JSON.stringify(request));
    return this.#call(() => {
      this.#bytes(this.#exports.request(text.length), text.length).set(text);
      return this.#exports[action]();
    }) as T;
  }

  #call(action: () => number): unknown {
    if (this.#fatal) throw this.#fatal;
    let reply: { error?: string };
    try {
      reply = JSON.parse(textAt(this.#exports.memory, action()));
    } catch (cause) {
      throw (this.#fatal = new Error(`${this.#name}: ${(cause as Error).message}`, { cause }));
    }
    const { error, ...details } = reply;
    if (error === undefined) return details;
    throw Object.assign(new Error(`${this.#name}: ${error}`), details);
  }

  #bytes(address: number, length: number): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.#exports.memory.buffer, address >>> 0, length >>> 0);
  }
}

async function inSlices(steps: Step[], onProgress?: SessionOptions["onProgress"]): Promise<void> {
  const total = steps.length;
  for (let done = 0; done < total; ) {
    onProgress?.({ stage: "weights", done, total });
    if (done) await pause();
    for (const end = performance.now() + SLICE_MS; done < total && performance.now() < end; done++) steps[done]();
  }
  onProgress?.({ stage: "weights", done: total, total });
}

/** Lets a page paint and take input. A timer would be slowed to once a second in a hidden tab. */
export function pause(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(0);
  });
}
