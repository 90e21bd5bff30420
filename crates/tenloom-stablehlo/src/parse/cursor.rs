//! The words and numbers of the text. What is a token depends on where it stands, as in
//! `2x3xf32`, so there is no separate lexer.

use crate::error::{Failure, Outcome};
use crate::syntax::Name;
use crate::{MAX_NESTING, Problem};

/// The elements of a constant are not read as a list, and have no limit.
const LONGEST_LIST: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Cursor<'t> {
    rest: &'t str,
    end: usize,
    depth: usize,
    /// How many attributes the outermost open one holds so far, itself included.
    parts: Option<usize>,
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_.$".contains(letter)
}

impl<'t> Cursor<'t> {
    pub(super) fn new(text: &'t str, start: usize) -> Self {
        let rest = text[start..].trim_start_matches('\u{feff}');
        Self { rest, end: text.len(), depth: 0, parts: None }
    }

    pub(super) fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    pub(super) fn remaining(&self) -> usize {
        self.rest.len()
    }

    /// The next character that is not space or comment.
    pub(super) fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with("//") {
            let line_end = self.rest.find(['\n', '\r']).unwrap_or(self.rest.len());
            self.rest = self.rest[line_end..].trim_start();
        }
        self.rest.chars().next()
    }

    pub(super) fn eat(&mut self, symbol: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn expect(&mut self, symbol: &str) -> Outcome<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub(super) fn keyword(&mut self, keyword: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(keyword).is_some_and(|rest| !rest.starts_with(is_in_word))
            && self.eat(keyword)
    }

    pub(super) fn expected(&self, what: &str) -> Failure {
        Failure::from(Problem::Expected(what.into())).at(self.offset())
    }

    fn take_while(&mut self, what: &str, mut test: impl FnMut(char) -> bool) -> Outcome<&'t str> {
        let length = self.rest.find(|letter| !test(letter)).unwrap_or(self.rest.len());
        if length == 0 {
            return Err(self.expected(what));
        }
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        Ok(taken)
    }

    pub(super) fn word(&mut self) -> Outcome<&'t str> {
        self.peek();
        self.take_while("a name", is_in_word)
    }

    /// The text of a number, or `true` or `false`.
    pub(super) fn literal(&mut self) -> Outcome<&'t str> {
        self.peek();
        self.take_while("a number", |letter| is_in_word(letter) || "+-".contains(letter))
    }

    pub(super) fn size(&mut self) -> Outcome<usize> {
        self.peek();
        let digits = self.take_while("a size", |letter| letter.is_ascii_digit())?;
        let size = digits.parse::<isize>().map_err(|_| self.expected("a smaller size"))?;
        Ok(size.unsigned_abs())
    }

    /// What stands between quotes, with its escapes left as they are.
    pub(super) fn string(&mut self) -> Outcome<&'t str> {
        self.expect("\"")?;
        let mut is_escaped = false;
        let text = self.take_while("", |letter| {
            let goes_on = is_escaped || letter != '"';
            is_escaped = !is_escaped && letter == '\\';
            goes_on
        });
        self.expect("\"").map(|()| text.unwrap_or_default())
    }

    /// `%name` or `%name#1`
    pub(super) fn name(&mut self) -> Outcome<Name<'t>> {
        self.expect("%")?;
        let name =
            self.take_while("a value's name", |letter| is_in_word(letter) || letter == '-')?;
        Ok((name, if self.rest.starts_with('#') && self.eat("#") { self.size()? } else { 0 }))
    }

    /// `@name` or `@"name"`
    pub(super) fn symbol(&mut self) -> Outcome<&'t str> {
        self.expect("@")?;
        if self.peek() == Some('"') { self.string() } else { self.word() }
    }

    pub(super) fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        self.expect(open)?;
        self.items(close, item)
    }

    pub(super) fn items<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            self.check_room_after(items.len())?;
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn check_room_after(&self, items: usize) -> Outcome<()> {
        if items < LONGEST_LIST {
            return Ok(());
        }
        Err(self.expected(&format!("at most {LONGEST_LIST} items")))
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth > MAX_NESTING {
            return Err(Failure::from(Problem::TooDeep).at(self.offset()));
        }
        self.depth += 1;
        let outcome = parse(self);
        self.depth -= 1;
        outcome
    }

    /// Reads an attribute, which counts as an item of any around it.
    pub(super) fn counted<T>(&mut self, parse: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let before = self.parts;
        self.check_room_after(before.unwrap_or(0))?;
        self.parts = Some(before.unwrap_or(0) + 1);
        let outcome = self.nested(parse);
        self.parts = before.and(self.parts);
        outcome
    }

    /// Goes past the bracket that comes next, and all up to its partner.
    pub(super) fn skip_group(&mut self) -> Outcome<()> {
        let mut open = 0_usize;
        loop {
            let length = match self.peek() {
                Some('(' | '[' | '{' | '<') => {
                    open += 1;
                    1
                }
                _ if open == 0 => return Err(self.expected("a bracket")),
                Some(')' | ']' | '}' | '>') => {
                    open -= 1;
                    1
                }
                Some('"') => self.string().map(|_| 0)?,
                Some(_) if self.rest.starts_with("->") => 2,
                Some(letter) => letter.len_utf8(),
                None => return Err(self.expected("a closing bracket")),
            };
            self.rest = &self.rest[length..];
            if open == 0 {
                return Ok(());
            }
        }
    }

    /// The text that `parse` goes past.
    pub(super) fn text_of(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Outcome<()>,
    ) -> Outcome<&'t str> {
        let start = self.rest;
        parse(self).map(|()| start[..start.len() - self.rest.len()].trim())
    }
}
