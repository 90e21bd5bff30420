//! What the machine allows: copying memory, and multiplying in registers.

use std::hint::black_box;

use rayon::prelude::*;
use tenloom::tensor::Buffer;
use tenloom::{Array, DType, jit};
use tenloom_benches::{Steps, Work};

use crate::Result;
use crate::native::{Call, best_time};

/// The slower of a copy of as many bytes as the work reads and writes, and of its arithmetic at the processor's peak.
pub(crate) fn of(
    work: &Work,
    path: Option<Steps>,
    operands: &[Array],
) -> Result<Option<Box<dyn Call>>> {
    let Some(function) = work.function(path) else { return Ok(None) };
    let gradient = work.gradient();
    let compiled = jit(|x: Vec<Array>| match &gradient {
        Some(gradient) => gradient(x),
        None => Ok(vec![function(&x)?]),
    });
    let results = compiled.call(operands.into())?;
    let moved = operands.iter().chain(&results).map(bytes).sum::<Result<usize>>()?;
    let mut copy = PlainCopy::new(moved / 2)?;
    let flops = compiled.explain(operands.into())?.flops();
    let mut arithmetic = MultiplyAdds { count: flops / 2.0, dtype: results[0].dtype().real() };
    let is_memory_bound = best_time(&mut copy, 0.02)? > best_time(&mut arithmetic, 0.02)?;
    Ok(Some(if is_memory_bound { Box::new(copy) } else { Box::new(arithmetic) }))
}

pub(crate) fn bytes(x: &Array) -> Result<usize> {
    Ok(x.shape()?.iter().product::<usize>() * x.dtype().size())
}

pub(crate) struct PlainCopy {
    source: Buffer,
    target: Buffer,
}

impl PlainCopy {
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        let mut source = Buffer::zeroed(bytes)?;
        // Pages that were never written would all be one page of zeros.
        source.as_mut().fill(1);
        Ok(Self { source, target: Buffer::zeroed(bytes)? })
    }
}

impl Call for PlainCopy {
    fn repeat(&mut self, count: u32) -> Result {
        let share = self.source.len().div_ceil(rayon::current_num_threads()).max(1);
        let parts =
            self.target.as_mut().par_chunks_mut(share).zip(self.source.as_mut().par_chunks(share));
        parts.for_each(|(to, from)| {
            (0..count).for_each(|_| black_box(&mut *to).copy_from_slice(from))
        });
        Ok(())
    }

    fn result(&self) -> Result<Array> {
        Ok(Array::scalar(0)?)
    }
}

struct MultiplyAdds {
    count: f64,
    dtype: DType,
}

impl Call for MultiplyAdds {
    fn repeat(&mut self, count: u32) -> Result {
        // A vector holds twice as many of `f32`, which take as long as `f64` do.
        let of_doubles =
            self.count * f64::from(count) / if self.dtype == DType::F32 { 2.0 } else { 1.0 };
        rayon::broadcast(|pool| multiply_add(of_doubles as usize / pool.num_threads()));
        Ok(())
    }

    fn result(&self) -> Result<Array> {
        Ok(Array::scalar(0)?)
    }
}

#[allow(unsafe_code)]
fn multiply_add(count: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn with_avx512(count: usize) {
            in_registers::<96>(count);
        }
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2(count: usize) {
            in_registers::<48>(count);
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the processor has the feature.
            return unsafe { with_avx512(count) };
        } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: as above.
            return unsafe { with_avx2(count) };
        }
    }
    in_registers::<48>(count);
}

/// The sums fill a dozen vectors or more, so that no multiply-add waits for another.
#[inline(always)]
fn in_registers<const SUMS: usize>(count: usize) {
    let (mut sums, factor) = black_box(([0.0_f64; SUMS], 0.5_f64));
    for _ in 0..count / SUMS {
        sums.iter_mut().for_each(|sum| *sum = factor.mul_add(factor, *sum));
    }
    black_box(sums);
}
