//! The sizes of a call's tensors, as numbers.

use fuselift_ir::{Dim, Graph, NodeId, Symbol};
use rustc_hash::FxHashMap;

use super::outline::Unit;
use crate::compile::passes::Part;
use crate::kernel::Argument;
use crate::runtime::View;

/// The values of the graphs' symbols, so far as the call has shown them.
#[derive(Default)]
pub struct Sizes {
    named: FxHashMap<Symbol, i64>,
    /// By the number of the graph. They are computed again when a named size has changed.
    abbreviations: FxHashMap<usize, FxHashMap<Symbol, i64>>,
}

impl Sizes {
    pub fn of_inputs(graph: &Graph, inputs: &[View]) -> Sizes {
        let mut sizes = Sizes::default();
        for (declared, given) in graph.signature().inputs.iter().zip(inputs) {
            declared.ty.shape.iter().zip(given.shape()).for_each(|(size, &value)| sizes.learn(size, value as i64));
            let values = declared.host_values.iter().enumerate();
            sizes.named.extend(values.filter_map(|(at, symbol)| Some((symbol.clone(), given.integer_at(at)?))));
        }
        sizes
    }

    /// A size that depends on data shows only in the arguments of launches.
    pub fn learn_from(&mut self, part: &Part, unit: &Unit, arguments: &[i64]) {
        let graph = &part.graph;
        if let Some(fused) = &unit.fused {
            for (argument, &value) in fused.bindings.arguments.iter().zip(arguments) {
                if let Argument::Size(size) = argument {
                    self.learn(size, value);
                }
            }
        } else if let (Some(&last), Some(sizes)) = (graph.operands(unit.nodes[0]).last(), arguments.get(2..)) {
            graph.ty(last).shape.iter().zip(sizes).for_each(|(size, &value)| self.learn(size, value));
        }
        self.abbreviations.entry(part.number).or_insert_with(|| {
            let mut known = FxHashMap::default();
            for (symbol, meaning) in &part.abbreviations {
                let value = meaning.evaluate(&|symbol| self.named.get(symbol).or(known.get(symbol)).copied());
                known.extend(value.map(|value| (symbol.clone(), value)));
            }
            known
        });
    }

    /// The node's shape, unless the call has not shown one of its sizes.
    pub fn shape(&self, part: &Part, node: NodeId) -> Option<Vec<i64>> {
        part.graph.ty(node).shape.iter().map(|size| self.value(part, size)).collect()
    }

    pub fn elements(&self, part: &Part, node: NodeId) -> Option<f64> {
        part.graph.ty(node).shape.iter().map(|size| Some(self.value(part, size)? as f64)).product()
    }

    pub fn bytes(&self, part: &Part, node: NodeId) -> Option<f64> {
        Some(self.elements(part, node)? * part.graph.ty(node).dtype.size() as f64)
    }

    fn learn(&mut self, size: &Dim, value: i64) {
        if let Some(symbol) = size.as_symbol().filter(|symbol| symbol.name().is_some())
            && self.named.insert(symbol.clone(), value) != Some(value)
        {
            self.abbreviations.clear();
        }
    }

    fn value(&self, part: &Part, size: &Dim) -> Option<i64> {
        size.evaluate(&|symbol| {
            self.named.get(symbol).or_else(|| self.abbreviations.get(&part.number)?.get(symbol)).copied()
        })
    }
}
