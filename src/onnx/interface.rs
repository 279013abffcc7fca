//! What a model says of itself, and of its inputs and outputs.

use std::collections::BTreeMap;
use std::fmt;

use fuselift_ir::{DType, Dim, TensorType};

use super::proto::{DimensionProto, ModelProto, ValueInfoProto};
use super::weights;

/// An input or output of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// Its name.
    pub name: String,
    /// The type of its elements. Only an output may have none, if it depends on what is fed.
    pub dtype: Option<DType>,
    /// The size of each axis, if the rank is known.
    pub shape: Option<Vec<Dimension>>,
}

/// The size of an axis, as a model declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dimension {
    /// This size.
    Fixed(usize),
    /// A symbolic size, such as `batch`.
    Named(String),
    /// Any size.
    Unknown,
}

/// The descriptive fields of a model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The tool that wrote it.
    pub producer_name: String,
    /// The version of that tool.
    pub producer_version: String,
    /// Its namespace.
    pub domain: String,
    /// Its own version.
    pub version: i64,
    /// Its documentation.
    pub description: String,
    /// The name of its graph.
    pub graph_name: String,
    /// The documentation of its graph.
    pub graph_description: String,
    /// Any other keys and values.
    pub properties: BTreeMap<String, String>,
}

impl ValueInfo {
    pub(super) fn declared(value: &ValueInfoProto) -> ValueInfo {
        let ty = value.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref());
        ValueInfo {
            name: value.name.clone(),
            dtype: ty.and_then(|ty| weights::dtype(ty.elem_type.into()).ok()),
            shape: ty.and_then(|ty| ty.shape.as_ref()).map(|shape| shape.dim.iter().map(Dimension::declared).collect()),
        }
    }

    pub(crate) fn inferred(name: &str, ty: &TensorType) -> ValueInfo {
        let shape = ty.shape.iter().map(Dimension::inferred).collect();
        ValueInfo { name: name.to_owned(), dtype: Some(ty.dtype), shape: Some(shape) }
    }

    /// Whether a tensor has the dtype, the rank and the fixed sizes.
    pub(crate) fn admits(&self, dtype: DType, shape: &[usize]) -> bool {
        let fits = |(own, size): (&Dimension, &usize)| !matches!(own, Dimension::Fixed(fixed) if fixed != size);
        self.dtype.is_none_or(|own| own == dtype)
            && self.shape.as_ref().is_none_or(|own| own.len() == shape.len() && own.iter().zip(shape).all(fits))
    }

    /// As a [`TensorType`] is written, so far as it is known.
    pub(crate) fn type_text(&self) -> String {
        let dtype = self.dtype.map(|dtype| dtype.to_string()).unwrap_or_default();
        let Some(shape) = &self.shape else { return dtype };
        format!("{dtype}[{}]", Vec::from_iter(shape.iter().map(Dimension::to_string)).join(", "))
    }
}

impl Dimension {
    fn declared(dim: &DimensionProto) -> Dimension {
        match dim.dim_value.and_then(|size| size.try_into().ok()) {
            Some(size) => Dimension::Fixed(size),
            None if dim.dim_param.is_empty() => Dimension::Unknown,
            None => Dimension::Named(dim.dim_param.clone()),
        }
    }

    fn inferred(dim: &Dim) -> Dimension {
        let fixed = dim.as_constant().and_then(|size| size.try_into().ok()).map(Dimension::Fixed);
        let named = || Some(Dimension::Named(dim.as_symbol()?.name()?.to_owned()));
        fixed.or_else(named).unwrap_or(Dimension::Unknown)
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Dimension::Fixed(size) => size.fmt(f),
            Dimension::Named(name) => name.fmt(f),
            Dimension::Unknown => f.write_str("?"),
        }
    }
}

impl Metadata {
    pub(super) fn of(model: &ModelProto) -> Metadata {
        let graph = model.graph.as_ref();
        Metadata {
            producer_name: model.producer_name.clone(),
            producer_version: model.producer_version.clone(),
            domain: model.domain.clone(),
            version: model.model_version,
            description: model.doc_string.clone(),
            graph_name: graph.map(|graph| graph.name.clone()).unwrap_or_default(),
            graph_description: graph.map(|graph| graph.doc_string.clone()).unwrap_or_default(),
            properties: model.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect(),
        }
    }
}
