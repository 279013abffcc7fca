//! Loads and stores, each of exactly its bytes and at any alignment.

use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, types};

use super::translator::{Translator, vector_type};
use crate::loops::{Address, Lane, Store, Type, Value};
use crate::target::FeatureSet;

const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

impl Translator<'_> {
    /// Clears the rest of the register, so that no stale subnormal slows the ops on it.
    pub fn load(&mut self, ty: Type, address: Address) -> clif::Value {
        let (pointer, offset) = (self.pointer(address), address.offset);
        let build = self.builder.ins();
        let (whole, scalar) = match ty.bytes() {
            1 => (types::I32X4, build.uload8(types::I32, UNALIGNED, pointer, offset)),
            2 => (types::I32X4, build.uload16(types::I32, UNALIGNED, pointer, offset)),
            4 => (types::F32X4, build.load(types::F32, UNALIGNED, pointer, offset)),
            8 => (types::F64X2, build.load(types::F64, UNALIGNED, pointer, offset)),
            // Without AVX a memory operand must be aligned, yet Cranelift folds any load into
            // `cmpps`. It folds none through a bitcast.
            _ if self.features == FeatureSet::Sse42 => {
                let other = if ty.lane() == Lane::F32 { types::I32X4 } else { types::F32X4 };
                let loaded = build.load(other, UNALIGNED, pointer, offset);
                return self.bitcast(vector_type(ty.lane()), loaded);
            }
            _ => return build.load(vector_type(ty.lane()), UNALIGNED, pointer, offset),
        };
        self.builder.ins().scalar_to_vector(whole, scalar)
    }

    pub fn load_word(&mut self, address: Address) -> clif::Value {
        self.load_element(Type::Word, address)
    }

    pub fn load_splat(&mut self, ty: Type, address: Address) -> clif::Value {
        if ty.lanes() == 1 {
            return self.load(ty, address);
        }
        let element = self.load_element(ty, address);
        self.builder.ins().splat(vector_type(ty.lane()), element)
    }

    pub fn load_lane(&mut self, vector: Value, address: Address, lane: u8) -> clif::Value {
        let ty = self.function.ty(vector);
        let vector = self.get(vector);
        let element = self.load_element(ty, address);
        self.builder.ins().insertlane(vector, element, lane)
    }

    /// A streaming store is an ordinary one here.
    pub fn store(&mut self, kind: Store, address: Address, value: Value) {
        let ty = self.function.ty(value);
        let (bytes, lane) = match kind {
            Store::Lane(lane) => (ty.lane().bytes(), lane),
            Store::Whole | Store::Streaming => (ty.bytes(), 0),
        };
        // These are the lane types that x86 stores in one instruction.
        let stored = match (bytes, lane) {
            _ if ty == Type::Word => self.get(value),
            (1, _) => self.extract(value, types::I8X16, lane),
            (2, _) => self.extract(value, types::I16X8, lane),
            (4, 0) => self.extract(value, types::F32X4, lane),
            (4, _) => self.extract(value, types::I32X4, lane),
            (8, 0) => self.extract(value, types::F64X2, lane),
            (8, _) => self.extract(value, types::I64X2, lane),
            _ => self.get(value),
        };
        let pointer = self.pointer(address);
        self.builder.ins().store(UNALIGNED, stored, pointer, address.offset);
    }

    fn extract(&mut self, value: Value, ty: clif::Type, lane: u8) -> clif::Value {
        let vector = self.get_as(value, ty);
        self.builder.ins().extractlane(vector, lane)
    }

    fn load_element(&mut self, ty: Type, address: Address) -> clif::Value {
        let pointer = self.pointer(address);
        self.builder.ins().load(vector_type(ty.lane()).lane_type(), UNALIGNED, pointer, address.offset)
    }

    /// The address without its offset. On x86 it is spelt out at each access, so that it folds into an
    /// addressing mode. aarch64 has none with both an index and an offset, so a block computes it once.
    fn pointer(&mut self, address: Address) -> clif::Value {
        let (base, key) = (self.get(address.base), Address { offset: 0, ..address });
        let Some((index, scale)) = address.index else { return base };
        if let Some(&pointer) = self.pointers.get(&key) {
            return pointer;
        }
        let mut index = self.get(index);
        if scale > 1 {
            let count = self.word(scale.ilog2().into());
            index = self.builder.ins().ishl(index, count);
        }
        let pointer = self.builder.ins().iadd(base, index);
        if !self.is_x86() {
            self.pointers.insert(key, pointer);
        }
        pointer
    }
}
