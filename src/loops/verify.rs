//! Checks what a back end may take for granted:
//!
//! - **Visibility.** Each value is defined once, by a `Let` or, if its op is `Bound`, by a loop or a
//!   branch. It is used only after that, and within the block that defines it. Constants are
//!   defined in the outermost block.
//! - **Types.** Operands and results are as [`Op`] and [`Statement`] describe them; so are lane
//!   numbers, shift counts, scales and shuffle patterns.
//! - **Size.** A count of lanes is a power of two, and each vector and mask fits one register.
//! - **Capabilities.** FMA, f16 conversion and streaming stores appear only where they are offered.
//! - **Kernels** have nothing that is for linked functions only.

use super::ir::*;
use crate::target::Capabilities;

pub fn verify(function: &Function, capabilities: Capabilities) -> Result<(), String> {
    check(function, capabilities, false)
}

pub fn verify_linked(function: &Function, capabilities: Capabilities) -> Result<(), String> {
    check(function, capabilities, true)
}

fn check(function: &Function, capabilities: Capabilities, is_linked: bool) -> Checked {
    let states = vec![State::Undefined; function.values.len()];
    Verifier { function, capabilities, is_linked, states, visible: Vec::new(), depth: 0 }.block(&function.body)
}

type Checked<T = ()> = Result<T, String>;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    OutOfScope,
}

struct Verifier<'a> {
    function: &'a Function,
    capabilities: Capabilities,
    is_linked: bool,
    states: Vec<State>,
    /// The visible values, in order of definition.
    visible: Vec<Value>,
    depth: usize,
}

fn require(holds: bool, rule: &str) -> Checked {
    if holds { Ok(()) } else { Err(rule.to_string()) }
}

fn is_vector(ty: Type) -> bool {
    matches!(ty, Type::Vector(..))
}

fn is_integer_vector(ty: Type) -> bool {
    is_vector(ty) && !ty.lane().is_float()
}

impl Verifier<'_> {
    fn block(&mut self, block: &[Statement]) -> Checked {
        block.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Statement) -> Checked {
        match statement {
            Statement::Let(value) => {
                let Definition { ty, op } = self.definition(*value)?;
                self.op(ty, op).map_err(|rule| format!("{value:?}: {ty} = {op:?}: {rule}"))?;
                return self.define(*value);
            }
            Statement::Loop(repeat) => return self.repeat(repeat),
            Statement::Branch(branch) => return self.branch(branch),
            Statement::Store(kind, address, value) => self.store(*kind, *address, *value),
            Statement::Prefetch(address) => self.address(*address),
            Statement::ReturnUnlessZero(word) => {
                require(self.is_linked, "a kernel returns only constants").and(self.expect(Type::Word, &[*word]))
            }
            Statement::FailIf { condition, status } => {
                require(*status != 0, "the status 0 means success").and(self.expect(Type::Word, &[*condition]))
            }
        }
        .map_err(|rule| format!("{statement:?}: {rule}"))
    }

    fn repeat(&mut self, repeat: &Loop) -> Checked {
        require(repeat.step > 0, "a loop's step must be positive")?;
        self.expect(Type::Word, &[repeat.start, repeat.end])?;
        let types: Vec<Type> = repeat.carried.iter().map(|c| self.operand(c.initial)).collect::<Checked<_>>()?;
        let variables = || repeat.carried.iter().zip(types.iter().copied());
        self.nested(|inner| {
            inner.bind(Type::Word, repeat.counter)?;
            variables().try_for_each(|(carried, ty)| inner.bind(ty, carried.current))?;
            inner.block(&repeat.body)?;
            inner.expect(Type::Word, repeat.proceed.as_slice())?;
            variables().try_for_each(|(carried, ty)| inner.expect(ty, &[carried.next]))
        })?;
        variables().try_for_each(|(carried, ty)| self.bind(ty, carried.result))
    }

    fn branch(&mut self, branch: &Branch) -> Checked {
        self.expect(Type::Word, &[branch.condition])?;
        let types: Vec<Type> = branch.merged.iter().map(|m| self.operand(m.skipped)).collect::<Checked<_>>()?;
        let merges = || branch.merged.iter().zip(types.iter().copied());
        self.nested(|inner| {
            inner.block(&branch.body)?;
            merges().try_for_each(|(merged, ty)| inner.expect(ty, &[merged.taken]))
        })?;
        merges().try_for_each(|(merged, ty)| self.bind(ty, merged.result))
    }

    fn store(&self, kind: Store, address: Address, value: Value) -> Checked {
        self.address(address)?;
        let ty = self.operand(value)?;
        let is_word = self.is_linked && (kind, ty) == (Store::Whole, Type::Word);
        require(is_vector(ty) || is_word, "only vectors are stored")?;
        match kind {
            Store::Whole => Ok(()),
            Store::Lane(lane) => has_lane(ty, lane),
            Store::Streaming => {
                require(self.capabilities.streaming_stores, "the target has no streaming stores")?;
                require(ty.bytes() >= 16, "a streaming store has at least 16 bytes")
            }
        }
    }

    fn op(&self, ty: Type, op: Op) -> Checked {
        let (lane, lanes) = (ty.lane(), ty.lanes());
        let is_allowed = match op {
            Op::Bound => return Err("only a loop or a branch defines a bound value".into()),
            Op::Argument(_) | Op::Scratch | Op::FirstTask | Op::LastTask => ty == Type::Word,
            Op::Word(op, a, b) => {
                self.expect(Type::Word, &[a, b])?;
                match (op, self.function.op(b)) {
                    (WordOp::ShiftRight, Op::Constant(0..64)) => {}
                    (WordOp::ShiftRight, _) => return Err("the count must be a constant below 64".into()),
                    (WordOp::DivUnsigned, Op::Constant(0)) => return Err("the divisor is 0".into()),
                    _ => {}
                }
                ty == Type::Word
            }
            Op::Linked(linked) => {
                require(self.is_linked, "a kernel stands alone")?;
                match linked {
                    Linked::Parameter(number) => require(number < 4, "no such parameter")?,
                    Linked::Call(_, words) => self.expect(Type::Word, &words)?,
                    Linked::Data(_) | Linked::Stack(_) => {}
                }
                ty == Type::Word
            }
            Op::Constant(bits) => {
                require(self.depth == 0, "a constant belongs in the outermost block")?;
                bits <= if ty.is_mask() { 1 } else { u64::MAX >> (64 - lane.bits()) }
            }
            Op::LaneNumbers => is_integer_vector(ty),
            Op::Load(address) | Op::LoadSplat(address) => {
                self.address(address)?;
                is_vector(ty) || (self.is_linked && ty == Type::Word && matches!(op, Op::Load(_)))
            }
            Op::LoadLane(vector, address, number) => {
                self.expect(ty, &[vector]).and(self.address(address)).and(has_lane(ty, number))?;
                is_vector(ty)
            }
            Op::FromWord(word) => {
                self.expect(Type::Word, &[word])?;
                is_integer_vector(ty)
            }
            Op::ToWord(vector, number) => {
                let from = self.operand(vector)?;
                has_lane(from, number)?;
                ty == Type::Word && matches!(from, Type::Vector(Lane::I32 | Lane::I64, _))
            }
            Op::Any(mask) => self.operand(mask)?.is_mask() && ty == Type::Word,
            Op::Unary(op, a) => {
                self.expect(ty, &[a])?;
                op.accepts(ty)
            }
            Op::Binary(op, a, b) => {
                self.expect(ty, &[a, b])?;
                op.accepts(ty)
            }
            Op::Shift(_, a, count) => {
                self.expect(ty, &[a])?;
                require(u32::from(count) < lane.bits(), "the count must be below the lane's width")?;
                is_integer_vector(ty) && lane != Lane::I8
            }
            Op::Fma(_, a, b, c) => {
                require(self.capabilities.fma, "the target has no FMA")?;
                self.expect(ty, &[a, b, c])?;
                lane.is_float()
            }
            Op::DotPairs(a, b, c) => {
                self.expect(ty, &[a, b, c])?;
                matches!(ty, Type::Vector(Lane::I32, _))
            }
            Op::Compare(condition, a, b) => {
                let from = self.operand(a)?;
                self.expect(from, &[b])?;
                condition.accepts(from) && ty == from.mask()
            }
            Op::Select(mask, a, b) => {
                self.expect(ty.mask(), &[mask]).and(self.expect(ty, &[a, b]))?;
                is_vector(ty)
            }
            Op::Convert(conversion, a) => {
                let is_half = matches!(conversion, Conversion::HalfToFloat | Conversion::FloatToHalf);
                require(!is_half || self.capabilities.half_conversion, "the target has no f16 conversion")?;
                conversion.accepts(self.operand(a)?, ty)
            }
            Op::Splat(a) => {
                let from = self.operand(a)?;
                is_vector(from) && ty == from.with_lanes(lanes)
            }
            Op::Low(a) => {
                let from = self.operand(a)?;
                from.lanes() > lanes && ty == from.with_lanes(lanes)
            }
            Op::High(a) => {
                let from = self.operand(a)?;
                from.lanes() == 2 * lanes && ty == from.with_lanes(lanes)
            }
            Op::Join(a, b) => {
                self.expect(ty.with_lanes(lanes / 2), &[a, b])?;
                true
            }
            Op::Shuffle(a, b, pattern) => {
                self.expect(ty, &[a, b])?;
                let (used, unused) = pattern.split_at(16 / lane.bytes());
                require(used.iter().all(|&source| usize::from(source) < 2 * used.len()), "no such lane")?;
                require(unused.iter().all(|&source| source == 0), "the rest of the pattern must be 0")?;
                is_vector(ty) && ty.bytes() >= 16
            }
        };
        if is_allowed {
            return Ok(());
        }
        let mut operands = Vec::new();
        op.for_each_operand(|operand| operands.push(self.function.ty(operand).to_string()));
        Err(format!("the op cannot give this type from ({})", operands.join(", ")))
    }

    fn address(&self, address: Address) -> Checked {
        self.expect(Type::Word, &[address.base])?;
        let Some((index, scale)) = address.index else { return Ok(()) };
        require(matches!(scale, 1 | 2 | 4 | 8), "a scale is 1, 2, 4 or 8")?;
        self.expect(Type::Word, &[index])
    }

    fn expect(&self, wanted: Type, operands: &[Value]) -> Checked {
        operands.iter().try_for_each(|&value| match self.operand(value)? {
            ty if ty == wanted => Ok(()),
            ty => Err(format!("{value:?} is {ty}, not {wanted}")),
        })
    }

    fn operand(&self, value: Value) -> Checked<Type> {
        let ty = self.definition(value)?.ty;
        match self.states[value.index()] {
            State::Visible => Ok(ty),
            State::Undefined => Err(format!("{value:?} is used before it is defined")),
            State::OutOfScope => Err(format!("{value:?} is used outside its block")),
        }
    }

    fn definition(&self, value: Value) -> Checked<Definition> {
        self.function.values.get(value.index()).copied().ok_or_else(|| format!("{value:?} does not exist"))
    }

    fn bind(&mut self, ty: Type, value: Value) -> Checked {
        match self.definition(value)? {
            definition if definition == (Definition { ty, op: Op::Bound }) => self.define(value),
            definition => Err(format!("{value:?} must be a bound {ty}, not {definition:?}")),
        }
    }

    fn define(&mut self, value: Value) -> Checked {
        let ty = self.function.ty(value);
        if !ty.lanes().is_power_of_two() || (ty.is_mask() && ty.lane().is_float()) {
            return Err(format!("{value:?}: there is no type {ty:?}"));
        }
        if ty.bytes() > self.capabilities.vector_bytes {
            return Err(format!("{value:?}: {ty} does not fit {} bytes", self.capabilities.vector_bytes));
        }
        if std::mem::replace(&mut self.states[value.index()], State::Visible) != State::Undefined {
            return Err(format!("{value:?} is defined twice"));
        }
        self.visible.push(value);
        Ok(())
    }

    fn nested(&mut self, check: impl FnOnce(&mut Self) -> Checked) -> Checked {
        let outer = self.visible.len();
        self.depth += 1;
        check(self)?;
        self.depth -= 1;
        self.visible.drain(outer..).for_each(|value| self.states[value.index()] = State::OutOfScope);
        Ok(())
    }
}

fn has_lane(ty: Type, lane: u8) -> Checked {
    require(ty.bytes() <= 16, "single lanes are reached only in vectors of at most 16 bytes")?;
    require(usize::from(lane) < ty.lanes(), "no such lane")
}

impl UnaryOp {
    /// Whether the op exists for this type.
    pub fn accepts(self, ty: Type) -> bool {
        match self {
            UnaryOp::Abs => matches!(ty, Type::Vector(Lane::I8 | Lane::I16 | Lane::I32, _)),
            _ => ty.lane().is_float(),
        }
    }
}

impl BinaryOp {
    /// Whether the op exists for this type.
    pub fn accepts(self, ty: Type) -> bool {
        match self {
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Min | BinaryOp::Max => is_vector(ty),
            BinaryOp::Mul => is_vector(ty) && ty.lane() != Lane::I8,
            BinaryOp::Div => ty.lane().is_float(),
            BinaryOp::MinUnsigned | BinaryOp::MaxUnsigned => is_integer_vector(ty),
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor | BinaryOp::AndNot => ty != Type::Word,
            BinaryOp::Shift(_) => matches!(ty, Type::Vector(Lane::I32 | Lane::I64, _)),
        }
    }
}

impl Condition {
    /// Whether it compares operands of this type.
    pub fn accepts(self, ty: Type) -> bool {
        match self {
            Condition::LessUnsigned | Condition::LessOrEqualUnsigned => is_integer_vector(ty),
            Condition::Unordered => ty.lane().is_float(),
            _ => is_vector(ty),
        }
    }
}

impl Conversion {
    /// Whether it converts between these types.
    pub fn accepts(self, from: Type, to: Type) -> bool {
        use Lane::{F32, F64, I16, I32};
        let are_integers = is_integer_vector(from) && is_integer_vector(to);
        from.lanes() == to.lanes()
            && from != to
            && match (self, from, to) {
                (Conversion::Bitcast, Type::Vector(a, _), Type::Vector(b, _)) => a.bytes() == b.bytes(),
                (Conversion::SignExtend | Conversion::ZeroExtend, ..) => are_integers && from.bytes() < to.bytes(),
                (Conversion::Truncate, ..) => are_integers && from.bytes() > to.bytes(),
                (Conversion::MaskToInt, Type::Mask(a, _), Type::Vector(b, _)) => a == b,
                (Conversion::ResizeFloat, Type::Vector(F32 | F64, _), Type::Vector(F32 | F64, _))
                | (Conversion::IntToFloat, Type::Vector(I32, _), Type::Vector(F32 | F64, _))
                | (Conversion::FloatToInt, Type::Vector(F32 | F64, _), Type::Vector(I32, _))
                | (Conversion::HalfToFloat, Type::Vector(I16, _), Type::Vector(F32, _))
                | (Conversion::FloatToHalf, Type::Vector(F32, _), Type::Vector(I16, _))
                | (Conversion::ResizeMask, Type::Mask(..), Type::Mask(..)) => true,
                _ => false,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loops::Builder;

    const F32X4: Type = Type::Vector(Lane::F32, 4);

    /// `build` gets a word and a vector, and gives the value to store.
    fn check(expected: &str, build: impl FnOnce(&mut Builder, Value, Value) -> Value) {
        let mut builder = Builder::new(Capabilities::PLAIN);
        let address = Address { base: builder.argument(0), index: None, offset: 0 };
        let vector = builder.pinned(F32X4, Op::Load(address));
        let value = build(&mut builder, address.base, vector);
        builder.store(Store::Whole, address, value);
        let error = verify(&builder.finish(), Capabilities::PLAIN).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }

    #[test]
    fn each_broken_invariant_is_named() {
        check("is word, not f32x4", |b, word, x| b.add(x, word));
        check("f32x8 does not fit 16 bytes", |b, _, x| b.join(x, x));
        check("no type", |b, _, x| b.splat(x, 3));
        check("a kernel stands alone", |b, _, _| b.pure(Type::Word, Op::Linked(Linked::Parameter(0))));
        check("no FMA", |b, _, x| b.pure(F32X4, Op::Fma(Fma::MulAdd, x, x, x)));
        check("no f16 conversion", |b, _, x| b.convert(Conversion::FloatToHalf, Type::Vector(Lane::I16, 4), x));
        check("cannot give this type from (f32x4)", |b, _, x| b.unary(UnaryOp::Abs, x));
        check("below the lane's width", |b, _, x| b.shift(Shift::Left, x, 32));
        check("no such lane", |b, _, x| b.shuffle(x, x, |k| k + 5));
        check("only vectors are stored", |b, _, x| b.compare(Condition::Less, x, x));
        check("outermost block", |b, word, x| {
            b.branch(word, false, &[x], |b| vec![b.pinned(F32X4, Op::Constant(0))])[0]
        });
        check("is word, not f32x4", |b, word, x| b.repeat((word, word, 1), &[x], |_, counter, _| vec![counter])[0]);
        check("outside its block", |b, word, x| {
            let mut inner = x;
            b.repeat((word, word, 1), &[x], |_, _, current| {
                inner = current[0];
                vec![inner]
            });
            inner
        });
    }
}
