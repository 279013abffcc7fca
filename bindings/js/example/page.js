// Takes files from the visitor, hands them to worker.js, and shows what it reports.

const STAGES = { read: "Load", import: "Import the graph", compile: "Fuse, generate code", weights: "Place weights" };
const SHOWN_KERNELS = 8;

const $ = (id) => document.getElementById(id);

let worker;
let chosen;
/** The stage that is under way, and when it and the whole began, on the worker's clock. */
let clock;
/** For each input, a function that gives its shape from the form. */
let shapeReaders;

/** Strings among the children become text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
const typeText = ({ type, shape }) => `${type}[${shape.join(", ")}]`;
const digits = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

function timeText(ms) {
  // A browser's clock is no finer.
  if (ms < 0.05) return "< 0.1 ms";
  return ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${digits(ms / 1000)} s`;
}

function bar(share) {
  const made = element("div", { className: "bar" });
  made.style.setProperty("--share", share);
  return made;
}

function load(files) {
  if (!files.length) return;
  const model = files.find((file) => /\.(onnx|wasm)$/i.test(file.name)) ?? files[0];
  const others = files.filter((file) => file !== model);
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  const size = bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${digits(bytes / 1e6)} MB`;
  $("drop").classList.add("filled");
  $("file-name").textContent = [model, ...others].map((file) => file.name).join(" + ");
  $("file-note").textContent = `${size} · drop or choose another at any time`;
  for (const id of ["model", "results", "error"]) $(id).hidden = true;
  $("loading").hidden = false;
  $("load-time").textContent = "";
  const stage = ([id, label]) => element("li", { id: `stage-${id}` }, label, bar(0), element("b"));
  $("stages").replaceChildren(...Object.entries(STAGES).map(stage));

  [chosen, clock] = [files, undefined];
  // That also stops a run, and frees the last model.
  worker?.terminate();
  worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  worker.onmessage = ({ data }) => ({ progress, loaded, ran, failed })[data.kind](data);
  worker.onerror = ({ message }) => failed({ message: message ?? "The worker did not start. Is ../dist built?" });
  worker.postMessage({ kind: "load", model, others });
}

function showStage(stage, share, state = "") {
  const made = bar(share);
  made.className += ` ${state}`;
  $(`stage-${stage}`).querySelector(".bar").replaceWith(made);
}

/** Ends the stage that is under way. A stage may come twice, and its times add up. */
function endStage(at) {
  const { stage, since, spent } = clock;
  spent[stage] = (spent[stage] ?? 0) + at - since;
  $(`stage-${stage}`).querySelector("b").textContent = timeText(spent[stage]);
  showStage(stage, 1);
}

function progress({ stage, done, total, at }) {
  if (clock?.stage !== stage) {
    if (clock) endStage(at);
    clock = { start: at, spent: {}, ...clock, stage, since: at };
  }
  showStage(stage, total ? done / total : 0, total ? "" : "busy");
}

function loaded({ at, inputs }) {
  endStage(at);
  for (const stage of Object.keys(STAGES)) $(`stage-${stage}`).hidden = !(stage in clock.spent);
  $("load-time").textContent = `ready in ${timeText(at - clock.start)}`;
  clock = undefined;

  const fields = new Map();
  shapeReaders = inputs.map(({ name, shape }) => {
    const sizes = shape.map((size, axis) => {
      if (typeof size === "number") return { valueAsNumber: size };
      const label = size === "?" ? `${name}[${axis}]` : size;
      const value = axis === 0 ? 1 : 32;
      if (!fields.has(label)) fields.set(label, element("input", { type: "number", min: 0, required: true, value }));
      return fields.get(label);
    });
    return () => sizes.map((size) => size.valueAsNumber);
  });
  $("sizes").replaceChildren(...Array.from(fields, (children) => element("label", {}, ...children)));
  $("inputs").replaceChildren(...inputs.map((input) => row(input.name, typeText(input))));
  $("model").hidden = false;
  showRunning(false);
  $("run").focus();
}

function showRunning(isRunning) {
  $("run").disabled = isRunning;
  $("run").textContent = isRunning ? "Running…" : "Run";
  $("stop").hidden = !isRunning;
}

function ran({ first, times, outputs, kernels }) {
  $("median-label").textContent = times.length > 1 ? `Median of ${times.length} runs` : "Second run";
  $("median").textContent = timeText(times.sort((a, b) => a - b)[times.length >> 1]);
  $("first").textContent = timeText(first);
  $("kernel-count").textContent = kernels.length;

  const short = (number) => (typeof number === "number" && !Number.isInteger(number) ? number.toPrecision(4) : number);
  const start = ({ elements, size }) => elements.map(short).join(", ") + (size > elements.length ? ", …" : "");
  $("outputs").replaceChildren(...outputs.map((output) => row(output.name, typeText(output), start(output))));

  const slowest = kernels.sort((a, b) => b.dur - a.dur).slice(0, SHOWN_KERNELS);
  const kernelRow = ({ dur, args: { nodes } }) => {
    // Exporters name nodes by long paths, and the first one's is enough.
    const shortened = nodes.map((name, position) => (position ? name.slice(name.lastIndexOf("/") + 1) : name));
    const names = element("span", { title: nodes.join("\n") }, shortened.join(" + "));
    return row(timeText(dur / 1000), bar(dur / slowest[0].dur || 0), names);
  };
  $("kernels").replaceChildren(...slowest.map(kernelRow));
  $("results").hidden = false;
  showRunning(false);
}

function failed({ message }) {
  if (clock) showStage(clock.stage, 1, "failed");
  $("error").textContent = message.replace(/list that (file )?in externalData$/, "drop both files together");
  $("error").hidden = false;
  $("results").hidden = true;
  showRunning(false);
}

$("unserved").remove();
$("files").addEventListener("change", ({ target }) => {
  load([...target.files]);
  // So that the same file can be chosen again.
  target.value = "";
});
$("model").addEventListener("submit", (event) => {
  event.preventDefault();
  $("error").hidden = true;
  showRunning(true);
  worker.postMessage({ kind: "run", shapes: shapeReaders.map((read) => read()) });
});
// Only ending the worker interrupts WebAssembly.
$("stop").addEventListener("click", () => load(chosen));
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") load([...event.dataTransfer.files]);
  });
}
