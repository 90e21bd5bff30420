//! The functions of a text.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tenloom_program::BoundProgram;

use crate::error::{Failure, Outcome};
use crate::parse::{Aliases, unescaped};
use crate::syntax::{Attribute, Label, Operation, Parameter};
use crate::{Error, Problem, Result, import as importer, parse};

/// Reads the function `@main` of a text or, if there is none, the only one that no other calls.
pub fn import(text: &str) -> Result<BoundProgram> {
    let module = Module::parse(text)?;
    match module.entry_points()[..] {
        [only] if module.function("main").is_none() => module.import(only),
        _ => module.import("main"),
    }
}

/// Parsed StableHLO, in the pretty form, the generic form or a mix.
#[derive(Debug)]
pub struct Module<'t> {
    /// The whole text, of which the module may be a part.
    pub(crate) text: &'t str,
    functions: Vec<(&'t str, Operation<'t>)>,
    positions: HashMap<&'t str, usize>,
    aliases: Aliases<'t>,
}

impl<'t> Module<'t> {
    /// Parses a text.
    pub fn parse(text: &'t str) -> Result<Self> {
        Self::parse_part(text, 0..text.len())
    }

    /// Parses each part of a text that `// -----` lines divide, as they do in StableHLO's tests.
    pub fn parse_parts(text: &'t str) -> impl Iterator<Item = Result<Self>> {
        let ends = text.match_indices("\n// -----").map(|(end, _)| end).chain([text.len()]);
        ends.scan(0, |start, end| Some(Self::parse_part(text, std::mem::replace(start, end)..end)))
    }

    fn parse_part(text: &'t str, part: Range<usize>) -> Result<Self> {
        let located = |failure: Failure| failure.located(text);
        let (operations, aliases) =
            parse::operations(&text[..part.end], part.start).map_err(located)?;
        let mut module = Self { text, functions: Vec::new(), positions: HashMap::new(), aliases };
        module.collect(operations).map_err(located)?;
        Ok(module)
    }

    fn collect(&mut self, operations: Vec<Operation<'t>>) -> Outcome<()> {
        for operation in operations {
            let (kind, at) = (operation.name, operation.at);
            let here = |failure: Failure| failure.in_op(kind, at);
            let invalid = |why| Err(here(Problem::Invalid(why).into()));
            match kind {
                "builtin.module" => operation
                    .regions
                    .into_iter()
                    .try_for_each(|region| self.collect(region.operations))?,
                "func.func" => {
                    let name = operation.word("sym_name").map_err(here)?;
                    if self.positions.insert(name, self.functions.len()).is_some() {
                        return invalid("another function has this name");
                    }
                    self.functions.push((name, operation));
                }
                // A device mesh means nothing on one device.
                "sdy.mesh" => {}
                _ => return invalid("only functions may stand in a module"),
            }
        }
        Ok(())
    }

    /// The names of the functions that no other calls, in the order of the text.
    pub fn entry_points(&self) -> Vec<&'t str> {
        let mut called = HashSet::new();
        for (name, function) in &self.functions {
            let is_other = |callee: &&str| callee != name;
            function.walk(&mut |operation| called.extend(operation.callee().filter(is_other)));
        }
        self.functions.iter().map(|&(name, _)| name).filter(|name| !called.contains(name)).collect()
    }

    /// A function as a program, with its calls inlined. Its `check.*` ops become `check`s, and the
    /// names that JAX gives its arguments become the inputs' labels.
    pub fn import(&self, function: &str) -> Result<BoundProgram> {
        let function = self.function(function).ok_or_else(|| Error::NoFunction(function.into()))?;
        importer::function(self, function)
            .map_err(|failure| failure.at(function.at).located(self.text))
    }

    /// The name of a function's argument. The generic form lists its attributes with the function's.
    pub(crate) fn label(
        &self,
        function: &Operation<'_>,
        position: usize,
        parameter: &Parameter<'_>,
    ) -> Option<String> {
        let listed = match function.attribute("arg_attrs") {
            Some(Attribute::List(labels)) => labels.get(position),
            _ => None,
        };
        let name = match (listed, parameter.label) {
            (Some(&Attribute::Word(name)), _) | (_, Some(Label::Text(name))) => name,
            (_, Some(Label::Alias(alias))) => self.aliases.get(alias)?,
            _ => return None,
        };
        Some(unescaped(name)).filter(|name| !name.is_empty())
    }

    pub(crate) fn function(&self, name: &str) -> Option<&Operation<'t>> {
        self.positions.get(name).map(|&position| &self.functions[position].1)
    }
}
