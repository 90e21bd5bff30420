//! A tree of arrays as one vector, on which the solvers work.

use std::marker::PhantomData;

use tenloom_array::{Array, Dim, Flattened, Result, Tree, as_caller, concatenate, s};
use tenloom_tensor::{DType, Kind};

use crate::vectors::ensure;

/// The trees that have the structure, dtypes and shapes of an example.
pub(crate) struct Space<T> {
    example: Flattened,
    /// That of the vectors. If it is real, a complex array takes two stretches of them.
    dtype: DType,
    /// Whether an array of a narrower dtype than the example's is converted.
    widens: bool,
    trees: PhantomData<fn(T) -> T>,
}

fn is_complex(dtype: DType) -> bool {
    dtype.kind() == Kind::Complex
}

/// The dtype that solvers compute in for these arrays.
fn common_dtype<'a>(arrays: impl Iterator<Item = &'a Array> + Clone) -> Result<DType> {
    ensure(arrays.clone().next().is_some(), "there must be an array to solve for")?;
    let is_double =
        arrays.clone().any(|x| x.dtype().real() == DType::F64 || !x.dtype().is_inexact());
    Ok(match (arrays.clone().any(|x| is_complex(x.dtype())), is_double) {
        (false, false) => DType::F32,
        (false, true) => DType::F64,
        (true, false) => DType::Complex32,
        (true, true) => DType::Complex64,
    })
}

impl<T: Tree> Space<T> {
    /// For any function. Its vectors are real, and each array keeps its dtype.
    pub(crate) fn real(example: &T) -> Result<Self> {
        let example = Flattened::of(example);
        let need = "each array that is solved for must be float or complex; capture the others";
        ensure(example.arrays().iter().all(|x| x.dtype().is_inexact()), need)?;
        let dtype = common_dtype(example.arrays().iter())?.real();
        Ok(Self { example, dtype, widens: false, trees: PhantomData })
    }

    /// For a linear function. All arrays get one dtype, which also holds those of `other`.
    pub(crate) fn linear(example: &T, other: &impl Tree) -> Result<Self> {
        let (example, other) = (Flattened::of(example), Flattened::of(other));
        common_dtype(example.arrays().iter())?;
        let dtype = common_dtype(example.arrays().iter().chain(other.arrays()))?;
        let zeros = example.arrays().iter().map(|x| Array::full(x.dims(), false)?.astype(dtype));
        let example = Flattened::of(&example.rebuild::<T>(zeros.collect::<Result<_>>()?)?);
        Ok(Self { example, dtype, widens: true, trees: PhantomData })
    }

    /// For a linear function from the space to itself. A complex one makes a real example complex, so it is called once.
    /// Also gives that image of the example.
    pub(crate) fn of_operator(operator: &dyn Fn(T) -> Result<T>, example: &T) -> Result<(Self, T)> {
        let own = Self::linear(example, &())?;
        let argument = own.unpack(&own.pack(example)?)?;
        let image = as_caller(|| operator(argument))?;
        Ok((Self::linear(example, &image)?, image))
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    /// The same trees as real vectors that are as precise as an array too.
    pub(crate) fn with_precision_of(self, x: &Array) -> Self {
        if x.dtype() == DType::F64 { Self { dtype: DType::F64, ..self } } else { self }
    }

    fn is_split(&self, x: &Array) -> bool {
        is_complex(x.dtype()) && !is_complex(self.dtype)
    }

    pub(crate) fn pack(&self, tree: &T) -> Result<Array> {
        let mut given = Flattened::of(tree);
        if self.widens {
            let widened = |x: &Array| match is_complex(x.dtype()) && !is_complex(self.dtype) {
                true => Ok(x.clone()),
                false => x.astype(self.dtype),
            };
            let arrays = given.arrays().iter().map(widened).collect::<Result<_>>()?;
            given = Flattened::of(&given.rebuild::<T>(arrays)?);
        }
        let mut pieces = Vec::new();
        for x in given.fitted_to(&self.example, "the function's result and the unknown")? {
            let parts = if self.is_split(&x) { vec![x.real()?, x.imag()?] } else { vec![x] };
            for part in parts {
                pieces.push(part.ravel()?.astype(self.dtype)?);
            }
        }
        if pieces.len() == 1 { Ok(pieces.remove(0)) } else { concatenate(pieces, 0) }
    }

    /// Any axes before a vector's last lead each array of the tree.
    pub(crate) fn unpack(&self, vectors: &Array) -> Result<T> {
        let (mut start, mut arrays) = (Dim::from(0), Vec::new());
        for like in self.example.arrays() {
            let mut next = || {
                let end = &start + like.size();
                let piece = vectors.slice(s![..., &start..&end])?;
                start = end;
                piece.reshape([&vectors.dims()[..vectors.rank() - 1], &like.dims()].concat())
            };
            let x = if self.is_split(like) { next()?.complex(next()?)? } else { next()? };
            arrays.push(if self.widens { x } else { x.astype(like.dtype())? });
        }
        self.example.rebuild(arrays)
    }

    /// A function of the user's, as one of vectors.
    pub(crate) fn map<'a>(
        &'a self,
        function: &'a dyn Fn(T) -> Result<T>,
    ) -> impl Fn(Array) -> Result<Array> + 'a {
        move |x| {
            let argument = self.unpack(&x)?;
            self.pack(&as_caller(|| function(argument))?)?.reshape(x.dims())
        }
    }
}
