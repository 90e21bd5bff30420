//! Shapes as arguments, and what functions need of them.

use tenloom_ops::Relation;

use crate::{Dim, Error, ErrorKind, Result};

/// The extents that a function is asked for: an array, slice or `Vec` of numbers or of [`Dim`]s, a
/// tuple that mixes them, or `()` for rank 0.
#[derive(Clone, Debug)]
pub struct Shape(pub(crate) Vec<Dim>);

impl Shape {
    /// The extent of each axis.
    pub fn into_dims(self) -> Vec<Dim> {
        self.0
    }
}

impl<T: Into<Dim>> FromIterator<T> for Shape {
    fn from_iter<I: IntoIterator<Item = T>>(extents: I) -> Self {
        Self(extents.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Dim>, const N: usize> From<[T; N]> for Shape {
    fn from(extents: [T; N]) -> Self {
        Self::from_iter(extents)
    }
}

impl<T: Into<Dim>> From<Vec<T>> for Shape {
    fn from(extents: Vec<T>) -> Self {
        Self::from_iter(extents)
    }
}

impl<T: Into<Dim> + Clone> From<&[T]> for Shape {
    fn from(extents: &[T]) -> Self {
        extents.iter().cloned().collect()
    }
}

impl<T: Into<Dim> + Clone> From<&Vec<T>> for Shape {
    fn from(extents: &Vec<T>) -> Self {
        extents.as_slice().into()
    }
}

macro_rules! from_tuples {
    ($(($($T:ident $extent:ident),*))+) => {$(
        impl<$($T: Into<Dim>),*> From<($($T,)*)> for Shape {
            fn from(($($extent,)*): ($($T,)*)) -> Self {
                Self(vec![$($extent.into()),*])
            }
        }
    )+};
}
from_tuples! {
    () (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e)
    (A a, B b, C c, D d, E e, F f) (A a, B b, C c, D d, E e, F f, G g)
    (A a, B b, C c, D d, E e, F f, G g, H h)
}

/// The error for shapes that lack what `need` says.
pub(crate) fn shape_error(need: &'static str, shapes: &[&[Dim]]) -> Error {
    let shapes = shapes.iter().map(|shape| shape.iter().map(Dim::shown).collect()).collect();
    ErrorKind::Shape { need, shapes }.into()
}

/// A condition on sizes, with the shapes that an error should show.
pub(crate) struct Need<'a>(pub &'static str, pub &'a [&'a [Dim]]);

impl Need<'_> {
    /// For a condition on ranks, which needs no guard.
    pub(crate) fn holds(&self, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { Err(shape_error(self.0, self.1)) }
    }

    pub(crate) fn equal(&self, size: &Dim, other: impl Into<Dim>) -> Result<()> {
        self.holds(size.assume(Relation::Equal, other, self.0)?)
    }

    pub(crate) fn at_least(&self, size: &Dim, other: impl Into<Dim>) -> Result<()> {
        self.holds(size.assume(Relation::AtLeast, other, self.0)?)
    }
}
