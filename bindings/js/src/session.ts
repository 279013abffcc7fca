import { bytesOf, classOf } from "./dtypes.js";
import type { NumericArray } from "./dtypes.js";
import { load } from "./load.js";
import { quoted } from "./model.js";
import type { Call, Model, ValueMetadata as Metadata } from "./model.js";
import { checkObject, checkRunOptions, checkSessionOptions } from "./options.js";
import type { FileType, RunOptions as OptionsOfRun, SessionOptions as Options } from "./options.js";
import { record } from "./profile.js";
import type { TraceEvent } from "./profile.js";
import { asTensor, describe } from "./tensor.js";
import type { Tensor } from "./tensor.js";

export declare namespace InferenceSession {
  type SessionOptions = Options;
  type RunOptions = OptionsOfRun;
  type ExecutionProviderConfig = NonNullable<Options["executionProviders"]>[number];
  type ValueMetadata = Metadata;
  type TensorValueMetadata = Metadata;
  type OnnxValueMapType = Readonly<Record<string, Tensor>>;
  type NullableOnnxValueMapType = Readonly<Record<string, Tensor | null>>;
  type FeedsType = OnnxValueMapType;
  /** Names of outputs, or an object with a tensor to fill, or `null`, for each. */
  type FetchesType = readonly string[] | NullableOnnxValueMapType;
  type ReturnType = OnnxValueMapType;
}

type Tensors = InferenceSession.OnnxValueMapType;
type Fetches = InferenceSession.FetchesType;

/** Runs an ONNX model, or a module from `fuselift compile --emit wasm`, on the calling thread. */
export class InferenceSession {
  /** @internal What `console.log` shows, also after minifying. */
  static readonly name = "InferenceSession";
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Metadata[];
  readonly outputMetadata: readonly Metadata[];
  #model?: Model;
  #events?: TraceEvent[];

  private constructor(model: Model) {
    this.#model = model;
    // Copies, which the caller may sort or fill in.
    this.inputMetadata = model.inputs.map(copyOf);
    this.outputMetadata = model.outputs.map(copyOf);
    this.inputNames = model.inputs.map(({ name }) => name);
    this.outputNames = model.outputs.map(({ name }) => name);
  }

  /** Loads and compiles a model. Its first bytes tell which kind it is. */
  static create(model: FileType, options?: Options): Promise<InferenceSession>;
  static create(buffer: ArrayBufferLike, offset: number, length?: number, options?: Options): Promise<InferenceSession>;
  static async create(
    file: FileType,
    second?: Options | number,
    length?: number,
    last?: Options,
  ): Promise<InferenceSession> {
    const start = performance.now();
    const isRange = typeof second === "number";
    if (isRange && !classOf(file).endsWith("ArrayBuffer")) throw new TypeError("only an ArrayBuffer takes an offset");
    const options = checkSessionOptions(isRange ? last : second);
    const model = await load(isRange ? new Uint8Array(file as ArrayBuffer, second, length) : file, options);
    const session = new InferenceSession(model);
    if (options.enableProfiling) session.startProfiling();
    record(session.#events, "Compile", "create", start);
    return session;
  }

  /** Computes all outputs, and gives those in `fetches`. The feeds may change as soon as the call returns. */
  run(feeds: Tensors, options?: OptionsOfRun): Promise<Tensors>;
  run(feeds: Tensors, fetches: Fetches, options?: OptionsOfRun): Promise<Tensors>;
  async run(feeds: Tensors, second?: Fetches | OptionsOfRun, third?: OptionsOfRun): Promise<Tensors> {
    const [model, events] = [this.#live(), this.#events];
    const fetches = second !== undefined && areFetches(second, model) ? second : undefined;
    const { tag = "run" } = checkRunOptions(fetches ? third : (second as OptionsOfRun | undefined) ?? third);
    const call: Call = { feeds: checkFeeds(feeds, model), names: namesOf(fetches, model) };
    const start = events ? performance.now() : 0;
    if (events) call.onKernel = (nodes, begin) => record(events, "Node", nodes.join("+"), begin, { nodes });

    const results = await model.run(call);
    record(events, "Session", tag, start);
    const outputs = fetches && !Array.isArray(fetches) ? fill(Object.entries(fetches), results) : results;
    return Object.fromEntries(call.names.map((name, position) => [name, outputs[position]]));
  }

  /** Records the runs that start from now on, and each of their kernels. */
  startProfiling(): void {
    this.#live();
    this.#events ??= [];
  }

  /** Stops recording, and gives at most a million events. */
  endProfiling(): TraceEvent[] {
    const events = this.#events ?? [];
    this.#events = undefined;
    return events;
  }

  /** Leaves the model's memory to the garbage collector. Runs that have started still finish. */
  async release(): Promise<void> {
    this.#model = undefined;
  }

  #live(): Model {
    if (!this.#model) throw new Error("the session is released");
    return this.#model;
  }
}

function copyOf(value: Metadata): Metadata {
  return { ...value, shape: [...value.shape] };
}

/** The second argument of `run` may be options too. */
function areFetches(argument: Fetches | OptionsOfRun, model: Model): argument is Fetches {
  if (Array.isArray(argument)) return true;
  if (Array.isArray(checkObject(argument as OptionsOfRun, "fetches").dims)) {
    throw new TypeError("fetches must have the outputs' names, and cannot be a Tensor");
  }
  return Object.entries(argument).some(([name, value]) =>
    value === null ? model.outputs.some((output) => output.name === name) : (value as Tensor | undefined)?.dims,
  );
}

function checkFeeds(feeds: Tensors, { inputs }: Model): Call["feeds"] {
  for (const name of Object.keys(checkObject(feeds, "feeds"))) checkName(name, "input", inputs);
  const checked = new Map<string, Tensor>();
  for (const { name, type, shape } of inputs) {
    if (!Object.hasOwn(feeds, name)) throw new Error(`input \`${name}\` is missing in the feeds`);
    const tensor = asTensor(feeds[name], "input", name);
    if (tensor.type !== type) {
      const found = describe(tensor.type, tensor.dims);
      throw new TypeError(`input \`${name}\` must be ${describe(type, shape)}, not ${found}`);
    }
    checked.set(name, tensor);
  }
  return checked;
}

function namesOf(fetches: Fetches | undefined, { outputs }: Model): string[] {
  if (!fetches) return outputs.map(({ name }) => name);
  const names: string[] = Array.isArray(fetches) ? [...fetches] : Object.keys(fetches);
  if (!names.length) throw new TypeError("fetches cannot be an empty array");
  for (const name of names) checkName(name, "output", outputs);
  return names;
}

function checkName(name: string, role: string, values: readonly Metadata[]): void {
  if (values.some((value) => value.name === name)) return;
  throw new RangeError(`the model has no ${role} \`${name}\`; it has ${quoted(values)}`);
}

/** Copies results into the tensors that are given for them. It writes none unless all fit. */
function fill(given: [string, Tensor | null][], results: Tensor[]): Tensor[] {
  const targets = given.map(([name, value], position) => {
    if (value === null || value === undefined) return undefined;
    const target = asTensor(value, "output", name);
    const [wanted, found] = [results[position], target].map(({ type, dims }) => describe(type, dims));
    if (wanted !== found) throw new TypeError(`output \`${name}\` is ${wanted}, but its tensor is ${found}`);
    return target;
  });
  return results.map((result, position) => {
    const target = targets[position];
    if (target) bytesOf(target.data as NumericArray).set(bytesOf(result.data as NumericArray));
    return target ?? result;
  });
}
