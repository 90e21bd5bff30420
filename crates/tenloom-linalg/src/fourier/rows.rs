//! Transforming each row of a tensor, across threads.

use std::any::{Any, TypeId};
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use rayon::prelude::*;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};
use tenloom_array::Array;
use tenloom_ops::ExtensionError;
use tenloom_runtime::planning::Recent;
use tenloom_tensor::{Element, Tensor};

use super::op::Transform;

/// A task has so many points at least.
const TASK_POINTS: usize = 1 << 14;

/// Each with its precision, its transform and its number of points.
type Cached = ((TypeId, Transform, usize), Arc<dyn Any + Send + Sync>);

static PLANS: LazyLock<Recent<Cached, 16>> = LazyLock::new(Recent::default);

enum Plan<R> {
    Complex(Arc<dyn Fft<R>>),
    FromReal(Arc<dyn RealToComplex<R>>),
    ToReal(Arc<dyn ComplexToReal<R>>),
}

impl<R: FftNum> Plan<R> {
    fn of(transform: Transform, n: usize) -> Arc<Self> {
        let key = (TypeId::of::<R>(), transform, n);
        let plan = || match transform {
            Transform::Forward => Self::Complex(FftPlanner::new().plan_fft_forward(n)),
            Transform::Inverse => Self::Complex(FftPlanner::new().plan_fft_inverse(n)),
            Transform::FromReal => Self::FromReal(RealFftPlanner::new().plan_fft_forward(n)),
            Transform::ToReal => Self::ToReal(RealFftPlanner::new().plan_fft_inverse(n)),
        };
        let Ok((_, found)) = PLANS.find_or_make(
            |known| known.0 == key,
            || Ok::<Cached, Infallible>((key, Arc::new(plan()))),
        );
        found.downcast().unwrap_or_else(|_| Arc::new(plan()))
    }
}

/// The transform of `n` points along the last axis, times `factor`.
pub(super) fn transform<R: FftNum + Element>(
    transform: Transform,
    x: &Tensor,
    n: usize,
    factor: R,
) -> Result<Tensor, ExtensionError>
where
    Complex<R>: Element,
{
    let (half, zero) = (n / 2 + 1, Complex::new(R::zero(), R::zero()));
    let shape = |length: usize| [&x.shape()[..x.rank() - 1], &[length]].concat();
    let mut y = match transform {
        Transform::ToReal => Tensor::zeros(R::DTYPE, &shape(n))?,
        Transform::FromReal => Tensor::zeros(Complex::<R>::DTYPE, &shape(half))?,
        _ if x.layout().is_empty() => Tensor::zeros(x.dtype(), x.shape())?,
        _ => Tensor::from_vec(x.shape(), Array::from(x.clone()).to_vec::<Complex<R>>()?)?,
    };
    if y.layout().is_empty() {
        return Ok(y);
    }
    let (x, rows) = (Array::from(x.clone()), TASK_POINTS.div_ceil(n));
    match &*Plan::<R>::of(transform, n) {
        Plan::Complex(plan) => {
            in_tasks(elements(&mut y)?.chunks_mut(rows * n), |task: &mut [Complex<R>]| {
                plan.process(task);
                task.iter_mut().for_each(|z| *z = *z * factor);
                Ok(())
            })
        }
        Plan::FromReal(plan) => {
            let mut x = x.to_vec::<R>()?;
            in_tasks(
                x.chunks_mut(rows * n).zip(elements(&mut y)?.chunks_mut(rows * half)),
                |(x, y)| {
                    let mut scratch = vec![zero; plan.get_scratch_len()];
                    x.iter_mut().for_each(|x| *x = *x * factor);
                    let mut rows = x.chunks_mut(n).zip(y.chunks_mut(half));
                    rows.try_for_each(|(x, y)| plan.process_with_scratch(x, y, &mut scratch))
                },
            )
        }
        Plan::ToReal(plan) => {
            let mut x = x.to_vec::<Complex<R>>()?;
            in_tasks(
                x.chunks_mut(rows * half).zip(elements(&mut y)?.chunks_mut(rows * n)),
                |(x, y)| {
                    let mut scratch = vec![zero; plan.get_scratch_len()];
                    x.iter_mut().for_each(|z| *z = *z * factor);
                    x.chunks_mut(half).zip(y.chunks_mut(n)).try_for_each(|(x, y)| {
                        // A real signal has no sine of the lowest or of the highest frequency.
                        x[0].im = R::zero();
                        x[if n.is_multiple_of(2) { n / 2 } else { 0 }].im = R::zero();
                        plan.process_with_scratch(x, y, &mut scratch)
                    })
                },
            )
        }
    }?;
    Ok(y)
}

/// Of a new tensor, which is dense.
fn elements<T: Element>(tensor: &mut Tensor) -> tenloom_tensor::Result<&mut [T]> {
    Ok(tensor.view_mut()?.typed()?.into_slice().unwrap_or_default())
}

fn in_tasks<Task: Send>(
    mut tasks: impl ExactSizeIterator<Item = Task>,
    work: impl Fn(Task) -> Result<(), realfft::FftError> + Send + Sync,
) -> Result<(), realfft::FftError> {
    match tasks.len() {
        1 => tasks.try_for_each(work),
        _ => Vec::from_iter(tasks).into_par_iter().try_for_each(work),
    }
}
