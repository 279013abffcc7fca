//! The locals of a function. They are used again, since engines limit their number, and spend
//! time on each at every branch.

use wasm_encoder::ValType;

use super::demand::Part;
use crate::loops::{Type, Value};

const PARAMETERS: u32 = 4;
const TYPES: [ValType; 3] = [ValType::I32, ValType::I64, ValType::V128];

pub struct Locals {
    /// Of each local, as a position in [`TYPES`].
    kinds: Vec<usize>,
    free: [Vec<u32>; 3],
    /// For each part of each value.
    places: Vec<[Option<u32>; 2]>,
}

impl Locals {
    pub fn new(values: usize) -> Locals {
        Locals { kinds: Vec::new(), free: Default::default(), places: vec![[None; 2]; values] }
    }

    pub fn reserve(&mut self, value: Value, ty: Type, part: Part) {
        let kind = if ty == Type::Word { part as usize } else { 2 };
        let local = self.free[kind].pop().unwrap_or_else(|| {
            self.kinds.push(kind);
            PARAMETERS + self.kinds.len() as u32 - 1
        });
        self.places[value.index()][part as usize] = Some(local);
    }

    pub fn get(&self, value: Value, part: Part) -> Option<u32> {
        self.places[value.index()][part as usize]
    }

    /// The value can still be read until the next [`reserve`](Self::reserve).
    pub fn release(&mut self, value: Value) {
        for local in self.places[value.index()].into_iter().flatten() {
            self.free[self.kinds[(local - PARAMETERS) as usize]].push(local);
        }
    }

    pub fn count(&self) -> usize {
        PARAMETERS as usize + self.kinds.len()
    }

    pub fn types(&self) -> impl Iterator<Item = ValType> {
        self.kinds.iter().map(|&kind| TYPES[kind])
    }
}
