//! The code in a module: for each target, one piece of machine code and the variants that lead into it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fuselift_ir::{Error, ErrorKind, Literal, Result};

use super::container::ALIGNMENT;
use super::wire::{Limits, Reader, Stored, Writer, require};
use crate::runtime::code_memory::CodeMemory;
use crate::runtime::plan::Plan;
use crate::runtime::step::{Launch, Step};
use crate::runtime::variant::{KernelSource, Phase, Variant, Variants, too_large_to_index};
use crate::runtime::{Executable, Function, perf};
use crate::target::{FeatureSet, host_has};

/// Of one variant, its arguments included: far more than the largest kernel has.
const MOST_REGISTERS: usize = 1 << 22;

pub struct Target {
    /// Of a feature set, perhaps one of a later release.
    pub name: String,
    /// What the CPU must have.
    pub needs: Vec<String>,
    /// A [`Table`], encoded on its own so that only one target's is read.
    pub table: Literal,
    pub code: Literal,
}

/// For each function and each of its kernels, the variants in the order to try them, and where each one's code starts.
pub type Table = Vec<Vec<Vec<(Variant, Option<usize>)>>>;

/// The last that this CPU can run, within the limit.
pub fn best(targets: &[Target], limit: Option<FeatureSet>) -> Result<(&Target, FeatureSet)> {
    let usable = |target: &Target| {
        let features = FeatureSet::from_name(&target.name).filter(|features| features.is_available())?;
        let is_allowed = limit.is_none_or(|limit| limit.admits(features));
        (is_allowed && target.needs.iter().all(|feature| host_has(feature))).then_some(features)
    };
    targets.iter().rev().find_map(|target| Some((target, usable(target)?))).ok_or_else(|| {
        let names: Vec<&str> = targets.iter().map(|target| &*target.name).collect();
        let (cpu, has) = (std::env::consts::ARCH, FeatureSet::host());
        let wanted = limit.map_or(format!("this CPU, an {cpu} with {has}"), |limit| format!("{limit} on this CPU"));
        Error::new(
            ErrorKind::Unsupported,
            format!("the module has no code for {wanted}; it has ({})", names.join(", ")),
        )
    })
}

impl Target {
    /// # Safety
    /// The code is what fuselift made for these plans and features, which this CPU has.
    pub unsafe fn link(&self, plans: Vec<Plan>, features: FeatureSet) -> Result<Vec<Executable>> {
        let mut reader = Reader::new(self.table.bytes(), &self.table);
        let table: Table = reader.read()?;
        reader.finish()?;
        require(table.len() == plans.len(), "the count of functions")?;
        let is_covered =
            |(plan, kernels): (&Plan, &Vec<_>)| launches(&plan.steps).iter().all(|own| own.kernel < kernels.len());
        require(plans.iter().zip(&table).all(is_covered), "a kernel")?;
        let mut starts = table.iter().flatten().flatten().filter_map(|(_, start)| *start);
        let is_inside = |start: usize| start < self.code.bytes().len() && start.is_multiple_of(ALIGNMENT);
        require(starts.all(is_inside), "the start of a kernel")?;

        let names = if perf::is_on() { names_by_start(&plans, &table) } else { BTreeMap::new() };
        let (memory, mut kernels) = (CodeMemory::new(self.code.bytes())?, BTreeMap::new());
        let mut variants_of = |listed: Vec<(Variant, Option<usize>)>| {
            // SAFETY: passed on to the caller.
            let mut code =
                |start| kernels.entry(start).or_insert_with(|| Arc::new(unsafe { memory.kernel(start) })).clone();
            let variants = listed.into_iter().map(|(variant, start)| Variant { code: start.map(&mut code), ..variant });
            [Variants::of(variants), Variants::default()]
        };
        let executable = |(plan, kernels): (Plan, Vec<_>)| {
            let (variants, source) = (kernels.into_iter().map(&mut variants_of).collect(), Box::new(NoCompiler));
            Executable::new(Function { plan, features, source, evaluator: None, threads: None, variants })
        };
        let executables = plans.into_iter().zip(table).map(executable).collect();
        let ends = kernels.keys().skip(1).copied().chain([self.code.bytes().len()]);
        for ((start, code), end) in kernels.iter().zip(ends) {
            if let Some((function, kernel, nodes)) = names.get(start) {
                perf::name(code, end - start, function, *kernel, nodes);
            }
        }
        Ok(executables)
    }
}

fn launches<'a>(steps: &'a [Step]) -> Vec<&'a Launch> {
    let of_step = |step: &'a Step| match step {
        Step::Launch(launch) => vec![launch],
        Step::Branch { arms, .. } => arms.iter().flat_map(|arm| launches(arm)).collect(),
        Step::Loop { body, .. } => launches(body),
        _ => Vec::new(),
    };
    steps.iter().flat_map(of_step).collect()
}

/// For each piece of code, the function, the number and the nodes of the first kernel that uses it.
fn names_by_start(plans: &[Plan], table: &Table) -> BTreeMap<usize, (String, usize, String)> {
    let mut names = BTreeMap::new();
    for (plan, kernels) in plans.iter().zip(table) {
        for Launch { kernel, nodes, .. } in launches(&plan.steps) {
            for start in kernels[*kernel].iter().filter_map(|(_, start)| *start) {
                names.entry(start).or_insert_with(|| (plan.signature.name.clone(), *kernel, nodes.join(" + ")));
            }
        }
    }
    names
}

/// A module's variants take every call whose sizes they can compute with.
struct NoCompiler;

impl KernelSource for NoCompiler {
    fn variant(&self, _kernel: usize, _arguments: &[i64], _in_place: bool) -> Result<Variant> {
        Err(too_large_to_index())
    }
}

impl Stored for Target {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.name).put(&self.needs).put(&self.table).put(&self.code);
    }

    fn read(reader: &mut Reader) -> Result<Target> {
        Ok(Target { name: reader.read()?, needs: reader.read()?, table: reader.read()?, code: reader.read()? })
    }
}

/// Without its code.
impl Stored for Variant {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.guards.registers).put(&self.guards).put(&self.phases);
        writer.put(&self.scratch_bytes).put(&self.shared_bytes);
    }

    fn read(reader: &mut Reader) -> Result<Variant> {
        reader.limits =
            Limits { registers: reader.below(MOST_REGISTERS, "the count of registers")?, labels: 1, blocks: 0 };
        let (guards, phases) = reader.read()?;
        Ok(Variant { guards, phases, scratch_bytes: reader.read()?, shared_bytes: reader.read()?, code: None })
    }
}

impl Stored for Phase {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.tasks).put(&self.work);
    }

    fn read(reader: &mut Reader) -> Result<Phase> {
        Ok(Phase { tasks: reader.read()?, work: reader.read()? })
    }
}
