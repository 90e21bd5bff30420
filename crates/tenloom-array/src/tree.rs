//! Nested collections of arrays.

use smallvec::SmallVec;
use tenloom_ops::ValueType;

use crate::array::Arrays;
use crate::error::ensure;
use crate::shape::Need;
use crate::{Array, Dim, ErrorKind, Result};

/// What a transformed function takes and returns: an [`Array`], or tuples, arrays, `Vec`s, `Option`s
/// and structs of them, nested at will.
///
/// [`impl_tree!`](crate::impl_tree) implements it for a struct. By hand, pass both calls on to the
/// fields in one order.
pub trait Tree: Sized {
    /// Adds the tree's arrays.
    fn flatten(&self, into: &mut Flattened);

    /// Builds a tree of the structure that was flattened, around other arrays.
    fn rebuild(from: &mut Rebuilder<'_>) -> Result<Self>;
}

/// The arrays of a [`Tree`], and its structure.
#[derive(Debug)]
pub struct Flattened {
    pub(crate) arrays: Arrays,
    pub(crate) structure: Structure,
}

/// The length of each `Vec` and `Option` in a tree, and its [other numbers](Flattened::push_numbers). Its type tells the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Structure(SmallVec<[i64; 2]>);

/// The parts from which a [`Tree`] is built.
#[derive(Debug)]
pub struct Rebuilder<'a> {
    arrays: smallvec::IntoIter<[Array; 4]>,
    numbers: &'a [i64],
}

const MISFIT: &str = "the number of arrays does not fit the function's tree of arguments";

impl Flattened {
    /// Takes a tree apart.
    pub fn of(tree: &impl Tree) -> Self {
        let mut flattened = Self { arrays: Arrays::new(), structure: Structure::default() };
        tree.flatten(&mut flattened);
        flattened
    }

    /// Adds numbers to the structure, for [`Rebuilder::numbers`] to read. They are never traced: trees must have the same
    /// to correspond, and `jit` traces again for others.
    pub fn push_numbers(&mut self, numbers: &[i64]) {
        self.push_length(numbers.len());
        self.structure.0.extend_from_slice(numbers);
    }

    fn push_length(&mut self, length: usize) {
        self.structure.0.push(length as i64);
    }

    /// The tree's arrays, in order.
    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// A tree of the same structure, around other arrays.
    pub fn rebuild<T: Tree>(&self, arrays: Vec<Array>) -> Result<T> {
        self.structure.rebuild(arrays)
    }

    /// The same structure around other arrays.
    pub(crate) fn with(&self, arrays: impl Into<Arrays>) -> Self {
        Self { arrays: arrays.into(), structure: self.structure.clone() }
    }

    pub(crate) fn into_tree<T: Tree>(self) -> Result<T> {
        self.structure.rebuild(self.arrays)
    }

    /// Requires the structure, dtypes and shapes of `values`, and gives the arrays with their shapes spelled
    /// the same. `what` names the pair in an error.
    pub fn fitted_to(&self, values: &Self, what: &'static str) -> Result<Vec<Array>> {
        self.check_alike(values, what)?;
        let fit = |(array, value): (&Array, &Array)| {
            let (own, needed) = (array.dims(), value.dims());
            let need =
                Need("corresponding arrays of two trees must have one shape", &[&own, &needed]);
            own.iter().zip(&needed).try_for_each(|(own, needed)| need.equal(own, needed))?;
            array.reshaped(&needed)
        };
        self.arrays.iter().zip(&values.arrays).map(fit).collect()
    }

    /// Requires the same structure, dtypes and ranks. `what` names the pair.
    pub(crate) fn check_alike(&self, other: &Self, what: &'static str) -> Result<()> {
        let outline = |array: &Array| (array.dtype(), array.rank());
        if self.arrays.iter().map(outline).eq(other.arrays.iter().map(outline)) {
            let is_same = self.structure == other.structure;
            return if is_same { Ok(()) } else { Err(ErrorKind::Structures { what }.into()) };
        }
        let shown =
            |array: &Array| ValueType::new(array.dtype(), array.dims().iter().map(Dim::shown));
        let trees = [self, other].map(|tree| tree.arrays.iter().map(shown).collect());
        Err(ErrorKind::Trees { what, trees }.into())
    }
}

impl Structure {
    pub(crate) fn to_array(&self) -> Result<Array> {
        Array::from_vec([self.0.len()], self.0.to_vec())
    }

    pub(crate) fn from_array(numbers: &Array) -> Result<Self> {
        Ok(Self(numbers.to_vec()?.into()))
    }

    /// Where the structure gives no length, a `Vec` or an `Option` takes as many arrays as it can.
    pub(crate) fn rebuild<T: Tree>(&self, arrays: impl Into<Arrays>) -> Result<T> {
        let mut parts = Rebuilder { arrays: arrays.into().into_iter(), numbers: &self.0 };
        let tree = T::rebuild(&mut parts)?;
        ensure(parts.arrays.len() == 0, MISFIT).map(|()| tree)
    }
}

impl<'a> Rebuilder<'a> {
    /// The numbers that [`Flattened::push_numbers`] added at this place.
    pub fn numbers(&mut self) -> Result<&'a [i64]> {
        const UNKNOWN: &str = "the arrays alone do not tell this tree's structure; trace it with `jit` and an example";
        let numbers = self.length().and_then(|length| self.numbers.split_off(..length));
        Ok(numbers.ok_or(ErrorKind::Argument(UNKNOWN))?)
    }

    fn length(&mut self) -> Option<usize> {
        self.numbers.split_off_first().map(|&length| length as usize)
    }

    fn items<T: Tree>(&mut self, most: usize) -> Result<Vec<T>> {
        if let Some(length) = self.length() {
            return (0..length).map(|_| T::rebuild(self)).collect();
        }
        let (mut items, most) = (Vec::new(), most.min(self.arrays.len()));
        while items.len() < most && self.arrays.len() > 0 {
            items.push(T::rebuild(self)?);
        }
        Ok(items)
    }
}

impl Tree for Array {
    #[inline]
    fn flatten(&self, into: &mut Flattened) {
        into.arrays.push(self.clone());
    }

    #[inline]
    fn rebuild(from: &mut Rebuilder<'_>) -> Result<Self> {
        Ok(from.arrays.next().ok_or(ErrorKind::Argument(MISFIT))?)
    }
}

impl<T: Tree> Tree for Vec<T> {
    fn flatten(&self, into: &mut Flattened) {
        into.push_length(self.len());
        self.iter().for_each(|item| item.flatten(into));
    }

    fn rebuild(from: &mut Rebuilder<'_>) -> Result<Self> {
        from.items(usize::MAX)
    }
}

impl<T: Tree> Tree for Option<T> {
    fn flatten(&self, into: &mut Flattened) {
        into.push_length(self.iter().len());
        self.iter().for_each(|item| item.flatten(into));
    }

    fn rebuild(from: &mut Rebuilder<'_>) -> Result<Self> {
        Ok(from.items(1)?.pop())
    }
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    fn flatten(&self, into: &mut Flattened) {
        self.iter().for_each(|item| item.flatten(into));
    }

    fn rebuild(from: &mut Rebuilder<'_>) -> Result<Self> {
        let items = (0..N).map(|_| T::rebuild(from)).collect::<Result<SmallVec<[_; N]>>>()?;
        Ok(items.into_inner().map_err(|_| ErrorKind::Argument(MISFIT))?)
    }
}

impl Tree for () {
    fn flatten(&self, _: &mut Flattened) {}

    fn rebuild(_: &mut Rebuilder<'_>) -> Result<Self> {
        Ok(())
    }
}

macro_rules! tuples {
    ($(($($T:ident $field:tt),+))+) => {$(
        impl<$($T: Tree),+> Tree for ($($T,)+) {
            fn flatten(&self, into: &mut Flattened) {
                $(self.$field.flatten(into);)+
            }

            fn rebuild(from: &mut Rebuilder<'_>) -> Result<Self> {
                Ok(($($T::rebuild(from)?,)+))
            }
        }
    )+};
}
tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// Implements [`Tree`] for a struct whose fields are all trees. Name a generic one as `Pair<T: Tree>`.
///
/// ```
/// use tenloom_array::{Array, impl_tree, jit};
///
/// struct Layer {
///     weights: Array,
///     bias: Option<Array>,
/// }
/// impl_tree!(Layer { weights, bias });
///
/// let halve = jit(|layer: Layer| Ok(Layer { weights: layer.weights / 2, ..layer }));
/// let layer = halve.call(Layer { weights: Array::ones([2])?, bias: None })?;
/// assert_eq!(layer.weights.to_vec::<f64>()?, [0.5, 0.5]);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[macro_export]
macro_rules! impl_tree {
    ($Struct:ident<$($T:ident: Tree),+> { $($field:tt),+ $(,)? }) => {
        $crate::impl_tree!(@generic [$($T),+] $Struct<$($T),+> { $($field),+ });
    };
    (@generic [$($T:ident),*] $Struct:ty { $($field:tt),+ }) => {
        impl<$($T: $crate::Tree),*> $crate::Tree for $Struct {
            fn flatten(&self, into: &mut $crate::Flattened) {
                $($crate::Tree::flatten(&self.$field, into);)+
            }

            fn rebuild(from: &mut $crate::Rebuilder<'_>) -> $crate::Result<Self> {
                ::std::result::Result::Ok(Self { $($field: $crate::Tree::rebuild(from)?),+ })
            }
        }
    };
    ($Struct:ty { $($field:tt),+ $(,)? }) => {
        $crate::impl_tree!(@generic [] $Struct { $($field),+ });
    };
}
