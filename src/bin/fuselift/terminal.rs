//! All that the program prints: colour and progress only on a terminal, and no error for a closed pipe.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anstream::stream::{AsLockedWrite, RawStream};
use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{self, AnsiColor};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::Result;

/// A command that ends sooner shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(120);

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub struct Style(styling::Style);

impl Style {
    pub const STRONG: Style = Style(styling::Style::new().bold());
    pub const FAINT: Style = Style(styling::Style::new().dimmed());
    pub const GOOD: Style = Style(AnsiColor::Green.on_default().bold());
    pub const WARNING: Style = Style(AnsiColor::Yellow.on_default().bold());
    pub const BAD: Style = Style(AnsiColor::Red.on_default().bold());

    /// The text for standard output. Pad it first: the escape codes have a length, but no width.
    pub fn paint(self, text: impl Display) -> String {
        self.paint_for(&io::stdout(), text)
    }

    fn paint_for(self, stream: &impl RawStream, text: impl Display) -> String {
        if has_colour(stream) { format!("{0}{text}{0:#}", self.0) } else { text.to_string() }
    }
}

/// It follows `NO_COLOR`, `CLICOLOR`, `CLICOLOR_FORCE` and `TERM`, as the help does.
fn has_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

pub fn print(text: &str) -> Result<()> {
    match write(io::stdout(), text) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot print: {error}").into()),
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that is closed, there is nobody left to tell.
pub fn tell(level: &str, message: &str) {
    // A name from a model must not steer the terminal, nor turn the direction of writing.
    let steers = |own: char| own.is_control() || matches!(own, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let plain = |own| if steers(own) && !"\n\t".contains(own) { own.escape_debug().to_string() } else { own.into() };
    let message: String = message.chars().map(plain).collect();
    let style = match level {
        "error" => Style::BAD,
        "warning" => Style::WARNING,
        "note" => Style::STRONG,
        _ => Style::FAINT,
    };
    _ = write(io::stderr(), &format!("{} {message}\n", style.paint_for(&io::stderr(), format_args!("{level}:"))));
}

/// Shows the library's spans and events on standard error, down to the level in `FUSELIFT_LOG`.
pub fn start_logging() {
    match std::env::var("FUSELIFT_LOG").ok().filter(|level| !level.is_empty()).map(|level| level.parse::<LevelFilter>())
    {
        Some(Ok(level)) => {
            let format = tracing_subscriber::fmt().with_max_level(level).with_span_events(FmtSpan::CLOSE);
            format.with_target(false).with_writer(|| Log).init();
        }
        Some(Err(_)) => tell("warning", "FUSELIFT_LOG must be info or debug"),
        None => {}
    }
}

struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        _ = write(io::stderr(), &String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write(stream: impl RawStream + AsLockedWrite, text: &str) -> io::Result<()> {
    // Neither choice strips anything from the text.
    let choice = if has_colour(&stream) { ColorChoice::Always } else { ColorChoice::AlwaysAnsi };
    let mut stream = AutoStream::new(stream, choice);
    let mut write = || stream.write_all(text.as_bytes()).and_then(|()| stream.flush());
    let bar = bar().clone();
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// While it lives, a terminal on standard error shows what the command is [`doing`], and for how long.
pub struct Progress(Option<(Sender<()>, JoinHandle<()>)>);

impl Progress {
    pub fn start() -> Progress {
        if !io::stderr().is_terminal() {
            return Progress(None);
        }
        let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}").expect("the template is valid");
        let spinner = ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden()).with_style(style);
        *bar() = Some(spinner.clone());
        let (stop, stopped) = mpsc::channel();
        let animate = move || {
            let goes_on = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if goes_on(PATIENCE) {
                spinner.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on(TICK) {
                    spinner.tick();
                }
            }
            spinner.finish_and_clear();
        };
        Progress(thread::Builder::new().spawn(animate).ok().map(|animation| (stop, animation)))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, animation)) = self.0.take() {
            drop(stop);
            _ = animation.join();
        }
        *bar() = None;
    }
}

/// Words the progress, as in "compiling" or "checking kernel 3 of 40".
pub fn doing(activity: impl Display) {
    if let Some(bar) = &*bar() {
        bar.set_message(activity.to_string());
    }
}

fn bar() -> MutexGuard<'static, Option<ProgressBar>> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}
