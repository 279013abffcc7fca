//! What a caller can choose about code that is made ahead of time.

use fuselift_ir::{Graph, Result};

use super::Coverage;
use crate::backend::Emitter;
use crate::compile::plan::bound_symbols;
use crate::compile::{Backend, CompileOptions};
use crate::runtime::invalid;
use crate::target::FeatureSet;

/// Options for code that is written to a file and runs without the compiler.
#[derive(Clone, Debug)]
#[must_use]
pub struct ExportOptions {
    pub(crate) name: String,
    pub(crate) compile: CompileOptions,
    feature_sets: Vec<FeatureSet>,
    pub(crate) coverage: Coverage,
}

impl ExportOptions {
    /// Exact numerics, with code for every feature set of this CPU's architecture.
    pub fn new() -> ExportOptions {
        ExportOptions {
            name: "module".into(),
            compile: CompileOptions::new(),
            feature_sets: Vec::new(),
            coverage: Coverage::default(),
        }
    }

    /// What the functions are called together. The default is `module`.
    pub fn name(self, name: &str) -> ExportOptions {
        ExportOptions { name: name.into(), ..self }
    }

    /// The back end, fusion, vectors and numerics. The other options have no effect on a file.
    pub fn compile_options(self, compile: CompileOptions) -> ExportOptions {
        ExportOptions { compile, ..self }
    }

    /// Adds code for a feature set, which this CPU need not have. Once one is named, only those are made.
    pub fn target(mut self, features: FeatureSet) -> ExportOptions {
        self.feature_sets.push(features);
        self
    }

    /// Adds a call that gets the very code that it would get on demand, by the sizes of its symbolic
    /// dimensions. Common sizes have such code anyway, and all sizes work.
    pub fn example(mut self, sizes: &[(&str, i64)]) -> ExportOptions {
        self.coverage.examples.push(sizes.iter().map(|&(name, size)| (name.to_owned(), size)).collect());
        self
    }

    /// The most variants that a kernel gets for common sizes, beyond those of the examples. Fewer
    /// make a smaller file, in which more sizes run below full speed. The default is 32.
    pub fn variants(mut self, most: usize) -> ExportOptions {
        self.coverage.most_variants = most;
        self
    }

    pub(crate) fn names_targets(&self) -> bool {
        !self.feature_sets.is_empty()
    }

    /// Each once, in the order of [`FeatureSet::ALL`].
    pub(crate) fn feature_sets(&self) -> Vec<FeatureSet> {
        let is_wanted = |set: &FeatureSet| match self.feature_sets.is_empty() {
            true => set.includes(FeatureSet::BASELINE),
            false => self.feature_sets.contains(set),
        };
        FeatureSet::ALL.iter().copied().filter(is_wanted).collect()
    }

    /// The x86 back end leaves to Cranelift the feature sets that were not asked for by name.
    pub(crate) fn emitter(&self, features: FeatureSet) -> Result<Emitter> {
        match self.compile.backend {
            Backend::Interpreter => Err(invalid("the interpreter makes no code to write to a file".into())),
            Backend::X86 if self.feature_sets.is_empty() => Ok(Emitter::wide(features).unwrap_or(Emitter::Cranelift)),
            _ => self.compile.emitter(features),
        }
    }

    /// An error unless the functions have distinct names, and each dimension of an example is in one of them.
    pub(crate) fn check(&self, functions: &[Graph]) -> Result<()> {
        if functions.is_empty() {
            return Err(invalid("there is no function to compile".into()));
        }
        let signatures = || functions.iter().map(Graph::signature);
        for (position, signature) in signatures().enumerate() {
            if signatures().take(position).any(|earlier| earlier.name == signature.name) {
                return Err(invalid(format!("two functions are called `{}`", signature.name)));
            }
        }
        let mut names: Vec<&str> =
            signatures().flat_map(bound_symbols).filter_map(|(symbol, ..)| symbol.name()).collect();
        names.sort_unstable();
        names.dedup();
        match self.coverage.examples.iter().flatten().find(|(name, _)| !names.contains(&&**name)) {
            Some((name, _)) if names.is_empty() => {
                Err(invalid(format!("there is no dimension `{name}`, nor any other")))
            }
            Some((name, _)) => Err(invalid(format!("there is no dimension `{name}`, only {}", names.join(", ")))),
            None => Ok(()),
        }
    }
}

impl Default for ExportOptions {
    fn default() -> ExportOptions {
        ExportOptions::new()
    }
}
