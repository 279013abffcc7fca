// It must pass the type checker, and is not run.

import * as ort from "fuselift";
import { InferenceSession, Tensor } from "fuselift";
import type { OnnxValue, TypedTensor } from "fuselift";

ort.env.wasm.numThreads = 1;
ort.env.logLevel = "error";
const options: InferenceSession.SessionOptions = { executionProviders: ["wasm"], graphOptimizationLevel: "all" };
const session: ort.InferenceSession = await InferenceSession.create("model.onnx", options);

const tokens: TypedTensor<"int64"> = new Tensor("int64", [1, 2], [1, 2]);
const feeds: Record<string, OnnxValue> = { tokens, mask: new Tensor([true]), x: new Tensor(new Float32Array(1)) };
const results: InferenceSession.ReturnType = await session.run(feeds, ["y"], { tag: "one" });

export const first: bigint = tokens.data[0];
export const type: Tensor.Type = results.y.type;
export const numbers = results.y.data as Float32Array;
export const inferred: Float32Array = new Tensor(new Float32Array(1)).data;
// @ts-expect-error There is no such type.
export const wrong = new Tensor("float33", [1]);
