//! Accumulators in registers.

use fuselift_ir::{BinaryOp, DType};

use super::tile::plus_product;
use super::values::from_word;
use super::{Lanes, Lowering, Position};
use crate::kernel::{Expr, ExprId};
use crate::loops::{Builder, Condition, Conversion, Lane, Op, Type, Value, WordOp, elementwise};
use crate::scalar::identity;
use crate::schedule::{Accumulator, Fold};

#[derive(Default)]
pub struct OpenFold {
    accumulators: Vec<Accumulator>,
    /// The same number of vectors for each accumulator, one after another.
    pub partials: Vec<Value>,
    /// Whether all lanes work on one row.
    pub across: bool,
}

impl OpenFold {
    pub fn of_tile(result: ExprId, sums: Vec<Value>) -> OpenFold {
        OpenFold { accumulators: vec![Accumulator { op: BinaryOp::Add, result }], partials: sums, across: false }
    }

    /// The reduction of a tile.
    pub fn result(&self) -> ExprId {
        self.accumulators[0].result
    }
}

impl Lowering<'_> {
    pub(super) fn fold(&mut self, b: &mut Builder, fold: &Fold) {
        let (lanes, copies) = fold.across.map_or((self.lanes(), self.copies()), |width| (width.lanes, width.unroll));
        let copies = if fold.across.is_some() && !b.capabilities().keeps_order { 1 } else { copies };
        let mut partials = Vec::with_capacity(fold.accumulators.len() * copies);
        for &Accumulator { op, result } in &fold.accumulators {
            b.work_for(self.exprs.nodes_of(result));
            partials.resize(partials.len() + copies, nothing(b, op, self.exprs.dtype(result), lanes));
        }
        b.work_for(&[]);
        self.fold = OpenFold { accumulators: fold.accumulators.clone(), partials, across: fold.across.is_some() };
        self.block(b, &fold.body);
        let OpenFold { partials, across, .. } = std::mem::take(&mut self.fold);
        for (&Accumulator { op, result }, partials) in fold.accumulators.iter().zip(partials.chunks(copies)) {
            b.work_for(self.exprs.nodes_of(result));
            let value = if across {
                Lanes::Uniform(combine_lanes(b, op, self.exprs.dtype(result), partials))
            } else {
                Lanes::Varying(partials.into())
            };
            self.known.insert(result, value);
        }
    }

    pub(super) fn accumulate(&mut self, b: &mut Builder, updates: &[ExprId]) {
        for (position, &update) in updates.iter().enumerate() {
            let Accumulator { op, result } = self.fold.accumulators[position];
            let dtype = self.exprs.dtype(result);
            b.work_for(self.exprs.nodes_of(result));
            let count = self.fold.partials.len() / updates.len();
            let first = position * count;
            if count < self.copies() {
                // An engine that orders instructions itself interleaves only the chains that meet in one value.
                let start = nothing(b, op, dtype, self.lanes());
                let joined =
                    (0..self.copies()).fold(start, |so_far, copy| self.updated(b, position, so_far, update, copy));
                self.fold.partials[first] = combine(b, op, dtype, self.fold.partials[first], joined);
                continue;
            }
            for copy in 0..self.copies() {
                self.fold.partials[first + copy] =
                    self.updated(b, position, self.fold.partials[first + copy], update, copy);
            }
        }
    }

    /// A partial result of the accumulator at this position, with one more vector in it.
    fn updated(&mut self, b: &mut Builder, position: usize, partial: Value, update: ExprId, copy: usize) -> Value {
        let Accumulator { op, result } = self.fold.accumulators[position];
        let (dtype, mut value) = (self.exprs.dtype(result), self.vector(b, update, copy, self.lanes()));
        if matches!(op, BinaryOp::Add | BinaryOp::Mul)
            && let Some(is_new) = self.new_lanes(b, value, copy)
        {
            let nothing = nothing(b, op, dtype, self.lanes());
            value = b.select(is_new, value, nothing);
        } else if let Expr::Product(x, y) = *self.exprs.get(update) {
            let [x, y] = [x, y].map(|factor| self.vector(b, factor, copy, self.lanes()));
            return plus_product(b, dtype, x, y, partial);
        }
        combine(b, op, dtype, partial, value)
    }

    /// For a vector that may overlap the one before it in its row, the lanes that do not.
    fn new_lanes(&self, b: &mut Builder, like: Value, copy: usize) -> Option<Value> {
        let copy =
            self.step.as_ref().map(|step| step.copies[copy]).filter(|copy| copy.may_overlap && self.fold.across)?;
        let (Position(slot, slot_offset), Position(counter, counter_offset)) = (copy.slot, copy.counter);
        let apart = if slot == counter { b.word(0) } else { b.word_op(WordOp::Sub, slot, counter) };
        let last_done = b.word_op_with(WordOp::Add, apart, slot_offset - counter_offset - 1);
        let ty = b.ty(like).with_lane(b.ty(like).lane().integer());
        let (last_done, numbers) = (from_word(b, ty, last_done), b.pure(ty, Op::LaneNumbers));
        Some(b.compare(Condition::Less, last_done, numbers))
    }
}

/// The identity of `op` in every lane.
pub(super) fn nothing(b: &mut Builder, op: BinaryOp, dtype: DType, lanes: usize) -> Value {
    if dtype != DType::Bool {
        return elementwise::scalar(b, dtype, identity(op, dtype), lanes);
    }
    // The widest mask that fits is the one that the sweep's comparisons are likely to give.
    let fits = |lane: &Lane| lane.bytes() * lanes <= b.capabilities().vector_bytes;
    let lane = [Lane::I64, Lane::I32, Lane::I16].into_iter().find(fits).unwrap_or(Lane::I8);
    b.constant(Type::Mask(lane, lanes as u8), identity(op, dtype))
}

fn combine(b: &mut Builder, op: BinaryOp, dtype: DType, partial: Value, value: Value) -> Value {
    let (ty, nothing) = (b.ty(partial), nothing(b, op, dtype, b.ty(partial).lanes()));
    let combined = match nothing {
        _ if partial == nothing => value,
        _ if value == nothing => partial,
        _ => elementwise::binary(b, op, dtype, partial, value),
    };
    b.convert(Conversion::ResizeMask, ty, combined)
}

/// All lanes of all the vectors, combined as a tree into one lane.
fn combine_lanes(b: &mut Builder, op: BinaryOp, dtype: DType, partials: &[Value]) -> Value {
    let mut level = partials.to_vec();
    while level.len() > 1 {
        level =
            level.chunks(2).map(|pair| pair[1..].iter().fold(pair[0], |x, &y| combine(b, op, dtype, x, y))).collect();
    }
    let mut value = level[0];
    while b.ty(value).lanes() > 1 {
        let (low, high) = (b.low(value, b.ty(value).lanes() / 2), b.high(value));
        value = combine(b, op, dtype, low, high);
    }
    value
}
