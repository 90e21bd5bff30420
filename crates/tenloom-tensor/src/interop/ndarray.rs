use ndarray::{
    Array, ArrayD, ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Axis, Dimension, IxDyn,
    RawArrayViewMut, ShapeBuilder,
};

use super::locate;
use crate::{Element, Error, Layout, Order, Result, Tensor, View, ViewMut};

/// Takes over the array's memory, whatever its strides.
impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Self> {
        let (shape, strides) = (array.shape().to_vec(), array.strides().to_vec());
        let (elements, offset) = array.into_raw_vec_and_offset();
        Tensor::from_parts(Layout::new(&shape, &strides, offset.unwrap_or(0))?, elements)
    }
}

/// Copies only where [`Tensor::into_vec`] does.
impl<T: Element> TryFrom<Tensor> for ArrayD<T> {
    type Error = Error;

    fn try_from(tensor: Tensor) -> Result<Self> {
        let shape = tensor.shape().to_vec();
        let column_major = tensor.layout().is_column_major() && !tensor.layout().is_row_major();
        let elements =
            tensor.into_vec(if column_major { Order::ColumnMajor } else { Order::RowMajor })?;
        Array::from_shape_vec(IxDyn(&shape).set_f(column_major), elements)
            .map_err(|_| Error::TooLarge { shape })
    }
}

impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for View<'a, T> {
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, D>) -> Result<Self> {
        let (base, layout) = locate(array.as_ptr(), array.shape(), array.strides())?;
        // SAFETY: the layout addresses exactly the elements that `array` borrows for `'a`.
        Ok(unsafe { View::from_raw(base, T::DTYPE, layout) })
    }
}

impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a, T> {
    type Error = Error;

    fn try_from(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
        let (base, layout) = locate(array.as_mut_ptr(), array.shape(), array.strides())?;
        // SAFETY: the layout addresses exactly the elements that `array` borrows exclusively.
        unsafe { ViewMut::from_raw(base, T::DTYPE, layout) }
    }
}

impl<'a, T: Element> TryFrom<View<'a, T>> for ArrayViewD<'a, T> {
    type Error = Error;

    fn try_from(view: View<'a, T>) -> Result<Self> {
        let (lowest, shape, reversed) = forward_axes::<T>(view.as_ptr().cast_mut(), view.layout())?;
        // SAFETY: the array addresses exactly the elements that `view` borrows for `'a`.
        let mut array = unsafe { ArrayView::from_shape_ptr(shape, lowest) };
        reversed.into_iter().for_each(|axis| array.invert_axis(axis));
        Ok(array)
    }
}

impl<'a, T: Element> TryFrom<ViewMut<'a, T>> for ArrayViewMutD<'a, T> {
    type Error = Error;

    fn try_from(mut view: ViewMut<'a, T>) -> Result<Self> {
        let (lowest, shape, reversed) = forward_axes::<T>(view.as_mut_ptr(), view.layout())?;
        // SAFETY: the array addresses exactly the distinct elements that `view` borrows exclusively.
        let mut array =
            unsafe { RawArrayViewMut::from_shape_ptr(shape, lowest).deref_into_view_mut() };
        reversed.into_iter().for_each(|axis| array.invert_axis(axis));
        Ok(array)
    }
}

/// `ndarray` builds views from non-negative strides only: gives the lowest address, the shape with
/// such strides, and the axes to reverse afterwards.
fn forward_axes<T>(
    first: *mut u8,
    layout: &Layout,
) -> Result<(*mut T, ndarray::StrideShape<IxDyn>, Vec<Axis>)> {
    let shape = layout.shape();
    if layout.is_empty() {
        // It also refuses an empty shape whose other extents overflow.
        Layout::row_major(&shape.iter().map(|&extent| extent.max(1)).collect::<Vec<_>>())
            .map_err(|_| Error::TooLarge { shape: shape.into() })?;
        return Ok((first.cast(), IxDyn(shape).into(), Vec::new()));
    }
    let used = |(&extent, &stride): (&usize, &isize)| if extent > 1 { stride } else { 0 };
    let strides: Vec<isize> = shape.iter().zip(layout.strides()).map(used).collect();
    let lowest = first.cast::<T>().wrapping_sub(Layout::strided(shape, &strides)?.offset());
    let reversed = (0..shape.len()).filter(|&axis| strides[axis] < 0).map(Axis).collect();
    let forward: Vec<usize> = strides.iter().map(|stride| stride.unsigned_abs()).collect();
    Ok((lowest, IxDyn(shape).strides(IxDyn(&forward)), reversed))
}
