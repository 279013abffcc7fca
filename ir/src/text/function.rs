//! A function's header and its statements.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::flow::Target;
use super::lexer::{Kind, Token};
use super::names::Names;
use super::suggest::unknown;
use crate::builder::Argument;
use crate::error::invalid;
use crate::{Builder, DType, Graph, Relation, Result, Symbol, TensorType, Value};

/// The state of parsing one function.
pub(super) struct Parser<'p, 't> {
    pub cursor: &'p mut Cursor<'t>,
    pub builder: &'p Builder,
    pub variables: Names<'t, Argument<'p>>,
    pub symbols: Names<'t, Symbol>,
    /// Among the inputs, a new name in a size declares a symbol.
    pub declares_symbols: bool,
    /// In the type of a result or a carried value, it gets the new names.
    pub new_names: Option<Vec<Symbol>>,
    /// How many lie around the next token, inlined arms too.
    pub blocks: usize,
}

/// An entry of the list after `->`: `name`, and optionally `: type` and `= variable`.
struct DeclaredOutput<'t> {
    name: Cow<'t, str>,
    annotation: Option<TensorType>,
    variable: (Token<'t>, Cow<'t, str>),
}

/// Parses what follows `func`.
pub(super) fn parse_function(cursor: &mut Cursor<'_>) -> Result<Graph> {
    let (name_token, name) = cursor.expect_name("the function")?;
    let builder = Builder::new(&name);
    let symbols = Names::new(host_symbols(cursor.rest()));
    Parser {
        cursor,
        builder: &builder,
        variables: Names::new(FxHashMap::default()),
        symbols,
        declares_symbols: true,
        new_names: None,
        blocks: 0,
    }
    .function()?;
    builder.finish().map_err(|error| cursor.locate(name_token, error))
}

/// The names in each `= [a, b]` among the inputs. They are found first, as any input's type may use them.
fn host_symbols<'t>(tokens: &[Token<'t>]) -> FxHashMap<Cow<'t, str>, Symbol> {
    let header = tokens.split(|token| token.is("->")).next().unwrap_or_default();
    let lists = header.split(|token| token.is("=")).skip(1);
    let names = lists.flat_map(|list| list.iter().take_while(|token| !token.is("]")).filter_map(|token| token.name()));
    names.map(|name| (name.clone(), Symbol::value(&name))).collect()
}

impl<'p, 't> Parser<'p, 't> {
    fn function(&mut self) -> Result<()> {
        self.list("(", ")", Self::input)?;
        self.declares_symbols = false;
        self.cursor.skip_line_ends();
        self.cursor.expect("->")?;
        let outputs = match self.cursor.peek().is("(") {
            true => self.list("(", ")", Self::declared_output)?,
            false => vec![self.declared_output()?],
        };
        self.cursor.skip_line_ends();
        self.cursor.expect("{")?;
        self.statements()?;
        self.cursor.expect("}")?;
        outputs.into_iter().try_for_each(|output| self.output(output))
    }

    fn input(&mut self) -> Result<()> {
        let (token, name) = self.cursor.expect_name("an input")?;
        if self.variables.contains_key(&name) {
            return Err(self.cursor.locate(token, invalid!("two inputs are called `{name}`")));
        }
        self.cursor.expect(":")?;
        let ty = self.tensor_type()?;
        let input = self.build(token, |builder| builder.input(&name, ty.dtype, ty.shape))?;
        if self.cursor.accept("=") {
            let host_value = |parser: &mut Self| Ok(Symbol::value(&parser.cursor.expect_name("a host value")?.1));
            let symbols = self.list("[", "]", host_value)?;
            self.build(token, |_| input.bind_host_values(|_, _| symbols))?;
        }
        self.variables.insert(name, Argument::Value(input));
        Ok(())
    }

    fn declared_output(&mut self) -> Result<DeclaredOutput<'t>> {
        let (token, name) = self.cursor.expect_name("an output")?;
        let annotation = self.annotation()?;
        let variable =
            if self.cursor.accept("=") { self.cursor.expect_name("a variable")? } else { (token, name.clone()) };
        Ok(DeclaredOutput { name, annotation, variable })
    }

    fn output(&mut self, output: DeclaredOutput<'t>) -> Result<()> {
        let (token, variable) = output.variable;
        let Some(&result) = self.variables.get(&variable) else {
            return Err(self.cursor.locate(token, invalid!("the output `{variable}` is never assigned")));
        };
        let value = self.annotated(token, result, output.annotation)?;
        self.build(token, |builder| builder.output(&output.name, value))
    }

    pub fn statement(&mut self) -> Result<()> {
        if self.cursor.peek().is("require") {
            return self.requirement();
        }
        if ["sizes", "values"].contains(&self.cursor.peek().text) && self.cursor.second_is("[") {
            return self.reading();
        }
        let targets = self.targets()?;
        match self.is_at_control() {
            true => self.control(targets),
            false => self.assignment(targets),
        }
    }

    fn assignment(&mut self, targets: Vec<Target<'t>>) -> Result<()> {
        let Ok([Target { token, name, annotation, .. }]) = <[_; 1]>::try_from(targets) else {
            return Err(self.cursor.unexpected("`if` or `for`, which alone give several values"));
        };
        let mut result = self.expression()?;
        if annotation.is_some() || matches!(result, Argument::Value(_)) {
            result = Argument::Value(self.annotated(token, result, annotation)?.named(&name));
        }
        self.variables.insert(name, result);
        Ok(())
    }

    fn requirement(&mut self) -> Result<()> {
        let keyword = self.cursor.advance();
        let left = self.size()?;
        let comparison = self.cursor.peek();
        if !["==", "<=", ">=", "<", ">"].contains(&comparison.text) {
            return Err(self.cursor.unexpected("`==`, `<=`, `>=`, `<` or `>`"));
        }
        self.cursor.advance();
        let right = self.size()?;
        let reason = match self.cursor.accept(",") {
            true => self.cursor.expect_name("the reason, in quotes")?.1,
            false => format!("the function requires {left} {} {right}", comparison.text).into(),
        };
        let (left, relation, right) = match comparison.text {
            "==" => (left, Relation::Equal, right),
            "<=" => (left, Relation::AtMost, right),
            "<" => (left + 1, Relation::AtMost, right),
            ">=" => (right, Relation::AtMost, left),
            _ => (right + 1, Relation::AtMost, left),
        };
        self.build(keyword, |builder| builder.require(left, relation, right, &reason))
    }

    pub fn annotation(&mut self) -> Result<Option<TensorType>> {
        self.cursor.accept(":").then(|| self.tensor_type()).transpose()
    }

    /// The result as a tensor, checked against the type written beside its name.
    pub fn annotated(
        &mut self,
        name: Token<'t>,
        result: Argument<'p>,
        annotation: Option<TensorType>,
    ) -> Result<Value<'p>> {
        let dtype = annotation.as_ref().map_or_else(|| result.common_dtype(result), |ty| ty.dtype);
        let value = self.build(name, |builder| builder.scalar(dtype, result))?;
        match annotation {
            Some(ty) if ty != value.ty() => {
                Err(self.cursor.locate(name, invalid!("{name} is {}, not {ty}", value.ty())))
            }
            _ => Ok(value),
        }
    }

    /// `f32[n, 3]`, or `f32` for 0-d.
    fn tensor_type(&mut self) -> Result<TensorType> {
        let dtype = self.dtype()?;
        let shape = if self.cursor.peek().is("[") { self.list("[", "]", Self::size)? } else { Vec::new() };
        Ok(TensorType::new(dtype, shape))
    }

    pub fn dtype(&mut self) -> Result<DType> {
        let (token, names) = (self.cursor.peek(), DType::ALL.iter().map(|dtype| dtype.name()));
        if token.kind != Kind::Word {
            return Err(self.cursor.unexpected("a dtype"));
        }
        self.cursor.advance();
        DType::from_name(token.text).ok_or_else(|| self.cursor.locate(token, unknown("dtype", token.text, names)))
    }

    /// Items between brackets, with commas between them and optionally after the last.
    pub fn list<T>(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.cursor.enter(self.cursor.peek())?;
        self.cursor.expect(open)?;
        let mut items = Vec::new();
        while !self.cursor.accept(close) {
            items.push(item(self)?);
            if !self.cursor.accept(",") && !self.cursor.peek().is(close) {
                return Err(self.cursor.unexpected(&format!("`,` or `{close}`")));
            }
        }
        self.cursor.leave();
        Ok(items)
    }

    /// Parses what follows an opening bracket or a prefix operator, which is the next token.
    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let opener = self.cursor.advance();
        self.cursor.enter(opener)?;
        let result = inner(self)?;
        if opener.is("(") {
            self.cursor.expect(")")?;
        }
        self.cursor.leave();
        Ok(result)
    }

    /// Calls the builder, with `token` as the place of its nodes and of its error.
    pub fn build<T>(&self, token: Token<'_>, step: impl FnOnce(&'p Builder) -> T) -> Result<T> {
        self.builder.set_origin(token.origin());
        let result = step(self.builder);
        self.builder.take_error().map_err(|error| self.cursor.locate(token, error))?;
        Ok(result)
    }
}
