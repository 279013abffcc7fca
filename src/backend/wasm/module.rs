//! Collects functions into a module that has one memory and no imports.

use wasm_encoder::Instruction::{self, *};
use wasm_encoder::{
    CodeSection, ConstExpr, ElementSection, Elements, Encode, ExportKind, ExportSection, FunctionSection,
    GlobalSection, GlobalType, MemorySection, MemoryType, Module, NameMap, NameSection, RefType, Section, SectionId,
    TableSection, TableType, TypeSection, ValType,
};

use super::PAGE_BYTES;
use super::translator::{Constants, translate};
use crate::loops::Function;

/// Functions are numbered in the order in which they are added.
pub struct Code {
    types: TypeSection,
    functions: FunctionSection,
    bodies: CodeSection,
    exports: ExportSection,
    tables: TableSection,
    hook_type: Option<u32>,
    names: NameMap,
    constants: Constants,
}

impl Code {
    pub fn new() -> Code {
        let mut types = TypeSection::new();
        types.ty().function([ValType::I64; 4], [ValType::I64]);
        let (functions, bodies, exports, tables, hook_type, names, constants) = Default::default();
        Code { types, functions, bodies, exports, tables, hook_type, names, constants }
    }

    /// Profilers show the name. It fails only if the function is too large for an engine.
    pub fn add(&mut self, name: &str, function: &Function) -> Result<u32, String> {
        let body = translate(function, &mut self.constants)?;
        Ok(self.push(name, 0, &body))
    }

    /// A function of the usual type, for what the loops IR cannot say.
    pub fn add_instructions(&mut self, name: &str, instructions: &[Instruction]) -> u32 {
        self.push(name, 0, &without_locals(instructions))
    }

    /// A function of the usual type that passes its first word to the `(i32) -> ()` in an exported table of
    /// one slot. That does nothing until a host replaces it. A module can have only one.
    pub fn add_hook(&mut self, table_name: &str) -> u32 {
        self.types.ty().function([ValType::I32], []);
        let ty = self.types.len() - 1;
        let call = CallIndirect { type_index: ty, table_index: 0 };
        let hook = self.add_instructions("hook", &[LocalGet(0), I32WrapI64, I32Const(0), call, I64Const(0)]);
        let element_type = RefType::FUNCREF;
        self.tables.table(TableType { element_type, table64: false, minimum: 1, maximum: Some(1), shared: false });
        self.exports.export(table_name, ExportKind::Table, 0);
        self.hook_type = Some(ty);
        hook
    }

    /// Exports a function with parameters and a result of I32 or I64. I32 is unsigned.
    pub fn export(&mut self, name: &str, callee: u32, parameters: &[ValType], result: Option<ValType>) {
        let mut instructions = Vec::new();
        for number in 0..4 {
            match parameters.get(number as usize) {
                Some(ValType::I32) => instructions.extend([LocalGet(number), I64ExtendI32U]),
                Some(_) => instructions.push(LocalGet(number)),
                None => instructions.push(I64Const(0)),
            }
        }
        instructions.push(Call(callee));
        match result {
            Some(ValType::I32) => instructions.push(I32WrapI64),
            Some(_) => {}
            None => instructions.push(Drop),
        }
        self.types.ty().function(parameters.iter().copied(), result);
        let number = self.push(name, self.types.len() - 1, &without_locals(&instructions));
        self.exports.export(name, ExportKind::Func, number);
    }

    /// The module, with at least this much memory. Each piece of `data` starts at its address, and is made of
    /// consecutive slices.
    pub fn finish(mut self, memory_bytes: u64, data: &[(u32, Vec<&[u8]>)]) -> Vec<u8> {
        let (mut memories, mut globals, mut names) = (MemorySection::new(), GlobalSection::new(), NameSection::new());
        let minimum = memory_bytes.div_ceil(PAGE_BYTES as u64);
        memories.memory(MemoryType { minimum, maximum: None, memory64: false, shared: false, page_size_log2: None });
        self.exports.export("memory", ExportKind::Memory, 0);
        let mut elements = ElementSection::new();
        if let Some(ty) = self.hook_type {
            let idle = self.push("idle", ty, &without_locals(&[]));
            elements.active(None, &ConstExpr::i32_const(0), Elements::Functions([idle][..].into()));
        }
        names.functions(&self.names);
        let mut constants = Vec::from_iter(self.constants);
        constants.sort_unstable_by_key(|&(_, number)| number);
        for (bits, _) in constants {
            let ty = GlobalType { val_type: ValType::V128, mutable: true, shared: false };
            globals.global(ty, &ConstExpr::v128_const(bits as i128));
        }

        let mut module = Module::new();
        module.section(&self.types).section(&self.functions).section(&self.tables).section(&memories);
        module.section(&globals).section(&self.exports).section(&elements).section(&self.bodies);
        let mut bytes = module.finish();
        append_data(&mut bytes, data);
        names.append_to(&mut bytes);
        bytes
    }

    fn push(&mut self, name: &str, ty: u32, body: &wasm_encoder::Function) -> u32 {
        let number = self.functions.len();
        self.functions.function(ty);
        self.bodies.function(body);
        self.names.append(number, name);
        number
    }
}

fn without_locals(instructions: &[Instruction]) -> wasm_encoder::Function {
    let mut body = wasm_encoder::Function::new([]);
    instructions.iter().chain([&End]).for_each(|instruction| _ = body.instruction(instruction));
    body
}

/// The encoder's own data section would hold a second copy of the weights.
fn append_data(bytes: &mut Vec<u8>, data: &[(u32, Vec<&[u8]>)]) {
    const ACTIVE: u8 = 0;
    let length = |slices: &[&[u8]]| slices.iter().map(|slice| slice.len()).sum::<usize>();
    let head = |(address, slices): &(u32, Vec<&[u8]>)| {
        let mut head = vec![ACTIVE];
        ConstExpr::i32_const(*address as i32).encode(&mut head);
        length(slices).encode(&mut head);
        head
    };
    let (heads, mut count) = (Vec::from_iter(data.iter().map(head)), Vec::new());
    data.len().encode(&mut count);
    let mut section = vec![&count[..]];
    for (head, (_, slices)) in heads.iter().zip(data) {
        section.push(head);
        section.extend(slices);
    }
    bytes.push(SectionId::Data.into());
    length(&section).encode(bytes);
    section.into_iter().for_each(|slice| bytes.extend_from_slice(slice));
}
