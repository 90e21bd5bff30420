//! Going through a program with something in the place of each value.

use std::ops::Index;

use smallvec::SmallVec;
use tenloom_ops::{Batched, Dual, Symbol, Term};
use tenloom_program::{Instruction, Program, Value};

use super::Builder;
use crate::Result;

/// What stands in the trace for a value of the source.
pub(crate) trait Image<'b>: Copy {
    /// The term that has the value's axes, and the number of axes before those.
    fn term(&mut self) -> Option<(&mut Term<'b>, usize)>;
}

impl<'b> Image<'b> for Term<'b> {
    fn term(&mut self) -> Option<(&mut Term<'b>, usize)> {
        Some((self, 0))
    }
}

impl<'b> Image<'b> for Option<Term<'b>> {
    fn term(&mut self) -> Option<(&mut Term<'b>, usize)> {
        self.as_mut().map(|term| (term, 0))
    }
}

impl<'b> Image<'b> for Dual<'b> {
    fn term(&mut self) -> Option<(&mut Term<'b>, usize)> {
        Some((&mut self.value, 0))
    }
}

impl<'b> Image<'b> for Batched<'b> {
    fn term(&mut self) -> Option<(&mut Term<'b>, usize)> {
        Some((&mut self.term, self.is_batched.into()))
    }
}

/// The image of each value of a program.
pub(crate) struct Images<T>(Vec<Option<T>>);

impl<T: Copy> Images<T> {
    pub(crate) fn of(&self, values: &[Value]) -> Vec<T> {
        values.iter().map(|&value| self[value]).collect()
    }
}

impl<T> Index<Value> for Images<T> {
    type Output = T;

    fn index(&self, value: Value) -> &T {
        self.0[value.index()].as_ref().expect("a value is defined before it is used")
    }
}

impl Builder {
    /// `step` makes the images of an instruction's results from its number and the images of its uses.
    ///
    /// The guards are carried over, and each image's shape is spelled as its value's.
    pub(crate) fn walk<'b, T: Image<'b>>(
        &'b self,
        program: &Program,
        arguments: &[T],
        mut step: impl FnMut(usize, &Instruction, &[T]) -> Result<Vec<T>>,
    ) -> Result<Images<T>> {
        let mut images = Images(vec![None; program.value_count()]);
        let (parameters, own) = (Vec::from_iter(program.arguments()), program.input_symbols());
        self.define(program, &mut images, parameters.into_iter(), arguments, own)?;
        self.renaming.borrow().require(&mut self.trace.borrow_mut(), program.guards())?;
        for (number, instruction) in program.instructions().iter().enumerate() {
            self.move_to(instruction.provenance());
            let uses: SmallVec<[_; 4]> = instruction.uses().map(|value| images[value]).collect();
            let results = step(number, instruction, &uses)?;
            let new = Vec::from_iter(instruction.symbols().iter().map(|new| new.symbol));
            self.define(program, &mut images, instruction.results(), &results, &new)?;
            self.renaming.borrow().require(&mut self.trace.borrow_mut(), instruction.guards())?;
        }
        Ok(images)
    }

    fn define<'b, T: Image<'b>>(
        &'b self,
        program: &Program,
        images: &mut Images<T>,
        values: impl Iterator<Item = Value> + Clone,
        given: &[T],
        new: &[Symbol],
    ) -> Result<()> {
        self.status()?;
        let pairs = || values.clone().zip(given.iter().copied());
        for (value, mut image) in pairs().filter(|_| !new.is_empty()) {
            if let Some((term, leading)) = image.term() {
                let (of, found) = (program.value_type(value)?, term.value_type());
                let is_new = |symbol| new.contains(&symbol);
                self.renaming.borrow_mut().adopt(of, &found.shape()[leading..], &is_new);
            }
        }
        for (value, mut image) in pairs() {
            if let Some((term, leading)) = image.term() {
                let found = term.value_type();
                let (front, own) = found.shape().split_at(leading);
                let respelling = self.renaming.borrow().respelling(program.value_type(value)?, own);
                *term = respelling.map_or(*term, |shape| term.reshape(&[front, &shape].concat()));
                if let Some(label) = program.provenance(value)?.label() {
                    let copy = self.values(&[*term])?[0];
                    self.trace.borrow_mut().set_label(copy, label)?;
                }
            }
            images.0[value.index()] = Some(image);
        }
        self.status()
    }
}
