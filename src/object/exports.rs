//! The functions that the header declares, and the data that they refer to.

use fuselift_ir::Result;

use super::cpu;
use super::names::Names;
use super::text::Text;
use crate::loops::{Builder, Linked, Op, Type, Value};
use crate::standalone::interface::{frame, status};
use crate::standalone::words::{Word, function};
use crate::standalone::{Entry, Unit, messages};
use crate::target::FeatureSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    Tables,
    /// As [`messages::table`] lays them out.
    Messages,
    /// One writable word, which starts as 0.
    ChosenTarget,
    Weights,
}

impl Data {
    pub const ALL: [Data; 4] = [Data::Tables, Data::Messages, Data::ChosenTarget, Data::Weights];

    pub fn address(self, b: &mut Builder) -> Value {
        b.pure(Type::Word, Op::Linked(Linked::Data(self as u32)))
    }
}

pub fn add(text: &mut Text, unit: &Unit, names: &Names, sets: &[FeatureSet]) -> Result<()> {
    let chooser = cpu::add_chooser(text, &names.prefix, sets)?;
    for (number, entry) in unit.entries.iter().enumerate() {
        let query = function(|b, [inputs, outputs, answer, _]| {
            let frame = enter(b, entry, chooser, [inputs, outputs], [0, 0, 1]);
            b.when(answer, |b| {
                let bytes = b.load_word(frame, frame::ARENA_BYTES);
                b.store_word(answer, 0, bytes);
            });
        });
        let run = function(|b, [inputs, outputs, arena, arena_bytes]| {
            let is_query = b.word(0);
            enter(b, entry, chooser, [inputs, outputs], [arena, arena_bytes, is_query]);
        });
        text.export(names.query(number), &query)?;
        text.export(names.run(number), &run)?;
    }
    text.export(names.message(), &messages::lookup(unit.messages.len(), |b| Data::Messages.address(b))).map(drop)
}

/// Calls the entry with a frame on the stack, and returns that frame. The last three are the arena,
/// its size, and whether it is a query.
fn enter(b: &mut Builder, entry: &Entry, chooser: u32, tensors: [Value; 2], given: [impl Word; 3]) -> Value {
    let frame = b.pure(Type::Word, Op::Linked(Linked::Stack(entry.frame_bytes as u32)));
    let chosen = b.call(chooser, &[]);
    let (is_none, target) = (b.is_equal(chosen, 0), b.minus(chosen, 1));
    b.fail_if(is_none, status::UNSUPPORTED_CPU);
    let [arena, arena_bytes, is_query] = given.map(|word| word.value(b));
    let words = [
        (frame::INPUTS, tensors[0]),
        (frame::OUTPUTS, tensors[1]),
        (frame::TABLES, Data::Tables.address(b)),
        (frame::WEIGHTS, Data::Weights.address(b)),
        (frame::ARENA, arena),
        (frame::ARENA_BYTES, arena_bytes),
        (frame::IS_QUERY, is_query),
        (frame::TARGET, target),
    ];
    words.into_iter().for_each(|(offset, word)| b.store_word(frame, offset, word));
    b.try_call(entry.function, &[frame]);
    frame
}
