//! A cursor over program text. White space and `#` comments may stand between any two tokens.

use std::fmt::Display;

use crate::{Error, Result};

const LONGEST_LIST: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    text: &'a str,
    /// Always starts at a token, or is empty.
    rest: &'a str,
    /// The number of items in the outermost open list and in the lists within it.
    items: Option<usize>,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut lexer = Self { text, rest: text, items: None };
        lexer.advance(0);
        lexer
    }

    /// An error at the next token.
    pub(super) fn error(&self, message: impl Display) -> Error {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error::Parse { line, column, message: message.to_string() }
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        match self.rest.split_whitespace().next() {
            Some(found) => self.error(format_args!("expected {what}, found '{found:.20}'")),
            None => self.error(format_args!("expected {what}, but the text ends")),
        }
    }

    pub(super) fn bytes_since(&self, earlier: &Self) -> usize {
        earlier.rest.len() - self.rest.len()
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    /// Whether the next token is this punctuation or this whole word.
    pub(super) fn sees(&self, token: &str) -> bool {
        let ends_here =
            |after: &str| !(token.ends_with(is_word_part) && after.starts_with(is_word_part));
        self.rest.strip_prefix(token).is_some_and(ends_here)
    }

    pub(super) fn accept(&mut self, token: &str) -> bool {
        let is_there = self.sees(token);
        if is_there {
            self.advance(token.len());
        }
        is_there
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    pub(super) fn word<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        self.try_word(read).ok_or_else(|| self.expected(what))
    }

    /// Takes the next word if `read` makes something of it.
    pub(super) fn try_word<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let mut length = self.rest.find(|c| !is_word_part(c)).unwrap_or(self.rest.len());
        if self.rest.starts_with("complex<") {
            length = self.rest.find('>').map_or(length, |end| end + 1);
        }
        let found = Some(&self.rest[..length]).filter(|word| !word.is_empty()).and_then(read);
        found.inspect(|_| self.advance(length))
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let mut rest = self.rest.strip_prefix('"').ok_or_else(|| self.expected("a string"))?;
        let mut string = String::new();
        loop {
            let special =
                rest.find(['"', '\\']).ok_or_else(|| self.error("the string never ends"))?;
            string += &rest[..special];
            rest = &rest[special..];
            let (escaped, length) = match rest.as_bytes() {
                [b'"', ..] => break,
                [_, c @ (b'"' | b'\\'), ..] => (Some(*c), 2),
                [_, b'x', ..] => {
                    (rest.get(2..4).and_then(|hex| u8::from_str_radix(hex, 16).ok()), 4)
                }
                _ => (None, 0),
            };
            let escaped = escaped.ok_or_else(|| self.error("the string has an unknown escape"))?;
            string.push(escaped.into());
            rest = &rest[length..];
        }
        self.advance(self.rest.len() - rest.len() + 1);
        Ok(string)
    }

    /// Reads items with commas between them, up to and including `close`.
    pub(super) fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut items, is_outermost) = (Vec::new(), self.items.is_none());
        while !self.accept(close) {
            if !items.is_empty() && !self.accept(",") {
                return Err(self.expected(&format!("',' or '{close}'")));
            }
            let count = self.items.unwrap_or(0);
            self.check_room_after(count)?;
            self.items = Some(count + 1);
            items.push(item(self)?);
        }
        if is_outermost {
            self.items = None;
        }
        Ok(items)
    }

    pub(super) fn check_room_after(&self, items: usize) -> Result<()> {
        if items < LONGEST_LIST {
            return Ok(());
        }
        Err(self.error(format_args!("a list or a sum has more than {LONGEST_LIST} items")))
    }

    fn advance(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
        }
    }
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}
