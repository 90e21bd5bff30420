//! Seeded random numbers.
//!
//! Element `i` is output `i` of SplitMix64, computed from `i` by ordinary ops. So it is the same on
//! every backend and at every thread count, and a trace serves any shape and seed.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use tenloom_tensor::DType;

use super::creation::iota;
use crate::composite::composite;
use crate::error::dtype_error;
use crate::promotion::{is_complex, is_integer};
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, Operand, Result, Shape};

/// The seed is an integer, or an integer array of rank 0, which may be traced.
impl Array {
    /// Floats that are uniform in [0, 1), or complex numbers whose parts are.
    #[track_caller]
    pub fn uniform(
        shape: impl Into<Shape>,
        dtype: DType,
        seed: impl Into<Operand>,
    ) -> Result<Array> {
        let (shape, seed) = (shape.into(), seed.into());
        call("uniform", || {
            composite(dtype, positions_and_seed(shape, dtype, seed)?.each_ref(), |&dtype, given| {
                let source = Source::new(given)?;
                let part = |stream| source.fractions(stream, dtype.real());
                if is_complex(dtype) { part(0)?.complex(part(1)?) } else { part(0) }
            })
        })
    }

    /// Normal numbers of mean 0 and variance 1. The parts of a complex one have variance ½ each.
    #[track_caller]
    pub fn normal(
        shape: impl Into<Shape>,
        dtype: DType,
        seed: impl Into<Operand>,
    ) -> Result<Array> {
        let (shape, seed) = (shape.into(), seed.into());
        call("normal", || {
            composite(dtype, positions_and_seed(shape, dtype, seed)?.each_ref(), |&dtype, given| {
                Source::new(given)?.normal(dtype)
            })
        })
    }
}

/// Each element's position in row-major order, and the seed as `u64`.
fn positions_and_seed(Shape(shape): Shape, dtype: DType, seed: Operand) -> Result<[Array; 2]> {
    if !dtype.is_inexact() {
        return Err(dtype_error("the dtype", "a float or complex type", dtype));
    }
    if !is_integer(seed.dtype()) {
        return Err(dtype_error("the seed", "an integer", seed.dtype()));
    }
    let seed = seed.into_array()?.astype(DType::U64)?;
    Need("the seed must have rank 0", &[&seed.dims()]).holds(seed.rank() == 0)?;
    let need = Need("a size must not be negative", &[&shape]);
    shape.iter().try_for_each(|size| need.at_least(size, 0))?;
    Ok([iota(DType::I64, shape.iter().product())?.reshaped(&shape)?, seed])
}

struct Source {
    /// The generator's increment times each element's position.
    offsets: Array,
    seed: Array,
}

const INCREMENT: u64 = 0x9e37_79b9_7f4a_7c15;

impl Source {
    fn new([positions, seed]: [&Array; 2]) -> Result<Self> {
        Ok(Self { offsets: positions.astype(DType::U64)?.multiply(INCREMENT)?, seed: seed.clone() })
    }

    /// The Box-Muller transform.
    fn normal(&self, dtype: DType) -> Result<Array> {
        let radius = self.fractions(0, DType::F64)?.negative()?.log1p()?.multiply(-2)?.sqrt()?;
        let angle = self.fractions(1, DType::F64)?.multiply(TAU)?;
        if !is_complex(dtype) {
            return radius.multiply(angle.cos()?)?.astype(dtype);
        }
        let radius = radius.multiply(FRAC_1_SQRT_2)?;
        radius.multiply(angle.cos()?)?.complex(radius.multiply(angle.sin()?)?)?.astype(dtype)
    }

    /// Multiples of the dtype's spacing just below 1, so that none rounds up to 1.
    fn fractions(&self, stream: u64, dtype: DType) -> Result<Array> {
        let digits = match dtype {
            DType::BF16 => 8,
            DType::F16 => 11,
            DType::F32 => 24,
            _ => 53,
        };
        // Mixing the seed keeps the streams of neighbouring seeds from being shifts of each other.
        let start = mix(&mix(&self.seed.add(INCREMENT)?)?.add(stream)?)?;
        let bits = mix(&self.offsets.add(start)?)?.right_shift(64 - digits)?;
        bits.astype(dtype)?.multiply(0.5_f64.powi(digits))
    }
}

fn mix(x: &Array) -> Result<Array> {
    let mix = |x: &Array, shift: i32| x.bitwise_xor(x.right_shift(shift)?);
    let x = mix(x, 30)?.multiply(0xbf58_476d_1ce4_e5b9_u64)?;
    mix(&mix(&x, 27)?.multiply(0x94d0_49bb_1331_11eb_u64)?, 31)
}
