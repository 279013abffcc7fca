// What a session needs of a model, be it precompiled or ONNX.

import type { Type } from "./dtypes.js";
import type { Tensor } from "./tensor.js";

export interface ValueMetadata {
  readonly name: string;
  readonly isTensor: true;
  readonly type: Type;
  /** A size is a number, a name, an expression, or `"?"`. An unknown rank gives no sizes. */
  readonly shape: readonly (number | string)[];
}

export interface Call {
  /** One for each input, of its type. */
  feeds: ReadonlyMap<string, Tensor>;
  /** The outputs that are wanted. */
  names: readonly string[];
  /** Called after each kernel, with the nodes that it computes and its start on the clock of `performance`. */
  onKernel?: (nodes: readonly string[], start: number) => void;
}

export interface Model {
  readonly inputs: readonly ValueMetadata[];
  readonly outputs: readonly ValueMetadata[];
  /** Has read the feeds when it returns. */
  run(call: Call): Tensor[] | Promise<Tensor[]>;
}

export function quoted(values: readonly { name: string }[]): string {
  return values.map(({ name }) => `\`${name}\``).join(", ") || "none";
}
