//! Decodes subgraphs as deep as they may lie.
//!
//! prost stops at 100 levels of messages, and a subgraph takes three. So each starts prost's count afresh.

use std::cell::Cell;
use std::ops::Deref;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};

/// How deep functions and subgraphs may lie in each other.
pub const MAX_NESTING: usize = 200;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// The same bytes as `M`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nested<M>(pub Box<M>);

impl<M> Deref for Nested<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.0
    }
}

impl<M: Message> Message for Nested<M> {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        let depth = DEPTH.replace(DEPTH.get() + 1);
        let context = if depth < MAX_NESTING { DecodeContext::default() } else { context };
        let merged = self.0.merge_field(tag, wire_type, buffer, context);
        DEPTH.set(depth);
        merged
    }

    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.0.encode_raw(buffer);
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}
