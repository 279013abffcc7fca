//! The arguments of a call. A parameter's name decides how its argument is read.

use super::function::Parser;
use super::functions::Function;
use super::lexer::{Kind, Token};
use super::suggest::unknown;
use crate::builder::Argument;
use crate::error::invalid;
use crate::number::Number;
use crate::{BinaryOp, Builder, DType, Dim, Result, Value};

/// The arguments of one call. One that was left out keeps its default.
pub(super) struct Arguments<'p> {
    given: Vec<&'static str>,
    /// The arguments that are tensors or numbers, under their parameters' names.
    operands: Vec<(&'static str, Argument<'p>)>,
    /// Those that are sizes or lists of them.
    sizes: Vec<(&'static str, Vec<Dim>)>,
    pub parts: Vec<Argument<'p>>,
    pub axes: Option<Vec<i64>>,
    pub axis: i64,
    pub keepdims: bool,
    /// The other flags that are true.
    flags: Vec<&'static str>,
    pub combine: Option<BinaryOp>,
    pub correction: u32,
    pub epsilon: f64,
    pub dtype: DType,
}

impl<'p> Arguments<'p> {
    fn new() -> Box<Self> {
        Box::new(Arguments {
            given: Vec::new(),
            operands: Vec::new(),
            sizes: Vec::new(),
            parts: Vec::new(),
            axes: None,
            axis: 0,
            keepdims: false,
            flags: Vec::new(),
            combine: None,
            correction: 0,
            epsilon: 1e-5,
            dtype: DType::F32,
        })
    }

    pub fn flag(&self, name: &str) -> bool {
        self.flags.contains(&name)
    }

    /// The axis of an op whose default is the last.
    pub fn axis_or_last(&self) -> i64 {
        if self.given.contains(&"axis") { self.axis } else { -1 }
    }

    pub fn operand_or(&self, name: &str, default: Number) -> Argument<'p> {
        self.optional(name).unwrap_or(Argument::Number(default))
    }

    /// A required operand, or one whose default is 0.
    pub fn operand(&self, name: &str) -> Argument<'p> {
        self.operand_or(name, Number::Integer(0))
    }

    pub fn optional(&self, name: &str) -> Option<Argument<'p>> {
        self.operands.iter().find(|(own, _)| *own == name).map(|(_, operand)| *operand)
    }

    pub fn tensor(&self, builder: &'p Builder, name: &str) -> Value<'p> {
        self.operand(name).into_value(builder)
    }

    pub fn size_or(&self, name: &str, default: i64) -> Dim {
        self.sizes(name).first().cloned().unwrap_or(default.into())
    }

    pub fn sizes(&self, name: &str) -> &[Dim] {
        self.sizes.iter().find(|(own, _)| *own == name).map_or(&[], |(_, sizes)| sizes)
    }
}

impl<'p, 't> Parser<'p, 't> {
    pub fn call(&mut self) -> Result<Argument<'p>> {
        let name = self.cursor.advance();
        let function = Function::named(name.text).map_err(|error| self.cursor.locate(name, error))?;
        let mut arguments = Arguments::new();
        self.list("(", ")", |parser| {
            let parameter = parser.next_parameter(name, function, &arguments.given)?;
            arguments.given.push(parameter);
            parser.argument(parameter, &mut arguments)
        })?;
        if let Some(missing) = function.required().iter().find(|parameter| !arguments.given.contains(parameter)) {
            return Err(self
                .cursor
                .locate(name, invalid!("`{missing}` is missing; the call is {}", function.usage(name.text))));
        }
        self.build(name, |builder| function.apply(builder, &arguments))?
            .map_err(|error| self.cursor.locate(name, error))
    }

    /// The parameter that the next argument is for, after passing its `keyword=` if it has one.
    fn next_parameter(&mut self, name: Token<'t>, function: Function, given: &[&str]) -> Result<&'static str> {
        let (token, usage) = (self.cursor.peek(), || function.usage(name.text));
        let error = if token.kind == Kind::Word && self.cursor.second_is("=") {
            match function.parameters().find(|parameter| token.is(parameter)) {
                Some(parameter) if given.contains(&parameter) => invalid!("{token} is given twice"),
                Some(parameter) => {
                    self.cursor.advance();
                    self.cursor.advance();
                    return Ok(parameter);
                }
                None if token.text.starts_with("ax") && ["min", "max"].contains(&name.text) => {
                    invalid!("{name} is elementwise; the reduction is `reduce_{}`", name.text)
                }
                None => unknown("parameter", token.text, function.parameters()).context(usage()),
            }
        } else {
            match function.parameters().nth(given.len()) {
                Some(parameter) if function.parameters().zip(given).all(|(a, b)| a == *b) => return Ok(parameter),
                Some(_) => invalid!("this argument needs a keyword, as one before it is out of order"),
                None => invalid!("too many arguments; the call is {}", usage()),
            }
        };
        Err(self.cursor.locate(token, error))
    }

    fn argument(&mut self, parameter: &'static str, arguments: &mut Arguments<'p>) -> Result<()> {
        match parameter {
            "parts" => arguments.parts = self.list("[", "]", Self::expression)?,
            "shape" | "start" | "step" | "count" | "before" | "after" | "strides" | "dilations" => {
                arguments.sizes.push((parameter, self.list("[", "]", Self::size)?));
            }
            "size" | "stride" | "dilation" | "windows" | "groups" => {
                arguments.sizes.push((parameter, vec![self.size()?]))
            }
            "axes" if self.cursor.peek().is("[") => arguments.axes = Some(self.list("[", "]", Self::integer)?),
            "axes" => arguments.axes = Some(vec![self.integer()?]),
            "axis" => arguments.axis = self.integer()?,
            "keepdims" => arguments.keepdims = self.plain_number(DType::Bool)? != 0,
            "exclusive" | "reverse" | "descending" => {
                arguments.flags.extend((self.plain_number(DType::Bool)? != 0).then_some(parameter));
            }
            "combine" => {
                let op = BinaryOp::from_name(self.cursor.peek().text);
                arguments.combine = Some(op.ok_or_else(|| self.cursor.unexpected("`add`, `mul`, `min` or `max`"))?);
                self.cursor.advance();
            }
            "correction" => arguments.correction = self.plain_number(DType::U32)? as u32,
            "epsilon" => arguments.epsilon = f64::from_bits(self.plain_number(DType::F64)?),
            "dtype" => arguments.dtype = self.dtype()?,
            _ => arguments.operands.push((parameter, self.expression()?)),
        }
        Ok(())
    }

    /// The bits, in this dtype, of an expression that involves no tensor.
    fn plain_number(&mut self, dtype: DType) -> Result<u64> {
        let token = self.cursor.peek();
        let bits = match self.expression()? {
            Argument::Number(number) => number.fit(dtype),
            Argument::Value(value) => Err(invalid!("expected a plain {dtype}, but this is a tensor, {}", value.ty())),
        };
        bits.map_err(|error| self.cursor.locate(token, error))
    }
}
