//! What runs compiled code. It builds without the compiler.

pub(crate) mod code;
