//! `fuselift explain`.

use std::path::PathBuf;

use clap::Args;
use fuselift::ExplainOptions;

use crate::arguments::Job;
use crate::call::Call;
use crate::inputs::Missing;
use crate::terminal::{Style, doing};
use crate::{Result, outputs};

#[derive(Args)]
pub struct Request {
    #[command(flatten)]
    job: Job,
    /// Measure nothing, so that the output is the same on every run
    #[arg(long)]
    no_timing: bool,
    /// List every kernel and boundary by itself, in running order [default: the costliest, with equal ones folded]
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Print one JSON object in place of the table
    #[arg(long)]
    json: bool,
    /// Put each kernel's stages into the JSON
    #[arg(long, requires = "json")]
    stages: bool,
    /// Also write a page with the graph, a roofline plot and each kernel's stages to FILE
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(request: &Request) -> Result<String> {
    request.html.as_deref().map_or(Ok(()), |path| outputs::check_path(&request.job.files(), "--html", path))?;
    let call = Call::prepare(&request.job, Missing::MakeUp)?;
    doing(if request.no_timing { "explaining" } else { "timing" });
    let options = ExplainOptions::new().timing(!request.no_timing);
    let explanation = call.session.explain(&call.feeds()?, &call.outputs, &options)?;
    if let Some(path) = &request.html {
        doing("making the page");
        outputs::write_text(path, &explanation.to_html()?)?;
    }
    Ok(match request {
        Request { stages: true, .. } => explanation.to_json_with_stages()?,
        Request { json: true, .. } => explanation.to_json(),
        Request { all: true, .. } => with_strong_headings(&format!("{explanation:#}")),
        _ => with_strong_headings(&explanation.to_string()),
    })
}

/// A heading is the first line of a paragraph.
fn with_strong_headings(text: &str) -> String {
    let paragraph = |text: &str| match text.split_once('\n') {
        Some((heading, rest)) => format!("{}\n{rest}", Style::STRONG.paint(heading)),
        None => text.to_owned(),
    };
    Vec::from_iter(text.split("\n\n").map(paragraph)).join("\n\n")
}
