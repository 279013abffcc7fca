//! A decoded model with its weights, which can be imported any number of times.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fuselift_ir::{Error, ErrorKind, Graph, Literal, Result};
use prost::bytes::Bytes;
use prost::{DecodeError, Message};

use super::files::{Contents, Files};
use super::interface::{Metadata, ValueInfo};
use super::nested::MAX_NESTING;
use super::proto::{GraphProto, ModelProto, TensorProto};
use super::reader::Reader;
use super::subset::Subset;
use super::weights::Weights;
use super::{Importer, import, locations, safetensors};
use crate::files::refuse_lfs_pointer;
use crate::runtime::mapping::Mapping;

/// What the caller gives beside the model.
#[derive(Clone, Default)]
pub struct Supplies {
    pub folder: Option<PathBuf>,
    /// By location.
    pub files: BTreeMap<String, Contents>,
    pub readers: BTreeMap<String, Arc<Reader>>,
    pub safetensors: Vec<PathBuf>,
    pub initializers: BTreeMap<String, Literal>,
    /// By the name or the denotation of the dimension.
    pub sizes: BTreeMap<String, usize>,
}

impl Supplies {
    pub fn is_empty(&self) -> bool {
        let Supplies { folder, files, readers, safetensors, initializers, sizes } = self;
        let has_no_files = folder.is_none() && files.is_empty() && readers.is_empty() && safetensors.is_empty();
        has_no_files && initializers.is_empty() && sizes.is_empty()
    }
}

/// Everything that a session was loaded from, for loading it again elsewhere. Nothing is copied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parts {
    /// The bytes of the model.
    pub model: Literal,
    /// The bytes of each file of external data, by location, except for those that have a reader.
    pub external_files: BTreeMap<String, Literal>,
    /// The initializers that were given, one by one or in safetensors files.
    pub initializers: BTreeMap<String, Literal>,
}

pub struct Model {
    proto: ModelProto,
    weights: Weights,
    file: Literal,
    given: BTreeMap<String, Literal>,
    mappings: Vec<Mapping>,
}

impl Model {
    pub fn load(path: &Path, supplies: &Supplies) -> Result<Model> {
        Model::decode(Contents::open(path)?, Some(path), supplies)
    }

    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static, supplies: &Supplies) -> Result<Model> {
        Model::decode(Contents::of(bytes), None, supplies)
    }

    /// The whole model.
    pub fn import(&self, importer: &Importer) -> Result<Graph> {
        import::model(&self.proto, importer, &self.weights)
    }

    /// The part of it that computes the outputs at these positions, which are in order, and then these other values.
    pub fn subset(&self, outputs: &[usize], intermediates: &[String]) -> Subset<'_> {
        Subset::new(&self.proto, &self.weights, outputs, intermediates)
    }

    /// Those of its inputs, its initializers and its nodes' results, subgraphs aside.
    pub fn value_names(&self) -> HashSet<&str> {
        let graph = self.proto.graph.iter();
        let inputs = graph.clone().flat_map(|graph| &graph.input).map(|input| &input.name);
        let initializers = graph.clone().flat_map(|graph| &graph.initializer).map(|tensor| &tensor.name);
        let results = graph.flat_map(|graph| &graph.node).flat_map(|node| &node.output);
        inputs.chain(initializers).chain(results).map(String::as_str).filter(|name| !name.is_empty()).collect()
    }

    /// The inputs that must be fed, and those that have an initializer as their default.
    pub fn inputs(&self) -> (Vec<ValueInfo>, Vec<ValueInfo>) {
        let graph = self.proto.graph.iter();
        let defaults: HashSet<&str> = graph.clone().flat_map(|graph| &graph.initializer).map(|it| &*it.name).collect();
        let inputs = graph.flat_map(|graph| &graph.input).map(ValueInfo::declared);
        inputs.partition(|input| !defaults.contains(&*input.name))
    }

    pub fn outputs(&self) -> Vec<ValueInfo> {
        self.proto.graph.iter().flat_map(|graph| &graph.output).map(ValueInfo::declared).collect()
    }

    pub fn metadata(&self) -> Metadata {
        Metadata::of(&self.proto)
    }

    pub fn parts(&self) -> Parts {
        let files = self.weights.files.opened();
        let external_files = files.iter().map(|(location, file)| (location.clone(), file.bytes.clone())).collect();
        Parts { model: self.file.clone(), external_files, initializers: self.given.clone() }
    }

    /// Reading a file that has been cut short would end the process.
    #[inline]
    pub fn check_files(&self) -> Result<()> {
        match self.mappings.iter().find(|mapping| mapping.has_changed()) {
            Some(mapping) => {
                Err(invalid!("{} has changed since it was loaded; load it again", mapping.path().display()))
            }
            None => Ok(()),
        }
    }

    /// Reading a few bytes of a mapping brings in many around them. This lets go of all that.
    pub fn release_files(&self) {
        for mapping in &self.mappings {
            Literal::from_storage(mapping.clone()).release();
        }
    }

    fn decode(file: Contents, path: Option<&Path>, supplies: &Supplies) -> Result<Model> {
        let mut proto = decode(&file.bytes)?;
        let graph = proto.graph.as_mut().ok_or_else(|| invalid!("not an ONNX model: it has no graph"))?;
        fix_sizes(graph, &supplies.sizes);

        let mut mappings = Vec::from_iter(file.mapping);
        let given = given_initializers(&graph.initializer, supplies, &mut mappings)?;
        let files = Files::new(path, supplies.folder.as_deref(), supplies.files.clone())?;
        let mut weights = Weights::new(file.bytes.clone(), files, supplies.readers.clone());
        for tensor in &mut graph.initializer {
            let adopted = weights.adopt(tensor, given.get(&tensor.name));
            adopted.map_err(|error| error.context(format_args!("initializer '{}'", tensor.name)))?;
        }
        // Those that only a subgraph or a node names must be watched and passed on too.
        for location in locations::of_model(&proto).iter().filter(|&own| !supplies.readers.contains_key(own)) {
            // One that is missing is an error only once it is used.
            _ = weights.files.get(location);
        }
        mappings.extend(weights.files.opened().values().filter_map(|file| file.mapping.clone()));
        Ok(Model { proto, weights, file: file.bytes, given, mappings })
    }
}

pub(super) fn decode(file: &Literal) -> Result<ModelProto> {
    refuse_lfs_pointer(file.bytes())?;
    ModelProto::decode(Bytes::from_owner(Whole(file.clone()))).map_err(|error| not_a_model(file.bytes(), &error))
}

/// Says what the file is instead, if it is one that is often taken for a model.
fn not_a_model(bytes: &[u8], cause: &DecodeError) -> Error {
    let instead = match bytes.trim_ascii_start() {
        [b'<', ..] => "a web page, which a download has given in place of the file",
        [b'P', b'K', 3, 4, ..] => "a zip archive, such as a PyTorch checkpoint",
        [0x1f, 0x8b, ..] => "compressed with gzip",
        [0x89, b'F', b'L', b'M', ..] => "a fuselift module, which is native code and is loaded as such",
        _ if matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{', ..]) => "a safetensors file, with weights but no graph",
        _ if cause.to_string().contains("recursion limit") => {
            return Error::new(
                ErrorKind::OverLimit,
                format!("the model is over the limit of {MAX_NESTING} levels of nesting"),
            );
        }
        _ => return invalid!("not an ONNX model, or a damaged one: {cause}"),
    };
    invalid!("not an ONNX model: it is {instead}")
}

struct Whole(Literal);

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

fn given_initializers(
    declared: &[TensorProto],
    supplies: &Supplies,
    mappings: &mut Vec<Mapping>,
) -> Result<BTreeMap<String, Literal>> {
    let names: HashSet<&str> = declared.iter().map(|tensor| &*tensor.name).collect();
    let mut given = BTreeMap::new();
    for path in &supplies.safetensors {
        let mut add_file = || {
            let file = Contents::open(path)?;
            let mut tensors = safetensors::tensors(&file.bytes)?;
            tensors.retain(|name, _| names.contains(&**name));
            ensure!(!tensors.is_empty(), "none of its tensors has the name of an initializer");
            for (name, tensor) in tensors {
                given.insert(name, tensor?);
            }
            mappings.extend(file.mapping);
            Ok(())
        };
        add_file().map_err(|error: Error| error.context(path.display()))?;
    }
    for (name, literal) in &supplies.initializers {
        ensure!(names.contains(&**name), "invalid initializer '{name}': the model has none of that name");
        given.insert(name.clone(), literal.clone());
    }
    Ok(given)
}

fn fix_sizes(graph: &mut GraphProto, sizes: &BTreeMap<String, usize>) {
    let values = graph.input.iter_mut().chain(&mut graph.output);
    let shapes = values.filter_map(|value| value.r#type.as_mut()?.tensor_type.as_mut()?.shape.as_mut());
    for dim in shapes.flat_map(|shape| &mut shape.dim).filter(|dim| dim.dim_value.is_none_or(i64::is_negative)) {
        let names = [&dim.dim_param, &dim.denotation];
        if let Some(&size) = names.into_iter().filter(|name| !name.is_empty()).find_map(|name| sizes.get(name)) {
            dim.dim_value = Some(size.try_into().unwrap_or(i64::MAX));
        }
    }
}
