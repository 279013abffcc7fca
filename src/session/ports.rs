//! A session's inputs and outputs, and how the names in a request are matched to them.

use fuselift_ir::{Error, Result, Signature};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::onnx::{ValueInfo, quoted};
use crate::runtime::{View, invalid};

pub type Positions = SmallVec<[usize; 8]>;

pub struct Ports {
    /// Those that must be fed, and then those with a default.
    pub inputs: Vec<ValueInfo>,
    pub required: usize,
    pub outputs: Vec<ValueInfo>,
    input_positions: FxHashMap<String, usize>,
    output_positions: FxHashMap<String, usize>,
}

/// What one run is given and asked for, by position.
pub struct Request<'a> {
    pub feeds: SmallVec<[Option<&'a View<'a>>; 8]>,
    /// In the model's order, once each.
    pub outputs: Positions,
    /// The other names that are asked for, once each. They come after the outputs.
    pub intermediates: Vec<String>,
    /// For each name that the caller gave, its place among those two.
    pub order: Positions,
    /// The inputs that are fed though they have a default.
    pub overrides: Positions,
}

impl Ports {
    pub fn new(mut inputs: Vec<ValueInfo>, overridable: Vec<ValueInfo>, outputs: Vec<ValueInfo>) -> Ports {
        let required = inputs.len();
        inputs.extend(overridable);
        let positions = |values: &[ValueInfo]| values.iter().map(|value| value.name.clone()).zip(0..).collect();
        Ports { input_positions: positions(&inputs), output_positions: positions(&outputs), inputs, required, outputs }
    }

    pub fn of(signature: &Signature) -> Ports {
        let inputs = signature.inputs.iter().map(|input| ValueInfo::inferred(&input.name, &input.ty));
        let outputs = signature.outputs.iter().map(|output| ValueInfo::inferred(&output.name, &output.ty));
        Ports::new(inputs.collect(), Vec::new(), outputs.collect())
    }

    /// Fills in what the model does not declare of its outputs.
    pub fn complete(&mut self, signature: &Signature) {
        for (declared, output) in self.outputs.iter_mut().zip(&signature.outputs) {
            let inferred = ValueInfo::inferred(&output.name, &output.ty);
            declared.dtype = inferred.dtype;
            declared.shape = declared.shape.take().or(inferred.shape);
        }
    }

    pub fn input(&self, name: &str) -> Result<usize> {
        self.input_positions.get(name).copied().ok_or_else(|| unknown("input", name, &self.inputs))
    }

    /// No names ask for all outputs.
    pub fn request<'a, 'n>(
        &self,
        given: &'a [(&str, View<'a>)],
        names: impl ExactSizeIterator<Item = &'n str>,
    ) -> Result<Request<'a>> {
        let mut feeds: SmallVec<[_; 8]> = smallvec![None; self.inputs.len()];
        for (name, view) in given {
            if feeds[self.input(name)?].replace(view).is_some() {
                let all = names_of(&self.inputs);
                return Err(invalid(format!("input '{name}' is given twice; the model's inputs are: {all}")));
            }
        }
        let overrides = (self.required..feeds.len()).filter(|&input| feeds[input].is_some()).collect();

        let mut intermediates: Vec<String> = Vec::new();
        let mut other_positions: FxHashMap<&str, usize> = FxHashMap::default();
        let output = |name: &'n str| match self.output_positions.get(name) {
            Some(&position) => position,
            None => *other_positions.entry(name).or_insert_with(|| {
                intermediates.push(name.to_owned());
                self.outputs.len() + intermediates.len() - 1
            }),
        };
        let mut order: Positions = match names.len() {
            0 => (0..self.outputs.len()).collect(),
            _ => names.map(output).collect(),
        };
        let mut outputs = order.clone();
        outputs.sort_unstable();
        outputs.dedup();
        order.iter_mut().for_each(|position| *position = outputs.partition_point(|other| other < position));
        outputs.truncate(outputs.len() - intermediates.len());
        Ok(Request { feeds, outputs, intermediates, order, overrides })
    }

    /// Checks that each name of the request is an output's or another value's.
    pub fn check_names(&self, request: &Request, is_value: impl Fn(&str) -> bool) -> Result<()> {
        match request.intermediates.iter().find(|name| !is_value(name)) {
            Some(name) => Err(unknown("output", name, &self.outputs)),
            None => Ok(()),
        }
    }

    /// Checks that each of these inputs is fed or has a default.
    pub fn check_fed(&self, request: &Request, needed: &[usize]) -> Result<()> {
        let absent = needed.iter().filter(|&&input| input < self.required && request.feeds[input].is_none());
        let absent: Vec<&ValueInfo> = absent.map(|&input| &self.inputs[input]).collect();
        if absent.is_empty() {
            return Ok(());
        }
        let (absent, all) = (names_of(absent), names_of(&self.inputs[..self.required]));
        Err(invalid(format!("missing input {absent}; the model's inputs are: {all}")))
    }

    /// Checks those of these inputs that are fed against what the model declares.
    pub fn check_types(&self, request: &Request, needed: &[usize]) -> Result<()> {
        for (declared, feed) in needed.iter().filter_map(|&input| Some((&self.inputs[input], request.feeds[input]?))) {
            let (dtype, shape) = (feed.dtype(), feed.shape());
            if !declared.admits(dtype, shape) {
                let (name, ty) = (&declared.name, declared.type_text());
                return Err(invalid(format!("input `{name}` must be {ty}, but it is {dtype}{shape:?}")));
            }
        }
        Ok(())
    }
}

impl Request<'_> {
    /// Whether the caller named each output once, in the model's order.
    pub fn is_in_order(&self) -> bool {
        self.order.iter().copied().eq(0..self.results())
    }

    /// How many different values it asks for.
    pub fn results(&self) -> usize {
        self.outputs.len() + self.intermediates.len()
    }
}

#[cold]
fn unknown(what: &str, name: &str, valid: &[ValueInfo]) -> Error {
    invalid(format!("invalid {what} '{name}'; the model's {what}s are: {}", names_of(valid)))
}

fn names_of<'a>(values: impl IntoIterator<Item = &'a ValueInfo>) -> String {
    quoted(values.into_iter().map(|value| &*value.name))
}
