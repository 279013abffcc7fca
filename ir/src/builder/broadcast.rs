//! NumPy's broadcasting, made explicit.

use rustc_hash::FxHashMap;

use crate::error::invalid;
use crate::graph::proves_non_negative;
use crate::{Builder, Dim, Op, Shape, Value};

/// For each size that came from broadcasting symbolic sizes, those sizes, sorted.
///
/// A result is always written in terms of these, so it does not grow along a chain of ops, nor
/// depend on their order.
#[derive(Default)]
pub(super) struct Broadcasts(FxHashMap<Dim, Vec<Dim>>);

impl Broadcasts {
    /// The size that two sizes broadcast to, if they can. The ops that stretch them bring the constraints.
    fn common_size(&mut self, a: &Dim, b: &Dim) -> Option<Dim> {
        match (a.as_constant(), b.as_constant()) {
            _ if a == b => return Some(a.clone()),
            (_, Some(1)) => return Some(a.clone()),
            (Some(1), _) | (None, Some(_)) => return Some(b.clone()),
            (Some(_), None) => return Some(a.clone()),
            (Some(_), Some(_)) => return None,
            (None, None) if prevails(a, b) => return Some(a.clone()),
            (None, None) if prevails(b, a) => return Some(b.clone()),
            (None, None) => {}
        }
        let parts_of = |size| self.0.get(size).map_or(std::slice::from_ref(size), Vec::as_slice);
        let mut parts = [parts_of(a), parts_of(b)].concat();
        parts.sort();
        parts.dedup();
        // The largest, unless one is 0.
        let largest = parts[1..].iter().fold(parts[0].clone(), |largest, part| largest.maximum(part));
        let size = largest * parts.iter().fold(Dim::ONE, |smallest, part| smallest.minimum(part));
        self.0.entry(size.clone()).or_insert(parts);
        Some(size)
    }

    fn common_shape(&mut self, a: &[Dim], b: &[Dim]) -> Option<Shape> {
        let (longer, shorter) = if a.len() < b.len() { (b, a) } else { (a, b) };
        let mut shape = Shape::from(longer);
        for (size, other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            *size = self.common_size(size, other)?;
        }
        Some(shape)
    }
}

/// Whether `size` is never the one that stretches, as with `n` against `min(n, 512)`: it is no smaller
/// than `other`, and it is 0 whenever `other` is.
fn prevails(size: &Dim, other: &Dim) -> bool {
    proves_non_negative(&(size - other)) && proves_non_negative(&(other - size.minimum(&Dim::ONE)))
}

impl Builder {
    pub(super) fn common_shape(&self, a: &[Dim], b: &[Dim]) -> Option<Shape> {
        self.state.borrow_mut().broadcasts.common_shape(a, b)
    }

    /// Applies an elementwise op, after broadcasting its operands to one shape.
    #[track_caller]
    pub(super) fn elementwise<'b, const N: usize>(&'b self, op: Op, mut operands: [Value<'b>; N]) -> Value<'b> {
        let types = operands.map(Value::ty);
        let common =
            types[1..].iter().try_fold(types[0].shape.clone(), |shape, other| self.common_shape(&shape, &other.shape));
        // The last two operands share a dtype. Saying so now shows the shapes that the user wrote.
        let (a, b) = (types[N - 2].dtype, types[N - 1].dtype);
        let problem = match common {
            _ if a != b => format!("the dtypes {a} and {b} differ; cast one"),
            None => "the shapes do not broadcast".into(),
            Some(shape) => {
                for operand in &mut operands {
                    *operand = operand.broadcast_to(&shape);
                }
                return self.apply(op, &operands);
            }
        };
        self.fail(invalid!("{}({}): {problem}", op.name(), types.map(|ty| ty.to_string()).join(", ")))
    }
}

impl<'b> Value<'b> {
    /// Repeats it to this shape, aligned at the last axis.
    #[track_caller]
    pub fn broadcast_to(self, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Value<'b> {
        self.then(Ok(Op::Broadcast(shape.into_iter().map(Into::into).collect())))
    }

    /// Broadcasts it as an elementwise op with a tensor of this shape would, so a 1 in `shape` keeps its size.
    #[track_caller]
    pub fn broadcast_with(self, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Value<'b> {
        let (own, other): (Shape, Shape) = (self.shape(), shape.into_iter().map(Into::into).collect());
        let Some(common) = self.builder.common_shape(&own, &other) else {
            return self.builder.fail(invalid!("{} does not broadcast with the shape {other:?}", self.ty()));
        };
        // No op reads a tensor of the other shape, so this one is there only for its constraints.
        if other.iter().rev().zip(common.iter().rev()).any(|(size, wanted)| size != wanted && *size != 1) {
            self.builder.scalar(crate::DType::Bool, false).broadcast_to(other).broadcast_to(&common);
        }
        self.broadcast_to(common)
    }
}
