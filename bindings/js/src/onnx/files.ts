// The files of an ONNX model, as the compiler reads them: any range, at once.

import { hasFolder } from "../load.js";
import type { Loading } from "../load.js";
import { drain, fs, open } from "../source.js";
import type { Place, Source } from "../source.js";
import { Download } from "./download.js";

/** Only workers have it. */
declare const FileReaderSync: (new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer }) | undefined;

/** Node reads less than 2 GB in one call. */
const MOST_READ_BYTES = 1 << 30;

export interface RandomFile {
  readonly bytes: number;
  /** Fills all of `target`. */
  read(offset: number, target: Uint8Array): void;
}

/** What lies on a disk or in memory stays there. */
export async function randomFile(source: Source, onRead: (bytes: number) => void): Promise<RandomFile> {
  const { place, size } = source;
  if (typeof place === "string" && size !== undefined) return onDisk(place);
  if (place instanceof Uint8Array) return inMemory(place);
  if (place instanceof Blob && typeof FileReaderSync !== "undefined") {
    const reader = new FileReaderSync();
    const range = (offset: number, length: number): Blob => place.slice(offset, offset + length);
    return {
      bytes: place.size,
      read: (offset, target) => target.set(new Uint8Array(reader.readAsArrayBuffer(range(offset, target.length)))),
    };
  }
  const download = new Download();
  await drain(source, (chunk) => {
    download.append(chunk);
    onRead(chunk.length);
  });
  return download;
}

export function inMemory(array: Uint8Array): RandomFile {
  const bytes = array.length;
  function read(offset: number, target: Uint8Array): void {
    if (array.length < bytes) throw new Error("the bytes of a file were transferred while the session needed them");
    target.set(array.subarray(offset, offset + target.length));
  }
  return { bytes, read };
}

/** The file is open only during a read, so a session that is never released holds no descriptor. */
function onDisk(given: string): RandomFile {
  const [path, first] = [fs.realpathSync(given), fs.statSync(given)];
  function read(offset: number, target: Uint8Array): void {
    const descriptor = fs.openSync(path, "r");
    try {
      for (let done = 0; done < target.length; ) {
        const piece = target.subarray(done, done + MOST_READ_BYTES);
        const count = fs.readSync(descriptor, piece, 0, piece.length, offset + done);
        const now = fs.fstatSync(descriptor);
        if (!count || now.size !== first.size || now.mtimeMs !== first.mtimeMs) {
          throw new Error(`${given} has changed since the session began to load it`);
        }
        done += count;
      }
    } finally {
      fs.closeSync(descriptor);
    }
  }
  return { bytes: first.size, read };
}

/** Takes the entry of `externalData` for one of the model's `locations`, or else the file beside the model. */
export async function findExternal(location: string, locations: string[], loading: Loading): Promise<Source> {
  const { model, external, signal } = loading;
  const wanted = plain(location);
  // `https://host/a/w` is for `w`, unless the model also has `a/w`.
  const rivals = locations.filter((other) => plain(other).length > wanted.length);
  const listed =
    external.find(({ path }) => plain(path) === wanted) ??
    external.find(({ path }) => endsIn(path, wanted) && !rivals.some((rival) => endsIn(path, rival)));
  if (listed) return listed.source;

  const parts = wanted.split("/");
  if (!parts[0] || parts.includes("..")) throw new Error(`the file \`${location}\` lies outside the model's folder`);
  const place = beside(model.place, parts);
  if (!place) throw new Error(`${model.name} has weights in \`${location}\`: list that file in externalData`);
  return open(place, location, signal);
}

function plain(path: string): string {
  return path.replaceAll("\\", "/").replace(/^(\.\/)+/, "");
}

function endsIn(path: string, location: string): boolean {
  return [path, path.replace(/\?.*/, "")].some((form) => `/${plain(form)}`.endsWith(`/${plain(location)}`));
}

function beside(model: Place, parts: string[]): Place | undefined {
  if (hasFolder(model)) return new URL(parts.map(encodeURIComponent).join("/"), model);
  if (typeof model !== "string") return undefined;

  const { dirname, join, sep } = process.getBuiltinModule("node:path");
  const path = join(dirname(model), ...parts);
  // Opening it will say what is wrong.
  if (!fs.existsSync(path)) return path;
  // A link may also lead to where the model's own link does, as both do in a Hugging Face cache.
  const target = fs.realpathSync(path);
  const isInside = target.startsWith(join(fs.realpathSync(dirname(model)), sep));
  if (!isInside && dirname(target) !== dirname(fs.realpathSync(model))) {
    throw new Error(`${path} is a link to ${target}, outside the model's folder`);
  }
  if (!fs.statSync(path).isFile()) throw new Error(`${path} is not a regular file`);
  return path;
}
