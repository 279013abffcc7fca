// Each kernel's speed against its arithmetic per byte, under the machine's measured ceilings, on logarithmic axes.

import { painter, palette, shade, stroke, write } from "../canvas.js";
import { byId, fill, pointIn, showTip } from "../dom.js";
import { counted, formatBytes, formatCount } from "../text.js";
import { kernelTip } from "./tips.js";

const PLOT_MARGIN = { left: 40, right: 10, top: 16, bottom: 32 };

export function showRoofline({ kernels, machine }, selection) {
  const canvas = byId("roofline");
  const points = kernels
    .filter(({ seconds, operations, bytes }) => seconds > 0 && operations > 0 && bytes > 0)
    .map((kernel) => ({
      kernel,
      intensity: kernel.operations / kernel.bytes,
      speed: kernel.operations / kernel.seconds,
    }))
    .sort((a, b) => b.kernel.share - a.kernel.share);
  if (!machine?.length || points.length === 0) {
    const why = machine ? "No kernel that ran does any arithmetic." : "The kernels were not timed.";
    canvas.replaceWith(fill(byId("no-roofline"), [why]));
    return;
  }
  const repaint = painter(canvas, (context, width, height) => {
    const roof = machine.find(({ threads }) => threads === selection.kernel?.threads) ?? machine.at(-1);
    const axes = axesFor(points, machine, width, height);
    paintAxes(context, axes, width, height);
    fill(byId("roof-threads"), [`ceilings for ${counted(roof.threads, "thread")}`]);
    context.save();
    context.beginPath();
    context.rect(axes.x.start, 0, width, axes.y.start);
    context.clip();
    paintCeilings(context, axes, roof, selection.kernel);
    context.restore();
    paintPoints(context, axes, points, selection);
  });
  selection.listen(repaint);

  const kernelAt = (event) => {
    const { x, y } = pointIn(canvas, event);
    const distance = (point) => Math.hypot(point.x - x, point.y - y);
    const nearest = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
    return distance(nearest) < 14 ? nearest.kernel : null;
  };
  canvas.addEventListener("pointermove", (event) => showTip(event, kernelAt(event) && kernelTip(kernelAt(event))));
  canvas.addEventListener("pointerleave", (event) => showTip(event, null));
  canvas.addEventListener("click", (event) => kernelAt(event) && selection.choose(kernelAt(event)));
}

/** An axis over some values, with a little room at its ends. */
function logAxis(values, start, end) {
  const low = Math.log10(values.reduce((least, value) => Math.min(least, value))) - 0.25;
  const high = Math.log10(values.reduce((most, value) => Math.max(most, value))) + 0.25;
  const step = Math.ceil(((high - low) * 30) / Math.max(Math.abs(end - start), 1));
  const ticks = [];
  for (let power = Math.ceil(low); power <= high; power += step) ticks.push(Number(`1e${power}`));
  const place = (value) => start + ((Math.log10(value) - low) / (high - low)) * (end - start);
  return { place, ticks, start, end, least: 10 ** low, most: 10 ** high };
}

function axesFor(points, machine, width, height) {
  const { left, right, top, bottom } = PLOT_MARGIN;
  const peaks = machine.map((roof) => roof.operations_per_second);
  const ridges = machine.flatMap((roof) =>
    roof.bandwidth.map((at) => roof.operations_per_second / at.bytes_per_second),
  );
  const intensities = [...ridges.flatMap((ridge) => [ridge / 6, ridge * 3]), ...points.map((at) => at.intensity)];
  return {
    x: logAxis(intensities, left, width - right),
    y: logAxis([...peaks, peaks[0] / 20, ...points.map(({ speed }) => speed)], height - bottom, top),
  };
}

function paintAxes(context, { x, y }, width, height) {
  stroke(context, palette.rule, 0.6, () => {
    x.ticks.forEach((tick) => context.rect(x.place(tick), y.end, 0, y.start - y.end));
    y.ticks.forEach((tick) => context.rect(x.start, y.place(tick), x.end - x.start, 0));
    context.rect(x.start, y.end, x.end - x.start, y.start - y.end);
  });
  context.font = `10px ${palette.sans}`;
  const colour = palette.muted;
  x.ticks.forEach((tick) => write(context, formatCount(tick), x.place(tick), y.start + 9, { colour, align: "center" }));
  y.ticks.forEach((tick) => write(context, formatCount(tick), x.start - 5, y.place(tick), { colour, align: "right" }));
  write(context, "operations a byte", (x.start + width) / 2, height - 9, { colour, align: "center" });
  write(context, "operations a second", 6, 7, { colour });
}

/** The ceilings for the least and the largest working set, and for the chosen kernel's own. */
function paintCeilings(context, { x, y }, { bandwidth, operations_per_second: peak }, kernel) {
  const trace = (rate, top) => () => {
    context.moveTo(x.start, y.place(x.least * rate));
    context.lineTo(x.place(top / rate), y.place(top));
    context.lineTo(x.end, y.place(top));
  };
  context.font = `10px ${palette.sans}`;
  for (const level of new Set([...bandwidth.slice(0, 1), ...bandwidth.slice(-1)])) {
    const rate = level.bytes_per_second;
    stroke(context, palette.wire, 1, trace(rate, peak));
    // Two labels need room between their lines.
    if (level !== bandwidth[0] && bandwidth[0].bytes_per_second < 1.5 * rate) continue;
    const from = Math.max(x.least, y.least / rate);
    const [x0, y0] = [x.place(from), y.place(from * rate)];
    context.save();
    context.translate(x0, y0);
    context.rotate(Math.atan2(y.place(peak) - y0, x.place(peak / rate) - x0));
    const length = Math.hypot(y.place(peak) - y0, x.place(peak / rate) - x0);
    const style = { room: length, colour: palette.muted, align: "center" };
    write(context, `${formatBytes(rate)}/s`, length / 2, level === bandwidth[0] ? -7 : 8, style);
    context.restore();
  }
  write(context, `peak ${formatCount(peak)}/s`, x.end - 3, y.place(peak) - 7, {
    colour: palette.muted,
    align: "right",
  });
  if (!kernel.limit) return;
  stroke(context, palette.accent, 1.4, trace(kernel.limit.bytes_per_second, kernel.limit.operations_per_second));
  write(context, `— limit of k${kernel.id}`, x.end - 4, y.start - 8, { colour: palette.accent, align: "right" });
}

/** A point's area follows its share of the time. */
function paintPoints(context, { x, y }, points, selection) {
  const painted = new Set();
  const radius = ({ kernel }) => 2.5 + 5 * Math.sqrt(kernel.share / points[0].kernel.share);
  for (const point of points) {
    [point.x, point.y] = [x.place(point.intensity), y.place(point.speed)];
    const isFaded = selection.found && !selection.found.kernels.has(point.kernel.id);
    // Thousands of equal kernels lie on a few pixels.
    const spot = `${point.x >> 1} ${point.y >> 1} ${isFaded}`;
    if (painted.has(spot)) continue;
    painted.add(spot);
    const disc = () => context.arc(point.x, point.y, radius(point), 0, 2 * Math.PI);
    shade(context, palette[point.kernel.kind] ?? palette.wire, isFaded ? 0.08 : 0.55, disc);
  }
  const chosen = points.find(({ kernel }) => kernel === selection.kernel);
  if (!chosen) return;
  const { limit, id } = chosen.kernel;
  if (limit) {
    const ceiling = y.place(Math.min(limit.operations_per_second, limit.bytes_per_second * chosen.intensity));
    stroke(context, palette.accent, 1, () => context.rect(chosen.x, ceiling, 0, chosen.y - ceiling), [2, 3]);
  }
  stroke(context, palette.accent, 2, () => context.arc(chosen.x, chosen.y, radius(chosen) + 1.5, 0, 2 * Math.PI));
  context.font = `700 11px ${palette.sans}`;
  write(context, `k${id}`, chosen.x, chosen.y + radius(chosen) + 11, { colour: palette.accent, align: "center" });
}
