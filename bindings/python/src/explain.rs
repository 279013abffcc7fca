//! Reports on the kernels of a call.

use std::cell::RefCell;

use fuselift::{Executable, ExplainOptions, Result, View};
use pyo3::prelude::*;

use crate::error::guarded;

/// What fused, why the rest did not, and where the time of a call goes. Print it to see the table.
#[pyclass(frozen, module = "fuselift")]
pub struct Explanation(pub fuselift::Explanation);

thread_local! {
    /// While PyTorch's kernels are being explained: how, and the reports so far.
    static ASKED: RefCell<Option<(ExplainOptions, Vec<Explanation>)>> = const { RefCell::new(None) };
}

impl Explanation {
    pub fn of(py: Python<'_>, executable: &Executable, inputs: &[View], timing: bool) -> PyResult<Explanation> {
        guarded(|| py.detach(|| executable.explain(inputs, &ExplainOptions::new().timing(timing)))).map(Explanation)
    }
}

#[pymethods]
impl Explanation {
    /// The table. With `all` it has every kernel and boundary, in running order.
    #[pyo3(signature = (*, all = false))]
    fn to_text(&self, all: bool) -> String {
        if all { format!("{:#}", self.0) } else { self.0.to_string() }
    }

    /// One JSON object. With `stages` it has each kernel's stages, down to its assembly.
    #[pyo3(signature = (*, stages = false))]
    fn to_json(&self, py: Python<'_>, stages: bool) -> PyResult<String> {
        guarded(|| py.detach(|| if stages { self.0.to_json_with_stages() } else { Ok(self.0.to_json()) }))
    }

    /// One page that works offline: the graph with its kernels, a roofline plot, and each kernel's stages.
    fn to_html(&self, py: Python<'_>) -> PyResult<String> {
        guarded(|| py.detach(|| self.0.to_html()))
    }

    /// For notebooks. In the sandbox, the page can reach neither the notebook nor its server.
    fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        let page = self.to_html(py)?.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;");
        let style = "width: 100%; height: 720px; border: 1px solid #8884; box-sizing: border-box";
        Ok(format!(r#"<iframe sandbox="allow-scripts" title="fuselift" style="{style}" srcdoc="{page}"></iframe>"#))
    }

    fn __repr__(&self) -> String {
        self.0.to_string().trim_end().to_owned()
    }
}

/// Makes the call, and reports on each fused part of PyTorch's graphs that it runs on this thread.
#[pyfunction]
pub fn explain_torch_kernels(call: &Bound<'_, PyAny>, timing: bool) -> PyResult<Vec<Explanation>> {
    let outer = ASKED.replace(Some((ExplainOptions::new().timing(timing), Vec::new())));
    let outcome = call.call0();
    let own = ASKED.replace(outer);
    outcome.map(|_| own.map(|(_, explanations)| explanations).unwrap_or_default())
}

/// It comes before the call, whose outputs may overwrite the inputs.
pub fn explain_if_asked(executable: &Executable, inputs: &[View]) -> Result<()> {
    ASKED.with_borrow_mut(|asked| {
        if let Some((options, explanations)) = asked {
            explanations.push(Explanation(executable.explain(inputs, options)?));
        }
        Ok(())
    })
}
