// A host for standalone modules, as docs/webassembly.md describes them.

import { createReadStream, readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";

if (parseInt(process.versions.node) < 21) setFlagsFromString("--experimental-wasm-relaxed-simd");

/** The words in the description of a tensor. */
export const [DATA, DTYPE, RANK, SHAPE, RESERVED, WORDS] = [0, 1, 2, 3, 19, 20];
const ELEMENT_BYTES = { 1: 4, 2: 1, 3: 1, 4: 2, 5: 2, 6: 4, 7: 8, 9: 1, 10: 2, 11: 8, 12: 4, 13: 8, 16: 2 };

/** A status that is not 0, unlike a trap. */
export class Failure extends Error {}

export class Host {
  /** Weights that lie beside the module are left to `loadWeights`. */
  constructor(path) {
    this.module = new WebAssembly.Module(readFileSync(path));
    this.exports = new WebAssembly.Instance(this.module).exports;
    this.description = JSON.parse(this.text(this.exports.description() >>> 0));
  }

  async loadWeights(path) {
    let address = this.exports.weights() >>> 0;
    const end = address + this.description.weights.bytes;
    for await (const chunk of createReadStream(path)) {
      if (address + chunk.length > end) throw new Error(`${path} is too long`);
      this.bytes(address, chunk.length).set(chunk);
      address += chunk.length;
    }
  }

  /** A view lasts until the next call of an export, which may grow the memory. */
  bytes(address, count) {
    return new Uint8Array(this.exports.memory.buffer, address, count);
  }

  words(array, position = 0) {
    return new BigInt64Array(this.exports.memory.buffer, array + 8 * WORDS * position, WORDS);
  }

  text(address) {
    let length = 0;
    while (this.bytes(address + length, 1)[0] !== 0) length++;
    return new TextDecoder().decode(this.bytes(address, length));
  }

  check(status) {
    if (status !== 0) throw new Failure(this.text(this.exports.message(status) >>> 0));
  }

  allocate(count) {
    const address = this.exports.allocate(BigInt(count)) >>> 0;
    if (address === 0) this.check(1);
    return address;
  }

  /** An array of descriptions, of tensors `{ data, dtype, shape }`. */
  describe(tensors) {
    const array = this.allocate(8 * WORDS * tensors.length);
    tensors.forEach(({ data = 0, dtype = 0, shape = [] }, position) => {
      this.words(array, position).fill(0n).set([data, dtype, shape.length, ...shape].map(BigInt));
    });
    return array;
  }

  /** Copies `bytes` into memory, and gives the tensor that has `data`. */
  place({ bytes, dtype, shape }) {
    const data = this.allocate(bytes.length);
    this.bytes(data, bytes.length).set(bytes);
    return { data, dtype, shape };
  }

  read(array, position = 0) {
    const words = Array.from(this.words(array, position), Number);
    return { data: words[DATA], dtype: words[DTYPE], shape: words.slice(SHAPE, SHAPE + words[RANK]) };
  }

  copyOut({ data, dtype, shape }) {
    const count = shape.reduce((product, size) => product * size, ELEMENT_BYTES[dtype]);
    return { dtype, shape, bytes: this.bytes(data, count).slice() };
  }

  /** Takes and gives tensors `{ bytes, dtype, shape }`, and leaves nothing allocated. */
  run(number, tensors) {
    const [placed, declared] = [tensors.map((tensor) => this.place(tensor)), this.description.functions[number]];
    const [inputs, outputs] = [this.describe(placed), this.describe(declared.outputs.map(() => ({})))];
    const status = this.exports.run(number, inputs, outputs);
    const results = declared.outputs.map((_, position) => this.read(outputs, position));
    try {
      this.check(status);
      return results.map((tensor) => this.copyOut(tensor));
    } finally {
      const data = [...placed, ...results].map((tensor) => tensor.data);
      [inputs, outputs, ...data].forEach((address) => this.exports.free(address));
    }
  }
}
