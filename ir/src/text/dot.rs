//! A graph in Graphviz's language.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Formatter, Write, from_fn};

use super::lexer::Name;
use super::print::{Printer, tensor_type};
use crate::{Graph, NodeId, Op};

/// In characters. Graphviz refuses a string of more than 16 KiB.
const LONGEST_LINE: usize = 400;

impl Graph {
    /// The graph for Graphviz's `dot`. Each op shows its source, and those of one kernel are drawn in one box.
    #[doc(hidden)]
    pub fn to_dot(&self, kernel_of: impl Fn(NodeId) -> Option<usize>) -> String {
        let mut kernels: BTreeMap<Option<usize>, Vec<NodeId>> = BTreeMap::new();
        self.nodes().for_each(|node| kernels.entry(kernel_of(node)).or_default().push(node));
        from_fn(|f| self.write_dot(&kernels, f)).to_string()
    }

    fn write_dot(&self, kernels: &BTreeMap<Option<usize>, Vec<NodeId>>, f: &mut Formatter<'_>) -> fmt::Result {
        let printer = Printer::new(self, true);
        writeln!(f, "digraph {} {{", quoted(Name(&self.signature().name)))?;
        writeln!(f, "  node [shape=box, fontname=\"monospace\"];")?;
        for (kernel, nodes) in kernels {
            let indent = if kernel.is_some() { "    " } else { "  " };
            if let Some(kernel) = kernel {
                writeln!(f, "  subgraph cluster_{kernel} {{\n    label=\"kernel {kernel}\";\n    style=rounded;")?;
            }
            for &node in nodes {
                let (name, ty) = (printer.name(node), tensor_type(self.ty(node)));
                let (shape, place) = match self.op(node) {
                    Op::Input(_) => (", shape=ellipse", String::new()),
                    _ => ("", format!("\n{}", self.describe_source(self.source(node)).place())),
                };
                let label = quoted(format!("{name} = {}\n{ty}{place}", printer.application(node)));
                writeln!(f, "{indent}{node:?} [label={label}{shape}];")?;
            }
            f.write_str(if kernel.is_some() { "  }\n" } else { "" })?;
        }
        for node in self.nodes() {
            self.operands(node).iter().try_for_each(|operand| writeln!(f, "  {operand:?} -> {node:?};"))?;
        }
        for (position, (output, node)) in self.signature().outputs.iter().zip(self.outputs()).enumerate() {
            writeln!(f, "  output{position} [label={}, shape=ellipse, peripheries=2];", quoted(Name(&output.name)))?;
            writeln!(f, "  {node:?} -> output{position};")?;
        }
        f.write_str("}\n")
    }
}

/// A string that Graphviz shows as it is. Even inside quotes, it would expand `\N` and `&lt;`.
fn quoted(text: impl fmt::Display) -> impl fmt::Display {
    from_fn(move |f| {
        f.write_char('"')?;
        Vec::from_iter(text.to_string().split('\n').map(shortened)).join("\n").chars().try_for_each(|character| {
            match character {
                '"' | '\\' => write!(f, "\\{character}"),
                '&' => f.write_str("&amp;"),
                '\n' => f.write_str("\\n"),
                _ => f.write_char(character),
            }
        })?;
        f.write_char('"')
    })
}

/// A long line loses its middle.
fn shortened(line: &str) -> Cow<'_, str> {
    let starts = Vec::from_iter(line.char_indices().map(|(start, _)| start));
    if starts.len() <= LONGEST_LINE {
        return line.into();
    }
    format!("{}…{}", &line[..starts[LONGEST_LINE / 2]], &line[starts[starts.len() - LONGEST_LINE / 2]..]).into()
}
