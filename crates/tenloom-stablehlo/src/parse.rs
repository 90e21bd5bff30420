//! From text to operations: MLIR's generic form.

mod attributes;
mod cursor;
mod dense;
mod pretty;

use tenloom_ops::ValueType;

use crate::Problem;
use crate::error::{Failure, Outcome};
use crate::syntax::{Name, Operation, Region};
use cursor::Cursor;

/// The top-level operations from byte `start` on.
pub(crate) fn operations(text: &str, start: usize) -> Outcome<Vec<Operation<'_>>> {
    let (mut cursor, mut operations) = (Cursor::new(text, start), Vec::new());
    while cursor.peek().is_some() {
        // An alias, such as `#loc1 = loc("x")`.
        if cursor.eat("#") {
            cursor.word()?;
            cursor.expect("=")?;
            cursor.attribute()?;
        } else {
            operations.push(cursor.operation()?);
        }
    }
    Ok(operations)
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
            // Its own syntax is the least of the matter.
            None if !crate::import::knows(operation.name) => {
                Failure::from(Problem::UnsupportedOp).in_op(name, at)
            }
            _ => failure.in_op(name, at),
        })?;
        self.location().map(|()| operation)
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
        self.types()?;
        self.expect("->")?;
        operation.result_types = self.types()?;
        Ok(())
    }

    /// `{ ^bb0(parameters): operations }`. The pretty forms give the parameters beforehand.
    fn region(&mut self, mut parameters: Vec<(Name<'t>, ValueType)>) -> Outcome<Region<'t>> {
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
    fn parameters(&mut self) -> Outcome<Vec<(Name<'t>, ValueType)>> {
        self.list("(", ")", |cursor| {
            let name = cursor.name()?;
            cursor.expect(":")?;
            Ok((name, cursor.annotated_type()?))
        })
    }

    /// One type, or several in parentheses.
    fn types(&mut self) -> Outcome<Vec<ValueType>> {
        if self.peek() == Some('(') {
            self.list("(", ")", Self::annotated_type)
        } else {
            Ok(vec![self.value_type()?])
        }
    }

    fn annotated_type(&mut self) -> Outcome<ValueType> {
        let value_type = self.value_type()?;
        if self.peek() == Some('{') {
            self.skip_group()?;
        }
        self.location().map(|()| value_type)
    }

    fn location(&mut self) -> Outcome<()> {
        if self.keyword("loc") { self.skip_group() } else { Ok(()) }
    }
}
