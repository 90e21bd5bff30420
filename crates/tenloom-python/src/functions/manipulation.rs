//! Rearranging and joining arrays, and their products.

use pyo3::prelude::*;
use tenloom::{Array, Axes, Operand, Result, concatenate};

use super::functions;
use crate::arguments::{Input, Integers, Term, all_or, choice, invalid};
use crate::networks::as_given;

functions! {
    register [tensordot, transpose]

    /// The arrays in the shape that they broadcast to together.
    broadcast_arrays(*arrays) |arrays: Vec<Input>| tenloom::broadcast_arrays(arrays);
    /// Repeats the array along new leading axes and along axes of extent 1.
    broadcast_to(x, /, shape) |x: Input, shape: Integers| x.broadcast_to(shape.0);
    /// Joins arrays along an axis that they have. With `axis=None` they are flattened first.
    concat(arrays, /, axis=Some(0)) |arrays: Vec<Input>, axis: Option<i64>| {
        let arrays = arrays.iter().map(|x| Ok(along(x, axis)?.0)).collect::<Result<Vec<_>>>()?;
        concatenate(arrays, axis.unwrap_or(0))
    };
    /// Joins arrays of one shape along a new axis.
    stack(arrays, /, axis=0) |arrays: Vec<Input>, axis: i64| tenloom::stack(arrays, axis);
    /// The slices along an axis, without that axis.
    unstack(x, /, *, axis=0) |x: Input, axis: i64| x.unstack(axis);
    /// Inserts axes of extent 1, at these positions of the result.
    expand_dims(x, /, axis) |x: Input, axis: Integers| x.expand_dims(axis);
    /// Removes these axes, which must have extent 1, or else all that have.
    squeeze(x, /, axis=None) |x: Input, axis: Option<Integers>| x.squeeze(all_or(axis));
    /// Reverses the elements along these axes, or else along all.
    flip(x, /, axis=None) |x: Input, axis: Option<Integers>| x.flip(all_or(axis));
    /// Moves axes to other positions. The others keep their order.
    moveaxis(x, source, destination, /) |x: Input, source: Integers, destination: Integers| {
        let (sources, places) = (Axes::from(source).resolve(x.rank())?, Axes::from(destination).resolve(x.rank())?);
        if sources.len() != places.len() {
            return Err(invalid("moveaxis: there must be one destination for each source"));
        }
        let mut others = (0..x.rank()).filter(|axis| !sources.contains(axis));
        let at = |place| places.iter().position(|&it| it == place).map(|moved| sources[moved]).or_else(|| others.next());
        x.transpose(Axes::from_iter((0..x.rank()).filter_map(at)))
    };
    /// Reorders the axes: axis `i` of the result is `axes[i]`.
    permute_dims(x, /, axes) |x: Input, axes: Integers| x.transpose(axes);
    /// Exchanges two axes.
    swapaxes(x, axis1, axis2, /) |x: Input, axis1: i64, axis2: i64| x.swapaxes(axis1, axis2);
    /// The transpose of the last two axes.
    matrix_transpose(x, /) |x: Input| x.swapaxes(-1, -2);
    /// The elements in row-major order under another shape. One extent may be -1. Arrays are values, so `copy` has no effect.
    reshape(x, /, shape, *, copy=None) |x: Input, shape: Integers, copy: Option<bool>| { _ = copy; x.reshape(shape.0) };
    /// The elements in row-major order, along one axis.
    ravel(x, /) |x: Input| x.ravel();
    /// Each element so many times in a row, with one count for all or one for each position along the axis.
    repeat(x, repeats, /, axis=None) |x: Input, repeats: Input, axis: Option<i64>| match along(&x, axis)? {
        (x, axis) if repeats.rank() == 0 && !repeats.is_traced() && !repeats.dtype().is_inexact() => {
            x.repeat(repeats.astype(tenloom::DType::I64)?.item::<i64>()?, axis)
        }
        (x, axis) => x.repeat_each(&repeats, axis),
    };
    /// The whole array so many times along each axis.
    tile(x, repetitions, /) |x: Input, repetitions: Integers| x.tile(repetitions.0);
    /// Moves the elements along axes, or else in row-major order. Those that pass one end come back at the other.
    roll(x, /, shift, axis=None) |x: Input, shift: Integers, axis: Option<Integers>| {
        let (rolled, axes) = axis.map_or_else(|| x.ravel().map(|x| (x, vec![0])), |axes| Ok((x.0.clone(), axes.0)))?;
        let count = if axes.len() == 1 { shift.0.len() } else { axes.len() };
        if ![1, count].contains(&shift.0.len()) {
            return Err(invalid("roll: there must be one shift, or one for each axis"));
        }
        let mut moves = shift.0.iter().cycle().zip(axes.iter().cycle()).take(count);
        moves.try_fold(rolled, |x, (&shift, &axis)| x.roll(shift, axis))?.reshape(x.dims())
    };
    /// Surrounds the array with a constant. `pad_width` is a number or a pair `(before, after)`, for all axes or for each.
    pad(x, pad_width, /, mode="constant", *, constant_values=None)
    |x: Input, pad_width: Input, mode: &str, constant_values: Option<Term>| {
        choice("mode", mode, &[("constant", ())])?;
        let widths = pad_width.broadcast_to([x.rank(), 2])?.to_vec::<i64>()?;
        x.pad(widths.chunks(2).map(|pair| (pair[0], pair[1])), constant_values.map_or(0.into(), Operand::from))
    };
    /// A diagonal of two axes, as the last axis. As in NumPy, they are the first two by default.
    diagonal(x, /, offset=0, axis1=0, axis2=1) |x: Input, offset: i64, axis1: i64, axis2: i64| x.diagonal(offset, [axis1, axis2]);

    /// The matrix product over the last two axes. Leading axes broadcast.
    matmul(x1, x2, /) |x1: Input, x2: Input| x1.matmul(&x2);
    /// The sum of `conj(x1) * x2` along an axis. The other axes broadcast.
    vecdot(x1, x2, /, *, axis=-1) |x1: Input, x2: Input, axis: i64| x1.vecdot(&x2, axis);
    /// The sum of `conj(x1) * x2` over all elements.
    vdot(x1, x2, /) |x1: Input, x2: Input| x1.vdot(&x2);
    /// The Kronecker product.
    kron(x1, x2, /) |x1: Input, x2: Input| x1.kron(&x2);
}

/// An array with an axis. `None` stands for the only axis of the flattened array.
pub(crate) fn along(x: &Array, axis: Option<i64>) -> Result<(Array, i64)> {
    axis.map_or_else(|| Ok((x.ravel()?, 0)), |axis| Ok((x.clone(), axis)))
}

#[derive(FromPyObject)]
pub(crate) enum Contracted {
    #[pyo3(annotation = "int")]
    Last(u16),
    #[pyo3(annotation = "a pair of lists of axes")]
    Pairs([Integers; 2]),
}

/// Sums the products over pairs of axes: the last `axes` of `x1` with the first of `x2`, or those of two lists.
///
/// NumPy arrays give a NumPy array, as they do in `einsum`.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, axes=Contracted::Last(2)), text_signature = "(x1, x2, /, axes=2)")]
pub(crate) fn tensordot<'py>(
    x1: Bound<'py, PyAny>,
    x2: Bound<'py, PyAny>,
    axes: Contracted,
) -> PyResult<Bound<'py, PyAny>> {
    let [left, right] = match axes {
        Contracted::Last(count) => [-i64::from(count)..0, 0..count.into()].map(Axes::from_iter),
        Contracted::Pairs(pairs) => pairs.map(Axes::from),
    };
    as_given(x1.py(), &[x1.clone(), x2], |pair| pair[0].tensordot(&pair[1], left, right))
}

/// The axes in this order, or else reversed. A NumPy array gives a NumPy array, as it does in `einsum`.
#[pyfunction]
#[pyo3(signature = (x, /, axes=None))]
fn transpose<'py>(x: Bound<'py, PyAny>, axes: Option<Integers>) -> PyResult<Bound<'py, PyAny>> {
    if x.is_instance_of::<numpy::PyUntypedArray>() {
        // NumPy's own view costs no copy.
        return x.call_method1("transpose", (axes.map(|axes| axes.0),));
    }
    as_given(x.py(), std::slice::from_ref(&x), |only| only[0].transpose(all_or(axes)))
}
