//! Tensors that serve as sizes.
//!
//! ONNX computes shapes with ordinary ops on small integer tensors, and those are translated like
//! any others. When an op needs such a tensor as its sizes, the basic ops behind it are evaluated
//! here with a [`Dim`] for each element. So every ONNX op can be part of a shape's computation
//! without knowing it, and the ops that nothing else reads are later removed as dead code.

use std::cell::RefCell;
use std::collections::HashMap;
use std::iter::zip;

use fuselift_ir::{
    BinaryOp, Builder, CompareOp, DType, Dim, Error, ErrorKind, NodeId, Op, ReduceOp, Relation, Result, Symbol,
    UnaryOp, Value,
};
use half::{bf16, f16};

use super::bounds::Bounds;
use super::constants::{self, whole_numbers};

/// The most elements that a tensor in the computation of sizes may have.
const MAX_ELEMENTS: usize = 1024;
/// A larger tensor of data is not read as sizes unless it is itself wanted: a kernel computes what is.
const MAX_READ_ON_THE_WAY: usize = 32;

pub struct Sizes<'b> {
    builder: &'b Builder,
    pub bounds: Bounds,
    evaluated: RefCell<HashMap<NodeId, Result<Array>>>,
    /// The keys of `evaluated`, in order.
    history: RefCell<Vec<NodeId>>,
    /// What the caller said of the inputs: the elements of some, and so the values of some symbols.
    expected_inputs: RefCell<HashMap<NodeId, Vec<i64>>>,
    expected_symbols: RefCell<HashMap<Symbol, i64>>,
}

/// A small tensor of whole numbers, in row-major order. A bool is 0 or 1.
struct Array {
    shape: Vec<usize>,
    elements: Vec<Dim>,
}

impl<'b> Sizes<'b> {
    pub fn new(builder: &'b Builder) -> Self {
        let (evaluated, history, expected_inputs, expected_symbols) = Default::default();
        Sizes { builder, bounds: Bounds::default(), evaluated, history, expected_inputs, expected_symbols }
    }

    /// The elements of `value`. Each input that they depend on becomes a host input, and integers
    /// that only a call can compute are read when it has.
    pub fn elements(&self, root: Value<'b>) -> Result<Vec<Dim>> {
        if small_shape(root).is_none() {
            return Err(unsupported!(
                "sizes can come only from small tensors of a fixed shape, not from {}",
                root.ty()
            ));
        }
        let (mut evaluated, root_node) = (self.evaluated.borrow_mut(), definition(root)?.0);
        let mut stack = vec![(root, false)];
        while let Some((value, has_operands)) = stack.pop() {
            let ((node, op, operands), shape) = (definition(value)?, small_shape(value).unwrap_or_default());
            if evaluated.get(&node).is_some_and(|known| known.is_ok() || node != root_node) {
                continue;
            }
            let is_data = matches!(op, Op::Result(_)) || operands.iter().any(|&operand| small_shape(operand).is_none());
            if !has_operands && !is_data {
                stack.push((value, true));
                stack.extend(operands.into_iter().map(|operand| (operand, false)));
                continue;
            }
            let arrays =
                operands.iter().map(|&operand| evaluated[&definition(operand)?.0].as_ref().map_err(Error::clone));
            let elements = match is_data {
                true => Err(unsupported!("sizes cannot be computed with {} giving {}", op.name(), value.ty())),
                false => {
                    arrays.collect::<Result<Vec<_>>>().and_then(|arrays| self.evaluate(value, &op, &shape, &arrays))
                }
            };
            let is_readable = !value.dtype().is_float()
                && (node == root_node || shape.iter().product::<usize>() <= MAX_READ_ON_THE_WAY);
            let elements = match elements {
                Ok(elements) if is_readable && elements.iter().any(Dim::is_overflowed) => Ok(self.read(value)),
                Ok(elements) => {
                    let elements: Vec<Dim> = elements.iter().map(|element| self.bounds.simplify(element)).collect();
                    self.require_range(value.dtype(), &elements);
                    Ok(elements)
                }
                Err(error) if is_readable && error.kind() == ErrorKind::Unsupported => Ok(self.read(value)),
                failure => failure,
            };
            self.builder.take_error()?;
            evaluated.insert(node, elements.map(|elements| Array { shape, elements }));
            self.history.borrow_mut().push(node);
        }
        evaluated[&root_node].as_ref().map(|array| array.elements.clone()).map_err(Error::clone)
    }

    /// Builds a branch's arm or a loop's body, outside which its sizes and its checks do not hold.
    pub fn scoped<T>(&self, build: impl FnOnce() -> T) -> T {
        let outside = self.history.borrow().len();
        let built = self.bounds.scoped(build);
        self.history.borrow_mut().drain(outside..).for_each(|node| _ = self.evaluated.borrow_mut().remove(&node));
        built
    }

    /// Whether the inputs' shapes and integers are all that it depends on.
    pub fn inputs_decide(&self, size: &Dim) -> bool {
        !size.any_symbol(&mut |symbol| self.builder.binds(symbol))
    }

    /// The elements that size arithmetic cannot express: now if they are constant, and else in each call.
    fn read(&self, value: Value<'b>) -> Vec<Dim> {
        if let Some(numbers) = constants::evaluate(value).as_ref().and_then(whole_numbers) {
            return numbers;
        }
        if value.dtype().is_signed_integer() { value.read_values() } else { value.read_sizes() }
    }

    /// Notes the shape and the elements that an input is expected to have.
    pub fn expect(&self, input: Value<'b>, shape: Option<&[usize]>, elements: Option<&[i64]>) {
        self.expect_sizes(&input.shape(), shape.unwrap_or_default().iter().map(|&size| size as i64));
        if let Some(((node, ..), elements)) = input.definition().zip(elements) {
            self.expected_inputs.borrow_mut().insert(node, elements.to_vec());
        }
    }

    pub fn expected(&self, size: &Dim) -> Option<i64> {
        size.evaluate(&|symbol| self.expected_symbols.borrow().get(symbol).copied())
    }

    /// The number that `size` is now, and that every call must then keep to.
    pub fn fix(&self, size: &Dim, what: &str) -> Result<i64> {
        let number = self.expected(size).ok_or_else(|| match self.inputs_decide(size) {
            true => needs_inputs!("{what} must be known at import, but it is {size}, which an input decides"),
            false => unsupported!("{what} must be known at import, but it is known only while the model runs"),
        })?;
        if size.as_constant().is_none() {
            let reason = format!("{size} is {what}, and the model was imported for its being {number}");
            self.builder.require(size, Relation::Equal, number, &reason);
        }
        Ok(number)
    }

    fn expect_sizes(&self, sizes: &[Dim], numbers: impl Iterator<Item = i64>) {
        let pairs = zip(sizes, numbers).filter_map(|(size, number)| Some((size.as_symbol()?.clone(), number)));
        self.expected_symbols.borrow_mut().extend(pairs);
    }

    /// Size arithmetic neither wraps nor rounds, so it must stay where the tensor's would not.
    fn require_range(&self, dtype: DType, elements: &[Dim]) {
        let bits = 8 * dtype.size() as u32;
        let exact_up_to = |digits: u32| (-1 << digits, 1 << digits);
        let (lowest, highest) = match dtype {
            DType::I64 | DType::Bool => return,
            DType::F16 => exact_up_to(f16::MANTISSA_DIGITS),
            DType::BF16 => exact_up_to(bf16::MANTISSA_DIGITS),
            DType::F32 => exact_up_to(f32::MANTISSA_DIGITS),
            DType::F64 => exact_up_to(f64::MANTISSA_DIGITS),
            _ if dtype.is_signed_integer() => (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
            _ => (0, i64::MAX >> 63u32.saturating_sub(bits)),
        };
        for element in elements {
            let reason = format!("the size {element} must fit {dtype}");
            self.builder.require(lowest, Relation::AtMost, element, &reason);
            self.builder.require(element, Relation::AtMost, highest, &reason);
        }
    }

    fn evaluate(&self, value: Value<'b>, op: &Op, shape: &[usize], operands: &[&Array]) -> Result<Vec<Dim>> {
        let dtype = value.dtype();
        let refusal = || unsupported!("sizes cannot be computed with {} giving {}", op.name(), value.ty());
        let position = |size: Dim| Ok(self.fix(&size, "a position among sizes")? as usize);
        let each = |element: &dyn Fn(Vec<usize>) -> Result<Dim>| indices(shape).map(element).collect();
        match (op, operands) {
            (Op::Input(_), []) if dtype.is_integer() => {
                let symbols = value.host_values();
                if let Some(numbers) = self.expected_inputs.borrow().get(&definition(value)?.0) {
                    self.expect_sizes(&symbols, numbers.iter().copied());
                }
                Ok(symbols)
            }
            (Op::Input(_), []) => Err(unsupported!("sizes can come only from integer inputs, not from {}", value.ty())),
            (Op::Scalar(..) | Op::Constant(_), []) => {
                let literal = value.as_constant().ok_or_else(refusal)?;
                whole_numbers(&literal).ok_or_else(|| unsupported!("sizes must be whole numbers of 64 bits"))
            }
            (Op::Size(size), []) => Ok(vec![size.clone()]),
            (Op::Iota(_), []) => each(&|index| Ok(index[0].into())),
            (Op::Unary(op), [x]) => x.elements.iter().map(|x| unary(*op, dtype, x).ok_or_else(refusal)).collect(),
            (Op::Binary(op), [a, b]) => zip(&a.elements, &b.elements)
                .map(|(a, b)| binary(*op, dtype, a, b, &self.bounds).ok_or_else(refusal))
                .collect(),
            (Op::Compare(op), [a, b]) => {
                zip(&a.elements, &b.elements).map(|(a, b)| compare(*op, a, b).ok_or_else(refusal)).collect()
            }
            (Op::Select, [condition, a, b]) => each(&|index| {
                let condition = condition.at(&index);
                Ok(condition * a.at(&index) + (Dim::ONE - condition) * b.at(&index))
            }),
            (Op::Cast(DType::Bool), [x]) => Ok(x.elements.iter().map(is_nonzero).collect()),
            (Op::Cast(_) | Op::Reshape(_), [x]) => Ok(x.elements.clone()),
            (Op::Reduce(op, axes), [x]) => each(&|index| {
                let is_kept = |from: &Vec<usize>| (0..from.len()).all(|at| axes.contains(&at) || from[at] == index[at]);
                reduce(*op, indices(&x.shape).filter(is_kept).map(|from| x.at(&from).clone())).ok_or_else(refusal)
            }),
            (Op::Broadcast(_), [x]) => each(&|index| {
                let aligned = zip(&index[index.len() - x.shape.len()..], &x.shape);
                Ok(x.at(&aligned.map(|(at, size)| at % size).collect::<Vec<_>>()).clone())
            }),
            (Op::Transpose(permutation), [x]) => each(&|index| {
                let mut from = index.clone();
                zip(permutation, index).for_each(|(&axis, at)| from[axis] = at);
                Ok(x.at(&from).clone())
            }),
            (Op::Slice(axes), [x]) => each(&|index| {
                let from = zip(axes, index).map(|(axis, at)| position(&axis.start + &axis.step * at));
                x.get(&from.collect::<Result<Vec<_>>>()?)
            }),
            (Op::Concat(axis), parts) => each(&|mut index| {
                for part in parts {
                    if index[*axis] < part.shape[*axis] {
                        return part.get(&index);
                    }
                    index[*axis] -= part.shape[*axis];
                }
                Err(refusal())
            }),
            (Op::Pad(axes), [x, fill]) => each(&|index| {
                let from = zip(axes, index).map(|(axis, at)| position(Dim::from(at) - &axis.before));
                x.get(&from.collect::<Result<Vec<_>>>()?).or_else(|_| fill.get(&[]))
            }),
            (Op::Gather(axis), [x, chosen]) => each(&|mut index| {
                let axes = *axis..axis + chosen.shape.len();
                let at = self.fix(chosen.at(&index[axes.clone()]), "an index into sizes")?;
                let at = if at < 0 { at + x.shape[*axis] as i64 } else { at };
                index.splice(axes, [usize::try_from(at).unwrap_or(usize::MAX)]);
                x.get(&index)
            }),
            _ => Err(refusal()),
        }
    }
}

impl Array {
    fn at(&self, index: &[usize]) -> &Dim {
        &self.elements[zip(index, &self.shape).fold(0, |position, (at, size)| position * size + at)]
    }

    /// For an index that the model gives.
    fn get(&self, index: &[usize]) -> Result<Dim> {
        let is_inside = zip(index, &self.shape).all(|(at, size)| at < size);
        ensure!(is_inside, "an index is out of range for the sizes {:?}", self.elements);
        Ok(self.at(index).clone())
    }
}

fn small_shape(value: Value<'_>) -> Option<Vec<usize>> {
    value.ty().static_shape().filter(|shape| shape.iter().product::<usize>() <= MAX_ELEMENTS)
}

fn definition(value: Value<'_>) -> Result<(NodeId, Op, Vec<Value<'_>>)> {
    value.definition().ok_or_else(|| invalid!("sizes come from an op that failed"))
}

/// Every index into this shape, in row-major order.
fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut position| {
        let mut index = shape.to_vec();
        for size in index.iter_mut().rev() {
            (position, *size) = (position / *size, position % *size);
        }
        index
    })
}

fn unary(op: UnaryOp, dtype: DType, x: &Dim) -> Option<Dim> {
    Some(match op {
        UnaryOp::Neg => -x,
        UnaryOp::Abs => magnitude(x),
        UnaryOp::Sign => sign(x),
        UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::Round => x.clone(),
        UnaryOp::Not if dtype == DType::Bool => Dim::ONE - x,
        _ => return None,
    })
}

fn binary(op: BinaryOp, dtype: DType, a: &Dim, b: &Dim, bounds: &Bounds) -> Option<Dim> {
    let truncated = || match (a.exact_div(b), bounds.proves(a), bounds.proves(b)) {
        (Some(exact), ..) => exact,
        (None, true, true) => a.floor_div(b),
        (None, false, true) => a.maximum(&Dim::ZERO).floor_div(b) - (-a).maximum(&Dim::ZERO).floor_div(b),
        (None, _, false) => magnitude(a).floor_div(&magnitude(b)) * sign(a) * sign(b),
    };
    Some(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Min => a.minimum(b),
        BinaryOp::Max => a.maximum(b),
        BinaryOp::Div | BinaryOp::Rem | BinaryOp::Mod if *b == 0 => return None,
        BinaryOp::Div if dtype.is_float() => a.exact_div(b)?,
        BinaryOp::Div => truncated(),
        BinaryOp::Rem => a - truncated() * b,
        BinaryOp::Mod => a.modulo(b),
        BinaryOp::And if dtype == DType::Bool => a.minimum(b),
        BinaryOp::Or if dtype == DType::Bool => a.maximum(b),
        BinaryOp::Xor if dtype == DType::Bool => is_nonzero(&(a - b)),
        _ => return None,
    })
}

fn compare(op: CompareOp, a: &Dim, b: &Dim) -> Option<Dim> {
    let is_positive = |x: Dim| x.maximum(&Dim::ZERO).minimum(&Dim::ONE);
    Some(match op {
        CompareOp::Eq => Dim::ONE - is_nonzero(&(a - b)),
        CompareOp::Ne => is_nonzero(&(a - b)),
        CompareOp::Lt => is_positive(b - a),
        CompareOp::Le => Dim::ONE - is_positive(a - b),
        CompareOp::Gt => is_positive(a - b),
        CompareOp::Ge => Dim::ONE - is_positive(b - a),
        _ => return None,
    })
}

fn reduce(op: ReduceOp, elements: impl Iterator<Item = Dim>) -> Option<Dim> {
    match op {
        ReduceOp::Sum => Some(elements.sum()),
        ReduceOp::Product => Some(elements.product()),
        ReduceOp::Min | ReduceOp::All => elements.reduce(|a, b| a.minimum(&b)),
        ReduceOp::Max | ReduceOp::Any => elements.reduce(|a, b| a.maximum(&b)),
        _ => None,
    }
}

pub fn magnitude(x: &Dim) -> Dim {
    x.maximum(&-x)
}

fn sign(x: &Dim) -> Dim {
    x.maximum(&Dim::from(-1)).minimum(&Dim::ONE)
}

fn is_nonzero(x: &Dim) -> Dim {
    magnitude(x).minimum(&Dim::ONE)
}
