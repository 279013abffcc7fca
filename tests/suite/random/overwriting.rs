//! Each output of a random graph is written over each input of its type.

use fuselift::ir::Literal;
use fuselift::{Argument, Executable, Stage, ViewMut};

use super::generate;
use crate::support::agreement::identical;
use crate::support::array::{Array, Edge};
use crate::support::example::{Example, views};
use crate::support::target::Target;
use crate::support::{Outcome, catching, within};

#[test]
fn an_output_over_an_input_gets_the_same_bits() {
    let (mut in_place, mut others) = (0, 0);
    for seed in super::seeds() {
        let targets = Target::available();
        let (example, target) = (generate::example(seed), targets[seed as usize % targets.len()]);
        let outcome = catching(|| {
            let executable = Executable::compile(&example.graph, &target.options().threads(3))?;
            let (signature, plan) = (example.graph.signature(), executable.dump(Stage::Plan, &[])?);
            for (input, read) in signature.inputs.iter().enumerate() {
                for (output, written) in signature.outputs.iter().enumerate().filter(|(_, own)| own.ty == read.ty) {
                    let is_in_place = plan.contains(&format!("{:?} may overwrite {:?}", written.name, read.name));
                    *(if is_in_place { &mut in_place } else { &mut others }) += 1;
                    // A copy is dense, and a sum's order may depend on the layout. No output repeats an element.
                    let mut example = example.clone();
                    let layout = example.layouts.get(&read.name).cloned().unwrap_or_default();
                    let is_kept = is_in_place && !layout.steps.iter().flatten().any(|&step| step == 0);
                    for name in [&read.name, &written.name] {
                        example.layouts.insert(name.clone(), if is_kept { layout.clone() } else { Default::default() });
                    }
                    within(
                        &format!("{} over {}", written.name, read.name),
                        check(&example, &executable, input, output),
                    )?;
                }
            }
            Ok(())
        });
        outcome.unwrap_or_else(|error| {
            panic!("FUSELIFT_TEST_SEED={seed} FUSELIFT_TEST_TARGET={target}\n{error}\n{example}")
        });
    }
    eprintln!("{in_place} pairs ran in place, and {others} in other ways");
    assert!(super::seeds().count() < super::DEFAULT_COUNT as usize || (in_place >= 20 && others >= 20));
}

fn check(example: &Example, executable: &Executable, input: usize, output: usize) -> Outcome {
    let inputs = example.inputs()?;
    let expected = example.call_into(executable, &inputs, &example.call(executable, &inputs)?, Edge::End)?;
    let blank = |(declared, like): (&fuselift::ir::Output, &Literal)| {
        let layout = example.layouts.get(&declared.name).cloned().unwrap_or_default();
        Array::blank(like.dtype(), like.shape(), &layout, Edge::End)
    };
    let mut outputs: Vec<Array> = example.graph.signature().outputs.iter().zip(&expected).map(blank).collect();
    outputs[output] = example.place(&inputs, Edge::End).swap_remove(input);

    let arrays = example.place(&inputs, Edge::End);
    let mut arguments: Vec<Argument> = views(&arrays)?.into_iter().map(Argument::View).collect();
    arguments[input] = Argument::Output(output);
    executable
        .call_in_place(&arguments, &mut outputs.iter_mut().map(Array::view_mut).collect::<Outcome<Vec<ViewMut>>>()?)?;
    outputs.into_iter().zip(&expected).try_for_each(|(actual, expected)| identical(&actual.into_literal()?, expected))
}
