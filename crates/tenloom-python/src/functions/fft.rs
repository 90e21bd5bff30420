//! The module `tenloom.fft`.

use tenloom::linalg::{self, FftOptions, Normalization};
use tenloom::{Array, Axes, Result};

use super::functions;
use crate::arguments::{Input, Integers, all_or, choice, invalid};
use crate::device::{PyDevice, placed};
use crate::dtype::DTypeArg;

/// A row is the transform along one axis, that along several if there is one, their Rust function, and the docstring.
macro_rules! transforms {
    ({ $($one:ident $($many:ident)? = $function:ident $doc:literal)+ } $($rest:tt)+) => {
        functions! {
            register []
            $(
                #[doc = $doc]
                $one(x, /, n=None, axis=-1, norm=Some("backward")) |x: Input, n: Option<i64>, axis: i64, norm: Option<&str>|
                    linalg::$function(&x, axis, options(n.map(|n| vec![n]), norm)?);
                $(
                    /// The transform along each of some axes, whose lengths `s` gives. By default they are all, or the last.
                    $many(x, /, s=None, axes=None, norm=Some("backward"))
                    |x: Input, s: Option<Integers>, axes: Option<Integers>, norm: Option<&str>| {
                        let (axes, lengths) = axes_and_lengths(&x, s, axes)?;
                        linalg::$function(&x, axes, options(lengths, norm)?)
                    };
                )?
            )+
            $($rest)+
        }
    };
}

transforms! {
    {
        fft fftn = fft_with "The transform of `n` points along an axis. The input is cut or padded with zeros to suit."
        ifft ifftn = ifft_with "The inverse of `fft`."
        rfft rfftn = rfft_with "The first `n // 2 + 1` frequencies of the `fft` of a real array."
        irfft irfftn = irfft_with "The inverse of `rfft`. For an odd length, give `n`."
        hfft = hfft "The real `fft` of a signal with Hermitian symmetry, from its first half."
        ihfft = ihfft "The inverse of `hfft`."
    }

    /// The frequency of each result of an `fft` of `n` points that lie `d` apart.
    fftfreq(n, /, d=1.0, *, dtype=None, device=None) |n: usize, d: f64, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        placed(linalg::fftfreq(n, d)?.astype(DTypeArg::or_f64(dtype))?, device);
    /// As `fftfreq`, for an `rfft`.
    rfftfreq(n, /, d=1.0, *, dtype=None, device=None) |n: usize, d: f64, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        placed(linalg::rfftfreq(n, d)?.astype(DTypeArg::or_f64(dtype))?, device);
    /// Moves the frequency 0 to the middle of these axes, or else of all.
    fftshift(x, /, axes=None) |x: Input, axes: Option<Integers>| linalg::fftshift(&x, all_or(axes));
    /// The inverse of `fftshift`.
    ifftshift(x, /, axes=None) |x: Input, axes: Option<Integers>| linalg::ifftshift(&x, all_or(axes));
}

fn options(lengths: Option<Vec<i64>>, norm: Option<&str>) -> Result<FftOptions> {
    use Normalization::{Backward, Forward, Ortho};

    let norms = [("backward", Backward), ("ortho", Ortho), ("forward", Forward)];
    let options =
        FftOptions::default().normalization(choice("norm", norm.unwrap_or("backward"), &norms)?);
    Ok(lengths.into_iter().fold(options, FftOptions::lengths))
}

/// A length of -1 stands for the extent of its axis.
fn axes_and_lengths(
    x: &Array,
    lengths: Option<Integers>,
    axes: Option<Integers>,
) -> Result<(Axes, Option<Vec<i64>>)> {
    let Some(Integers(lengths)) = lengths else { return Ok((all_or(axes), None)) };
    let axes = axes.map_or_else(|| Vec::from_iter(-(lengths.len() as i64)..0), |axes| axes.0);
    if axes.len() != lengths.len() {
        return Err(invalid("there must be one length in `s` for each of the axes"));
    }
    let length =
        |(length, &axis)| if length == -1 { Ok(x.dim(axis)?.value()? as i64) } else { Ok(length) };
    let lengths = lengths.into_iter().zip(&axes).map(length).collect::<Result<_>>()?;
    Ok((axes.into(), Some(lengths)))
}
