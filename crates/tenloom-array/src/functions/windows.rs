//! Where the windows of convolutions and poolings lie.

use crate::error::ensure;
use crate::shape::Need;
use crate::{Array, Dim, Result};

/// A number for each spatial axis: an array or a `Vec` of them, or one integer for all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerAxis(Vec<usize>);

impl From<usize> for PerAxis {
    fn from(value: usize) -> Self {
        Self(vec![value])
    }
}

impl<const N: usize> From<[usize; N]> for PerAxis {
    fn from(values: [usize; N]) -> Self {
        Self(values.into())
    }
}

impl From<Vec<usize>> for PerAxis {
    fn from(values: Vec<usize>) -> Self {
        Self(values)
    }
}

impl PerAxis {
    pub(super) fn resolve(&self, axes: usize) -> Result<Vec<usize>> {
        let values = if let [all] = self.0[..] { vec![all; axes] } else { self.0.clone() };
        let need = "a size, a stride, a dilation or a padding must be one number, or one for each spatial axis";
        ensure(values.len() == axes, need).map(|()| values)
    }

    pub(super) fn resolve_positive(&self, axes: usize) -> Result<Vec<usize>> {
        ensure(!self.0.contains(&0), "a size, a stride or a dilation must not be zero")?;
        self.resolve(axes)
    }
}

/// How far windows reach beyond an image. A [`PerAxis`] converts to the same amount at both ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Border {
    /// Not at all.
    #[default]
    Valid,
    /// As far as gives the image's extent over the stride, rounded up. An odd amount has its larger half at the end.
    Same,
    /// So far before the first element, and so far after the last.
    Ends(PerAxis, PerAxis),
}

impl<T: Into<PerAxis>> From<T> for Border {
    fn from(amounts: T) -> Self {
        let amounts = amounts.into();
        Self::Ends(amounts.clone(), amounts)
    }
}

impl Border {
    /// The amounts before and after each axis of an image, for windows that span `reaches`.
    pub(super) fn amounts(
        &self,
        extents: &[Dim],
        reaches: &[Dim],
        strides: &[usize],
    ) -> Result<Vec<[Dim; 2]>> {
        let same = |((extent, reach), &stride): ((&Dim, &Dim), &usize)| {
            let total = ((extent - 1).floor_div(stride) * stride + reach - extent).maximum(0);
            [total.floor_div(2), &total - total.floor_div(2)]
        };
        Ok(match self {
            Self::Valid => vec![[0.into(), 0.into()]; extents.len()],
            Self::Same => extents.iter().zip(reaches).zip(strides).map(same).collect(),
            Self::Ends(before, after) => {
                let (before, after) =
                    (before.resolve(extents.len())?, after.resolve(extents.len())?);
                before.into_iter().zip(after).map(|(low, high)| [low.into(), high.into()]).collect()
            }
        })
    }
}

/// How many windows fit along an axis with its padding. `shapes` are for the error if none does.
pub(super) fn window_count(
    extent: &Dim,
    [before, after]: &[Dim; 2],
    reach: &Dim,
    stride: usize,
    shapes: &[&[Dim]],
) -> Result<Dim> {
    let padded = before + extent + after;
    Need("a window must fit in the padded image", shapes).at_least(&padded, reach)?;
    Ok((padded - reach).floor_div(stride) + 1)
}

/// Where a batch of images has its channels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Channels {
    /// Images are NCHW, `[batch, channels, ...]`, and kernels `[outputs, inputs, ...]`, as in PyTorch.
    #[default]
    First,
    /// Images are NHWC, `[batch, ..., channels]`, and kernels `[..., inputs, outputs]`, as in Flax.
    Last,
}

impl Channels {
    /// Images as `[batch, channels, ...]`.
    pub(super) fn to_first(self, images: &Array) -> Result<Array> {
        Need("images need a batch axis, a channel axis and a spatial axis", &[&images.dims()])
            .holds(images.rank() > 2)?;
        if self == Self::First { Ok(images.clone()) } else { images.moveaxis(-1, 1) }
    }

    /// The reverse of [`Self::to_first`].
    pub(super) fn restore(self, images: Array) -> Result<Array> {
        if self == Self::First { Ok(images) } else { images.moveaxis(1, -1) }
    }
}
