//! The text form of programs, which docs/programs.md describes.

mod expression;
mod lexer;
mod migration;
mod parser;
mod printer;
mod tensor_data;

use std::fmt;

use tenloom_ops::Resolver;

use crate::{Program, Result};
pub(crate) use parser::parse;
pub(crate) use printer::print_bound;
use printer::{Detail, Printer};

/// The version in the first line. A reader takes its own version and every earlier one.
const VERSION: i64 = 1;

impl Program {
    /// Reads what `Display` wrote. Tensors that follow the program in the text are left out.
    pub fn parse(text: &str, resolver: &dyn Resolver) -> Result<Self> {
        Ok(parse(text, resolver)?.0)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer::new(f, Detail::Everything).program(self)
    }
}

/// Prints only what counts for equality.
pub(crate) struct Structure<'a>(pub &'a Program);

impl fmt::Display for Structure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer::new(f, Detail::Structure).program(self.0)
    }
}
