//! The files, targets, options and sections that the pages name exist, also in commands that are too slow to run.

use std::path::{Path, PathBuf};

use crate::pages::{Page, pages, root, source_of};
use crate::samples::options;

const FOLDERS: &[&str] = &["benches/", "bindings/", "docs/", "examples/", "fuzz/", "ir/", "scripts/", "src/", "tests/"];

#[test]
fn commands_and_paths_name_what_exists() {
    let mut failures = Vec::new();
    for page in pages() {
        let (blocks, prose) = (page.blocks(), page.prose());
        let commands = blocks.iter().filter(|block| block.language == "sh").flat_map(|block| block.commands());
        for command in commands.chain(prose.split('`').skip(1).step_by(2)) {
            for part in command.split(['&', '|', ';']) {
                failures.extend(missing_from(part).iter().map(|name| format!("{}: {name} in `{command}`", page.path)));
            }
        }
    }
    assert!(failures.is_empty(), "these do not exist:\n{}", failures.join("\n"));
}

fn missing_from(command: &str) -> Vec<&str> {
    let words = Vec::from_iter(command.split_whitespace());
    let mut missing = Vec::new();
    for (position, &word) in words.iter().enumerate() {
        let path = word.trim_start_matches(['.', '/']);
        if FOLDERS.iter().any(|folder| path.starts_with(folder)) && !root().join(path).exists() {
            missing.push(word);
        }
        let is_run =
            words.len() > 1 && (word.ends_with(".py") || word.ends_with(".mjs") || word.starts_with("scripts/"));
        if is_run {
            let script = source_of(&root().join(if word.contains('/') { "" } else { "benches/peers" }).join(word));
            missing.extend(script.is_empty().then_some(word));
            let given = words[position + 1..].iter().flat_map(|word| options(word));
            missing.extend(given.filter(|&option| !options(&script).any(|own| own == option)));
        }
    }
    if words.contains(&"cargo") {
        missing.extend(missing_from_cargo(&words));
    }
    missing
}

fn missing_from_cargo<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let packages = ["", "ir", "bindings/c", "bindings/candle", "bindings/js/compiler"].map(|path| root().join(path));
    let manifests = String::from_iter(packages.iter().map(|package| source_of(&package.join("Cargo.toml"))));
    let target = |folder: &str, name: &str| -> String {
        let paths = packages.iter().map(|package| package.join(folder).join(name));
        paths.flat_map(|path| [source_of(&path), source_of(&path.with_extension("rs"))]).collect()
    };
    let is_filtered = |tests: String, filter: Option<&&str>| {
        let filter = filter.filter(|filter| !filter.starts_with('-'));
        !tests.is_empty() && filter.is_none_or(|filter| filter.split("::").all(|part| tests.contains(part)))
    };
    let exists = |position: usize| match words[position..] {
        ["--example", name, ..] => !target("examples", name).is_empty(),
        ["--bench", name, ..] => !target("benches", name).is_empty(),
        ["--test", name, ref rest @ ..] => is_filtered(target("tests", name), rest.first()),
        ["--lib", ref rest @ ..] => is_filtered(source_of(&root().join("src")), rest.first()),
        ["-p" | "--package", name, ..] => manifests.contains(&format!("\nname = \"{name}\"")),
        ["--profile", name, ..] => manifests.contains(&format!("[profile.{name}]")),
        ["--features", name, ..] => manifests.contains(&format!("\n{name} = [")),
        _ => true,
    };
    (0..words.len()).filter(|&position| !exists(position)).map(|position| words[position]).collect()
}

#[test]
fn links_lead_to_files_and_sections() {
    let mut failures = Vec::new();
    for page in pages() {
        let without_code = String::from_iter(page.prose().split('`').step_by(2));
        for rest in without_code.split("](").skip(1).filter(|rest| !rest.starts_with("https://")) {
            let link = rest.split_once(')').unwrap().0;
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let own = PathBuf::from(&page.path);
            let path = if file.is_empty() { own } else { own.with_file_name(file) };
            if !root().join(&path).exists() || !section.is_empty() && !has_section(&path, section) {
                failures.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert!(failures.is_empty(), "these lead nowhere:\n{}", failures.join("\n"));
}

/// As GitHub names them.
fn has_section(page: &Path, section: &str) -> bool {
    let prose = Page::read(page.to_str().unwrap()).prose().to_lowercase();
    let mut headings = prose.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter);
    headings.any(|(_, heading)| heading.replace(' ', "-").replace(is_dropped, "") == section)
}
