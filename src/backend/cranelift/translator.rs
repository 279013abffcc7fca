//! The state of one translation from the loops to Cranelift's IR, and how values are found in it.
//!
//! Every vector and mask is a 128-bit value, with a narrow one in its low bytes. A true lane of a
//! mask has all of its bits set. A value keeps the Cranelift type that it was made with, and is
//! bitcast, which costs no instruction, where a use needs another.

use cranelift_codegen::ir::{self as clif, AbiParam, Endianness, InstBuilder, MemFlagsData, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use rustc_hash::FxHashMap;

use crate::loops::{Address, Function, Lane, Op, Site, Statement, Type, Value};
use crate::target::FeatureSet;

/// A vector constant is loaded again unless it was used within this many statements. So interleaved
/// chains share the load, and no constant holds a register for long.
const CONSTANT_LIFETIME: u32 = 4;

pub struct Translator<'a> {
    pub function: &'a Function,
    pub builder: FunctionBuilder<'a>,
    pub features: FeatureSet,
    /// The kernel's parameters: the arguments, the scratch, the first task and the last.
    pub parameters: [clif::Value; 4],
    /// The one block that returns. Its parameter is the status.
    pub exit: clif::Block,
    /// Whether the statements in hand lie in a rare branch.
    pub is_cold: bool,
    pub statements_done: u32,
    /// The addresses that the current block has computed and may use again.
    pub pointers: FxHashMap<Address, clif::Value>,
    values: Vec<Option<clif::Value>>,
    /// The vector constants of the current block, each with the time of its last use.
    recent_constants: FxHashMap<u128, (clif::Value, u32)>,
    /// For a dump, what each source location stands for.
    sites: Option<&'a mut Vec<Option<Site>>>,
}

pub fn signature(convention: CallConv) -> clif::Signature {
    let mut signature = clif::Signature::new(convention);
    signature.params = vec![AbiParam::new(types::I64); 4];
    signature.returns = vec![AbiParam::new(types::I64)];
    signature
}

/// If there are `sites`, each instruction has a location, which is a position among them.
pub fn translate(
    function: &Function,
    features: FeatureSet,
    convention: CallConv,
    isa: &dyn TargetIsa,
    sites: Option<&mut Vec<Option<Site>>>,
) -> clif::Function {
    let name = clif::UserFuncName::testcase("kernel");
    let mut translated = clif::Function::with_name_signature(name, signature(convention));

    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut translated, &mut context);
    let (entry, exit) = (builder.create_block(), builder.create_block());
    let parameters = std::array::from_fn(|_| builder.append_block_param(entry, types::I64));
    let status = builder.append_block_param(exit, types::I64);
    let mut translator = Translator {
        function,
        builder,
        features,
        parameters,
        exit,
        is_cold: false,
        statements_done: 0,
        pointers: FxHashMap::default(),
        values: vec![None; function.values.len()],
        recent_constants: FxHashMap::default(),
        sites,
    };
    translator.enter(entry);
    translator.block(&function.body, None);
    translator.leave_with(|own| own.word(0));

    // As the last of the cold blocks it ends the instructions, and its location tells where.
    translator.is_cold = true;
    translator.enter(exit);
    let last = translator.sites.as_ref().map_or(0, |sites| sites.len() - 1);
    translator.builder.set_srcloc(clif::SourceLoc::new(last as u32));
    translator.builder.ins().return_(&[status]);
    translator.builder.seal_all_blocks();
    translator.builder.finalize(isa.frontend_config());
    translated
}

impl Translator<'_> {
    /// Appends a block to the function, and goes on in it.
    pub fn enter(&mut self, block: clif::Block) {
        self.builder.switch_to_block(block);
        self.builder.ensure_inserted_block();
        if self.is_cold {
            self.builder.set_cold_block(block);
        }

        self.recent_constants.clear();
        self.pointers.clear();
    }

    /// The instructions from here on are for this statement. Locations only go up, since Cranelift keeps
    /// them relative to the first, and takes the one just below that for none.
    pub fn locate(&mut self, statement: Option<&Statement>) {
        if let Some(sites) = &mut self.sites {
            self.builder.set_srcloc(clif::SourceLoc::new(sites.len() as u32));
            sites.push(statement.map(Statement::site));
        }
    }

    pub fn is_x86(&self) -> bool {
        self.features != FeatureSet::Neon
    }

    pub fn bind(&mut self, value: Value, translated: clif::Value) {
        self.values[value.index()] = Some(translated);
    }

    /// The value, in the Cranelift type that stands for its own.
    pub fn get(&mut self, value: Value) -> clif::Value {
        self.get_as(value, register_type(self.function.ty(value)))
    }

    pub fn get_as(&mut self, value: Value, wanted: clif::Type) -> clif::Value {
        let ty = self.function.ty(value);
        match (self.function.op(value), ty) {
            (Op::Constant(bits), Type::Word) => self.word(bits as i64),
            (Op::Constant(bits), Type::Mask(..)) => self.constant(wanted, if bits == 0 { 0 } else { u128::MAX }),
            (Op::Constant(bits), _) => self.constant(wanted, pack(ty.lane(), |_| bits)),
            (Op::LaneNumbers, _) => self.constant(wanted, pack(ty.lane(), |lane| lane)),
            _ => {
                let translated = self.values[value.index()].expect("a value is defined before its uses");
                self.bitcast(wanted, translated)
            }
        }
    }

    pub fn bitcast(&mut self, to: clif::Type, value: clif::Value) -> clif::Value {
        if self.builder.func.dfg.value_type(value) == to {
            return value;
        }
        self.builder.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    /// Made at each use, where it becomes an immediate.
    pub fn word(&mut self, value: i64) -> clif::Value {
        self.builder.ins().iconst(types::I64, value)
    }

    pub fn constant(&mut self, ty: clif::Type, bits: u128) -> clif::Value {
        let value = match self.recent_constants.get(&bits) {
            Some(&(value, used)) if self.statements_done - used <= CONSTANT_LIFETIME => value,
            _ => self.fresh_constant(ty, bits),
        };
        self.recent_constants.insert(bits, (value, self.statements_done));
        self.bitcast(ty, value)
    }

    pub fn fresh_constant(&mut self, ty: clif::Type, bits: u128) -> clif::Value {
        let handle = self.builder.func.dfg.constants.insert(bits.to_le_bytes().as_slice().into());
        self.builder.ins().vconst(ty, handle)
    }
}

pub fn register_type(ty: Type) -> clif::Type {
    if ty == Type::Word { types::I64 } else { vector_type(ty.lane()) }
}

pub fn vector_type(lane: Lane) -> clif::Type {
    match lane {
        Lane::I8 => types::I8X16,
        Lane::I16 => types::I16X8,
        Lane::I32 => types::I32X4,
        Lane::I64 => types::I64X2,
        Lane::F32 => types::F32X4,
        Lane::F64 => types::F64X2,
    }
}

/// The register that has `bits(k)` in lane `k`.
fn pack(lane: Lane, bits: impl Fn(u64) -> u64) -> u128 {
    (0..128 / lane.bits()).fold(0, |packed, k| packed | u128::from(bits(k.into())) << (k * lane.bits()))
}
