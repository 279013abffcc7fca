//! The text form: what parses must print as text that parses to the same, and must compile or be refused.
#![no_main]

use fuselift::parse;
use fuselift_fuzz::{accepted, exercise};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(text) = accepted(parse(&String::from_utf8_lossy(bytes))) else { return };
    for graph in text.functions() {
        let printed = graph.to_string();
        let again = parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
        assert!(again.functions() == std::slice::from_ref(graph), "it reads back as another graph:\n{printed}");
        exercise(graph);
    }
});
