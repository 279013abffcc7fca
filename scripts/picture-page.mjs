// Takes a picture of a page from `fuselift explain --html`, with the first hit of a search picked.

import { pathToFileURL } from "node:url";
import { launchChromium } from "../tests/browser/chromium.mjs";

const [file, query, picture] = process.argv.slice(2);
if (!picture) {
  console.error("usage: node scripts/picture-page.mjs PAGE.html QUERY PICTURE.png");
  process.exit(2);
}
const browser = await launchChromium();
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 860 } });
  await page.goto(pathToFileURL(file).href);
  await page.fill("#search", query);
  await page.keyboard.press("Enter");
  await page.fill("#search", "");
  await page.locator("#search").blur();
  await page.screenshot({ path: picture });
} finally {
  await browser.close();
}
