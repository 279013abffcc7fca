//! The back ends and feature sets that this CPU can run.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use fuselift::{Backend, CompileOptions, Executable, ExportOptions, FeatureSet, Graph, Module};

/// One function is checked in several ways, and each would compile all of its variants again.
const KEPT_MODULES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub struct Target {
    name: &'static str,
    backend: Backend,
    pub features: FeatureSet,
    /// Whether functions are written to a module, and loaded from that.
    is_module: bool,
    /// Whether to leave out the checks that least often find anything.
    pub is_brief: bool,
}

impl Target {
    fn new(name: &'static str, backend: Backend, features: FeatureSet) -> Target {
        Target { name, backend, features, is_module: false, is_brief: false }
    }

    /// Those that the CPU has and `FUSELIFT_TEST_TARGET` admits.
    pub fn available() -> &'static [Target] {
        static AVAILABLE: LazyLock<Vec<Target>> = LazyLock::new(|| {
            let (available, missing): (Vec<_>, _) = Target::all().partition(|target| target.features.is_available());
            missing.iter().for_each(|target| eprintln!("skipped {target}, which this CPU lacks"));
            let available: Vec<_> = available.into_iter().filter(|target| target.is_wanted()).collect();
            assert!(!available.is_empty() || Target::module().is_wanted(), "FUSELIFT_TEST_TARGET names no target");
            available
        });
        &AVAILABLE
    }

    /// Those, and a module with the best of them.
    pub fn with_module() -> Vec<Target> {
        Target::available().iter().copied().chain(Some(Target::module()).filter(|own| own.is_wanted())).collect()
    }

    fn module() -> Target {
        Target { is_module: true, ..Target::new("module", Backend::Auto, FeatureSet::host()) }
    }

    fn is_wanted(self) -> bool {
        self.to_string().contains(&std::env::var("FUSELIFT_TEST_TARGET").unwrap_or_default())
    }

    /// Those of this architecture, which can all be compiled for.
    pub fn all() -> impl Iterator<Item = Target> {
        let is_native = |features: &FeatureSet| (*features == FeatureSet::Neon) == cfg!(target_arch = "aarch64");
        FeatureSet::ALL.iter().copied().filter(is_native).flat_map(|features| {
            let is_wide = cfg!(feature = "x86") && features.name().starts_with("avx");
            let x86 = is_wide.then_some(Target::new("x86", Backend::X86, features));
            // Cranelift makes no use of VNNI.
            let cranelift = Target::new("cranelift", Backend::Cranelift, features);
            (!features.name().ends_with("vnni")).then_some(cranelift).into_iter().chain(x86)
        })
    }

    /// Another target that must give the same bits. Following these leads through all of them.
    pub fn peer(self) -> Option<Target> {
        let others = Target::available().iter().copied();
        let after_self = others.clone().skip_while(|&other| other != self).skip(1).chain(others);
        after_self.into_iter().find(|&other| other != self && other.features.has_fma() && self.features.has_fma())
    }

    pub fn brief(self) -> Target {
        Target { is_brief: true, ..self }
    }

    /// An unfused build is what a module is compared with, so it is never one. A module uses all threads.
    pub fn compile(self, graph: &Graph, options: &CompileOptions) -> fuselift::Result<Executable> {
        thread_local! {
            static MODULES: RefCell<HashMap<Graph, Executable>> = RefCell::default();
        }
        if !self.is_module || *options == self.options().fuse(false) {
            return Executable::compile(graph, options);
        }
        if let Some(known) = MODULES.with_borrow(|modules| modules.get(graph).cloned()) {
            return Ok(known);
        }
        // With few variants, most calls get code that was not made for them.
        let export = ExportOptions::new().target(self.features).variants(graph.len() % 4);
        // SAFETY: fuselift has just written it.
        let module = unsafe { Module::from_bytes(Module::serialize(std::slice::from_ref(graph), &export)?)? };
        MODULES.with_borrow_mut(|modules| {
            if modules.len() == KEPT_MODULES {
                modules.clear();
            }
            Ok(modules.entry(graph.clone()).or_insert(module.functions()[0].clone()).clone())
        })
    }

    /// Fused, on one thread.
    pub fn options(self) -> CompileOptions {
        CompileOptions::new().backend(self.backend).features(self.features).threads(1)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.features)
    }
}
