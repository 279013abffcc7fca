// A file that came as a stream. It must be whole before it is compiled, since small constants lie all over it.

import type { RandomFile } from "./files.js";

const BLOCK_BYTES = 1 << 23;

interface Block {
  buffer: ArrayBuffer;
  /** The last that reads it. */
  lastStep: number;
}

/** It lies in blocks, since one array may not exceed 2 GB, and so that it can be freed a part at a time. */
export class Download implements RandomFile {
  bytes = 0;
  readonly #blocks = new Map<number, Block>();

  append(chunk: Uint8Array): void {
    for (const { index, start, done, length } of partsOf(this.bytes, chunk.length)) {
      if (!start) this.#blocks.set(index, newBlock());
      new Uint8Array(this.#block(index).buffer, start, length).set(chunk.subarray(done, done + length));
    }
    this.bytes += chunk.length;
  }

  read(offset: number, target: Uint8Array): void {
    for (const { index, start, done, length } of partsOf(offset, target.length)) {
      target.set(new Uint8Array(this.#block(index).buffer, start, length), done);
    }
  }

  /** Notes that a step will read this range. Steps come in order. */
  keepFor(step: number, offset: number, length: number): void {
    for (const { index } of partsOf(offset, length)) this.#block(index).lastStep = step;
  }

  /** Frees all that is not kept for a later step. */
  freeAfter(step: number): void {
    for (const [index, { buffer, lastStep }] of this.#blocks) {
      if (lastStep > step) continue;
      // The garbage collector would come too late. An older engine cannot resize.
      buffer.resize?.(0);
      this.#blocks.delete(index);
    }
  }

  #block(index: number): Block {
    const block = this.#blocks.get(index);
    if (!block) throw new Error("a bug in fuselift: a download was freed before its last use");
    return block;
  }
}

function newBlock(): Block {
  return { buffer: new ArrayBuffer(BLOCK_BYTES, { maxByteLength: BLOCK_BYTES }), lastStep: -1 };
}

/** Cuts a range where blocks end. A part lies at `start` in its block, and at `done` in the range. */
function* partsOf(offset: number, bytes: number): Generator<Record<"index" | "start" | "done" | "length", number>> {
  for (let done = 0; done < bytes; ) {
    const [index, start] = [Math.floor((offset + done) / BLOCK_BYTES), (offset + done) % BLOCK_BYTES];
    const length = Math.min(bytes - done, BLOCK_BYTES - start);
    yield { index, start, done, length };
    done += length;
  }
}
