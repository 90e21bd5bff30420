//! Discrete Fourier transforms over any axes, with NumPy's conventions.

use tenloom_array::{Array, Axes, Axis, Dim, ErrorKind, Padding, Result, Shape, call_as};
use tenloom_ops::Op;
use tenloom_ops::linalg::{FourierOp, FourierScale};
use tenloom_tensor::DType;

use crate::matrix::{Matrices, inexact, one_result, padded};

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

    /// The options with which the opposite transform has the same scale.
    fn reversed(self) -> Self {
        let normalization = match self.normalization {
            Normalization::Backward => Normalization::Forward,
            Normalization::Ortho => Normalization::Ortho,
            Normalization::Forward => Normalization::Backward,
        };
        Self { normalization, ..self }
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
            call_as(stringify!($with), || over_axes(FourierOp::$transform, x, axes.into(), options))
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

/// The [`fft`] of a signal with Hermitian symmetry, given by its first half. The result is real.
#[track_caller]
pub fn hfft(x: &Array, axis: impl Into<Axis>, options: FftOptions) -> Result<Array> {
    call_as("hfft", || irfft_with(&x.conj()?, axis, options.reversed()))
}

/// The inverse of [`hfft`].
#[track_caller]
pub fn ihfft(x: &Array, axis: impl Into<Axis>, options: FftOptions) -> Result<Array> {
    call_as("ihfft", || rfft_with(x, axis, options.reversed())?.conj())
}

/// The `f64` frequency of each result of an [`fft`] of so many points, in cycles for each unit of `spacing`.
#[track_caller]
pub fn fftfreq(points: impl Into<Dim>, spacing: f64) -> Result<Array> {
    let points = points.into();
    call_as("fftfreq", || {
        let centred = Array::arange(&points)?.subtract(points.floor_div(2))?;
        ifftshift(&centred, 0)?.divide(points.to_array()?.multiply(spacing)?)
    })
}

/// As [`fftfreq`], for an [`rfft`].
#[track_caller]
pub fn rfftfreq(points: impl Into<Dim>, spacing: f64) -> Result<Array> {
    let points = points.into();
    call_as("rfftfreq", || {
        Array::arange(points.floor_div(2) + 1)?.divide(points.to_array()?.multiply(spacing)?)
    })
}

/// Moves the frequency 0 to the middle of each of some axes.
#[track_caller]
pub fn fftshift(x: &Array, axes: impl Into<Axes>) -> Result<Array> {
    call_as("fftshift", || rolled_by_halves(x, axes.into(), 1))
}

/// The inverse of [`fftshift`].
#[track_caller]
pub fn ifftshift(x: &Array, axes: impl Into<Axes>) -> Result<Array> {
    call_as("ifftshift", || rolled_by_halves(x, axes.into(), -1))
}

fn rolled_by_halves(x: &Array, axes: Axes, sign: i64) -> Result<Array> {
    let roll = |x: Array, axis| x.roll(x.dim(axis)?.floor_div(2) * sign, axis);
    axes.resolve(x.rank())?.into_iter().try_fold(x.clone(), roll)
}

fn over_axes(transform: FourierOp, x: &Array, axes: Axes, options: FftOptions) -> Result<Array> {
    let (x, axes) = (inexact(x)?, axes.resolve(x.rank())?);
    let is_real = matches!(transform, FourierOp::FromReal | FourierOp::ToReal);
    if is_real && axes.is_empty() {
        return Err(ErrorKind::Argument("a real transform needs an axis").into());
    } else if options.lengths.as_ref().is_some_and(|lengths| lengths.len() != axes.len()) {
        return Err(ErrorKind::Argument("there must be one length for each axis").into());
    } else if transform == FourierOp::FromReal && x.is_complex() {
        return Err(ErrorKind::DType { what: "the array", needed: "real", found: x.dtype() }.into());
    }
    let is_forward = matches!(transform, FourierOp::Forward | FourierOp::FromReal);
    let scale = match (options.normalization, is_forward) {
        (Normalization::Ortho, _) => FourierScale::OverRoot,
        (Normalization::Forward, true) | (Normalization::Backward, false) => {
            FourierScale::OverLength
        }
        _ => FourierScale::One,
    };
    let complex = if x.dtype().real() == DType::F32 { DType::Complex32 } else { DType::Complex64 };
    let mut x = if transform == FourierOp::FromReal { x } else { x.astype(complex)? };

    // The real transform is along the last axis given: first on the way forward, and last on the way back.
    let mut order = Vec::from_iter(0..axes.len());
    if transform != FourierOp::ToReal {
        order.reverse();
    }
    for i in order {
        let transform = match (i + 1 == axes.len(), is_forward) {
            (true, _) => transform,
            (false, true) => FourierOp::Forward,
            (false, false) => FourierOp::Inverse,
        };
        let rows = x.swapaxes(axes[i], -1)?;
        let length = options.lengths.as_ref().map(|all| &all[i]);
        x = along_last_axis(transform, scale, rows, length)?.swapaxes(axes[i], -1)?;
    }
    Ok(x)
}

fn along_last_axis(
    op: FourierOp,
    scale: FourierScale,
    x: Array,
    length: Option<&Dim>,
) -> Result<Array> {
    let (own, is_half) = (x.dim(-1)?, op == FourierOp::ToReal);
    let (points, x) = match length.map(|length| length.maximum(0)) {
        None if is_half => (((own - 1) * 2).maximum(0), x),
        None => (own, x),
        Some(points) => {
            let taken = if is_half { points.floor_div(2) + 1 } else { points.clone() };
            (points, padded(&x, Padding::new(0, taken - own))?)
        }
    };
    one_result(Op::Fourier { op, length: points.expr().clone(), scale }, [x])
}
