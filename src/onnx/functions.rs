//! What a node's op and attributes mean where it stands: in the model's graph, or in a call of a local function.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use fuselift_ir::Result;

use super::node::Label;
use super::ops::{self, Translation};
use super::proto::{AttributeProto, FunctionProto, ModelProto, NodeProto, OperatorSetIdProto};

/// The versions of the standard operator set whose meanings the translations follow.
const OPSETS: RangeInclusive<i64> = 7..=29;

/// A model's local functions, by domain, name and overload.
pub type Functions<'m> = HashMap<[&'m str; 3], &'m FunctionProto>;

pub fn of_model(model: &ModelProto) -> Result<Functions<'_>> {
    let mut functions = Functions::new();
    for function in &model.functions {
        let key = [domain(&function.domain), &function.name, &function.overload];
        ensure!(functions.insert(key, function).is_none(), "two functions are '{}'", function.name);
    }
    Ok(functions)
}

pub enum Callee<'m> {
    /// With the version of its domain.
    Op(Translation, i64),
    Function(&'m FunctionProto),
    /// The op and its opset, as messages name them.
    Unsupported(String),
}

#[derive(Clone)]
pub struct Frame<'m> {
    functions: &'m Functions<'m>,
    opsets: HashMap<&'m str, i64>,
    /// The attributes that the function was called with, and its defaults for the others.
    arguments: HashMap<&'m str, &'m AttributeProto>,
    /// The names of the calls that lead here, each followed by a slash.
    path: String,
}

impl<'m> Frame<'m> {
    pub fn of_model(model: &'m ModelProto, functions: &'m Functions<'m>) -> Self {
        let opsets = versions(&model.opset_import).collect();
        Frame { functions, opsets, arguments: HashMap::new(), path: String::new() }
    }

    /// The frame of a function's body, whoever calls it. Its opsets are its own.
    pub fn of_function(&self, function: &'m FunctionProto) -> Self {
        let arguments = function.attribute_proto.iter().map(|default| (&*default.name, default)).collect();
        let opsets = versions(&function.opset_import).collect();
        Frame { functions: self.functions, opsets, arguments, path: String::new() }
    }

    /// The frame of a function's body in this call.
    pub fn enter(&self, call: &'m NodeProto, function: &'m FunctionProto) -> Result<Self> {
        let mut frame = Frame { path: self.name_of(call) + "/", ..self.of_function(function) };
        for (name, value) in self.attributes(call) {
            let is_declared = frame.arguments.contains_key(name) || function.attribute.iter().any(|own| own == name);
            ensure!(is_declared, "the function has no attribute '{name}'");
            frame.arguments.insert(name, value);
        }
        // Such a graph, given or a default, could name itself, and the survey does not see into it.
        match frame.arguments.iter().filter(|(_, value)| value.g.is_some()).map(|(name, _)| *name).min() {
            Some(name) => Err(unsupported!("a graph is not supported as the attribute '{name}' of a function")),
            None => Ok(frame),
        }
    }

    /// A node's attributes by name. One that refers to an attribute that the call left out is left out too.
    pub fn attributes(&self, node: &'m NodeProto) -> Vec<(&'m str, &'m AttributeProto)> {
        let resolve = |attribute: &'m AttributeProto| match &*attribute.ref_attr_name {
            "" => Some((&*attribute.name, attribute)),
            referred => Some((&*attribute.name, *self.arguments.get(referred)?)),
        };
        node.attribute.iter().filter_map(resolve).collect()
    }

    /// An op that has a translation takes it, even if the model also defines it.
    pub fn callee(&self, node: &'m NodeProto) -> Result<Callee<'m>> {
        let domain = domain(&node.domain);
        let function = self.functions.get(&[domain, &node.op_type, &node.overload]).copied().map(Callee::Function);
        // ONNX Runtime's optimiser leaves its own domain undeclared, which has only one version.
        let Some(opset) = self.opsets.get(domain).copied().or((domain == ops::MICROSOFT).then_some(1)) else {
            return function.ok_or_else(|| invalid!("{}: no opset of {domain} is imported", Label(node)));
        };
        if domain == ops::STANDARD && !OPSETS.contains(&opset) {
            let (first, last) = OPSETS.into_inner();
            return Err(unsupported!("opset {opset} is not supported, only {first} to {last}; convert the model"));
        }
        let op = ops::find(domain, &node.op_type, opset).map(|translation| Callee::Op(translation, opset));
        Ok(op.or(function).unwrap_or_else(|| Callee::Unsupported(format!("{} ({domain} opset {opset})", node.op_type))))
    }

    /// The name that dumps and profiles show.
    pub fn name_of(&self, node: &NodeProto) -> String {
        format!("{}{}", self.path, Label(node).name())
    }
}

fn versions(opsets: &[OperatorSetIdProto]) -> impl Iterator<Item = (&str, i64)> {
    opsets.iter().map(|set| (domain(&set.domain), set.version))
}

fn domain(name: &str) -> &str {
    if name.is_empty() { ops::STANDARD } else { name }
}
