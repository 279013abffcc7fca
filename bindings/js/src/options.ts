/** A URL, under Node a path, or the contents. */
export type FileType = string | URL | Blob | Uint8Array | ArrayBufferLike;

/** `path` is the name that the model has for the file. */
export type ExternalDataFileType = string | URL | { path: string; data: FileType };

export interface Progress {
  /** `read` and `weights` have a share that is done. A precompiled module has no `import` and no `compile`. */
  stage: "read" | "import" | "compile" | "weights";
  done?: number;
  total?: number;
}

/** The other options of onnxruntime-web tune its own machinery. They are accepted, and change nothing. */
export interface SessionOptions {
  /** Files with weights. Any that is not listed is looked for beside the model. */
  externalData?: readonly ExternalDataFileType[];
  /** Fixes symbolic sizes of an ONNX model. */
  freeDimensionOverrides?: Readonly<Record<string, number>>;
  /** If there are any, `wasm` or `cpu` must be among them. */
  executionProviders?: readonly (string | { readonly name: string; readonly [option: string]: unknown })[];
  /** Starts profiling at once. */
  enableProfiling?: boolean;
  /** Which function to run, of a precompiled module that has several. */
  function?: string;
  /** Called as each stage of loading starts and advances. */
  onProgress?: (progress: Progress) => void;
  [name: string]: unknown;
}

export interface RunOptions {
  /** With `true`, the run fails. */
  terminate?: boolean;
  /** Names the run in a profile. */
  tag?: string;
  [name: string]: unknown;
}

export function checkObject<T>(value: T, name: string): T {
  if (typeof value !== "object" || !value || Array.isArray(value)) throw new TypeError(`${name} must be an object`);
  return value;
}

export function checkSessionOptions(options: SessionOptions = {}): SessionOptions {
  const { executionProviders = [], externalData = [], freeDimensionOverrides = {} } = checkObject(options, "options");
  for (const [name, list] of Object.entries({ executionProviders, externalData })) {
    if (!Array.isArray(list)) throw new TypeError(`${name} must be an array`);
  }
  const providers = executionProviders.map((provider) => (typeof provider === "string" ? provider : provider.name));
  if (providers.length && !providers.some((name) => name === "wasm" || name === "cpu")) {
    throw new Error(`executionProviders must include "wasm" or "cpu": fuselift has no ${providers.join(" or ")}`);
  }
  for (const [name, size] of Object.entries(checkObject(freeDimensionOverrides, "freeDimensionOverrides"))) {
    if (!Number.isSafeInteger(size) || size < 0) throw new RangeError(`the size \`${name}\` cannot be ${size}`);
  }
  return options;
}

export function checkRunOptions(options: RunOptions = {}): RunOptions {
  if (checkObject(options, "options").terminate) throw new Error("the run was cancelled: `terminate` is set");
  if ((options.activeLoraAdapters as unknown[] | undefined)?.length) throw new Error("fuselift has no LoRA adapters");
  return options;
}
