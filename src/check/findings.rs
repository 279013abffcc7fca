//! Collects what the check finds, and puts it in the user's terms.

use std::iter::zip;
use std::rc::Rc;

use fuselift_ir::{Dim, Graph, Literal, NodeId, Op};
use rustc_hash::FxHashSet;

use super::blame::{Place, Site, merged_axes, merged_shape};
use super::estimate::{Estimate, moves_elements, reduced_positions};
use super::launch::{Launched, Stored};
use super::range::floats;
use super::report::{CheckReport, Divergence, Element, Kind, NonFinite, Number};
use super::reproducer::Reproducer;
use crate::indexing::{Domain, operand_index};

/// Of the ops whose NaNs and infinities reach an output, and again of the others.
const MOST_LISTED: usize = 20;

/// A node of one of the function's graphs, and whether it is its NaNs that count.
type Key = (*const Graph, NodeId, bool);

#[derive(Default)]
pub struct Findings {
    report: CheckReport,
    launch_has_diverged: bool,
    /// The first site of each node.
    noted: Vec<(Key, NonFinite)>,
    /// The first kernel that made a NaN, which may yet vanish into an index or a truth.
    first_nan: Option<Reproducer>,
}

impl Findings {
    /// Judges one tensor that a launch has stored.
    pub fn compare(&mut self, place: &Place, estimate: &Estimate, actual: &Literal) {
        self.report.elements += actual.elements();
        self.report.unjudged += estimate.vague_elements();
        let wrong = estimate.refuses(actual);
        self.launch_has_diverged |= !wrong.is_empty();
        let (Some(&at), Some(launch), None) = (wrong.first(), &place.launch, &self.report.divergence) else { return };
        let (graph, dtype) = (place.graph, actual.dtype());
        let alike = launch.loaded.iter().filter(|(_, operand)| operand.shape() == actual.shape());
        self.report.divergence = Some(Divergence {
            kernel: launch.kernel,
            trips: place.trips.clone(),
            element: element(graph, place.node, actual, at),
            count: wrong.len(),
            expected: Number::at(&estimate.value, at),
            allowed: estimate.ranges()[at].ends(dtype).map(|bits| Number::new(dtype, bits)),
            operands: alike.map(|(node, operand)| element(graph, *node, operand, at)).collect(),
        });
        self.report.reproducer = Reproducer::of(launch).ok();
    }

    pub fn end_launch(&mut self) {
        self.report.launches += 1;
        self.report.wrong_launches += usize::from(std::mem::take(&mut self.launch_has_diverged));
    }

    pub fn note(&mut self, site: &Site) {
        if self.noted.len() < 2 * MOST_LISTED && self.noted.iter().all(|(known, _)| *known != key(site)) {
            let finding = describe(site, site.first);
            if site.is_nan && finding.kind == Kind::Made && self.first_nan.is_none() {
                self.first_nan = site.place.launch.as_ref().and_then(|launch| Reproducer::of(launch).ok());
            }
            self.noted.push((key(site), finding));
        }
    }

    pub fn into_report<'n>(self, outputs: impl Iterator<Item = (&'n str, Stored<'n>)>) -> CheckReport {
        let Findings { mut report, mut noted, first_nan, .. } = self;
        // For each site, its first element that has reached an output.
        let (mut arrivals, mut seen) = (Vec::new(), FxHashSet::default());
        for (name, Stored { value, blame }) in outputs {
            let Some(blame) = blame else { continue };
            for (at, (site, own)) in (0..value.elements()).filter_map(|at| Some((at, blame.origin(at)?))) {
                if seen.insert(site.number) {
                    arrivals.push((Rc::clone(site), own, (name.to_owned(), index(at, value.shape()))));
                }
            }
        }
        arrivals.sort_by_key(|(site, ..)| site.number);
        let mut listed = FxHashSet::default();
        for (site, at, output) in arrivals.into_iter().filter(|(site, ..)| listed.insert(key(site))) {
            let cause = site.causes.origin(at).map(|(cause, _)| key(cause));
            noted.retain(|(known, _)| *known != key(&site) && Some(*known) != cause);
            if report.non_finite.len() < MOST_LISTED {
                let finding = NonFinite { output: Some(output), ..describe(&site, at) };
                if let (None, Kind::Made, Some(launch)) = (&report.reproducer, finding.kind, &site.place.launch) {
                    report.reproducer = Reproducer::of(launch).ok();
                }
                report.non_finite.push(finding);
            }
        }
        report.non_finite.extend(noted.into_iter().take(MOST_LISTED).map(|(_, finding)| finding));
        CheckReport { reproducer: report.reproducer.or(first_nan), ..report }
    }
}

fn key(site: &Site) -> Key {
    (site.place.graph, site.place.node, site.is_nan)
}

fn describe(site: &Site, at: usize) -> NonFinite {
    let Place { graph, node, launch, trips } = &site.place;
    let (op, mut operands) = (graph.op(*node), Vec::new());
    if let Some(launch) = launch.as_ref().filter(|_| !moves_elements(op) && !matches!(op, Op::Scatter(_))) {
        for (&operand, value) in zip(graph.operands(*node), &site.operands) {
            let shown = culprits(op, value, &index(at, site.result.shape()));
            operands.extend(shown.into_iter().map(|own| operand_element(launch, operand, value, own)));
        }
    }
    NonFinite {
        kind: match op {
            Op::Input(_) => Kind::Input,
            Op::Constant(_) | Op::Scalar(..) => Kind::Constant,
            _ => Kind::Made,
        },
        kernel: launch.as_ref().map(|launch| launch.kernel),
        trips: trips.clone(),
        element: element(graph, *node, &site.result, at),
        count: site.count,
        operands,
        cause: site.causes.origin(at).map(|(cause, own)| Box::new(describe(cause, own))),
        output: None,
    }
}

/// The position of the operand's element that goes into the result's. Of many, the least and the greatest.
fn culprits(op: &Op, operand: &Literal, result_index: &[usize]) -> Vec<usize> {
    let kept = merged_shape(op, operand.shape());
    let wanted = zip(&kept, result_index).fold(0, |outer, (&size, &own)| outer * size + own % size);
    if merged_axes(op).is_empty() {
        return vec![wanted];
    }
    let terms = zip(floats(operand), reduced_positions(operand.shape(), &kept)).enumerate();
    let terms: Vec<(usize, f64)> = terms.filter(|(_, (_, own))| *own == wanted).map(|(at, (x, _))| (at, x)).collect();
    let by_value = |a: &&(usize, f64), b: &&(usize, f64)| a.1.total_cmp(&b.1);
    let mut ends = Vec::from_iter([terms.iter().min_by(by_value), terms.iter().max_by(by_value)].into_iter().flatten());
    ends.dedup_by_key(|(_, x)| x.to_bits());
    ends.into_iter().map(|(at, _)| *at).collect()
}

/// An element of an operand. A view without a name gives way to what it shows.
pub fn operand_element(launch: &Launched, mut node: NodeId, value: &Literal, at: usize) -> Element {
    let (graph, mut own) = (launch.graph, element(launch.graph, node, value, at));
    let evaluated = |sizes: &[Dim]| {
        let size = |size: &Dim| size.evaluate(&|symbol| launch.sizes.get(symbol).copied());
        Vec::from_iter(sizes.iter().map(|own| size(own).unwrap_or_default() as usize))
    };
    while let (Op::Broadcast(_) | Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) | Op::Window(_), None) =
        (graph.op(node), &own.source.name)
    {
        let index = operand_index(graph, node, &own.index.iter().map(|&at| at.into()).collect(), &Domain::default());
        node = graph.operands(node)[0];
        own = Element {
            shape: evaluated(&graph.ty(node).shape),
            index: evaluated(&index),
            ..element(graph, node, value, at)
        };
    }
    own
}

fn element(graph: &Graph, node: NodeId, value: &Literal, at: usize) -> Element {
    Element {
        source: graph.describe_source(graph.source(node)).clone(),
        op: graph.op(node).name(),
        shape: value.shape().to_vec(),
        index: index(at, value.shape()),
        value: Number::at(value, at),
    }
}

fn index(mut at: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (own, &size) in zip(&mut index, shape).rev() {
        (*own, at) = (at % size, at / size);
    }
    index
}
