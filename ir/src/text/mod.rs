//! The text form, which `docs/text-form.md` describes, and Graphviz output.
//!
//! The parser keeps no syntax tree: it calls the builder as it reads, so only brackets make it recurse.

mod call;
mod cursor;
mod dot;
mod expression;
mod flow;
mod function;
mod functions;
mod lexer;
mod literal;
mod names;
mod print;
mod print_flow;
mod size;
mod suggest;

use crate::{Module, Result};
use cursor::Cursor;
use lexer::Kind;
pub(crate) use suggest::unknown;

/// Reads a module in the text form. An error shows its line, with a caret.
///
/// ```
/// let module = fuselift_ir::parse("func twice(x: f32[n]) -> (y) { y = 2 * x }")?;
/// assert_eq!(module.functions()[0].signature().name, "twice");
/// # Ok::<(), fuselift_ir::Error>(())
/// ```
pub fn parse(text: &str) -> Result<Module> {
    let mut cursor = Cursor::new(text)?;
    let mut module = Module::new();
    cursor.skip_line_ends();
    loop {
        cursor.expect("func")?;
        let name = cursor.peek();
        let function = function::parse_function(&mut cursor)?;
        module.add(function).map_err(|error| cursor.locate(name, error))?;
        cursor.skip_line_ends();
        if cursor.peek().kind == Kind::End {
            return Ok(module);
        }
    }
}
