//! The run that the command line describes: a session, its feeds and the outputs to compute.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fuselift::{Executable, Session, View};

use crate::arguments::Job;
use crate::inputs::{Inputs, Missing};
use crate::npy::Array;
use crate::terminal::doing;
use crate::{Result, arrays, model};

pub struct Call<'a> {
    pub session: Session,
    /// Empty for all.
    pub outputs: Vec<&'a str>,
    pub executable: Executable,
    /// From the loaded model to all code ready.
    pub compile_time: Duration,
    pub has_made_up_inputs: bool,
    arrays: Vec<(String, Array)>,
}

impl<'a> Call<'a> {
    pub fn prepare(job: &'a Job, missing: Missing) -> Result<Call<'a>> {
        doing("loading");
        let session = model::load(job)?;
        let inputs = session.inputs().iter().chain(session.overridable_initializers());
        let given = arrays::read(&job.inputs, &Vec::from_iter(inputs.map(|input| &*input.name)))?;
        doing("compiling");
        let outputs: Vec<&str> = job.source.outputs.iter().map(String::as_str).collect();
        let mut compile_time = Duration::ZERO;
        let mut prepare = |arrays: &[(String, Array)]| -> Result<Executable> {
            let (feeds, start) = (feeds(arrays)?, Instant::now());
            let executable = session.prepare(&feeds, &outputs)?;
            compile_time += start.elapsed();
            Ok(executable)
        };
        // Which inputs are needed, and what their sizes must be, can depend on those that are given.
        let (so_far, given_count) = (prepare(&given)?, given.len());
        let arrays = Inputs::new(so_far.signature(), given, &job.dims)?.complete(missing)?;
        let executable = prepare(&arrays)?;
        Ok(Call { session, outputs, executable, compile_time, has_made_up_inputs: arrays.len() > given_count, arrays })
    }

    pub fn feeds(&self) -> Result<Vec<(&str, View<'_>)>> {
        feeds(&self.arrays)
    }

    /// Those of the feeds that the executable takes, in its order.
    pub fn arguments(&self) -> Result<Vec<View<'_>>> {
        let feeds = HashMap::<_, _>::from_iter(self.feeds()?);
        let inputs = self.executable.signature().inputs.iter();
        Ok(inputs.filter_map(|input| feeds.get(&*input.name).cloned()).collect())
    }

    pub fn output_names(&self) -> Vec<&str> {
        match self.outputs.is_empty() {
            true => self.session.outputs().iter().map(|output| &*output.name).collect(),
            false => self.outputs.clone(),
        }
    }
}

fn feeds(arrays: &[(String, Array)]) -> Result<Vec<(&str, View<'_>)>> {
    arrays.iter().map(|(name, array)| Ok((&**name, array.view()?))).collect()
}
