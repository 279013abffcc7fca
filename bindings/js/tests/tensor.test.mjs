import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";

import { Tensor } from "fuselift";

test("a typed array is shared, and gives the type", () => {
  const classes = {
    float32: Float32Array, float64: Float64Array, int8: Int8Array, int16: Int16Array, int32: Int32Array,
    int64: BigInt64Array, uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  };
  for (const [type, Elements] of Object.entries(classes)) {
    const data = new Elements(6);
    for (const tensor of [new Tensor(data, [2, 3]), new Tensor(type, data, [2, 3])]) {
      assert.deepEqual([tensor.type, tensor.dims, tensor.size, tensor.location], [type, [2, 3], 6, "cpu"]);
      assert.equal(tensor.data, data);
    }
  }
  assert.equal(new Tensor(runInNewContext("new Float32Array(2)")).type, "float32");
});

test("other arrays are converted", () => {
  assert.deepEqual(new Tensor("int64", [1, -2, 2n ** 60n]).data, BigInt64Array.of(1n, -2n, 2n ** 60n));
  assert.deepEqual(new Tensor("float32", [0.5], []).data, Float32Array.of(0.5));
  assert.deepEqual(new Tensor([true, false]), new Tensor("bool", Uint8Array.of(1, 0), [2]));
  assert.deepEqual(new Tensor(Uint8ClampedArray.of(7)), new Tensor("uint8", [7]));
  assert.equal(new Tensor(["a"]).type, "string");
  assert.equal(new Tensor("int4", new Uint8Array(2), [3]).size, 3);
});

test("what is no tensor is refused", () => {
  const cases = [
    [["float33", [1]], TypeError, /float33/],
    [["constructor", [1]], TypeError, /Unsupported tensor type/],
    [["float32", new Float64Array(1)], TypeError, /must be Float32Array, not Float64Array/],
    [["float32"], TypeError, /not Undefined/],
    [["bfloat16", [1]], TypeError, /must be Uint16Array/],
    [["float32", [1, 2], [3]], Error, /size\(3\) does not match data length\(2\)/],
    [["float32", [1], 1], TypeError, /dims must be an array/],
    [["float32", [1], [1n]], TypeError, /dims\[0\] must be an integer/],
    [["float32", [1], [-1, -1]], RangeError, /dims\[0\] must not be negative/],
    [[[1, 2]], TypeError, /cannot be inferred/],
    [[], TypeError, /cannot be inferred/],
  ];
  for (const [given, { name }, message] of cases) assert.throws(() => new Tensor(...given), { name, message });
});

test("reshape shares the data, and dispose lets go of it", async () => {
  const tensor = new Tensor("int32", [1, 2, 3, 4]);
  const square = tensor.reshape([2, 2]);
  assert.equal(square.data, await tensor.getData());
  assert.throws(() => tensor.reshape([3]), /does not match/);

  tensor.dispose();
  assert.equal(tensor.location, "none");
  assert.throws(() => tensor.data, /disposed/);
  await assert.rejects(tensor.getData(), /disposed/);
  assert.deepEqual([square.dims, square.data], [[2, 2], Int32Array.of(1, 2, 3, 4)]);
});
