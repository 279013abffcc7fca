//! A report on one call: what fused, why the rest did not, and where the time goes.
//!
//! `outline` numbers the kernels, and `tally` follows a call to add up each one's `demand`. `timing`
//! and `machine` measure, and `limits` sets the one against the other. `boundaries`, `advice` and
//! `findings` put it into words. All of it ends in a `report`, which `text`, `json` and `page` show.
//!
//! It runs the passes again, so an executable keeps nothing for it.

mod access;
mod advice;
mod arithmetic;
mod boundaries;
mod demand;
mod findings;
mod json;
mod kernels;
mod limits;
mod machine;
mod names;
mod outline;
mod page;
mod probes;
mod reach;
mod report;
mod sizes;
mod stages;
mod tally;
mod text;
mod timing;
mod words;

use std::fmt;

use fuselift_ir::Result;

use crate::runtime::{Executable, View};
use report::Report;

/// Options for [`Executable::explain`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ExplainOptions {
    timing: bool,
}

impl ExplainOptions {
    /// With timing.
    pub fn new() -> ExplainOptions {
        ExplainOptions { timing: true }
    }

    /// With `false`, nothing is measured, and the report is the same on every run. The function is then
    /// called only if it has branches, loops or sizes that depend on data.
    pub fn timing(self, timing: bool) -> ExplainOptions {
        ExplainOptions { timing }
    }
}

impl Default for ExplainOptions {
    fn default() -> ExplainOptions {
        ExplainOptions::new()
    }
}

/// What fused, why the rest did not, and where the time of a call goes. It keeps its executable alive.
///
/// `{}` shows a summary and the costliest kernels, with equal ones folded. `{:#}` shows every kernel, in
/// running order. The text is for people, and may change; programs should read [the JSON](Self::to_json).
pub struct Explanation {
    report: Report,
    executable: Executable,
}

impl Executable {
    /// Reports on the kernels of a call on these inputs.
    ///
    /// Timing makes the call many times, with its callbacks, for 0.2 s or until it has made enough. It then
    /// measures the machine's limits, in up to 256 MiB of memory. It needs the cargo feature `explain`.
    ///
    /// ```
    /// use fuselift::{CompileOptions, Executable, ExplainOptions, View, parse};
    ///
    /// let module = parse("func scale(x: f32[n]) -> (y) { y = exp(x) * 2 }")?;
    /// let scale = Executable::compile(&module.functions()[0], &CompileOptions::new())?;
    /// let explanation = scale.explain(&[View::new(&[0.5_f32; 1000], &[1000])?], &ExplainOptions::new())?;
    /// assert!(explanation.to_string().contains("moves 8.00 kB; fusion saves 8.00 kB"));
    /// # Ok::<(), fuselift::Error>(())
    /// ```
    pub fn explain(&self, inputs: &[View], options: &ExplainOptions) -> Result<Explanation> {
        Ok(Explanation { report: Report::of(self, inputs, options.timing)?, executable: self.clone() })
    }
}

impl Explanation {
    /// All of it as one JSON object, with a line for each node, kernel and boundary.
    pub fn to_json(&self) -> String {
        json::write(&self.report, None)
    }

    /// As [`to_json`](Self::to_json), with each kernel's stages down to its assembly, and the nodes behind each line.
    pub fn to_json_with_stages(&self) -> Result<String> {
        Ok(json::write(&self.report, Some(&stages::Stages::of(&self.executable, &self.report)?)))
    }

    /// One page that works offline: the graph with its kernels, a roofline plot, and each kernel's stages.
    pub fn to_html(&self) -> Result<String> {
        Ok(page::render(&self.to_json_with_stages()?))
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::write(&self.report, f)
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { name, kernels, .. } = &self.report;
        f.debug_struct("Explanation").field("name", name).field("kernels", &kernels.len()).finish_non_exhaustive()
    }
}
