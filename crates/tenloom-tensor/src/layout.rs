//! Where each element of a tensor lies in its buffer.

mod convention;
mod offsets;
mod slice;
mod transform;

use std::fmt;

use smallvec::{SmallVec, smallvec};

use crate::{DType, Error, Result};
pub use convention::AxisConvention;
use offsets::Offsets;
pub use slice::Slice;

/// The most axes that a tensor may have. At most 62 of them can be longer than 1, unless it is empty.
pub const MAX_RANK: usize = 4096;

type PerAxis<T> = SmallVec<[T; 4]>;

/// Which axis of a dense layout varies fastest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// The last, as in C and NumPy.
    #[default]
    RowMajor,
    /// The first, as in Fortran.
    ColumnMajor,
}

/// A shape, a signed stride per axis and an offset, all counted in elements.
///
/// Index `i` lies at position `offset + Σ i[axis] · strides[axis]` of the buffer.
///
/// # Invariants
///
/// Every constructor checks these, and `unsafe` code relies on them:
///
/// 1. There is one stride per axis, and there are at most [`MAX_RANK`] axes.
/// 2. Each extent, and the number of elements, is at most `isize::MAX`.
/// 3. Every index within the shape has a position in `0..span()`, and `span()` is at most
///    `isize::MAX`. So no partial sum of the formula above overflows.
/// 4. An empty layout has zero strides, offset and span, whatever its other extents.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    offset: usize,
    convention: Option<AxisConvention>,
}

impl Layout {
    /// A layout with any strides, whose first element is at position `offset`.
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        if shape.len() != strides.len() {
            return Err(Error::StrideCount { shape: shape.into(), strides: strides.into() });
        }
        if element_count(shape)? == 0 {
            return Ok(Self::empty(shape));
        }
        let (below, above) = reach(shape, strides);
        if offset.saturating_add(above) >= isize::MAX as usize {
            return Err(Error::TooLarge { shape: shape.into() });
        }
        if below > offset {
            let (shape, strides) = (shape.into(), strides.into());
            return Err(Error::BeforeStart { shape, strides, offset });
        }
        Ok(Self { shape: copied(shape), strides: copied(strides), offset, convention: None })
    }

    /// A layout with any strides, whose lowest position is 0.
    pub fn strided(shape: &[usize], strides: &[isize]) -> Result<Self> {
        Self::new(shape, strides, reach(shape, strides).0)
    }

    /// The dense layout whose last axis varies fastest, as in C and NumPy.
    pub fn row_major(shape: &[usize]) -> Result<Self> {
        Self::packed(shape, (0..shape.len()).rev())
    }

    /// The dense layout whose first axis varies fastest, as in Fortran.
    pub fn column_major(shape: &[usize]) -> Result<Self> {
        Self::packed(shape, 0..shape.len())
    }

    /// The dense layout in either order.
    pub fn dense(shape: &[usize], order: Order) -> Result<Self> {
        match order {
            Order::RowMajor => Self::row_major(shape),
            Order::ColumnMajor => Self::column_major(shape),
        }
    }

    fn packed(shape: &[usize], fastest_first: impl Iterator<Item = usize>) -> Result<Self> {
        let mut layout = Self::empty(shape);
        if element_count(shape)? > 0 {
            let mut stride = 1;
            for axis in fastest_first {
                layout.strides[axis] = stride;
                stride *= shape[axis] as isize;
            }
        }
        Ok(layout)
    }

    fn empty(shape: &[usize]) -> Self {
        let strides = smallvec![0; shape.len()];
        Self { shape: copied(shape), strides, offset: 0, convention: None }
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the element whose index is all zeros.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        // Only a product that ends up zero can wrap on the way (invariant 2).
        self.shape.iter().fold(1, |count, &extent| count.wrapping_mul(extent))
    }

    /// Whether some axis has extent 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether the two have the same shape and strides, at any offsets. An axis of extent 1 may have any stride.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        // For a few axes, this is quicker than comparing the slices' memory.
        let mut pairs = self.axes().zip(other.axes());
        self.rank() == other.rank() && pairs.all(|(a, b)| a == b || (a.0, b.0) == (1, 1))
    }

    /// The fewest elements that a buffer must have to hold this layout.
    #[inline]
    pub fn span(&self) -> usize {
        // Nothing overflows, by invariants 3 and 4.
        let above =
            self.axes().map(|(extent, stride)| extent.wrapping_sub(1) * stride.max(0) as usize);
        self.offset + above.sum::<usize>() + usize::from(!self.is_empty())
    }

    /// [`span`](Self::span) in bytes, if that can be addressed.
    #[inline(always)]
    pub fn byte_span(&self, dtype: DType) -> Result<usize> {
        let bytes = self.span().checked_mul(dtype.size());
        let addressable = bytes.filter(|&bytes| bytes <= isize::MAX as usize);
        addressable.ok_or_else(|| Error::TooLarge { shape: self.shape.to_vec() })
    }

    /// Whether the elements are consecutive, with the last axis varying fastest.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        self.is_empty() || is_dense(self.axes().rev())
    }

    /// Whether the elements are consecutive, with the first axis varying fastest.
    pub fn is_column_major(&self) -> bool {
        self.is_empty() || is_dense(self.axes())
    }

    /// Whether each axis steps over everything that the smaller strides reach, which proves that
    /// no two indices share a position.
    ///
    /// Every slice or permutation of a dense layout passes. Axes that interleave without touching,
    /// such as shape `[2, 3]` with strides `[3, 2]`, do not: the exact question is NP-hard.
    pub fn is_non_overlapping(&self) -> bool {
        if self.is_row_major() {
            return true;
        }
        let long_axes = self.axes().filter(|&(extent, _)| extent > 1);
        let mut axes: PerAxis<_> =
            long_axes.map(|(n, stride)| (stride.unsigned_abs(), n)).collect();
        axes.sort_unstable();
        let mut reached = 0;
        axes.into_iter().all(|(stride, extent)| {
            let steps_over = stride > reached;
            reached += stride * (extent - 1);
            steps_over
        })
    }

    /// The position of the element at `index`.
    pub fn position(&self, index: &[usize]) -> Result<usize> {
        if index.len() != self.rank() || index.iter().zip(&self.shape).any(|(i, n)| i >= n) {
            return Err(Error::Index { index: index.into(), shape: self.shape.to_vec() });
        }
        let steps = index.iter().zip(&self.strides).map(|(&i, stride)| i as isize * stride);
        Ok(self.offset.wrapping_add_signed(steps.sum()))
    }

    /// The position of every element, in row-major order of their indices.
    pub fn offsets(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        Offsets::new(self)
    }

    pub(crate) fn check_fits(&self, buffer_len: usize) -> Result<()> {
        if self.span() > buffer_len {
            return Err(Error::BufferTooSmall { layout: self.clone().into(), found: buffer_len });
        }
        Ok(())
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        let missing = || Error::Axis { shape: self.shape.to_vec(), axis };
        self.shape.get(axis).copied().ok_or_else(missing)
    }

    #[inline]
    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }
}

impl Clone for Layout {
    /// `SmallVec`'s own `clone` goes element by element.
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { shape: copied(&self.shape), strides: copied(&self.strides), ..*self }
    }
}

#[inline]
fn copied<T: Copy + Default>(items: &[T]) -> PerAxis<T> {
    if items.len() > 4 {
        return PerAxis::from_slice(items);
    }
    let padded = std::array::from_fn(|i| items.get(i).copied().unwrap_or_default());
    PerAxis::from_buf_and_len(padded, items.len())
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shape {:?}, strides {:?}, offset {}", self.shape, self.strides, self.offset)
    }
}

fn element_count(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        return Err(Error::TooManyAxes { rank: shape.len() });
    }
    let count = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
    if shape.iter().chain([&count]).any(|&n| n > isize::MAX as usize) {
        return Err(Error::TooLarge { shape: shape.into() });
    }
    Ok(count)
}

/// How far positions reach below and above the first element's, saturating.
#[inline]
fn reach(shape: &[usize], strides: &[isize]) -> (usize, usize) {
    let (mut below, mut above) = (0_usize, 0_usize);
    for (extent, &stride) in shape.iter().zip(strides) {
        let far = extent.saturating_sub(1).saturating_mul(stride.unsigned_abs());
        below = below.saturating_add(if stride < 0 { far } else { 0 });
        above = above.saturating_add(if stride < 0 { 0 } else { far });
    }
    (below, above)
}

#[inline]
fn is_dense(mut fastest_first: impl Iterator<Item = (usize, isize)>) -> bool {
    let mut expected = 1;
    fastest_first.all(|(extent, stride)| {
        let follows = extent == 1 || stride == expected;
        expected *= extent as isize;
        follows
    })
}
