//! The table of ops, and its copy in the manual.

use std::collections::BTreeMap;
use std::{env, fs};

use crate::onnx::ops::DOMAINS;

const HEADER: &str = "| Domain | From opset | Ops |\n| --- | --- | --- |\n";

#[test]
fn each_domain_is_sorted_for_the_search() {
    for (domain, rows) in DOMAINS {
        assert!(rows.is_sorted_by(|a, b| a.0 < b.0), "{domain}");
    }
}

/// With `UPDATE_DOCS=1` it rewrites the table instead.
#[test]
fn the_manual_has_the_current_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/onnx.md");
    let page = fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once(HEADER).unwrap();
    let after = &rest[rest.find("\n\n").unwrap() + 1..];
    let current = format!("{before}{HEADER}{}{after}", rows());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, current).unwrap();
    } else {
        assert!(page == current, "the op table in docs/onnx.md is out of date; run this test with UPDATE_DOCS=1");
    }
}

fn rows() -> String {
    let mut text = String::new();
    for (domain, rows) in DOMAINS {
        let mut by_opset: BTreeMap<i64, Vec<&str>> = BTreeMap::new();
        for &(name, since, _) in *rows {
            by_opset.entry(since).or_default().push(name);
        }
        for (since, names) in by_opset {
            let since = if since == 1 { "Any".into() } else { since.to_string() };
            text += &format!("| {domain} | {since} | {} |\n", names.join(", "));
        }
    }
    text
}
