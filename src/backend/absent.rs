//! Stands in for Cranelift and the disassembler when fuselift itself runs as WebAssembly. Machine code
//! could not be loaded there, so neither is a dependency.

use super::MachineCode;
use crate::loops::Function;
use crate::target::{Capabilities, FeatureSet};

const ABSENT: &str = "a build for WebAssembly makes no machine code";

pub fn capabilities(features: FeatureSet) -> Capabilities {
    Capabilities::of_128_bits(features)
}

pub fn compile(_: &Function, _: FeatureSet) -> Result<MachineCode, String> {
    Err(ABSENT.into())
}

pub fn clif_text(_: &Function, _: FeatureSet) -> Result<String, String> {
    Err(ABSENT.into())
}

pub fn disassemble(_: &MachineCode, _: FeatureSet) -> String {
    ABSENT.into()
}
