//! A report as text. Each finding starts with a label and a colon, and its further lines are indented.

use std::fmt::{self, Display, Formatter, from_fn};

use super::report::{CheckReport, Divergence, Element, Kind, NonFinite};
use crate::words::counted;

/// Operands that take more get a line each.
const LONGEST_LINE: usize = 100;

impl Display for CheckReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (launches, elements) = (counted(self.launches as u64, "launch"), counted(self.elements as u64, "element"));
        match &self.divergence {
            Some(divergence) => {
                writeln!(f, "wrong: {} of {launches} disagreed with the interpreter", self.wrong_launches)?;
                write_divergence(divergence, f)?;
            }
            None if self.unjudged > 0 => {
                let (level, judged) =
                    (if self.unjudged < self.elements { "ok" } else { "warning" }, self.elements - self.unjudged);
                writeln!(f, "{level}: the kernels agree with the interpreter in {judged} of {elements}, of {launches}")?
            }
            None => writeln!(f, "ok: the kernels agree with the interpreter, in {launches} and {elements}")?,
        }
        if self.unjudged > 0 {
            let (unjudged, cause) = (self.unjudged, "rounding or overflow inside a kernel leaves them open");
            writeln!(f, "note: {unjudged} of {elements} could not be judged: {cause}")?;
        }
        if self.non_finite.iter().all(|finding| finding.output.is_none()) {
            writeln!(f, "ok: no output has a NaN or an infinity")?;
        }
        for finding in &self.non_finite {
            let value = finding.element.value;
            match &finding.output {
                Some((name, index)) => writeln!(f, "found: {value} in output `{}`{}", name.escape_debug(), at(index))?,
                None if value.to_f64().is_nan() => writeln!(
                    f,
                    "warning: NaN that no output shows; it may have decided an index, a comparison or a cast"
                )?,
                None => writeln!(f, "note: {value} that reaches no output")?,
            }
            write_origin(finding, "it", f)?;
        }
        Ok(())
    }
}

fn write_divergence(divergence: &Divergence, f: &mut Formatter<'_>) -> fmt::Result {
    let Divergence { kernel, trips, element, count, expected, allowed: [low, high], operands } = divergence;
    writeln!(f, "  the first is kernel {kernel}{}, which stores {}", on_trips(trips), source(element))?;
    writeln!(f, "  {}", position(element, *count))?;
    write!(f, "  it is {}, and the interpreter gives {expected}", element.value)?;
    if low != high {
        write!(f, "; {low} to {high} would be right")?;
    }
    writeln!(f)?;
    write_operands(element, operands, f)
}

fn write_origin(finding: &NonFinite, subject: &str, f: &mut Formatter<'_>) -> fmt::Result {
    let NonFinite { kind, kernel, trips, element, count, operands, cause, .. } = finding;
    match kind {
        Kind::Input => writeln!(f, "  {subject} came in with the input {}", name(element))?,
        Kind::Constant => writeln!(f, "  {subject} is a constant: {}", source(element))?,
        Kind::Made => {
            let kernel = kernel.map(|kernel| format!(", in kernel {kernel}")).unwrap_or_default();
            writeln!(f, "  {subject} was made by {}: {}{kernel}{}", element.op, source(element), on_trips(trips))?;
        }
    }
    if !element.shape.is_empty() && element.op != "scalar" {
        writeln!(f, "    {}", position(element, *count))?;
    }
    write_operands(element, operands, f)?;
    cause.iter().try_for_each(|cause| write_origin(cause, &format!("that {}", cause.element.value), f))
}

fn write_operands(result: &Element, operands: &[Element], f: &mut Formatter<'_>) -> fmt::Result {
    let shown = |operand: &Element| {
        let Element { source, op, shape, index, value } = operand;
        let is_alike = index.is_empty() || (shape, index) == (&result.shape, &result.index);
        let index = if is_alike { String::new() } else { format!("{index:?}") };
        match source.name {
            None if *op == "scalar" => value.to_string(),
            None if source.origin != result.source.origin => format!("{op}{index} ({}) = {value}", source.origin),
            _ => format!("{}{index} = {value}", name(operand)),
        }
    };
    let mut all = Vec::from_iter(operands.iter().map(shown));
    all.dedup();
    match all.iter().map(String::len).sum() {
        0 => Ok(()),
        1..=LONGEST_LINE => writeln!(f, "    from {}", all.join(", ")),
        _ => writeln!(f, "    from {}", all.join(",\n         ")),
    }
}

fn position(element: &Element, count: usize) -> String {
    let others = if count > 1 { format!(", and at {} more", count - 1) } else { String::new() };
    format!("at {:?} of {}{:?}{others}", element.index, element.value.dtype(), element.shape)
}

fn name(element: &Element) -> String {
    element.source.name.as_ref().map_or_else(|| element.op.into(), |name| format!("`{}`", name.escape_debug()))
}

fn source(element: &Element) -> String {
    match element.source.name {
        Some(_) => format!("{} at {}", name(element), element.source.origin),
        None => element.source.origin.to_string(),
    }
}

fn at(index: &[usize]) -> impl Display {
    from_fn(move |f| if index.is_empty() { Ok(()) } else { write!(f, " at {index:?}") })
}

fn on_trips(trips: &[usize]) -> impl Display {
    from_fn(move |f| {
        let mut trips = trips.iter().rev();
        trips.next().map_or(Ok(()), |innermost| write!(f, ", on trip {innermost}"))?;
        trips.try_for_each(|outer| write!(f, " of trip {outer}"))
    })
}
