//! The C API. Its comments become those of include/fuselift.h.
//!
//! Every exported function has the same contract, which the header states: each pointer is NULL or
//! leads to what its type says, as many as its count says, and each handle is not yet released.

// That contract is the one reason for each unsafe operation in an exported function.
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

mod arguments;
mod status;

mod dtype;
mod instance;

mod buffer;
mod compile;
mod function;
mod module;

#[cfg(test)]
mod tests {
    use std::{env, fs};

    #[test]
    fn the_header_is_current() {
        let (folder, mut generated) = (env!("CARGO_MANIFEST_DIR"), Vec::new());
        let config = cbindgen::Config::from_root_or_default(folder);
        let builder = cbindgen::Builder::new().with_config(config).with_src(format!("{folder}/src/lib.rs"));
        builder.generate().unwrap().write(&mut generated);
        let path = format!("{folder}/include/fuselift.h");
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        assert!(fs::read(&path).unwrap() == generated, "run this test with UPDATE_DOCS=1 to write {path} again");
    }
}
