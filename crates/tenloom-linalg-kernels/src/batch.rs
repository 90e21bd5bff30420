//! Computing each matrix of a batch, nearly always in double precision, and across threads.

use std::borrow::Cow;
use std::ops::Range;

use faer::{MatRef, Par, c32, c64};
use smallvec::SmallVec;
use tenloom_ops::Op;
use tenloom_ops::linalg::MatrixOp::{Eigh, Eigvalsh, FullSvd, Svd, Svdvals};
use tenloom_ops::linalg::{Defect, MatrixError, MatrixOp, epsilon};
use tenloom_tensor::{DType, Element, Kind, View, ViewMut};

use super::dense::{Field, Result};
use super::{Outcome, matrix_ops};

/// The multiply-adds that a share of a batch must take to get a thread.
const PARALLEL_BATCH: usize = 1 << 15;
/// The multiply-adds from which one matrix is shared between threads.
const PARALLEL_MATRIX: usize = 1 << 23;
/// The same for the decompositions that work on a band, whose steps cost more.
const PARALLEL_BAND: usize = 1 << 19;
/// Into how many parts a large matrix's work is cut. Results depend on that, so the number of threads has no say.
const PARTS: usize = 16;
/// What any matrix costs, however small, in multiply-adds.
const OVERHEAD: usize = 1 << 8;

/// The arguments have the types of the op's shape rule, and the results are row-major.
pub(super) fn evaluate(op: &Op, operands: &[View<'_>], results: &mut [ViewMut<'_>]) -> Outcome {
    let is_check = results.is_empty() && !operands[0].layout().is_empty();
    if !is_check && results.iter().all(|result| result.layout().is_empty()) {
        return Ok(());
    }
    // Derivatives give these ops zeros nearly always, and one look at a whole batch is quicker than one at each matrix.
    let absorbing = match op {
        Op::Matrix(MatrixOp::AbsorbingMatmul) => operands,
        Op::MissingDerivative(_) => &operands[1..],
        _ => &[],
    };
    let absorb = match operands[0].dtype() {
        DType::F32 => absorb::<f32>,
        DType::F64 => absorb::<f64>,
        DType::Complex32 => absorb::<c32>,
        _ => absorb::<c64>,
    };
    if absorbing.iter().rev().any(|x| absorb(x, &mut results[0]).is_some()) {
        return Ok(());
    }
    let (shape, matrix) = operands[0].shape().split_at(operands[0].rank() - 2);
    let item_len = |x: &View<'_>| x.shape()[shape.len()..].iter().product::<usize>();
    let work =
        operands.iter().map(item_len).fold(0, usize::max).saturating_mul(matrix[0].min(matrix[1]));
    let outputs = results.iter_mut().map(Output::of).collect::<Result<_, _>>()?;
    Ok(Batch { op, operands, shape, work }.run(0..shape.iter().product(), outputs)?)
}

/// Fills the result with zeros if `x` is all zeros, and gives `None` if that is not so or not quick to tell.
fn absorb<T: Element + Default + PartialEq>(x: &View<'_>, result: &mut ViewMut<'_>) -> Option<()> {
    let x = x.clone().typed::<T>().ok()?;
    let is_zero = match x.as_slice() {
        Some(dense) => dense.iter().all(|x| *x == T::default()),
        None => x.layout().span() == 1 && x.iter().next() == Some(T::default()),
    };
    is_zero.then(|| elements(result).ok())?.map(|all| all.fill(T::default()))
}

struct Batch<'a> {
    op: &'a Op,
    operands: &'a [View<'a>],
    shape: &'a [usize],
    /// Roughly the multiply-adds of one matrix.
    work: usize,
}

impl Batch<'_> {
    fn run(&self, items: Range<usize>, mut outputs: Outputs<'_>) -> Result<(), MatrixError> {
        let (count, half) = (items.len(), items.len() / 2);
        if half.saturating_mul(self.work.saturating_add(OVERHEAD)) >= PARALLEL_BATCH {
            let first = outputs.iter_mut().map(|output| output.split_off(half, count)).collect();
            let middle = items.start + half;
            let (first, second) = rayon::join(
                || self.run(items.start..middle, first),
                || self.run(middle..items.end, outputs),
            );
            return first.and(second);
        }
        let dtype = self.operands[0].dtype();
        let parts = PARTS / self.shape.iter().product::<usize>();
        let least = match self.op {
            Op::Matrix(Svd | FullSvd | Svdvals | Eigh | Eigvalsh) | Op::Leading { .. } => {
                PARALLEL_BAND
            }
            _ => PARALLEL_MATRIX,
        };
        let threads = if self.work >= least && parts > 1 { Par::rayon(parts) } else { Par::Seq };
        let index = SmallVec::from_elem(0, self.shape.len());
        let mut item =
            Item { operands: self.operands, index, outputs, threads, precision: epsilon(dtype) };
        for number in items {
            item.index.iter_mut().zip(self.shape).rfold(number, |rest, (position, extent)| {
                *position = rest % extent;
                rest / extent
            });
            let outcome = match dtype.kind() {
                Kind::Complex => matrix_ops::compute::<c64>(self.op, &mut item),
                _ => matrix_ops::compute::<f64>(self.op, &mut item),
            };
            outcome.map_err(|defect| MatrixError::new(item.index.to_vec(), defect))?;
        }
        Ok(())
    }
}

/// The operands and the results at one index of a batch. Each result must be written once.
pub(super) struct Item<'a, 'r> {
    operands: &'a [View<'a>],
    index: SmallVec<[usize; 4]>,
    outputs: Outputs<'r>,
    pub threads: Par,
    /// The spacing near 1 of the dtype that the operands were given in.
    pub precision: f64,
}

impl<'a> Item<'a, '_> {
    pub(super) fn matrix<T: Field>(&self, operand: usize) -> Result<Matrix<'a, T>> {
        if self.operands[operand].dtype() == T::DTYPE {
            return Matrix::of(self.view(operand)?);
        }
        let Matrix { elements, shape, is_column_major } =
            Matrix::<T::Single>::of(self.view(operand)?)?;
        let mut wide = Vec::new();
        wide.try_reserve_exact(elements.len()).map_err(|_| Defect::OutOfMemory)?;
        wide.extend(elements.iter().copied().map(T::from_single));
        Ok(Matrix { elements: wide.into(), shape, is_column_major })
    }

    /// The operand as it is, if it has single precision.
    pub(super) fn single<T: Field>(&self, operand: usize) -> Result<Option<Matrix<'a, T::Single>>> {
        (self.operands[operand].dtype() == T::Single::DTYPE)
            .then(|| Matrix::of(self.view(operand)?))
            .transpose()
    }

    pub(super) fn indices(&self, operand: usize) -> Result<Vec<usize>> {
        Ok(self.view::<i64>(operand)?.iter().map(|i| i as usize).collect())
    }

    pub(super) fn reals(&self, operand: usize) -> Result<Vec<f64>> {
        Ok(match self.operands[operand].dtype() {
            DType::F32 => self.view::<f32>(operand)?.iter().map(f64::from).collect(),
            _ => self.view::<f64>(operand)?.iter().collect(),
        })
    }

    /// The numbers of rows and of columns of an operand that is a matrix.
    pub(super) fn shape(&self, operand: usize) -> [usize; 2] {
        [0, 1].map(|axis| self.operands[operand].shape()[self.index.len() + axis])
    }

    /// The shape rule has seen to ranks and dtypes, so this cannot fail.
    fn view<T: Element>(&self, operand: usize) -> Result<View<'a, T>> {
        let whole = self.operands[operand].clone();
        let item = self.index.iter().try_fold(whole, |view, &i| view.index_axis(0, i));
        item.and_then(|view| view.typed()).map_err(|_| Defect::OutOfMemory)
    }

    pub(super) fn write<T: Field>(&mut self, result: usize, a: MatRef<'_, T>) {
        self.write_as(result, a, |x| x);
    }

    /// As [`Self::write`], for elements of any type that `widen` takes.
    pub(super) fn write_as<S: Copy, T: Field>(
        &mut self,
        result: usize,
        a: MatRef<'_, S>,
        widen: impl Fn(S) -> T,
    ) {
        match &mut self.outputs[result] {
            Output::F32(to) => store(a, to, |x| widen(x).real_part() as f32),
            Output::F64(to) => store(a, to, |x| widen(x).real_part()),
            Output::Complex32(to) => store(a, to, |x| c64::to_single(widen(x).into())),
            Output::Complex64(to) => store(a, to, |x| widen(x).into()),
            Output::Indices(_) => unreachable!("an op computes what its shape rule lists"),
        }
    }

    pub(super) fn write_vector<T: Field>(&mut self, result: usize, values: &[T]) {
        self.write(result, MatRef::from_row_major_slice(values, 1, values.len()));
    }

    pub(super) fn write_zeros(&mut self, result: usize, [rows, columns]: [usize; 2]) {
        self.write(result, MatRef::from_repeated_ref(&0.0, rows, columns));
    }

    pub(super) fn write_indices(&mut self, result: usize, indices: &[usize]) {
        if let Output::Indices(to) = &mut self.outputs[result] {
            front(to, indices.len()).iter_mut().zip(indices).for_each(|(to, &i)| *to = i as i64);
        }
    }
}

/// A matrix in the memory of its operand, unless it has gaps there or had to be widened.
pub(super) struct Matrix<'a, T: Clone> {
    elements: Cow<'a, [T]>,
    shape: [usize; 2],
    is_column_major: bool,
}

impl<'a, T: Element> Matrix<'a, T> {
    fn of(view: View<'a, T>) -> Result<Self> {
        let shape = [view.shape()[0], view.shape()[1]];
        let by_columns = || view.clone().permute(&[1, 0]).ok()?.as_slice();
        let (elements, is_column_major) = match view.as_slice() {
            Some(rows) => (rows.into(), false),
            None if let Some(columns) = by_columns() => (columns.into(), true),
            None => (view.to_vec().map_err(|_| Defect::OutOfMemory)?.into(), false),
        };
        Ok(Self { elements, shape, is_column_major })
    }

    pub(super) fn get(&self) -> MatRef<'_, T> {
        let [rows, columns] = self.shape;
        match self.is_column_major {
            true => MatRef::from_column_major_slice(&self.elements, rows, columns),
            false => MatRef::from_row_major_slice(&self.elements, rows, columns),
        }
    }
}

impl<T: Field> Matrix<'_, T> {
    /// The matrix if it is finite, and else this defect.
    pub(super) fn finite(&self, defect: Defect) -> Result<MatRef<'_, T>> {
        let is_finite = self.elements.iter().fold(true, |all, x| all & x.is_a_number());
        if is_finite { Ok(self.get()) } else { Err(defect) }
    }

    pub(super) fn is_zero(&self) -> bool {
        self.elements.iter().all(|&x| x == T::from(0.0))
    }
}

/// The elements of a result that are yet to be written.
enum Output<'a> {
    F32(&'a mut [f32]),
    F64(&'a mut [f64]),
    Complex32(&'a mut [c32]),
    Complex64(&'a mut [c64]),
    Indices(&'a mut [i64]),
}

type Outputs<'a> = SmallVec<[Output<'a>; 3]>;

impl<'a> Output<'a> {
    fn of(result: &'a mut ViewMut<'_>) -> tenloom_tensor::Result<Self> {
        Ok(match result.dtype() {
            DType::F32 => Self::F32(elements(result)?),
            DType::F64 => Self::F64(elements(result)?),
            DType::Complex32 => Self::Complex32(elements(result)?),
            DType::Complex64 => Self::Complex64(elements(result)?),
            _ => Self::Indices(elements(result)?),
        })
    }

    /// Splits off the first `taken` of `count` items.
    fn split_off(&mut self, taken: usize, count: usize) -> Self {
        match self {
            Self::F32(all) => Self::F32(front(all, all.len() / count * taken)),
            Self::F64(all) => Self::F64(front(all, all.len() / count * taken)),
            Self::Complex32(all) => Self::Complex32(front(all, all.len() / count * taken)),
            Self::Complex64(all) => Self::Complex64(front(all, all.len() / count * taken)),
            Self::Indices(all) => Self::Indices(front(all, all.len() / count * taken)),
        }
    }
}

/// The elements of a row-major view.
pub(super) fn elements<'a, T: Element>(
    view: &'a mut ViewMut<'_>,
) -> tenloom_tensor::Result<&'a mut [T]> {
    Ok(view.reborrow().typed()?.into_slice().unwrap_or_default())
}

fn front<'a, T>(all: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    all.split_off_mut(..len).unwrap_or_default()
}

/// Writes a matrix by rows, in tiles so that a column-major one is read in whole cache lines too.
fn store<T: Copy, U>(a: MatRef<'_, T>, to: &mut &mut [U], convert: impl Fn(T) -> U) {
    const TILE: usize = 16;
    let (m, n) = a.shape();
    let width = if a.col_stride() <= 1 { n.max(1) } else { TILE };
    for (band, rows) in front(to, m * n).chunks_mut(TILE * n.max(1)).enumerate() {
        for first in (0..n).step_by(width) {
            for (i, row) in rows.chunks_exact_mut(n).enumerate() {
                let from = a.row(band * TILE + i).subcols(first, width.min(n - first));
                row[first..].iter_mut().zip(from.iter()).for_each(|(to, &x)| *to = convert(x));
            }
        }
    }
}
