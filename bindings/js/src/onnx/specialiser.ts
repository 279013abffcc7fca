// Runs a model that cannot be compiled without feeds: they give a rank, an op's axes, or a constant.

import { ARRAY_CLASSES, bytesOf } from "../dtypes.js";
import type { ArrayClass, NumericArray } from "../dtypes.js";
import type { Call } from "../model.js";
import type { Standalone } from "../standalone.js";
import { Tensor } from "../tensor.js";
import type { Compiler } from "./compiler.js";

/** The compiler looks at the elements of no larger feed. */
const MOST_DECIDING_ELEMENTS = 1024;
const MOST_MODULES = 64;
/** Each module has its own copy. */
const MOST_WEIGHT_BYTES = 2 ** 30;

interface Variant {
  module: Standalone;
  /** The feeds that have become its constants. It checks the others itself. */
  constants: string;
}

export class Specialiser {
  readonly #compiler: Compiler;
  /** The last to be used comes first. */
  #variants: Variant[] = [];
  #queue: Promise<unknown> = Promise.resolve();

  constructor(compiler: Compiler) {
    this.#compiler = compiler;
  }

  run(call: Call): Tensor[] | Promise<Tensor[]> {
    const results = this.#runCompiled(call);
    if (results) return results;

    const later: Call = { ...call, feeds: new Map([...call.feeds].map(([name, tensor]) => [name, copyOf(tensor)])) };
    // A run that is ahead in the queue may compile what this one needs.
    const promise = this.#queue.then(() => this.#runCompiled(later) ?? this.#compileAndRun(later));
    this.#queue = promise.then(ignore, ignore);
    return promise;
  }

  #runCompiled(call: Call): Tensor[] | undefined {
    for (const variant of this.#variants) {
      if (variant.constants !== constantsOf(variant.module, call)) continue;
      try {
        const results = variant.module.run(call);
        this.#promote(variant);
        return results;
      } catch {
        // If the feeds are wrong for the model, and not only for this module, a new one fails too.
      }
    }
    return undefined;
  }

  async #compileAndRun(call: Call): Promise<Tensor[]> {
    const module = await this.#compiler.compile(call.feeds);
    const results = module.run(call);
    this.#promote({ module, constants: constantsOf(module, call) });
    return results;
  }

  #promote(variant: Variant): void {
    const room = Math.min(MOST_MODULES - 1, MOST_WEIGHT_BYTES / variant.module.description.weights.bytes - 1);
    this.#variants = [variant, ...this.#variants.filter((other) => other !== variant).slice(0, Math.max(room, 0))];
  }
}

function constantsOf(module: Standalone, { feeds }: Call): string {
  const absent = [...feeds].filter(([name]) => !module.inputs.some((input) => input.name === name));
  const elements = ({ data, size }: Tensor): string =>
    size <= MOST_DECIDING_ELEMENTS ? bytesOf(data as NumericArray).join() : "";
  return absent.map(([, tensor]) => `${tensor.dims}:${elements(tensor)}`).join(";");
}

function copyOf({ type, data, dims }: Tensor): Tensor {
  // The `slice` of Node's `Buffer` would share the elements.
  return new Tensor(type, new (ARRAY_CLASSES.get(type) as ArrayClass)(data), dims);
}

function ignore(): void {}
