//! Writes lines with their sources as comments.

use std::fmt::Write;

use fuselift_ir::{Graph, NodeId, Op, Origin};

use crate::lines::Line;

/// A label counts the sources beyond these.
const MOST_NAMED: usize = 3;
/// Comments beside longer lines are not aligned.
const WIDEST_ALIGNED: usize = 64;

/// For stages with about a line for each op.
pub fn beside(lines: &[Line], graph: &Graph) -> String {
    let widths = lines.iter().filter(|line| !line.nodes.is_empty()).map(|line| line.text.chars().count());
    let width = widths.filter(|&width| width <= WIDEST_ALIGNED).max().unwrap_or(0);
    let labelled = |Line { text, nodes }: &Line| match nodes.is_empty() {
        true => format!("{text}\n"),
        false => format!("{text:width$}  # {}\n", label(graph, nodes)),
    };
    lines.iter().map(labelled).collect()
}

/// For stages with many lines for each op. A label holds until the next, an empty line, or a line further left.
pub fn above(lines: &[Line], graph: &Graph) -> String {
    let mut text = String::new();
    let mut open: Option<(usize, String)> = None;
    for line in lines {
        let (indent, own) = (line.text.len() - line.text.trim_start().len(), label(graph, &line.nodes));
        match open.take_if(|(open_indent, label)| indent < *open_indent || *label != own) {
            Some((open_indent, _)) if own.is_empty() && indent >= open_indent && !line.text.is_empty() => {
                text.push('\n')
            }
            _ => {}
        }
        if open.is_none() && !own.is_empty() && line.text.trim() != "}" {
            _ = writeln!(text, "{:indent$}; {own}", "");
            open = Some((indent, own));
        }
        _ = writeln!(text, "{}", line.text);
    }
    text
}

/// The ops that one place has made.
struct Entry<'a> {
    ops: Vec<&'static str>,
    name: Option<&'a str>,
    place: Option<String>,
}

fn label(graph: &Graph, nodes: &[NodeId]) -> String {
    // Front ends add these unasked.
    let is_implied = |node: &NodeId| matches!(graph.op(*node), Op::Broadcast(_) | Op::Scalar(..));
    let has_others = !nodes.iter().all(is_implied);
    let mut entries: Vec<Entry> = Vec::new();
    for &node in nodes.iter().filter(|node| !(has_others && is_implied(node))) {
        let op = graph.op(node);
        for source in graph.sources(node) {
            let (name, place) = match (op, source.name.as_deref(), &source.origin) {
                (Op::Input(_) | Op::Constant(_), Some(name), _) => (Some(name), None),
                // A model's names for values mostly repeat those of its nodes.
                (_, _, Origin::Node(_)) => (None, Some(source.place().to_string())),
                (_, name, _) => (name, Some(source.place().to_string())),
            };
            match entries.iter_mut().find(|entry| place.is_some() && entry.place == place) {
                Some(entry) => {
                    entry.name = name.or(entry.name);
                    entry.ops.extend(Some(op.name()).filter(|op| !entry.ops.contains(op)));
                }
                None => entries.push(Entry { ops: vec![op.name()], name, place }),
            }
        }
    }
    let mut parts: Vec<String> = entries.iter().take(MOST_NAMED).map(Entry::text).collect();
    parts.extend((entries.len() > MOST_NAMED).then(|| format!("and {} more", entries.len() - MOST_NAMED)));
    parts.join("; ")
}

impl Entry<'_> {
    fn text(&self) -> String {
        let name = self.name.map(|name| format!(" `{}`", name.escape_debug())).unwrap_or_default();
        let place = self.place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        format!("{}{name}{place}", self.ops.join(", "))
    }
}
