//! Values from the fuzzer's bytes. Most are plausible, so that work gets past its checks, and some are extreme.

use arbitrary::Unstructured;
use tenloom::kernels::{Fold, Transform};
use tenloom::tensor::{Layout, Primitive, Scalar, dispatch};
use tenloom::{Complex64, DType, Tensor};

use crate::Outcome;

/// The most elements of a tensor that is allocated, and the most indices of work that is run.
pub(crate) const MOST_ELEMENTS: usize = 1 << 18;

pub(crate) struct Draw<'a>(pub Unstructured<'a>);

impl Draw<'_> {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0.choose_index(bound).unwrap_or(0)
    }

    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub(crate) fn list<T>(&mut self, bound: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(bound)).map(|_| item(self)).collect()
    }

    pub(crate) fn size(&mut self) -> usize {
        match self.below(32) {
            0..24 => self.pick(&[2, 3, 1, 4, 5, 8, 0]),
            24..30 => self.below(300),
            30 => (1_usize << self.below(64)).wrapping_sub(self.below(2)),
            _ => usize::MAX - self.below(2),
        }
    }

    pub(crate) fn signed(&mut self) -> isize {
        (self.size() as isize).wrapping_mul(self.pick(&[1, -1]))
    }

    pub(crate) fn axis(&mut self) -> usize {
        if self.one_in(32) { self.size() } else { self.below(4) }
    }

    pub(crate) fn shape(&mut self) -> Vec<usize> {
        self.list(6, Self::size)
    }

    pub(crate) fn dtype(&mut self) -> DType {
        self.pick(DType::PRIMITIVES)
    }

    pub(crate) fn reduction(&mut self) -> Fold {
        self.pick(&[Fold::Sum, Fold::Product, Fold::Max, Fold::Min])
    }

    pub(crate) fn transform(&mut self) -> Transform {
        use Transform::{Abs, Conjugate, Exp, Identity, Negate, Reciprocal, Relu};
        self.pick(&[Identity, Identity, Identity, Conjugate, Negate, Abs, Exp, Relu, Reciprocal])
    }

    pub(crate) fn scalar(&mut self) -> Scalar {
        match self.below(8) {
            0..5 => Scalar::Int(self.pick(&[1, 0, 2, -1])),
            5 => Scalar::Int(self.signed() as i128),
            6 => Scalar::Real(self.pick(&[0.5, f64::NAN, f64::INFINITY, -1e300])),
            _ => Complex64::new(0.5, 2.0).into(),
        }
    }

    /// The axes nest in any order, with gaps and reversals, but for those that get any stride at all.
    pub(crate) fn layout(&mut self, shape: &[usize]) -> Outcome<Layout> {
        let (mut strides, mut next) = (vec![0; shape.len()], 1_isize);
        let mut axes = Vec::from_iter((0..shape.len()).rev());
        while !axes.is_empty() {
            let axis = axes.remove(self.below(axes.len()));
            let stride = next.saturating_mul(self.pick(&[1, 1, 1, 1, -1, 2]));
            strides[axis] = if self.one_in(12) { self.signed() } else { stride };
            next = stride.saturating_abs().saturating_mul(shape[axis] as isize);
        }
        let lowest = Layout::strided(shape, &strides)?.offset();
        let shift = if self.one_in(4) { self.signed() } else { 0 };
        Ok(Layout::new(shape, &strides, lowest.wrapping_add_signed(shift))?)
    }

    /// Its memory ends with its last element, so that the sanitiser sees any step beyond.
    pub(crate) fn tensor(&mut self, dtype: DType, layout: &Layout) -> Outcome<Tensor> {
        if layout.span() > MOST_ELEMENTS {
            return Err("too large to allocate".into());
        }
        let values = [self.scalar(), self.scalar(), self.scalar()].into_iter().cycle();
        let values =
            values.take(layout.span() - usize::from(self.one_in(64) && !layout.is_empty()));
        dispatch!(dtype, T => {
            let elements = Vec::from_iter(values.map(T::from_scalar)).into_boxed_slice();
            Ok(Tensor::from_parts(layout.clone(), elements.into_vec())?)
        }, _ => Err("not a primitive".into()))
    }
}
