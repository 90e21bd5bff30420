//! Computing each item of a batch, in double precision and across threads.

use std::borrow::Cow;
use std::ops::Range;

use faer::{Mat, MatMut, MatRef, Par, c64};
use tenloom_array::Array;
use tenloom_ops::ExtensionError;
use tenloom_tensor::{DType, Element, Tensor, View};

use super::Signature;
use crate::dense::{Field, assign};
use crate::matrix::precision;
use crate::{Defect, MatrixError};

/// In multiply-adds: the least that a share of a batch, and that one matrix, must take to get a thread.
const PARALLEL_BATCH: usize = 1 << 15;
const PARALLEL_MATRIX: usize = 1 << 23;
/// Into how many parts a large matrix's work is cut. Results depend on that, so the number of threads has no say.
const PARTS: usize = 16;
/// What any matrix costs, however small.
const OVERHEAD: usize = 1 << 8;

/// The operands of one item of a batch.
pub(crate) struct Item<'a> {
    operands: &'a [Tensor],
    index: &'a [usize],
    pub threads: Par,
    /// Of the dtype that the operands were given in.
    pub precision: f64,
}

/// A matrix in the memory of its tensor, unless it has gaps there.
pub(crate) struct Operand<'a, T: Clone> {
    elements: Cow<'a, [T]>,
    shape: [usize; 2],
    is_column_major: bool,
}

impl<T: Field> Operand<'_, T> {
    pub(crate) fn get(&self) -> MatRef<'_, T> {
        let [rows, columns] = self.shape;
        match self.is_column_major {
            true => MatRef::from_column_major_slice(&self.elements, rows, columns),
            false => MatRef::from_row_major_slice(&self.elements, rows, columns),
        }
    }

    pub(crate) fn finite(&self) -> Option<MatRef<'_, T>> {
        self.elements.iter().fold(true, |all, x| all & x.is_a_number()).then(|| self.get())
    }
}

impl<'a> Item<'a> {
    pub(super) fn is_complex(&self) -> bool {
        self.operands[0].dtype() == DType::Complex64
    }

    pub(crate) fn matrix<T: Field>(&self, operand: usize) -> Result<Operand<'a, T>, Defect> {
        self.read(operand, |view| {
            let shape = [view.shape()[0], view.shape()[1]];
            let by_columns = || view.clone().permute(&[1, 0]).ok()?.as_slice();
            let (elements, is_column_major) = match view.as_slice() {
                Some(rows) => (rows.into(), false),
                None if let Some(columns) = by_columns() => (columns.into(), true),
                None => (view.to_vec()?.into(), false),
            };
            Ok(Operand { elements, shape, is_column_major })
        })
    }

    pub(crate) fn indices(&self, operand: usize) -> Result<Vec<usize>, Defect> {
        self.read(operand, |view: View<'_, i64>| Ok(view.iter().map(|i| i as usize).collect()))
    }

    /// Has `compute` work on the first operand, which must be finite.
    pub(crate) fn with_first<T: Field, R>(
        &self,
        compute: impl FnOnce(MatRef<'_, T>, Par) -> Result<R, Defect>,
    ) -> Result<R, Defect> {
        compute(self.matrix(0)?.finite().ok_or(Defect::NotFinite)?, self.threads)
    }

    /// The shape rule has seen to ranks and dtypes, so only an allocation can fail.
    fn read<T: Element, R>(
        &self,
        operand: usize,
        read: impl FnOnce(View<'a, T>) -> tenloom_tensor::Result<R>,
    ) -> Result<R, Defect> {
        let item =
            |whole| self.index.iter().try_fold(whole, |view: View<'a>, &i| view.index_axis(0, i));
        (self.operands[operand].view().and_then(item).and_then(|view| read(view.typed()?)))
            .map_err(|_| Defect::OutOfMemory)
    }
}

/// One result of one item. A vector is a column.
pub(crate) enum Piece {
    Real(Mat<f64>),
    Complex(Mat<c64>),
    Indices(Vec<usize>),
}

impl Piece {
    pub(crate) fn vector<T: Field>(values: &[T]) -> Self {
        T::piece(Mat::from_fn(values.len(), 1, |i, _| values[i]))
    }
}

/// One result of some items.
enum Sink<'a> {
    Real(&'a mut [f64]),
    Complex(&'a mut [c64]),
    Indices(&'a mut [i64]),
}

impl<'a> Sink<'a> {
    fn of(tensor: &'a mut Tensor) -> tenloom_tensor::Result<Self> {
        let view = tensor.view_mut()?;
        Ok(match view.dtype() {
            DType::F64 => Self::Real(view.typed()?.into_slice().unwrap_or_default()),
            DType::Complex64 => Self::Complex(view.typed()?.into_slice().unwrap_or_default()),
            _ => Self::Indices(view.typed()?.into_slice().unwrap_or_default()),
        })
    }

    /// Splits off the first `taken` of `count` items.
    fn take(&mut self, taken: usize, count: usize) -> Self {
        fn front<'a, T>(all: &mut &'a mut [T], taken: usize, count: usize) -> &'a mut [T] {
            all.split_off_mut(..all.len() / count * taken).unwrap_or_default()
        }
        match self {
            Self::Real(all) => Self::Real(front(all, taken, count)),
            Self::Complex(all) => Self::Complex(front(all, taken, count)),
            Self::Indices(all) => Self::Indices(front(all, taken, count)),
        }
    }

    fn fill(self, piece: Piece) {
        fn copy<T: Field>(from: Mat<T>, to: &mut [T]) {
            assign(MatMut::from_row_major_slice_mut(to, from.nrows(), from.ncols()), from.as_ref());
        }
        match (self, piece) {
            (Self::Real(to), Piece::Real(from)) => copy(from, to),
            (Self::Complex(to), Piece::Complex(from)) => copy(from, to),
            (Self::Indices(to), Piece::Indices(from)) => {
                to.iter_mut().zip(from).for_each(|(to, from)| *to = from as i64)
            }
            _ => unreachable!("an op computes what its signature lists"),
        }
    }
}

type Compute<'a> = &'a (dyn Fn(&Item<'_>) -> Result<Vec<Piece>, Defect> + Sync);

pub(super) fn evaluate(
    signature: Signature,
    operands: &[&Tensor],
    compute: Compute<'_>,
) -> Result<Vec<Tensor>, ExtensionError> {
    let (dtype, shapes) = (operands[0].dtype(), Vec::from_iter(operands.iter().map(|x| x.shape())));
    let mut results = Vec::new();
    for slot in signature.results {
        let shape = signature.shape(slot, &shapes, |&m, n| m.min(n));
        results.push(Tensor::zeros(double(slot.0.dtype(dtype)), &shape)?);
    }
    let is_check = results.is_empty() && !operands[0].layout().is_empty();
    if is_check || results.iter().any(|result| !result.layout().is_empty()) {
        let widened = operands.iter().map(|&x| converted(x.clone(), double(x.dtype())));
        let shape = signature.batch(shapes[0]);
        let item_len = |of: &&[usize]| of[shape.len()..].iter().product::<usize>();
        let depth = shapes[0][shape.len()..].iter().copied().min().unwrap_or(1);
        let work = shapes.iter().map(item_len).max().unwrap_or(1).saturating_mul(depth);
        let batch = Batch {
            operands: &widened.collect::<Result<Vec<_>, _>>()?,
            shape,
            compute,
            work,
            precision: precision(dtype),
        };
        let sinks = results.iter_mut().map(Sink::of).collect::<Result<_, _>>()?;
        batch.run(0..shape.iter().product(), sinks)?;
    }
    let narrowed = results.into_iter().zip(signature.results);
    narrowed.map(|(result, slot)| converted(result, slot.0.dtype(dtype))).collect()
}

fn double(dtype: DType) -> DType {
    match dtype {
        DType::F32 => DType::F64,
        DType::Complex32 => DType::Complex64,
        _ => dtype,
    }
}

fn converted(tensor: Tensor, dtype: DType) -> Result<Tensor, ExtensionError> {
    if tensor.dtype() == dtype {
        return Ok(tensor);
    }
    Ok(Array::from(tensor).astype(dtype)?.to_tensor()?)
}

struct Batch<'a> {
    operands: &'a [Tensor],
    shape: &'a [usize],
    compute: Compute<'a>,
    /// Of one item, roughly.
    work: usize,
    precision: f64,
}

impl Batch<'_> {
    fn run(&self, items: Range<usize>, mut sinks: Vec<Sink<'_>>) -> Result<(), MatrixError> {
        let (count, half) = (items.len(), items.len() / 2);
        if half.saturating_mul(self.work.saturating_add(OVERHEAD)) >= PARALLEL_BATCH {
            let (first, middle) = (
                Vec::from_iter(sinks.iter_mut().map(|sink| sink.take(half, count))),
                items.start + half,
            );
            let (first, second) = rayon::join(
                || self.run(items.start..middle, first),
                || self.run(middle..items.end, sinks),
            );
            return first.and(second);
        }
        let parts = PARTS / self.shape.iter().product::<usize>();
        let threads =
            if self.work >= PARALLEL_MATRIX && parts > 1 { Par::rayon(parts) } else { Par::Seq };
        let mut index = vec![0; self.shape.len()];
        for number in items.clone() {
            index.iter_mut().zip(self.shape).rfold(number, |rest, (position, extent)| {
                *position = rest % extent;
                rest / extent
            });
            let pieces = (self.compute)(&Item {
                operands: self.operands,
                index: &index,
                threads,
                precision: self.precision,
            })
            .map_err(|defect| MatrixError { index: index.clone(), defect })?;
            for (sink, piece) in sinks.iter_mut().zip(pieces) {
                sink.take(1, items.end - number).fill(piece);
            }
        }
        Ok(())
    }
}
