//! Notes the nodes that each statement is built for. A value that is asked for again gains theirs.

use fuselift_ir::NodeId;

use super::Builder;
use crate::loops::{Carried, Function, Site, Sources};
use crate::target::Capabilities;

#[derive(Default)]
pub(super) struct Recording {
    current: Vec<NodeId>,
    sources: Sources,
}

// Out of line, so that a builder that records nothing inlines as if these were not there.
impl Recording {
    #[cold]
    #[inline(never)]
    fn work_for(&mut self, nodes: &[NodeId]) {
        nodes.clone_into(&mut self.current);
    }

    #[cold]
    #[inline(never)]
    fn add(&mut self, site: Site) {
        self.sources.add(site, &self.current);
    }
}

impl Builder {
    /// It builds the same function as any other.
    pub fn with_sources(capabilities: Capabilities) -> Builder {
        Builder { recording: Some(Box::default()), ..Builder::new(capabilities) }
    }

    pub fn finish_with_sources(mut self) -> (Function, Sources) {
        let recording = self.recording.take().unwrap_or_default();
        (self.finish(), recording.sources)
    }

    /// What is built from now on is for these nodes.
    #[inline]
    pub fn work_for(&mut self, nodes: &[NodeId]) {
        if let Some(recording) = &mut self.recording {
            recording.work_for(nodes);
        }
    }

    #[inline]
    pub(super) fn record(&mut self, site: Site) {
        if let Some(recording) = &mut self.recording {
            recording.add(site);
        }
    }

    /// A loop's variable is for whatever gives its next value.
    pub(super) fn record_carried(&mut self, variables: &[Carried]) {
        let Some(Recording { sources, .. }) = self.recording.as_deref_mut() else { return };
        for variable in variables {
            let nodes = sources.of(Site::Value(variable.next)).to_vec();
            [variable.current, variable.result].into_iter().for_each(|name| sources.add(Site::Value(name), &nodes));
        }
    }
}
