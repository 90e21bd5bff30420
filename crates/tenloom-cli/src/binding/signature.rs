//! What is known of the inputs that arrays are bound to.

use tenloom::{BoundProgram, DType, Tensor};

use super::Error;
use crate::argument::FileArgument;

#[derive(Clone, Copy)]
pub(crate) enum Signature<'p> {
    /// Any number of operands, which have no names.
    Einsum,
    Program(&'p BoundProgram, Language),
}

/// What a program was written in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    Tenloom,
    /// It takes the arrays that JAX would.
    StableHlo,
}

/// The N of `arr_N`, as `numpy.savez` names an array that has no name.
pub(super) fn number_of(name: &str) -> Option<usize> {
    name.strip_prefix("arr_")?.parse().ok().filter(|number| name == format!("arr_{number}"))
}

impl<'p> Signature<'p> {
    fn bound(self) -> Option<&'p BoundProgram> {
        if let Self::Program(bound, _) = self { Some(bound) } else { None }
    }

    pub(super) fn count(self) -> Option<usize> {
        Some(self.bound()?.program().inputs().len())
    }

    pub(crate) fn label(self, number: usize) -> Option<&'p str> {
        let program = self.bound()?.program();
        program.provenance(*program.inputs().get(number)?).ok()?.label()
    }

    fn is_stablehlo(self) -> bool {
        matches!(self, Self::Program(_, Language::StableHlo))
    }

    fn dtype(self, number: usize) -> Option<DType> {
        let program = self.bound()?.program();
        Some(program.value_type(*program.inputs().get(number)?).ok()?.dtype())
    }

    pub(super) fn takes_bf16(self) -> bool {
        (0..self.count().unwrap_or(0)).any(|number| self.dtype(number) == Some(DType::BF16))
    }

    /// The dtype that an array has when it reaches an input. By default JAX narrows 64 bits to 32.
    pub(super) fn narrowed(self, number: usize, given: DType) -> DType {
        let narrow = DType::from_kind(given.kind(), given.size() / 2);
        let is_narrowed =
            self.is_stablehlo() && given.real().size() == 8 && narrow == self.dtype(number);
        narrow.filter(|_| is_narrowed).unwrap_or(given)
    }

    /// What to add to an error about an array that has no input.
    pub(super) fn why_missing(self) -> &'static str {
        match self.is_stablehlo() {
            true => {
                "; JAX drops the arguments that a function does not use, so leave those out, or lower with `jax.jit(f, keep_unused=True)`"
            }
            false => "",
        }
    }

    pub(super) fn default(self, number: usize) -> Option<&'p Tensor> {
        self.bound()?.bindings().defaults().get(number)?.as_ref()
    }

    /// The input with this label, unless several have it.
    pub(super) fn labelled(self, name: &str) -> Option<usize> {
        let mut numbers = (0..self.count()?).filter(|&number| self.label(number) == Some(name));
        numbers.next().filter(|_| numbers.next().is_none())
    }

    /// The input that the user means by a label or a number.
    pub(crate) fn find(self, name: &str) -> Result<usize, Error> {
        let number = self.labelled(name).or_else(|| name.parse().ok()).or_else(|| number_of(name));
        number.filter(|&number| self.count().is_none_or(|count| number < count)).ok_or_else(|| {
            let inputs = self.count().map(|count| (0..count).map(|n| self.name(n)).collect());
            Error::NoSuchInput { name: name.into(), inputs, why: self.why_missing() }
        })
    }

    /// A name that [`Self::find`] takes to this input.
    pub(super) fn name(self, number: usize) -> String {
        let label = self.label(number).filter(|label| self.labelled(label) == Some(number));
        label.map_or_else(|| number.to_string(), Into::into)
    }

    /// Whether the input has no label, and could take an array of this type.
    pub(super) fn accepts_unnamed(self, number: usize, dtype: DType, shape: &[usize]) -> bool {
        let program = self.bound().map(BoundProgram::program);
        let of =
            program.and_then(|program| program.value_type(*program.inputs().get(number)?).ok());
        of.filter(|_| self.label(number).is_none()).is_some_and(|of| {
            let fixed = of.shape().iter().map(|extent| extent.as_constant());
            let fits =
                |(needed, &given): (Option<i64>, &usize)| needed.is_none_or(|n| n == given as i64);
            (of.dtype(), of.rank()) == (self.narrowed(number, dtype), shape.len())
                && fixed.zip(shape).all(fits)
        })
    }

    /// The error for `arrays` that cannot be told apart, with an example that gives them to the `free` inputs.
    pub(super) fn unordered(
        self,
        arrays: Vec<FileArgument>,
        free: impl Iterator<Item = usize>,
    ) -> Error {
        let names = arrays.iter().filter_map(|argument| argument.array.clone()).collect();
        let choose = |(argument, number): (FileArgument, usize)| FileArgument {
            input: self.label(number).map(|_| self.name(number)),
            ..argument
        };
        let path = arrays.first().map(|argument| argument.path.clone()).unwrap_or_default();
        let example =
            arrays.into_iter().zip(free).map(choose).take(self.count().unwrap_or(usize::MAX));
        let example = Vec::from_iter(example);
        if example.is_empty() {
            let argument = FileArgument { input: None, path, array: None };
            return Error::Surplus { argument, count: 0, why: self.why_missing() };
        }
        Error::Unordered { path, names, example }
    }

    /// The error for an input that got none of the `given` arrays.
    pub(super) fn missing(
        self,
        number: usize,
        given: usize,
        unused: Option<FileArgument>,
    ) -> Error {
        let input = self.name(number);
        let Some(unused) = unused else {
            return Error::Missing { input, needed: self.count(), given };
        };
        Error::Misnamed { example: FileArgument { input: Some(input.clone()), ..unused }, input }
    }
}
