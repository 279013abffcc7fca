//! Precompiled modules: the .flm format, which docs/modules.md describes.
//!
//! `container` is the file's header and checksum, and `wire` the encoding of its structure, whose
//! parts are in `signature`, `plan` and `code`. Only `write` needs the compiler.

mod code;
mod container;
mod plan;
mod signature;
#[cfg(all(test, feature = "compiler"))]
mod tests;
mod wire;
#[cfg(feature = "compiler")]
mod write;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use fuselift_ir::{Literal, Result};

use crate::runtime::plan::Plan;
use crate::runtime::{Executable, invalid};
use crate::target::FeatureSet;
use code::Target;
use container::Container;
use wire::Reader;

/// Functions that were compiled ahead of time, and run without the compiler. Clones are handles to one module.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// use fuselift::{ExportOptions, Module, View, parse};
///
/// let text = parse("func double(x: f32[n]) -> (y) { y = x + x }")?;
/// let bytes = Module::serialize(text.functions(), &ExportOptions::new())?;
///
/// // SAFETY: fuselift has just written these bytes.
/// let module = unsafe { Module::from_bytes(bytes)? };
/// let outputs = module.function("double")?.call(&[View::new(&[1.0_f32, 2.5], &[2])?])?;
/// assert_eq!(outputs[0].as_slice::<f32>()?, [2.0, 5.0]);
/// # }
/// # Ok::<(), fuselift::Error>(())
/// ```
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    container: Container,
    name: String,
    targets: Vec<String>,
    features: FeatureSet,
    functions: Vec<Executable>,
}

impl Module {
    /// Maps a file, checks all of it against its checksum, and takes the best code that this CPU can run.
    ///
    /// # Safety
    /// A module is native code: the file must come from fuselift, by way of nobody that you do not
    /// trust. Nothing may write to it while the module or one of its functions lives. Replacing
    /// it by a rename, as fuselift does, is fine.
    pub unsafe fn load(path: impl AsRef<Path>) -> Result<Module> {
        let path = path.as_ref();
        // SAFETY: passed on to the caller.
        let module = Container::open(path).and_then(|container| unsafe { Module::link(container, None) });
        module.map_err(|error| error.context(path.display()))
    }

    /// As [`load`](Self::load), from memory. The weights stay in these bytes if they start at a
    /// multiple of 64, and else they are copied.
    ///
    /// # Safety
    /// A module is native code: the bytes must come from fuselift, by way of nobody that you do not trust.
    pub unsafe fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Module> {
        let shared: Arc<dyn AsRef<[u8]> + Send + Sync> = Arc::new(bytes);
        // SAFETY: passed on to the caller.
        unsafe { Module::link(Container::new(Literal::from_storage(shared))?, None) }
    }

    /// The same module and weights, with its best code that needs no more than these features.
    pub fn limited_to(&self, features: FeatureSet) -> Result<Module> {
        // SAFETY: whoever loaded it has vouched for it.
        unsafe { Module::link(self.0.container.clone(), Some(features)) }
    }

    /// What its functions are called together.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its functions, in the order in which they were given.
    pub fn functions(&self) -> &[Executable] {
        &self.0.functions
    }

    /// The function with this name, which may follow the module's own and a dot.
    pub fn function(&self, name: &str) -> Result<Executable> {
        let called = |name: &str| self.functions().iter().find(|function| function.signature().name == name);
        let qualified = || called(name.strip_prefix(self.name())?.strip_prefix('.')?);
        called(name).or_else(qualified).cloned().ok_or_else(|| {
            let names =
                self.functions().iter().map(|function| format!("{}.{}", self.name(), function.signature().name));
            invalid(format!("there is no function `{name}`; the module has ({})", Vec::from_iter(names).join(", ")))
        })
    }

    /// The feature set whose code runs.
    pub fn features(&self) -> FeatureSet {
        self.0.features
    }

    /// The names of all feature sets that the file has code for.
    pub fn targets(&self) -> &[String] {
        &self.0.targets
    }

    /// The bytes of the file, which a session in Python is pickled as.
    #[doc(hidden)]
    pub fn bytes(&self) -> &[u8] {
        self.0.container.bytes()
    }

    /// # Safety
    /// The code is what fuselift made for these plans.
    unsafe fn link(container: Container, limit: Option<FeatureSet>) -> Result<Module> {
        let mut reader = Reader::new(container.structure(), container.data());
        let (name, plans, targets): (String, Vec<Plan>, Vec<Target>) = (reader.read()?, reader.read()?, reader.read()?);
        reader.finish()?;
        let (best, features) = code::best(&targets, limit)?;
        // SAFETY: passed on to the caller; and this CPU has the target's features.
        let functions = unsafe { best.link(plans, features)? };
        let targets = targets.into_iter().map(|target| target.name).collect();
        Ok(Module(Arc::new(Loaded { container, name, targets, features, functions })))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut module = f.debug_struct("Module");
        module.field("name", &self.name()).field("features", &self.features());
        module.field("functions", &self.functions()).finish()
    }
}
