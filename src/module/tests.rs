//! Files that fuselift would not write, with right checksums. None of their code runs.

use fuselift_ir::{ErrorKind, Literal, Result, parse};

use super::code::Target;
use super::container::{self, Container, HEADER_BYTES};
use super::wire::{Reader, Writer};
use super::{Module, write};
use crate::runtime::plan::Plan;
use crate::{ExportOptions, FeatureSet};

/// It has every kind of step.
const TEXT: &str = include_str!("../../tests/modules/version1.fl");

fn bytes() -> Vec<u8> {
    let options = ExportOptions::new().target(FeatureSet::BASELINE).variants(0);
    Module::serialize(parse(TEXT).unwrap().functions(), &options).unwrap()
}

fn load(bytes: Vec<u8>) -> Result<Module> {
    // SAFETY: no test calls what it has loaded.
    unsafe { Module::from_bytes(bytes) }
}

fn with_targets(change: impl FnOnce(&mut Vec<Target>)) -> Result<Module> {
    let container = Container::new(Literal::from_storage(bytes()))?;
    let (name, (plans, mut targets)): (String, (Vec<Plan>, _)) =
        Reader::new(container.structure(), container.data()).read()?;
    change(&mut targets);
    let mut writer = Writer::default();
    writer.put(&name).put(&plans).put(&targets);
    load(write::with_pieces(&writer, |pieces| pieces.concat()))
}

fn sealed(structure_bytes: usize, body: &[u8]) -> Vec<u8> {
    [&container::header(structure_bytes, &[body]), body].concat()
}

#[test]
fn what_is_read_is_written_back_the_same() {
    assert_eq!(with_targets(|_| {}).unwrap().0.container.structure(), load(bytes()).unwrap().0.container.structure());
}

#[test]
fn a_target_of_a_later_release_is_passed_over() {
    let later = |targets: &mut Vec<Target>| {
        let unreadable = Literal::from_storage(vec![0xff; 9]);
        targets.push(Target { name: "avx9000".into(), needs: Vec::new(), table: unreadable.clone(), code: unreadable });
    };
    let module = with_targets(later).unwrap();
    assert_eq!((module.features(), &*module.targets()[1]), (FeatureSet::BASELINE, "avx9000"));
}

#[test]
fn a_target_that_needs_an_unknown_feature_is_refused() {
    let error = with_targets(|targets| targets[0].needs.push("telepathy".into())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().contains("no code for this CPU"), "{error}");
}

#[test]
fn any_structure_loads_or_is_refused() {
    let original = bytes();
    let container = Container::new(Literal::from_storage(original.clone())).unwrap();
    let (_, (_, targets)): (String, (Vec<Plan>, Vec<Target>)) =
        Reader::new(container.structure(), container.data()).read().unwrap();
    let table = targets[0].table.bytes();
    let table_start = original[HEADER_BYTES..].windows(table.len()).position(|bytes| bytes == table).unwrap();
    let (structure_bytes, mut random, mut refused) = (container.structure().len(), fastrand::Rng::with_seed(1), 0);
    const TRIALS: usize = 2000;
    for trial in 0..TRIALS {
        let mut body = original[HEADER_BYTES..].to_vec();
        let range = if trial % 2 == 0 { 0..structure_bytes } else { table_start..table_start + table.len() };
        for _ in 0..random.usize(1..4) {
            let at = random.usize(range.clone());
            match random.u8(..3) {
                0 => body[at] = random.u8(..),
                1 => body[at] = body[at].wrapping_add(1),
                _ => body[at..at + random.usize(1..10)].fill(0xff),
            }
        }
        if let Err(error) = load(sealed(structure_bytes, &body)) {
            assert!(["damaged", "no code for"].iter().any(|cause| error.message().contains(cause)), "{error}");
            refused += 1;
        }
    }
    // A changed constant or name is still a module.
    assert!((TRIALS / 2..TRIALS).contains(&refused), "{refused}");
}

#[test]
fn endless_nesting_and_huge_counts_are_refused() {
    // No name, one function, and its first input, whose first size is a quotient of a quotient of...
    let input = b"\0\x01\0\x01\0\x03f32\x01";
    let nested = [&input[..], &b"\0\x01\x02\x01\x01".repeat(100_000)].concat();
    let huge = b"\0\xff\xff\xff\xff\xff\xff\xff\xff\x7f".to_vec();
    for (structure, cause) in [(nested, "nesting"), (huge, "length of a list")] {
        let error = load(sealed(structure.len(), &structure)).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}
