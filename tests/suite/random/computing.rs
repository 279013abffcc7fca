//! The steps of a random graph that compute: elementwise ops, reductions and composites.

use fuselift::ir::{BinaryOp, CompareOp, DType, ReduceOp, UnaryOp, Value};

use super::generate::Generator;

impl<'b> Generator<'b> {
    pub fn computation(&mut self, x: Value<'b>) -> Value<'b> {
        let dtype = x.dtype();
        match self.random.usize(..22) {
            0..4 | 20 | 21 => {
                let ops = UnaryOp::ALL.iter().filter(|op| op.accepts(dtype) && (!self.is_exact || op.cost() < 8));
                x.unary(self.one_of(&ops.copied().collect::<Vec<_>>()))
            }
            4..10 => {
                let most_cost = if self.is_exact || self.random.bool() { 3 } else { u32::MAX };
                let ops = BinaryOp::ALL.iter().filter(|op| op.accepts(dtype) && op.cost() <= most_cost);
                let op = self.one_of(&ops.copied().collect::<Vec<_>>());
                let [a, b] = self.with_partner(x);
                a.binary(op, b)
            }
            10 => self.comparison(x),
            11 => {
                let (condition, [a, b]) = (self.comparison(x), self.with_partner(x));
                let condition = if condition.shape() == x.shape() { condition } else { x.cast(DType::Bool) };
                condition.select(a, b)
            }
            12 | 13 => x.cast(self.dtype()),
            14 if dtype != DType::Bool && !self.is_exact && self.random.bool() => {
                let alike = DType::ALL.iter().filter(|other| other.size() == dtype.size() && **other != DType::Bool);
                let alike = alike.filter(|other| !(self.has_flow && other.is_float()));
                x.bitcast(self.one_of(&alike.copied().collect::<Vec<_>>()))
            }
            15 if dtype.is_float() && !self.is_exact => self.composite(x),
            19 if dtype != DType::Bool => self.near_identity(x),
            16 => {
                // A reduction and a consumer of it, as in a norm.
                let reduced = self.reduction(x, true).cast(dtype);
                x.binary(if dtype == DType::Bool { BinaryOp::Xor } else { BinaryOp::Sub }, reduced)
            }
            _ => {
                let keepdims = self.random.bool();
                self.reduction(x, keepdims)
            }
        }
    }

    /// Rewrites look for these, and most are right for every operand but a few.
    fn near_identity(&mut self, x: Value<'b>) -> Value<'b> {
        let op = self.one_of(&[BinaryOp::Add, BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Div]);
        let other = match self.random.usize(..5) {
            0 => x,
            1 => -self.builder.scalar(x.dtype(), 0),
            2 => self.builder.scalar(x.dtype(), 1),
            _ => self.builder.scalar(x.dtype(), 0),
        };
        // Small data have zeros, but no negative ones.
        let x = if self.random.bool() { -x } else { x };
        if self.random.bool() { x.binary(op, other) } else { other.binary(op, x) }
    }

    fn comparison(&mut self, x: Value<'b>) -> Value<'b> {
        let [a, b] = self.with_partner(x);
        a.compare(self.one_of(CompareOp::ALL), b)
    }

    fn reduction(&mut self, x: Value<'b>, keepdims: bool) -> Value<'b> {
        let (axes, shape) = (self.some_axes(x), x.shape());
        let is_empty = axes.iter().any(|&axis| self.size(&shape[axis as usize]) == 0);
        let mut ops = [ReduceOp::ALL, &[ReduceOp::Sum; 3]].concat();
        ops.retain(|op| op.accepts(x.dtype()) && !(is_empty && matches!(op, ReduceOp::ArgMin | ReduceOp::ArgMax)));
        x.reduce(self.one_of(&ops), &axes, keepdims)
    }

    fn composite(&mut self, x: Value<'b>) -> Value<'b> {
        let axes = self.some_axes(x);
        match self.random.usize(..9) {
            0 | 1 => x.softmax(&axes),
            2 => x.log_softmax(&axes),
            3 => x.logsumexp(&axes, self.random.bool()),
            4 => x.variance(&axes, self.random.bool(), self.random.u32(..2)),
            5 => x.layer_norm(&axes, Some(self.smaller_operand(x)), Some(self.smaller_operand(x)), 1e-5),
            6 => x.rms_norm(&axes, Some(self.smaller_operand(x)), 1e-5),
            _ => self.one_of(&[
                Value::relu,
                Value::gelu,
                Value::gelu_tanh,
                Value::silu,
                Value::softplus,
                Value::hard_swish,
            ])(x),
        }
    }

    fn some_axes(&mut self, x: Value<'b>) -> Vec<i64> {
        let mut axes = x.axes();
        match self.random.usize(..4) {
            0 => axes.retain(|_| self.random.bool()),
            1 => axes = self.random.choice(axes).into_iter().collect(),
            2 => axes = axes.split_off(self.random.usize(..x.rank().max(1))),
            _ => axes = axes.pop().into_iter().collect(),
        }
        axes
    }
}
