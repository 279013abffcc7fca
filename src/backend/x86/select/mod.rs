//! Instruction selection: each statement of the loops IR becomes instructions over variables.
//!
//! A pattern may look through an operand to what defines it; what that leaves unused is removed later.

mod arithmetic;
mod compare;
mod convert;
mod memory;
mod shuffle;
mod words;

use rustc_hash::FxHashMap;

use super::opcodes::*;
use super::program::*;
use super::registers::Class;
use crate::loops::{Block, Branch, Function, Lane, Loop, Op, Site, Statement, Type, Value};
use crate::target::Capabilities;

const NONE: Variable = Variable::NONE;

pub fn select(
    function: &Function,
    capabilities: Capabilities,
    has_vnni: bool,
    sites: Option<Sites>,
) -> Result<Program, String> {
    let expected_size = function.values.len() * 5 / 4 + 16;
    let mut selector = Selector {
        function,
        has_vnni,
        program: Program {
            capabilities,
            steps: Vec::with_capacity(expected_size),
            variables: Vec::with_capacity(expected_size),
            regions: Vec::new(),
            constants: Vec::new(),
            parameters: [NONE; 3],
            has_streaming_stores: false,
            sites,
        },
        selected: vec![NONE; function.values.len()],
        constants: FxHashMap::with_capacity_and_hasher(56, Default::default()),
        block_start: 0,
    };
    selector.program.steps.push(Step::Nothing);
    selector.program.parameters = [(); 3].map(|()| selector.variable(Class::General, 8, Home::Stack, 0));
    selector.block(&function.body)?;
    Ok(selector.program)
}

struct Selector<'a> {
    function: &'a Function,
    has_vnni: bool,
    program: Program,
    /// The variable of each value. Values that differ only in type share one.
    selected: Vec<Variable>,
    constants: FxHashMap<(Class, Constant), Variable>,
    /// Where the innermost open region begins.
    block_start: u32,
}

/// Picks among the opcodes for lanes of 1, 2, 4 and 8 bytes.
fn by_size(bytes: usize, opcodes: [Opcode; 4]) -> Opcode {
    opcodes[bytes.trailing_zeros() as usize]
}

/// A lane's bits, in every lane of 8 bytes.
fn repeat_lane(lane: Lane, bits: u64) -> u64 {
    let ones = u64::MAX >> (64 - lane.bits());
    (bits & ones) * (u64::MAX / ones)
}

impl Selector<'_> {
    fn block(&mut self, block: &Block) -> Result<(), String> {
        let around = self.program.sites.as_ref().and_then(|sites| sites.current);
        for statement in block {
            self.locate(|| Some(statement.site()));
            match *statement {
                Statement::Let(value) => {
                    let (ty, op) = (self.function.ty(value), self.function.op(value));
                    let fits = ty.bytes() <= self.program.capabilities.vector_bytes;
                    let variable = if fits { self.op(ty, op) } else { None };
                    self.selected[value.index()] =
                        variable.ok_or_else(|| format!("the x86 back end has no code for {op:?} giving {ty:?}"))?;
                }
                Statement::Store(kind, address, value) => self.store(kind, address, value),
                Statement::Prefetch(address) => self.prefetch(address),
                Statement::FailIf { condition, status } => {
                    let flags = self.test(condition);
                    self.program.steps.push(Step::Fail(flags, status));
                }
                Statement::ReturnUnlessZero(_) => return Err("the x86 back end compiles only kernels".into()),
                Statement::Loop(ref repeat) => self.repeat(repeat)?,
                Statement::Branch(ref branch) => self.branch(branch)?,
            }
        }
        self.locate(|| around);
        Ok(())
    }

    /// The steps and the variables from here on are for this site.
    fn locate(&mut self, site: impl FnOnce() -> Option<Site>) {
        if let Program { sites: Some(sites), steps, variables, .. } = &mut self.program {
            sites.steps.resize(steps.len(), sites.current);
            sites.variables.resize(variables.len(), sites.current);
            sites.current = site();
        }
    }

    fn op(&mut self, ty: Type, op: Op) -> Option<Variable> {
        Some(match op {
            Op::Bound | Op::Linked(_) => return None,
            Op::Argument(index) => self.variable(Class::General, 8, Home::Argument(index), 0),
            Op::Scratch => self.program.parameters[0],
            Op::FirstTask => self.program.parameters[1],
            Op::LastTask => self.program.parameters[2],
            Op::Word(op, a, b) => self.word_op(op, a, b)?,
            Op::Constant(bits) => self.constant(ty, if ty.is_mask() { (bits & 1).wrapping_neg() } else { bits }),
            Op::LaneNumbers => {
                let size = ty.lane().bytes();
                self.table(ty.bytes(), |byte| if byte % size == 0 { (byte / size) as u8 } else { 0 })
            }
            Op::Load(address) => self.load(ty, address),
            Op::LoadSplat(address) => self.load_splat(ty, address),
            Op::LoadLane(vector, address, lane) => self.load_lane(ty, self.of(vector), address, lane),
            Op::FromWord(word) => self.splat_word(ty, self.of(word)),
            Op::ToWord(vector, lane) => self.extract_word(self.function.ty(vector), self.of(vector), lane),
            Op::Any(mask) => {
                let flags = self.test_any(mask);
                self.flags_to_word(flags)
            }
            Op::Unary(op, a) => self.unary(op, ty, self.of(a))?,
            Op::Binary(op, a, b) => self.binary(op, ty, self.of(a), self.of(b))?,
            Op::Shift(shift, a, count) => self.shift(shift, ty, self.of(a), count)?,
            Op::DotPairs(a, b, c) => self.dot_pairs(ty, [a, b, c].map(|operand| self.of(operand))),
            Op::Fma(kind, a, b, c) => self.fma(kind, ty, [a, b, c].map(|operand| self.of(operand))),
            Op::Compare(condition, a, b) => self.compare(condition, self.function.ty(a), self.of(a), self.of(b))?,
            Op::Select(mask, a, b) => self.blend(ty, self.of(mask), self.of(a), self.of(b)),
            Op::Convert(conversion, a) => self.convert(conversion, self.function.ty(a), ty, self.of(a))?,
            Op::Splat(a) => self.splat(ty, self.of(a)),
            Op::Low(a) => self.of(a),
            Op::High(a) => self.high(ty, self.of(a)),
            Op::Join(a, b) => self.join(ty, self.of(a), self.of(b)),
            Op::Shuffle(a, b, pattern) => self.shuffle(ty, self.of(a), self.of(b), pattern),
        })
    }

    /// The counter is the first join, and is tested at the bottom.
    fn repeat(&mut self, repeat: &Loop) -> Result<(), String> {
        let (start, end) = (self.of(repeat.start), self.of(repeat.end));
        let skip = match (self.word_constant(start), self.word_constant(end)) {
            (Some(start), Some(end)) if start < end => None,
            _ => Some(self.test_less(start, end).negated()),
        };
        let counter = self.bind(repeat.counter);
        let mut joins = vec![Join { initial: start, current: counter, next: NONE, result: NONE }];
        for carried in &repeat.carried {
            joins.push(Join { initial: self.of(carried.initial), current: self.bind(carried.current), ..joins[0] });
        }
        let (region, outer_start) = self.enter(RegionKind::Branch, skip);
        self.block(&repeat.body)?;

        for (join, carried) in joins[1..].iter_mut().zip(&repeat.carried) {
            join.next = self.of(carried.next);
            if join.next != join.current && self.program[join.next].defined == self.block_start {
                join.next = self.copy(join.next);
            }
        }
        let mut end = end;
        if let Some(proceed) = repeat.proceed {
            // Stopping lowers the end, so that the counter does not wait for the body.
            let least = self.constant(Type::Word, i64::MIN as u64);
            let stops = self.test(proceed).negated();
            end = self.word(Instruction::new(CMOVO.when(stops), 8, end, least));
        }
        joins[0].next = self.word(Instruction::new(ADD_IMMEDIATE, 8, counter, NONE).immediate(repeat.step));
        self.program.regions[region as usize].kind = RegionKind::Loop(self.test_less(joins[0].next, end));

        joins[0].result = self.variable(Class::General, 8, Home::Stack, self.position());
        for (join, carried) in joins[1..].iter_mut().zip(&repeat.carried) {
            join.result = self.bind(carried.result);
        }
        self.leave(region, outer_start, joins);
        Ok(())
    }

    fn branch(&mut self, branch: &Branch) -> Result<(), String> {
        let skip = self.test(branch.condition).negated();
        let kind = if branch.rare { RegionKind::RareBranch } else { RegionKind::Branch };
        let (region, outer_start) = self.enter(kind, Some(skip));
        self.block(&branch.body)?;
        let joins = branch.merged.iter().map(|merged| Join {
            initial: self.of(merged.skipped),
            current: NONE,
            next: self.of(merged.taken),
            result: self.bind(merged.result),
        });
        let joins = joins.collect();
        self.leave(region, outer_start, joins);
        Ok(())
    }

    /// Returns the new region, and the start of the one around it.
    fn enter(&mut self, kind: RegionKind, skip: Option<Flags>) -> (u32, u32) {
        let (region, enter) = (self.program.regions.len() as u32, self.position());
        self.program.regions.push(Region { kind, skip, joins: Vec::new(), enter, leave: enter });
        self.program.steps.push(Step::Enter(region));
        (region, std::mem::replace(&mut self.block_start, enter))
    }

    fn leave(&mut self, region: u32, outer_start: u32, joins: Vec<Join>) {
        let leave = self.position();
        self.program.steps.push(Step::Leave(region));
        let region = &mut self.program.regions[region as usize];
        (region.leave, region.joins, self.block_start) = (leave, joins, outer_start);
    }

    fn of(&self, value: Value) -> Variable {
        self.selected[value.index()]
    }

    fn position(&self) -> u32 {
        self.program.steps.len() as u32
    }

    /// Whether it is computed in the innermost open region, and so as often as what follows.
    fn is_local(&self, variable: Variable) -> bool {
        self.program[variable].defined > self.block_start
    }

    fn class(&self, ty: Type) -> Class {
        match ty {
            Type::Word => Class::General,
            Type::Mask(..) if self.program.has_avx512() => Class::Mask,
            _ => Class::Vector,
        }
    }

    fn variable(&mut self, class: Class, bytes: usize, home: Home, defined: u32) -> Variable {
        let bytes = if class == Class::Vector { bytes.max(16) as u8 } else { 8 };
        self.program.variables.push(Facts { class, bytes, home, defined, use_count: 0, needed_until: 0, hint: NONE });
        Variable(self.program.variables.len() as u32 - 1)
    }

    /// A variable for a value that the next step defines.
    fn bind(&mut self, value: Value) -> Variable {
        let ty = self.function.ty(value);
        self.selected[value.index()] = self.variable(self.class(ty), ty.bytes(), Home::Stack, self.position());
        if let Program { sites: Some(sites), variables, .. } = &mut self.program {
            sites.variables.resize(variables.len() - 1, sites.current);
            sites.variables.push(Some(Site::Value(value)));
        }
        self.of(value)
    }

    fn constant(&mut self, ty: Type, lane_bits: u64) -> Variable {
        self.intern(self.class(ty), ty.bytes(), Constant::Repeated(repeat_lane(ty.lane(), lane_bits)))
    }

    /// A constant vector, from the value of each of its bytes.
    fn table(&mut self, bytes: usize, byte: impl Fn(usize) -> u8) -> Variable {
        let table = (0..self.program.capabilities.vector_bytes).map(byte).collect();
        self.intern(Class::Vector, bytes, Constant::Table(table))
    }

    /// Vectors with the same bits share a variable, as wide as the widest of them.
    fn intern(&mut self, class: Class, bytes: usize, constant: Constant) -> Variable {
        let key = (class, constant);
        if let Some(&variable) = self.constants.get(&key) {
            if class == Class::Vector {
                self.program[variable].bytes = self.program[variable].bytes.max(bytes as u8);
            }
            return variable;
        }
        let variable = self.variable(class, bytes, Home::Constant(self.program.constants.len() as u32), 0);
        self.program.constants.push(key.1.clone());
        self.constants.insert(key, variable);
        variable
    }

    /// Appends an instruction without a result in a register.
    fn run(&mut self, instruction: Instruction) {
        self.program.steps.push(Step::Run(instruction));
    }

    fn produce(&mut self, class: Class, bytes: usize, instruction: Instruction) -> Variable {
        let result = self.variable(class, bytes, Home::Stack, self.position());
        self.run(Instruction { result, ..instruction });
        result
    }

    fn word(&mut self, instruction: Instruction) -> Variable {
        self.produce(Class::General, 8, instruction)
    }

    /// The result of an instruction that fills its vector length.
    fn vector(&mut self, instruction: Instruction) -> Variable {
        self.produce(Class::Vector, instruction.length as usize, instruction)
    }

    /// The result of a vector instruction on two operands, or on the second alone.
    fn apply(&mut self, opcode: Opcode, ty: Type, first: Variable, second: Variable) -> Variable {
        self.vector(Instruction::new(opcode, ty.bytes(), first, second))
    }

    fn on_masks(&mut self, opcode: Opcode, first: Variable, second: Variable) -> Variable {
        self.produce(Class::Mask, 8, Instruction::new(opcode, 8, first, second))
    }

    fn copy(&mut self, source: Variable) -> Variable {
        let Facts { class, bytes, .. } = self.program[source];
        let opcode = [MOV, KMOVQ, VMOVUPS][class as usize];
        self.produce(class, bytes as usize, Instruction::new(opcode, bytes as usize, NONE, source))
    }
}
