//! Runs compiled code beside the interpreter, to find a wrong kernel or the op that made a NaN.
//!
//! The crate's root has what users need. The rest is public for our tests.

mod blame;
mod elementwise;
mod estimate;
mod failure;
mod findings;
mod json;
mod launch;
mod print;
mod range;
mod reductions;
mod report;
mod reproducer;
#[cfg(test)]
mod tests;
mod walk;

use std::fmt;
use std::iter::zip;
use std::sync::Arc;

use fuselift_ir::{Error, ErrorKind, Literal, Op, Result};

pub(crate) use launch::nodes_behind;
pub use report::{CheckReport, Divergence, Element, Kind, NonFinite, Number};
pub use reproducer::Reproducer;

#[doc(hidden)]
pub type Report = CheckReport;

use crate::compile::passes::Part;
use crate::runtime::plan::Bound;
use crate::runtime::stepper::Stepper;
use crate::runtime::{Executable, View};
use estimate::{Application, Estimate};
use launch::{Judge, Sizes};
use walk::Walk;

/// Options for [`Executable::check`].
#[derive(Clone, Default)]
#[must_use]
pub struct CheckOptions {
    progress: Option<Arc<dyn Fn(usize) + Send + Sync>>,
}

impl CheckOptions {
    /// The defaults.
    pub fn new() -> CheckOptions {
        CheckOptions::default()
    }

    /// Has `progress` called before each launch, with the number of its kernel.
    pub fn progress(self, progress: impl Fn(usize) + Send + Sync + 'static) -> CheckOptions {
        CheckOptions { progress: Some(Arc::new(progress)) }
    }

    fn tell_of(&self, kernel: usize) {
        self.progress.iter().for_each(|progress| progress(kernel));
    }
}

impl fmt::Debug for CheckOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckOptions").finish_non_exhaustive()
    }
}

impl Executable {
    /// Makes a [call](Self::call), with the same code, and has the interpreter judge each kernel on
    /// the operands that it had. That takes as long as the interpreter does, a few times over.
    ///
    /// ```
    /// use fuselift::{CheckOptions, CompileOptions, Executable, View, parse};
    ///
    /// let module = parse("func surprise(p: f32[n]) -> (y) { bits = log(p); y = -sum(p * bits) }")?;
    /// let executable = Executable::compile(&module.functions()[0], &CompileOptions::new())?;
    /// let report = executable.check(&[View::new(&[0.5_f32, 0.0, 0.5], &[3])?], &CheckOptions::new())?;
    /// assert!(!report.is_ok() && report.wrong_launches == 0);
    /// assert!(report.to_string().contains("that -inf was made by log"));
    /// # Ok::<(), fuselift::Error>(())
    /// ```
    pub fn check(&self, inputs: &[View], options: &CheckOptions) -> Result<CheckReport> {
        self.check_against(&self.passes()?.root, self.recipe()?.1.fast_math, inputs, options)
    }

    /// The part has this executable's plan.
    fn check_against(
        &self,
        part: &Part,
        fast_math: bool,
        inputs: &[View],
        options: &CheckOptions,
    ) -> Result<CheckReport> {
        let (graph, plan) = (&part.graph, self.plan());
        let (mut judge, mut stored) = (Judge::new(fast_math), Vec::new());
        let mut drive = |stepper: &mut Stepper| {
            let bound = plan.bindings.iter().filter_map(|binding| {
                let input = &plan.signature.inputs[binding.input];
                let symbol = match binding.from {
                    Bound::Axis(axis) => input.ty.shape[axis].as_symbol()?,
                    Bound::Element(position) => &input.host_values[position],
                };
                Some((symbol.clone(), stepper.registers[binding.register as usize]))
            });
            let sizes: Sizes = bound.collect();
            let given = zip(graph.nodes().filter(|&node| matches!(graph.op(node), Op::Input(_))), inputs);
            let given = given.map(|(node, view)| judge.given(graph, node, &[], view.to_literal()?));
            let given = given.collect::<Result<_>>()?;
            stored = Walk { stepper, judge: &mut judge, options }.part(part, &plan.steps, sizes, given)?;
            Ok(())
        };
        // SAFETY: the walk takes all steps of the plan, or fails.
        let outputs = unsafe { self.call_driven(inputs, &mut drive)? };

        let names = plan.signature.outputs.iter().map(|output| &*output.name);
        for (name, (returned, stored)) in zip(names.clone(), zip(outputs, &stored)) {
            if returned.to_literal()? != stored.value {
                let cause = format!("a bug in fuselift: the output `{name}` is not what its kernel stored");
                return Err(Error::new(ErrorKind::Internal, cause));
            }
        }
        Ok(judge.findings.into_report(zip(names, stored)))
    }
}

/// The positions at which `actual` is further from `expected`, the interpreter's result
/// for one op, than is promised; and whether nothing but `expected` would do.
pub fn judge_op(op: &Op, operands: &[Literal], actual: &Literal, expected: &Literal) -> Result<(Vec<usize>, bool)> {
    let estimates: Vec<Estimate> = operands.iter().cloned().map(Estimate::exact).collect();
    let application = Application { op, operands: &Vec::from_iter(&estimates), size_of: &|_| None, fast_math: false };
    let estimate = application.around(expected.clone())?;
    Ok((estimate.refuses(actual), estimate.is_exact()))
}
