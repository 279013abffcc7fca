//! Records what runs spend their time on, as a Chrome trace.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::runtime::watch::{Activity, Recorder, Span, Spans};

/// What a session did between [`start_profiling`](crate::Session::start_profiling) and
/// [`end_profiling`](crate::Session::end_profiling), up to a million events.
pub struct Profile {
    start: Instant,
    spans: Vec<Span>,
}

#[derive(Default)]
pub struct Profiler {
    /// Saves runs the lock.
    is_on: AtomicBool,
    recording: Mutex<Option<(Instant, Arc<Spans>)>>,
}

impl Profile {
    /// A JSON array of events, for Perfetto or `chrome://tracing`.
    ///
    /// A kernel's event has the category `Node`, and the names of the model's nodes that it computes
    /// in its own name and in `args.nodes`. The other categories are `Session` and `Compile`.
    pub fn to_chrome_trace(&self) -> String {
        let microseconds = |duration: Duration| duration.as_nanos() as f64 / 1e3;
        let mut threads = HashMap::new();
        let event = |span: &Span| {
            let (category, name, nodes) = match &span.activity {
                Activity::Kernel(_, nodes) if nodes.is_empty() => ("Node", "kernel".to_owned(), &nodes[..]),
                Activity::Kernel(_, nodes) => ("Node", nodes.join(" + "), &nodes[..]),
                Activity::Callback(_, source) => ("Node", format!("callback of {source}"), &[][..]),
                Activity::Emit(nodes) => ("Compile", "make code".to_owned(), &nodes[..]),
                Activity::Compile => ("Compile", "compile".to_owned(), &[][..]),
                Activity::Run => ("Session", "run".to_owned(), &[][..]),
            };
            let next_thread = threads.len();
            let event = json!({
                "name": name,
                "cat": category,
                "ph": "X",
                "ts": microseconds(span.start.saturating_duration_since(self.start)),
                "dur": microseconds(span.duration),
                "pid": std::process::id(),
                "tid": *threads.entry(span.thread).or_insert(next_thread),
                "args": { "nodes": Vec::from_iter(nodes.iter().map(|name| &**name)) },
            });
            event.to_string()
        };
        format!("[\n{}\n]\n", Vec::from_iter(self.spans.iter().map(event)).join(",\n"))
    }
}

impl std::fmt::Debug for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Profile").field("events", &self.spans.len()).finish()
    }
}

impl Profiler {
    pub fn start(&self) {
        let mut recording = self.recording();
        recording.get_or_insert_with(|| (Instant::now(), Arc::default()));
        self.is_on.store(true, Ordering::Relaxed);
    }

    pub fn end(&self) -> Option<Profile> {
        let mut recording = self.recording();
        self.is_on.store(false, Ordering::Relaxed);
        let (start, spans) = recording.take()?;
        let mut spans = spans.take();
        spans.sort_by_key(|span| span.start);
        Some(Profile { start, spans })
    }

    /// Where a run that starts now records.
    #[inline]
    pub fn spans(&self) -> Option<Arc<dyn Recorder>> {
        self.is_on.load(Ordering::Relaxed).then(|| Some(self.recording().as_ref()?.1.clone() as _))?
    }

    fn recording(&self) -> MutexGuard<'_, Option<(Instant, Arc<Spans>)>> {
        self.recording.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
