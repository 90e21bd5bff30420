//! The names of a function's arguments, which JAX writes as `loc("x")` or `{jax.arg_info = "x"}`.

use super::Cursor;
use crate::error::Outcome;
use crate::syntax::{Attribute, Label};

impl<'t> Cursor<'t> {
    /// Reads `loc(...)`, if that comes next, and gives the name or the alias in it.
    pub(super) fn location(&mut self) -> Outcome<Option<Label<'t>>> {
        if !self.keyword("loc") {
            return Ok(None);
        }
        let mut inside = self.clone();
        self.skip_group()?;
        inside.expect("(")?;
        Ok(match inside.peek() {
            Some('#') => inside.expect("#").and_then(|()| inside.word()).ok().map(Label::Alias),
            // With a line number after it, the string is a file's path.
            Some('"') => Some(Label::Text(inside.string()?)).filter(|_| !inside.eat(":")),
            _ => None,
        })
    }

    /// Reads an argument's attributes, if they come next, and gives the name among them.
    pub(super) fn argument_attributes(&mut self) -> Outcome<Option<&'t str>> {
        if self.peek() != Some('{') {
            return Ok(None);
        }
        // Those of other dialects need not parse.
        let entries = self.clone().list("{", "}", Self::entry).unwrap_or_default();
        self.skip_group()?;
        Ok(entries.into_iter().find_map(|entry| match entry {
            ("jax.arg_info", Attribute::Word(name)) => Some(name),
            _ => None,
        }))
    }
}

/// A string's text. MLIR writes each byte that is not printable ASCII as `\` and two hex digits.
pub(crate) fn unescaped(string: &str) -> String {
    let (mut rest, mut bytes) = (string.as_bytes(), Vec::new());
    let digit = |letter: u8| char::from(letter).to_digit(16).map(|digit| digit as u8);
    loop {
        let (byte, length) = match *rest {
            [] => return String::from_utf8_lossy(&bytes).into(),
            [b'\\', high, low, ..] if let Some((high, low)) = digit(high).zip(digit(low)) => {
                (high << 4 | low, 3)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
