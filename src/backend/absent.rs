//! Stands in for Cranelift and the disassembler when fuselift itself runs as WebAssembly. Machine code
//! could not be loaded there, so neither is a dependency.

use super::{MachineCode, Spans};
use crate::loops::{Function, Site};
use crate::target::{Capabilities, FeatureSet};

const ABSENT: &str = "a build for WebAssembly makes no machine code";

pub fn capabilities(features: FeatureSet) -> Capabilities {
    Capabilities::of_128_bits(features)
}

pub fn compile(_: &Function, _: FeatureSet) -> Result<MachineCode, String> {
    Err(ABSENT.into())
}

pub fn compile_with_spans(_: &Function, _: FeatureSet) -> Result<(MachineCode, Spans), String> {
    Err(ABSENT.into())
}

pub fn clif_lines(_: &Function, _: FeatureSet) -> Result<Vec<(Option<Site>, String)>, String> {
    Err(ABSENT.into())
}

pub fn assembly_lines(_: &MachineCode, _: FeatureSet) -> Vec<(Option<usize>, String)> {
    vec![(None, ABSENT.into())]
}
