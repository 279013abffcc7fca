//! The variables or the sizes that are visible at a point of the text.

use std::borrow::Cow;
use std::ops::Deref;

use rustc_hash::FxHashMap;

/// A block's end takes back what the block has named, in a time that does not grow with the rest.
pub(super) struct Names<'t, T> {
    visible: FxHashMap<Cow<'t, str>, T>,
    /// Each name that has been given, with what it meant before.
    history: Vec<(Cow<'t, str>, Option<T>)>,
}

pub(super) struct Mark(usize);

impl<'t, T> Names<'t, T> {
    pub fn new(visible: FxHashMap<Cow<'t, str>, T>) -> Self {
        Names { visible, history: Vec::new() }
    }

    pub fn insert(&mut self, name: Cow<'t, str>, meaning: T) {
        self.history.push((name.clone(), self.visible.insert(name, meaning)));
    }

    pub fn mark(&self) -> Mark {
        Mark(self.history.len())
    }

    pub fn forget_since(&mut self, mark: Mark) {
        for (name, earlier) in self.history.drain(mark.0..).rev() {
            match earlier {
                Some(meaning) => self.visible.insert(name, meaning),
                None => self.visible.remove(&name),
            };
        }
    }
}

impl<'t, T> Deref for Names<'t, T> {
    type Target = FxHashMap<Cow<'t, str>, T>;

    fn deref(&self) -> &Self::Target {
        &self.visible
    }
}
