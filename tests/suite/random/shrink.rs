//! Makes a failing example as small as it can be while it still fails.

use fuselift::ir::{Dim, Symbol};

use crate::support::array::Layout;
use crate::support::data::{Data, Kind};
use crate::support::example::Example;
use crate::support::rebuild::Changes;

pub fn shrink(mut example: Example, fails: impl Fn(&Example) -> bool) -> Example {
    loop {
        let mut has_shrunk = false;
        for candidates in [smaller_sizes, smaller_graphs, plainer_arrays] {
            while let Some(smaller) = candidates(&example).into_iter().find(&fails) {
                (example, has_shrunk) = (smaller, true);
            }
        }
        if !has_shrunk {
            return example;
        }
    }
}

fn smaller_sizes(example: &Example) -> Vec<Example> {
    let mut candidates = Vec::new();
    for (name, &size) in &example.sizes {
        for smaller in [1, size / 2, size * 7 / 8].into_iter().filter(|smaller| (1..size).contains(smaller)) {
            let mut candidate = example.clone();
            candidate.sizes.insert(name.clone(), smaller);
            candidates.push(candidate);
        }
    }
    candidates
}

fn smaller_graphs(example: &Example) -> Vec<Example> {
    let graph = &example.graph;
    let unchanged = || Changes::none(graph);
    let computed = || graph.nodes().filter(|&node| !graph.operands(node).is_empty());
    let fresh = |prefix: &str| {
        let is_taken = |name: &String| graph.signature().inputs.iter().any(|input| input.name == *name);
        (0..).map(|number| format!("{prefix}{number}")).find(|name| !is_taken(name)).unwrap()
    };

    let mut all: Vec<Changes> = Vec::new();
    let others = computed().filter(|node| graph.outputs() != [*node]);
    all.extend(others.map(|node| Changes { outputs: vec![("y".into(), node)], ..unchanged() }));
    for position in (0..graph.outputs().len()).filter(|_| graph.outputs().len() > 1) {
        let mut changes = unchanged();
        changes.outputs.remove(position);
        all.push(changes);
    }
    for node in computed().rev() {
        let alike = graph.operands(node).iter().filter(|&&operand| graph.ty(operand) == graph.ty(node));
        all.extend(alike.map(|&operand| Changes { bypass: Some((node, operand)), ..unchanged() }));
        all.push(Changes { cuts: vec![(fresh("x"), node)], ..unchanged() });
    }
    all.extend((0..graph.signature().inputs.len()).map(|input| Changes { dropped_input: Some(input), ..unchanged() }));
    for (name, &size) in &example.sizes {
        all.push(Changes { substitutions: [(Symbol::size(name), Dim::from(size))].into(), ..unchanged() });
    }
    // A node that binds a size is always kept, so not every change is progress.
    let changed = all.into_iter().filter_map(|changes| changed(example, changes));
    changed.filter(|candidate| extent(candidate) < extent(example)).collect()
}

fn extent(Example { graph, sizes, .. }: &Example) -> [usize; 4] {
    let computed = graph.nodes().filter(|&node| !graph.operands(node).is_empty()).count();
    [computed, graph.outputs().len(), graph.signature().inputs.len(), sizes.len()]
}

/// The example with a changed graph, and nothing about names that are gone.
fn changed(example: &Example, changes: Changes) -> Option<Example> {
    let mut result = example.clone();
    result.sizes.retain(|name, _| !changes.substitutions.contains_key(&Symbol::size(name)));
    let cuts = changes.cuts.clone();
    result.data.extend(cuts.into_iter().map(|(name, node)| (name, Data::Made(Kind::Special, node.index() as u64))));
    result.graph = changes.apply(&example.graph).ok()?;
    let (old, new) = (example.graph.signature(), result.graph.signature());
    let is_input = |name: &String| new.inputs.iter().any(|input| input.name == *name);
    let rank = |outputs: &[fuselift::ir::Output], name: &String| {
        outputs.iter().find(|output| output.name == *name).map(|output| output.ty.rank())
    };
    result.data.retain(|name, _| is_input(name));
    result.layouts.retain(|name, _| {
        is_input(name) || rank(&new.outputs, name).is_some_and(|new| Some(new) == rank(&old.outputs, name))
    });
    Some(result)
}

fn plainer_arrays(example: &Example) -> Vec<Example> {
    let mut candidates = Vec::new();
    for (name, layout) in &example.layouts {
        let plainer = [
            Layout { order: None, ..layout.clone() },
            Layout { steps: None, ..layout.clone() },
            Layout { unaligned: false, ..layout.clone() },
        ];
        for plainer in plainer.into_iter().filter(|plainer| plainer != layout) {
            let mut candidate = example.clone();
            candidate.layouts.insert(name.clone(), plainer);
            candidates.push(candidate);
        }
    }
    for (name, data) in &example.data {
        if let Data::Made(Kind::Random | Kind::Special, seed) = *data {
            let mut candidate = example.clone();
            candidate.data.insert(name.clone(), Data::Made(Kind::Small, seed));
            candidates.push(candidate);
        }
    }
    candidates
}
