//! The file tests and the random graphs as objects, for this machine and for aarch64.

use super::batch::{Batch, Case};
use super::platform::Platform;
use crate::files::all_functions;
use crate::files::expectations::{Expectations, Run};
use crate::random::{generate, seeds};
use crate::support::{Outcome, catching, parse, within};

#[test]
fn the_file_tests_pass_natively() {
    Platform::native().into_iter().for_each(check_files);
}

#[test]
fn the_file_tests_pass_on_emulated_aarch64() {
    Platform::emulated_aarch64().into_iter().for_each(check_files);
}

#[test]
fn random_graphs_give_the_same_bits_on_emulated_aarch64() {
    let Some(mut batch) = Platform::emulated_aarch64().map(Batch::new) else { return };
    for seed in seeds() {
        let run = Run { example: generate::example(seed), outputs: Default::default(), failure: None };
        let name = format!("FUSELIFT_TEST_SEED={seed}");
        within(&name, catching(|| batch.add(vec![Case::new(name.clone(), run)?]))).unwrap();
    }
    batch.check();
}

fn check_files(platform: Platform) {
    let mut batch = Batch::new(platform);
    for (place, text) in all_functions() {
        within(&place, catching(|| batch.add(cases(&place, &text)?))).unwrap();
    }
    batch.check();
}

/// Each run of a function, in each of its dtypes, which gives it a name of its own.
fn cases(place: &str, text: &str) -> Outcome<Vec<Case>> {
    let (expectations, mut cases) = (Expectations::read(text)?, Vec::new());
    for dtype in expectations.dtypes.iter().filter(|_| expectations.error.is_none()) {
        let text = text.replace("f32", dtype.name());
        let (before, header) = text.split_once("\nfunc ").ok_or("no function")?;
        let graph = parse(&format!("{before}\nfunc as_{dtype}{}", &header[header.find('(').ok_or("no inputs")?..]))?;
        for (number, clauses) in expectations.runs.iter().enumerate() {
            let mut case = Case::new(format!("{place}: run {} as {dtype}", number + 1), Run::read(&graph, clauses)?)?;
            (case.tolerance, case.is_well_conditioned) = (expectations.tolerance, true);
            cases.push(case);
        }
    }
    Ok(cases)
}
