//! Equal graphs share one compiled function, which names the sources of the first of them. An
//! executable of any other has a twin, which is compiled only if a dump or an error needs its own.

use std::sync::LazyLock;

use fuselift_ir::Result;

use super::Executable;
use super::step::Step;

type Compile = Box<dyn FnOnce() -> Result<Executable> + Send>;

pub struct Twin(LazyLock<Result<Executable>, Compile>);

impl Twin {
    pub fn new(compile: Compile) -> Twin {
        Twin(LazyLock::new(compile))
    }

    pub fn executable(&self) -> Result<&Executable> {
        self.0.as_ref().map_err(Clone::clone)
    }

    /// The step of its plan that stands where `step` does among the `shared` ones.
    #[cold]
    pub fn counterpart(&self, shared: &[Step], step: &Step) -> Option<&Step> {
        find(&self.executable().ok()?.plan().steps, shared, step)
    }
}

fn find<'a>(own: &'a [Step], shared: &[Step], step: &Step) -> Option<&'a Step> {
    own.iter().zip(shared).find_map(|pair| match pair {
        (own, shared) if std::ptr::eq(shared, step) => Some(own),
        (Step::Branch { arms: own, .. }, Step::Branch { arms: shared, .. }) => {
            own.iter().zip(shared).find_map(|(own, shared)| find(own, shared, step))
        }
        (Step::Loop { body: own, .. }, Step::Loop { body: shared, .. }) => find(own, shared, step),
        _ => None,
    })
}
