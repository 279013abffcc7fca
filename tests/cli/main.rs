//! The `fuselift` program, run as a user runs it.

mod arguments;
mod check;
mod compile;
mod inputs;
mod models;
mod outputs;
mod reports;
mod support;
mod terminal;
