use faer::{MatMut, MatRef};

use super::locate;
use crate::{Element, Error, Layout, Result, View, ViewMut};

impl<'a, T: Element> TryFrom<MatRef<'a, T>> for View<'a, T> {
    type Error = Error;

    fn try_from(matrix: MatRef<'a, T>) -> Result<Self> {
        let strides = [matrix.row_stride(), matrix.col_stride()];
        let (base, layout) = locate(matrix.as_ptr(), &[matrix.nrows(), matrix.ncols()], &strides)?;
        // SAFETY: the layout addresses exactly the elements that `matrix` borrows for `'a`.
        Ok(unsafe { View::from_raw(base, T::DTYPE, layout) })
    }
}

impl<'a, T: Element> TryFrom<MatMut<'a, T>> for ViewMut<'a, T> {
    type Error = Error;

    fn try_from(matrix: MatMut<'a, T>) -> Result<Self> {
        let strides = [matrix.row_stride(), matrix.col_stride()];
        let (base, layout) =
            locate(matrix.as_ptr_mut(), &[matrix.nrows(), matrix.ncols()], &strides)?;
        // SAFETY: the layout addresses exactly the elements that `matrix` borrows exclusively.
        unsafe { ViewMut::from_raw(base, T::DTYPE, layout) }
    }
}

impl<'a, T: Element> TryFrom<View<'a, T>> for MatRef<'a, T> {
    type Error = Error;

    fn try_from(view: View<'a, T>) -> Result<Self> {
        let ([rows, cols], [row_stride, col_stride]) = matrix_axes(view.layout())?;
        let first = view.as_ptr().cast();
        // SAFETY: the matrix addresses exactly the elements that `view` borrows for `'a`.
        Ok(unsafe { MatRef::from_raw_parts(first, rows, cols, row_stride, col_stride) })
    }
}

impl<'a, T: Element> TryFrom<ViewMut<'a, T>> for MatMut<'a, T> {
    type Error = Error;

    fn try_from(mut view: ViewMut<'a, T>) -> Result<Self> {
        let ([rows, cols], [row_stride, col_stride]) = matrix_axes(view.layout())?;
        let first = view.as_mut_ptr().cast();
        // SAFETY: the matrix addresses exactly the distinct elements that `view` borrows exclusively.
        Ok(unsafe { MatMut::from_raw_parts_mut(first, rows, cols, row_stride, col_stride) })
    }
}

fn matrix_axes(layout: &Layout) -> Result<([usize; 2], [isize; 2])> {
    match (layout.shape(), layout.strides()) {
        (&[rows, cols], &[row_stride, col_stride]) => Ok(([rows, cols], [row_stride, col_stride])),
        (shape, _) => Err(Error::Rank { shape: shape.into(), needed: 2 }),
    }
}
