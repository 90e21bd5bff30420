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
