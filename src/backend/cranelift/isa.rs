//! Cranelift's description of each feature set.

use std::error::Error;
use std::sync::OnceLock;

use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};

use crate::target::FeatureSet;

pub fn get(features: FeatureSet) -> Result<&'static dyn TargetIsa, String> {
    const COUNT: usize = FeatureSet::ALL.len();
    static BUILT: [OnceLock<Result<OwnedTargetIsa, String>>; COUNT] = [const { OnceLock::new() }; COUNT];
    let built = BUILT[features as usize]
        .get_or_init(|| build(features).map_err(|error| format!("Cranelift cannot compile for {features}: {error}")));
    built.as_deref().map_err(String::clone)
}

fn build(features: FeatureSet) -> Result<OwnedTargetIsa, Box<dyn Error>> {
    const SSE42: &[&str] = &["has_sse3", "has_ssse3", "has_sse41", "has_sse42"];
    const AVX2: &[&str] = &["has_avx", "has_avx2", "has_fma", "has_bmi1", "has_bmi2"];
    const AVX512: &[&str] = &["has_avx512f", "has_avx512dq", "has_avx512vl"];
    let (architecture, extensions): (_, &[&[&str]]) = match features {
        FeatureSet::Sse42 => ("x86_64", &[SSE42]),
        FeatureSet::Avx2 | FeatureSet::Avx2Vnni => ("x86_64", &[SSE42, AVX2]),
        FeatureSet::Avx512 | FeatureSet::Avx512Vnni => ("x86_64", &[SSE42, AVX2, AVX512]),
        FeatureSet::Neon => ("aarch64", &[]),
    };
    let mut target = isa::lookup_by_name(architecture)?;
    for extension in extensions.iter().copied().flatten() {
        target.enable(extension)?;
    }

    let mut shared = settings::builder();
    shared.set("opt_level", "none")?;
    shared.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" })?;
    shared.set("unwind_info", "false")?;
    // A large frame must touch each page on its way down, and without calling a helper.
    shared.set("enable_probestack", "true")?;
    shared.set("probestack_strategy", "inline")?;
    Ok(target.finish(settings::Flags::new(shared))?)
}
