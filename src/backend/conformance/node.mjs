// Calls the kernels that arrive on stdin, and answers each on stdout. node.rs has the other end.

import { readSync, writeSync } from "node:fs";
import { setFlagsFromString } from "node:v8";

if (parseInt(process.versions.node) < 21) setFlagsFromString("--experimental-wasm-relaxed-simd");

function read(count) {
  const bytes = new Uint8Array(count);
  for (let done = 0; done < count; ) {
    const more = readSync(0, bytes, done, count - done);
    if (more === 0) process.exit(0);
    done += more;
  }
  return bytes;
}

const receive = () => read(new Uint32Array(read(4).buffer)[0]);

function send(piece) {
  for (const bytes of [new Uint8Array(Uint32Array.of(piece.length).buffer), piece]) {
    for (let done = 0; done < bytes.length; ) done += writeSync(1, bytes, done);
  }
}

for (;;) {
  const [code, contents, words, parameters] = [receive(), receive(), receive(), receive()];
  const [scratch, first, last] = new BigInt64Array(parameters.buffer);
  try {
    const { kernel, memory } = new WebAssembly.Instance(new WebAssembly.Module(code)).exports;
    memory.grow((Number(scratch) + contents.length) / 65536);
    const bytes = new Uint8Array(memory.buffer);
    bytes.set(words);
    bytes.set(contents, Number(scratch));
    send(Buffer.from(String(kernel(0n, scratch, first, last))));
    send(bytes.subarray(Number(scratch)));
  } catch (error) {
    send(Buffer.from(String(error)));
  }
}
