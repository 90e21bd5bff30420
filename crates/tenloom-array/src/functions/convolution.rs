//! Convolutions of images, and of vectors.

use tenloom_ops::{Op, Relation, Window};

use super::windows::{Border, Channels, PerAxis, window_count};
use crate::composite::composite;
use crate::dispatch::emit_sized;
use crate::error::ensure;
use crate::promotion::promoted;
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, Dim, Result};

/// The options of [`Array::conv`] and [`Array::conv_transpose`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct ConvOptions {
    stride: PerAxis,
    padding: Border,
    dilation: PerAxis,
    groups: usize,
    channels: Channels,
    output_padding: PerAxis,
}

impl Default for ConvOptions {
    fn default() -> Self {
        let (padding, channels) = Default::default();
        let [stride, dilation, output_padding] = [1, 1, 0].map(PerAxis::from);
        Self { stride, padding, dilation, groups: 1, channels, output_padding }
    }
}

impl ConvOptions {
    /// The distance between windows, 1 by default.
    pub fn stride(self, stride: impl Into<PerAxis>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// The zeros around the image, none by default.
    pub fn padding(self, padding: impl Into<Border>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// The distance between a window's elements, 1 by default.
    pub fn dilation(self, dilation: impl Into<PerAxis>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// Divides the inputs and the outputs into so many groups, of which each sees only its own. The kernel then has the
    /// inputs of one group. With a group for each channel, the convolution is depthwise.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// The layout of the images and the kernel, NCHW by default.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// Lengthens the result of `conv_transpose` at its end. With a stride, images of several sizes have convolutions of
    /// one size, and this chooses among them.
    pub fn output_padding(self, amounts: impl Into<PerAxis>) -> Self {
        Self { output_padding: amounts.into(), ..self }
    }
}

/// Which part of a convolution of two vectors is kept, as NumPy's `mode` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Every position at which the vectors overlap.
    Full,
    /// The middle ones, as many as the longer vector has.
    Same,
    /// Those at which the shorter vector lies wholly within the longer.
    Valid,
}

impl Array {
    /// Slides a kernel over a batch of images with any number of spatial axes. As in neural networks, the kernel is
    /// not reversed.
    ///
    /// ```
    /// use tenloom_array::{Array, ConvOptions};
    ///
    /// let (images, kernel) = (Array::ones([8, 3, 32, 32])?, Array::ones([16, 3, 3, 3])?);
    /// let features = images.conv(&kernel, ConvOptions::default().stride(2).padding(1))?;
    /// assert_eq!(features.shape()?, [8, 16, 16, 16]);
    /// # Ok::<(), tenloom_array::Error>(())
    /// ```
    #[track_caller]
    pub fn conv(&self, kernel: &Array, options: ConvOptions) -> Result<Array> {
        call("conv", || {
            composite(options, [self, kernel], |options, operands| {
                let is_plain = options.output_padding == 0.into();
                ensure(is_plain, "only conv_transpose takes an output padding")?;
                let it = Grouped::new(operands, options)?;
                let shapes = operands.map(Array::dims);
                let shapes = [&shapes[0][..], &shapes[1]];
                Need("the images must have the kernel's inputs for each group", &shapes)
                    .equal(&it.images.extent(1), it.kernel.extent(2) * options.groups)?;
                let paddings = options.padding.amounts(&it.extents, &it.reaches, &it.strides)?;
                let slide = |(axis, padding): (usize, &[Dim; 2])| {
                    let stride = it.strides[axis];
                    let count = window_count(
                        &it.extents[axis],
                        padding,
                        &it.reaches[axis],
                        stride,
                        &shapes,
                    )?;
                    Ok(Slide {
                        count,
                        padding: padding[0].clone(),
                        steps: [stride, it.dilations[axis], 1],
                    })
                };
                let slides = paddings.iter().enumerate().map(slide).collect::<Result<_>>()?;
                options.channels.restore(convolve_groups(&it.images, &it.kernel, slides)?)
            })
        })
    }

    /// The transpose of [`conv`](Self::conv) with this kernel and these options, which takes its outputs to its inputs. It
    /// is PyTorch's `conv_transpose`. With [`Border::Same`], the result is the image's extent times the stride.
    #[track_caller]
    pub fn conv_transpose(&self, kernel: &Array, options: ConvOptions) -> Result<Array> {
        call("conv_transpose", || {
            composite(options, [self, kernel], |options, operands| {
                let it = Grouped::new(operands, options)?;
                let shapes = operands.map(Array::dims);
                let shapes = [&shapes[0][..], &shapes[1]];
                Need("the images must have a channel for each of the kernel's outputs", &shapes)
                    .equal(&it.images.extent(1), it.kernel.extent(1) * options.groups)?;
                let spread =
                    Vec::from_iter(it.extents.iter().zip(&it.strides).map(|(n, &s)| n * s));
                let paddings = options.padding.amounts(&spread, &it.reaches, &it.strides)?;
                let extra = options.output_padding.resolve(spread.len())?;
                let slide = |(axis, [before, after]): (usize, &[Dim; 2])| {
                    let (stride, reach) = (it.strides[axis], &it.reaches[axis]);
                    let count = match options.padding {
                        Border::Same => &spread[axis] + extra[axis],
                        _ => &spread[axis] - stride + reach - before - after + extra[axis],
                    };
                    Need("the padding must not exceed the result", &shapes).at_least(&count, 0)?;
                    Ok(Slide {
                        count,
                        padding: reach - 1 - before,
                        steps: [1, it.dilations[axis], stride],
                    })
                };
                let slides = paddings.iter().enumerate().map(slide).collect::<Result<_>>()?;
                let kernel = it.kernel.swapaxes(1, 2)?.flip(Vec::from_iter(3..it.kernel.rank()))?;
                options.channels.restore(convolve_groups(&it.images, &kernel, slides)?)
            })
        })
    }

    /// The convolution of two vectors, as in NumPy.
    #[track_caller]
    pub fn convolve(&self, other: &Array, overlap: Overlap) -> Result<Array> {
        call("convolve", || {
            composite(overlap, [self, other], |&overlap, [x, y]| {
                let [m, n] = lengths(x, y)?;
                convolve_vectors(x, y, overlap, (m.minimum(n) - 1).floor_div(2))
            })
        })
    }

    /// The cross-correlation of two vectors, `Σ self[n + k] · conj(other[n])`, as in NumPy.
    #[track_caller]
    pub fn correlate(&self, other: &Array, overlap: Overlap) -> Result<Array> {
        call("correlate", || {
            composite(overlap, [self, other], |&overlap, [x, y]| {
                // Where the middle is not unique, NumPy's choice depends on which vector is longer.
                let [m, n] = lengths(x, y)?;
                let middle = (m.minimum(&n) - 1 + (n - m).maximum(0).minimum(1)).floor_div(2);
                convolve_vectors(x, &y.conj()?.flip(0)?, overlap, middle)
            })
        })
    }
}

/// The operands and options of a convolution, checked and in one layout.
struct Grouped {
    /// `[batch, channels, ...]`
    images: Array,
    /// `[groups, outputs, inputs, ...]`
    kernel: Array,
    extents: Vec<Dim>,
    /// The distance that a window spans.
    reaches: Vec<Dim>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
}

impl Grouped {
    fn new([images, kernel]: [&Array; 2], options: &ConvOptions) -> Result<Self> {
        let shapes = [&images.dims()[..], &kernel.dims()];
        let images = options.channels.to_first(images)?;
        Need("the kernel must have the images' rank", &shapes)
            .holds(kernel.rank() == images.rank())?;
        let kernel = match options.channels {
            Channels::First => kernel.clone(),
            Channels::Last => kernel.moveaxis(-1, 0)?.moveaxis(-1, 1)?,
        };
        let (groups, dims, axes) = (options.groups, kernel.dims(), kernel.rank() - 2);
        ensure(groups > 0, "there must be a group")?;
        let outputs = dims[0].floor_div(groups);
        Need("the groups must share the kernel's outputs equally", &shapes)
            .equal(&dims[0], &outputs * groups)?;
        let not_empty = Need("the kernel's window must not be empty", &shapes);
        dims[2..].iter().try_for_each(|extent| not_empty.at_least(extent, 1))?;
        let dilations = options.dilation.resolve_positive(axes)?;
        Ok(Self {
            extents: images.dims().split_off(2),
            reaches: dims[2..]
                .iter()
                .zip(&dilations)
                .map(|(n, &step)| (n - 1) * step + 1)
                .collect(),
            strides: options.stride.resolve_positive(axes)?,
            kernel: kernel.reshaped(&[&[groups.into(), outputs], &dims[1..]].concat())?,
            images,
            dilations,
        })
    }
}

/// A [`Window`] whose sizes know their trace.
struct Slide {
    count: Dim,
    padding: Dim,
    /// The stride, the dilation and the image's dilation.
    steps: [usize; 3],
}

/// Takes operands as [`Grouped`] has them, and gives `[batch, channels, ...]`.
fn convolve_groups(images: &Array, kernel: &Array, slides: Vec<Slide>) -> Result<Array> {
    let (mut dims, [groups, outputs, inputs]) =
        (images.dims(), [0, 1, 2].map(|it| kernel.extent(it)));
    dims.splice(1..2, [groups.clone(), inputs]);
    let pair = promoted(&[images.reshaped(&dims)?, kernel.clone()])?;
    let windows = slides.iter().map(|Slide { count, padding, steps }| {
        let (count, padding) = (count.expr().clone(), padding.expr().clone());
        Window { count, padding, stride: steps[0], dilation: steps[1], image_dilation: steps[2] }
    });
    let op = Op::Convolution { windows: windows.collect() };
    let (counts, paddings): (Vec<_>, Vec<_>) =
        slides.into_iter().map(|it| (it.count, it.padding)).unzip();
    emit_sized(op, &[&pair[0], &pair[1]], &[&counts[..], &paddings].concat())?
        .reshaped(&[&[dims[0].clone(), groups * outputs], &counts[..]].concat())
}

fn lengths(x: &Array, y: &Array) -> Result<[Dim; 2]> {
    let shapes = [&x.dims()[..], &y.dims()];
    let need = Need("both arrays must be vectors with an element", &shapes);
    need.holds(x.rank() == 1 && y.rank() == 1)?;
    let lengths = [x.extent(0), y.extent(0)];
    lengths.iter().try_for_each(|length| need.at_least(length, 1)).map(|()| lengths)
}

/// [`Overlap::Same`] starts at element `middle` of the full convolution.
fn convolve_vectors(x: &Array, y: &Array, overlap: Overlap, middle: Dim) -> Result<Array> {
    let (m, n) = (x.extent(0), y.extent(0));
    // Either order gives the result, but the shorter vector is the cheaper kernel.
    const NEED: &str = "the longer of two vectors must stay so";
    if (&m - &n).example().is_some() && !m.assume(Relation::AtLeast, &n, NEED)? {
        return convolve_vectors(y, x, overlap, middle);
    }
    let (start, count) = match overlap {
        Overlap::Full => (0.into(), m + &n - 1),
        Overlap::Same => (middle, m.maximum(&n)),
        Overlap::Valid => (m.minimum(&n) - 1, m.maximum(&n) - m.minimum(&n) + 1),
    };
    let slide = Slide { count, padding: n - 1 - start, steps: [1; 3] };
    convolve_groups(&x.expand_dims([0, 1])?, &y.flip(0)?.expand_dims([0, 1, 2])?, vec![slide])?
        .ravel()
}
