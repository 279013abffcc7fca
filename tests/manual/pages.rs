//! Reads the pages, and finds their snippets.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Page {
    /// From the root of the repository.
    pub path: String,
    pub text: String,
}

/// What stands between two fences.
pub struct Block<'a> {
    pub language: &'a str,
    pub text: &'a str,
    pub line: usize,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// All of docs/, and the README of each package.
pub fn pages() -> Vec<Page> {
    let packages = [root().to_owned(), root().join("ir")].into_iter().chain(entries(&root().join("bindings")));
    let paths = packages.map(|package| package.join("README.md")).chain(entries(&root().join("docs")));
    let paths = paths.filter(|path| path.is_file() && path.extension().is_some_and(|extension| extension == "md"));
    paths.map(|path| Page::read(path.strip_prefix(root()).unwrap().to_str().unwrap())).collect()
}

/// The text of a file, or of all files under a folder.
pub fn source_of(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|_| entries(path).iter().map(|inner| source_of(inner)).collect())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

impl Page {
    pub fn read(path: &str) -> Page {
        Page { path: path.to_owned(), text: fs::read_to_string(root().join(path)).unwrap() }
    }

    pub fn blocks(&self) -> Vec<Block<'_>> {
        let (mut blocks, mut line) = (Vec::new(), 1);
        for (position, part) in self.text.split("```").enumerate() {
            if position % 2 == 1 {
                let (language, text) = part.split_once('\n').unwrap();
                blocks.push(Block { language, text, line });
            }
            line += part.matches('\n').count();
        }
        blocks
    }

    /// All but the blocks.
    pub fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }
}

impl<'a> Block<'a> {
    /// `start` is the language, a new line, and the start of the text.
    pub fn starts_with(&self, start: &str) -> bool {
        format!("{}\n{}", self.language, self.text).starts_with(start)
    }

    /// The name of the function, if the block is in the text form.
    pub fn function(&self) -> Option<&'a str> {
        let first = self.text.lines().find(|line| !line.starts_with('#'))?;
        Some(first.strip_prefix("func ")?.split_once('(')?.0)
    }

    /// The lines of a shell's block, without their comments.
    pub fn commands(&self) -> impl Iterator<Item = &'a str> {
        self.text.lines().map(|line| line.split(" # ").next().unwrap().trim())
    }
}
