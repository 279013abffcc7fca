//! Numbers, typed scalars and tensor literals, read and written.

use std::fmt;

use super::function::Parser;
use super::lexer::{Kind, Token};
use crate::error::{ensure, invalid};
use crate::literal::element_count;
use crate::number::{Number, bit_mask, push_bits};
use crate::{DType, Literal, Result};

impl Parser<'_, '_> {
    /// A number or a bool, if one is next.
    pub fn number(&mut self) -> Result<Option<Number>> {
        let token = self.cursor.peek();
        let number = match token.text {
            "inf" => Number::Float(f64::INFINITY),
            "nan" => Number::Float(f64::NAN),
            "true" | "false" => Number::Bool(token.is("true")),
            _ if token.kind == Kind::Number => read_number(token).map_err(|error| self.cursor.locate(token, error))?,
            _ => return Ok(None),
        };
        self.cursor.advance();
        Ok(Some(number))
    }

    pub fn signed_number(&mut self) -> Result<Number> {
        let is_negative = self.cursor.accept("-");
        match self.number()? {
            Some(number) if !is_negative => Ok(number),
            Some(Number::Float(value)) => Ok(Number::Float(-value)),
            Some(Number::Integer(value)) => Ok(Number::Integer(-value)),
            _ => Err(self.cursor.unexpected("a number")),
        }
    }

    /// `f32(0.5)`, `f32([[1, 2], [3, 4]])`, or `f32[2, 2](1, 2, 3, 4)`.
    pub fn typed_literal(&mut self) -> Result<Literal> {
        let (token, dtype) = (self.cursor.peek(), self.dtype()?);
        let mut bytes = Vec::new();
        let shape = if self.cursor.peek().is("[") {
            let sizes = self.list("[", "]", Self::integer)?;
            let given = self.list("(", ")", |parser| parser.element(dtype, &mut bytes))?.len();
            declared_shape(dtype, &sizes, given).map_err(|error| self.cursor.locate(token, error))?
        } else if self.cursor.peek().is("(") {
            self.nested(|parser| parser.rows(dtype, &mut bytes))?
        } else {
            return Err(self.cursor.unexpected("`(` and a literal"));
        };
        Literal::from_bytes(dtype, &shape, bytes).map_err(|error| self.cursor.locate(token, error))
    }

    /// Appends an element or nested lists of them, and returns their shape.
    fn rows(&mut self, dtype: DType, bytes: &mut Vec<u8>) -> Result<Vec<usize>> {
        if !self.cursor.peek().is("[") {
            return self.element(dtype, bytes).map(|()| Vec::new());
        }
        let mut row_shape = None;
        let rows = self.list("[", "]", |parser| {
            let (token, shape) = (parser.cursor.peek(), parser.rows(dtype, bytes)?);
            match row_shape.get_or_insert_with(|| shape.clone()) {
                first if *first == shape => Ok(()),
                first => Err(parser
                    .cursor
                    .locate(token, invalid!("this row has the shape {shape:?}, but the first has {first:?}"))),
            }
        })?;
        Ok([vec![rows.len()], row_shape.unwrap_or_default()].concat())
    }

    fn element(&mut self, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
        let token = self.cursor.peek();
        let bits = if token.is("nan") && self.cursor.second_is("(") {
            self.cursor.advance();
            nan_bits(dtype, self.nested(Self::signed_number)?)
        } else if token.name().is_some() {
            Err(invalid!("expected a number, but found {token}; to convert a tensor, write `cast(x, {dtype})`"))
        } else {
            self.signed_number()?.fit(dtype)
        };
        push_bits(bytes, dtype, bits.map_err(|error| self.cursor.locate(token, error))?);
        Ok(())
    }
}

fn read_number(token: Token<'_>) -> Result<Number> {
    let text = token.text.replace('_', "");
    let integer = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    match (integer, text.parse::<f64>()) {
        (Ok(integer), _) => Ok(Number::Integer(integer.into())),
        (_, Ok(float)) if float.is_finite() => Ok(Number::Float(float)),
        (_, Ok(_)) => Err(invalid!("{token} is too large for any dtype")),
        _ => Err(invalid!("{token} is not a number")),
    }
}

fn declared_shape(dtype: DType, sizes: &[i64], given: usize) -> Result<Vec<usize>> {
    let shape: Vec<usize> = sizes.iter().filter_map(|&size| size.try_into().ok()).collect();
    ensure!(shape.len() == sizes.len(), "the shape {sizes:?} has a negative size");
    let count = element_count(dtype, &shape)?;
    ensure!(count == given, "{dtype}{shape:?} has {count} elements, but {given} are given");
    Ok(shape)
}

fn nan_bits(dtype: DType, pattern: Number) -> Result<u64> {
    let bits = pattern.fit(DType::U64)?;
    let is_nan = bits & !bit_mask(dtype) == 0 && Number::from_bits(dtype, bits).to_f64().is_nan();
    ensure!(is_nan, "{bits:#x} are not the bits of a NaN in {dtype}");
    Ok(bits)
}

/// Writes an element briefly, but so that it reads back with the same bits.
pub(super) struct Element(pub DType, pub u64);

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Element(dtype, bits) = *self;
        let reads_back = |value: &f64| Number::Float(*value).cast(dtype) == bits;
        match Number::from_bits(dtype, bits) {
            Number::Float(value) if value.is_nan() && !reads_back(&f64::NAN) => write!(f, "nan({bits:#x})"),
            Number::Float(value) if value.is_finite() && dtype != DType::F64 => {
                let shortened =
                    (0..9).filter_map(|decimals| format!("{value:.decimals$e}").parse().ok()).find(reads_back);
                Number::Float(shortened.unwrap_or(value)).fmt(f)
            }
            number => number.fmt(f),
        }
    }
}
