//! The expansions, compiled and run on every back end and feature set that this CPU has, and under Node.

mod accuracy;
mod cost;
mod exactness;
mod samples;
mod sweep;

use super::*;
#[cfg(feature = "wasm")]
use crate::backend::conformance::node;
use crate::backend::conformance::{BACK_ENDS, BackEnd};
use crate::ir::Op as GraphOp;
use crate::loops::{Address, Op, Store, verify};
use crate::runtime::code::Code;
use crate::target::{Capabilities, FeatureSet};

#[derive(Clone, Copy)]
enum Target {
    Native(&'static BackEnd, FeatureSet),
    /// Without FMA.
    #[cfg(feature = "wasm")]
    Wasm,
}

impl Target {
    fn all() -> Vec<Target> {
        Target::native().into_iter().chain(Target::wasm()).collect()
    }

    fn native() -> Vec<Target> {
        let pairs = BACK_ENDS.iter().flat_map(|back_end| back_end.1.iter().map(move |&features| (back_end, features)));
        let (available, others): (Vec<_>, Vec<_>) = pairs.partition(|(_, features)| features.is_available());
        let target = |(back_end, features)| Target::Native(back_end, features);
        others.into_iter().map(target).for_each(|target| eprintln!("{target}: skipped, since this CPU lacks it"));
        available.into_iter().map(target).collect()
    }

    fn wasm() -> Option<Target> {
        #[cfg(feature = "wasm")]
        if node::is_possible() {
            return Some(Target::Wasm);
        }
        None
    }

    /// The widest target without FMA and the widest with it, and WebAssembly. The others give the same bits.
    fn representatives() -> Vec<Target> {
        let all = Target::native();
        let widest =
            |fma| all.iter().filter(|t| t.capabilities().fma == fma).max_by_key(|t| t.capabilities().vector_bytes);
        [false, true].into_iter().filter_map(widest).copied().chain(Target::wasm()).collect()
    }

    fn capabilities(self) -> Capabilities {
        match self {
            Target::Native(back_end, features) => (back_end.2)(features),
            #[cfg(feature = "wasm")]
            Target::Wasm => crate::backend::wasm::capabilities(false),
        }
    }

    fn compile(self, function: &crate::loops::Function) -> Compiled {
        match self {
            Target::Native(back_end, features) => {
                Compiled::Native(crate::cache::load(&(back_end.3)(function, features).unwrap()).unwrap())
            }
            #[cfg(feature = "wasm")]
            Target::Wasm => Compiled::Wasm(node::module(function)),
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Target::Native(back_end, features) => write!(f, "{}/{features}", back_end.0),
            #[cfg(feature = "wasm")]
            Target::Wasm => write!(f, "wasm/simd128"),
        }
    }
}

enum Compiled {
    Native(Code),
    #[cfg(feature = "wasm")]
    Wasm(Vec<u8>),
}

/// An elementwise op on operands of one dtype.
#[derive(Clone, Debug)]
struct Case {
    op: GraphOp,
    dtype: DType,
}

impl Case {
    fn arity(&self) -> usize {
        if matches!(self.op, GraphOp::Binary(_) | GraphOp::Compare(_)) { 2 } else { 1 }
    }

    fn result(&self) -> DType {
        match self.op {
            GraphOp::Unary(op) => op.result_dtype(self.dtype),
            GraphOp::Compare(_) => DType::Bool,
            GraphOp::Cast(to) | GraphOp::Bitcast(to) => to,
            _ => self.dtype,
        }
    }

    fn most_lanes(&self, target: Target) -> usize {
        target.capabilities().vector_bytes / register_lane(self.dtype).bytes().max(register_lane(self.result()).bytes())
    }

    fn expand(&self, b: &mut Builder, operands: &[Value]) -> Value {
        match self.op {
            GraphOp::Unary(op) => unary(b, op, self.dtype, operands[0]),
            GraphOp::Binary(op) => binary(b, op, self.dtype, operands[0], operands[1]),
            GraphOp::Compare(op) => compare(b, op, self.dtype, operands[0], operands[1]),
            GraphOp::Cast(to) => cast(b, self.dtype, to, operands[0]),
            GraphOp::Bitcast(to) => bitcast(b, self.dtype, to, operands[0]),
            _ => unreachable!("{self:?} is not elementwise"),
        }
    }

    fn compile(&self, target: Target) -> Kernel {
        self.compile_for_lanes(target, self.most_lanes(target))
    }

    fn compile_for_lanes(&self, target: Target, lanes: usize) -> Kernel {
        let types = (self.dtype, self.arity(), self.result());
        Kernel::new(target, lanes, types, |b, operands| vec![self.expand(b, operands)])
    }
}

/// A loop over columns of operands. An element is its bits, zero-extended.
struct Kernel {
    code: Compiled,
    operand: DType,
    result: DType,
    results: usize,
}

impl Kernel {
    fn new(
        target: Target,
        lanes: usize,
        (operand, arity, result): (DType, usize, DType),
        body: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>,
    ) -> Kernel {
        let mut b = Builder::new(target.capabilities());
        let range = (b.word(0), b.pure(Type::Word, Op::LastTask), lanes as i32);
        let mut results = 0;
        b.repeat(range, &[], |b, index, _| {
            let address = |b: &mut Builder, column, dtype: DType| Address {
                base: b.argument(column),
                index: Some((index, dtype.size() as u8)),
                offset: 0,
            };
            let load = |column| {
                let address = address(b, column, operand);
                let raw = b.pinned(Type::Vector(memory_lane(operand), lanes as u8), Op::Load(address));
                from_memory(b, operand, raw)
            };
            let operands: Vec<Value> = (0..arity).map(load).collect();
            for value in body(b, &operands) {
                let (address, raw) = (address(b, arity + results, result), to_memory(b, result, value));
                b.store(Store::Whole, address, raw);
                results += 1;
            }
            Vec::new()
        });
        let function = b.finish();
        verify(&function, target.capabilities()).unwrap_or_else(|error| panic!("{target}: {error}\n{function}"));
        Kernel { code: target.compile(&function), operand, result, results }
    }

    fn run(&self, operands: &[Vec<u64>]) -> Vec<Vec<u64>> {
        let count = operands[0].len();
        let padded = |mut bytes: Vec<u8>, dtype: DType| {
            bytes.resize((count + 64) * dtype.size(), 0);
            bytes
        };
        let inputs = operands.iter().map(|column| padded(to_bytes(self.operand, column), self.operand));
        let mut columns: Vec<_> = inputs.chain((0..self.results).map(|_| padded(Vec::new(), self.result))).collect();
        match &self.code {
            Compiled::Native(code) => {
                let arguments: Vec<i64> = columns.iter_mut().map(|column| column.as_mut_ptr() as i64).collect();
                // SAFETY: there is a column for each operand and result, with room for a last whole vector.
                unsafe { code.call(arguments.as_ptr(), std::ptr::null_mut(), 0, count as i64) };
            }
            #[cfg(feature = "wasm")]
            Compiled::Wasm(module) => node::call_on_columns(module, &mut columns, count),
        }
        columns[operands.len()..]
            .iter()
            .map(|bytes| from_bytes(self.result, &bytes[..count * self.result.size()]))
            .collect()
    }
}

fn to_bytes(dtype: DType, elements: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(elements.len() * dtype.size());
    elements.iter().for_each(|bits| bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]));
    bytes
}

fn from_bytes(dtype: DType, bytes: &[u8]) -> Vec<u64> {
    bytes
        .chunks(dtype.size())
        .map(|element| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
        .collect()
}
