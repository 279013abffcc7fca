//! Several functions under their names.

use rustc_hash::FxHashMap;

use crate::error::ensure;
use crate::{Graph, Result};

/// Functions with distinct names, in the order that they were added.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Module {
    functions: Vec<Graph>,
    positions: FxHashMap<String, usize>,
}

impl Module {
    /// A module with no function.
    pub fn new() -> Module {
        Module::default()
    }

    /// Adds a function, unless its name is taken.
    pub fn add(&mut self, function: Graph) -> Result<()> {
        let name = &function.signature().name;
        ensure!(!self.positions.contains_key(name), "two functions are called `{name}`");
        self.positions.insert(name.clone(), self.functions.len());
        self.functions.push(function);
        Ok(())
    }

    /// The function with this name.
    pub fn function(&self, name: &str) -> Option<&Graph> {
        self.positions.get(name).map(|&position| &self.functions[position])
    }

    /// Every function.
    pub fn functions(&self) -> &[Graph] {
        &self.functions
    }

    /// Every function, by value.
    pub fn into_functions(self) -> Vec<Graph> {
        self.functions
    }
}
