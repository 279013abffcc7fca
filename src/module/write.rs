//! Compiles functions into a module.

use std::path::Path;

use fuselift_ir::{Error, ErrorKind, Graph, Literal, Result};
use rustc_hash::FxHashMap;

use super::Module;
use super::code::{Table, Target};
use super::container::{self, ALIGNMENT, HEADER_BYTES};
use super::wire::Writer;
use crate::compile::ahead::Ahead;
use crate::compile::{ExportOptions, internal};
use crate::loops::Op;
use crate::runtime::Executable;
use crate::target::FeatureSet;

impl Module {
    /// Compiles functions into the bytes of a module. The same functions and options give the same bytes.
    pub fn serialize(functions: &[Graph], options: &ExportOptions) -> Result<Vec<u8>> {
        with_pieces(&compile(functions, options)?, |pieces| {
            let (mut bytes, length) = (Vec::new(), pieces.iter().map(|piece| piece.len()).sum());
            let exhausted = |_| Error::new(ErrorKind::OverLimit, format!("no memory for a module of {length} bytes"));
            bytes.try_reserve_exact(length).map_err(exhausted)?;
            pieces.iter().for_each(|piece| bytes.extend_from_slice(piece));
            Ok(bytes)
        })
    }

    /// As [`serialize`](Self::serialize), into a file, which appears whole or not at all.
    pub fn save(functions: &[Graph], options: &ExportOptions, path: impl AsRef<Path>) -> Result<()> {
        with_pieces(&compile(functions, options)?, |pieces| crate::files::replace(&[(path.as_ref(), pieces)]))
    }
}

impl Executable {
    /// The bytes of a [`Module`] that has this function, with its numerics, for every CPU of this
    /// architecture. [`Module::serialize`] has more choices.
    pub fn serialize(&self) -> Result<Vec<u8>> {
        let (graph, options) = self.recipe()?;
        Module::serialize(std::slice::from_ref(graph), &ExportOptions::new().compile_options(options.clone()))
    }
}

fn compile(functions: &[Graph], options: &ExportOptions) -> Result<Writer> {
    options.check(functions)?;
    let ahead = |graph| Ahead::new(graph, &options.compile, &options.coverage);
    let functions: Vec<Ahead> = functions.iter().map(ahead).collect::<Result<_>>()?;
    let (mut writer, mut targets, mut has_dot_pairs) = (Writer::default(), Vec::new(), false);
    for features in options.feature_sets() {
        // VNNI changes only that op, and the sets without it come first.
        if has_dot_pairs || options.names_targets() || !features.features().any(|name| name.ends_with("vnni")) {
            targets.push(target(&functions, features, options, &mut has_dot_pairs)?);
        }
    }
    let plans = Vec::from_iter(functions.into_iter().map(|function| function.plan));
    writer.put(&options.name).put(&plans).put(&targets);
    Ok(writer)
}

fn target(
    functions: &[Ahead],
    features: FeatureSet,
    options: &ExportOptions,
    has_dot_pairs: &mut bool,
) -> Result<Target> {
    let emitter = options.emitter(features)?;
    let (mut code, mut starts, mut table) = (Vec::new(), FxHashMap::default(), Table::new());
    for function in functions {
        let mut kernels = Vec::new();
        for kernel in function.variants(emitter.capabilities(features)) {
            let (kernel, mut own_starts) = (kernel?, Vec::new());
            for function in kernel.functions {
                let start = match starts.get(&function) {
                    Some(&start) => start,
                    None => append(&mut code, &emitter.compile(&function, features).map_err(internal)?.bytes),
                };
                *has_dot_pairs |= function.values.iter().any(|value| matches!(value.op, Op::DotPairs(..)));
                starts.insert(function, start);
                own_starts.push(start);
            }
            let variants = kernel.variants.into_iter();
            kernels.push(variants.map(|(variant, function)| (variant, function.map(|at| own_starts[at]))).collect());
        }
        table.push(kernels);
    }
    let mut writer = Writer::default();
    writer.put(&table);
    Ok(Target {
        name: features.name().into(),
        needs: features.features().map(String::from).collect(),
        table: Literal::from_storage(writer.structure),
        code: Literal::from_storage(code),
    })
}

/// Returns where the kernel starts.
fn append(code: &mut Vec<u8>, kernel: &[u8]) -> usize {
    code.resize(code.len().next_multiple_of(ALIGNMENT), 0);
    code.extend(kernel);
    code.len() - kernel.len()
}

/// The file, as pieces that leave the weights where they are.
pub(super) fn with_pieces<T>(writer: &Writer, then: impl FnOnce(&[&[u8]]) -> T) -> T {
    let data_start = container::data_start(writer.structure.len());
    let (mut pieces, mut end) = (vec![&writer.structure[..]], HEADER_BYTES + writer.structure.len());
    for (start, piece) in &writer.data {
        pieces.extend([&[0; ALIGNMENT][..data_start + start - end], piece.bytes()]);
        end = data_start + start + piece.bytes().len();
    }
    let header = container::header(writer.structure.len(), &pieces);
    then(&[&[&header[..]], &pieces[..]].concat())
}
