//! Layouts made from other layouts. Each addresses only positions that its source does, and all
//! but `broadcast` keep distinct indices at distinct positions.

use smallvec::smallvec;

use super::{Layout, PerAxis, element_count};
use crate::{Error, Result};

impl Layout {
    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of `self`.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let mut unused: PerAxis<bool> = smallvec![true; self.rank()];
        let mut take = |&axis: &usize| unused.get_mut(axis).is_some_and(std::mem::take);
        if axes.len() != self.rank() || !axes.iter().all(&mut take) {
            return Err(Error::Permutation { shape: self.shape.to_vec(), axes: axes.into() });
        }
        Ok(Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
            convention: None,
        })
    }

    /// Repeats the elements along new leading axes and along axes of extent 1, as NumPy does.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let mismatch = || Error::Broadcast { from: self.shape.to_vec(), to: shape.into() };
        let added = shape.len().checked_sub(self.rank()).ok_or_else(mismatch)?;
        let mut strides: PerAxis<isize> = smallvec![0; added];
        for ((extent, stride), &target) in self.axes().zip(&shape[added..]) {
            strides.push(match extent {
                _ if extent == target => stride,
                1 => 0,
                _ => return Err(mismatch()),
            });
        }
        Self::new(shape, &strides, self.offset)
    }

    /// Replaces two axes by their diagonal, which becomes the last axis, as in NumPy. A positive
    /// `shift` takes a diagonal above the main one.
    pub fn diagonal(&self, shift: isize, [first, second]: [usize; 2]) -> Result<Self> {
        if first == second {
            return Err(Error::RepeatedAxis { axis: first });
        }
        let shifted_axis = if shift < 0 { first } else { second };
        let shifted = self.slice_axis(shifted_axis, (shift.saturating_abs()..).into())?;
        let length = shifted.extent(first)?.min(shifted.extent(second)?);
        // The sum can wrap only if the diagonal is too short to take a step.
        let stride = shifted.strides[first].wrapping_add(shifted.strides[second]);
        let others =
            shifted.axes().enumerate().filter(|&(axis, _)| axis != first && axis != second);
        let (shape, strides): (PerAxis<_>, PerAxis<_>) =
            others.map(|(_, axis)| axis).chain([(length, stride)]).unzip();
        Self::new(&shape, &strides, shifted.offset)
    }

    /// The layout of part `part` of elements that are pairs, counted in parts.
    pub(crate) fn pair_part(&self, part: usize) -> Result<Self> {
        // A stride can wrap only if its axis is too short to take a step.
        let strides: PerAxis<_> =
            self.strides.iter().map(|stride| stride.wrapping_mul(2)).collect();
        let layout = Self::new(&self.shape, &strides, 2 * self.offset + part)?;
        Ok(Self { convention: self.convention, ..layout })
    }

    /// The same elements in the same row-major order under another shape.
    ///
    /// Fails with [`Error::ReshapeNeedsCopy`] where no strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        if element_count(shape)? != self.len() {
            return Err(Error::Reshape { from: self.shape.to_vec(), to: shape.into() });
        }
        let mut result = Self { offset: self.offset, ..Self::empty(shape) };
        if self.is_empty() {
            return Ok(result);
        }
        // From the fastest axis on, carve each new axis out of an evenly spaced run of old ones.
        let mut old_axes = self.axes().rev().filter(|&(extent, _)| extent > 1);
        let (mut run, mut run_stride) = (1_usize, 1_isize);
        for (&extent, stride) in shape.iter().zip(&mut result.strides).rev() {
            while !run.is_multiple_of(extent) {
                match old_axes.next() {
                    Some(axis) if run == 1 => (run, run_stride) = axis,
                    Some((n, s)) if run_stride.checked_mul(run as isize) == Some(s) => run *= n,
                    _ => {
                        let layout = self.clone().into();
                        return Err(Error::ReshapeNeedsCopy { layout, to: shape.into() });
                    }
                }
            }
            *stride = run_stride;
            run /= extent;
            // This can wrap only once the run is used up, when it serves axes of extent 1 alone.
            run_stride = run_stride.wrapping_mul(extent as isize);
        }
        Ok(result)
    }
}
