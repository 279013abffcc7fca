//! The names of a graph, a subgraph or a function's body, and the translation of its nodes.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use fuselift_ir::{Origin, Result, Value};

use super::functions::{Callee, Frame};
use super::narrow::Narrow;
use super::node::{Context, Label, Node};
use super::order;
use super::proto::{FunctionProto, GraphProto, NodeProto, TensorProto};

/// What a name stands for.
#[derive(Clone)]
pub enum Item<'b> {
    Tensor(Value<'b>),
    /// Integers of a few bits, each widened to a byte.
    Narrow(Value<'b>, Narrow),
    /// Its length is known at import.
    Sequence(Rc<[Value<'b>]>),
    /// A sequence whose elements are the rows of a tensor.
    Rows(Value<'b>),
    /// What a loop's body has appended so far to a sequence that the loop carries. The number tells
    /// those sequences apart.
    Growing(usize, Rc<[Value<'b>]>),
    /// An empty optional.
    Absent,
}

impl<'b> Item<'b> {
    pub fn tensor(&self) -> Result<Value<'b>> {
        match self {
            Item::Tensor(value) => Ok(*value),
            Item::Narrow(..) => Err(unsupported!("integers of fewer than 8 bits are supported only for quantisation")),
            Item::Absent => Err(unsupported!("it is an empty optional, and only a tensor is supported here")),
            Item::Sequence(_) | Item::Rows(_) | Item::Growing(..) => {
                Err(unsupported!("it is a sequence, and only a tensor is supported here"))
            }
        }
    }

    /// How many tensors it lists.
    fn length(&self) -> usize {
        match self {
            Item::Sequence(elements) | Item::Growing(_, elements) => elements.len(),
            _ => 1,
        }
    }
}

/// Finds a name that a subgraph does not define itself.
pub type Outer<'m, 'b> = &'m (dyn Fn(&str) -> Result<Option<Item<'b>>> + 'm);

pub struct Scope<'m, 'b> {
    pub context: &'m Context<'b>,
    pub frame: &'m Frame<'m>,
    outer: Option<Outer<'m, 'b>>,
    /// `None` is an input of a function that its call leaves out.
    items: HashMap<&'m str, Option<Item<'b>>>,
    /// Each becomes a constant when it is first read, so an unused one can be of any type.
    initializers: HashMap<&'m str, (&'m TensorProto, OnceCell<Value<'b>>)>,
}

impl<'m, 'b> Scope<'m, 'b> {
    pub fn new(context: &'m Context<'b>, frame: &'m Frame<'m>, outer: Option<Outer<'m, 'b>>) -> Self {
        Scope { context, frame, outer, items: HashMap::new(), initializers: HashMap::new() }
    }

    pub fn add_initializers(&mut self, graph: &'m GraphProto) -> Result<()> {
        if !graph.sparse_initializer.is_empty() {
            return Err(unsupported!("sparse initializers are not supported"));
        }
        for tensor in &graph.initializer {
            let is_new = self.initializers.insert(&tensor.name, (tensor, OnceCell::new())).is_none();
            ensure!(is_new, "two initializers are '{}'", tensor.name);
        }
        Ok(())
    }

    pub fn has_initializer(&self, name: &str) -> bool {
        self.initializers.contains_key(name)
    }

    /// An input replaces the initializer that is its default.
    pub fn add_input(&mut self, name: &'m str, item: Option<Item<'b>>) -> Result<()> {
        self.initializers.remove(name);
        self.define(name, item)
    }

    pub fn add_nodes(&mut self, nodes: &'m [NodeProto]) -> Result<()> {
        for node in order::dependencies_first(nodes)? {
            self.add_node(node).map_err(|error| error.context(Label(node)))?;
        }
        Ok(())
    }

    pub fn item(&self, name: &str) -> Result<Item<'b>> {
        self.optional_item(name)?.ok_or_else(|| invalid!("the call leaves out '{name}', which is needed"))
    }

    /// An empty name leaves out an optional input.
    pub fn optional_item(&self, name: &str) -> Result<Option<Item<'b>>> {
        if name.is_empty() {
            return Ok(None);
        }
        if let Some(item) = self.items.get(name) {
            return Ok(item.clone());
        }
        let Some((tensor, constant)) = self.initializers.get(name) else {
            return self.outer.ok_or_else(|| invalid!("no input, initializer or node defines '{name}'"))?(name);
        };
        self.stored(tensor, constant).map(Some).map_err(|error| error.context(format_args!("initializer '{name}'")))
    }

    /// Only the constant is kept for the next reader: the ops that unpack it may belong to an arm or a body.
    fn stored(&self, tensor: &TensorProto, kept: &OnceCell<Value<'b>>) -> Result<Item<'b>> {
        let (narrow, weights) = (Narrow::from_number(tensor.data_type.into()), self.context.weights);
        let constant = match kept.get() {
            Some(&constant) => constant,
            None => {
                let literal =
                    narrow.map_or_else(|| weights.literal(tensor), |narrow| narrow.packed(tensor, weights))?;
                *kept.get_or_init(|| self.context.builder.constant(literal).named(&tensor.name))
            }
        };
        Ok(match narrow {
            Some(narrow) => Item::Narrow(narrow.elements(constant, &tensor.dims)?, narrow),
            None => Item::Tensor(constant),
        })
    }

    fn add_node(&mut self, proto: &'m NodeProto) -> Result<()> {
        let builder = self.context.builder;
        builder.set_origin(Origin::Node(self.frame.name_of(proto).into()));
        let inputs: Vec<_> = proto.input.iter().map(|name| self.optional_item(name)).collect::<Result<_>>()?;
        let lengths = inputs.iter().map(|input| input.as_ref().map_or(1, Item::length));
        self.context.budget.step(lengths.fold(proto.output.len(), usize::saturating_add))?;
        let results = match self.frame.callee(proto)? {
            Callee::Function(function) => self.expand(proto, function, inputs)?,
            Callee::Op(translation, opset) => {
                let node = Node::new(proto, opset, inputs, self);
                let results = translation.apply(&node);
                // A translation goes on after an op has failed, so its own error may be a mere consequence.
                builder.take_error()?;
                let results = results?;
                node.check_that_all_was_read()?;
                results
            }
            Callee::Unsupported(op) => return Err(unsupported!("{op} is not supported")),
        };
        for (position, name) in proto.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let result = results.get(position).ok_or_else(|| invalid!("the op has no output {position}"))?;
            let result = match result {
                Item::Tensor(value) => Item::Tensor(self.context.sizes.bounds.settle(*value).named(name)),
                other => other.clone(),
            };
            self.define(name, Some(result))?;
        }
        builder.take_error()
    }

    /// Translates a function's body in the place of its call.
    fn expand(
        &self,
        call: &'m NodeProto,
        function: &'m FunctionProto,
        inputs: Vec<Option<Item<'b>>>,
    ) -> Result<Vec<Item<'b>>> {
        let (given, taken) = (inputs.len(), function.input.len());
        ensure!(given <= taken, "it has {given} inputs, but the function takes {taken}");
        self.context.budget.step(taken + function.attribute_proto.len() + function.opset_import.len())?;
        let frame = self.frame.enter(call, function)?;
        let mut scope = Scope::new(self.context, &frame, None);
        let mut inputs = inputs.into_iter();
        for name in &function.input {
            scope.add_input(name, inputs.next().flatten())?;
        }
        scope.add_nodes(&function.node)?;
        function.output.iter().take(call.output.len()).map(|name| scope.item(name)).collect()
    }

    fn define(&mut self, name: &'m str, item: Option<Item<'b>>) -> Result<()> {
        let is_new = !self.initializers.contains_key(name) && self.items.insert(name, item).is_none();
        ensure!(is_new, "'{name}' is defined twice");
        Ok(())
    }
}

/// A graph that is an attribute of a node.
#[derive(Clone, Copy)]
pub struct Subgraph<'m> {
    pub proto: &'m GraphProto,
    pub frame: &'m Frame<'m>,
}

impl Subgraph<'_> {
    /// Its outputs for these inputs, built in `context`, which need not be that of its node.
    pub fn import<'b>(
        &self,
        context: &Context<'b>,
        inputs: &[Item<'b>],
        outer: Outer<'_, 'b>,
    ) -> Result<Vec<Item<'b>>> {
        let (given, taken) = (inputs.len(), self.proto.input.len());
        ensure!(given == taken, "its subgraph must take {given} inputs, not {taken}");
        context.budget.step(taken + self.proto.initializer.len() + self.proto.output.len())?;
        let mut scope = Scope::new(context, self.frame, Some(outer));
        scope.add_initializers(self.proto)?;
        for (input, item) in self.proto.input.iter().zip(inputs) {
            scope.add_input(&input.name, Some(item.clone()))?;
        }
        scope.add_nodes(&self.proto.node)?;
        self.proto.output.iter().map(|output| scope.item(&output.name)).collect()
    }
}
