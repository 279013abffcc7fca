// From a file to a model. Only ONNX needs the compiler, and the code that drives it.

import type { Model } from "./model.js";
import type { ExternalDataFileType, FileType, SessionOptions } from "./options.js";
import { drain, locate, open, readAll } from "./source.js";
import type { Place, Source } from "./source.js";
import { Standalone } from "./standalone.js";

export interface External {
  path: string;
  source: Promise<Source>;
}

export interface Loading {
  model: Source;
  external: External[];
  options: SessionOptions;
  /** Closes all files when loading ends. */
  signal: AbortSignal;
}

export async function load(file: FileType, options: SessionOptions): Promise<Model> {
  const controller = new AbortController();
  const { signal } = controller;
  try {
    const place = locate(file);
    options.onProgress?.({ stage: "read", done: 0 });
    const external = (options.externalData ?? []).map((own) => openExternal(own, signal));
    const model = await open(place, "the model", signal);
    if (!model.head) throw new Error(`${model.name} is empty`);
    if (model.head.startsWith("\x89FLM")) throw new Error(`${model.name} is native code: compile with \`--emit wasm\``);
    const loadKind = model.head.startsWith("\0asm") ? loadPrecompiled : (await import("./onnx/model.js")).loadOnnx;
    return await loadKind({ model, external, options, signal });
  } finally {
    controller.abort();
  }
}

function openExternal(file: ExternalDataFileType, signal: AbortSignal): External {
  const isName = typeof file === "string" || file instanceof URL;
  const { path, data } = isName ? { path: `${file}`, data: file } : { ...file };
  if (typeof path !== "string") throw new TypeError("an entry of externalData must be a URL, a path or { path, data }");
  const source = open(locate(data), path, signal);
  // Its failure counts when the file is needed.
  source.catch(() => {});
  return { path, source };
}

async function loadPrecompiled({ model, external, options, signal }: Loading): Promise<Model> {
  const bytes = await readAll(model, (done) => options.onProgress?.({ stage: "read", done, total: model.size }));
  const module = await Standalone.instantiate(bytes, model.name, options.function);
  const { beside, bytes: total } = module.description.weights;
  if (!beside) return module;

  if (external.length > 1) throw new RangeError(`${model.name} has one file of weights, not ${external.length}`);
  const weights = await (external[0]?.source ?? open(weightsBeside(model), "", signal));
  const mismatch = (how: string): Error => new Error(`${weights.name} is ${how}: ${model.name} needs ${total} bytes`);
  const size = await drain(weights, (chunk, offset) => {
    if (offset + chunk.length > total) throw mismatch("too long");
    module.writeWeights(chunk, offset);
    options.onProgress?.({ stage: "weights", done: offset + chunk.length, total });
  });
  if (size < total) throw mismatch(`cut short at ${size} bytes`);
  return module;
}

function weightsBeside({ place, name }: Source): Place {
  if (typeof place === "string") return `${place}.data`;
  if (!hasFolder(place)) throw new Error(`${name} has its weights in a file beside it: list that in externalData`);
  return Object.assign(new URL(place), { pathname: `${place.pathname}.data` });
}

/** Unlike `blob:` and `data:`. */
export function hasFolder(place: Place): place is URL {
  return place instanceof URL && place.pathname.startsWith("/");
}
