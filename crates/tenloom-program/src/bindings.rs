//! The tensors that go with a program.

use std::io::{self, Write};
use std::path::Path;

use tenloom_ops::Resolver;
use tenloom_tensor::Tensor;

use crate::sizes::check_input;
use crate::{Error, Program, Result, text};

/// A program's constants and the defaults of its inputs. They are no part of its fingerprint.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    pub(crate) defaults: Vec<Option<Tensor>>,
    pub(crate) constants: Vec<Tensor>,
}

impl Bindings {
    /// Bindings with an optional default for each input, and a tensor for each capture.
    pub fn new(defaults: Vec<Option<Tensor>>, constants: Vec<Tensor>) -> Self {
        Self { defaults, constants }
    }

    /// The default of each input that has one.
    pub fn defaults(&self) -> &[Option<Tensor>] {
        &self.defaults
    }

    /// The tensor for each of the program's [`captures`](Program::captures).
    pub fn constants(&self) -> &[Tensor] {
        &self.constants
    }

    /// The tensors that complete the program's arguments after its first `given` inputs.
    pub fn after(&self, given: usize) -> Result<Vec<&Tensor>> {
        let defaults =
            self.defaults.get(given..).and_then(|rest| rest.iter().map(Option::as_ref).collect());
        let defaults: Vec<_> =
            defaults.ok_or(Error::InputCount { needed: self.defaults.len(), found: given })?;
        Ok(defaults.into_iter().chain(&self.constants).collect())
    }
}

/// A program with bindings that fit it.
#[derive(Clone, Debug)]
pub struct BoundProgram {
    program: Program,
    bindings: Bindings,
}

impl BoundProgram {
    /// Pairs a program with bindings. Inputs past the last default given have none.
    pub fn new(program: Program, mut bindings: Bindings) -> Result<Self> {
        let inputs = program.inputs().len();
        if bindings.defaults.len() > inputs || bindings.constants.len() != program.captures().len()
        {
            let found = bindings.defaults.len().max(inputs) + bindings.constants.len();
            return Err(Error::InputCount { needed: program.arguments().count(), found });
        }
        bindings.defaults.resize(inputs, None);
        let bound = Self { program, bindings };
        for (input, (value, tensor)) in bound.program.arguments().zip(bound.tensors()).enumerate() {
            if let Some(tensor) = tensor {
                let given = (tensor.dtype(), tensor.shape());
                check_input(input, bound.program.0.type_of(value), given)?;
            }
        }
        Ok(bound)
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Its constants and defaults.
    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    /// The tensor, if any, for each of the program's arguments.
    pub(crate) fn tensors(&self) -> impl Iterator<Item = Option<&Tensor>> {
        let Bindings { defaults, constants } = &self.bindings;
        defaults.iter().map(Option::as_ref).chain(constants.iter().map(Some))
    }

    /// The program's text followed by its tensors, which must be on the host.
    pub fn to_text(&self) -> Result<String> {
        text::print_bound(self)
    }

    /// Reads what [`Self::to_text`] wrote.
    pub fn parse(text: &str, resolver: &dyn Resolver) -> Result<Self> {
        let (program, bindings) = text::parse(text, resolver)?;
        Self::new(program, bindings)
    }

    /// Writes [`Self::to_text`] to a file. If that fails, an older file stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, text) = (path.as_ref(), self.to_text()?);
        let write = || {
            let old = std::fs::metadata(path).ok();
            if old.as_ref().is_some_and(|old| !old.is_file()) {
                return std::fs::write(path, &text);
            }
            // A link stays, and its target changes.
            let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
            let folder = path.parent().unwrap_or(Path::new(""));
            let mut file =
                tempfile::Builder::new().make_in(folder, |at| std::fs::File::create_new(at))?;
            file.write_all(text.as_bytes())?;
            old.map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
            file.persist(path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|source| Error::File { path: path.into(), source })
    }

    /// Reads what [`Self::save`] wrote.
    pub fn load(path: impl AsRef<Path>, resolver: &dyn Resolver) -> Result<Self> {
        let path = path.as_ref();
        let invalid = |error| io::Error::new(io::ErrorKind::InvalidData, error);
        let read = || Self::parse(&std::fs::read_to_string(path)?, resolver).map_err(invalid);
        read().map_err(|source| Error::File { path: path.into(), source })
    }
}
