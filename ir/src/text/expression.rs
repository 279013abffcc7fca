//! Tensor expressions, with Python's operators, precedence and subscripts.

use super::function::Parser;
use super::lexer::{Kind, Token};
use super::suggest::unknown;
use crate::builder::Argument;
use crate::error::{ensure, invalid};
use crate::interpret::element;
use crate::number::Number;
use crate::{BinaryOp, Builder, CompareOp, DType, Dim, Result, Slice, UnaryOp, Value};

/// A function of two operands that may have an operator.
#[derive(Clone, Copy)]
pub(super) enum Infix {
    Binary(BinaryOp),
    Compare(CompareOp),
    Matmul,
}

/// One entry between a subscript's brackets.
enum Subscript {
    Index(Dim),
    Slice(Slice),
    Ellipsis,
}

/// The op that a token stands for, and how tightly it binds.
fn infix(token: Token<'_>) -> Option<(Infix, u8)> {
    let (binary, compare) = (Infix::Binary, |op| (Infix::Compare(op), 0));
    Some(match token.text {
        "==" => compare(CompareOp::Eq),
        "!=" => compare(CompareOp::Ne),
        "<" => compare(CompareOp::Lt),
        "<=" => compare(CompareOp::Le),
        ">" => compare(CompareOp::Gt),
        ">=" => compare(CompareOp::Ge),
        "|" => (binary(BinaryOp::Or), 1),
        "^" => (binary(BinaryOp::Xor), 2),
        "&" => (binary(BinaryOp::And), 3),
        "<<" => (binary(BinaryOp::ShiftLeft), 4),
        ">>" => (binary(BinaryOp::ShiftRight), 4),
        "+" => (binary(BinaryOp::Add), 5),
        "-" => (binary(BinaryOp::Sub), 5),
        "*" => (binary(BinaryOp::Mul), 6),
        "@" => (Infix::Matmul, 6),
        "/" => (binary(BinaryOp::Div), 6),
        "//" => (binary(BinaryOp::FloorDiv), 6),
        "%" => (binary(BinaryOp::Mod), 6),
        _ => return None,
    })
}

impl<'p, 't> Parser<'p, 't> {
    pub fn expression(&mut self) -> Result<Argument<'p>> {
        // The left operands that wait for their right ones, with operators that bind ever more tightly.
        let mut waiting: Vec<(Argument<'p>, Token<'t>, Infix, u8)> = Vec::new();
        loop {
            let mut right = self.prefixed()?;
            let (token, next) = (self.cursor.peek(), infix(self.cursor.peek()));
            let next_precedence = next.map_or(0, |(_, precedence)| precedence);
            while let Some((left, operator, op, _)) = waiting.pop_if(|(.., precedence)| *precedence >= next_precedence)
            {
                if let (Infix::Compare(_), Some((Infix::Compare(_), _))) = (op, next) {
                    return Err(self
                        .cursor
                        .locate(token, invalid!("comparisons do not chain; write `(a < b) & (b < c)`")));
                }
                right = self.build(operator, |builder| apply_infix(builder, op, left, right))?;
            }
            let Some((op, precedence)) = next else { return Ok(right) };
            self.cursor.advance();
            self.cursor.skip_line_ends();
            waiting.push((right, token, op, precedence));
        }
    }

    fn prefixed(&mut self) -> Result<Argument<'p>> {
        let token = self.cursor.peek();
        let op = match token.text {
            "-" => UnaryOp::Neg,
            "~" => UnaryOp::Not,
            _ => return self.power(),
        };
        let operand = self.nested(Self::prefixed)?;
        self.build(token, |builder| apply_unary(builder, op, operand))
    }

    fn power(&mut self) -> Result<Argument<'p>> {
        let mut base = self.primary()?;
        while self.cursor.peek().is("[") {
            base = Argument::Value(self.subscripted(base)?);
        }
        let token = self.cursor.peek();
        if !token.is("**") {
            return Ok(base);
        }
        let exponent = self.nested(Self::prefixed)?;
        self.build(token, |builder| match (base, exponent) {
            (Argument::Value(base), Argument::Number(Number::Float(0.5))) => Argument::Value(base.sqrt()),
            (Argument::Value(base), _) => Argument::Value(base.pow(exponent)),
            _ => apply_infix(builder, Infix::Binary(BinaryOp::Pow), base, exponent),
        })
    }

    fn primary(&mut self) -> Result<Argument<'p>> {
        let token = self.cursor.peek();
        if let Some(number) = self.number()? {
            Ok(Argument::Number(number))
        } else if token.is("(") {
            self.nested(Self::expression)
        } else if DType::from_name(token.text).is_some() {
            let literal = self.typed_literal()?;
            self.build(token, |builder| Argument::Value(builder.constant(literal)))
        } else if token.kind == Kind::Word && self.cursor.second_is("(") {
            self.call()
        } else {
            self.variable()
        }
    }

    fn variable(&mut self) -> Result<Argument<'p>> {
        let token = self.cursor.peek();
        let error = match token.name() {
            None if token.is("[") => invalid!("a tensor literal needs its dtype, as in `f32([1, 2])`"),
            None => return Err(self.cursor.unexpected("an expression")),
            Some(name) => match self.variables.get(&name) {
                Some(&variable) => {
                    self.cursor.advance();
                    return Ok(variable);
                }
                None if self.symbols.contains_key(&name) => {
                    invalid!("{token} is a size; as a tensor it is `size({})`", token.text)
                }
                None => unknown("variable", &name, self.variables.keys().map(AsRef::as_ref)),
            },
        };
        Err(self.cursor.locate(token, error))
    }

    fn subscripted(&mut self, base: Argument<'p>) -> Result<Value<'p>> {
        let token = self.cursor.peek();
        let subscripts = self.list("[", "]", Self::subscript)?;
        let result = self.build(token, |builder| apply_subscripts(base.into_value(builder), subscripts))?;
        result.map_err(|error| self.cursor.locate(token, error))
    }

    fn subscript(&mut self) -> Result<Subscript> {
        if self.cursor.accept("...") {
            return Ok(Subscript::Ellipsis);
        }
        let start = self.bound()?;
        if !self.cursor.accept(":") {
            return start.map(Subscript::Index).ok_or_else(|| self.cursor.unexpected("an index or a slice"));
        }
        let slice = Slice::new(start, self.bound()?);
        let step = if self.cursor.accept(":") { self.bound()? } else { None };
        Ok(Subscript::Slice(slice.step_by(step.unwrap_or(Dim::ONE))))
    }

    fn bound(&mut self) -> Result<Option<Dim>> {
        let is_absent = [":", ",", "]"].contains(&self.cursor.peek().text);
        (!is_absent).then(|| self.size()).transpose()
    }
}

fn apply_subscripts(mut value: Value<'_>, subscripts: Vec<Subscript>) -> Result<Value<'_>> {
    let named = subscripts.iter().filter(|subscript| !matches!(subscript, Subscript::Ellipsis)).count();
    ensure!(subscripts.len() - named <= 1, "a subscript may have only one `...`");
    ensure!(named <= value.rank(), "{} has {} axes, but the subscript has {named}", value.ty(), value.rank());
    let (mut slices, mut indices) = (Vec::new(), Vec::new());
    for subscript in subscripts {
        match subscript {
            Subscript::Slice(slice) => slices.push(slice),
            Subscript::Ellipsis => slices.extend(vec![Slice::from(..); value.rank() - named]),
            Subscript::Index(index) => {
                indices.push((slices.len() as i64, index));
                slices.push(Slice::from(..));
            }
        }
    }
    if slices.iter().any(|slice| *slice != Slice::from(..)) {
        value = value.slice(slices);
    }
    Ok(indices.into_iter().rev().fold(value, |value, (axis, index)| value.index_axis(axis, index)))
}

/// An op on a plain number gives a plain number, so `x / sqrt(2)` works for any float `x`.
pub(super) fn apply_unary<'b>(builder: &'b Builder, op: UnaryOp, operand: Argument<'b>) -> Argument<'b> {
    match operand {
        Argument::Number(number @ Number::Integer(_)) => Argument::Number(element::unary(op, number)),
        Argument::Number(number) if op.accepts(number.default_dtype()) => Argument::Number(element::unary(op, number)),
        _ => Argument::Value(operand.into_value(builder).unary(op)),
    }
}

pub(super) fn apply_infix<'b>(
    builder: &'b Builder,
    op: Infix,
    left: Argument<'b>,
    right: Argument<'b>,
) -> Argument<'b> {
    if let (Infix::Binary(op), Argument::Number(a), Argument::Number(b)) = (op, left, right)
        && let Some(number) = fold(op, a, b)
    {
        return Argument::Number(number);
    }
    let left = builder.scalar(left.common_dtype(right), left);
    Argument::Value(match op {
        Infix::Binary(op) => left.binary(op, right),
        Infix::Compare(op) => left.compare(op, right),
        Infix::Matmul => left.matmul(right.into_value(builder)),
    })
}

/// Arithmetic on two plain numbers, much as in Python: `1 / 2` and `2 ** -1` are 0.5.
fn fold(op: BinaryOp, a: Number, b: Number) -> Option<Number> {
    /// Integers up to here stay exact, which is well beyond u64 and well within i128.
    const LARGEST: f64 = 1e30;
    let is_whole = |number: Number| matches!(number, Number::Integer(_)) && number.to_f64().abs() <= LARGEST;
    if matches!(a, Number::Bool(_)) || matches!(b, Number::Bool(_)) {
        return None;
    }
    let float = op.accepts(DType::F64).then(|| element::binary(op, DType::F64, Number::Float(a.to_f64()), b));
    let is_integer = match op {
        BinaryOp::Div | BinaryOp::Atan2 => false,
        BinaryOp::Mul => float?.to_f64().abs() <= LARGEST,
        BinaryOp::Pow => b.fit(DType::U64).is_ok() && float?.to_f64().abs() <= u64::MAX as f64,
        BinaryOp::FloorDiv | BinaryOp::Rem | BinaryOp::Mod => b.to_f64() != 0.0,
        BinaryOp::ShiftLeft => a.fit(DType::I64).is_ok() && (0.0..64.0).contains(&b.to_f64()),
        BinaryOp::ShiftRight => a.fit(DType::I64).is_ok() || a.fit(DType::U64).is_ok(),
        _ => true,
    };
    if is_integer && is_whole(a) && is_whole(b) { Some(element::binary(op, DType::I64, a, b)) } else { float }
}
