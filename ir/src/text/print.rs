//! A graph as text, one op a line.

use std::fmt::{self, Display, Formatter, from_fn};

use rustc_hash::FxHashSet;

use super::lexer::Name;
use super::literal::Element;
use crate::{Binders, Dim, Graph, Literal, Module, NodeId, Op, Output, Symbol, TensorType};

/// How many elements of a constant a dump shows.
const DUMPED_ELEMENTS: usize = 8;
/// How many of a node's origins it shows.
const DUMPED_ORIGINS: usize = 3;

/// The text form, which parses back to an equal graph, unless it has opaque nodes: text cannot hold a callback.
///
/// With `{:#}` it is the form for dumps: each value has its type and its origin, and large constants are cut short.
impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer::new(self, f.alternate()).function(f)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer::new(self, true).function(f)
    }
}

/// Each function as [`Graph`] writes it.
impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (position, function) in self.functions().iter().enumerate() {
            f.write_str(if position == 0 { "" } else { "\n" })?;
            function.fmt(f)?;
        }
        Ok(())
    }
}

impl Graph {
    /// The name that each node has in the text form, by index: the user's where it is free, and else `v12`.
    pub fn value_names(&self) -> Vec<String> {
        let signature = self.signature();
        let inputs: Vec<_> = signature.inputs.iter().map(|input| Some(input.name.as_str())).collect();
        self.names_after(&inputs, &signature.outputs)
    }

    /// The names, given those of the inputs and the outputs that have one.
    pub(super) fn names_after(&self, inputs: &[Option<&str>], outputs: &[Output]) -> Vec<String> {
        let mut taken: FxHashSet<&str> = inputs.iter().flatten().copied().collect();
        let of_input = |node| if let Op::Input(position) = self.op(node) { inputs[*position] } else { None };
        let mut names: Vec<Option<&str>> = self.nodes().map(of_input).collect();
        let outputs = self.outputs().iter().copied().zip(outputs.iter().map(|output| output.name.as_str()));
        // Of the nodes that a pass made from one, the last holds the value that the user named.
        let given = self
            .nodes()
            .rev()
            .filter_map(|node| Some((node, self.describe_source(self.source(node)).name.as_deref()?)));
        for (node, name) in outputs.chain(given) {
            if names[node.index()].is_none() && taken.insert(name) {
                names[node.index()] = Some(name);
            }
        }
        let numbered = |node: NodeId| {
            let mut name = format!("{node:?}");
            while taken.contains(name.as_str()) {
                name.push('_');
            }
            name
        };
        self.nodes().map(|node| names[node.index()].map_or_else(|| numbered(node), String::from)).collect()
    }
}

pub(super) struct Printer<'g> {
    pub graph: &'g Graph,
    pub names: Vec<String>,
    pub is_dump: bool,
    /// How many blocks lie around its statements.
    pub depth: usize,
}

impl<'g> Printer<'g> {
    pub fn new(graph: &'g Graph, is_dump: bool) -> Printer<'g> {
        Printer { graph, names: graph.value_names(), is_dump, depth: 1 }
    }

    fn function(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (graph, signature) = (self.graph, self.graph.signature());
        let inputs = signature.inputs.iter().map(|input| match input.host_values.as_slice() {
            [] => format!("{}: {}", Name(&input.name), tensor_type(&input.ty)),
            values => {
                format!("{}: {} = [{}]", Name(&input.name), tensor_type(&input.ty), commas(values.iter().map(symbol)))
            }
        });
        let outputs = signature.outputs.iter().zip(graph.outputs()).map(|(output, &node)| match self.name(node) {
            variable if variable.0 == output.name => variable.to_string(),
            variable => format!("{} = {variable}", Name(&output.name)),
        });
        writeln!(f, "func {}({}) -> ({}) {{", Name(&signature.name), commas(inputs), commas(outputs))?;
        self.statements(f)?;
        f.write_str("}\n")
    }

    pub fn statements(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (graph, indent) = (self.graph, " ".repeat(2 * self.depth));
        let due = Binders::of(graph).due(&graph.signature().constraints);
        let require = |after: Option<NodeId>, f: &mut Formatter<'_>| {
            due.get(&after).into_iter().flatten().try_for_each(|constraint| {
                let (left, right) = (size(&constraint.left), size(&constraint.right));
                writeln!(f, "{indent}require {left} {} {right}, {:?}", constraint.relation, constraint.reason)
            })
        };
        require(None, f)?;
        for node in graph.nodes() {
            match graph.op(node) {
                Op::Input(_) => continue,
                Op::Result(_) if !graph.op(graph.operands(node)[0]).subgraphs().is_empty() => continue,
                Op::Read(_) | Op::Branch(_) | Op::Loop(_) => {
                    write!(f, "{indent}{}", from_fn(|f| self.targets(node, f)))?
                }
                _ if self.is_dump => write!(f, "{indent}{}: {} = ", self.name(node), tensor_type(graph.ty(node)))?,
                _ => write!(f, "{indent}{} = ", self.name(node))?,
            }
            write!(f, "{}", self.application(node))?;
            if self.is_dump {
                self.origins(node, f)?;
            }
            f.write_str("\n")?;
            require(Some(node), f)?;
        }
        Ok(())
    }

    fn origins(&self, node: NodeId, f: &mut Formatter<'_>) -> fmt::Result {
        let mut origins: Vec<_> = self.graph.sources(node).map(|source| source.place().to_string()).collect();
        origins.dedup();
        for (position, origin) in origins.iter().take(DUMPED_ORIGINS).enumerate() {
            write!(f, "{}{origin}", if position == 0 { "  # " } else { "; " })?;
        }
        match origins.len().saturating_sub(DUMPED_ORIGINS) {
            0 => Ok(()),
            rest => write!(f, "; and {rest} more"),
        }
    }

    pub fn name(&self, node: NodeId) -> Name<'_> {
        Name(&self.names[node.index()])
    }

    /// What stands to the right of a node's `=`.
    pub fn application(&self, node: NodeId) -> impl Display {
        let (op, operands) = (self.graph.op(node), self.graph.operands(node));
        let all = commas(operands.iter().map(|&operand| self.name(operand)));
        let name = op.name();
        from_fn(move |f| match op {
            Op::Input(_) => f.write_str(name),
            Op::Scalar(dtype, bits) => write!(f, "{dtype}({})", Element(*dtype, *bits)),
            Op::Constant(position) => self.constant(self.graph.constant(*position), f),
            Op::Size(dim) | Op::Iota(dim) => write!(f, "{name}({})", size(dim)),
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select => write!(f, "{name}({all})"),
            Op::Cast(dtype) | Op::Bitcast(dtype) => write!(f, "{name}({all}, {dtype})"),
            Op::Reduce(_, axes) | Op::Contract(axes) => {
                write!(f, "{name}({all}, axes=[{}], keepdims=true)", commas(axes.iter()))
            }
            Op::Window(window) => {
                let [count, each, step, dilation] =
                    [&window.count, &window.size, &window.step, &window.dilation].map(size);
                write!(
                    f,
                    "{name}({all}, size={each}, axis={}, stride={step}, dilation={dilation}, windows={count})",
                    window.axis
                )
            }
            Op::Broadcast(shape) | Op::Reshape(shape) => write!(f, "{name}({all}, {})", sizes(shape.iter())),
            Op::Transpose(permutation) => write!(f, "{name}({all}, [{}])", commas(permutation.iter())),
            Op::Slice(axes) => {
                let (start, step) =
                    (sizes(axes.iter().map(|axis| &axis.start)), sizes(axes.iter().map(|axis| &axis.step)));
                write!(
                    f,
                    "{name}({all}, start={start}, step={step}, count={})",
                    sizes(axes.iter().map(|axis| &axis.count))
                )
            }
            Op::Concat(axis) => write!(f, "{name}([{all}], axis={axis})"),
            Op::Pad(axes) => {
                let (before, after) =
                    (sizes(axes.iter().map(|axis| &axis.before)), sizes(axes.iter().map(|axis| &axis.after)));
                write!(
                    f,
                    "{name}({}, before={before}, after={after}, fill={})",
                    self.name(operands[0]),
                    self.name(operands[1])
                )
            }
            Op::Gather(axis) => write!(f, "{name}({all}, axis={axis})"),
            Op::Scatter(scatter) => {
                write!(f, "{name}({all}, axis={}", scatter.axis)?;
                scatter.combine.map_or(Ok(()), |op| write!(f, ", combine={}", op.name()))?;
                f.write_str(")")
            }
            Op::Cumulative(own) => {
                write!(f, "{name}({all}, axis={}, exclusive={}, reverse={})", own.axis, own.exclusive, own.reverse)
            }
            Op::ArgSort(sort) => {
                write!(
                    f,
                    "{name}({all}, axis={}, descending={}, size={})",
                    sort.axis,
                    sort.descending,
                    size(&sort.count)
                )
            }
            Op::Read(_) => write!(f, "{all}"),
            Op::Branch(_) | Op::Loop(_) => self.control(node, f),
            Op::Opaque(opaque) => {
                let results = commas(opaque.results.iter().map(tensor_type));
                write!(f, "{name}({:?}, [{all}], results=[{results}])", opaque.callback.name())
            }
            Op::Result(position) => write!(f, "{name}({all}, {position})"),
        })
    }

    fn constant(&self, literal: &Literal, f: &mut Formatter<'_>) -> fmt::Result {
        let Ok(literal) = literal.loaded() else { return write!(f, "{}(...)", literal.ty()) };
        let shown = if self.is_dump { literal.elements().min(DUMPED_ELEMENTS) } else { literal.elements() };
        let elements = commas((0..shown).map(|at| Element(literal.dtype(), literal.bits_at(at))));
        write!(f, "{}({elements}{})", literal.ty(), if shown < literal.elements() { ", ..." } else { "" })
    }
}

pub(super) fn tensor_type(ty: &TensorType) -> impl Display {
    from_fn(|f| write!(f, "{}{}", ty.dtype, sizes(ty.shape.iter())))
}

fn sizes<'a>(dims: impl Iterator<Item = &'a Dim> + Clone) -> impl Display {
    from_fn(move |f| write!(f, "[{}]", commas(dims.clone().map(size))))
}

pub(super) fn size(dim: &Dim) -> impl Display {
    from_fn(|f| dim.write_with(f, &|name, f| symbol(name).fmt(f)))
}

pub(super) fn symbol(symbol: &Symbol) -> impl Display {
    from_fn(|f| Name(&symbol.to_string()).fmt(f))
}

pub(super) fn commas(items: impl Iterator<Item = impl Display> + Clone) -> impl Display {
    from_fn(move |f| {
        items
            .clone()
            .enumerate()
            .try_for_each(|(position, item)| write!(f, "{}{item}", if position == 0 { "" } else { ", " }))
    })
}
