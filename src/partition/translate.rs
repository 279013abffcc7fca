//! Makes a graph of some of a host's nodes.

use fuselift_ir::{Builder, Dim, Element, Graph, Literal, Result, Symbol, TensorType, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{HostGraph, Operands};
use crate::runtime::invalid;

/// The function that [`HostGraph::translate`] adds a node to.
#[derive(Debug)]
pub struct Scope<'b> {
    builder: &'b Builder,
    scalars: Vec<Literal>,
}

impl<'b> Scope<'b> {
    /// For ops without an operand, and for concat. The inputs and outputs are not the host's to add.
    pub fn builder(&self) -> &'b Builder {
        self.builder
    }

    /// A 0-d tensor that is an argument of the call, so that another value needs no other code.
    #[track_caller]
    pub fn scalar<T: Element>(&mut self, value: T) -> Value<'b> {
        let name = format!("scalar{}", self.scalars.len());
        self.scalars.push(Literal::from_slice(&[value], &[]).expect("one element fills a 0-d tensor"));
        self.builder.input(&name, T::DTYPE, [0; 0])
    }
}

pub struct Translation {
    pub graph: Graph,
    pub inputs: Vec<usize>,
    pub scalars: Vec<Literal>,
    pub outputs: Vec<usize>,
}

pub struct Translator<'a, H> {
    host: &'a H,
    operands: &'a [Operands],
    types: Vec<Option<TensorType>>,
    /// How often each node is read. Being an output counts once.
    uses: Vec<usize>,
}

impl<'a, H: HostGraph> Translator<'a, H> {
    pub fn new(host: &'a H, operands: &'a [Operands]) -> Self {
        let mut uses: Vec<usize> = (0..operands.len()).map(|node| host.is_output(node).into()).collect();
        operands.iter().flatten().for_each(|&operand| uses[operand] += 1);
        Translator { host, operands, types: (0..operands.len()).map(|node| host.ty(node)).collect(), uses }
    }

    /// `None` if the host keeps one of the nodes, which ascend. Only the graph's sources have
    /// their numbers, so the client's cache finds it again.
    pub fn translate(&self, nodes: &[usize]) -> Result<Option<Translation>> {
        let mut uses_inside: FxHashMap<usize, usize> = nodes.iter().map(|&node| (node, 0)).collect();
        let mut inputs = Vec::new();
        for &operand in nodes.iter().flat_map(|&node| &self.operands[node]) {
            *uses_inside.entry(operand).or_insert_with(|| {
                inputs.push(operand);
                0
            }) += 1;
        }
        let builder = Builder::new("subgraph");
        let Some(mut values) = self.add_inputs(&builder, &inputs) else { return Ok(None) };
        let mut scope = Scope { builder: &builder, scalars: Vec::new() };
        let mut outputs = Vec::new();
        for &node in nodes {
            let Some(declared) = &self.types[node] else { return Ok(None) };
            let operands: Vec<Value> = self.operands[node].iter().map(|operand| values[operand]).collect();
            let Some(value) = self.host.translate(node, &operands, &mut scope) else { return Ok(None) };
            builder.take_error()?;
            check_type(&value.ty(), declared)?;
            values.insert(node, value.named(&format!("node{node}")));
            if uses_inside[&node] < self.uses[node] {
                builder.output(&format!("output{}", outputs.len()), value);
                outputs.push(node);
            }
        }
        let scalars = scope.scalars;
        let graph = builder.finish()?;
        let signature = graph.signature();
        if (signature.inputs.len(), signature.outputs.len()) != (inputs.len() + scalars.len(), outputs.len()) {
            return Err(invalid("a translation must not add inputs or outputs of its own".into()));
        }
        Ok(Some(Translation { graph, inputs, scalars, outputs }))
    }

    fn add_inputs<'b>(&self, builder: &'b Builder, inputs: &[usize]) -> Option<FxHashMap<usize, Value<'b>>> {
        let types: Vec<&TensorType> = inputs.iter().map(|&input| self.types[input].as_ref()).collect::<Option<_>>()?;
        let bound: FxHashSet<&Symbol> = types.iter().flat_map(|ty| &ty.shape).filter_map(Dim::as_symbol).collect();
        // A size such as `2*n` needs a symbol of its own where no input gives `n`.
        let bindable = |size: &Dim| match size.any_symbol(&mut |symbol| !bound.contains(symbol)) {
            true => Dim::named(&size.to_string()),
            false => size.clone(),
        };
        let add = |(position, ty): (usize, &&TensorType)| {
            builder.input(&format!("input{position}"), ty.dtype, ty.shape.iter().map(bindable))
        };
        Some(inputs.iter().copied().zip(types.iter().enumerate().map(add)).collect())
    }
}

/// Symbolic sizes can be equal without looking so, and only numbers are compared.
fn check_type(found: &TensorType, declared: &TensorType) -> Result<()> {
    let differ = |(a, b): (&Dim, &Dim)| a.as_constant().zip(b.as_constant()).is_some_and(|(a, b)| a != b);
    let shapes_differ = found.rank() != declared.rank() || found.shape.iter().zip(&declared.shape).any(differ);
    match found.dtype != declared.dtype || shapes_differ {
        true => Err(invalid(format!("the translation gives {found}, but the node is {declared}"))),
        false => Ok(()),
    }
}
