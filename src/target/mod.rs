//! The machines that code is made for, as plain data, and what the host can run.

use std::fmt;

use fuselift_ir::{Error, ErrorKind, Result};

/// In bytes, on every target.
pub const CACHE_LINE: usize = 64;

/// An instruction set, with the extensions that code may use.
///
/// Devices with equal feature sets share their compiled kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FeatureSet {
    /// x86-64 with SSE4.2.
    Sse42,
    /// x86-64 with AVX2, FMA, F16C, BMI1 and BMI2.
    Avx2,
    /// [`Avx2`](Self::Avx2) and AVX-VNNI, for products of small integers.
    Avx2Vnni,
    /// [`Avx2`](Self::Avx2) and AVX-512 F, BW, DQ and VL.
    Avx512,
    /// [`Avx512`](Self::Avx512) and AVX-512 VNNI.
    Avx512Vnni,
    /// aarch64 with NEON.
    Neon,
}

impl FeatureSet {
    /// Every feature set; within one architecture, from the least to the most capable.
    pub const ALL: &[FeatureSet] =
        &[Self::Sse42, Self::Avx2, Self::Avx2Vnni, Self::Avx512, Self::Avx512Vnni, Self::Neon];

    /// The least that every CPU of the host's architecture is taken to have.
    pub const BASELINE: FeatureSet = if cfg!(target_arch = "aarch64") { Self::Neon } else { Self::Sse42 };

    /// The most capable set that this CPU has.
    pub fn host() -> FeatureSet {
        Self::ALL.iter().copied().rfind(|set| set.is_available()).unwrap_or(Self::BASELINE)
    }

    /// Whether this CPU can run code for it.
    pub fn is_available(self) -> bool {
        self.missing_on_host().is_empty()
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sse42 => "sse4.2",
            Self::Avx2 => "avx2",
            Self::Avx2Vnni => "avx2-vnni",
            Self::Avx512 => "avx512",
            Self::Avx512Vnni => "avx512-vnni",
            Self::Neon => "neon",
        }
    }

    /// The one with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<FeatureSet> {
        Self::ALL.iter().copied().find(|set| set.name() == name)
    }

    /// `x86_64` or `aarch64`.
    pub fn architecture(self) -> &'static str {
        if self.includes(Self::Neon) { "aarch64" } else { "x86_64" }
    }

    /// Whether it multiplies and adds with one rounding. Sets that do all give the same bits.
    pub fn has_fma(self) -> bool {
        self != Self::Sse42
    }

    /// Whether a CPU with this set can run code for `other`.
    pub(crate) fn includes(self, other: FeatureSet) -> bool {
        other.features().all(|needed| self.features().any(|own| own == needed))
    }

    /// Whether a device of this CPU that is limited to this set runs code for `other`. The best set is no
    /// limit, and does not include all others: AVX-512's VNNI is not AVX2's.
    pub(crate) fn admits(self, other: FeatureSet) -> bool {
        self.includes(other) || self == FeatureSet::host() && other.is_available()
    }

    /// An error unless this CPU can run code for it.
    pub(crate) fn check_available(self) -> Result<()> {
        match self.missing_on_host().join(", ") {
            missing if missing.is_empty() => Ok(()),
            missing => Err(Error::new(
                ErrorKind::Unsupported,
                format!("this CPU cannot run the feature set {self}: it lacks {missing}"),
            )),
        }
    }

    /// The features that it needs and this CPU lacks.
    fn missing_on_host(self) -> Vec<&'static str> {
        self.features().filter(|feature| !host_has(feature)).collect()
    }

    /// The extensions that it needs, by Rust's names for them.
    pub(crate) fn features(self) -> impl Iterator<Item = &'static str> {
        const AVX2: &[&str] = &["sse4.2", "avx2", "fma", "f16c", "bmi1", "bmi2"];
        const AVX512: &[&str] = &["avx512f", "avx512bw", "avx512dq", "avx512vl"];
        let groups: &[&[&str]] = match self {
            Self::Sse42 => &[&["sse4.2"]],
            Self::Avx2 => &[AVX2],
            Self::Avx2Vnni => &[AVX2, &["avxvnni"]],
            Self::Avx512 => &[AVX2, AVX512],
            Self::Avx512Vnni => &[AVX2, AVX512, &["avx512vnni"]],
            Self::Neon => &[&["neon"]],
        };
        groups.iter().copied().flatten().copied()
    }
}

impl fmt::Display for FeatureSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) fn host_has(feature: &str) -> bool {
    macro_rules! detect {
        ($($name:tt)*) => {
            match feature {
                $($name => is_x86_feature_detected!($name),)*
                _ => false,
            }
        };
    }
    detect!("sse4.2" "avx2" "fma" "f16c" "bmi1" "bmi2" "avx512f" "avx512bw" "avx512dq" "avx512vl" "avxvnni" "avx512vnni")
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn host_has(feature: &str) -> bool {
    cfg!(target_arch = "aarch64") && feature == "neon"
}

/// What a back end offers on a feature set: all that the passes before it may know of either.
#[cfg(feature = "compiler")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Capabilities {
    /// The size of a vector register: 16, 32 or 64.
    pub vector_bytes: usize,
    pub vector_registers: usize,
    pub fma: bool,
    /// Whether f16 converts to and from f32 in one instruction.
    pub half_conversion: bool,
    /// Whether stores can bypass the cache.
    pub streaming_stores: bool,
    /// Whether instructions stay in their order. A WebAssembly engine may move all the loads of a
    /// loop's body to its start, where each needs a register of its own.
    pub keeps_order: bool,
}

#[cfg(feature = "compiler")]
impl Capabilities {
    /// What every target has.
    pub const PLAIN: Capabilities = Capabilities {
        vector_bytes: 16,
        vector_registers: 16,
        fma: false,
        half_conversion: false,
        streaming_stores: false,
        keeps_order: true,
    };

    /// With none of the extensions for wider vectors.
    pub fn of_128_bits(features: FeatureSet) -> Capabilities {
        let vector_registers = if features == FeatureSet::Neon { 32 } else { 16 };
        Capabilities { vector_registers, fma: features.has_fma(), ..Capabilities::PLAIN }
    }
}
