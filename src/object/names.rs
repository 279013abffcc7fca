//! C identifiers, made of names that may hold anything.

use rustc_hash::FxHashSet;

/// A function's symbols have three parts and end in a verb, so none is a keyword or another's name.
pub struct Names {
    pub prefix: String,
    /// Each with the prefix.
    functions: Vec<String>,
}

impl Names {
    pub fn new<'a>(module: &str, functions: impl Iterator<Item = &'a str>) -> Names {
        let mut prefix = identifier(module, "module");
        if prefix.starts_with(|letter: char| letter.is_ascii_digit()) {
            prefix.insert(0, 'm');
        }
        let mut stems: Vec<(String, &str)> = functions.map(|name| (identifier(name, "function"), name)).collect();
        // A name that needs no change keeps its own. Others get `_2`, `_3` and so on.
        let mut taken = FxHashSet::from_iter(stems.iter().filter(|(stem, name)| stem == name).map(|own| own.0.clone()));
        for (stem, _) in stems.iter_mut().filter(|(stem, name)| stem != name) {
            let (base, mut number) = (stem.clone(), 1);
            while !taken.insert(stem.clone()) {
                number += 1;
                *stem = format!("{base}_{number}");
            }
        }
        Names { functions: stems.iter().map(|(stem, _)| format!("{prefix}_{stem}")).collect(), prefix }
    }

    pub fn run(&self, function: usize) -> String {
        format!("{}_run", self.functions[function])
    }

    pub fn query(&self, function: usize) -> String {
        format!("{}_query", self.functions[function])
    }

    pub fn message(&self) -> String {
        format!("{}_message", self.prefix)
    }
}

/// Without an underscore at either end or two in a row, which C and C++ reserve.
fn identifier(name: &str, fallback: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Some(Vec::from_iter(words).join("_")).filter(|joined| !joined.is_empty()).unwrap_or_else(|| fallback.into())
}
