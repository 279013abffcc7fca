//! One launch as a function of its own.

use fuselift_ir::{Builder, Dim, Graph, Literal, NodeId, Op, Result, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::launch::Launched;

/// A larger constant becomes an input, unless the kernel's code depends on its being a constant.
const MOST_CONSTANT_ELEMENTS: usize = 64;
const LONGEST_NAME: usize = 40;

/// The ops of one kernel, with the operands and the sizes that it had.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reproducer {
    /// It prints as a `.fl` file. Its names have only ASCII letters, digits and `_`.
    pub graph: Graph,
    /// The value of each of its inputs.
    pub inputs: Vec<Literal>,
}

impl Reproducer {
    pub(super) fn of(launch: &Launched) -> Result<Reproducer> {
        let (graph, builder) = (launch.graph, Builder::new(&format!("kernel_{}", launch.kernel)));
        let mut taken = FxHashSet::default();
        let mut name_of = |node: NodeId| {
            let given = graph.describe_source(graph.source(node)).name.as_deref().unwrap_or(graph.op(node).name());
            let plain: String = given.chars().map(|own| if own.is_ascii_alphanumeric() { own } else { '_' }).collect();
            let mut name = plain[plain.len().saturating_sub(LONGEST_NAME)..].to_owned();
            // Some file systems ignore case.
            while name.is_empty() || !taken.insert(name.to_lowercase()) {
                name += &format!("_{}", node.index());
            }
            name
        };
        let (mut copies, mut inputs): (FxHashMap<NodeId, Value>, _) = (FxHashMap::default(), Vec::new());
        for (node, value) in &launch.loaded {
            let is_small = matches!(graph.op(*node), Op::Constant(_)) && value.elements() <= MOST_CONSTANT_ELEMENTS;
            let copy = match is_small || launch.packed.contains(node) {
                true => builder.constant(value.clone()).named(&name_of(*node)),
                false => {
                    inputs.push(value.clone());
                    builder.input(&name_of(*node), value.dtype(), value.shape().iter().copied())
                }
            };
            copies.insert(*node, copy);
        }
        let output_names: Vec<String> = launch.roots.iter().map(|&root| name_of(root)).collect();
        for &node in &launch.computed {
            let mut op = graph.op(node).clone();
            for size in op.sizes_mut() {
                *size = size.substitute(&mut |symbol| launch.sizes.get(symbol).map(|&size| Dim::from(size)));
            }
            let copy = builder.apply(op, &Vec::from_iter(graph.operands(node).iter().map(|operand| copies[operand])));
            copies.insert(node, if launch.roots.contains(&node) { copy } else { copy.named(&name_of(node)) });
        }
        launch.roots.iter().zip(output_names).for_each(|(root, name)| builder.output(&name, copies[root]));
        Ok(Reproducer { graph: builder.finish()?, inputs })
    }
}
