//! Each kernel's stages as lines, in a form that equal kernels share.

use std::hash::Hash;

use fuselift_ir::Result;
use rustc_hash::FxHashMap;

use super::report::Report;
use crate::compile::Stage;
use crate::runtime::Executable;

const SHOWN: [Stage; 5] = [Stage::Kernel, Stage::Schedule, Stage::Loops, Stage::Clif, Stage::Asm];

pub struct Stages {
    pub codes: Vec<Vec<Listing>>,
    /// For each kernel that has code: which of those, and the nodes that each tag of it stands for.
    pub kernels: Vec<Option<(usize, Vec<Vec<usize>>)>>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Listing {
    pub stage: Stage,
    pub lines: Vec<String>,
    /// Lines of one kernel with the same tag derive from the same nodes.
    pub tags: Vec<Option<usize>>,
}

impl Stages {
    pub fn of(executable: &Executable, report: &Report) -> Result<Stages> {
        let (mut codes, mut kernels) = (Numbering::default(), Vec::new());
        for (number, kernel) in report.kernels.iter().enumerate() {
            let Some(code) = &kernel.code else {
                kernels.push(None);
                continue;
            };
            let (inspection, mut origins) = (executable.inspect(number, &code.arguments)?, Numbering::default());
            let mut listings = Vec::new();
            for stage in SHOWN {
                let (lines, tags) = (inspection.lines(stage)?.into_iter())
                    .map(|line| {
                        let nodes = Vec::from_iter(line.nodes.iter().map(|node| kernel.first_node + node.index()));
                        (line.text, (!nodes.is_empty()).then(|| origins.number(nodes)))
                    })
                    .unzip();
                listings.push(Listing { stage, lines, tags });
            }
            kernels.push(Some((codes.number(listings), origins.into_list())));
        }
        Ok(Stages { codes: codes.into_list(), kernels })
    }
}

/// Numbers distinct values in the order in which they first come.
struct Numbering<T>(FxHashMap<T, usize>);

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Numbering(FxHashMap::default())
    }
}

impl<T: Eq + Hash> Numbering<T> {
    fn number(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }

    fn into_list(self) -> Vec<T> {
        let mut numbered = Vec::from_iter(self.0);
        numbered.sort_unstable_by_key(|(_, number)| *number);
        numbered.into_iter().map(|(value, _)| value).collect()
    }
}
