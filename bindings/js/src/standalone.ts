// Calls a standalone module, as docs/webassembly.md describes it.

import { ARRAY_CLASSES, bytesOf, typeOf } from "./dtypes.js";
import type { ArrayClass, NumericArray } from "./dtypes.js";
import { quoted } from "./model.js";
import type { Call, Model, ValueMetadata } from "./model.js";
import { countOf, describe, Tensor } from "./tensor.js";

interface Exports {
  memory: WebAssembly.Memory;
  hooks: WebAssembly.Table;
  description(): number;
  weights(): number;
  allocate(bytes: bigint): number;
  free(address: number): void;
  run(position: number, inputs: number, outputs: number): number;
  message(status: number): number;
}

interface Value {
  name: string;
  dtype: string;
  dtype_number: number;
  shape: (number | string)[];
}

interface Description {
  version: number;
  weights: { beside: boolean; bytes: number };
  launches: string[][];
  functions: { name: string; inputs: Value[]; outputs: Value[] }[];
}

const VERSION = 1;
const OUT_OF_MEMORY = 1;
const ALIGNMENT = 64;
// In the description of a tensor, counted in halves of its 64-bit words: BigInt is slow.
const DTYPE = 2;
const RANK = 4;
const SHAPE = 6;
const HALVES = 40;
const MOST_RANK = 16;

/** A module that exports its import `h.f`, of type `(i32) -> ()`. A table takes no function of JavaScript's own. */
const WRAPPER = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 1, 127, 0, 2, 7, 1, 1, 104, 1, 102, 0, 0, 7, 5, 1, 1, 102, 0, 0,
];

/** Reads UTF-8 that ends with a zero byte. */
export function textAt(memory: WebAssembly.Memory, address: number): string {
  const rest = new Uint8Array(memory.buffer, address >>> 0);
  return new TextDecoder().decode(rest.subarray(0, rest.indexOf(0)));
}

export function instantiateSync(bytes: number[], imports?: WebAssembly.Imports): WebAssembly.Exports {
  return new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes)), imports).exports;
}

export class Standalone implements Model {
  readonly inputs: ValueMetadata[];
  readonly outputs: ValueMetadata[];
  readonly description: Description;
  readonly #exports: Exports;
  readonly #position: number;
  readonly #dtypeNumbers: number[];
  /** The address of the descriptions of the inputs, which those of the outputs follow. */
  readonly #table: number;
  /** The inputs' elements lie in one block, which is kept for calls of the same size. */
  #block = 0;
  #blockBytes = -1;
  #view = new Uint32Array();
  #hook?: unknown;
  #onKernel: Call["onKernel"];

  /** `file` names the module in messages. */
  static async instantiate(bytes: Uint8Array<ArrayBuffer>, file: string, name?: string): Promise<Standalone> {
    const module = await WebAssembly.compile(bytes).catch((cause: Error) => {
      throw new Error(`${file} is damaged or cut short, or this engine lacks its SIMD: ${cause.message}`, { cause });
    });
    const has = (wanted: string): boolean => WebAssembly.Module.exports(module).some((own) => own.name === wanted);
    if (WebAssembly.Module.imports(module).length || !["description", "allocate", "run"].every(has)) {
      throw new Error(`${file} is WebAssembly, but not from \`fuselift compile --emit wasm\``);
    }
    return new Standalone((await WebAssembly.instantiate(module)).exports as unknown as Exports, file, name);
  }

  private constructor(exports: Exports, file: string, name?: string) {
    this.#exports = exports;
    this.description = JSON.parse(textAt(exports.memory, exports.description())) as Description;
    const { version, functions } = this.description;
    if (version !== VERSION) throw new Error(`${file} has format ${version}, and this package reads ${VERSION}`);
    this.#position = functions.findIndex((own) => (name === undefined ? functions.length === 1 : own.name === name));
    if (this.#position < 0) throw new RangeError(`the option \`function\` must be one of ${quoted(functions)}`);

    const { inputs, outputs } = functions[this.#position];
    [this.inputs, this.outputs] = [inputs, outputs].map((values) =>
      values.map(({ name, dtype, shape }): ValueMetadata => ({ name, isTensor: true, type: typeOf(dtype), shape })),
    );
    this.#dtypeNumbers = inputs.map((input) => input.dtype_number);
    this.#table = this.#allocate(4 * HALVES * (inputs.length + outputs.length));
  }

  writeWeights(bytes: Uint8Array, offset: number): void {
    new Uint8Array(this.#exports.memory.buffer, (this.#exports.weights() >>> 0) + offset, bytes.length).set(bytes);
  }

  run({ feeds, names, onKernel }: Call): Tensor[] {
    const tensors = this.inputs.map(({ name }) => feeds.get(name) as Tensor);
    const outputs = this.#place(tensors);
    const status = onKernel ? this.#callWithHook(outputs, onKernel) : this.#call(outputs);
    if (status) {
      const given = tensors.map(({ type, dims }, position) => `${this.inputs[position].name}: ${describe(type, dims)}`);
      throw new Error(`${this.#message(status)} (the feeds are ${given.join(", ") || "none"})`);
    }
    try {
      return names.map((name) => this.#copyOut(outputs, this.outputs.findIndex((own) => own.name === name)));
    } finally {
      const halves = this.#halves();
      this.outputs.forEach((_, position) => this.#exports.free(halves[outputs + HALVES * position]));
    }
  }

  /** Copies and describes the inputs. Returns where in `#halves` the outputs will be described. */
  #place(tensors: Tensor[]): number {
    const room = ({ data }: Tensor): number => Math.ceil((data as NumericArray).byteLength / ALIGNMENT) * ALIGNMENT;
    const bytes = tensors.reduce((sum, tensor) => sum + room(tensor), 0);
    if (bytes !== this.#blockBytes) {
      this.#exports.free(this.#block);
      // So that a failure leaves no stale block.
      [this.#block, this.#blockBytes] = [0, -1];
      [this.#block, this.#blockBytes] = [this.#allocate(bytes), bytes];
    }

    const halves = this.#halves();
    const memory = bytesOf(halves);
    let [at, address] = [this.#table / 4, this.#block];
    halves.fill(0, at, at + HALVES * (tensors.length + this.outputs.length));
    tensors.forEach((tensor, position) => {
      const { data, dims } = tensor;
      memory.set(bytesOf(data as NumericArray), address);
      halves[at] = address;
      halves[at + DTYPE] = this.#dtypeNumbers[position];
      halves[at + RANK] = dims.length;
      for (let axis = 0; axis < Math.min(dims.length, MOST_RANK); axis++) {
        halves[at + SHAPE + 2 * axis] = dims[axis];
        halves[at + SHAPE + 2 * axis + 1] = dims[axis] / 2 ** 32;
      }
      at += HALVES;
      address += room(tensor);
    });
    return at;
  }

  #call(outputs: number): number {
    return this.#exports.run(this.#position, this.#table, 4 * outputs);
  }

  #callWithHook(outputs: number, onKernel: Call["onKernel"]): number {
    const { hooks } = this.#exports;
    const idle: unknown = hooks.get(0);
    this.#onKernel = onKernel;
    hooks.set(0, (this.#hook ??= this.#makeHook()));
    try {
      return this.#call(outputs);
    } finally {
      hooks.set(0, idle);
      this.#onKernel = undefined;
    }
  }

  #makeHook(): unknown {
    let [current, start] = [0, 0];
    const f = (launch: number): void => {
      if (launch < 0) this.#onKernel?.(this.description.launches[current], start);
      else [current, start] = [launch, performance.now()];
    };
    return instantiateSync(WRAPPER, { h: { f } }).f;
  }

  #copyOut(outputs: number, position: number): Tensor {
    const [halves, at, dims] = [this.#halves(), outputs + HALVES * position, [] as number[]];
    for (let size = at + SHAPE; dims.length < halves[at + RANK]; size += 2) {
      dims.push(halves[size] + halves[size + 1] * 2 ** 32);
    }
    const { type } = this.outputs[position];
    const array = ARRAY_CLASSES.get(type) as ArrayClass;
    return new Tensor(type, new array(new array(halves.buffer, halves[at], countOf(dims))), dims);
  }

  /** All of the memory. Growing it empties the old view. */
  #halves(): Uint32Array {
    if (!this.#view.length) this.#view = new Uint32Array(this.#exports.memory.buffer);
    return this.#view;
  }

  #allocate(bytes: number): number {
    const address = this.#exports.allocate(BigInt(bytes)) >>> 0;
    if (!address) throw new RangeError(`${this.#message(OUT_OF_MEMORY)}: ${bytes} more bytes do not fit wasm32's 4 GB`);
    return address;
  }

  #message(status: number): string {
    return textAt(this.#exports.memory, this.#exports.message(status));
  }
}
