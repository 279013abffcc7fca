// Between images and tensors, in browsers.

export type Image = ImageData | ImageBitmap | HTMLImageElement | string;
type Format = "RGB" | "RGBA" | "BGR" | "RBG";
type PerChannel = number | readonly number[];

export interface ImageOptions {
  /** The tensor's channels. By default they are RGB, but RGBA for an `HTMLImageElement`, as in onnxruntime-web. */
  tensorFormat?: Format;
  /** The same, when a tensor becomes an image. */
  format?: Format;
  tensorLayout?: "NCHW" | "NHWC";
  dataType?: "float32";
  resizedWidth?: number;
  resizedHeight?: number;
  /** An element is `(pixel + bias) / mean`, with 0 and 255 by default. Arrays are in the order RGBA. */
  norm?: { bias?: PerChannel; mean?: PerChannel };
}

/** Gives the pixels, and the channels that they have by default. */
export async function readImage(image: Image, options: ImageOptions): Promise<[ImageData, Format]> {
  const { resizedWidth: resizeWidth, resizedHeight: resizeHeight } = options;
  const format = typeof image !== "string" && "src" in image ? "RGBA" : "RGB";
  if (typeof image !== "string" && "data" in image && !resizeWidth && !resizeHeight) return [image, format];

  const source = typeof image === "string" ? await (await fetch(image)).blob() : image;
  const bitmap = await createImageBitmap(source, { resizeWidth, resizeHeight });
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  if (!context) throw new Error("this browser has no 2D canvas");
  context.drawImage(bitmap, 0, 0);
  return [context.getImageData(0, 0, bitmap.width, bitmap.height), format];
}

export function planesOf([image, usual]: [ImageData, Format], options: ImageOptions): [Float32Array, number[]] {
  const { data, width, height } = image;
  const format = options.tensorFormat ?? usual;
  const planes = new Float32Array(format.length * height * width);
  pair(format, height * width, options, (element, byte, bias, mean) => (planes[element] = (data[byte] + bias) / mean));
  const dims = options.tensorLayout === "NHWC" ? [height, width, format.length] : [format.length, height, width];
  return [planes, [1, ...dims]];
}

export function pixelsOf(planes: ArrayLike<number>, dims: readonly number[], options: ImageOptions): ImageData {
  const [, channels, height, width] = options.tensorLayout === "NHWC" ? [1, dims[3], dims[1], dims[2]] : dims;
  const format = options.format ?? (channels === 4 ? "RGBA" : "RGB");
  if (dims.length !== 4 || channels !== format.length) throw new RangeError(`[${dims}] is no ${format} image`);
  const data = new Uint8ClampedArray(4 * height * width).fill(255);
  pair(format, height * width, options, (element, byte, bias, mean) => (data[byte] = planes[element] * mean - bias));
  return new ImageData(data, width, height);
}

export function drawn(image: ImageData): HTMLCanvasElement {
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

type Visit = (element: number, byte: number, bias: number, mean: number) => void;

/** Visits each of the tensor's elements with its byte of the image. */
function pair(format: Format, pixels: number, { norm, tensorLayout }: ImageOptions, visit: Visit): void {
  const [planeStep, pixelStep] = tensorLayout === "NHWC" ? [1, format.length] : [pixels, 1];
  [...format].forEach((letter, plane) => {
    const channel = "RGBA".indexOf(letter);
    const [bias, mean] = [norm?.bias, norm?.mean].map((own) => (typeof own === "number" ? own : own?.[channel]));
    for (let pixel = 0; pixel < pixels; pixel++) {
      visit(plane * planeStep + pixel * pixelStep, 4 * pixel + channel, bias ?? 0, mean ?? 255);
    }
  });
}
