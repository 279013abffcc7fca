//! What is known to slow a kernel down, and what would help. None of it depends on a time.

use fuselift_ir::{DType, NodeId, Op};

use super::access::{Access, Walk};
use super::arithmetic::Share;
use super::kernels::TensorUse;
use super::names::Names;
use super::outline::{Kind, Node, Outline, Unit};
use super::tally::Tally;
use super::words::{listed, percent, printable};
use crate::fuse::{Reason, is_view};
use crate::runtime::View;
use crate::words::{is_copy, op_name};

/// A tensor matters from this share of the kernel's bytes on, and a function from this share of its arithmetic.
const NOTABLE_TENSOR: f64 = 0.05;
const NOTABLE_FUNCTION: f64 = 0.3;
/// A function of so many operations is costly.
const COSTLY: f64 = 10.0;
/// Obstacles matter in a launch of so many bytes, and idle threads in one of the second.
const WORTH_TUNING: f64 = 4096.0;
const WORTH_THREADS: f64 = 4e6;
const CACHE_LINE: i64 = 64;

#[derive(Clone)]
pub struct Advice {
    pub topic: Topic,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// It keeps the kernel from its limit.
    Obstacle,
    /// It makes the limit what it is, if that is the arithmetic's.
    Arithmetic,
    /// The kernel is work that other code could do without.
    Needless,
}

pub struct Adviser<'a> {
    pub outline: &'a Outline<'a>,
    pub names: &'a Names<'a>,
    pub unit: &'a Unit<'a>,
    pub tally: &'a Tally,
    pub walk: Option<&'a Walk>,
    /// The unit's loads, and then its stores.
    pub tensors: &'a [TensorUse],
    pub inputs: &'a [View<'a>],
}

impl Adviser<'_> {
    /// `threads` is how many a call may use.
    pub fn advise(&self, threads: usize) -> Vec<Advice> {
        let Some(sample) = &self.tally.largest else { return Vec::new() };
        let mut advice = Vec::new();
        let mut add = |topic, text: Option<String>| advice.extend(text.map(|text| Advice { topic, text }));
        add(Topic::Needless, self.on_callback().or_else(|| self.on_copy()));
        if sample.bytes >= WORTH_TUNING {
            let is_notable = |(_, used): &(_, &TensorUse)| used.bytes > self.tally.total.bytes() * NOTABLE_TENSOR;
            for (node, used) in self.unit.tensors().zip(self.tensors).filter(is_notable) {
                add(Topic::Obstacle, self.on_access(node, used));
            }
            add(Topic::Obstacle, self.on_scalar_code());
            add(Topic::Obstacle, self.on_unpacked_weights());
            add(Topic::Obstacle, self.on_sort());
        }
        if sample.threads == 1 && threads > 1 && sample.bytes >= WORTH_THREADS && self.unit.kind == Kind::Routine {
            let text = "It runs on one thread: only the axes that it does not run along are shared out.";
            add(Topic::Obstacle, Some(text.to_owned()));
        }
        add(Topic::Arithmetic, self.on_costly_function());
        add(Topic::Arithmetic, self.on_wide_floats());
        advice
    }

    fn mention(&self, node: NodeId) -> String {
        self.names.mention(self.unit.scope, node)
    }

    fn op(&self, node: NodeId) -> &Op {
        self.outline.graph(self.unit.scope).op(node)
    }

    /// The caller's tensor that the node is, if it is one.
    fn as_input(&self, id: NodeId) -> Option<&View<'_>> {
        let outermost = self.outline.outside(Node { scope: self.unit.scope, id });
        match self.outline.graph(outermost.scope).op(outermost.id) {
            Op::Input(position) => self.inputs.get(*position),
            _ => None,
        }
    }

    fn on_access(&self, node: NodeId, used: &TensorUse) -> Option<String> {
        let (name, is_read) = (self.mention(node), self.unit.loads.contains(&node));
        let verb = if is_read { "reads" } else { "writes" };
        let odd_input = self.as_input(node).filter(|view| !is_row_major(view));
        let cause = match used.access {
            Access::Dense | Access::Packed => return None,
            Access::Gathered => {
                return Some(format!(
                    "It gathers {name} an element at a time, each from an address of its own. \
                     A gather of whole rows loads vectors."
                ));
            }
            Access::Irregular => {
                return Some(format!(
                    "It {verb} {name} an element at a time: a reshape leaves a division in the index. \
                     Sizes that the graph declares as numbers may remove it."
                ));
            }
            // The compiler lays out a temporary, for the sake of its readers.
            _ if !is_read && self.outline.scopes[self.unit.scope].part.fusion.outputs_of(node).is_empty() => {
                return None;
            }
            // A product turns its operands round as it copies them, and shuffles cover short strides.
            _ if odd_input.is_none() && !used.access.is_lane_by_lane() => return None,
            Access::Transposed => format!("It {verb} {name} against its order in memory, by transposing tiles."),
            Access::Strided(stride) if used.access.is_lane_by_lane() => {
                let size = self.outline.graph(self.unit.scope).ty(node).dtype.size() as i64;
                let lines = if stride >= CACHE_LINE / size { ", each in a cache line of its own" } else { "" };
                format!("It {verb} {name} an element at a time, {stride} elements apart{lines}.")
            }
            Access::Strided(stride) => format!("It {verb} {name} with a stride of {stride} elements."),
        };
        Some(match odd_input {
            Some(view) => format!("{cause} Its strides are {:?}: pass it dense, in row-major order.", view.strides()),
            None => format!("{cause} A layout in which these elements lie side by side would get whole vectors."),
        })
    }

    fn on_scalar_code(&self) -> Option<String> {
        let walk = self.walk.filter(|walk| walk.lanes == 1 && self.outline.passes.vectorizes)?;
        Some(match self.op(self.unit.nodes[0]) {
            Op::Cumulative(_) if self.unit.kind == Kind::Routine => {
                "It is scalar code: each total waits for the last. Along any axis but the innermost, it has vectors."
            }
            _ if self.unit.kind == Kind::Routine => return None,
            _ if walk.has_uneven_index => {
                "It is scalar code: a position, or the choice between pieces of a concat or a pad, \
                 does not step evenly along its innermost loop."
            }
            _ => "It is scalar code: its innermost loop is shorter than a vector.",
        }
        .to_owned())
    }

    fn on_sort(&self) -> Option<String> {
        let graph = self.outline.graph(self.unit.scope);
        let Op::ArgSort(sort) = self.op(self.unit.nodes[0]) else { return None };
        let text =
            "It sorts whole rows, in several passes. If only the first few elements are needed, top-k is far quicker.";
        (sort.count == graph.ty(graph.operands(self.unit.nodes[0])[0]).shape[sort.axis]).then(|| text.to_owned())
    }

    /// With few rows, copying the other factor is much of a product's work.
    fn on_unpacked_weights(&self) -> Option<String> {
        const FEW_ROWS: f64 = 48.0;
        self.walk.filter(|walk| walk.has_tiles && self.unit.kind == Kind::Product)?;
        let graph = self.outline.graph(self.unit.scope);
        let product = self.unit.nodes.iter().find(|&&node| matches!(self.op(node), Op::Contract(_)))?;
        let mut factor = graph.operands(*product)[1];
        while is_view(self.op(factor)) {
            factor = graph.operands(factor)[0];
        }
        self.as_input(factor).filter(|_| self.tensors.iter().all(|used| used.access != Access::Packed))?;
        let bytes = self.tensors[self.unit.loads.binary_search(&factor).ok()?].bytes;
        let terms: f64 = self.shares().filter(|own| own.name == "product").map(|own| own.total.operations).sum();
        (terms * graph.ty(factor).dtype.size() as f64 <= bytes * FEW_ROWS).then(|| {
            let name = self.mention(factor);
            format!("Each launch copies {name} into blocks, for few rows. As a constant, it would be packed once.")
        })
    }

    fn shares(&self) -> impl Iterator<Item = &Share> {
        self.tally.total.shares.iter()
    }

    fn on_costly_function(&self) -> Option<String> {
        let all = self.tally.total.arithmetic().operations;
        let costly = self.shares().filter(|share| share.each >= COSTLY);
        let Share { name, each, total, dtype } =
            costly.max_by(|a, b| a.total.operations.total_cmp(&b.total.operations))?;
        let name = name.split(' ').next().unwrap_or(name);
        let nodes = self.unit.nodes.iter().filter(|&&node| self.op(node).name() == name);
        let mut places: Vec<String> = nodes.map(|&node| self.names.place(self.unit.scope, node)).collect();
        places.dedup();
        let cure = match name {
            "pow" if dtype.is_float() => " Products, sqrt and rsqrt take far fewer, if they can make the power.",
            "div" | "floor_div" | "rem" | "mod" if dtype.is_integer() => " A constant divisor takes fewer.",
            _ => "",
        };
        (total.operations > all * NOTABLE_FUNCTION).then(|| {
            let (share, places) = (percent(total.operations / all), printable(&listed(&places, 2)));
            format!("The {name} at {places} is {share} of its arithmetic, with {each} operations an element.{cure}")
        })
    }

    fn on_wide_floats(&self) -> Option<String> {
        let wide: f64 = self.shares().filter(|share| share.dtype == DType::F64).map(|own| own.total.operations).sum();
        if wide <= self.tally.total.arithmetic().operations / 2.0 {
            return None;
        }
        let graph = self.outline.graph(self.unit.scope);
        let widens = |&&node: &&NodeId| {
            matches!(self.op(node), Op::Cast(DType::F64)) && graph.ty(graph.operands(node)[0]).dtype.is_float()
        };
        let cause = self.unit.nodes.iter().find(widens).map(|&cast| {
            let (value, place) = (self.mention(graph.operands(cast)[0]), self.names.place(self.unit.scope, cast));
            format!(", to which {value} is widened at {}", printable(&place))
        });
        Some(format!("It computes in f64{}. In f32, a vector would hold twice as many.", cause.unwrap_or_default()))
    }

    fn on_callback(&self) -> Option<String> {
        (self.unit.kind == Kind::Callback).then(|| {
            let name = printable(op_name(self.op(self.unit.nodes[0])));
            format!("`{name}` is the host's own code, so nothing fuses with it. Written in ops, it would fuse.")
        })
    }

    fn on_copy(&self) -> Option<String> {
        let is_copy = self.unit.nodes.iter().all(|&node| is_copy(self.outline.graph(self.unit.scope), node));
        let (&[source], &[(copy, Some(reason))], true) = (&self.unit.loads[..], &self.unit.stores[..], is_copy) else {
            return None;
        };
        let user = self.outline.graph(self.unit.scope).users(copy).next().map(|user| self.op(user));
        let purpose = match (reason, user) {
            (_, Some(Op::Scatter(_))) => "for a scatter to change, which needs memory of its own",
            (Reason::Output, _) => "into an output, which is never a view",
            (Reason::CallbackOperand, Some(Op::Loop(_))) => "for a loop to start from",
            (Reason::CallbackOperand, _) => "for an op that runs by itself, and reads no view",
            _ => return None,
        };
        Some(format!("It only copies {}, {purpose}.", self.mention(source)))
    }
}

fn is_row_major(view: &View) -> bool {
    let mut axes = view.shape().iter().zip(view.strides()).rev().filter(|&(&size, &stride)| size > 1 && stride != 0);
    axes.try_fold(1, |dense, (&size, &stride)| (stride == dense).then(|| dense * size as isize)).is_some()
}
