// Writes small ONNX models. The numbers are those of the fields in onnx.proto.

export const ELEMENT_TYPES = {
  float32: 1, uint8: 2, int8: 3, uint16: 4, int16: 5, int32: 6, int64: 7, string: 8, bool: 9,
  float16: 10, float64: 11, uint32: 12, uint64: 13, bfloat16: 16,
};

function varint(number) {
  const rest = BigInt.asUintN(64, BigInt(number));
  return rest < 128n ? [Number(rest)] : [Number(rest & 127n) | 128, ...varint(rest >> 7n)];
}

function field(number, value) {
  if (typeof value === "number") return Uint8Array.of(...varint(number * 8), ...varint(value));
  const bytes = typeof value === "string" ? new TextEncoder().encode(value) : value;
  return join([Uint8Array.of(...varint(number * 8 + 2), ...varint(bytes.length)), bytes]);
}

function join(pieces) {
  const joined = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  pieces.reduce((offset, piece) => (joined.set(piece, offset), offset + piece.length), 0);
  return joined;
}

/** A field is repeated if it is an array, and left out if it is undefined. */
function message(fields) {
  const all = Object.entries(fields).flatMap(([number, own]) => [own ?? []].flat().map((one) => field(number, one)));
  return join(all);
}

export const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

/** A size is a number, a name, or null. Without a shape even the rank is unknown. */
export function value(name, type, shape) {
  const size = (own) => message({ [typeof own === "string" ? 2 : 1]: own });
  const tensorType = message({ 1: ELEMENT_TYPES[type], 2: shape && message({ 1: shape.map(size) }) });
  return message({ 1: name, 2: message({ 1: tensorType }) });
}

/** `data` is a typed array, or `{ location, offset, length }`. */
export function initializer(name, type, dims, data) {
  const fields = { 1: dims, 2: ELEMENT_TYPES[type], 8: name };
  if (ArrayBuffer.isView(data)) return message({ ...fields, 9: bytesOf(data) });
  return message({ ...fields, 13: Object.entries(data).map(([key, own]) => message({ 1: key, 2: `${own}` })), 14: 1 });
}

/** Attributes are integers. */
export function node(op, inputs, output, attributes = {}) {
  const integers = Object.entries(attributes).map(([name, integer]) => message({ 1: name, 3: integer, 20: 2 }));
  return message({ 1: inputs, 2: output, 3: `${op} for ${output}`, 4: op, 5: integers });
}

export function model({ nodes, inputs, outputs, initializers }) {
  const graph = message({ 1: nodes, 2: "graph", 5: initializers, 11: inputs, 12: outputs });
  return message({ 1: 8, 7: graph, 8: message({ 2: 18 }) });
}
