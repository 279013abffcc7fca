//! What each stretch of machine code is for. A back end keeps this only when it compiles for a dump.

use crate::loops::Site;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Purpose {
    /// `None` for the prologue and the epilogue. A copy of a value, to any place, has that value's site.
    pub site: Option<Site>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    /// One store to the stack, for want of a register.
    Spill,
    Reload,
}

/// Offsets in the code, in order, each with the purpose of the bytes from there to the next.
#[derive(Default)]
pub struct Spans(Vec<(usize, Purpose)>);

impl Purpose {
    pub fn plain(site: Option<Site>) -> Purpose {
        Purpose { site, role: Role::Plain }
    }
}

impl Spans {
    /// It replaces a span that has no bytes.
    pub fn start(&mut self, offset: usize, purpose: Purpose) {
        self.0.pop_if(|(last, _)| *last == offset);
        self.0.push((offset, purpose));
    }

    pub fn at(&self, offset: usize) -> Purpose {
        let started = &self.0[..self.0.partition_point(|(start, _)| *start <= offset)];
        started.last().map(|(_, purpose)| *purpose).unwrap_or_default()
    }

    pub fn purposes(&self) -> impl Iterator<Item = Purpose> {
        self.0.iter().map(|(_, purpose)| *purpose)
    }
}
