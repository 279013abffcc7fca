//! Size expressions as text.

use std::fmt::{self, Display, Formatter};

use super::{Atom, Dim, Symbol};

type WriteSymbol<'a> = &'a dyn Fn(&Symbol, &mut Formatter<'_>) -> fmt::Result;

impl Dim {
    /// Writes the expression with the caller's spelling of symbols.
    pub(crate) fn write_with(&self, f: &mut Formatter<'_>, symbol: WriteSymbol<'_>) -> fmt::Result {
        if self.is_overflowed() {
            return f.write_str("<overflow>");
        }
        if let Some(Atom::Div(a, b)) = self.as_atom() {
            return write_quotient(a, b, f, symbol);
        }
        for (position, term) in self.terms().iter().enumerate() {
            f.write_str(match (position, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            if term.coefficient.unsigned_abs() != 1 {
                write!(f, "{}*", term.coefficient.unsigned_abs())?;
            }
            for (position, atom) in term.factors.iter().enumerate() {
                f.write_str(if position == 0 { "" } else { "*" })?;
                write_atom(atom, f, symbol)?;
            }
        }
        match self.constant_term() {
            constant if self.terms().is_empty() => write!(f, "{constant}"),
            0 => Ok(()),
            constant @ 1.. => write!(f, " + {constant}"),
            constant => write!(f, " - {}", constant.unsigned_abs()),
        }
    }
}

fn write_atom(atom: &Atom, f: &mut Formatter<'_>, symbol: WriteSymbol<'_>) -> fmt::Result {
    match atom {
        Atom::Symbol(name) => return symbol(name, f),
        Atom::Div(a, b) => {
            f.write_str("(")?;
            write_quotient(a, b, f, symbol)?;
        }
        Atom::Min(a, b) | Atom::Max(a, b) => {
            f.write_str(if matches!(atom, Atom::Min(..)) { "min(" } else { "max(" })?;
            a.write_with(f, symbol)?;
            f.write_str(", ")?;
            b.write_with(f, symbol)?;
        }
    }
    f.write_str(")")
}

fn write_quotient(a: &Dim, b: &Dim, f: &mut Formatter<'_>, symbol: WriteSymbol<'_>) -> fmt::Result {
    for (separator, operand) in [("", a), (" // ", b)] {
        f.write_str(separator)?;
        match operand.as_atom() {
            Some(atom) => write_atom(atom, f, symbol)?,
            None if operand.terms().is_empty() => operand.write_with(f, symbol)?,
            None => {
                f.write_str("(")?;
                operand.write_with(f, symbol)?;
                f.write_str(")")?;
            }
        }
    }
    Ok(())
}

impl Display for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_with(f, &|symbol, f| symbol.fmt(f))
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
