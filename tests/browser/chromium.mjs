// Starts headless Chromium for the tests of pages.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const folders = (process.env.PATH ?? "").split(delimiter);
export const executablePath =
  process.env.CHROMIUM ?? NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);

/** The option `skip` for `node:test`. Where the tools are required, a test fails in its place. */
export const skip =
  !executablePath && process.env.FUSELIFT_TEST_TOOLS !== "required" && "needs Chromium on PATH, or in CHROMIUM";

/** Gives Playwright's `Browser`, which the caller closes. */
export async function launchChromium() {
  if (!executablePath) throw new Error("Chromium is not on PATH, and CHROMIUM is not set");
  const { chromium } = await import("playwright-core");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
