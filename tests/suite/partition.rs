//! The partitioner, on a host whose integer ops have exact results.

use std::collections::BTreeSet;

use fuselift::ir::{Dim, TensorType, Value};
use fuselift::partition::{HostGraph, Partition, Scope, Step, partition};
use fuselift::{Client, CompileOptions, DType, View};

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// The sum of its operands, times this.
    Fusible(i32),
    /// The same with the elements reversed, plus this. Inputs are of this kind too.
    Kept(i32),
    /// As `Kept`, but the host offers a translation with mixed dtypes.
    Refused(i32),
}

use Kind::{Fusible, Kept, Refused};

#[derive(Debug, Default)]
struct Host {
    nodes: Vec<(Kind, Vec<usize>)>,
    outputs: BTreeSet<usize>,
}

impl HostGraph for Host {
    fn node_count(&self) -> usize {
        self.nodes.len()
    }

    fn operands(&self, node: usize) -> impl IntoIterator<Item = usize> {
        self.nodes[node].1.iter().copied()
    }

    fn ty(&self, _: usize) -> Option<TensorType> {
        Some(TensorType::new(DType::I32, ["n"]))
    }

    fn is_output(&self, node: usize) -> bool {
        self.outputs.contains(&node)
    }

    fn translate<'b>(&self, node: usize, operands: &[Value<'b>], scope: &mut Scope<'b>) -> Option<Value<'b>> {
        match self.nodes[node].0 {
            Fusible(factor) => Some(operands.iter().copied().reduce(|a, b| a + b)? * scope.scalar(factor)),
            Kept(_) => None,
            Refused(_) => Some(operands[0] + scope.scalar(1.0_f32)),
        }
    }
}

impl Host {
    /// Every node that nothing reads is an output.
    fn new(nodes: Vec<(Kind, Vec<usize>)>) -> Host {
        let read: BTreeSet<usize> = nodes.iter().flat_map(|(_, operands)| operands.clone()).collect();
        Host { outputs: (0..nodes.len()).filter(|node| !read.contains(node)).collect(), nodes }
    }

    /// Operands are at most `reach` nodes back.
    fn random(count: usize, reach: usize, rng: &mut fastrand::Rng) -> Host {
        let kept_percent = rng.u32(5..60);
        let node = |node: usize| {
            let operands = (0..rng.usize(1..4)).filter(|_| node > 1).collect::<Vec<_>>().into_iter();
            let operands: Vec<usize> = operands.map(|_| rng.usize(node.saturating_sub(reach)..node)).collect();
            let kind = match rng.u32(0..100) {
                percent if operands.is_empty() || percent < kept_percent => Kept,
                99 => Refused,
                _ => Fusible,
            };
            (kind(rng.i32(..) | 1), operands)
        };
        Host::new((0..count).map(node).collect())
    }

    fn partition(&self, client: &Client) -> Partition {
        partition(self, client, &CompileOptions::new()).unwrap()
    }

    fn run(&self, steps: &[Step]) -> Vec<[i32; 3]> {
        let mut values = vec![None::<[i32; 3]>; self.nodes.len()];
        for step in steps {
            match step {
                &Step::Host(node) => {
                    let (kind, operands) = &self.nodes[node];
                    let sum = |at: usize| operands.iter().fold(0, |sum, &x| values[x].unwrap()[at].wrapping_add(sum));
                    values[node] = Some(std::array::from_fn(|at| match *kind {
                        Fusible(factor) => sum(at).wrapping_mul(factor),
                        Kept(offset) | Refused(offset) => sum(2 - at).wrapping_add(offset) ^ at as i32,
                    }));
                }
                Step::Fused(subgraph) => {
                    let view = |&node: &usize| View::new(values[node].as_ref().unwrap(), &[3]).unwrap();
                    let outputs = subgraph.call(&Vec::from_iter(subgraph.inputs().iter().map(view))).unwrap();
                    for (&node, output) in subgraph.outputs().iter().zip(outputs) {
                        values[node] = Some(output.as_slice().unwrap().try_into().unwrap());
                    }
                }
            }
        }
        self.outputs.iter().map(|&output| values[output].unwrap()).collect()
    }

    #[track_caller]
    fn check_results(&self, steps: &[Step]) {
        assert_eq!(self.run(steps), self.run(&Vec::from_iter((0..self.nodes.len()).map(Step::Host))), "{self:?}");
    }

    /// Checks that each node is in one step, after its operands. Returns the edges between steps.
    #[track_caller]
    fn check_order(&self, steps: &[Step]) -> BTreeSet<(usize, usize)> {
        let mut homes = vec![None; self.nodes.len()];
        for (step, nodes) in members(steps).into_iter().enumerate() {
            nodes.into_iter().for_each(|node| assert_eq!(homes[node].replace(step), None));
        }
        let edges = self.nodes.iter().enumerate().flat_map(|(node, (_, read))| read.iter().map(move |&x| (x, node)));
        let edges = edges.map(|(from, to)| (homes[from].unwrap(), homes[to].unwrap()));
        edges.inspect(|(from, to)| assert!(from <= to)).filter(|(from, to)| from != to).collect()
    }
}

fn members(steps: &[Step]) -> Vec<Vec<usize>> {
    let nodes = |step: &Step| match step {
        Step::Host(node) => vec![*node],
        Step::Fused(subgraph) => subgraph.nodes().to_vec(),
    };
    steps.iter().map(nodes).collect()
}

#[test]
fn random_graphs_are_acyclic_maximal_and_right() {
    let client = Client::new();
    for seed in 0..400 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let host = Host::random(rng.usize(3..40), rng.usize(2..20), rng);
        let Partition { steps, rejected, .. } = host.partition(&client);
        let edges = host.check_order(&steps);
        for &(from, to) in &edges {
            let mut is_reached_indirectly = vec![false; steps.len()];
            for &(a, b) in edges.iter().filter(|&&edge| edge != (from, to)) {
                is_reached_indirectly[b] |= a == from || is_reached_indirectly[a];
            }
            let are_fused = matches!((&steps[from], &steps[to]), (Step::Fused(_), Step::Fused(_)));
            assert!(!are_fused || is_reached_indirectly[to], "seed {seed}: the steps {from} and {to} could be one");
        }
        for step in &steps {
            if let &Step::Host(node) = step {
                assert!(!matches!(host.nodes[node].0, Fusible(_)), "seed {seed}: node {node} is not fused");
                assert_eq!(matches!(host.nodes[node].0, Refused(_)), rejected.iter().any(|(at, _)| *at == node));
            }
        }
        if seed < 60 {
            host.check_results(&steps);
        }
    }
}

#[test]
fn a_fusion_cycle_is_broken() {
    let (x, y, a, b) = (0, 1, 2, 3);
    let host = Host::new(vec![
        (Kept(1), vec![]),
        (Kept(2), vec![]),
        (Fusible(3), vec![x]),
        (Fusible(5), vec![y]),
        (Kept(0), vec![a]),
        (Kept(0), vec![b]),
        (Fusible(1), vec![4, b]),
        (Fusible(1), vec![5, a]),
    ]);
    let steps = host.partition(&Client::new()).steps;
    host.check_order(&steps);
    host.check_results(&steps);
    assert_eq!(steps.iter().filter(|step| matches!(step, Step::Fused(_))).count(), 3);
}

#[test]
fn a_refused_node_stays_with_the_host_and_says_why() {
    let host = Host::new(vec![(Kept(1), vec![]), (Fusible(3), vec![0]), (Refused(2), vec![1]), (Fusible(5), vec![2])]);
    let Partition { steps, rejected, .. } = host.partition(&Client::new());
    assert!(matches!(steps[..], [Step::Host(0), Step::Fused(_), Step::Host(2), Step::Fused(_)]));
    assert!(matches!(&rejected[..], [(2, error)] if error.message().contains("the dtypes i32 and f32 differ")));
    host.check_results(&steps);
}

#[test]
fn other_scalars_and_node_numbers_find_the_same_executable() {
    let client = Client::new();
    let signature_of = |nodes| {
        let host = Host::new(nodes);
        let steps = host.partition(&client).steps;
        host.check_results(&steps);
        let Some(Step::Fused(subgraph)) = steps.last() else { panic!("{steps:?}") };
        std::ptr::from_ref(subgraph.executable().signature())
    };
    let first = signature_of(vec![(Kept(1), vec![]), (Fusible(3), vec![0]), (Fusible(5), vec![1, 0])]);
    let second = vec![(Kept(1), vec![]), (Kept(9), vec![0]), (Fusible(7), vec![1]), (Fusible(-2), vec![2, 1])];
    assert_eq!(first, signature_of(second));
}

#[test]
fn unwanted_subgraphs_are_left_out_and_bad_graphs_refused() {
    let mut host = Host::new(vec![(Kept(1), vec![]), (Fusible(3), vec![0])]);
    host.outputs = [0].into();
    assert_eq!(members(&host.partition(&Client::new()).steps), [[0]]);
    host.nodes[0].1.push(1);
    let error = partition(&host, &Client::new(), &CompileOptions::new()).unwrap_err();
    assert_eq!(error.message(), "node 0 reads node 1, which does not come before it");
}

#[test]
fn thousands_of_subgraphs() {
    // Residual blocks around a kept op, which all read one fusible node from the very start.
    let mut nodes = vec![(Kept(1), vec![]), (Fusible(3), vec![0])];
    for _ in 0..2000 {
        let x = nodes.len() - 1;
        nodes.extend([(Kept(1), vec![x]), (Fusible(3), vec![x + 1, x]), (Fusible(5), vec![x + 2, 1])]);
    }
    let host = Host::new(nodes);
    let steps = host.partition(&Client::new()).steps;
    host.check_order(&steps);
    assert_eq!(steps.len(), 2 + 2 * 2000);
}

/// A chain from `f32[n]` through its doubling, which the host does, to ops that need `n` or not.
struct Doubling {
    halves: bool,
}

impl HostGraph for Doubling {
    fn node_count(&self) -> usize {
        4
    }

    fn operands(&self, node: usize) -> impl IntoIterator<Item = usize> {
        node.checked_sub(1)
    }

    fn ty(&self, node: usize) -> Option<TensorType> {
        Some(TensorType::new(DType::F32, [Dim::named("n") * if node == 0 { 1 } else { 2 }]))
    }

    fn is_output(&self, node: usize) -> bool {
        node == 3
    }

    fn translate<'b>(&self, node: usize, operands: &[Value<'b>], _: &mut Scope<'b>) -> Option<Value<'b>> {
        match node {
            2 => Some(-operands[0]),
            3 if self.halves => Some(operands[0].slice([..Dim::named("n")])),
            3 => Some(operands[0].cast(DType::F64)),
            _ => None,
        }
    }
}

#[test]
fn sizes_and_types_that_a_subgraph_cannot_have() {
    for (halves, reason) in [(true, "no input gives the size `n`"), (false, "gives f64[")] {
        let Partition { steps, rejected, .. } =
            partition(&Doubling { halves }, &Client::new(), &CompileOptions::new()).unwrap();
        assert!(matches!(&rejected[..], [(3, error)] if error.message().contains(reason)), "{rejected:?}");
        let [_, _, Step::Fused(negation), Step::Host(3)] = &steps[..] else { panic!("{steps:?}") };
        let outputs = negation.call(&[View::new(&[1.0_f32, 2.0], &[2]).unwrap()]).unwrap();
        assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [-1.0, -2.0]);
        assert!(negation.call(&[]).unwrap_err().message().contains("reads the nodes [1], but got 0"));
    }
}

#[test]
fn dumps_have_the_numbers_of_the_hosts_nodes() {
    let host = Host::new(vec![(Kept(0), vec![]), (Fusible(2), vec![0]), (Kept(0), vec![1]), (Fusible(3), vec![2])]);
    let steps = host.partition(&Client::new()).steps;
    for (step, name) in [(&steps[1], "`node1`"), (&steps[3], "`node3`")] {
        let Step::Fused(fused) = step else { panic!("{steps:?}") };
        let text = fused.executable().executable().unwrap().dump(fuselift::Stage::Kernel, &[]).unwrap();
        assert!(text.contains(&format!("mul {name} at {}", file!())), "{text}");
    }
}
