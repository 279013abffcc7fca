//! One node as its translation sees it. An input or attribute that the translation does not read is an error.

use std::cell::Cell;
use std::fmt;

use fuselift_ir::{Builder, DType, Dim, Literal, Origin, Result, Value};

use super::budget::Budget;
use super::proto::{AttributeProto, AttributeType, GraphProto, NodeProto};
use super::scope::{Item, Scope, Subgraph};
use super::sizes::Sizes;
use super::weights::{self, Weights};

/// What all nodes of a model share.
pub struct Context<'b> {
    pub builder: &'b Builder,
    pub sizes: Sizes<'b>,
    pub weights: &'b Weights,
    pub budget: Budget,
}

pub struct Node<'m, 'b> {
    pub builder: &'b Builder,
    /// The version of its domain that the model imports.
    pub opset: i64,
    pub context: &'m Context<'b>,
    pub scope: &'m Scope<'m, 'b>,
    proto: &'m NodeProto,
    inputs: Vec<Option<Item<'b>>>,
    inputs_read: Vec<Cell<bool>>,
    attributes: Vec<(&'m str, &'m AttributeProto)>,
    attributes_read: Vec<Cell<bool>>,
}

impl<'m, 'b> Node<'m, 'b> {
    pub fn new(proto: &'m NodeProto, opset: i64, inputs: Vec<Option<Item<'b>>>, scope: &'m Scope<'m, 'b>) -> Self {
        let (context, attributes) = (scope.context, scope.frame.attributes(proto));
        let inputs_read = inputs.iter().map(|input| Cell::new(input.is_none())).collect();
        let attributes_read = vec![Cell::new(false); attributes.len()];
        Node {
            builder: context.builder,
            opset,
            context,
            scope,
            proto,
            inputs,
            inputs_read,
            attributes,
            attributes_read,
        }
    }

    pub fn check_that_all_was_read(&self) -> Result<()> {
        let unread = |flags: &[Cell<bool>]| flags.iter().position(|read| !read.get());
        if let Some(position) = unread(&self.attributes_read) {
            let (name, _) = self.attributes[position];
            return Err(unsupported!("the attribute '{name}' is not supported in opset {}", self.opset));
        }
        match unread(&self.inputs_read) {
            Some(position) => {
                self.input(position).and(Err(invalid!("the op has no input {position} in opset {}", self.opset)))
            }
            None => Ok(()),
        }
    }

    /// Those that are left out count too.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.proto.output.len()
    }

    pub fn has_output(&self, position: usize) -> bool {
        self.proto.output.get(position).is_some_and(|name| !name.is_empty())
    }

    pub fn input(&self, position: usize) -> Result<Value<'b>> {
        self.item(position)?.tensor().map_err(|error| error.context(format_args!("input {position}")))
    }

    /// One that is no tensor stays unread, and so is reported later.
    pub fn optional_input(&self, position: usize) -> Option<Value<'b>> {
        let value = self.inputs.get(position)?.as_ref()?.tensor().ok()?;
        self.inputs_read[position].set(true);
        Some(value)
    }

    /// An input that need not be a tensor.
    pub fn item(&self, position: usize) -> Result<Item<'b>> {
        self.optional_item(position).ok_or_else(|| invalid!("input {position} is missing"))
    }

    pub fn optional_item(&self, position: usize) -> Option<Item<'b>> {
        self.inputs_read.get(position)?.set(true);
        self.inputs[position].clone()
    }

    /// Makes the ops from here on this node's again, after those of a subgraph.
    pub fn resume(&self) {
        self.builder.set_origin(Origin::Node(self.scope.frame.name_of(self.proto).into()));
    }

    pub fn subgraph(&self, name: &str) -> Result<Subgraph<'m>> {
        Ok(Subgraph { proto: self.required(name)?, frame: self.scope.frame })
    }

    /// The inputs of a variadic op: at least one.
    pub fn all_inputs(&self) -> Result<Vec<Value<'b>>> {
        (0..self.input_count().max(1)).map(|position| self.input(position)).collect()
    }

    /// The elements of a value that gives sizes.
    pub fn sizes(&self, value: Value<'b>) -> Result<Vec<Dim>> {
        self.context.sizes.elements(value)
    }

    /// The only element of a value that gives a size.
    pub fn size(&self, value: Value<'b>) -> Result<Dim> {
        let [size] = self.sizes(value)?.try_into().map_err(|_| invalid!("{} is not a single number", value.ty()))?;
        Ok(size)
    }

    /// The number that a size is for the inputs given at import, if they decide it.
    pub fn expected(&self, size: &Dim) -> Option<i64> {
        self.context.sizes.expected(size)
    }

    /// The number that a size must be known as now. `what` names it.
    pub fn fix(&self, size: &Dim, what: &str) -> Result<i64> {
        self.context.sizes.fix(size, what)
    }

    /// A list that was the attribute `name` until it became an input in the opset `since`.
    pub fn size_list(&self, name: &str, position: usize, since: i64) -> Result<Option<Vec<Dim>>> {
        if self.opset < since {
            return Ok(self.attribute::<&[i64]>(name)?.map(|list| list.iter().copied().map(Dim::from).collect()));
        }
        self.optional_input(position).map(|value| self.sizes(value).map_err(|error| error.context(name))).transpose()
    }

    /// As [`size_list`](Self::size_list), for axes, which must be known now.
    pub fn axis_list(&self, position: usize, since: i64) -> Result<Option<Vec<i64>>> {
        let fix = |axes: Vec<Dim>| axes.iter().map(|axis| self.fix(axis, "an axis")).collect();
        self.size_list("axes", position, since)?.map(fix).transpose()
    }

    /// The attribute `axis`, counted from the front of `value`.
    pub fn axis(&self, default: i64, value: Value<'b>) -> Result<usize> {
        resolve_axis(self.attribute_or("axis", default)?, value)
    }

    pub fn attribute<T: Attribute<'m>>(&self, name: &str) -> Result<Option<T>> {
        let Some(attribute) = self.take(name) else { return Ok(None) };
        let has_type = [T::TYPE, AttributeType::Undefined].iter().any(|&ty| ty as i32 == attribute.r#type);
        ensure!(has_type, "the attribute '{name}' must be of the type {:?}", T::TYPE);
        let value = T::read(attribute, self.context.weights);
        value.map(Some).map_err(|error| error.context(format_args!("attribute '{name}'")))
    }

    pub fn attribute_or<T: Attribute<'m>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.attribute(name)?.unwrap_or(default))
    }

    pub fn required<T: Attribute<'m>>(&self, name: &str) -> Result<T> {
        self.attribute(name)?.ok_or_else(|| invalid!("the attribute '{name}' is missing"))
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|&(own, _)| own == name)
    }

    /// An attribute that must be positive. Without a default it is required.
    pub fn count(&self, name: &str, default: Option<i64>) -> Result<Dim> {
        let count = default.map_or_else(|| self.required(name), |default| self.attribute_or(name, default))?;
        ensure!(count > 0, "the attribute '{name}' is {count}, but must be positive");
        Ok(count.into())
    }

    /// An attribute of `length` numbers, none of which is below `least`. An empty one counts as absent.
    pub fn numbers(&self, name: &str, length: usize, least: i64) -> Result<Option<&'m [i64]>> {
        let Some(numbers) = self.attribute::<&[i64]>(name)?.filter(|numbers| !numbers.is_empty()) else {
            return Ok(None);
        };
        ensure!(numbers.len() == length, "the attribute '{name}' must have {length} numbers, not {}", numbers.len());
        ensure!(numbers.iter().all(|&number| number >= least), "the attribute '{name}' has a number below {least}");
        Ok(Some(numbers))
    }

    /// Accepts these attributes only as long as they are 0.
    pub fn refuse_flags(&self, names: &[&str]) -> Result<()> {
        for name in names {
            if self.attribute_or(name, false)? {
                return Err(unsupported!("the attribute '{name}' is supported only as 0"));
            }
        }
        Ok(())
    }

    /// A float attribute as a scalar of the dtype of `like`.
    pub fn coefficient(&self, name: &str, default: f32, like: Value<'b>) -> Result<Value<'b>> {
        Ok(self.builder.scalar(DType::F32, self.attribute_or(name, default)?).cast(like.dtype()))
    }

    /// What a string attribute chooses. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.attribute_or(name, choices[0].0)?;
        let choice = choices.iter().find(|(text, _)| *text == given).map(|&(_, choice)| choice);
        choice.ok_or_else(|| unsupported!("'{given}' is not supported as the attribute '{name}'"))
    }

    /// Accepts an attribute that cannot change the result.
    pub fn ignore(&self, name: &str) {
        self.take(name);
    }

    fn take(&self, name: &str) -> Option<&'m AttributeProto> {
        let position = self.attributes.iter().position(|&(own, _)| own == name)?;
        self.attributes_read[position].set(true);
        Some(self.attributes[position].1)
    }
}

pub fn resolve_axis(axis: i64, value: Value<'_>) -> Result<usize> {
    let rank = value.rank() as i64;
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for {}", value.ty());
    Ok(axis.rem_euclid(rank) as usize)
}

/// A Rust type that an attribute can be read as.
pub trait Attribute<'m>: Sized {
    const TYPE: AttributeType;
    fn read(attribute: &'m AttributeProto, weights: &Weights) -> Result<Self>;
}

macro_rules! attributes {
    ($($rust:ty: $ty:ident, |$attribute:ident, $weights:pat_param| $read:expr;)*) => {$(
        impl<'m> Attribute<'m> for $rust {
            const TYPE: AttributeType = AttributeType::$ty;
            fn read($attribute: &'m AttributeProto, $weights: &Weights) -> Result<Self> {
                $read
            }
        }
    )*};
}

attributes! {
    f32: Float, |attribute, _| Ok(attribute.f);
    i64: Int, |attribute, _| Ok(attribute.i);
    bool: Int, |attribute, _| flag(attribute.i);
    DType: Int, |attribute, _| weights::dtype(attribute.i);
    &'m [f32]: Floats, |attribute, _| Ok(&attribute.floats);
    &'m [i64]: Ints, |attribute, _| Ok(&attribute.ints);
    &'m str: String, |attribute, _| text(&attribute.s);
    Vec<&'m str>: Strings, |attribute, _| attribute.strings.iter().map(|bytes| text(bytes)).collect();
    &'m GraphProto: Graph, |attribute, _| attribute.g.as_deref().ok_or_else(|| invalid!("it is empty"));
    Literal: Tensor, |attribute, weights| weights.literal(attribute.t.as_ref().ok_or_else(|| invalid!("it is empty"))?);
}

/// Runtimes disagree on what any other number means.
pub fn flag(number: i64) -> Result<bool> {
    ensure!(matches!(number, 0 | 1), "it is {number}, but must be 0 or 1");
    Ok(number == 1)
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| invalid!("it is not UTF-8"))
}

/// A node as messages name it: `Add node 'layer1/add'`.
pub struct Label<'m>(pub &'m NodeProto);

impl<'m> Label<'m> {
    /// A node need not have a name; then its first output stands in.
    pub fn name(&self) -> &'m str {
        self.0
            .output
            .iter()
            .find(|output| !output.is_empty())
            .filter(|_| self.0.name.is_empty())
            .unwrap_or(&self.0.name)
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} node '{}'", self.0.op_type, self.name())
    }
}
