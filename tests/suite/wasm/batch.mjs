// Makes the calls in calls.json, on the bytes in `inputs`. Prints the answers, and writes their bytes to `outputs`.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

import { Failure, Host } from "./host.mjs";

let [inputs, host, hostFile] = [readFileSync("inputs")];
const pieces = [];

function take({ dtype, shape, count }, declared) {
  const bytes = inputs.subarray(0, count);
  inputs = inputs.subarray(count);
  assert.equal(dtype, declared.dtype);
  return { dtype: declared.dtype_number, shape, bytes };
}

/** Returns the first free address, and leaves noise where the next call will work. */
function soil() {
  const count = 1 << 18;
  const address = host.allocate(count);
  host.bytes(address, count).fill(0xff);
  host.exports.free(address);
  return address;
}

function answer({ file, name, tensors }) {
  if (file !== hostFile) [host, hostFile] = [new Host(file), file];
  const number = host.description.functions.findIndex((own) => own.name === name);
  const declared = host.description.functions[number];
  const given = tensors.map((tensor, position) => take(tensor, declared.inputs[position]));
  const firstFree = soil();
  try {
    return host.run(number, given).map(({ dtype, shape, bytes }, position) => {
      assert.equal(dtype, declared.outputs[position].dtype_number);
      pieces.push(bytes);
      return { shape, count: bytes.length };
    });
  } catch (error) {
    if (error instanceof Failure) return error.message;
    throw new Error(`${name} in ${file}`, { cause: error });
  } finally {
    assert.equal(soil(), firstFree, `${name} in ${file} leaks`);
  }
}

console.log(JSON.stringify(JSON.parse(readFileSync("calls.json")).map(answer)));
writeFileSync("outputs", Buffer.concat(pieces));
