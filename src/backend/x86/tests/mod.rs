//! What the code looks like. What it computes is the conformance suite's business.

#[cfg(target_arch = "x86_64")]
mod conventions;
mod encoding;
mod quality;

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Instruction};

use super::{capabilities, compile};
use crate::backend::MachineCode;
use crate::loops::Function;
use crate::target::{Capabilities, FeatureSet};

pub fn offered(features: FeatureSet) -> Capabilities {
    capabilities(features).unwrap()
}

/// Also checks, on any CPU, that each instruction is valid and within the feature set.
pub fn compile_and_decode(function: &Function, features: FeatureSet) -> Result<MachineCode, String> {
    let code = compile(function, features)?;
    match decode(&code).iter().find(|instruction| !is_within(instruction, features)) {
        Some(stray) => Err(format!("{:?} at {:#x} is not in {features}", stray.code(), stray.ip())),
        None => Ok(code),
    }
}

fn decode(code: &MachineCode) -> Vec<Instruction> {
    Decoder::new(64, &code.bytes[..code.instruction_bytes], DecoderOptions::NONE).into_iter().collect()
}

fn is_within(instruction: &Instruction, features: FeatureSet) -> bool {
    use CpuidFeature::*;
    let is_offered = |feature: &CpuidFeature| match feature {
        INTEL8086 | INTEL186 | INTEL386 | X64 | CMOV | MULTIBYTENOP | SSE | AVX | AVX2 | FMA | F16C => true,
        AVX512F | AVX512BW | AVX512DQ | AVX512VL => features.includes(FeatureSet::Avx512),
        AVX_VNNI => features == FeatureSet::Avx2Vnni,
        AVX512_VNNI => features == FeatureSet::Avx512Vnni,
        _ => false,
    };
    !instruction.is_invalid() && instruction.cpuid_features().iter().all(is_offered)
}

#[test]
fn other_feature_sets_are_refused() {
    for features in [FeatureSet::Sse42, FeatureSet::Neon] {
        assert_eq!(capabilities(features), None);
        assert!(compile(&Function::default(), features).unwrap_err().contains(features.name()));
    }
}
