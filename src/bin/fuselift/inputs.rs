//! Matching the files on the command line to a model's inputs, and making up the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fuselift::Tensor;
use fuselift::ir::{DType, Dim, Input, Relation, Signature, Symbol};
use fuselift::onnx::quoted;
use half::{bf16, f16};

use crate::npy::Array;
use crate::{Result, tell};

/// The size of a symbolic dimension that nothing decides.
const DEFAULT_SIZE: i64 = 64;

/// What to do about an input that has no file.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Refuse,
    MakeUp,
    LeaveOut,
}

/// The inputs of a call, so far as the command line gives them.
pub struct Inputs {
    signature: Signature,
    arrays: Vec<(String, Array)>,
    sizes: BTreeMap<Symbol, i64>,
}

impl Inputs {
    /// The session has checked the names and the types. Some may be of inputs that the signature does without.
    pub fn new(signature: &Signature, given: Vec<(String, Array)>, dims: &[(String, i64)]) -> Result<Inputs> {
        let mut inputs = Inputs { signature: signature.clone(), arrays: Vec::new(), sizes: BTreeMap::new() };
        let declared: HashMap<&str, &Input> = signature.inputs.iter().map(|input| (&*input.name, input)).collect();
        for (name, array) in &given {
            declared.get(&**name).inspect(|input| inputs.take_sizes(input, &array.tensor));
        }
        for (name, size) in dims {
            inputs.set_size(name, *size)?;
        }
        Ok(Inputs { arrays: given, ..inputs })
    }

    pub fn complete(mut self, missing: Missing) -> Result<Vec<(String, Array)>> {
        let given: HashSet<&str> = self.arrays.iter().map(|(name, _)| &**name).collect();
        let inputs = (0..).zip(self.signature.inputs.clone());
        let absent: Vec<(u64, Input)> = inputs.filter(|(_, input)| !given.contains(&*input.name)).collect();
        if absent.is_empty() || missing == Missing::LeaveOut {
            return Ok(self.arrays);
        }
        if missing == Missing::Refuse {
            let absent = quoted(absent.iter().map(|(_, input)| &*input.name));
            let all = quoted(self.signature.inputs.iter().map(|input| &*input.name));
            let hint = "give each as --input NAME=FILE.npy";
            return Err(format!("missing input {absent} ({hint}); the model's inputs are: {all}").into());
        }
        self.choose_open_sizes();
        for (seed, input) in absent {
            let array = make_up(&input, &self.sizes, seed);
            let array = array.map_err(|error| format!("cannot make up input '{}': {error}", input.name))?;
            self.arrays.push((input.name, array));
        }
        Ok(self.arrays)
    }

    fn symbols(&self) -> BTreeSet<Symbol> {
        let inputs = self.signature.inputs.iter();
        let symbols =
            inputs.flat_map(|input| input.ty.shape.iter().filter_map(Dim::as_symbol).chain(&input.host_values));
        symbols.cloned().collect()
    }

    fn take_sizes(&mut self, input: &Input, tensor: &Tensor) {
        let axes = input.ty.shape.iter().zip(tensor.shape());
        let sizes = axes.filter_map(|(dim, &size)| Some((dim.as_symbol()?, size as i64)));
        for (symbol, size) in sizes.chain(input.host_values.iter().zip(small_integers(tensor).unwrap_or_default())) {
            self.sizes.entry(symbol.clone()).or_insert(size);
        }
    }

    fn set_size(&mut self, name: &str, size: i64) -> Result<()> {
        let symbols = self.symbols();
        let Some(symbol) = symbols.iter().find(|symbol| symbol.name() == Some(name)) else {
            let names = quoted(symbols.iter().filter_map(Symbol::name));
            return Err(format!("invalid dimension '{name}'; the model's symbolic dimensions are: {names}").into());
        };
        match self.sizes.insert(symbol.clone(), size) {
            Some(other) if other != size => {
                Err(format!("--dim {name}={size} disagrees with an input or another --dim, where it is {other}").into())
            }
            _ => Ok(()),
        }
    }

    /// Gives each symbol without a size the one that the model demands of it, or else the default.
    fn choose_open_sizes(&mut self) {
        for constraint in self.signature.constraints.iter().filter(|each| each.relation == Relation::Equal) {
            for (open, known) in [(&constraint.left, &constraint.right), (&constraint.right, &constraint.left)] {
                if let Some((symbol, size)) = open.as_symbol().zip(evaluate(known, &self.sizes)) {
                    self.sizes.entry(symbol.clone()).or_insert(size);
                }
            }
        }
        let open: Vec<Symbol> = self.symbols().into_iter().filter(|symbol| !self.sizes.contains_key(symbol)).collect();
        if !open.is_empty() {
            let names = quoted(open.iter().filter_map(Symbol::name));
            tell("note", &format!("taking {DEFAULT_SIZE} for {names}; choose another size with --dim NAME=SIZE"));
        }
        self.sizes.extend(open.into_iter().map(|symbol| (symbol, DEFAULT_SIZE)));
    }
}

/// The elements of a tensor that could give sizes or axes.
fn small_integers(tensor: &Tensor) -> Option<Vec<i64>> {
    const MOST: usize = 1024;
    let (dtype, bytes) = (tensor.dtype(), tensor.bytes());
    let widen = |element: &[u8]| {
        let is_negative = dtype.is_signed_integer() && element.last().is_some_and(|top| top.cast_signed() < 0);
        element.iter().rfold(-i64::from(is_negative), |value, &byte| value << 8 | i64::from(byte))
    };
    (dtype.is_integer() && bytes.len() <= MOST * dtype.size()).then(|| bytes.chunks(dtype.size()).map(widen).collect())
}

fn evaluate(dim: &Dim, sizes: &BTreeMap<Symbol, i64>) -> Option<i64> {
    dim.evaluate(&|symbol| sizes.get(symbol).copied())
}

/// Floats lie between 0.25 and 1, where nearly every function is defined. Integers are 0, the only
/// index that every table has, unless they give sizes.
fn make_up(input: &Input, sizes: &BTreeMap<Symbol, i64>, seed: u64) -> Result<Array> {
    let size = |dim: &Dim| {
        let size = evaluate(dim, sizes).and_then(|size| usize::try_from(size).ok());
        size.ok_or_else(|| format!("{dim} is negative or too large"))
    };
    let shape = input.ty.shape.iter().map(size).collect::<std::result::Result<Vec<_>, _>>()?;
    let dtype = input.ty.dtype;
    let mut tensor = Tensor::zeros(dtype, &shape)?;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut host_values = input.host_values.iter().filter_map(|symbol| sizes.get(symbol));
    // Zeros are written too: untouched pages all share one frame, and would flatter the timing.
    for element in tensor.bytes_mut().chunks_exact_mut(dtype.size()) {
        let float = 0.25 + 0.75 * random.f32();
        let bits = match dtype {
            DType::F16 => f16::from_f32(float).to_bits().into(),
            DType::BF16 => bf16::from_f32(float).to_bits().into(),
            DType::F32 => float.to_bits().into(),
            DType::F64 => f64::from(float).to_bits(),
            DType::Bool => random.bool().into(),
            _ => host_values.next().map_or(0, |value| value.cast_unsigned()),
        };
        element.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
    }
    Ok(Array::dense(tensor))
}
