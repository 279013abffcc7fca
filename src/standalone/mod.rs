//! Whole functions in the loops IR, plan and all, for what has no executor: object files and WebAssembly.
//!
//! A function's entry is `fn(frame) -> status`. It has no state outside that frame and the caller's
//! arena, and runs on the caller's thread. `interface` has the layouts.
//!
//! Size arithmetic, branches and loops are code. Launches are rows of a table, which one function
//! walks, so the code grows with the number of different kernels and not with that of the launches.

mod arena;
pub mod arithmetic;
mod dispatch;
mod entry;
pub mod interface;
mod launches;
pub mod messages;
mod registers;
mod steps;
mod tensors;
pub mod words;

use std::sync::Arc;

use fuselift_ir::{Error, ErrorKind, Literal, Result, Signature};
use rustc_hash::FxHashMap;

use crate::compile::ahead::Ahead;
use crate::loops::{Function, verify_linked};
use crate::runtime::watch::NodeNames;
use crate::target::{CACHE_LINE, Capabilities};
use arithmetic::Arithmetic;

pub struct Unit {
    /// A call names a position here. Nothing is recursive, and no two are equal.
    pub functions: Vec<Member>,
    pub entries: Vec<Entry>,
    /// Read-only, like the weights. It is never empty.
    pub tables: Vec<u8>,
    /// Each constant at its offset, in order, with padding between them.
    pub weights: Vec<(u64, Literal)>,
    pub weight_bytes: u64,
    /// The nodes that each launch computes, by the number that the hook gets.
    #[cfg_attr(not(feature = "wasm"), allow(dead_code))]
    pub launches: Vec<NodeNames>,
    /// What each status means, from 0 on.
    pub messages: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Member {
    /// For any target.
    Linked(Function),
    /// For the target at this position.
    Kernel(usize, Function),
    /// Left to the back end. It gets a launch's number before that runs, and -1 after.
    Hook,
}

pub struct Entry {
    pub signature: Arc<Signature>,
    pub function: u32,
    pub frame_bytes: usize,
    /// For each output, whether its shape is known only afterwards. A run leaves it in the arena, and describes it.
    pub late_outputs: Vec<bool>,
    /// Whether a query gives all that a run needs of the arena. Else it gives the least.
    pub is_foreseen: bool,
}

/// What will run the code.
#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    Processor,
    /// It has no clock, so launches call a hook. It optimises a function only for later calls, so a
    /// launch makes several.
    #[cfg_attr(not(feature = "wasm"), allow(dead_code))]
    Engine,
}

/// One unit for all of these functions, with kernels for each target.
pub fn lower(functions: &[Ahead], targets: &[Capabilities], runner: Runner) -> Result<Unit> {
    let mut parts = Parts::default();
    interface::status::MESSAGES.into_iter().for_each(|message| _ = parts.statuses(vec![message.into()]));
    // The start is the scratch of every kernel that writes none.
    parts.tables.resize(CACHE_LINE, 0);
    let helpers = Helpers::new(&mut parts);
    let hook = (runner == Runner::Engine).then(|| parts.add(Member::Hook));

    let mut entries = Vec::new();
    for function in functions {
        let dispatchers = dispatch::dispatchers(&mut parts, helpers.arithmetic, function, targets, runner)?;
        let launcher = launches::launcher(&mut parts, &dispatchers, hook);
        entries.push(entry::lower(&mut parts, helpers, launcher, &function.plan)?);
    }
    let Parts { functions, tables, weights, weight_bytes, launches, messages, .. } = parts;
    let mut numbered = Vec::from_iter(functions);
    numbered.sort_unstable_by_key(|(_, number)| *number);
    let functions: Vec<Member> = numbered.into_iter().map(|(member, _)| member).collect();
    for member in functions.iter().filter(|_| cfg!(debug_assertions)) {
        if let Member::Linked(function) = member {
            verify_linked(function, Capabilities::PLAIN).map_err(|cause| internal(format!("{cause}\n{function}")))?;
        }
    }
    Ok(Unit { functions, entries, tables, weights, weight_bytes, launches, messages })
}

/// A unit in the making. Whatever is added twice is kept once.
#[derive(Default)]
struct Parts {
    functions: FxHashMap<Member, u32>,
    tables: Vec<u8>,
    weights: Vec<(u64, Literal)>,
    weight_bytes: u64,
    weight_offsets: FxHashMap<Literal, u64>,
    launches: Vec<NodeNames>,
    messages: Vec<String>,
    first_statuses: FxHashMap<Vec<String>, u32>,
}

/// The functions that every plan may call.
#[derive(Clone, Copy)]
struct Helpers {
    arithmetic: Arithmetic,
    bind: u32,
    require_apart: u32,
    grow: u32,
}

impl Parts {
    fn add(&mut self, member: Member) -> u32 {
        let next = self.functions.len() as u32;
        *self.functions.entry(member).or_insert(next)
    }

    fn linked(&mut self, function: Function) -> u32 {
        self.add(Member::Linked(function))
    }

    /// The first of consecutive statuses with these meanings.
    fn statuses(&mut self, messages: Vec<String>) -> u32 {
        *self.first_statuses.entry(messages).or_insert_with_key(|messages| {
            self.messages.extend_from_slice(messages);
            (self.messages.len() - messages.len()) as u32
        })
    }

    /// Its offset among the weights.
    fn weight(&mut self, literal: &Literal) -> u64 {
        *self.weight_offsets.entry(literal.clone()).or_insert_with(|| {
            let offset = self.weight_bytes.next_multiple_of(CACHE_LINE as u64);
            self.weights.push((offset, literal.clone()));
            self.weight_bytes = offset + literal.byte_count() as u64;
            offset
        })
    }
}

impl Helpers {
    fn new(parts: &mut Parts) -> Helpers {
        let arithmetic = Arithmetic {
            product_overflows: parts.linked(arithmetic::product_overflows()),
            floor_div: parts.linked(arithmetic::floor_div()),
        };
        Helpers {
            arithmetic,
            bind: parts.linked(tensors::bind(arithmetic)),
            require_apart: parts.linked(tensors::require_apart()),
            grow: parts.linked(arena::grow()),
        }
    }
}

fn internal(cause: String) -> Error {
    Error::new(ErrorKind::Internal, format!("a bug in fuselift stopped a plan from compiling: {cause}"))
}
