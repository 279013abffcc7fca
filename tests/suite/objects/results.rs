//! The file tests and the random graphs as objects, for this machine and for aarch64.

use fuselift::FeatureSet;

use super::batch::Batch;
use super::platform::Platform;
use crate::exported::{Case, cases};
use crate::files::expectations::Run;
use crate::files::functions_to_export;
use crate::random::{generate, seeds};
use crate::support::{catching, within};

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
        within(&name, catching(|| batch.add(vec![Case::new(name.clone(), run, FeatureSet::host())?]))).unwrap();
    }
    batch.check();
}

fn check_files(platform: Platform) {
    let mut batch = Batch::new(platform);
    for (place, text) in functions_to_export() {
        within(&place, catching(|| batch.add(cases(&place, &text, FeatureSet::host())?))).unwrap();
    }
    batch.check();
}
