//! Size expressions: integers, symbols, `+ - * // %`, `min` and `max`.

use super::function::Parser;
use super::lexer::Kind;
use super::suggest::unknown;
use crate::error::invalid;
use crate::graph::check_dim;
use crate::number::Number;
use crate::{DType, Dim, Result, Symbol};

impl Parser<'_, '_> {
    pub fn size(&mut self) -> Result<Dim> {
        let first = self.cursor.peek();
        let mut sum = self.size_product()?;

        while self.cursor.accept("+") || self.cursor.peek().is("-") {
            sum = sum + self.size_term()?;
        }
        check_dim(&sum).map_err(|error| self.cursor.locate(first, error))?;
        Ok(sum)
    }

    /// A term after the first, with its minus. The most negative constant has no positive twin.
    fn size_term(&mut self) -> Result<Dim> {
        if !self.cursor.accept("-") {
            return self.size_product();
        }
        Ok(if self.cursor.accept("9223372036854775808") { i64::MIN.into() } else { -self.size_product()? })
    }

    fn size_product(&mut self) -> Result<Dim> {
        let mut product = self.size_factor()?;
        loop {
            let operator = self.cursor.peek();
            let apply: fn(&Dim, &Dim) -> Dim = match operator.text {
                "*" => |a, b| a * b,
                "//" => Dim::floor_div,
                "%" => Dim::modulo,
                "/" => return Err(self.cursor.locate(operator, invalid!("sizes are divided with `//`"))),
                _ => return Ok(product),
            };
            self.cursor.advance();
            let factor = self.size_factor()?;
            if factor == 0 && !operator.is("*") {
                return Err(self.cursor.locate(operator, invalid!("a size is divided by 0")));
            }
            product = apply(&product, &factor);
        }
    }

    fn size_factor(&mut self) -> Result<Dim> {
        let token = self.cursor.peek();
        let is_number = |ahead: usize| self.cursor.rest().get(ahead).is_some_and(|token| token.kind == Kind::Number);
        match token.text {
            _ if is_number(usize::from(token.is("-"))) => self.integer().map(Dim::from),
            "-" => Ok(-self.nested(Self::size_factor)?),
            "(" => self.nested(Self::size),
            "min" | "max" if self.cursor.second_is("(") => {
                self.cursor.advance();
                let pick = if token.is("min") { Dim::minimum } else { Dim::maximum };
                let extreme = self.list("(", ")", Self::size)?.into_iter().reduce(|a, b| pick(&a, &b));
                extreme.ok_or_else(|| self.cursor.locate(token, invalid!("{token} needs at least one size")))
            }
            _ => self.symbol().map(Dim::from),
        }
    }

    fn symbol(&mut self) -> Result<Symbol> {
        let token = self.cursor.peek();
        let Some(name) = token.name() else { return Err(self.cursor.unexpected("a size")) };
        self.cursor.advance();
        if let Some(symbol) = self.symbols.get(&name) {
            return Ok(symbol.clone());
        }
        let error = match self.variables.get(&name) {
            _ if self.declares_symbols => {
                self.symbols.insert(name.clone(), Symbol::size(&name));
                return Ok(Symbol::size(&name));
            }
            None if let Some(new_names) = &mut self.new_names => {
                new_names.push(Symbol::size(&name));
                return Ok(Symbol::size(&name));
            }
            Some(_) => invalid!("{token} is a variable, but a size is made of integers and the inputs' symbols"),
            None => unknown("size", &name, self.symbols.keys().map(AsRef::as_ref)),
        };
        Err(self.cursor.locate(token, error))
    }

    pub fn integer(&mut self) -> Result<i64> {
        let token = self.cursor.peek();
        let bits = match self.signed_number()? {
            number @ Number::Integer(_) => number.fit(DType::I64),
            number => Err(invalid!("expected an integer, but found {number}")),
        };
        bits.map(|bits| bits as i64).map_err(|error| self.cursor.locate(token, error))
    }
}
