// Compiles an ONNX model as it loads.

import { typeOf } from "../dtypes.js";
import type { Loading } from "../load.js";
import type { Model, ValueMetadata } from "../model.js";
import type { Progress } from "../options.js";
import type { Source } from "../source.js";
import { Compiler, pause } from "./compiler.js";
import type { Port, Ports, Refusal } from "./compiler.js";
import { findExternal, randomFile } from "./files.js";
import type { RandomFile } from "./files.js";
import { Specialiser } from "./specialiser.js";

export async function loadOnnx(loading: Loading): Promise<Model> {
  const { model, options } = loading;
  const enter = async (stage: Progress["stage"]): Promise<void> => {
    options.onProgress?.({ stage });
    await pause();
  };
  const read = downloads(options.onProgress);
  // All arrive side by side. A failure counts when its file is needed.
  for (const { source } of loading.external) source.then(read).catch(() => {});
  const [compiler, file] = await Promise.all([Compiler.start(model.name), read(model)]);

  let ports: Ports;
  try {
    await enter("import");
    ports = compiler.load(file, [], options.freeDimensionOverrides);
  } catch (error) {
    const { missing } = error as Refusal;
    if (!missing) throw error;
    const external = await Promise.all(
      missing.map(async (location) => {
        return { location, file: await read(await findExternal(location, missing, loading)) };
      }),
    );
    await enter("import");
    ports = compiler.load(file, external, options.freeDimensionOverrides);
  }
  const [inputs, outputs] = [ports.inputs.map(metadataOf), ports.outputs.map(metadataOf)];

  try {
    await enter("compile");
    return withPorts(inputs, outputs, await compiler.compile(undefined, options.onProgress));
  } catch (error) {
    if (!(error as Refusal).needs_inputs) throw error;
    return withPorts(inputs, outputs, new Specialiser(compiler));
  }
}

/** A function of its own, so that the model keeps neither the compiler nor the files alive. */
function withPorts(inputs: ValueMetadata[], outputs: ValueMetadata[], runner: Pick<Model, "run">): Model {
  return { inputs, outputs, run: runner.run.bind(runner) };
}

/** Gives a function that reads each source once, and reports their progress as one. */
function downloads(onProgress?: (progress: Progress) => void): (source: Source) => Promise<RandomFile> {
  const files = new Map<Source, Promise<RandomFile>>();
  let [done, total] = [0, 0];
  return (source) => {
    let file = files.get(source);
    if (!file) {
      let expected = source.size ?? 0;
      file = randomFile(source, (bytes) => {
        [done, total, expected] = [done + bytes, total + expected, 0];
        onProgress?.({ stage: "read", done, total: total >= done ? total : undefined });
      });
      files.set(source, file);
    }
    return file;
  };
}

function metadataOf({ name, dtype, shape }: Port): ValueMetadata {
  if (!dtype) throw new Error(`the model does not declare the type of \`${name}\``);
  return { name, isTensor: true, type: typeOf(dtype), shape: (shape ?? []).map((size) => size ?? "?") };
}
