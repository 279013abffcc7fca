//! What each export does.

use std::ops::Range;
use std::sync::Arc;

use fuselift::ir::Literal;
use fuselift::onnx::{Dimension, ValueInfo, external_locations};
use fuselift::{DType, ExportOptions, Result, Session, SessionOptions, View, WasmModule, WasmOptions};
use serde_json::{Value, json};

use crate::host;
use crate::request::{Request, invalid};

/// For each kernel. More take longer to load; the sizes in between run on a neighbour's code.
const VARIANTS: usize = 4;

#[derive(Default)]
pub struct Compiler {
    session: Option<Session>,
    module: Option<WasmModule>,
}

impl Compiler {
    pub fn load(&mut self, request: Request) -> Result<Value> {
        *self = Compiler::default();
        let model = Shared::read(request.get("model"))?;
        let (mut missing, mut options) = (external_locations(model.clone())?, SessionOptions::new());
        for external in request.get("external").items() {
            let (location, file) = (external.get("location").text()?, external.get("file").number()?);
            missing.remove(location);
            let read = move |offset, bytes: &mut [u8]| {
                host::read(file, offset, bytes);
                Ok(())
            };
            options = options.external_reader(location, external.get("bytes").number()?, read);
        }
        for (name, size) in request.get("dimensions").fields() {
            options = options.dimension(name, size.number()?);
        }
        if let Some(first) = missing.first() {
            return Ok(json!({ "error": format!("external data '{first}' was not given"), "missing": missing }));
        }
        let session = self.session.insert(Session::from_bytes(model, &options)?);
        Ok(json!({
            "inputs": described(session.inputs()),
            "outputs": described(session.outputs()),
        }))
    }

    pub fn compile(&mut self, request: Request) -> Result<Value> {
        let session = self.session.as_ref().ok_or_else(|| invalid("no model is loaded".into()))?;
        self.module = None;
        let outputs: Vec<&str> = request.get("outputs").items().map(Request::text).collect::<Result<_>>()?;
        let feeds: Vec<(&str, Literal)> = request.get("feeds").items().map(feed).collect::<Result<_>>()?;
        let feeds = Vec::from_iter(feeds.iter().map(|(name, literal)| (*name, View::from(literal))));
        let graph = session.graph_for(&feeds, &outputs)?;

        let options = WasmOptions::new()
            .relaxed_simd(request.get("relaxed_simd").is_true())
            .defer_weights(!request.get("weights_inside").is_true());
        let module =
            self.module.insert(WasmModule::compile(&[graph], &ExportOptions::new().variants(VARIANTS), &options)?);
        let (bytes, pieces) = (module.bytes(), module.placed_weights().len());
        Ok(json!({ "address": bytes.as_ptr().expose_provenance(), "bytes": bytes.len(), "pieces": pieces }))
    }

    pub fn place(&self, pieces: Range<usize>) -> Result<()> {
        let weights = self.module.as_ref().and_then(|module| module.placed_weights().get(pieces.clone()));
        for (offset, literal) in weights.ok_or_else(|| invalid(format!("there are no pieces {pieces:?}")))? {
            host::write(*offset as u32, literal.loaded()?.bytes());
        }
        Ok(())
    }
}

/// The bytes of a model, which are decoded twice. An `Arc<[u8]>` would copy them.
#[derive(Clone)]
struct Shared(Arc<Vec<u8>>);

impl Shared {
    fn read(model: Request) -> Result<Shared> {
        let bytes: u64 = model.get("bytes").number()?;
        if bytes > isize::MAX as u64 {
            return Err(invalid(format!("a model of {bytes} bytes is over the limit of 2 GB: use external data")));
        }
        Ok(Shared(host::read_start(model.get("file").number()?, bytes as usize).into()))
    }
}

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn feed<'a>(feed: Request<'a>) -> Result<(&'a str, Literal)> {
    let (dtype, file) = (feed.get("dtype").text()?, feed.get("file").number()?);
    let dtype = DType::from_name(dtype).ok_or_else(|| invalid(format!("there is no dtype `{dtype}`")))?;
    let shape: Vec<usize> = feed.get("shape").items().map(Request::number).collect::<Result<_>>()?;
    let bytes = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
    // Its shape is checked before anything is allocated.
    let literal = Literal::deferred(dtype, &shape, move || Ok(Literal::from_storage(host::read_start(file, bytes))))?;
    Ok((feed.get("name").text()?, literal.loaded()?))
}

fn described(values: &[ValueInfo]) -> Value {
    let size = |size: &Dimension| match size {
        Dimension::Fixed(size) => json!(size),
        Dimension::Named(name) => json!(name),
        _ => Value::Null,
    };
    let described = values.iter().map(|value| {
        let shape = value.shape.as_ref().map(|shape| Vec::from_iter(shape.iter().map(size)));
        json!({ "name": value.name, "dtype": value.dtype.map(DType::name), "shape": shape })
    });
    described.collect()
}
