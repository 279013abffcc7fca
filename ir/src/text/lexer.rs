//! Text to tokens, and tokens back to places in the text.

use std::borrow::Cow;
use std::fmt;

use crate::error::{invalid, over_limit};
use crate::{DType, Error, Origin, Result};

/// Longer ones come before their prefixes.
const PUNCTUATION: &[&str] = &[
    "...", "->", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "(", ")", "[", "]", "{", "}", ",", ":", "=", "+", "-",
    "*", "@", "/", "%", "&", "|", "^", "~", "<", ">",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Quoted,
    Number,
    Punctuation,
    /// A semicolon, or a line's end outside round and square brackets.
    LineEnd,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    line: u32,
    column: u32,
}

pub(super) fn tokenize(text: &str) -> Result<Vec<Token<'_>>> {
    if u32::try_from(text.len() + 1).is_err() {
        return Err(over_limit!("the text is over the limit of 4 GiB"));
    }
    let (mut rest, mut tokens) = (text, Vec::new());
    let (mut line, mut column, mut open_brackets) = (1, 1, 0u32);
    while let Some(first) = rest.chars().next() {
        let (kind, length) = match first {
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            '\n' if open_brackets > 0 => (None, 1),
            '\n' | ';' => (Some(Kind::LineEnd), 1),
            // Files that are joined keep their byte order marks.
            _ if first.is_whitespace() || first == '\u{feff}' => (None, first.len_utf8()),
            _ => {
                let here = Token { kind: Kind::End, text: &rest[..first.len_utf8()], line, column };
                let (kind, length) = measure(rest, first).map_err(|error| here.locate(text, error))?;
                (Some(kind), length)
            }
        };
        let (taken, after) = rest.split_at(length);
        tokens.extend(kind.map(|kind| Token { kind, text: taken, line, column }));
        match first {
            '(' | '[' => open_brackets += 1,
            ')' | ']' => open_brackets = open_brackets.saturating_sub(1),
            _ => {}
        }
        (line, column) = if first == '\n' { (line + 1, 1) } else { (line, column + taken.chars().count() as u32) };
        rest = after;
    }
    // An error at the end points just past the last thing written, not at an empty line.
    let last = tokens.iter().rfind(|token| token.kind != Kind::LineEnd);
    let (line, column) = last.map_or((1, 1), |last| (last.line, last.column + last.text.chars().count() as u32));
    tokens.push(Token { kind: Kind::End, text: "", line, column });
    Ok(tokens)
}

/// The kind and length of the token that `rest` starts with.
fn measure(rest: &str, first: char) -> Result<(Kind, usize)> {
    if first == '"' {
        return Ok((Kind::Quoted, unquote(rest)?.1));
    }
    if starts_word(first) {
        return Ok((Kind::Word, rest.find(|next| !continues_word(next)).unwrap_or(rest.len())));
    }
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|next: char| next.is_ascii_digit()) {
        let is_part = |(at, next): &(usize, char)| match next {
            '+' | '-' => rest[..*at].ends_with(['e', 'E']) && !rest.starts_with("0x"),
            _ => *next == '.' || continues_word(*next),
        };
        return Ok((Kind::Number, rest.char_indices().find(|next| !is_part(next)).map_or(rest.len(), |(at, _)| at)));
    }
    match PUNCTUATION.iter().find(|mark| rest.starts_with(**mark)) {
        Some(mark) => Ok((Kind::Punctuation, mark.len())),
        None => Err(invalid!("unexpected character {first:?}")),
    }
}

fn starts_word(character: char) -> bool {
    character.is_alphabetic() || character == '_'
}

/// Many scripts need combining marks, and macOS writes accents as such.
fn continues_word(character: char) -> bool {
    character.is_alphanumeric() || unicode_ident::is_xid_continue(character)
}

/// Whether a name must be quoted because the word has a meaning of its own.
pub(super) fn is_reserved(word: &str) -> bool {
    matches!(word, "func" | "require" | "if" | "for" | "yield" | "inf" | "nan" | "true" | "false")
        || DType::from_name(word).is_some()
}

/// The contents and the length of the string that `text` starts with. The escapes are Rust's.
fn unquote(text: &str) -> Result<(String, usize)> {
    let (mut contents, mut characters) = (String::new(), text[1..].chars());
    loop {
        contents.push(match characters.next() {
            None | Some('\n') => return Err(invalid!("this quote is not closed on its line")),
            Some('"') => return Ok((contents, text.len() - characters.as_str().len())),
            Some('\\') => unescape(&mut characters).ok_or_else(|| invalid!("this string has an unknown escape"))?,
            Some(plain) => plain,
        });
    }
}

fn unescape(characters: &mut std::str::Chars<'_>) -> Option<char> {
    match characters.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '0' => Some('\0'),
        'u' => {
            let (digits, after) = characters.as_str().strip_prefix('{')?.split_once('}')?;
            *characters = after.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        same @ ('"' | '\'' | '\\') => Some(same),
        _ => None,
    }
}

/// Writes a name so that it reads back as one token: bare where it can, and else quoted.
pub(super) struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Name(name) = *self;
        let is_bare = name.starts_with(starts_word) && name.chars().all(continues_word) && !is_reserved(name);
        if is_bare { f.write_str(name) } else { write!(f, "{name:?}") }
    }
}

impl<'t> Token<'t> {
    /// Whether it is this word or mark. A quoted name is neither.
    pub fn is(self, text: &str) -> bool {
        self.text == text
    }

    /// The name that it spells, if it is one.
    pub fn name(self) -> Option<Cow<'t, str>> {
        match self.kind {
            Kind::Word if !is_reserved(self.text) => Some(self.text.into()),
            Kind::Quoted => unquote(self.text).ok().map(|(contents, _)| contents.into()),
            _ => None,
        }
    }

    pub fn origin(self) -> Origin {
        Origin::Text { line: self.line, column: self.column }
    }

    /// The error with this token's place before it, and its line and a caret after it.
    pub fn locate(self, text: &str, error: Error) -> Error {
        /// How many characters of a long line are shown on either side.
        const REACH: usize = 80;
        let line = text.lines().nth(self.line as usize - 1).unwrap_or_default();
        let skipped = (self.column as usize - 1).saturating_sub(REACH);
        let mut shown =
            line.chars().skip(skipped).map(|character| if character.is_control() { ' ' } else { character });
        let before: String = shown.by_ref().take(self.column as usize - 1 - skipped).collect();
        let from_here: String = shown.by_ref().take(REACH).collect();
        let [cut_start, cut_end] = [skipped > 0, shown.next().is_some()].map(|is_cut| if is_cut { "..." } else { "" });
        let indent = " ".repeat(cut_start.len() + before.chars().count());
        let carets = "^".repeat(self.text.chars().count().clamp(1, REACH));
        let number = self.line.to_string();
        let margin = " ".repeat(number.len());
        let excerpt = format!(" {number} | {cut_start}{before}{from_here}{cut_end}\n {margin} | {indent}{carets}");
        Error::new(error.kind(), format!("{}: {error}\n{excerpt}", self.origin()))
    }
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::End => f.write_str("the end of the text"),
            Kind::LineEnd if self.is("\n") => f.write_str("the end of the line"),
            _ => write!(f, "`{:.80}`", self.text),
        }
    }
}
