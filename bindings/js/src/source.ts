// Reads a file of any kind as a stream.

import { bytesOf, classOf } from "./dtypes.js";
import type { FileType } from "./options.js";

/** Only under Node and its kin. A bundler would try to follow an import. */
export const fs = globalThis.process?.getBuiltinModule?.("node:fs");

/** The size of wasm32's memory. */
const MOST_BYTES = 2 ** 32;
const HEAD_BYTES = 32;
const READ_BYTES = 1 << 20;

/** A string is a path. */
export type Place = string | URL | Blob | Uint8Array;

export interface Source {
  place: Place;
  /** For messages. */
  name: string;
  /** Exact for a file on disk or in memory. A server may say none, or that of a compressed form. */
  size?: number;
  /** The first bytes, as Latin-1. */
  head: string;
  /** They can be read once. */
  chunks: AsyncIterable<Uint8Array>;
}

export function locate(file: FileType): Place {
  if (typeof file === "string") {
    if (fs && !/^(https?|file|data|blob):/i.test(file)) return file;
    file = new URL(file, globalThis.document?.baseURI ?? globalThis.location?.href);
  }
  const kind = classOf(file);
  if (kind === "URL") {
    const url = new URL(file as URL);
    return fs && url.protocol === "file:" ? process.getBuiltinModule("node:url").fileURLToPath(url) : url;
  }
  if (kind === "Blob" || kind === "File") return file as Blob;
  if (kind === "Uint8Array") return bytesOf(file as Uint8Array);
  if (kind.endsWith("ArrayBuffer")) return new Uint8Array(file as ArrayBuffer);
  throw new TypeError(`a file must be a URL, a path, a Blob, a Uint8Array or an ArrayBuffer, not ${kind}`);
}

/** `role` names a file that has no name. `signal` closes it. */
export async function open(place: Place, role: string, signal?: AbortSignal): Promise<Source> {
  const isNamed = typeof place === "string" || (place instanceof URL && place.protocol !== "data:");
  const name = isNamed ? `${place}` : ((place as File).name ?? role);
  let size: number | undefined;

  async function* read(): AsyncGenerator<Uint8Array> {
    try {
      if (place instanceof Uint8Array) {
        size = place.length;
        yield place;
      } else if (typeof place === "string") {
        const status = await fs.promises.stat(place);
        if (status.isFile()) size = status.size;
        yield* fs.createReadStream(place, { highWaterMark: READ_BYTES, signal });
      } else if (place instanceof URL) {
        const response = await fetch(place, { signal });
        if (!response.ok) throw new Error(`the server answered ${response.status} ${response.statusText}`);
        size = Number(response.headers.get("content-length")) || undefined;
        if (response.body) yield* chunksOf(response.body);
      } else {
        size = place.size;
        yield* chunksOf(place.stream());
      }
    } catch (cause) {
      // Node's `fetch` says only "fetch failed" or "terminated", and has the reason inside.
      const reasons = [cause, (cause as Error).cause].map((error) => (error as Error | undefined)?.message);
      throw new Error(`cannot read ${name}: ${reasons.filter(Boolean).join(": ")}`, { cause });
    }
  }

  const [rest, first] = [read(), [] as Uint8Array[]];
  let head = "";
  for (let next; head.length < HEAD_BYTES && !(next = await rest.next()).done; first.push(next.value)) {
    head += String.fromCharCode(...next.value.subarray(0, HEAD_BYTES));
  }
  if (head.startsWith("version https://git-lfs")) {
    throw new Error(`${name} is a Git LFS pointer, not the file itself; fetch that with \`git lfs pull\``);
  }
  // Many servers answer for a missing file with their front page.
  if (/^\s*<(!doctype|html)/i.test(head)) throw new Error(`${name} is a web page; is the address right?`);

  async function* all(): AsyncGenerator<Uint8Array> {
    yield* first.splice(0);
    for await (const chunk of rest) {
      signal?.throwIfAborted();
      yield chunk;
    }
  }
  return { place, name, size, head, chunks: all() };
}

/** Not every browser can iterate over a stream. */
async function* chunksOf(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = stream.getReader();
  for (let next; !(next = await reader.read()).done; ) yield next.value;
}

/** Hands over each chunk with its offset, and returns the size. */
export async function drain(source: Source, take: (chunk: Uint8Array, offset: number) => void): Promise<number> {
  let offset = 0;
  checkSize(source, source.size ?? 0);
  for await (const chunk of source.chunks) {
    checkSize(source, offset + chunk.length);
    take(chunk, offset);
    offset += chunk.length;
  }
  return offset;
}

export async function readAll(source: Source, onRead?: (bytes: number) => void): Promise<Uint8Array<ArrayBuffer>> {
  let bytes = new Uint8Array();
  const size = await drain(source, (chunk, offset) => {
    const [end, before] = [offset + chunk.length, bytes];
    if (end > before.length) (bytes = new Uint8Array(Math.max(end, source.size ?? 0, 2 * offset))).set(before);
    bytes.set(chunk, offset);
    onRead?.(end);
  });
  return bytes.subarray(0, size);
}

function checkSize({ name }: Source, bytes: number): void {
  if (bytes > MOST_BYTES) throw new RangeError(`${name} has ${bytes} bytes, which is over the limit of wasm32's 4 GB`);
}
