//! Functions that refer to other functions and to data, for object files.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self as clif, ExternalName, InstBuilder, StackSlotData, StackSlotKind, types};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::{Context, FinalizedRelocTarget};

use super::translator::{Translator, signature, translate};
use super::{CONVENTION, isa};
use crate::loops::{Function, Linked};
use crate::target::FeatureSet;

/// The namespaces of Cranelift's external names.
const FUNCTIONS: u32 = 0;
const DATA: u32 = 1;

#[derive(Default)]
pub struct LinkedCode {
    pub bytes: Vec<u8>,
    pub references: Vec<Reference>,
}

/// An instruction's field that is still to get the distance to its target.
pub struct Reference {
    pub offset: usize,
    pub field: Field,
    /// The number of a function for a call, and else of data.
    pub target: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The 32 bits that end a `call`.
    X86Call,
    /// The 32 bits that end a `lea`.
    X86Address,
    /// A `bl`.
    ArmCall,
    /// An `adrp`.
    ArmPage,
    /// The `add` after it.
    ArmPageOffset,
}

/// With `for_windows` an x86-64 function is called as Windows does. Its own calls stay as they are.
pub fn compile_linked(function: &Function, features: FeatureSet, for_windows: bool) -> Result<LinkedCode, String> {
    let isa = isa::get(features)?;
    let convention = if for_windows && features != FeatureSet::Neon { CallConv::WindowsFastcall } else { CONVENTION };
    let mut context = Context::for_function(translate(function, features, convention, isa, None));
    let names = context.func.params.user_named_funcs().clone();
    let compiled = context
        .compile(isa, &mut ControlPlane::default())
        .map_err(|error| format!("Cranelift rejected a function: {:?}", error.inner))?;
    let mut references = Vec::new();
    for relocation in compiled.buffer.relocs() {
        let unexpected = || format!("Cranelift made the relocation {relocation:?}");
        let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = relocation.target else {
            return Err(unexpected());
        };
        let field = match (relocation.kind, relocation.addend, names[name].namespace) {
            (Reloc::X86CallPCRel4, -4, FUNCTIONS) => Field::X86Call,
            (Reloc::X86CallPCRel4 | Reloc::X86PCRel4, -4, DATA) => Field::X86Address,
            (Reloc::Arm64Call, 0, FUNCTIONS) => Field::ArmCall,
            (Reloc::Aarch64AdrPrelPgHi21, 0, DATA) => Field::ArmPage,
            (Reloc::Aarch64AddAbsLo12Nc, 0, DATA) => Field::ArmPageOffset,
            _ => return Err(unexpected()),
        };
        references.push(Reference { offset: relocation.offset as usize, field, target: names[name].index });
    }
    Ok(LinkedCode { bytes: compiled.code_buffer().to_vec(), references })
}

impl Translator<'_> {
    pub fn linked(&mut self, op: Linked) -> clif::Value {
        match op {
            Linked::Parameter(number) => self.parameters[usize::from(number)],
            Linked::Call(callee, words) => {
                let (name, words) = (self.external_name(FUNCTIONS, callee), words.map(|word| self.get(word)));
                let signature = self.builder.import_signature(signature(CONVENTION));
                let callee = clif::ExtFuncData { name, signature, colocated: true, patchable: false };
                let callee = self.builder.import_function(callee);
                let call = self.builder.ins().call(callee, &words);
                self.builder.inst_results(call)[0]
            }
            Linked::Data(number) => {
                let name = self.external_name(DATA, number);
                let symbol = clif::GlobalValueData::Symbol { name, offset: 0.into(), colocated: true, tls: false };
                let symbol = self.builder.create_global_value(symbol);
                self.builder.ins().symbol_value(types::I64, symbol)
            }
            Linked::Stack(bytes) => {
                let slot =
                    self.builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 4));
                self.builder.ins().stack_addr(types::I64, slot, 0)
            }
        }
    }

    fn external_name(&mut self, namespace: u32, index: u32) -> ExternalName {
        ExternalName::User(
            self.builder.func.declare_imported_user_function(clif::UserExternalName { namespace, index }),
        )
    }
}
