//! What a caller can choose about a compile.

use fuselift_ir::{Error, ErrorKind, Result};

use crate::backend::Emitter;
use crate::cache::KernelCache;
use crate::target::FeatureSet;

/// What computes a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// [`X86`](Self::X86) where the feature set has AVX2, and else [`Cranelift`](Self::Cranelift).
    #[default]
    Auto,
    /// Cranelift, with vectors of 128 bits, on any feature set.
    Cranelift,
    /// Our own emitter of AVX2 and AVX-512. It needs the cargo feature `x86`.
    X86,
    /// The reference interpreter: slow, op by op, with the standard library's maths.
    Interpreter,
}

/// Options for [`Executable::compile`](crate::Executable::compile).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct CompileOptions {
    pub(super) backend: Backend,
    pub(crate) features: Option<FeatureSet>,
    pub(crate) threads: Option<usize>,
    pub(super) fuse: bool,
    pub(crate) fast_math: bool,
    pub(super) vectorize: bool,
    pub(crate) cache: Option<KernelCache>,
    /// Whether the plan's constants are left to be loaded and packed later, one at a time.
    pub(crate) defers_weights: bool,
}

impl CompileOptions {
    /// The fastest code that this CPU can run, on all its threads, with exact numerics.
    pub fn new() -> CompileOptions {
        CompileOptions {
            backend: Backend::Auto,
            features: None,
            threads: None,
            fuse: true,
            fast_math: false,
            vectorize: true,
            cache: None,
            defers_weights: false,
        }
    }

    /// Chooses the back end.
    pub fn backend(self, backend: Backend) -> CompileOptions {
        CompileOptions { backend, ..self }
    }

    /// Limits the code to a feature set, which this CPU must have.
    pub fn features(self, features: FeatureSet) -> CompileOptions {
        CompileOptions { features: Some(features), ..self }
    }

    /// The most threads that one call uses, the caller's included. 0 means all that the process
    /// or the device has, which is the default. No result depends on it.
    pub fn threads(self, threads: usize) -> CompileOptions {
        CompileOptions { threads: (threads > 0).then_some(threads), ..self }
    }

    /// With `false`, each op is a kernel of its own. Elementwise results keep their bits.
    pub fn fuse(self, fuse: bool) -> CompileOptions {
        CompileOptions { fuse, ..self }
    }

    /// With `true`, results may change in their last bits: products and sums contract to FMA,
    /// divisions become products, and f16 and bf16 intermediates stay in f32.
    pub fn fast_math(self, fast_math: bool) -> CompileOptions {
        CompileOptions { fast_math, ..self }
    }

    /// With `false`, kernels work on one element at a time: a baseline to compare with.
    pub fn vectorize(self, vectorize: bool) -> CompileOptions {
        CompileOptions { vectorize, ..self }
    }

    /// Keeps the kernels in this cache, in place of [`KernelCache::global`].
    pub fn cache(self, cache: KernelCache) -> CompileOptions {
        CompileOptions { cache: Some(cache), ..self }
    }

    pub(super) fn max_lanes(&self) -> usize {
        if self.vectorize { usize::MAX } else { 1 }
    }

    pub(super) fn target(&self) -> Result<(Emitter, FeatureSet)> {
        let features = self.features.unwrap_or_else(FeatureSet::host);
        features.check_available()?;
        Ok((self.emitter(features)?, features))
    }

    /// The back end for a feature set, which this CPU need not have.
    pub(crate) fn emitter(&self, features: FeatureSet) -> Result<Emitter> {
        let unsupported = |message: String| Err(Error::new(ErrorKind::Unsupported, message));
        match (self.backend, Emitter::wide(features)) {
            (Backend::Cranelift, _) | (Backend::Auto | Backend::Interpreter, None) => Ok(Emitter::Cranelift),
            (_, Some(wide)) => Ok(wide),
            _ if cfg!(feature = "x86") => {
                unsupported(format!("the x86 back end needs the feature set avx2 or avx512, not {features}"))
            }
            _ => unsupported("the x86 back end is not in this build: it needs the cargo feature `x86`".into()),
        }
    }
}

impl Default for CompileOptions {
    fn default() -> CompileOptions {
        CompileOptions::new()
    }
}
