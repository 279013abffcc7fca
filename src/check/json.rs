//! A report as JSON. Elements are strings, since JSON has no NaN.

use serde_json::{Value, json};

use super::report::{CheckReport, Divergence, Element, Kind, NonFinite};

impl CheckReport {
    /// One object with `ok`, the four counts under their own names, and the findings: `divergence` for the
    /// first launch that stored a wrong element, and `non_finite` for where NaNs and infinities arose.
    pub fn to_json(&self) -> String {
        let object = json!({
            "ok": self.is_ok(),
            "launches": self.launches,
            "wrong_launches": self.wrong_launches,
            "elements": self.elements,
            "unjudged": self.unjudged,
            "divergence": self.divergence.as_ref().map(divergence),
            "non_finite": Vec::from_iter(self.non_finite.iter().map(non_finite)),
        });
        object.to_string()
    }
}

fn divergence(own: &Divergence) -> Value {
    json!({
        "kernel": own.kernel,
        "trips": own.trips,
        "element": element(&own.element),
        "count": own.count,
        "expected": own.expected.to_string(),
        "allowed": own.allowed.map(|end| end.to_string()),
        "operands": Vec::from_iter(own.operands.iter().map(element)),
    })
}

fn non_finite(own: &NonFinite) -> Value {
    json!({
        "kind": match own.kind {
            Kind::Made => "made",
            Kind::Input => "input",
            Kind::Constant => "constant",
        },
        "kernel": own.kernel,
        "trips": own.trips,
        "element": element(&own.element),
        "count": own.count,
        "operands": Vec::from_iter(own.operands.iter().map(element)),
        "cause": own.cause.as_deref().map(non_finite),
        "output": own.output.as_ref().map(|(name, index)| json!({ "name": name, "index": index })),
    })
}

fn element(own: &Element) -> Value {
    json!({
        "name": own.source.name.as_deref(),
        "source": own.source.origin.to_string(),
        "op": own.op,
        "dtype": own.value.dtype().name(),
        "shape": own.shape,
        "index": own.index,
        "value": own.value.to_string(),
    })
}
