import { ARRAY_CLASSES, classOf } from "./dtypes.js";
import type { DataTypeMap as Arrays, NumericArray, Type as TypeName } from "./dtypes.js";
import { drawn, pixelsOf, planesOf, readImage } from "./image.js";
import type { Image, ImageOptions } from "./image.js";

type Elements = NumericArray | Uint8ClampedArray | readonly (number | bigint | boolean | string)[];

export declare namespace Tensor {
  type Type = TypeName;
  type DataTypeMap = Arrays;
  type DataType = Arrays[Type];
  type DataLocation = "cpu" | "none";
}

/** A dense, row-major array. It lies in JavaScript's memory, so the garbage collector frees it. */
export class Tensor<T extends Tensor.Type = Tensor.Type, Data extends Arrays[T] = Arrays[T]> {
  /** @internal What `console.log` shows, also after minifying. */
  static readonly name = "Tensor";
  // These two have the names of onnxruntime-web, on which code that posts tensors to a worker relies.
  private cpuData?: Data;
  private dataLocation: Tensor.DataLocation = "cpu";
  readonly type: T;
  readonly dims: readonly number[];
  /** The number of elements. */
  readonly size: number;

  /** A typed array is shared, not copied. Without `dims` the tensor is a vector. */
  constructor(type: T, data: Elements, dims?: readonly number[]);
  constructor(data: Data | Uint8ClampedArray | readonly boolean[] | readonly string[], dims?: readonly number[]);
  constructor(first: T | Elements, second?: Elements, third?: readonly number[]) {
    const [type, elements, shape] = typeof first === "string" ? [first, second, third] : [infer(first), first, second];
    const data = convert(type, elements);
    this.cpuData = data as Data;
    this.type = type as T;
    this.dims = checkDims(shape ?? [data.length]);
    this.size = countOf(this.dims);
    if (data.length !== this.size && !(type.endsWith("int4") && data.length === Math.ceil(this.size / 2))) {
      throw new Error(`Tensor's size(${this.size}) does not match data length(${data.length}).`);
    }
  }

  /** An image as float32 planes, by default `[1, 3, height, width]` from 0 to 1. */
  static async fromImage(image: Image, options: ImageOptions = {}): Promise<Tensor<"float32">> {
    return new Tensor("float32", ...planesOf(await readImage(image, options), options));
  }

  get data(): Data {
    if (!this.cpuData) throw new Error("The tensor is disposed.");
    return this.cpuData;
  }

  get location(): Tensor.DataLocation {
    return this.dataLocation;
  }

  getData(releaseData?: boolean): Promise<Data>;
  async getData(): Promise<Data> {
    return this.data;
  }

  /** Another tensor on the same data. */
  reshape(dims: readonly number[]): Tensor<T, Data> {
    return new Tensor<T, Data>(this.type, this.data, dims);
  }

  /** Lets go of the data. */
  dispose(): void {
    this.cpuData = undefined;
    this.dataLocation = "none";
  }

  /** The inverse of `fromImage`. */
  toImageData(options: ImageOptions = {}): ImageData {
    return pixelsOf(this.data as ArrayLike<number>, this.dims, options);
  }

  toDataURL(options?: ImageOptions): string {
    return drawn(this.toImageData(options)).toDataURL();
  }
}

/** Also takes the tensors of onnxruntime, and other objects with `type`, `data` and `dims`. */
export function asTensor(value: unknown, role: string, name: string): Tensor {
  const { type, data, dims } = (value ?? {}) as Tensor;
  if (typeof type !== "string" || !data || !dims) throw new TypeError(`${role} \`${name}\` must be a Tensor`);
  if (!(value instanceof Tensor)) return new Tensor(type, data, dims);
  // `size` may be stale: transformers.js reshapes a tensor by setting its `dims`.
  if (data.length >= countOf(dims) || type.endsWith("int4")) return value;
  const fault = data.length < value.size ? "was transferred" : `is too short for ${describe(type, dims)}`;
  throw new Error(`the data of ${role} \`${name}\` ${fault}`);
}

export function countOf(dims: readonly number[]): number {
  return dims.reduce((product, size) => product * size, 1);
}

/** Such as `float32[2, n]`. */
export function describe(type: string, shape: readonly (number | string)[]): string {
  return `${type}[${shape.join(", ")}]`;
}

function infer(elements: unknown): TypeName {
  if (Array.isArray(elements)) {
    if (typeof elements[0] === "string") return "string";
    if (typeof elements[0] === "boolean") return "bool";
  }
  const name = classOf(elements).replace("Clamped", "");
  for (const [type, array] of ARRAY_CLASSES) if (array.name === name) return type;
  throw new TypeError(`a tensor's type cannot be inferred from this ${name}: write new Tensor(type, data, dims)`);
}

function convert(type: TypeName, elements: unknown): Tensor.DataType {
  const array = ARRAY_CLASSES.get(type);
  if (array && elements instanceof array) return elements;
  if (!array && type !== "string") throw new TypeError(`Unsupported tensor type: ${type}.`);
  const [wanted, given] = [array?.name ?? "Array", classOf(elements)];
  if (given === wanted) return elements as Tensor.DataType;

  const holdsBits = type.endsWith("int4") || (type.endsWith("float16") && wanted === "Uint16Array");
  if (array && Array.isArray(elements) && !holdsBits) {
    return new array(type.endsWith("int64") ? elements.map(BigInt) : elements);
  }
  const view = elements as NumericArray;
  if (array && type === "uint8" && given === "Uint8ClampedArray") return new array(view);
  if (array && type === "float16" && given === "Uint16Array") {
    return new array(view.buffer, view.byteOffset, view.length);
  }
  throw new TypeError(`the data of a ${type} tensor must be ${wanted}, not ${given}`);
}

/** Gives a copy, so that the caller's array may change. */
function checkDims(dims: unknown): number[] {
  if (!Array.isArray(dims)) throw new TypeError("a tensor's dims must be an array of numbers");
  return [...dims].map((size: number, axis) => {
    if (!Number.isSafeInteger(size)) throw new TypeError(`dims[${axis}] must be an integer: ${typeof size} ${size}`);
    if (size < 0) throw new RangeError(`dims[${axis}] must not be negative, but is ${size}`);
    return size;
  });
}
