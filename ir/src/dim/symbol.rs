//! The unknowns of size expressions.

use std::fmt;
use std::sync::Arc;

/// An integer that is known only at run time.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol {
    name: Name,
    signed: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Name {
    Text(Arc<str>),
    Numbered(char, u32),
}

impl Symbol {
    /// The size of an axis, which is never negative.
    pub fn size(name: &str) -> Symbol {
        Symbol { name: Name::Text(name.into()), signed: false }
    }

    /// A value that the host gives, which may be negative.
    pub fn value(name: &str) -> Symbol {
        Symbol { name: Name::Text(name.into()), signed: true }
    }

    /// A symbol of the compiler's own, such as a loop counter. It equals no named symbol.
    #[doc(hidden)]
    pub const fn numbered(family: char, number: u32, signed: bool) -> Symbol {
        Symbol { name: Name::Numbered(family, number), signed }
    }

    /// The number of a [`numbered`](Self::numbered) symbol of this family.
    #[doc(hidden)]
    pub fn number_in(&self, family: char) -> Option<u32> {
        match self.name {
            Name::Numbered(own, number) if own == family => Some(number),
            _ => None,
        }
    }

    /// The name that the user gave it.
    pub fn name(&self) -> Option<&str> {
        match &self.name {
            Name::Text(name) => Some(name),
            Name::Numbered(..) => None,
        }
    }

    /// Whether it may be negative.
    pub fn is_signed(&self) -> bool {
        self.signed
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Name::Text(name) => f.write_str(name),
            Name::Numbered(family, number) => write!(f, "{family}{number}"),
        }
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
