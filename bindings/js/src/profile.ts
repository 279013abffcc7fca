/** An event in Chrome's trace format, which Perfetto and `chrome://tracing` show. Times are in microseconds. */
export interface TraceEvent {
  /** Loading the model, a run, or a kernel. */
  cat: "Compile" | "Session" | "Node";
  name: string;
  ph: "X";
  pid: number;
  tid: number;
  ts: number;
  dur: number;
  /** A kernel has the model's nodes that it computes. */
  args: { nodes?: readonly string[] };
}

const MOST_EVENTS = 1e6;

/** Adds an event that ends now. */
export function record(
  events: TraceEvent[] | undefined,
  cat: TraceEvent["cat"],
  name: string,
  start: number,
  args: TraceEvent["args"] = {},
): void {
  if (!events || events.length >= MOST_EVENTS) return;
  events.push({ cat, name, ph: "X", pid: 0, tid: 0, ts: 1e3 * start, dur: 1e3 * (performance.now() - start), args });
}
