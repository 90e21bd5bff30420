//! Tensors that borrow their memory.

use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::{DType, Element, Error, Layout, Result, Scalar, Strided, dispatch};

/// Borrowed elements of type `T`, or of a dtype known only at run time.
pub type View<'a, T = Erased> = Strided<Borrowed<'a, T>>;

/// Exclusively borrowed elements of type `T`, or of a dtype known only at run time.
pub type ViewMut<'a, T = Erased> = Strided<BorrowedMut<'a, T>>;

/// Stands for the element type of a view whose dtype is known only at run time.
#[derive(Clone, Copy, Debug)]
pub enum Erased {}

/// The memory of a [`View`].
#[derive(Clone, Debug)]
pub struct Borrowed<'a, T>(pub(crate) NonNull<u8>, PhantomData<&'a T>);

/// The memory of a [`ViewMut`].
#[derive(Debug)]
pub struct BorrowedMut<'a, T>(pub(crate) NonNull<u8>, PhantomData<&'a mut T>);

// SAFETY: these act as `&[E]` and `&mut [E]` for some `E: Element`, which is `Send + Sync`.
unsafe impl<T> Send for Borrowed<'_, T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Borrowed<'_, T> {}
// SAFETY: as above.
unsafe impl<T> Send for BorrowedMut<'_, T> {}
// SAFETY: as above.
unsafe impl<T> Sync for BorrowedMut<'_, T> {}

impl<'a, T> View<'a, T> {
    /// A view of memory that no slice can stand for, as when others may write between its elements.
    ///
    /// # Safety
    ///
    /// During `'a`, each position of the layout, counted from `base`, must hold an aligned, valid value of `dtype` that
    /// nothing writes to. The layout's bytes must be within one allocation, and `T` must be `Erased` or `dtype`.
    pub unsafe fn from_raw(base: NonNull<u8>, dtype: DType, layout: Layout) -> Self {
        Self { memory: Borrowed(base, PhantomData), dtype, layout }
    }

    /// The address of the element whose index is all zeros.
    pub fn as_ptr(&self) -> *const u8 {
        self.memory.0.as_ptr().wrapping_add(self.layout.offset() * self.dtype.size())
    }

    /// Forgets the element type.
    pub fn erased(self) -> View<'a> {
        self.retag()
    }

    /// The bytes of the elements, if they are consecutive in row-major order.
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        self.layout.is_row_major().then(|| {
            let len = self.layout.len() * self.dtype.size();
            // SAFETY: a row-major layout covers this range exactly, and elements have no padding.
            unsafe { std::slice::from_raw_parts(self.as_ptr(), len) }
        })
    }

    /// The bytes of the element at `index`.
    pub fn element_bytes(&self, index: &[usize]) -> Result<&'a [u8]> {
        let (position, size) = (self.layout.position(index)?, self.dtype.size());
        // SAFETY: the position is one of the layout's (invariant 1), and elements have no padding.
        Ok(unsafe { std::slice::from_raw_parts(self.memory.0.add(position * size).as_ptr(), size) })
    }

    /// The value at `index`, whatever its dtype.
    pub fn scalar(&self, index: &[usize]) -> Result<Scalar> {
        let position = self.layout.position(index)?;
        dispatch!(self.dtype, E => {
            // SAFETY: the position is one of the layout's, and `E` is the dtype (invariant 1).
            Ok(unsafe { self.memory.0.cast::<E>().add(position).read() }.into())
        }, _ => Err(Error::NotPrimitive { dtype: self.dtype }))
    }

    fn retag<U>(self) -> View<'a, U> {
        let memory = Borrowed(self.memory.0, PhantomData);
        Strided { memory, dtype: self.dtype, layout: self.layout }
    }
}

impl<'a> View<'a> {
    /// Names the element type, which must be the view's dtype.
    pub fn typed<T: Element>(self) -> Result<View<'a, T>> {
        check_dtype::<T>(self.dtype).map(|()| self.retag())
    }
}

impl<'a, T: Element> View<'a, T> {
    /// Borrows `elements`, arranged by any layout that fits in them.
    pub fn new(layout: Layout, elements: &'a [T]) -> Result<Self> {
        layout.check_fits(elements.len())?;
        // SAFETY: every position lies within the slice (invariant 3 of `Layout`).
        Ok(unsafe { Self::from_raw(NonNull::from(elements).cast(), T::DTYPE, layout) })
    }

    /// The element at `index`.
    pub fn get(&self, index: &[usize]) -> Result<&'a T> {
        let position = self.layout.position(index)?;
        // SAFETY: the position is one of the layout's (invariant 1).
        Ok(unsafe { self.memory.0.cast::<T>().add(position).as_ref() })
    }

    /// The elements as a slice, if they are consecutive in row-major order.
    pub fn as_slice(&self) -> Option<&'a [T]> {
        // SAFETY: a row-major layout covers this range exactly (invariant 1).
        let slice =
            || unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.layout.len()) };
        self.layout.is_row_major().then(slice)
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = T> {
        let base = self.memory.0.cast::<T>();
        // SAFETY: the positions are the layout's (invariant 1).
        self.layout.offsets().map(move |position| unsafe { base.add(position).read() })
    }

    /// Copies the elements out in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (mut elements, len) = (Vec::new(), self.layout.len());
        let bytes = len.saturating_mul(size_of::<T>());
        elements.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes })?;
        match self.as_slice() {
            Some(slice) => elements.extend_from_slice(slice),
            None => elements.extend(self.iter()),
        }
        Ok(elements)
    }
}

impl<'a, T> ViewMut<'a, T> {
    /// As [`View::from_raw`], for writing. It fails if elements overlap.
    ///
    /// # Safety
    ///
    /// As for [`View::from_raw`], and nothing else may reach the positions during `'a`.
    pub unsafe fn from_raw(base: NonNull<u8>, dtype: DType, layout: Layout) -> Result<Self> {
        if !layout.is_non_overlapping() {
            return Err(Error::Overlap { layout: layout.into() });
        }
        Ok(Self { memory: BorrowedMut(base, PhantomData), dtype, layout })
    }

    /// The address of the element whose index is all zeros.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.memory.0.as_ptr().wrapping_add(self.layout.offset() * self.dtype.size())
    }

    /// Borrows the elements for reading.
    pub fn view(&self) -> View<'_, T> {
        // SAFETY: the shared borrow of `self` rules out writes for as long as the view lives.
        unsafe { View::from_raw(self.memory.0, self.dtype, self.layout.clone()) }
    }

    /// Borrows the elements for a shorter time, so that `self` can be used again afterwards.
    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        self.alias(self.layout.clone())
    }

    /// Splits into the elements before `index` along `axis` and those from it on.
    pub fn split_at(self, axis: usize, index: usize) -> Result<(Self, Self)> {
        // The layout does not overlap, so disjoint indices are disjoint positions (invariant 3).
        let (before, after) = self.layout.split_at(axis, index)?;
        Ok((self.alias(before), self.alias(after)))
    }

    /// The caller must keep `self` from reaching the positions of `layout` during `'b`.
    fn alias<'b>(&self, layout: Layout) -> ViewMut<'b, T> {
        Strided { memory: BorrowedMut(self.memory.0, PhantomData), dtype: self.dtype, layout }
    }

    /// Forgets the element type.
    pub fn erased(self) -> ViewMut<'a> {
        self.retag()
    }

    fn retag<U>(self) -> ViewMut<'a, U> {
        let memory = BorrowedMut(self.memory.0, PhantomData);
        Strided { memory, dtype: self.dtype, layout: self.layout }
    }
}

impl<'a> ViewMut<'a> {
    /// Takes the elements of a view of the same dtype and shape. Unless both are row-major, it goes one element
    /// at a time; `tenloom-kernels` has a fast copy.
    pub fn copy_from(&mut self, from: &View<'_>) -> Result<()> {
        if from.dtype != self.dtype {
            return Err(Error::DType { found: from.dtype, needed: self.dtype });
        }
        if from.shape() != self.shape() {
            return Err(Error::Copy { from: from.shape().into(), to: self.shape().into() });
        }
        let (size, source, target) = (self.dtype.size(), from.memory.0, self.memory.0);
        // SAFETY: the positions are the layouts', and only `self` reaches its own (invariant 3).
        let copy = |from: usize, to: usize, count: usize| unsafe {
            source.add(from * size).copy_to_nonoverlapping(target.add(to * size), count * size);
        };
        if self.layout.is_row_major() && from.layout.is_row_major() {
            copy(from.layout.offset(), self.layout.offset(), self.layout.len());
        } else {
            let positions = from.layout.offsets().zip(self.layout.offsets());
            positions.for_each(|(from, to)| copy(from, to, 1));
        }
        Ok(())
    }

    /// Names the element type, which must be the view's dtype.
    pub fn typed<T: Element>(self) -> Result<ViewMut<'a, T>> {
        check_dtype::<T>(self.dtype).map(|()| self.retag())
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Borrows `elements`, arranged by a non-overlapping layout that fits in them.
    pub fn new(layout: Layout, elements: &'a mut [T]) -> Result<Self> {
        layout.check_fits(elements.len())?;
        // SAFETY: every position lies within the slice, which is borrowed exclusively.
        unsafe { Self::from_raw(NonNull::from(elements).cast(), T::DTYPE, layout) }
    }

    /// The element at `index`.
    pub fn get_mut(&mut self, index: &[usize]) -> Result<&mut T> {
        let position = self.layout.position(index)?;
        // SAFETY: the position is one of the layout's, and only `self` reaches it (invariant 3).
        Ok(unsafe { self.memory.0.cast::<T>().add(position).as_mut() })
    }

    /// The elements as a slice, if they are consecutive in row-major order.
    pub fn into_slice(mut self) -> Option<&'a mut [T]> {
        let (start, len) = (self.as_mut_ptr().cast(), self.layout.len());
        // SAFETY: a row-major layout covers this range exactly, and only `self` reaches it.
        self.layout.is_row_major().then(|| unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    /// Calls `f` on each element, in row-major order.
    pub fn for_each(&mut self, mut f: impl FnMut(&mut T)) {
        for position in self.layout.offsets() {
            // SAFETY: the positions are the layout's, and only `self` reaches them (invariant 3).
            f(unsafe { self.memory.0.cast::<T>().add(position).as_mut() });
        }
    }
}

fn check_dtype<T: Element>(found: DType) -> Result<()> {
    if found == T::DTYPE { Ok(()) } else { Err(Error::DType { found, needed: T::DTYPE }) }
}
