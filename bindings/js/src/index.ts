import { env } from "./env.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";

export { env, InferenceSession, Tensor };
export default { env, InferenceSession, Tensor };

export type { Env } from "./env.js";
export type { ImageOptions } from "./image.js";
export type { ExternalDataFileType, FileType, Progress } from "./options.js";
export type { TraceEvent } from "./profile.js";
export type { Tensor as OnnxValue, Tensor as TypedTensor } from "./tensor.js";
