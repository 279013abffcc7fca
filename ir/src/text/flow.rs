//! The statements that hold blocks, or that read sizes.

use std::borrow::Cow;
use std::iter::zip;

use super::function::Parser;
use super::lexer::{Kind, Token};
use super::names::Mark;
use crate::builder::{Argument, Naming, Trip};
use crate::error::invalid;
use crate::flow::check_nesting;
use crate::graph::{is_positive, magnitude};
use crate::{Dim, NodeId, Op, Result, Symbol, TensorType, Value};

/// A variable on the left of `=`.
pub(super) struct Target<'t> {
    pub token: Token<'t>,
    pub name: Cow<'t, str>,
    pub annotation: Option<TensorType>,
    /// The names in its annotation that are no sizes yet.
    pub new_sizes: Vec<Symbol>,
}

/// What a block yields, and the condition after its `while`.
type Yielded<'p> = (Vec<Value<'p>>, Option<Dim>);

impl<'p, 't> Parser<'p, 't> {
    /// Statements, up to `}` or `yield`.
    pub fn statements(&mut self) -> Result<()> {
        self.cursor.skip_line_ends();
        while !self.cursor.peek().is("}") && !self.cursor.peek().is("yield") {
            self.statement()?;
            if !matches!(self.cursor.peek().kind, Kind::LineEnd | Kind::End) && !self.cursor.peek().is("}") {
                return Err(self.cursor.unexpected("an operator or the end of the line"));
            }
            self.cursor.skip_line_ends();
        }
        Ok(())
    }

    /// What stands before a statement's expression, `=` included. Only a branch or a loop may have nothing there.
    pub fn targets(&mut self) -> Result<Vec<Target<'t>>> {
        let mut targets = Vec::new();
        if self.is_at_control() {
            return Ok(targets);
        }
        while targets.is_empty() || self.cursor.accept(",") {
            targets.push(self.target("a variable, or `}`")?);
        }
        self.cursor.expect("=")?;
        Ok(targets)
    }

    pub fn is_at_control(&self) -> bool {
        self.cursor.peek().is("if") || self.cursor.peek().is("for")
    }

    fn target(&mut self, what: &str) -> Result<Target<'t>> {
        let (token, name) = self.cursor.expect_name(what)?;
        self.new_names = Some(Vec::new());
        let (annotation, new_sizes) = (self.annotation(), self.new_names.take().unwrap_or_default());
        Ok(Target { token, name, annotation: annotation?, new_sizes })
    }

    /// `sizes [a, b] = tensor`, or `values [a, b] = tensor`.
    pub fn reading(&mut self) -> Result<()> {
        let keyword = self.cursor.advance();
        let make = if keyword.is("sizes") { Symbol::size } else { Symbol::value };
        let names = self.list("[", "]", |parser| parser.cursor.expect_name("a size"))?;
        self.cursor.expect("=")?;
        let tensor = self.expression()?;
        let symbols: Vec<Symbol> = names.iter().map(|(_, name)| make(name)).collect();
        zip(names, &symbols).try_for_each(|((token, _), symbol)| self.declare(token, symbol))?;
        self.build(keyword, |builder| _ = builder.apply(Op::Read(symbols), &[tensor.into_value(builder)]))
    }

    /// The `if` or `for` whose results are the targets.
    pub fn control(&mut self, targets: Vec<Target<'t>>) -> Result<()> {
        let keyword = self.cursor.advance();
        let naming = |position: usize, axis: usize| {
            let target = targets.get(position)?;
            let symbol = target.annotation.as_ref()?.shape.get(axis)?.as_symbol()?;
            target.new_sizes.contains(symbol).then(|| symbol.clone())
        };
        let results = match keyword.text {
            "if" => self.branch(keyword, &naming)?,
            _ => self.repeat(keyword, &naming)?,
        };
        if results.len() != targets.len() {
            let error = invalid!("{keyword} gives {} values, but {} are named", results.len(), targets.len());
            return Err(self.cursor.locate(keyword, error));
        }
        for (target, result) in zip(targets, results) {
            let value = self.annotated(target.token, Argument::Value(result), target.annotation)?;
            self.variables.insert(target.name.clone(), Argument::Value(value.named(&target.name)));
        }
        Ok(())
    }

    fn branch(&mut self, keyword: Token<'t>, naming: Naming) -> Result<Vec<Value<'p>>> {
        let condition = self.condition()?;
        let taken = condition.as_constant().map(|known| usize::from(known == 0));
        let (mut arms, mut inlined) = (Vec::new(), None);
        for arm in 0..2 {
            if arm == 1 {
                self.cursor.skip_line_ends();
                self.cursor.expect("else")?;
            }
            if taken == Some(arm) {
                inlined = Some(self.block(false)?.0);
                continue;
            }
            let region = self.located(keyword, self.builder.open_region())?;
            let (values, _) = self.block(false)?;
            arms.push(self.located(keyword, self.builder.close_region(region, &values))?);
        }
        match (inlined, arms.try_into()) {
            (None, Ok(arms)) => self.results(keyword, self.builder.join_arms(condition, arms, naming)),
            (inlined, _) => Ok(inlined.unwrap_or_default()),
        }
    }

    /// What follows `for`: `i`, optionally `< trips`, and optionally `with a = x, b: f32[m] = y`.
    fn repeat(&mut self, keyword: Token<'t>, naming: Naming) -> Result<Vec<Value<'p>>> {
        let (counter_token, counter) = self.cursor.expect_name("the counter")?;
        let counter = Symbol::size(&counter);
        let trips = if self.cursor.accept("<") { self.size()? } else { i64::MAX.into() };
        let (mut carried, mut initial, mut types) = (Vec::new(), Vec::new(), Vec::new());
        while self.cursor.accept(if carried.is_empty() { "with" } else { "," }) {
            let target = self.target("a carried value")?;
            self.cursor.expect("=")?;
            let given = self.expression()?;
            let dtype = target.annotation.as_ref().map_or_else(|| given.common_dtype(given), |ty| ty.dtype);
            let value = self.build(target.token, |builder| builder.scalar(dtype, given))?;
            types.push(target.annotation.clone().unwrap_or_else(|| value.ty()));
            initial.push(value);
            carried.push(target);
        }
        let outside = self.mark();
        let varying: Vec<Symbol> = carried.iter().flat_map(|target| &target.new_sizes).cloned().collect();
        varying.iter().chain([&counter]).try_for_each(|symbol| self.declare(counter_token, symbol))?;
        let opened = self.build(keyword, |builder| builder.open_loop(counter, &initial, types, varying))?;
        let (open, current) = self.located(keyword, opened)?;
        for (target, value) in zip(&carried, current) {
            self.variables.insert(target.name.clone(), Argument::Value(value.named(&target.name)));
        }
        let (mut values, proceed) = self.block(true)?;
        self.forget_since(outside);
        let stacked = values.split_off(carried.len().min(values.len()));
        let trip = Trip::new(values).stack(stacked).proceed_if(proceed.unwrap_or(Dim::ONE));
        let node = self.build(keyword, |builder| builder.close_loop(open, trips, trip, naming))?;
        self.results(keyword, node)
    }

    /// `{ statements; yield a, b }`. What it names is forgotten at its end.
    fn block(&mut self, may_end_early: bool) -> Result<Yielded<'p>> {
        let outside = self.mark();
        self.located(self.cursor.peek(), check_nesting(self.blocks))?;
        self.cursor.expect("{")?;
        self.blocks += 1;
        self.statements()?;
        self.blocks -= 1;
        let keyword = self.cursor.peek();
        self.cursor.expect("yield")?;
        let mut values = Vec::new();
        let is_empty = ["}", "while"].contains(&self.cursor.peek().text) || self.cursor.peek().kind == Kind::LineEnd;
        while if values.is_empty() { !is_empty } else { self.cursor.accept(",") } {
            let value = self.expression()?;
            values.push(self.build(keyword, |builder| value.into_value(builder))?);
        }
        let proceed = (may_end_early && self.cursor.accept("while")).then(|| self.condition()).transpose()?;
        self.cursor.skip_line_ends();
        self.cursor.expect("}")?;
        self.forget_since(outside);
        Ok((values, proceed))
    }

    /// A size that holds unless it is 0, a comparison of two sizes, or a variable with one element.
    fn condition(&mut self) -> Result<Dim> {
        let token = self.cursor.peek();
        let variable = token.name().filter(|name| !self.symbols.contains_key(name));
        if let Some(&variable) = variable.and_then(|name| self.variables.get(&name)) {
            self.cursor.advance();
            let read = self.build(token, |builder| variable.into_value(builder).read_values())?;
            let [only] = &read[..] else {
                return Err(self.cursor.locate(token, invalid!("a condition needs one element")));
            };
            return Ok(only.clone());
        }
        let left = self.size()?;
        if !["==", "!=", "<", "<=", ">", ">="].contains(&self.cursor.peek().text) {
            return Ok(left);
        }
        let comparison = self.cursor.advance();
        let excess = left - self.size()?;
        Ok(match comparison.text {
            "==" => Dim::ONE - is_positive(&magnitude(&excess)),
            "!=" => excess,
            "<" => is_positive(&-excess),
            "<=" => is_positive(&(-excess + 1)),
            ">" => is_positive(&excess),
            _ => is_positive(&(excess + 1)),
        })
    }

    fn results(&mut self, keyword: Token<'t>, node: Result<(Op, Vec<NodeId>)>) -> Result<Vec<Value<'p>>> {
        let (op, operands) = self.located(keyword, node)?;
        op.binds().iter().try_for_each(|symbol| self.declare(keyword, symbol))?;
        let count = op.results().map_or(0, <[_]>::len);
        self.build(keyword, |builder| builder.add_results(Ok((op, operands)), count))
    }

    fn declare(&mut self, token: Token<'t>, symbol: &Symbol) -> Result<()> {
        let name = symbol.to_string();
        if self.symbols.contains_key(&*name) {
            return Err(self.cursor.locate(token, invalid!("the size `{symbol}` has a value already")));
        }
        self.symbols.insert(name.into(), symbol.clone());
        Ok(())
    }

    fn mark(&self) -> (Mark, Mark) {
        (self.variables.mark(), self.symbols.mark())
    }

    fn forget_since(&mut self, (variables, symbols): (Mark, Mark)) {
        self.variables.forget_since(variables);
        self.symbols.forget_since(symbols);
    }

    fn located<T>(&self, token: Token<'t>, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.cursor.locate(token, error))
    }
}
