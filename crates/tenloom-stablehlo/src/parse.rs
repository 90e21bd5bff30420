//! From text to operations: MLIR's generic form.

mod attributes;
mod convolution;
mod cursor;
mod dense;
mod labels;
mod pretty;
mod types;

use std::collections::HashMap;

use crate::Problem;
use crate::error::{Failure, Outcome};
use crate::syntax::{Label, Name, Operation, Parameter, Region};
use cursor::Cursor;
pub(crate) use labels::unescaped;

/// The string of each alias that stands for a name, such as `#loc1 = loc("x")`.
pub(crate) type Aliases<'t> = HashMap<&'t str, &'t str>;

/// The top-level operations from byte `start` on, and the aliases among them.
pub(crate) fn operations(text: &str, start: usize) -> Outcome<(Vec<Operation<'_>>, Aliases<'_>)> {
    let (mut cursor, mut operations) = (Cursor::new(text, start), Vec::new());
    let mut aliases = Aliases::new();
    while cursor.peek().is_some() {
        if cursor.eat("#") {
            let alias = cursor.word()?;
            cursor.expect("=")?;
            if let Ok(Some(Label::Text(name))) = cursor.clone().location() {
                aliases.insert(alias, name);
            }
            cursor.attribute()?;
        } else {
            operations.push(cursor.operation()?);
        }
    }
    Ok((operations, aliases))
}

impl<'t> Cursor<'t> {
    fn operation(&mut self) -> Outcome<Operation<'t>> {
        let results = if self.peek() == Some('%') { self.results()? } else { Vec::new() };
        let is_generic = self.peek() == Some('"');
        let at = self.offset();
        let name = if is_generic { self.string() } else { self.word() }
            .map_err(|_| self.expected("an operation"))?;
        let mut operation = Operation { name, at, results, ..Operation::default() };
        let outcome =
            if is_generic { self.generic(&mut operation) } else { self.pretty(&mut operation) };
        outcome.map_err(|failure| match failure.op {
            // An unknown op is reported as such, and not by the syntax error that it causes.
            None if !crate::import::knows(operation.name) => {
                Failure::from(Problem::UnsupportedOp).in_op(name, at)
            }
            _ => failure.in_op(name, at),
        })?;
        self.location().map(|_| operation)
    }

    /// `%a, %b:2 =`
    fn results(&mut self) -> Outcome<Vec<Name<'t>>> {
        let mut results = Vec::new();
        loop {
            let (name, _) = self.name()?;
            let count = if self.eat(":") { self.size()? } else { 1 };
            // Each result has a type further on.
            if results.len().saturating_add(count) > self.remaining() {
                return Err(self.expected("fewer results"));
            }
            results.extend((0..count).map(|position| (name, position)));
            if !self.eat(",") {
                return self.expect("=").map(|()| results);
            }
        }
    }

    /// `(operands) <{properties}> (regions) {attributes} : (types) -> types`
    fn generic(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        operation.operands = self.list("(", ")", Self::name)?;
        if self.eat("<") {
            self.dictionary_into(operation)?;
            self.expect(">")?;
        }
        if self.peek() == Some('(') {
            operation.regions = self.list("(", ")", |cursor| cursor.region(Vec::new()))?;
        }
        self.dictionary_into(operation)?;
        self.expect(":")?;
        let operands = self.types()?;
        self.expect("->")?;
        types::declare(operation, &operands, &self.types()?)
    }

    /// `{ ^bb0(parameters): operations }`. The pretty forms give the parameters beforehand.
    fn region(&mut self, mut parameters: Vec<Parameter<'t>>) -> Outcome<Region<'t>> {
        self.expect("{")?;
        if self.eat("^") {
            self.word()?;
            if self.peek() == Some('(') {
                parameters = self.parameters()?;
            }
            self.expect(":")?;
        }
        let mut operations = Vec::new();
        while !self.eat("}") {
            operations.push(self.nested(Self::operation)?);
        }
        Ok(Region { parameters, operations })
    }

    /// `(%x: type {attributes} loc(...), ...)`
    fn parameters(&mut self) -> Outcome<Vec<Parameter<'t>>> {
        let parameters = self.list("(", ")", |cursor| {
            let name = cursor.name()?;
            cursor.expect(":")?;
            let (of, attribute) = (cursor.any_type()?, cursor.argument_attributes()?);
            Ok(of.parameters(name, attribute.map(Label::Text).or(cursor.location()?)))
        })?;
        Ok(parameters.into_iter().flatten().collect())
    }
}
