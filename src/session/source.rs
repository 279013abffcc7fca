//! Makes the graph for a request: for its outputs, and if need be for the ranks and values that it feeds.

use fuselift_ir::{Error, ErrorKind, Graph, Literal, Result};
use rustc_hash::FxHashSet;

use super::ports::{Ports, Request};
use crate::onnx::{Importer, Model, Subset};
use crate::runtime::View;

/// The most elements of an input whose values may decide the graph.
const MAX_DECIDING_ELEMENTS: usize = 1024;

pub enum Source {
    Onnx(Box<Model>),
    Graph(Graph),
    /// Only an executable.
    Compiled,
}

/// The inputs that have become constants of a graph, by position.
pub type Constants = Vec<(usize, Literal)>;

/// How much of the inputs a request must have.
#[derive(Clone, Copy, PartialEq)]
pub enum Feeds {
    All,
    Any,
}

impl Source {
    pub fn model(&self) -> Option<&Model> {
        match self {
            Source::Onnx(model) => Some(model),
            Source::Graph(_) | Source::Compiled => None,
        }
    }

    pub fn graph(&self, ports: &Ports, request: &Request, feeds: Feeds) -> Result<(Graph, Constants)> {
        let model = match self {
            Source::Onnx(model) => model,
            Source::Graph(graph) => return Ok((selected(graph, ports, request)?, Constants::new())),
            Source::Compiled => {
                ports.check_names(request, |_| false)?;
                let cause = "a function that is already compiled has no graph, and computes all of its outputs";
                return Err(Error::new(ErrorKind::Unsupported, cause));
            }
        };
        if !request.intermediates.is_empty() {
            let names = model.value_names();
            ports.check_names(request, |name| names.contains(name))?;
        }
        let _span = tracing::info_span!("import").entered();
        let subset = model.subset(&request.outputs, &request.intermediates);
        let needed: Vec<usize> = subset.input_names().map(|name| ports.input(name)).collect::<Result<_>>()?;
        ports.check_types(request, &needed)?;
        if feeds == Feeds::All {
            ports.check_fed(request, &needed)?;
        }
        let fed: Vec<(usize, &View)> =
            needed.iter().filter_map(|&input| Some((input, request.feeds[input]?))).collect();
        import(&subset, ports, &fed).map_err(|error| match error.kind() {
            ErrorKind::NeedsInputs if feeds == Feeds::All => Error::new(ErrorKind::Unsupported, error.message()),
            _ => error,
        })
    }
}

fn selected(graph: &Graph, ports: &Ports, request: &Request) -> Result<Graph> {
    if request.intermediates.is_empty() {
        return Ok(graph.with_outputs(&request.outputs));
    }
    let names: FxHashSet<String> = graph.value_names().into_iter().collect();
    ports.check_names(request, |name| names.contains(name))?;
    let outputs = request.outputs.iter().map(|&position| &ports.outputs[position].name);
    graph.select_outputs(&Vec::from_iter(outputs.chain(&request.intermediates).map(String::as_str)))
}

/// The graph is as general as it can be. Where it depends on a shape or on integers, it checks them itself.
fn import(subset: &Subset, ports: &Ports, fed: &[(usize, &View)]) -> Result<(Graph, Constants)> {
    let name = |input: usize| &*ports.inputs[input].name;
    let mut importer =
        fed.iter().fold(Importer::new(), |importer, (input, view)| importer.feed(name(*input), view.shape()));
    let small = fed.iter().filter(|(_, view)| view.layout().elements() <= MAX_DECIDING_ELEMENTS);
    for (input, view) in small.clone().filter(|(_, view)| view.dtype().is_integer()) {
        let values: Option<Vec<i64>> =
            (0..view.layout().elements()).map(|position| view.integer_at(position)).collect();
        if let Some(values) = values {
            importer = importer.values(name(*input), &values);
        }
    }
    let import_with = |constants: &[(usize, Literal)]| {
        subset.import(&importer, &Vec::from_iter(constants.iter().map(|(input, value)| (name(*input), value))))
    };
    match import_with(&[]) {
        Err(error) if error.kind() == ErrorKind::NeedsInputs && small.clone().next().is_some() => {}
        result => return Ok((result?, Constants::new())),
    }

    // Some op needs a constant. All small inputs become constants, and then each that can is an input again.
    let mut constants: Constants =
        small.map(|(input, view)| Ok((*input, view.to_literal()?))).collect::<Result<_>>()?;
    let mut graph = import_with(&constants)?;
    for position in (0..constants.len()).rev() {
        let constant = constants.remove(position);
        match import_with(&constants) {
            Ok(more_general) => graph = more_general,
            Err(_) => constants.insert(position, constant),
        }
    }
    Ok((graph, constants))
}
