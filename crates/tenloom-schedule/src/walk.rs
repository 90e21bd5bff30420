//! Groups of axes along which several views move together, as a GPU's kernels go through them.

use smallvec::SmallVec;

/// One axis of a [`Walk`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WalkAxis {
    #[allow(missing_docs)]
    pub extent: usize,
    /// One for each view, in elements.
    pub strides: SmallVec<[isize; 4]>,
}

/// Axes that one counter runs through, fastest first.
#[derive(Clone, Debug, Default)]
pub struct Walk(pub Vec<WalkAxis>);

impl Walk {
    /// The axes of `shape` that are `chosen` and whose extent is not 1, for views with these strides. The last is fastest.
    pub fn new(shape: &[usize], views: &[&[isize]], chosen: impl Fn(usize) -> bool) -> Self {
        let axis = |axis: usize| WalkAxis {
            extent: shape[axis],
            strides: views.iter().map(|strides| strides[axis]).collect(),
        };
        let wanted = (0..shape.len()).rev().filter(|&axis| shape[axis] != 1 && chosen(axis));
        Self(wanted.map(axis).collect())
    }

    /// The batch, the rows, the columns and the depth of a product, from the strides of its factors and its result.
    /// An axis that neither factor moves along counts as a row.
    pub fn of_product(shape: &[usize], [a, b, result]: [&[isize]; 3]) -> [Self; 4] {
        let role = |axis: usize| match [a, b, result].map(|strides| strides[axis] != 0) {
            [_, _, false] => 3,
            [true, true, _] => 0,
            [_, false, _] => 1,
            [false, true, _] => 2,
        };
        [0, 1, 2, 3].map(|wanted| Self::new(shape, &[a, b, result], |axis| role(axis) == wanted))
    }

    /// In the order of one view's memory, with axes joined where every view allows it.
    pub fn following(mut self, view: usize) -> Self {
        self.0.sort_by_key(|axis| axis.distance(view));
        self.0.dedup_by(|slower, faster| {
            let mut pairs = faster.strides.iter().zip(&slower.strides);
            let joins =
                pairs.all(|(&fast, &slow)| fast.checked_mul(faster.extent as isize) == Some(slow));
            faster.extent *= if joins { slower.extent } else { 1 };
            joins
        });
        self
    }

    /// For a copy from view 0 to view 1: the axes that are fastest in the source, those that are fastest in the target,
    /// and the rest. Each of the first two has `length` indices, if there are enough.
    ///
    /// Gives `None` if both views have the same fastest axis.
    pub fn of_transposition(self, length: usize) -> Option<[Self; 3]> {
        let Self(mut axes) = self.following(1);
        let fastest =
            |axes: &[WalkAxis], view| (0..axes.len()).min_by_key(|&axis| axes[axis].distance(view));
        if fastest(&axes, 0)? == 0 || axes[0].strides[0] == 0 {
            return None;
        }
        let mut sides = [Self::default(), Self::default()];
        for view in [0, 1].repeat(axes.len()) {
            if let Some(axis) = fastest(&axes, view).filter(|_| sides[view].count() < length) {
                sides[view].0.push(axes.remove(axis));
            }
        }
        let [read, written] = sides;
        Some([read, written, Self(axes)])
    }

    /// The number of its indices.
    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.extent).product()
    }

    /// The least [distance](WalkAxis::distance) of its axes.
    pub fn distance(&self, view: usize) -> usize {
        self.0.iter().map(|axis| axis.distance(view)).min().unwrap_or(usize::MAX)
    }
}

impl WalkAxis {
    /// How many elements a step skips in a view's memory. One that stays in place counts as the longest.
    pub fn distance(&self, view: usize) -> usize {
        self.strides[view].unsigned_abs().wrapping_sub(1)
    }
}
