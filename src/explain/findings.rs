//! The few things to look at first.

use super::advice::{Advice, Topic};
use super::boundaries::Boundary;
use super::kernels::TensorUse;
use super::limits::Bound;
use super::outline::Kind;
use super::report::{Measured, Report};
use super::words::{self, percent};
use crate::compile::passes::Passes;
use crate::words::counted;

/// So many sets of equal kernels are looked at, if they have this share of the cost.
const MOST_KERNELS: usize = 3;
const NOTABLE_SHARE: f64 = 0.15;
/// From this fraction of its limit on, better code would gain a kernel little.
const NEAR_THE_LIMIT: f64 = 0.7;
/// A stored value matters from this share of a kernel's bytes on, and bytes from this fraction of the memory limit.
const NOTABLE_VALUE: f64 = 0.4;
/// Calls are unsteady if the median is so many times the fastest.
const NOISY: f64 = 1.5;
/// Time outside kernels matters from this share of a call on, and from so many seconds.
const NOTABLE_OUTSIDE: (f64, f64) = (0.3, 20e-6);

pub struct Finding {
    pub text: String,
    pub kernels: Vec<usize>,
}

pub fn findings(report: &Report, passes: &Passes) -> Vec<Finding> {
    let why_cranelift = report.kernels.iter().find_map(|kernel| kernel.code.as_ref()?.facts.why_cranelift);
    let general = [
        (!passes.fuses)
            .then(|| "Fusion is off, so each op is a kernel, and each value goes through memory.".to_owned()),
        (!passes.vectorizes).then(|| "Vectors are off, so each kernel is scalar code.".to_owned()),
        why_cranelift.map(|cause| format!("Cranelift made every kernel, in vectors of at most 128 bits: {cause}.")),
        on_noise(report),
        on_time_outside(report),
    ];
    let on_set = |(rank, kernels): (usize, Vec<usize>)| {
        let share = kernels.iter().map(|&number| report.kernels[number].cost()).sum::<f64>() / report.cost;
        let text =
            (share >= NOTABLE_SHARE || rank == 0 && share > 0.0).then(|| on_kernels(report, &kernels, share))??;
        Some(Finding { text, kernels })
    };
    let general = general.into_iter().flatten().map(|text| Finding { text, kernels: Vec::new() });
    general.chain(report.folded().into_iter().take(MOST_KERNELS).enumerate().filter_map(on_set)).collect()
}

fn on_noise(report: &Report) -> Option<String> {
    let Measured { call_seconds, best_seconds, .. } = *report.measured.as_ref()?;
    (call_seconds > best_seconds * NOISY).then(|| {
        format!("The times are unsteady: the fastest call took {}. Is the machine busy?", words::seconds(best_seconds))
    })
}

fn on_time_outside(report: &Report) -> Option<String> {
    let call = report.measured.as_ref()?.call_seconds;
    let outside = call - report.cost;
    (outside > call * NOTABLE_OUTSIDE.0 && outside > NOTABLE_OUTSIDE.1).then(|| {
        let launches = counted(report.total(|kernel| kernel.launches as f64) as u64, "launch");
        format!(
            "{} of a call passes outside kernels: on sizes, on memory, and between its {launches}.",
            percent(outside / call)
        )
    })
}

/// The advice for a set of equal kernels that their times, if they have any, do not make moot.
pub fn relevant_advice<'a>(report: &'a Report, set: &[usize]) -> impl Iterator<Item = &'a Advice> {
    let kernel = &report.kernels[set[0]];
    let limit = kernel.limit.zip(report.fraction_of_limit(set));
    kernel.advice.iter().filter(move |advice| match (advice.topic, limit) {
        (Topic::Needless, _) | (_, None) => true,
        (Topic::Obstacle, Some((_, fraction))) => fraction < NEAR_THE_LIMIT,
        (Topic::Arithmetic, Some((limit, _))) => limit.bound == Bound::Arithmetic,
    })
}

/// Without times, there is nothing to say of kernels that have no advice.
fn on_kernels(report: &Report, set: &[usize], share: f64) -> Option<String> {
    let (number, kernel) = (set[0], &report.kernels[set[0]]);
    let noun = if kernel.kind == Kind::Callback { "Callback" } else { "Kernel" };
    let others = if set.len() > 1 { format!(", with {} like it,", set.len() - 1) } else { String::new() };
    let subject = format!("{noun} {number} ({}){others}", kernel.mention);
    let advice = Vec::from_iter(relevant_advice(report, set).map(|advice| advice.text.clone()));
    if kernel.seconds.is_none() {
        return (!advice.is_empty()).then(|| format!("{subject} does much of the work. {}", advice.join(" ")));
    }
    let takes = format!("{subject} takes {} of the time", percent(share));
    let mut sentences = advice;
    let opening = match kernel.limit.zip(report.fraction_of_limit(set)) {
        None => format!("{takes}."),
        Some((limit, _)) if limit.bound == Bound::Overhead => {
            let (launches, each) = (kernel.launches, words::bytes(kernel.bytes_moved() / kernel.launches as f64));
            format!("{takes}, in {} of only {each}: too little work to repay a launch.", counted(launches, "launch"))
        }
        Some((limit, fraction)) => {
            if sentences.is_empty() && limit.bound == Bound::Memory && fraction >= NOTABLE_VALUE {
                sentences.extend(on_stored_value(report, number));
            }
            if sentences.is_empty() && fraction >= NEAR_THE_LIMIT {
                let less = if limit.bound == Bound::Memory { "fewer bytes" } else { "less arithmetic" };
                sentences.push(format!("Only {less} would make it much faster."));
            }
            let part = if fraction < 1.0 { format!("{} of ", percent(fraction)) } else { String::new() };
            format!("{takes}, at {part}the {} limit.", limit.bound.name())
        }
    };
    Some([opening].into_iter().chain(sentences).collect::<Vec<_>>().join(" "))
}

/// The value between kernels that is most of what this one moves.
fn on_stored_value(report: &Report, number: usize) -> Option<String> {
    let kernel = &report.kernels[number];
    let is_large = |used: &&TensorUse| used.bytes > NOTABLE_VALUE * kernel.bytes_moved();
    kernel.reads.iter().chain(&kernel.writes).filter(is_large).find_map(|used| {
        let is_its =
            |boundary: &&Boundary| boundary.node == Some(used.node) && report.nodes[used.node].outputs.is_empty();
        let boundary = report.boundaries.iter().find(is_its)?;
        Some(format!("{} That is {} of its bytes.", boundary.text, percent(used.bytes / kernel.bytes_moved())))
    })
}
