//! Discrete Fourier transforms over any axes, with NumPy's conventions.

mod op;
mod rows;

use tenloom_array::{Array, Axes, Dim, ErrorKind, Result, Shape, call_as};
use tenloom_tensor::DType;

pub(crate) use self::op::FourierOp;
use self::op::{Scale, Transform};
use crate::matrix::{Matrices, inexact};

/// Which direction of a transform is divided by the number of points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Normalization {
    /// The inverse.
    #[default]
    Backward,
    /// Both, by its square root, which makes them unitary.
    Ortho,
    /// The forward one.
    Forward,
}

/// NumPy's `norm` and `s`.
#[derive(Clone, Debug, Default)]
pub struct FftOptions {
    normalization: Normalization,
    lengths: Option<Vec<Dim>>,
}

impl FftOptions {
    /// By default it is [`Normalization::Backward`].
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization, ..self }
    }

    /// The number of points along each transformed axis. The input is cut or padded with zeros to suit.
    pub fn lengths(self, lengths: impl Into<Shape>) -> Self {
        Self { lengths: Some(lengths.into().into_dims()), ..self }
    }
}

macro_rules! transforms {
    ($($(#[$doc:meta])+ $name:ident, $with:ident: $transform:ident;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $name(x: &Array, axes: impl Into<Axes>) -> Result<Array> {
            call_as(stringify!($name), || $with(x, axes, FftOptions::default()))
        }

        #[doc = concat!("[`", stringify!($name), "`] with chosen lengths or another normalization.")]
        #[track_caller]
        pub fn $with(x: &Array, axes: impl Into<Axes>, options: FftOptions) -> Result<Array> {
            call_as(stringify!($with), || over_axes(Transform::$transform, x, axes.into(), options))
        }
    )+};
}

transforms! {
    /// The transform `Σ x[j] · exp(−2πi jk / n)` along each of some axes.
    fft, fft_with: Forward;
    /// The inverse of [`fft`].
    ifft, ifft_with: Inverse;
    /// The [`fft`] of a real array. Of the last of the axes, it gives only the first `n / 2 + 1` frequencies.
    rfft, rfft_with: FromReal;
    /// The inverse of [`rfft`]. For an odd length of the last of the axes, give [`FftOptions::lengths`].
    irfft, irfft_with: ToReal;
}

fn over_axes(transform: Transform, x: &Array, axes: Axes, options: FftOptions) -> Result<Array> {
    let (x, axes) = (inexact(x)?, axes.resolve(x.rank())?);
    let is_real = matches!(transform, Transform::FromReal | Transform::ToReal);
    if is_real && axes.is_empty() {
        return Err(ErrorKind::Argument("a real transform needs an axis").into());
    } else if options.lengths.as_ref().is_some_and(|lengths| lengths.len() != axes.len()) {
        return Err(ErrorKind::Argument("there must be one length for each axis").into());
    } else if transform == Transform::FromReal && x.is_complex() {
        return Err(ErrorKind::DType { what: "the array", needed: "real", found: x.dtype() }.into());
    }
    let is_forward = matches!(transform, Transform::Forward | Transform::FromReal);
    let scale = match (options.normalization, is_forward) {
        (Normalization::Ortho, _) => Scale::OverRoot,
        (Normalization::Forward, true) | (Normalization::Backward, false) => Scale::OverLength,
        _ => Scale::One,
    };
    let complex = if x.dtype().real() == DType::F32 { DType::Complex32 } else { DType::Complex64 };
    let mut x = if transform == Transform::FromReal { x } else { x.astype(complex)? };

    // The real transform is along the last axis given: first on the way forward, and last on the way back.
    let mut order = Vec::from_iter(0..axes.len());
    if transform != Transform::ToReal {
        order.reverse();
    }
    for i in order {
        let transform = match (i + 1 == axes.len(), is_forward) {
            (true, _) => transform,
            (false, true) => Transform::Forward,
            (false, false) => Transform::Inverse,
        };
        let (rows, length) =
            (x.swapaxes(axes[i], -1)?, options.lengths.as_ref().map(|all| &all[i]));
        x = FourierOp { transform, scale }.along_last_axis(&rows, length)?.swapaxes(axes[i], -1)?;
    }
    Ok(x)
}
