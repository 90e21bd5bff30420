//! Einsum, and the products that are cases of it.

use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_einsum::{Equation, Subscripts};
use tenloom_ops::{DotAxes, Op};
use tenloom_tensor::Tensor;

use crate::array::collect;
use crate::broadcast::common_shape;
use crate::dispatch::{emit, run_plain};
use crate::equations::equation;
use crate::error::ensure;
use crate::promotion::promoted;
use crate::shape::{Need, shape_error};
use crate::thread_state::call;
use crate::{Array, Axes, Axis, Dim, ErrorKind, Result};

/// What [`einsum`] takes for its subscripts: a string, or [`Subscripts`], which may have integer
/// labels or a path.
pub trait ToSubscripts {
    /// Parses or copies the subscripts.
    fn to_subscripts(&self) -> Result<Subscripts>;

    /// The text that they are parsed from, if there is one. It is then not parsed for every call.
    fn text(&self) -> Option<&str> {
        None
    }
}

impl ToSubscripts for str {
    fn to_subscripts(&self) -> Result<Subscripts> {
        Ok(self.parse()?)
    }

    fn text(&self) -> Option<&str> {
        Some(self)
    }
}

impl ToSubscripts for String {
    fn to_subscripts(&self) -> Result<Subscripts> {
        self.as_str().to_subscripts()
    }

    fn text(&self) -> Option<&str> {
        Some(self)
    }
}

impl ToSubscripts for Subscripts {
    fn to_subscripts(&self) -> Result<Subscripts> {
        Ok(self.clone())
    }
}

impl<T: ToSubscripts + ?Sized> ToSubscripts for &T {
    fn to_subscripts(&self) -> Result<Subscripts> {
        T::to_subscripts(self)
    }

    fn text(&self) -> Option<&str> {
        T::text(self)
    }
}

/// A sum of products in NumPy's notation; see [`Subscripts`] for what goes beyond it.
///
/// Unless parentheses or a path fix it, the order of contraction is chosen for the sizes of each call.
///
/// ```
/// use tenloom_array::{Array, einsum};
/// use tenloom_einsum::{Path, Subscripts};
///
/// let m = Array::from_vec([2, 2], vec![1, 1, 0, 1])?;
/// assert_eq!(einsum("ij,jk,kl->il", [&m, &m, &m])?.to_vec::<i32>()?, [1, 3, 0, 1]);
///
/// let ring = Subscripts::from_labels([[0, 1], [1, 2], [2, 0]], []);
/// let ring = ring.with_path(&Path::new([[1, 2], [0, 1]]))?;
/// assert_eq!(einsum(ring, [&m, &m, &m])?.item::<i32>()?, 2);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn einsum(
    subscripts: impl ToSubscripts,
    operands: impl IntoIterator<Item: AsRef<Array>>,
) -> Result<Array> {
    let operands = collect(operands);
    call("einsum", || contract(equation(&subscripts, &operands)?, &operands))
}

pub(super) fn contract(equation: Arc<Equation>, operands: &[Array]) -> Result<Array> {
    let tensors: Option<SmallVec<[_; 4]>> = operands.iter().map(Array::plain).collect();
    if let Some(tensors) = tensors.filter(|tensors| fit_as_they_are(&equation, tensors)) {
        return run_plain(&Op::Einsum { equation }, &tensors);
    }
    let (equation, operands) = aligned(equation, operands)?;
    emit(Op::Einsum { equation }, &Vec::from_iter(&operands))
}

/// The same einsum with one dtype, and without axes that broadcast.
pub(super) fn aligned(
    mut equation: Arc<Equation>,
    operands: &[Array],
) -> Result<(Arc<Equation>, Vec<Array>)> {
    let shapes: Vec<_> = operands.iter().map(Array::dims).collect();
    check_examples(&equation, &shapes)?;
    let mut operands = promoted(operands)?;
    let is_kept = axes_that_do_not_broadcast(&equation, &shapes)?;
    if is_kept.iter().flatten().any(|is_kept| !is_kept) {
        equation = equation.retain_axes(|operand, axis| is_kept[operand][axis])?.into();
        for ((operand, shape), is_kept) in operands.iter_mut().zip(shapes).zip(&is_kept) {
            let kept = shape.into_iter().zip(is_kept).filter_map(|(n, stays)| stays.then_some(n));
            *operand = operand.reshaped(&kept.collect::<Vec<_>>())?;
        }
    }
    Ok((equation, operands))
}

/// Whether nothing needs to be promoted, broadcast or refused.
fn fit_as_they_are(equation: &Equation, tensors: &[&Tensor]) -> bool {
    // Labels are numbered by first appearance.
    let mut extents = SmallVec::<[usize; 16]>::new();
    tensors.iter().zip(equation.inputs()).all(|(tensor, labels)| {
        let agrees = |(&label, &extent): (&usize, &usize)| {
            if label == extents.len() {
                extents.push(extent);
            }
            extents[label] == extent
        };
        tensor.dtype() == tensors[0].dtype() && labels.iter().zip(tensor.shape()).all(agrees)
    })
}

/// Where all sizes are at hand, a mismatch is reported with the user's labels.
fn check_examples(equation: &Equation, shapes: &[Vec<Dim>]) -> Result<()> {
    let number = |extent: &Dim| usize::try_from(extent.example()?).ok();
    let examples: Option<Vec<Vec<_>>> =
        shapes.iter().map(|shape| shape.iter().map(number).collect()).collect();
    if let Some(examples) = examples {
        equation.sizes(&examples.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// An axis that broadcasts is constant along its label, so the operand can do without it.
fn axes_that_do_not_broadcast(equation: &Equation, shapes: &[Vec<Dim>]) -> Result<Vec<Vec<bool>>> {
    let terms = || equation.inputs().iter().zip(shapes);
    // Labels are numbered by first appearance.
    let mut widest: Vec<&Dim> = Vec::with_capacity(equation.names().len());
    for (&label, extent) in terms().flat_map(|(labels, shape)| labels.iter().zip(shape)) {
        match widest.get_mut(label) {
            Some(known) if known.stretches_to(extent)? => *known = extent,
            Some(_) => {}
            None => widest.push(extent),
        }
    }
    let of_operand = |(labels, shape): (&Vec<usize>, &Vec<Dim>)| {
        let mut staying = Vec::new();
        for (&label, extent) in labels.iter().zip(shape) {
            staying.extend((!extent.stretches_to(widest[label])?).then_some(label));
        }
        // The axes of a diagonal go or stay together.
        Ok(labels.iter().map(|label| staying.contains(label)).collect())
    };
    terms().map(of_operand).collect()
}

impl Array {
    /// The matrix product over the last two axes. Leading axes broadcast, and a vector counts as a row
    /// on the left and as a column on the right.
    #[track_caller]
    pub fn matmul(&self, other: &Array) -> Result<Array> {
        call("matmul", || {
            if let (Some(&[_, columns]), Some(&[rows, _])) =
                (self.plain().map(Tensor::shape), other.plain().map(Tensor::shape))
                && columns == rows
            {
                return einsum("ij,jk->ik", [self, other]);
            }
            let (left, right) = (self.dims(), other.dims());
            let shapes = [&left[..], &right];
            Need("each operand must have an axis", &shapes)
                .holds(!left.is_empty() && !right.is_empty())?;
            let [(left_batch, _), (right_batch, columns)] =
                shapes.map(|shape| shape.split_at(shape.len().saturating_sub(2)));
            Need("the left's columns must match the right's rows", &shapes)
                .equal(&left[left.len() - 1], &columns[0])?;
            match common_shape(left_batch, right_batch) {
                Err(error) if matches!(error.kind(), ErrorKind::Broadcast { .. }) => {
                    return Err(shape_error("the leading axes must broadcast", &shapes));
                }
                outcome => outcome?,
            };
            let subscripts = match (left.len(), right.len()) {
                (1, 1) => "j,j->",
                (1, _) => "j,...jk->...k",
                (_, 1) => "...ij,j->...i",
                _ => "...ij,...jk->...ik",
            };
            einsum(subscripts, [self, other])
        })
    }

    /// Sums the products over pairs of axes. The result has this array's other axes, then `other`'s.
    #[track_caller]
    pub fn tensordot(
        &self,
        other: &Array,
        axes: impl Into<Axes>,
        other_axes: impl Into<Axes>,
    ) -> Result<Array> {
        let (axes, other_axes) = (axes.into(), other_axes.into());
        call("tensordot", || {
            let (left, right) = (axes.resolve(self.rank())?, other_axes.resolve(other.rank())?);
            let why = "there must be as many axes of one array as of the other";
            ensure(left.len() == right.len(), why)?;
            let contracted = left.into_iter().zip(right).map(Into::into).collect();
            self.dot_general(other, DotAxes { batch: Vec::new(), contracted })
        })
    }

    /// As [`tensordot`](Self::tensordot), with batch axes that come first in the result.
    #[track_caller]
    pub fn dot_general(&self, other: &Array, axes: DotAxes) -> Result<Array> {
        call("dot_general", || {
            let pair = promoted(&[self.clone(), other.clone()])?;
            emit(Op::DotGeneral { axes: Arc::new(axes) }, &[&pair[0], &pair[1]])
        })
    }

    /// `Σ conj(self) · other` over all elements of two arrays of one size, in row-major order.
    #[track_caller]
    pub fn vdot(&self, other: &Array) -> Result<Array> {
        call("vdot", || {
            Need("the arrays must have one size", &[&self.dims(), &other.dims()])
                .equal(&self.size(), other.size())?;
            einsum("i,i->", [self.conj()?.ravel()?, other.ravel()?])
        })
    }

    /// `Σ conj(self) · other` along an axis of each, which must have one extent. The other axes broadcast.
    #[track_caller]
    pub fn vecdot(&self, other: &Array, axis: impl Into<Axis>) -> Result<Array> {
        let axis = axis.into();
        call("vecdot", || {
            Need("the vectors must have one length", &[&self.dims(), &other.dims()])
                .equal(&self.dim(axis)?, other.dim(axis)?)?;
            einsum("...i,...i->...", [self.moveaxis(axis, -1)?.conj()?, other.moveaxis(axis, -1)?])
        })
    }

    /// The cross product of vectors of length 3 along an axis of each. The other axes broadcast.
    #[track_caller]
    pub fn cross(&self, other: &Array, axis: impl Into<Axis>) -> Result<Array> {
        let axis = axis.into();
        call("cross", || {
            let (x, y) = (self.moveaxis(axis, -1)?, other.moveaxis(axis, -1)?);
            for vectors in [&x, &y] {
                Need("the vectors must have length 3", &[&self.dims(), &other.dims()])
                    .equal(&vectors.dim(-1)?, 3)?;
            }
            let product = |shift: i64| x.roll(shift, -1)?.multiply(y.roll(-shift, -1)?);
            product(-1)?.subtract(product(1)?)?.moveaxis(-1, axis)
        })
    }

    /// The matrix of the products of each element with each of `other`, both in row-major order.
    #[track_caller]
    pub fn outer(&self, other: &Array) -> Result<Array> {
        call("outer", || self.ravel()?.expand_dims(1)?.multiply(other.ravel()?))
    }

    /// The sum of the main diagonal of the last two axes.
    #[track_caller]
    pub fn trace(&self) -> Result<Array> {
        call("trace", || self.diagonal(0, [-2, -1])?.sum(-1))
    }

    /// The Kronecker product. The array of lower rank gets leading axes of extent 1.
    #[track_caller]
    pub fn kron(&self, other: &Array) -> Result<Array> {
        call("kron", || {
            let rank = self.rank().max(other.rank());
            let padded = |x: &Array| [vec![Dim::from(1); rank - x.rank()], x.dims()].concat();
            let pairs: Vec<_> = padded(self).into_iter().zip(padded(other)).collect();
            let blocks: Vec<_> = pairs.iter().flat_map(|(x, y)| [x.clone(), y.clone()]).collect();
            let placed = |x: &Array, side: usize| {
                x.spread((rank - x.rank()..rank).map(|axis| 2 * axis + side).collect(), &blocks)
            };
            let pair = promoted(&[self.clone(), other.clone()])?;
            let shape: Vec<_> = pairs.iter().map(|(x, y)| x * y).collect();
            placed(&pair[0], 0)?.multiply(placed(&pair[1], 1)?)?.reshaped(&shape)
        })
    }
}
