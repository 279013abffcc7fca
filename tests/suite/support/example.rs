//! A graph with all that is needed to call it. It prints as a file test.

use std::collections::BTreeMap;
use std::fmt;

use fuselift::ir::{Dim, Graph, Input, Literal, TensorType};
use fuselift::{Executable, View, ViewMut};

use super::array::{Array, Edge, Layout};
use super::data::{Data, Kind};
use super::{Outcome, numbers};

#[derive(Clone)]
pub struct Example {
    pub graph: Graph,
    /// The value of each symbol that no given input decides.
    pub sizes: BTreeMap<String, usize>,
    /// By input. One that is missing gets random data.
    pub data: BTreeMap<String, Data>,
    /// By input or output. One that is missing is dense.
    pub layouts: BTreeMap<String, Layout>,
}

impl Example {
    pub fn new(graph: Graph) -> Example {
        Example { graph, sizes: BTreeMap::new(), data: BTreeMap::new(), layouts: BTreeMap::new() }
    }

    /// The inputs as a call sees them, so with repeats where a stride is 0.
    pub fn inputs(&self) -> Outcome<Vec<Literal>> {
        let mut sizes = self.sizes.clone();
        let given = self.graph.signature().inputs.iter().filter_map(|input| match self.data.get(&input.name)? {
            Data::Given(literal) => Some((input, literal)),
            Data::Made(..) => None,
        });
        sizes.extend(bound_sizes(given));
        let inputs = self.graph.signature().inputs.iter().zip(0..).map(|(input, position)| {
            let data = self.data.get(&input.name).cloned().unwrap_or(Data::Made(Kind::Random, position));
            let literal = data.literal(input.ty.dtype, &shape(&input.ty, &sizes)?)?;
            Array::holding(&literal, &self.layout(&input.name), Edge::End).into_literal()
        });
        inputs.collect()
    }

    /// Calls with the inputs in their layouts, into new outputs.
    pub fn call(&self, executable: &Executable, inputs: &[Literal]) -> Outcome<Vec<Literal>> {
        let arrays = self.place(inputs, Edge::Start);
        let outputs = executable.call(&views(&arrays)?)?;
        outputs.iter().map(|output| Ok(output.to_literal()?)).collect()
    }

    /// Calls with the inputs and the outputs, which will be like `like`, in their layouts.
    pub fn call_into(
        &self,
        executable: &Executable,
        inputs: &[Literal],
        like: &[Literal],
        edge: Edge,
    ) -> Outcome<Vec<Literal>> {
        let mut outputs = self.blank_outputs(like, edge);
        let mut targets: Vec<ViewMut> = outputs.iter_mut().map(Array::view_mut).collect::<Outcome<_>>()?;
        executable.call_into(&views(&self.place(inputs, edge))?, &mut targets)?;
        drop(targets);
        outputs.into_iter().map(Array::into_literal).collect()
    }

    pub fn blank_outputs(&self, like: &[Literal], edge: Edge) -> Vec<Array> {
        let outputs = self.graph.signature().outputs.iter().zip(like);
        outputs
            .map(|(output, like)| Array::blank(like.dtype(), like.shape(), &self.layout(&output.name), edge))
            .collect()
    }

    /// Inputs beyond the graph's own are dense.
    pub fn place(&self, inputs: &[Literal], edge: Edge) -> Vec<Array> {
        let layouts = self.graph.signature().inputs.iter().map(|input| self.layout(&input.name));
        let layouts = layouts.chain(std::iter::repeat_with(Layout::default));
        inputs.iter().zip(layouts).map(|(input, layout)| Array::holding(input, &layout, edge)).collect()
    }

    fn layout(&self, name: &str) -> Layout {
        self.layouts.get(name).cloned().unwrap_or_default()
    }
}

pub fn views(arrays: &[Array]) -> Outcome<Vec<View<'_>>> {
    arrays.iter().map(Array::view).collect()
}

/// The symbols that these inputs give values to.
pub fn bound_sizes<'a>(inputs: impl Iterator<Item = (&'a Input, &'a Literal)>) -> BTreeMap<String, usize> {
    let mut sizes = BTreeMap::new();
    for (input, given) in inputs {
        let axes = input.ty.shape.iter().zip(given.shape()).filter_map(|(dim, &size)| Some((dim.as_symbol()?, size)));
        let host_values = input.host_values.iter().zip(numbers::bits(given).map(|bits| bits as usize));
        sizes.extend(axes.chain(host_values).filter_map(|(symbol, size)| Some((symbol.name()?.to_string(), size))));
    }
    sizes
}

pub fn evaluate(dim: &Dim, sizes: &BTreeMap<String, usize>) -> Option<i64> {
    dim.evaluate(&|symbol| sizes.get(symbol.name()?).map(|&size| size as i64))
}

pub fn shape(ty: &TensorType, sizes: &BTreeMap<String, usize>) -> Outcome<Vec<usize>> {
    let size = |dim| Ok(usize::try_from(evaluate(dim, sizes).ok_or(format!("the size {dim} is not given"))?)?);
    ty.shape.iter().map(size).collect()
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut clauses: Vec<String> = self.sizes.iter().map(|(name, size)| format!("{name} = {size}")).collect();
        clauses.extend(self.data.iter().map(|(name, data)| format!("{name} = {data}")));
        for (name, Layout { order, steps, unaligned }) in &self.layouts {
            clauses.extend(order.iter().map(|order| format!("{name} order {order:?}")));
            clauses.extend(steps.iter().map(|steps| format!("{name} steps {steps:?}")));
            clauses.extend(unaligned.then(|| format!("{name} unaligned")));
        }
        write!(f, "# run: {}\n{}", clauses.join("; "), self.graph)
    }
}
