//! A report as JSON. docs/explain.md lists the fields, which may grow in number but never change.

use serde_json::{Value, json};

use super::arithmetic::Class;
use super::boundaries::Boundary;
use super::kernels::{KernelReport, TensorUse};
use super::machine::Rates;
use super::report::{NodeReport, Report};
use super::stages::{Listing, Stages};

const VERSION: u32 = 1;

/// Each element of a top-level array has a line, so that two reports diff well.
pub fn write(report: &Report, stages: Option<&Stages>) -> String {
    let machine = report.measured.as_ref().map(|measured| rows(&measured.machine, rates));
    let mut fields = vec![
        ("version", VERSION.to_string()),
        ("name", json!(report.name).to_string()),
        ("features", json!(report.features.name()).to_string()),
        ("threads", report.threads.to_string()),
        ("inputs", rows(&report.inputs, |(name, ty)| json!({ "name": name, "type": ty }))),
        ("summary", summary(report).to_string()),
        ("machine", machine.unwrap_or_else(|| Value::Null.to_string())),
        ("kernels", rows(0..report.kernels.len(), |number| kernel(report, number, stages))),
        ("boundaries", rows(&report.boundaries, boundary)),
        ("graphs", rows(&report.graphs, |(role, parent)| json!({ "role": role, "parent": parent }))),
        ("nodes", rows(&report.nodes, node)),
    ];
    fields.extend(stages.map(|stages| ("codes", rows(&stages.codes, |listings| code(listings)))));
    let fields = Vec::from_iter(fields.iter().map(|(name, value)| format!("\"{name}\": {value}")));
    format!("{{\n{}\n}}\n", fields.join(",\n"))
}

fn rows<T>(items: impl IntoIterator<Item = T>, row: impl Fn(T) -> Value) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| format!("\n  {}", row(item)))).join(","))
}

/// Amounts are added up as floats, which cannot overflow.
fn whole(amount: f64) -> i64 {
    amount.round() as i64
}

fn summary(report: &Report) -> Value {
    let timed = |of: fn(&KernelReport) -> Option<f64>| {
        report.measured.as_ref().map(|_| report.total(|kernel| of(kernel).unwrap_or(0.0)))
    };
    let findings = report.findings.iter().map(|finding| json!({ "text": finding.text, "kernels": finding.kernels }));
    json!({
        "nodes": report.nodes.len(),
        "kernels": report.kernels.len(),
        "launches": whole(report.total(|kernel| kernel.launches as f64)),
        "bytes_moved": whole(report.total(KernelReport::bytes_moved)),
        "bytes_saved": whole(report.total(|kernel| kernel.bytes_saved)),
        "operations": whole(report.total(|kernel| kernel.operations)),
        "seconds": report.measured.as_ref().map(|measured| measured.call_seconds),
        "kernel_seconds": timed(|kernel| kernel.seconds),
        "compile_seconds": timed(|kernel| kernel.compile_seconds),
        "findings": Value::from_iter(findings),
    })
}

fn rates((threads, rates): (&usize, &Rates)) -> Value {
    let bandwidths = rates.bandwidths.iter().map(|(bytes, own)| {
        let best = own.read.max(own.copy).max(own.write);
        json!({ "bytes": bytes, "bytes_per_second": best, "read": own.read, "copy": own.copy, "write": own.write })
    });
    json!({
        "threads": threads,
        "operations_per_second": rates.of_f32(Class::Any),
        "adds_per_second": rates.of_f32(Class::Add),
        "multiplies_per_second": rates.of_f32(Class::Multiply),
        "divides_per_second": rates.of_f32(Class::Divide),
        "bandwidth": Value::from_iter(bandwidths),
    })
}

fn kernel(report: &Report, number: usize, stages: Option<&Stages>) -> Value {
    let kernel = &report.kernels[number];
    let facts = kernel.code.as_ref().map(|code| &code.facts);
    let tensor = |used: &TensorUse| json!({ "node": used.node, "type": used.ty, "bytes": whole(used.bytes), "access": used.access.name() });
    let limit = kernel.limit.map(|limit| {
        json!({
            "bound": limit.bound.name(),
            "seconds": limit.seconds,
            "fraction": report.fraction_of_limit(&[number]),
            "bytes_per_second": limit.bytes_per_second,
            "operations_per_second": limit.operations_per_second,
        })
    });
    let mut object = json!({
        "kind": kernel.kind.name(),
        "graph": kernel.graph,
        "order": kernel.order,
        "title": kernel.title,
        "ops": kernel.ops,
        "nodes": kernel.nodes,
        "sources": kernel.sources,
        "loops": kernel.loops,
        "backend": facts.map(|facts| facts.backend),
        "backend_reason": facts.and_then(|facts| facts.why_cranelift),
        "lanes": kernel.code.as_ref().map_or(0, |code| code.lanes),
        "vector_bits": facts.map_or(0, |facts| facts.vector_bits),
        "spills": facts.map(|facts| facts.spills),
        "code_bytes": facts.map_or(0, |facts| facts.code_bytes),
        "threads": kernel.threads,
        "launches": kernel.launches,
        "bytes_read": whole(kernel.bytes_read()),
        "bytes_written": whole(kernel.bytes_written()),
        "bytes_saved": whole(kernel.bytes_saved),
        "operations": whole(kernel.operations),
        "seconds": kernel.seconds,
        "compile_seconds": kernel.compile_seconds,
        "limit": limit,
        "reads": Value::from_iter(kernel.reads.iter().map(tensor)),
        "writes": Value::from_iter(kernel.writes.iter().map(tensor)),
        "advice": Value::from_iter(kernel.advice.iter().map(|advice| advice.text.as_str())),
        "same_as": kernel.same_as,
    });
    if let Some(own) = stages.map(|stages| stages.kernels[number].as_ref()) {
        object["code"] = json!(own.map(|(code, _)| code));
        object["origins"] = json!(own.map_or(&[][..], |(_, origins)| origins));
    }
    object
}

fn boundary(boundary: &Boundary) -> Value {
    json!({
        "kind": if boundary.node.is_some() { "stored" } else { "apart" },
        "node": boundary.node,
        "from": boundary.from,
        "to": boundary.to,
        "bytes": whole(boundary.bytes),
        "reason": boundary.reason,
        "text": boundary.text,
    })
}

fn node(node: &NodeReport) -> Value {
    let mut object = json!({
        "op": node.op,
        "type": node.ty,
        "operands": node.operands,
        "graph": node.graph,
        "label": node.label,
        "source": node.source,
        "kernels": node.kernels,
    });
    if !node.outputs.is_empty() {
        object["outputs"] = json!(node.outputs);
    }
    object
}

fn code(listings: &[Listing]) -> Value {
    let stage = |listing: &Listing| {
        let tags = Value::from_iter(listing.tags.iter().map(|tag| tag.map_or(-1, |tag| tag as i64)));
        json!({ "name": listing.stage.name(), "lines": listing.lines, "tags": tags })
    };
    json!({ "stages": Value::from_iter(listings.iter().map(stage)) })
}
