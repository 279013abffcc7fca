//! Writing a model's code to a file, for use without the compiler.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use fuselift::{ExportOptions, FeatureSet, Module};

use crate::arguments::{Compilation, Source, named_size};
use crate::{Result, model};

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    source: Source,
    /// The file to write
    #[arg(short = 'o', value_name = "FILE")]
    file: PathBuf,
    /// What kind of file
    #[arg(long, default_value = "module")]
    emit: Emit,
    /// A feature set, an architecture or a triple; repeat for more [default: this CPU's architecture]
    #[arg(long = "target", value_name = "TARGET", value_parser = feature_sets)]
    targets: Vec<std::vec::Vec<FeatureSet>>,
    /// What the functions are called together [default: module]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Be at full speed where the dimension NAME has this size, too; repeat for more dimensions and sizes
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = named_size)]
    dims: Vec<(String, i64)>,
    /// The most variants of a kernel for common sizes; fewer make a smaller file [default: 16]
    #[arg(long, value_name = "N")]
    variants: Option<usize>,
    #[command(flatten)]
    compilation: Compilation,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// A .flm file, for the runtime
    Module,
}

pub fn write(export: &Export) -> Result<()> {
    let (functions, options) = (model::functions(&export.source)?, export.options());
    match export.emit {
        Emit::Module => Ok(Module::save(&functions, &options, &export.file)?),
    }
}

impl Export {
    fn options(&self) -> ExportOptions {
        let mut options = ExportOptions::new().compile_options(self.compilation.options());
        options = self.name.iter().fold(options, |options, name| options.name(name));
        options = self.variants.into_iter().fold(options, ExportOptions::variants);
        options = self.targets.iter().flatten().copied().fold(options, ExportOptions::target);
        combinations(&self.dims).iter().fold(options, |options, sizes| options.example(sizes))
    }
}

/// Every way to give each named dimension one of its sizes.
fn combinations(dims: &[(String, i64)]) -> Vec<Vec<(&str, i64)>> {
    let mut all: Vec<Vec<(&str, i64)>> = Vec::from_iter(dims.first().map(|_| Vec::new()));
    for (name, _) in dims {
        if all[0].iter().all(|(done, _)| done != name) {
            let sizes = dims.iter().filter(|(own, _)| own == name);
            let extended =
                |(_, size): &(_, i64)| Vec::from_iter(all.iter().map(|rest| [rest, &[(&**name, *size)][..]].concat()));
            all = sizes.flat_map(extended).collect();
        }
    }
    all
}

/// Of a triple, only the architecture counts here.
fn feature_sets(target: &str) -> std::result::Result<Vec<FeatureSet>, String> {
    let of_architecture =
        |name: &str| FeatureSet::ALL.iter().copied().filter(|set| set.architecture() == name).collect();
    let sets: Vec<FeatureSet> = match (target, target.split('-').next().unwrap_or_default()) {
        ("host", _) => vec![FeatureSet::host()],
        ("baseline", _) => vec![FeatureSet::BASELINE],
        _ if let Some(set) = FeatureSet::from_name(target) => vec![set],
        (_, "arm64") => of_architecture("aarch64"),
        ("x86-64", _) => of_architecture("x86_64"),
        (_, architecture) => of_architecture(architecture),
    };
    let names: Vec<&str> = FeatureSet::ALL.iter().map(|set| set.name()).collect();
    match sets.is_empty() {
        true => {
            Err(format!("expected host, baseline, {}, x86_64, aarch64, or a triple of those two", names.join(", ")))
        }
        false => Ok(sets),
    }
}
