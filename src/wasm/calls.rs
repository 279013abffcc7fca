//! The query and the run of one function.
//!
//! Both work on copies of the caller's descriptions, and write the outputs' back only on success.

use fuselift_ir::Result;

use super::add;
use super::heap::{END, Heap};
use super::image::{Image, OUT_OF_MEMORY, STRAY_ARRAY, port};
use super::tensors::{Tensors, allocate_or_fail};
use crate::backend::wasm::{Code, PAGE_BYTES};
use crate::loops::{Builder, Function, Pass, Value};
use crate::standalone::Entry;
use crate::standalone::interface::{frame, tensor};
use crate::standalone::words::{Word, function};

pub struct Calls<'a> {
    pub image: &'a Image,
    pub heap: Heap,
    pub tensors: Tensors,
    pub entry: &'a Entry,
    /// The position of the entry.
    pub number: usize,
}

/// The inputs or the outputs.
#[derive(Clone, Copy)]
struct Group {
    count: i64,
    /// The addresses of the first one's copy and record.
    own: i64,
    port: i64,
}

/// The addresses that belong to one tensor.
#[derive(Clone, Copy)]
struct Place {
    given: Value,
    own: Value,
    port: Value,
    /// Only of an output.
    allocated: Value,
}

impl Calls<'_> {
    /// Returns the query and the run, each `fn(inputs, outputs) -> status`.
    pub fn add(&self, code: &mut Code) -> Result<[u32; 2]> {
        let describe = add(code, "describe", &self.describe())?;
        let compute = add(code, "compute", &self.compute(describe))?;
        Ok([add(code, "query", &self.query(describe))?, add(code, "run", &self.run(compute))?])
    }

    /// `fn(inputs, outputs, is_run)`: checks the inputs, and describes the outputs in the copies.
    fn describe(&self) -> Function {
        function(|b, [inputs, outputs, is_run, _]| {
            for (array, group) in [(inputs, self.inputs()), (outputs, self.outputs())] {
                let bytes = b.word(group.count * i64::from(tensor::BYTES));
                let is_held = b.call(self.heap.holds, &[array, bytes]);
                let is_stray = b.is_equal(is_held, 0);
                b.return_if(is_stray, STRAY_ARRAY);
                self.for_each(b, group, array, |b, place| {
                    let (strides, stray) =
                        (b.load_word(place.given, tensor::STRIDES), b.load_word(place.port, port::STRAY));
                    b.return_if(strides, stray);
                    self.copy_description(b, place.own, place.given);
                });
            }
            self.for_each(b, self.inputs(), inputs, |b, place| {
                let gives_sizes = b.load_word(place.port, port::DECIDES);
                let is_read = b.either(gives_sizes, is_run);
                b.when(is_read, |b| b.try_call(self.tensors.require_held, &[place.own, place.port]));
            });
            let status = self.enter(b, [0, 0], true);
            b.return_unless_zero(status);
        })
    }

    fn query(&self, describe: u32) -> Function {
        function(|b, [inputs, outputs, ..]| {
            b.try_call(describe, &[inputs, outputs]);
            self.for_each(b, self.outputs(), outputs, |b, place| self.copy_description(b, place.given, place.own));
        })
    }

    /// Frees what `compute` leaves behind, however that ends.
    fn run(&self, compute: u32) -> Function {
        function(|b, [inputs, outputs, ..]| {
            self.for_each(b, self.outputs(), outputs, |b, place| b.store_word(place.allocated, 0, 0));
            let status = b.call(compute, &[inputs, outputs]);
            let arena = b.word(self.image.arena);
            self.release(b, arena);
            b.when(status, |b| {
                self.for_each(b, self.outputs(), outputs, |b, place| self.release(b, place.allocated));
                b.return_unless_zero(status);
            });
            self.for_each(b, self.outputs(), outputs, |b, place| self.copy_description(b, place.given, place.own));
        })
    }

    fn compute(&self, describe: u32) -> Function {
        function(|b, [inputs, outputs, ..]| {
            let (is_run, frame) = (b.word(1), b.word(self.image.frame));
            b.try_call(describe, &[inputs, outputs, is_run]);
            let arena_bytes = b.load_word(frame, frame::ARENA_BYTES);

            // Before anything is allocated, which would make freed memory pass for the caller's.
            self.for_each_output(b, outputs, false, |b, place| {
                let data = b.load_word(place.given, tensor::DATA);
                b.when(data, |b| {
                    self.copy_description(b, place.own, place.given);
                    b.try_call(self.tensors.require_held, &[place.own, place.port]);
                });
            });
            self.for_each_output(b, outputs, false, |b, place| {
                let data = b.load_word(place.own, tensor::DATA);
                b.unless(data, |b| _ = self.allocate_output(b, place));
            });

            let status = match self.entry.is_foreseen {
                true => self.attempt(b, arena_bytes),
                false => self.attempt_until_it_fits(b, arena_bytes),
            };
            b.return_unless_zero(status);
            self.for_each_output(b, outputs, true, |b, place| {
                let in_arena = b.load_word(place.own, tensor::DATA);
                let (data, bytes) = self.allocate_output(b, place);
                b.when(bytes, |b| _ = b.call(self.heap.copy, &[data, in_arena, bytes]));
            });
        })
    }

    /// Runs with a new arena of this size, and gives the status.
    fn attempt(&self, b: &mut Builder, bytes: Value) -> Value {
        let record = b.word(self.image.arena);
        self.release(b, record);
        let arena = allocate_or_fail(b, self.heap, bytes, record);
        self.enter(b, [arena, bytes], false)
    }

    /// Starts from the size that last sufficed, if there is room for that, so that few calls run twice.
    fn attempt_until_it_fits(&self, b: &mut Builder, least: Value) -> Value {
        let hint = b.word(self.image.arena_hints + 8 * self.number as i64);
        let hinted = b.load_word(hint, 0);
        let probe = b.call(self.heap.allocate, &[hinted]);
        b.call(self.heap.free, &[probe]);
        let (has_room, larger) = (b.is_less(0, probe), b.most(hinted, least));
        let initial = [b.choose_word(has_room, larger, least), b.word(0)];
        let range = (b.word(0), b.word(i64::MAX), 1);
        b.repeat(range, &initial, |b, _, current| {
            let (bytes, status) = (current[0], self.attempt(b, current[0]));
            b.unless(status, |b| b.store_word(hint, 0, bytes));
            let half = b.shifted_right(bytes, 1);
            let more = b.most(half, PAGE_BYTES as i64);
            // No arena of `END` bytes can be had, so the loop ends there.
            let next = b.plus(bytes, more);
            Pass { next: vec![b.least(next, END), status], proceed: Some(b.is_equal(status, OUT_OF_MEMORY)) }
        })[1]
    }

    /// Calls the plan with an arena and its size, and gives the status.
    fn enter(&self, b: &mut Builder, [arena, arena_bytes]: [impl Word; 2], is_query: bool) -> Value {
        let frame = b.word(self.image.frame);
        b.store_word(frame, frame::INPUTS, self.inputs().own);
        b.store_word(frame, frame::OUTPUTS, self.outputs().own);
        b.store_word(frame, frame::TABLES, self.image.tables);
        b.store_word(frame, frame::WEIGHTS, self.image.weights);
        b.store_word(frame, frame::ARENA, arena);
        b.store_word(frame, frame::ARENA_BYTES, arena_bytes);
        b.store_word(frame, frame::IS_QUERY, i64::from(is_query));
        b.store_word(frame, frame::TARGET, 0);
        b.call(self.entry.function, &[frame])
    }

    /// Gives its address and its bytes.
    fn allocate_output(&self, b: &mut Builder, place: Place) -> (Value, Value) {
        let bytes = b.call(self.tensors.bytes, &[place.own, place.port]);
        let data = allocate_or_fail(b, self.heap, bytes, place.allocated);
        b.store_word(place.own, tensor::DATA, data);
        (data, bytes)
    }

    /// Frees the address in the word at `record`, and forgets it.
    fn release(&self, b: &mut Builder, record: Value) {
        let address = b.load_word(record, 0);
        b.call(self.heap.free, &[address]);
        b.store_word(record, 0, 0);
    }

    fn copy_description(&self, b: &mut Builder, to: Value, from: Value) {
        let bytes = b.word(tensor::BYTES.into());
        b.call(self.heap.copy, &[to, from, bytes]);
    }

    fn for_each_output(&self, b: &mut Builder, array: Value, late: bool, visit: impl FnOnce(&mut Builder, Place)) {
        self.for_each(b, self.outputs(), array, |b, place| {
            let is_late = b.load_word(place.port, port::DECIDES);
            let is_wanted = b.is_equal(is_late, i64::from(late));
            b.when(is_wanted, |b| visit(b, place));
        });
    }

    /// `array` has the caller's descriptions.
    fn for_each(&self, b: &mut Builder, group: Group, array: Value, visit: impl FnOnce(&mut Builder, Place)) {
        b.count_to((group.count, 1), [], |b, position, []| {
            let [own, port, allocated] = [group.own, group.port, self.image.allocated].map(|first| b.word(first));
            let firsts = [(array, tensor::BYTES), (own, tensor::BYTES), (port, port::BYTES), (allocated, 8)];
            let [given, own, port, allocated] = firsts.map(|(first, bytes)| {
                let distance = b.times(position, i64::from(bytes));
                b.plus(first, distance)
            });
            visit(b, Place { given, own, port, allocated });
            []
        });
    }

    fn inputs(&self) -> Group {
        let count = self.entry.signature.inputs.len() as i64;
        Group { count, own: self.image.tensors, port: self.image.ports[self.number] }
    }

    fn outputs(&self) -> Group {
        let inputs = self.inputs();
        Group {
            count: self.entry.signature.outputs.len() as i64,
            own: inputs.own + inputs.count * i64::from(tensor::BYTES),
            port: inputs.port + inputs.count * i64::from(port::BYTES),
        }
    }
}
