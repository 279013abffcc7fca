//! Follows each NaN and infinity from the op that made it, element by element.
//!
//! Such an element carries a *tag*: its class, the number of the [`Site`] that made it, and its
//! position there. An op passes a tag on if its result is of the same class, and else it is a new site.

use std::collections::BTreeMap;
use std::iter::zip;
use std::rc::Rc;

use fuselift_ir::{BinaryOp, Cumulative, Graph, Literal, NodeId, Op, ReduceOp, Result};

use super::estimate::{Application, moves_elements, reduced_positions};
use super::launch::Launched;
use super::range::floats;

/// Of several tags the least counts: NaN before infinity, and then the earliest site.
pub type Tag = u64;

const FINITE: Tag = u64::MAX;
const INFINITE: Tag = 1 << 63;
const POSITION_BITS: u32 = 36;
const MOST_SITES: u64 = (1 << (63 - POSITION_BITS)) - 1;

/// The tags of a tensor that is not all finite.
#[derive(Default)]
pub struct Blame<'a> {
    pub tags: Vec<Tag>,
    /// By the tag of their position 0. A site lives as long as some tensor has its elements.
    sites: BTreeMap<Tag, Rc<Site<'a>>>,
}

/// Where and when a value was computed.
#[derive(Clone)]
pub struct Place<'a> {
    pub graph: &'a Graph,
    pub node: NodeId,
    pub launch: Option<Rc<Launched<'a>>>,
    /// Of each loop around it, the outermost first.
    pub trips: Vec<usize>,
}

/// One run of one op that made NaNs, or infinities.
pub struct Site<'a> {
    pub number: u64,
    pub place: Place<'a>,
    pub is_nan: bool,
    pub operands: Vec<Literal>,
    pub result: Literal,
    /// How many it made, and the position of the first.
    pub count: usize,
    pub first: usize,
    /// For NaNs, the infinity that each was made from.
    pub causes: Blame<'a>,
}

/// Numbers the sites.
#[derive(Default)]
pub struct Ledger(u64);

impl<'a> Blame<'a> {
    /// The site that made the element at a position, and its position there.
    pub fn origin(&self, at: usize) -> Option<(&Rc<Site<'a>>, usize)> {
        let tag = *self.tags.get(at)?;
        Some((self.sites.get(&site_of(tag))?, (tag - site_of(tag)) as usize))
    }

    /// Of tensors with these numbers of elements, one after another.
    pub fn stacked(rows: &[(usize, Option<&Blame<'a>>)]) -> Option<Rc<Blame<'a>>> {
        rows.iter().any(|(_, blame)| blame.is_some()).then(|| {
            let tags = rows.iter().flat_map(|&(elements, blame)| tags_of(blame, elements)).collect();
            Rc::new(Blame::of(tags, rows.iter().filter_map(|(_, blame)| *blame)))
        })
    }

    /// With those sites of the others that the tags name.
    fn of<'b>(tags: Vec<Tag>, others: impl Iterator<Item = &'b Blame<'a>>) -> Blame<'a>
    where
        'a: 'b,
    {
        let known: BTreeMap<&Tag, &Rc<Site>> = others.flat_map(|other| &other.sites).collect();
        let runs = tags.chunk_by(|&a, &b| site_of(a) == site_of(b)).map(|run| site_of(run[0]));
        Blame { sites: runs.filter_map(|site| Some((site, Rc::clone(known.get(&site)?)))).collect(), tags }
    }
}

impl Ledger {
    /// The blame for an op's result, given that for its operands. `note` is shown each new site.
    pub fn blame<'a>(
        &mut self,
        place: impl Fn() -> Place<'a>,
        application: Application,
        operands: &[Option<&Blame<'a>>],
        result: &Literal,
        mut note: impl FnMut(&Site<'a>),
    ) -> Result<Option<Rc<Blame<'a>>>> {
        if !result.dtype().is_float() || floats(result).all(f64::is_finite) {
            return Ok(None);
        }
        let mut tags = incoming(application, operands, result)?;
        let mut made: [Vec<usize>; 2] = Default::default();
        for (at, (value, tag)) in zip(floats(result), &mut tags).enumerate() {
            match value.is_finite() {
                true => *tag = FINITE,
                false if *tag != FINITE && value.is_nan() == (*tag < INFINITE) => {}
                false => made[usize::from(value.is_nan())].push(at),
            }
        }
        let (operand_blames, mut new) = (operands.iter().flatten().copied(), Blame::default());
        for (is_nan, positions) in zip([false, true], made).filter(|(_, positions)| !positions.is_empty()) {
            self.0 += 1;
            // Only infinities are causes, so that no chain of sites is longer than two.
            let infinities = tags.iter().filter(|_| is_nan).map(|&tag| if tag < INFINITE { FINITE } else { tag });
            let site = Site {
                number: self.0,
                place: place(),
                is_nan,
                operands: application.operands.iter().map(|operand| operand.value.clone()).collect(),
                result: result.clone(),
                count: positions.len(),
                first: positions[0],
                causes: Blame::of(infinities.collect(), operand_blames.clone()),
            };
            note(&site);
            let start = (self.0 % MOST_SITES) << POSITION_BITS | if is_nan { 0 } else { INFINITE };
            positions.into_iter().for_each(|at| tags[at] = start + at as u64);
            new.sites.insert(start, Rc::new(site));
        }
        Ok(Some(Rc::new(Blame::of(tags, operand_blames.chain([&new])))))
    }
}

/// For each element of the result, the least tag of those that went into it.
fn incoming(application: Application, blames: &[Option<&Blame>], result: &Literal) -> Result<Vec<Tag>> {
    let (op, mut tags) = (application.op, vec![FINITE; result.elements()]);
    let tags_at = |operand: usize| tags_of(blames[operand], application.operands[operand].value.elements());
    match op {
        _ if blames.iter().all(Option::is_none) => return Ok(tags),
        // It fails only for a gather that the interpreter has given up on.
        _ if moves_elements(op) => return Ok(application.moved(op, result.shape(), tags_at).unwrap_or(tags)),
        &Op::Scatter(mut scatter) => {
            scatter.combine = Some(BinaryOp::Min);
            return application.moved(&Op::Scatter(scatter), result.shape(), tags_at);
        }
        Op::Cumulative(running) => return Ok(running_least(running, result.shape(), &tags_at(0))),
        _ => {}
    }
    // An extreme is one of its operands, and owes nothing to the others.
    let picks = matches!(op, Op::Binary(BinaryOp::Min | BinaryOp::Max) | Op::Reduce(ReduceOp::Min | ReduceOp::Max, _));
    let extremes: Vec<f64> = if picks { floats(result).collect() } else { Vec::new() };
    for (operand, blame) in zip(application.operands, blames) {
        let (operand, Some(blame)) = (&operand.value, blame) else { continue };
        let (from, to) = match op {
            Op::Opaque(_) => (vec![0; operand.elements()], vec![0; result.elements()]),
            _ => {
                let kept = merged_shape(op, operand.shape());
                (reduced_positions(operand.shape(), &kept), reduced_positions(result.shape(), &kept))
            }
        };
        let mut least = vec![FINITE; from.iter().max().map_or(0, |last| last + 1)];
        for ((value, &tag), at) in zip(zip(floats(operand), &blame.tags), from) {
            if !picks || value.is_nan() || value == extremes[at] {
                least[at] = least[at].min(tag);
            }
        }
        zip(&mut tags, to).for_each(|(tag, at)| *tag = least[at].min(*tag));
    }
    Ok(tags)
}

/// For each element of running totals, the least tag of those that it has taken in.
fn running_least(running: &Cumulative, shape: &[usize], tags: &[Tag]) -> Vec<Tag> {
    let (length, stride): (_, usize) = (shape[running.axis], shape[running.axis + 1..].iter().product());
    let mut least = vec![FINITE; tags.len()];
    for first in (0..tags.len()).filter(|at| (at / stride).is_multiple_of(length)) {
        let mut so_far = FINITE;
        for step in 0..length {
            let at = first + stride * if running.reverse { length - 1 - step } else { step };
            least[at] = if running.exclusive { so_far } else { so_far.min(tags[at]) };
            so_far = so_far.min(tags[at]);
        }
    }
    least
}

/// Those along which several elements of an operand go into one of the result.
pub fn merged_axes(op: &Op) -> &[usize] {
    match op {
        Op::Reduce(_, axes) | Op::Contract(axes) => axes,
        Op::Cumulative(running) => std::slice::from_ref(&running.axis),
        _ => &[],
    }
}

/// The shape of an operand, with size 1 on the op's [merged axes](merged_axes).
pub fn merged_shape(op: &Op, shape: &[usize]) -> Vec<usize> {
    shape.iter().enumerate().map(|(axis, &size)| if merged_axes(op).contains(&axis) { 1 } else { size }).collect()
}

fn tags_of(blame: Option<&Blame>, elements: usize) -> Vec<Tag> {
    blame.map_or_else(|| vec![FINITE; elements], |blame| blame.tags.clone())
}

fn site_of(tag: Tag) -> Tag {
    tag >> POSITION_BITS << POSITION_BITS
}
