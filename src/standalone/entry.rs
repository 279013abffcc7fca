//! The entry of a function: it binds the caller's tensors as the executor would, and then answers a
//! query or takes the steps.

use std::iter::zip;

use fuselift_ir::{Error, ErrorKind, Result, TensorType};
use rustc_hash::FxHashMap;

use super::arena::{self, block};
use super::arithmetic::Registers;
use super::interface::{dtype_number, frame, status, tensor};
use super::registers::{InFrame, Place};
use super::steps::{Writer, as_launch, most_arguments, read_integer};
use super::tensors::{self, bound};
use super::words::function;
use super::{Entry, Helpers, Parts};
use crate::loops::{Builder, Value};
use crate::runtime::arithmetic::Operand;
use crate::runtime::plan::{Bound, Plan, Slot};

/// So that an offset in the frame fits an address, and a row of the launches.
const MAX_REGISTERS: usize = 1 << 26;

/// One of the caller's tensors.
#[derive(Clone, Copy)]
struct Port<'a> {
    slot: &'a Slot,
    description: Value,
    /// The offset in the frame of what is bound. An output that a run describes has none.
    bound: i32,
    first_status: u32,
}

pub fn lower(parts: &mut Parts, helpers: Helpers, launcher: u32, plan: &Plan) -> Result<Entry> {
    if plan.registers() > MAX_REGISTERS {
        let cause = format!("`{}` is over the limit of {MAX_REGISTERS} sizes and addresses", plan.signature.name);
        return Err(Error::new(ErrorKind::OverLimit, cause));
    }
    let mut frame_bytes = 0;
    let code = function(|b, [frame, ..]| {
        let mut registers = InFrame::new(frame, plan.registers(), most_arguments(&plan.steps));
        let blocks = registers.reserve(plan.blocks * block::BYTES as usize);
        let mut writer = Writer { parts, helpers, launcher, plan, registers, blocks };
        writer.entry(b);
        frame_bytes = writer.registers.bytes as usize;
    });
    Ok(Entry {
        signature: plan.signature.clone(),
        function: parts.linked(code),
        frame_bytes,
        late_outputs: plan.output_blocks.iter().map(Option::is_some).collect(),
        is_foreseen: plan.is_foreseen(),
    })
}

impl<'a> Writer<'a> {
    fn entry(&mut self, b: &mut Builder) {
        let (plan, frame) = (self.plan, self.registers.frame);
        b.store_word(frame, frame::ZERO, 0);
        let is_query = b.load_word(frame, frame::IS_QUERY);
        let (is_run, first_bound) = (b.is_equal(is_query, 0), self.registers.bytes);
        let declared = plan.signature.inputs.iter().map(|input| (&input.name, &input.ty));
        let inputs = self.ports(b, frame::INPUTS, &plan.inputs, declared);
        let declared = plan.signature.outputs.iter().map(|output| (&output.name, &output.ty));
        let outputs = self.ports(b, frame::OUTPUTS, &plan.outputs, declared);
        let (given, late): (Vec<Port>, Vec<Port>) = outputs.iter().partition(|port| port.slot.is_strided);

        self.bind_inputs(b, &inputs, is_run);
        b.when(is_query, |b| outputs.iter().for_each(|port| self.describe(b, port)));
        for port in &given {
            self.bind(b, port, is_run);
            self.check_shape(b, port);
        }
        b.when(is_run, |b| {
            for port in &given {
                let [first, own] = [first_bound, port.bound].map(|offset| self.registers.address_of(b, offset));
                let first_status = b.word(port.first_status.into());
                b.try_call(self.helpers.require_apart, &[first, own, first_status]);
            }
        });
        self.bind_memory(b);

        let (foreseen, rest) = plan.steps.split_at(plan.steps.iter().map_while(as_launch).count());
        self.steps(b, foreseen);
        b.when(is_query, |b| arena::report(b, frame));
        b.when(is_run, |b| {
            b.count_to((plan.blocks as i64 * i64::from(block::BYTES), 8), [], |b, offset, []| {
                let place = b.plus(frame, offset);
                b.store_word(place, self.blocks, 0);
                []
            });
            self.steps(b, rest);
            for port in &late {
                self.describe(b, port);
                let data = self.registers.get(b, Operand::Register(port.slot.address));
                b.store_word(port.description, tensor::DATA, data);
                b.store_word(port.description, tensor::STRIDES, 0);
            }
        });
    }

    fn ports<'n>(
        &mut self,
        b: &mut Builder,
        array: i32,
        slots: &'a [Slot],
        declared: impl Iterator<Item = (&'n String, &'n TensorType)>,
    ) -> Vec<Port<'a>> {
        let first = b.load_word(self.registers.frame, array);
        if !slots.is_empty() {
            let is_null = b.is_equal(first, 0);
            b.fail_if(is_null, status::NULL_ARGUMENT);
        }
        let mut ports = Vec::new();
        for (slot, (name, ty)) in zip(slots, declared) {
            let bound = self.registers.bytes;
            if slot.is_strided {
                self.registers.reserve(bound::STRIDES as usize + 8 * ty.rank());
                let offsets = (bound + bound::ADDRESS..self.registers.bytes).step_by(8);
                zip(slot.address.., offsets)
                    .for_each(|(own, offset)| self.registers.put(own, Place { offset, addend: 0 }));
            }
            let description = b.plus(first, ports.len() as i64 * i64::from(tensor::BYTES));
            let first_status = self.parts.statuses(tensors::messages(name, ty, array == frame::OUTPUTS));
            ports.push(Port { slot, description, bound, first_status });
        }
        ports
    }

    fn bind_inputs(&mut self, b: &mut Builder, inputs: &[Port], is_run: Value) {
        let plan = self.plan;
        for (port, declared) in zip(inputs, &plan.signature.inputs) {
            if declared.host_values.is_empty() {
                self.bind(b, port, is_run);
            } else {
                // Even a query reads it, and its shape has no symbol.
                let always = b.word(1);
                self.bind(b, port, always);
                self.check_shape(b, port);
            }
        }
        for binding in &plan.bindings {
            let port = &inputs[binding.input];
            let value = match binding.from {
                Bound::Axis(axis) => b.load_word(port.description, tensor::SHAPE + 8 * axis as i32),
                Bound::Element(position) => self.element(b, port, position),
            };
            self.registers.set(b, binding.register, value);
        }
        self.program(b, &plan.input_sizes);
        inputs.iter().for_each(|port| self.check_shape(b, port));
        self.program(b, &plan.sizes);
    }

    /// The integer at a row-major position.
    fn element(&mut self, b: &mut Builder, port: &Port, position: usize) -> Value {
        let (slot, mut rest) = (port.slot, b.word(position as i64));
        let mut address = self.registers.get(b, Operand::Register(slot.address));
        for (axis, &size) in slot.shape.iter().enumerate().rev() {
            let size = self.registers.get(b, size);
            let stride = self.registers.get(b, Operand::Register(slot.address + 1 + axis as u32));
            let outer = b.over_unsigned(rest, size);
            let skipped = b.times(outer, size);
            let index = b.minus(rest, skipped);
            let step = b.times(index, slot.dtype.size() as i64);
            let distance = b.times(stride, step);
            (address, rest) = (b.plus(address, distance), outer);
        }
        read_integer(b, slot.dtype, address)
    }

    fn bind(&mut self, b: &mut Builder, port: &Port, needs_data: Value) {
        let expectation = tensors::expectation(b, port.slot.dtype, port.slot.shape.len(), needs_data);
        let (bound, first_status) = (self.registers.address_of(b, port.bound), b.word(port.first_status.into()));
        b.try_call(self.helpers.bind, &[port.description, bound, expectation, first_status]);
    }

    fn check_shape(&mut self, b: &mut Builder, port: &Port) {
        let mut differs = b.word(0);
        for (&size, offset) in zip(&port.slot.shape, (tensor::SHAPE..).step_by(8)) {
            let (given, wanted) = (b.load_word(port.description, offset), self.registers.get(b, size));
            let difference = b.differing_bits(given, wanted);
            differs = b.either(differs, difference);
        }
        b.fail_if(differs, port.first_status);
    }

    /// A size that is not known yet is -1.
    fn describe(&mut self, b: &mut Builder, port: &Port) {
        b.store_word(port.description, tensor::DTYPE, dtype_number(port.slot.dtype));
        b.store_word(port.description, tensor::RANK, port.slot.shape.len() as i64);
        for (&size, offset) in zip(&port.slot.shape, (tensor::SHAPE..).step_by(8)) {
            let size = if self.registers.knows(size) { self.registers.get(b, size) } else { b.word(-1) };
            b.store_word(port.description, offset, size);
        }
    }

    fn bind_memory(&mut self, b: &mut Builder) {
        let (plan, registers) = (self.plan, &mut self.registers);
        let bytes = registers.get(b, plan.arena_bytes);
        arena::open(b, registers.frame, bytes);
        for (register, literal) in &plan.constants {
            registers.put(*register, Place { offset: frame::WEIGHTS, addend: self.parts.weight(literal) as i64 });
        }
        let (start, mut places) = (b.load_word(registers.frame, frame::ARENA), FxHashMap::default());
        for (slot, offset) in &plan.temporaries {
            let place = *places.entry(*offset).or_insert_with(|| match *offset {
                Operand::Constant(addend) => Place { offset: frame::ARENA, addend },
                Operand::Register(_) => {
                    let (distance, offset) = (registers.get(b, *offset), registers.reserve(8));
                    let address = b.plus(start, distance);
                    b.store_word(registers.frame, offset, address);
                    Place { offset, addend: 0 }
                }
            });
            registers.put(slot.address, place);
        }
    }
}
