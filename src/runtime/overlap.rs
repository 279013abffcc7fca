//! Runs a call whose outputs may overlap its inputs, with the result that copies of those would give.

use fuselift_ir::Result;
use smallvec::SmallVec;

use super::executor::{Call, Layouts};
use super::layout::Layout;
use super::plan::Overwriting;
use super::{Tensor, View};

pub fn run<'o>(call: &mut Call, inputs: &[View], outputs: impl Layouts<'o>) -> Result<()> {
    let plan = &call.function.plan;
    let written: SmallVec<[_; 4]> =
        outputs.clone().take(plan.outputs.len()).map(|output| (output, output.span())).collect();
    let mut copies: Vec<(usize, Tensor)> = Vec::new();
    for (position, input) in inputs.iter().map(View::layout).enumerate() {
        let read = input.span();
        let steps_before = call.steps_in_place.len();
        for (output, (layout, span)) in written.iter().enumerate() {
            if span.start.max(read.start) >= span.end.min(read.end) {
                continue;
            }
            match plan.overwriting(position, output) {
                Some(Overwriting::AfterLastRead) => {}
                Some(Overwriting::InPlace { step }) if input.coincides_with(layout) => call.steps_in_place.push(step),
                _ => {
                    call.steps_in_place.truncate(steps_before);
                    copies.push((position, Tensor::copy_of(&input.without_repeats(), &call.context.heap)?));
                    break;
                }
            }
        }
    }
    if copies.is_empty() {
        return call.run(inputs, outputs);
    }
    let mut inputs = inputs.to_vec();
    for (position, copy) in &copies {
        inputs[*position] = View::over(Layout::repeated_to(copy.layout(), inputs[*position].shape()));
    }
    call.bind_inputs(&inputs)?;
    call.run(&inputs, outputs)
}
