/** The array that holds each type's elements. */
export interface DataTypeMap {
  float32: Float32Array;
  uint8: Uint8Array;
  int8: Int8Array;
  uint16: Uint16Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  string: string[];
  bool: Uint8Array;
  /** A `Float16Array` where the engine has those, and otherwise the bits. */
  float16: Uint16Array;
  float64: Float64Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  /** The bits. */
  bfloat16: Uint16Array;
  /** Two elements in a byte. */
  uint4: Uint8Array;
  int4: Uint8Array;
}

export type Type = keyof DataTypeMap;
export type NumericArray = Exclude<DataTypeMap[Type], string[]>;

export interface ArrayClass {
  new (elements: ArrayLike<unknown>): NumericArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): NumericArray;
  readonly name: string;
  readonly BYTES_PER_ELEMENT: number;
}

/** An array without a type gets the first that has its class. */
export const ARRAY_CLASSES = new Map(
  Object.entries({
    float32: Float32Array,
    float64: Float64Array,
    int8: Int8Array,
    int16: Int16Array,
    int32: Int32Array,
    int64: BigInt64Array,
    uint8: Uint8Array,
    uint16: Uint16Array,
    uint32: Uint32Array,
    uint64: BigUint64Array,
    float16: (globalThis as { Float16Array?: unknown }).Float16Array ?? Uint16Array,
    bfloat16: Uint16Array,
    bool: Uint8Array,
    int4: Uint8Array,
    uint4: Uint8Array,
  }) as [Type, ArrayClass][],
);

/** Unlike `instanceof`, it also knows the objects of another realm, such as a frame or Jest's sandbox. */
export function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** From one of the compiler's names, such as `bf16`, to JavaScript's. */
export function typeOf(dtype: string): Type {
  return dtype.replace("f", "float").replace("i", "int").replace("u", "uint") as Type;
}

export function bytesOf(array: ArrayBufferView): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}
