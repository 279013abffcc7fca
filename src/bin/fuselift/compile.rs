//! Writing a model's code to a file, for use without the compiler.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use fuselift::{ExportOptions, FeatureSet, Module, ObjectFile, ObjectFormat, WasmModule, WasmOptions};

use crate::arguments::{Compilation, Source, named_size};
use crate::terminal::doing;
use crate::{Result, model, outputs};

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
    #[arg(long = "target", value_name = "TARGET", value_parser = target)]
    targets: Vec<Target>,
    /// Of the targets' feature sets, only this one; repeat for more
    #[arg(long, value_name = "SET", value_parser = feature_sets)]
    features: Vec<std::vec::Vec<FeatureSet>>,
    /// What the functions are called together [default: module; for an object, the name of its file]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Be at full speed where the dimension NAME has this size, too; repeat for more dimensions and sizes
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = named_size)]
    dims: Vec<(String, i64)>,
    /// The most variants of a kernel for common sizes; fewer make a smaller file [default: 32]
    #[arg(long, value_name = "N")]
    variants: Option<usize>,
    /// For WebAssembly: write the weights to FILE.data, and not into the module
    #[arg(long)]
    weights_beside: bool,
    /// For WebAssembly: use relaxed SIMD's fused multiply-add
    #[arg(long)]
    relaxed_simd: bool,
    #[command(flatten)]
    compilation: Compilation,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// A .flm file, for the runtime
    Module,
    /// An object file, and beside it a C header; they need no library
    Object,
    /// A WebAssembly module with no imports
    Wasm,
}

#[derive(Clone)]
struct Target {
    sets: Vec<FeatureSet>,
    /// That of a triple's system.
    format: Option<ObjectFormat>,
}

pub fn write(export: &Export) -> Result<()> {
    export.check_file()?;
    let wasm = export.wasm_options()?;
    doing("loading");
    let (functions, options) = (model::functions(&export.source)?, export.options()?);
    doing("compiling");
    match export.emit {
        Emit::Module => Ok(Module::save(&functions, &options, &export.file)?),
        Emit::Object => Ok(ObjectFile::compile(&functions, &options, export.format()?)?.save(&export.file)?),
        Emit::Wasm => Ok(WasmModule::compile(&functions, &options, &wasm)?.save(&export.file)?),
    }
}

impl Export {
    /// A name that promises another kind of file would only fail where the file is used.
    fn check_file(&self) -> Result<()> {
        let emit = match (model::extension(&self.file).as_deref(), self.emit) {
            (Some("flm"), Emit::Object | Emit::Wasm) => "module",
            (Some("o" | "obj"), Emit::Module | Emit::Wasm) => "object",
            (Some("wasm"), Emit::Module | Emit::Object) => "wasm",
            _ => return outputs::check_path(&self.source.files(), "-o", &self.file),
        };
        Err(format!("to write {}, give --emit {emit}", self.file.display()).into())
    }

    fn options(&self) -> Result<ExportOptions> {
        let mut options = ExportOptions::new().compile_options(self.compilation.options());
        let stem = self.file.file_stem().filter(|_| matches!(self.emit, Emit::Object));
        let name = self.name.clone().or(stem.map(|stem| stem.to_string_lossy().into()));
        options = name.iter().fold(options, |options, name| options.name(name));
        options = self.variants.into_iter().fold(options, ExportOptions::variants);
        options = self.feature_sets()?.into_iter().fold(options, ExportOptions::target);
        Ok(combinations(&self.dims).iter().fold(options, |options, sizes| options.example(sizes)))
    }

    fn wasm_options(&self) -> Result<WasmOptions> {
        if !matches!(self.emit, Emit::Wasm) && (self.weights_beside || self.relaxed_simd) {
            return Err("--weights-beside and --relaxed-simd need --emit wasm".into());
        }
        Ok(WasmOptions::new().weights_beside(self.weights_beside).relaxed_simd(self.relaxed_simd))
    }

    fn feature_sets(&self) -> Result<Vec<FeatureSet>> {
        let (all, kept) =
            (Vec::from_iter(self.targets.iter().flat_map(|target| target.sets.clone())), self.features.concat());
        match kept.iter().find(|set| !all.is_empty() && !all.contains(set)) {
            Some(set) => Err(format!("no --target has the feature set {set}").into()),
            None => Ok(if kept.is_empty() { all } else { kept }),
        }
    }

    fn format(&self) -> Result<ObjectFormat> {
        let mut formats = self.targets.iter().filter_map(|target| target.format);
        let first = formats.next().unwrap_or(ObjectFormat::HOST);
        if formats.all(|other| other == first) { Ok(first) } else { Err("an object file is for one system".into()) }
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

fn target(text: &str) -> std::result::Result<Target, String> {
    let parts = Vec::from_iter(text.split('-').skip(1));
    let has = |systems: &[&str]| parts.iter().any(|part| systems.iter().any(|system| part.starts_with(system)));
    let format = match () {
        () if has(&["apple", "darwin", "macos"]) => Some(ObjectFormat::MachO),
        () if has(&["windows", "mingw"]) => Some(ObjectFormat::Coff),
        () if parts.len() > 1 || has(&["linux", "none", "elf"]) => Some(ObjectFormat::Elf),
        () => None,
    };
    Ok(Target { sets: feature_sets(text)?, format })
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
