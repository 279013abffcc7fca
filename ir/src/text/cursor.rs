//! A position among the tokens, and the small steps of parsing.

use std::borrow::Cow;

use super::lexer::{Kind, Token, tokenize};
use crate::error::{invalid, over_limit};
use crate::{Error, Result};

/// The deepest that brackets and prefix operators may nest.
const MAX_NESTING: usize = 200;

pub(super) struct Cursor<'t> {
    text: &'t str,
    /// The last is [`Kind::End`], which is never passed.
    tokens: Vec<Token<'t>>,
    position: usize,
    depth: usize,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str) -> Result<Cursor<'t>> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Ok(Cursor { text, tokens: tokenize(text)?, position: 0, depth: 0 })
    }

    pub fn rest(&self) -> &[Token<'t>] {
        &self.tokens[self.position..]
    }

    pub fn peek(&self) -> Token<'t> {
        self.tokens[self.position]
    }

    /// Whether the token after the next is this mark.
    pub fn second_is(&self, text: &str) -> bool {
        self.rest().get(1).is_some_and(|token| token.is(text))
    }

    pub fn advance(&mut self) -> Token<'t> {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    /// Passes the next token if it is this word or mark.
    pub fn accept(&mut self, text: &str) -> bool {
        let matches = self.peek().is(text);
        self.position += usize::from(matches);
        matches
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.accept(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    pub fn expect_name(&mut self, of_what: &str) -> Result<(Token<'t>, Cow<'t, str>)> {
        let token = self.peek();
        match token.name() {
            Some(name) => Ok((self.advance(), name)),
            None if token.kind == Kind::Word => {
                Err(self.locate(token, invalid!("{token} is reserved; quote it to use it as a name")))
            }
            None => Err(self.unexpected(&format!("the name of {of_what}"))),
        }
    }

    pub fn skip_line_ends(&mut self) {
        while self.peek().kind == Kind::LineEnd {
            self.advance();
        }
    }

    /// Goes one level deeper, at `opener`.
    pub fn enter(&mut self, opener: Token<'_>) -> Result<()> {
        self.depth += 1;
        match self.depth > MAX_NESTING {
            true => Err(self.locate(opener, over_limit!("this is over the limit of {MAX_NESTING} levels of nesting"))),
            false => Ok(()),
        }
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    /// The error for a next token that is not what was `wanted`.
    pub fn unexpected(&self, wanted: &str) -> Error {
        self.locate(self.peek(), invalid!("expected {wanted}, but found {}", self.peek()))
    }

    pub fn locate(&self, token: Token<'_>, error: Error) -> Error {
        token.locate(self.text, error)
    }
}
