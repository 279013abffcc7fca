//! `fuselift check`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use fuselift::check::{CheckReport, Reproducer};
use fuselift::{CheckOptions, Executable, Tensor, View};

use crate::arguments::Job;
use crate::call::Call;
use crate::inputs::Missing;
use crate::terminal::{Style, doing, tell};
use crate::{Result, outputs};

const NON_FINITE: u8 = 3;
const WRONG_KERNEL: u8 = 4;

#[derive(Args)]
#[command(after_help = "The exit code is 3 if an output has a NaN or an infinity, and 4 if a kernel is wrong.")]
pub struct Check {
    #[command(flatten)]
    job: Job,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
    /// Write the kernel at fault to DIR/kernel.fl, and its operands beside it
    #[arg(long, value_name = "DIR")]
    reproduce: Option<PathBuf>,
}

impl Check {
    pub fn run(&self, code: &mut ExitCode) -> Result<String> {
        let call = Call::prepare(&self.job, Missing::MakeUp)?;
        let (arguments, count) = (call.arguments()?, call.executable.kernel_count());
        if call.has_made_up_inputs {
            tell("note", "some inputs are made up; give each as --input NAME=FILE.npy");
        }
        let options =
            CheckOptions::new().progress(move |kernel| doing(format_args!("checking kernel {kernel} of {count}")));
        let report = call.executable.check(&arguments, &options)?;
        match (&self.reproduce, &report.reproducer) {
            (Some(folder), Some(reproducer)) => self.write(reproducer, folder, &report)?,
            (Some(_), None) => tell("note", "no kernel is at fault, so none is written"),
            (None, _) => {}
        }
        *code = exit_code(&report).into();
        Ok(if self.json { report.to_json() + "\n" } else { report.to_string().lines().map(painted).collect() })
    }

    fn write(&self, Reproducer { graph, inputs, .. }: &Reproducer, folder: &Path, report: &CheckReport) -> Result<()> {
        doing("writing the kernel");
        let views: Vec<View> = inputs.iter().map(View::from).collect();
        let tensors: Vec<Tensor> = views.iter().map(View::to_tensor).collect::<fuselift::Result<_>>()?;
        let names: Vec<&str> = graph.signature().inputs.iter().map(|input| &*input.name).collect();
        let files: String = names.iter().map(|name| format!(" --input {name}={name}.npy")).collect();
        let path = folder.join("kernel.fl");
        for file in names.iter().map(|name| folder.join(format!("{name}.npy"))).chain([path.clone()]) {
            outputs::spare(&self.job.files(), "--reproduce", &file)?;
        }
        outputs::write(folder, &names, &tensors)?;
        outputs::write_text(&path, &format!("# fuselift check kernel.fl{files}{}\n{graph}", self.job.code_flags()))?;

        // By itself it has fixed sizes and dense operands, and so may get other code.
        let alone = Executable::compile(graph, &self.job.compile_options())?.check(&views, &CheckOptions::new());
        match alone.is_ok_and(|own| exit_code(&own) == exit_code(report) && own.reproducer.is_some()) {
            true => tell("note", &format!("{} reproduces it; its first line is the command", path.display())),
            false => {
                tell("warning", &format!("{} has the kernel, which by itself does not reproduce it", path.display()))
            }
        }
        Ok(())
    }
}

fn exit_code(report: &CheckReport) -> u8 {
    match report.wrong_launches {
        0 if report.is_ok() => 0,
        0 => NON_FINITE,
        _ => WRONG_KERNEL,
    }
}

fn painted(line: &str) -> String {
    let styles = [
        ("ok:", Style::GOOD),
        ("note:", Style::STRONG),
        ("warning:", Style::WARNING),
        ("found:", Style::BAD),
        ("wrong:", Style::BAD),
    ];
    match styles.into_iter().find_map(|(label, style)| Some((style.paint(label), line.strip_prefix(label)?))) {
        Some((label, rest)) => format!("{label}{rest}\n"),
        None => format!("{line}\n"),
    }
}
