//! Addresses, and loads and stores of exactly their bytes.

use wasm_encoder::Instruction::*;
use wasm_encoder::MemArg;

use super::FIRST_ADDRESS;
use super::demand::Part;
use super::translator::Translator;
use crate::loops::{Address, Store, Type, Value};

/// With no promise of alignment.
pub fn at_offset(offset: u32) -> MemArg {
    MemArg { offset: offset.into(), align: 0, target: wasm_encoder::MemArgTarget::Memory(0), ordering: None }
}

impl Translator<'_> {
    /// Pushes all of the address but what it returns. That rest is below any valid address, so the
    /// pushed part is never negative. Neighbours push equal sums, which the engine computes once.
    pub fn address(&mut self, Address { base, index, offset }: Address) -> MemArg {
        let near = offset.rem_euclid(FIRST_ADDRESS as i32);
        self.push(base, Part::Low);
        if near != offset {
            self.emit([I32Const(offset - near), I32Add]);
        }
        if let Some((index, scale)) = index {
            self.push(index, Part::Low);
            if scale > 1 {
                self.emit([I32Const(scale.ilog2() as i32), I32Shl]);
            }
            self.emit([I32Add]);
        }
        at_offset(near as u32)
    }

    pub fn load(&mut self, bytes: usize, address: Address) {
        let load = match bytes {
            16 => V128Load,
            8 => V128Load64Zero,
            4 => V128Load32Zero,
            _ => return self.load_splat(bytes, address),
        };
        let place = self.address(address);
        self.emit([load(place)]);
    }

    pub fn load_splat(&mut self, bytes: usize, address: Address) {
        let load = [V128Load8Splat, V128Load16Splat, V128Load32Splat, V128Load64Splat][bytes.ilog2() as usize];
        let place = self.address(address);
        self.emit([load(place)]);
    }

    pub fn load_lane(&mut self, vector: Value, address: Address, lane: u8) {
        let memarg = self.address(address);
        let load = match self.function.ty(vector).lane().bytes() {
            1 => V128Load8Lane { memarg, lane },
            2 => V128Load16Lane { memarg, lane },
            4 => V128Load32Lane { memarg, lane },
            _ => V128Load64Lane { memarg, lane },
        };
        self.apply(&[vector], load);
    }

    pub fn store(&mut self, kind: Store, address: Address, value: Value) {
        let (ty, memarg) = (self.function.ty(value), self.address(address));
        let (bytes, lane) = match kind {
            Store::Lane(lane) => (ty.lane().bytes(), lane),
            Store::Whole | Store::Streaming => (ty.bytes(), 0),
        };
        let store = match bytes {
            _ if ty == Type::Word => I64Store(memarg),
            1 => V128Store8Lane { memarg, lane },
            2 => V128Store16Lane { memarg, lane },
            4 => V128Store32Lane { memarg, lane },
            8 => V128Store64Lane { memarg, lane },
            _ => V128Store(memarg),
        };
        self.apply(&[value], store);
    }
}
