//! Standalone WebAssembly modules: a standalone unit, with an allocator and exports that check what they are given.

mod calls;
mod description;
mod exports;
mod heap;
mod image;
mod tensors;
mod weights;

use std::fmt;
use std::path::Path;

use fuselift_ir::{Error, ErrorKind, Graph, Literal, Result};

use crate::backend::wasm::{Code, capabilities};
use crate::compile::ExportOptions;
use crate::compile::ahead::{Ahead, Coverage};
use crate::loops::Function;
use crate::runtime::invalid;
use crate::standalone::{self, Member, Runner};
use image::Image;
use weights::Weights;

/// Engines for JavaScript load no module of more than 1 GiB, and the code needs some of that.
const MOST_WEIGHT_BYTES_INSIDE: u64 = 1_000_000_000;

/// A WebAssembly module with the kernels, the plan and the weights. It has no imports, and needs SIMD128.
///
/// ```
/// use fuselift::{ExportOptions, WasmModule, WasmOptions, parse};
///
/// let module = parse("func mul(a: f32[n], b: f32[n]) -> (c) { c = a * b }")?;
/// let wasm = WasmModule::compile(module.functions(), &ExportOptions::new(), &WasmOptions::new())?;
/// assert!(wasm.bytes().starts_with(b"\0asm"));
/// # Ok::<(), fuselift::Error>(())
/// ```
pub struct WasmModule {
    bytes: Vec<u8>,
    /// Unless they are inside.
    weights: Option<Weights>,
}

/// What only a [`WasmModule`] can choose.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WasmOptions {
    relaxed_simd: bool,
    weights_beside: bool,
    defers_weights: bool,
}

impl WasmOptions {
    /// Plain SIMD128, with the weights inside.
    pub fn new() -> WasmOptions {
        WasmOptions::default()
    }

    /// With `true`, the code uses relaxed SIMD's FMA. Its calls fail on an engine that does not fuse it.
    pub fn relaxed_simd(self, relaxed_simd: bool) -> WasmOptions {
        WasmOptions { relaxed_simd, ..self }
    }

    /// With `true`, the weights are a file of their own, which the host copies into the module's memory.
    pub fn weights_beside(self, weights_beside: bool) -> WasmOptions {
        WasmOptions { weights_beside, ..self }
    }

    /// For the npm package's compiler, whose memory cannot hold all weights. They are beside the module,
    /// which has no checksum of them, and each is read and packed only when it is loaded. Take them from
    /// `placed_weights`: `weights` would keep them all, and cannot report a failed read.
    #[doc(hidden)]
    pub fn defer_weights(self, defers_weights: bool) -> WasmOptions {
        WasmOptions { defers_weights, ..self }
    }

    fn has_weights_beside(&self) -> bool {
        self.weights_beside || self.defers_weights
    }
}

impl WasmModule {
    /// Compiles functions. The options must name no feature set, and their back end does not count.
    /// The same functions and options give the same bytes.
    pub fn compile(functions: &[Graph], options: &ExportOptions, wasm: &WasmOptions) -> Result<WasmModule> {
        options.check(functions)?;
        if options.names_targets() {
            return Err(invalid(format!("WebAssembly has no feature set {}", options.feature_sets()[0])));
        }
        let coverage = Coverage { dense_only: true, ..options.coverage.clone() };
        let mut compile = options.compile.clone();
        compile.defers_weights = wasm.defers_weights;
        let ahead = |graph| Ahead::new(graph, &compile, &coverage);
        let functions: Vec<Ahead> = functions.iter().map(ahead).collect::<Result<_>>()?;
        let mut unit = standalone::lower(&functions, &[capabilities(wasm.relaxed_simd)], Runner::Engine)?;
        check_weight_bytes(unit.weight_bytes, wasm)?;

        let weights = Weights::new(std::mem::take(&mut unit.weights), wasm.defers_weights);
        let image = Image::new(&unit, &weights, &options.name, wasm)?;
        let mut code = Code::new();
        for (number, member) in unit.functions.iter().enumerate() {
            match member {
                Member::Linked(function) => add(&mut code, &format!("plan{number}"), function)?,
                Member::Kernel(_, function) => add(&mut code, &format!("kernel{number}"), function)?,
                Member::Hook => code.add_hook("hooks"),
            };
        }
        exports::add(&mut code, &unit, &image, wasm)?;

        let mut data = vec![(image.tables as u32, vec![&image.bytes[..]])];
        data.extend((!wasm.has_weights_beside()).then(|| (image.weights as u32, weights.pieces().collect())));
        let bytes = code.finish(image.heap as u64, &data);
        Ok(WasmModule { bytes, weights: wasm.has_weights_beside().then_some(weights) })
    }

    /// The contents of the `.wasm` file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The contents of the file beside it, in consecutive pieces. There are none if the weights are inside.
    pub fn weights(&self) -> impl Iterator<Item = &[u8]> {
        self.weights.iter().flat_map(Weights::pieces)
    }

    /// The same as [`weights`](Self::weights), as tensors and their offsets, with zeros between them.
    /// [Loading](Literal::loaded) deferred ones in turn takes only the memory for one.
    #[doc(hidden)]
    pub fn placed_weights(&self) -> &[(u64, Literal)] {
        self.weights.as_ref().map_or(&[], |weights| &weights.placed)
    }

    /// Writes the module, and any weights beside it to the same path with `.data` added. Neither
    /// replaces a file before both are whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, beside) = (path.as_ref(), path.as_ref().with_added_extension("data"));
        match &self.weights {
            Some(weights) => {
                let weights = weights.loaded()?;
                crate::files::replace(&[(&beside, &Vec::from_iter(weights.pieces())), (path, &[&self.bytes])])
            }
            None => crate::files::replace(&[(path, &[&self.bytes])]),
        }
    }
}

fn check_weight_bytes(bytes: u64, options: &WasmOptions) -> Result<()> {
    match bytes {
        _ if bytes as i64 > heap::END => Err(over_memory(bytes as i64)),
        _ if bytes > MOST_WEIGHT_BYTES_INSIDE && !options.has_weights_beside() => {
            let cause = format!("{bytes} bytes of weights are over the limit of 1 GB inside a WebAssembly module");
            Err(Error::new(ErrorKind::OverLimit, cause + ": put them beside it"))
        }
        _ => Ok(()),
    }
}

fn over_memory(bytes: i64) -> Error {
    Error::new(ErrorKind::OverLimit, format!("{bytes} bytes of weights and tables are over the limit of wasm32's 4 GB"))
}

fn add(code: &mut Code, name: &str, function: &Function) -> Result<u32> {
    code.add(name, function).map_err(|cause| Error::new(ErrorKind::OverLimit, cause))
}

impl fmt::Debug for WasmModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WasmModule").field("bytes", &self.bytes.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_weights_are_refused_by_name() {
        let (inside, beside) = (WasmOptions::new(), WasmOptions::new().weights_beside(true));
        assert!(check_weight_bytes(3 << 30, &inside).unwrap_err().to_string().contains("beside"));
        assert!(check_weight_bytes(3 << 30, &beside).is_ok());
        assert!(check_weight_bytes(4 << 30, &beside).unwrap_err().to_string().contains("wasm32's 4 GB"));
    }
}
