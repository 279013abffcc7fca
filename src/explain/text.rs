//! A report for a terminal: a summary, what to look at first, the kernels, and why they are apart.
//!
//! Paragraphs are a blank line apart, and each starts with its heading.

use std::fmt::{self, Formatter};

use rustc_hash::FxHashMap;

use super::arithmetic::Class;
use super::boundaries::Boundary;
use super::findings::relevant_advice;
use super::kernels::KernelReport;
use super::limits::Bound;
use super::outline::Kind;
use super::report::{Measured, Report};
use super::words::{self, listed, percent, printable, shortened, wrapped};
use crate::words::counted;

const WIDTH: usize = 110;
/// Unless all are asked for.
const MOST_KERNELS: usize = 15;
const MOST_BOUNDARIES: usize = 8;
/// The share of the cost from which a kernel's advice is shown.
const WORTH_ADVICE: f64 = 0.03;
const LONGEST_NAME: usize = 60;

pub fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    write_summary(report, f)?;
    if !report.findings.is_empty() {
        writeln!(f, "\nLook at first")?;
        report.findings.iter().try_for_each(|finding| f.write_str(&wrapped("  - ", &finding.text, WIDTH)))?;
    }
    if !report.kernels.is_empty() {
        write_kernels(report, f)?;
    }
    if !report.boundaries.is_empty() {
        write_boundaries(report, f)?;
    }
    report.measured.as_ref().map_or(Ok(()), |measured| write_machine(measured, f))
}

fn write_summary(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let inputs = Vec::from_iter(report.inputs.iter().map(|(name, ty)| format!("{}: {ty}", printable(name))));
    let inputs = if inputs.len() > 3 { listed(&inputs, 2) } else { inputs.join(", ") };
    writeln!(f, "{}({inputs})", printable(&report.name))?;
    let callbacks = report.kernels.iter().filter(|kernel| kernel.kind == Kind::Callback).count() as u64;
    let launches = report.total(|kernel| kernel.launches as f64) as u64;
    let mut units = counted(report.kernels.len() as u64 - callbacks, "kernel");
    if callbacks > 0 {
        units += &format!(" and {}", counted(callbacks, "callback"));
    }
    if launches != report.kernels.len() as u64 {
        units += &format!(" in {}", counted(launches, "launch"));
    }
    let up_to = if report.threads > 1 { "up to " } else { "" };
    writeln!(f, "  {units}, for {}, on {up_to}{}.", report.features, counted(report.threads as u64, "thread"))?;
    writeln!(
        f,
        "  A call does {} operations and moves {}; fusion saves {}.",
        words::count(report.total(|kernel| kernel.operations)),
        words::bytes(report.total(KernelReport::bytes_moved)),
        words::bytes(report.total(|kernel| kernel.bytes_saved)),
    )?;
    let Some(Measured { call_seconds, calls, .. }) = report.measured else { return Ok(()) };
    let compiling = words::seconds(report.total(|kernel| kernel.compile_seconds.unwrap_or(0.0)));
    writeln!(
        f,
        "  It takes {}, the median of {calls}. Making its code takes {compiling}.",
        words::seconds(call_seconds)
    )
}

/// A column's heading, whether it is aligned to the left, and its cell for a set of equal kernels.
type Column = (&'static str, bool, fn(&Report, &[usize]) -> String);

const KERNEL: Column = ("kernel", true, |_, set| match set.len() {
    1 => set[0].to_string(),
    count => format!("{} ×{count}", set[0]),
});
const LAUNCHES: Column = ("launches", false, |report, set| sum(report, set, |own| own.launches as f64).to_string());
const TIMES: [Column; 3] = [
    ("time", false, |report, set| words::seconds(sum(report, set, KernelReport::cost))),
    ("share", false, |report, set| match report.cost {
        0.0 => String::new(),
        total => percent(sum(report, set, KernelReport::cost) / total),
    }),
    ("of limit", true, |report, set| match report.kernels[set[0]].limit.zip(report.fraction_of_limit(set)) {
        Some((limit, _)) if limit.bound == Bound::Overhead => "overhead".to_owned(),
        Some((limit, fraction)) => format!("{:>4} {}", percent(fraction), limit.bound.name()),
        None => String::new(),
    }),
];
const FIGURES: [Column; 5] = [
    ("moved", false, |report, set| words::bytes(sum(report, set, KernelReport::bytes_moved))),
    ("saved", false, |report, set| words::bytes(sum(report, set, |kernel| kernel.bytes_saved))),
    ("operations", false, |report, set| words::count(sum(report, set, |kernel| kernel.operations))),
    ("code", true, |report, set| match &report.kernels[set[0]].code {
        Some(code) if code.lanes == 1 => format!("{}, scalar", code.facts.backend),
        Some(code) => format!("{}, {} lanes", code.facts.backend, code.lanes),
        None if report.kernels[set[0]].kind == Kind::Callback => "callback".to_owned(),
        None => "none".to_owned(),
    }),
    ("spills", false, |report, set| {
        report.kernels[set[0]].code.as_ref().map(|code| code.facts.spills.to_string()).unwrap_or_default()
    }),
];
const COMPILE: Column =
    ("compile", false, |report, set| match sum(report, set, |kernel| kernel.compile_seconds.unwrap_or(0.0)) {
        0.0 => String::new(),
        seconds => words::seconds(seconds),
    });

fn sum(report: &Report, set: &[usize], of: impl Fn(&KernelReport) -> f64) -> f64 {
    set.iter().fold(0.0, |sum, &number| sum + of(&report.kernels[number]))
}

fn write_kernels(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let mut sets = report.folded();
    let mut rest = sets.split_off(sets.len().min(MOST_KERNELS)).concat();
    if f.alternate() {
        (sets, rest) = ((0..report.kernels.len()).map(|number| vec![number]).collect(), Vec::new());
        sets.sort_by_key(|set| report.kernels[set[0]].order);
    }
    let is_timed = report.measured.is_some();
    let columns: Vec<Column> = ([KERNEL].into_iter())
        .chain(report.kernels.iter().any(|kernel| kernel.launches != 1).then_some(LAUNCHES))
        .chain(TIMES.into_iter().filter(|_| is_timed))
        .chain(FIGURES)
        .chain(is_timed.then_some(COMPILE))
        .collect();
    let mut rows = vec![Vec::from_iter(columns.iter().map(|column| column.0.to_owned()))];
    rows.extend(sets.iter().map(|set| Vec::from_iter(columns.iter().map(|column| column.2(report, set)))));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..columns.len()).map(width));
    let line = |row: &[String]| {
        let cell = |((text, column), &width): ((&String, &Column), &usize)| match column.1 {
            true => format!("{text:<width$}"),
            false => format!("{text:>width$}"),
        };
        Vec::from_iter(row.iter().zip(&columns).zip(&widths).map(cell)).join("  ").trim_end().to_owned()
    };
    writeln!(f, "\n{}", line(&rows[0]))?;
    for (set, row) in sets.iter().zip(&rows[1..]) {
        writeln!(f, "{}", line(row))?;
        write_details(report, set, f)?;
    }
    if rest.is_empty() {
        return Ok(());
    }
    let share = if is_timed { format!("{} of the time and ", TIMES[1].2(report, &rest)) } else { String::new() };
    writeln!(f, "and {} more, with {share}{} moved", rest.len(), FIGURES[0].2(report, &rest))
}

fn write_details(report: &Report, set: &[usize], f: &mut Formatter<'_>) -> fmt::Result {
    const INDENT: &str = "    ";
    let kernel = &report.kernels[set[0]];
    let mut text = format!("{}: {}", shortened(&printable(&kernel.title), LONGEST_NAME), printable(&kernel.ops));
    if !kernel.loops.is_empty() {
        text += &format!(" over {}", kernel.loops);
    }
    if let (role, Some(holder)) = report.graphs[kernel.graph] {
        let part = if role == "body" { role.to_owned() } else { format!("{role} arm") };
        text += &format!(", in the {part} of {}", shortened(&printable(&report.nodes[holder].label), LONGEST_NAME));
    }
    if let Some(lines) = lines_of(&kernel.sources).filter(|lines| !kernel.title.ends_with(lines)) {
        text += &format!(", from {lines}");
    }
    f.write_str(&wrapped(INDENT, &text, WIDTH))?;
    let is_said = report.findings.iter().any(|finding| finding.kernels == set);
    let advice = match f.alternate() {
        true => Vec::from_iter(&kernel.advice),
        false if is_said => Vec::new(),
        false if sum(report, set, KernelReport::cost) < report.cost * WORTH_ADVICE => Vec::new(),
        false => relevant_advice(report, set).collect(),
    };
    advice.iter().try_for_each(|advice| f.write_str(&wrapped(&format!("{INDENT}! "), &advice.text, WIDTH)))
}

/// As "lines 2-5" or "model.py:12-14", if all of the sources are lines of one file.
fn lines_of(sources: &[String]) -> Option<String> {
    let split = |source: &str| {
        let (file, line) = source.strip_prefix("line ").map(|line| ("", line)).or_else(|| source.rsplit_once(':'))?;
        Some((printable(file), line.parse::<u32>().ok()?))
    };
    let places: Vec<(String, u32)> = sources.iter().map(|source| split(source)).collect::<Option<_>>()?;
    let ((file, first), (last_file, last)) = (places.iter().min()?, places.iter().max()?);
    Some(match (file.as_str(), first == last) {
        _ if file != last_file => return None,
        ("", true) => format!("line {first}"),
        ("", false) => format!("lines {first}-{last}"),
        (_, true) => format!("{file}:{first}"),
        (_, false) => format!("{file}:{first}-{last}"),
    })
}

fn write_boundaries(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    // The first of each set of like ones, with their count and their bytes.
    let (mut sets, mut known): (Vec<(&Boundary, usize, f64)>, _) = (Vec::new(), FxHashMap::default());
    for (position, boundary) in report.boundaries.iter().enumerate() {
        let ends =
            Vec::from_iter([&boundary.from].into_iter().chain(&boundary.to).map(|&end| report.kernels[end].same_as));
        let key = (ends, boundary.reason, boundary.bytes.to_bits(), f.alternate().then_some(position));
        let set = *known.entry(key).or_insert_with(|| {
            sets.push((boundary, 0, 0.0));
            sets.len() - 1
        });
        sets[set] = (sets[set].0, sets[set].1 + 1, sets[set].2 + boundary.bytes);
    }
    let mut rest = Vec::new();
    if !f.alternate() {
        sets.sort_by(|a, b| b.2.total_cmp(&a.2));
        rest = sets.split_off(sets.len().min(MOST_BOUNDARIES));
    }
    let cells = |&(boundary, count, bytes): &(&Boundary, usize, f64)| {
        let more = if boundary.to.len() > 3 { ",…" } else { "" };
        let to = Vec::from_iter(boundary.to.iter().take(3).map(usize::to_string)).join(",") + more;
        let times = if count > 1 { format!(" ×{count}") } else { String::new() };
        match boundary.node {
            Some(_) if to.is_empty() => (format!("{}{times}", boundary.from), words::bytes(bytes)),
            Some(_) => (format!("{} → {to}{times}", boundary.from), words::bytes(bytes)),
            None => (format!("{} | {to}{times}", boundary.from), String::new()),
        }
    };
    let rows = Vec::from_iter(sets.iter().map(cells));
    let width = rows.iter().map(|(ends, _)| ends.chars().count()).max().unwrap_or(0);
    writeln!(f, "\nWhy kernels are apart")?;
    for ((ends, bytes), (boundary, ..)) in rows.iter().zip(&sets) {
        f.write_str(&wrapped(&format!("  {ends:<width$}  {bytes:>7}  "), &boundary.text, WIDTH))?;
    }
    if rest.is_empty() {
        return Ok(());
    }
    let (count, bytes) = rest.iter().fold((0, 0.0), |(count, bytes), set| (count + set.1, bytes + set.2));
    writeln!(f, "  and {count} more, with {}", words::bytes(bytes))
}

fn write_machine(measured: &Measured, f: &mut Formatter<'_>) -> fmt::Result {
    if !measured.machine.is_empty() {
        writeln!(f, "\nLimits, as measured just now")?;
    }
    for (&threads, rates) in &measured.machine {
        let [all, multiplies] = [Class::Any, Class::Multiply].map(|class| words::count(rates.of_f32(class)));
        let mut ends = Vec::from_iter(rates.bandwidths.first_key_value());
        ends.extend(rates.bandwidths.last_key_value().filter(|_| rates.bandwidths.len() > 1));
        let reads =
            ends.iter().map(|&(&bytes, own)| format!("{}/s ({})", words::bytes(own.read), words::bytes(bytes as f64)));
        let reads = Vec::from_iter(reads).join(" to ");
        let text = format!("{all} operations/s, {multiplies} multiply-adds/s, reads at {reads}");
        f.write_str(&wrapped(&format!("  {}: ", counted(threads as u64, "thread")), &text, WIDTH))?;
    }
    Ok(())
}
