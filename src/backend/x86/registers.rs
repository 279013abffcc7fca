//! The machine's registers in one numbering, so that a set of them is one word.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    General,
    /// The k registers of AVX-512.
    Mask,
    Vector,
}

impl Class {
    pub const ALL: [Class; 3] = [Class::General, Class::Mask, Class::Vector];
}

/// 0 to 15 are general, 16 to 23 are masks, and 32 to 63 are vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

pub const REGISTER_COUNT: usize = 64;

pub const RAX: Register = Register(0);
pub const RCX: Register = Register(1);
pub const RDX: Register = Register(2);
pub const RBX: Register = Register(3);
pub const RSP: Register = Register(4);
pub const RBP: Register = Register(5);
pub const RSI: Register = Register(6);
pub const RDI: Register = Register(7);

impl Register {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn class(self) -> Class {
        match self.0 {
            0..16 => Class::General,
            16..32 => Class::Mask,
            _ => Class::Vector,
        }
    }

    /// Its number within its class, as instructions encode it.
    pub fn number(self) -> u8 {
        self.0 & if self.0 < 32 { 15 } else { 31 }
    }
}

/// Iterates from the lowest register up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u64);

impl RegisterSet {
    pub const EMPTY: RegisterSet = RegisterSet(0);

    /// The registers of a class with numbers from `first` up to `end`.
    pub const fn range(class: Class, first: usize, end: usize) -> RegisterSet {
        RegisterSet(((1 << end) - (1 << first)) << (class as usize * 16))
    }

    pub const fn with(self, register: Register) -> RegisterSet {
        RegisterSet(self.0 | 1 << register.0)
    }

    pub const fn without(self, register: Register) -> RegisterSet {
        RegisterSet(self.0 & !(1 << register.0))
    }

    pub const fn union(self, other: RegisterSet) -> RegisterSet {
        RegisterSet(self.0 | other.0)
    }

    pub fn intersection(self, other: RegisterSet) -> RegisterSet {
        RegisterSet(self.0 & other.0)
    }

    pub fn difference(self, other: RegisterSet) -> RegisterSet {
        RegisterSet(self.0 & !other.0)
    }

    pub fn of_class(self, class: Class) -> RegisterSet {
        self.intersection(RegisterSet::range(class, 0, if class == Class::Vector { 32 } else { 16 }))
    }

    pub fn contains(self, register: Register) -> bool {
        self.0 >> register.0 & 1 != 0
    }

    pub fn size(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn first(self) -> Option<Register> {
        (self.0 != 0).then(|| Register(self.0.trailing_zeros() as u8))
    }
}

impl Iterator for RegisterSet {
    type Item = Register;

    fn next(&mut self) -> Option<Register> {
        let first = self.first()?;
        self.0 &= self.0 - 1;
        Some(first)
    }
}
