//! Each module imports only from those that `src/lib.rs` declares before it. Test code is exempt.

use std::path::Path;

#[test]
fn modules_import_only_from_earlier_ones() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let library = std::fs::read_to_string(root.join("lib.rs")).unwrap();
    let declared = |line| str::trim_start_matches(line, "pub ").strip_prefix("mod ")?.strip_suffix(';');
    let modules: Vec<&str> = library.lines().filter_map(declared).collect();
    // A re-exported item counts as the module that it comes from.
    let position_of = |name: &str| {
        let exports = library.split("pub use ").skip(1).filter_map(|export| export.split(';').next()?.split_once("::"));
        let mut homes = exports.filter(|(_, items)| words(items).any(|item| item == name)).map(|(home, _)| home);
        let module = if modules.contains(&name) { name } else { homes.next()? };
        modules.iter().position(|&own| own == module)
    };

    let (mut checked, mut violations) = (0, Vec::new());
    for (position, module) in modules.iter().enumerate() {
        let mut pending = vec![root.join(module), root.join(module).with_extension("rs")];
        while let Some(path) = pending.pop() {
            if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "conformance") {
                continue;
            }
            pending.extend(std::fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
            for name in imported_names(&std::fs::read_to_string(&path).unwrap_or_default()) {
                checked += 1;
                if position_of(&name).is_some_and(|imported| imported > position) {
                    violations.push(format!("{} imports crate::{name}", path.display()));
                }
            }
        }
    }
    assert!(checked > modules.len(), "only {checked} imports were found");
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn imports_are_found_in_lists_but_not_in_comments_or_tests() {
    let source =
        "use crate::a::b;\n/// [`crate::c`]\nuse crate::{d::{e, f},\n G};\n#[cfg(test)]\nmod tests { use crate::h; }";
    assert_eq!(imported_names(source), ["a", "d", "G"]);
}

/// The first name of each path that starts at `crate`.
fn imported_names(source: &str) -> Vec<String> {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code: String = product.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        let mut depth = 0;
        for part in path.split_inclusive(['{', '}', ',']) {
            if depth <= 1 {
                names.extend(words(part).next().map(String::from));
            }
            depth += i32::from(part.ends_with('{')) - i32::from(part.ends_with('}'));
            if depth <= 0 || !path.starts_with('{') {
                break;
            }
        }
    }
    names
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}
