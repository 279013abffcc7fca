// What lies around the panels: the summary, the findings, the theme, the help and the dividers.

import { readPalette } from "../canvas.js";
import { byId, clamp, element, fill, onDrag, onKeys, pointIn } from "../dom.js";
import { counted, formatBytes, formatSeconds, legible } from "../text.js";
import { kernelLinks, sentence } from "./details.js";

export function showSummary({ name, features, threads, inputs, summary, kernels }, selection) {
  document.title = `${legible(name, 100)} · fuselift explain`;
  const types = inputs.slice(0, 20).map((input) => `${input.name}: ${input.type}`);
  fill(byId("name"), [legible(name, 100)]).title = types.map((type) => legible(type, 200)).join("\n");
  const figure = (value, words) => element("span", element("b", value), words);
  fill(byId("summary"), [
    element("span", element("b", counted(summary.nodes, "op")), "in", element("b", counted(summary.kernels, "kernel"))),
    summary.seconds !== null && figure(formatSeconds(summary.seconds), "a call"),
    figure(formatBytes(summary.bytes_moved), "moved"),
    figure(formatBytes(summary.bytes_saved), "saved"),
    summary.compile_seconds !== null && figure(formatSeconds(summary.compile_seconds), "to compile"),
    element("span", `${features}, ${counted(threads, "thread")}`),
    types.length > 0 && element("span", legible(types[0], 40), types.length > 1 && ", …"),
  ]);
  const finding = ({ text, kernels: [id] }) => {
    const link = id !== undefined && kernelLinks([kernels[id]], selection);
    return element("li", link, sentence(text.replace(new RegExp(`^Kernel ${id} \\((.*?)\\)(?=[, ])`), "$1")));
  };
  fill(byId("findings"), summary.findings.map(finding));
  const kinds = [...new Set(kernels.map(({ kind }) => kind))].sort();
  fill(
    byId("legend"),
    kinds.map((kind) => element("span", element(`i.swatch.${kind}`), kind)),
  );
}

export function followTheme() {
  const [root, prefersDark] = [document.documentElement, matchMedia("(prefers-color-scheme: dark)")];
  const flip = () => {
    const isDark = root.style.colorScheme ? root.style.colorScheme === "dark" : prefersDark.matches;
    root.style.colorScheme = isDark ? "light" : "dark";
    readPalette();
  };
  prefersDark.addEventListener("change", readPalette);
  byId("theme").addEventListener("click", flip);
  onKeys(document, { t: flip, "?": () => byId("help").togglePopover() });
  readPalette();
}

/** A divider sets a custom property of its parent: how far across, or down, it lies. */
export function followDivider(divider, axis) {
  const parent = divider.parentElement;
  const extent = () => (axis === "x" ? parent.clientWidth : parent.clientHeight);
  const moveTo = (pixels) => {
    divider.ariaValueNow = Math.round(clamp((100 * pixels) / extent(), 0, 85));
    parent.style.setProperty(`--divide-${axis}`, `${divider.ariaValueNow}%`);
  };
  const nudge = (step) => () => {
    const { left, top } = divider.getBoundingClientRect();
    moveTo(pointIn(parent, { clientX: left, clientY: top })[axis] + step);
  };
  onDrag(divider, (event) => moveTo(pointIn(parent, event)[axis]));
  onKeys(divider, { ArrowLeft: nudge(-40), ArrowUp: nudge(-40), ArrowRight: nudge(40), ArrowDown: nudge(40) });
}
