//! Transforming each row of a tensor, across threads.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, PoisonError};

use realfft::{ComplexToReal, FftError, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};
use tenloom_ops::linalg::{FourierOp, FourierScale};
use tenloom_tensor::{DType, Element, Tensor, View, ViewMut};

use crate::batch::elements;
use crate::{CopyView, Outcome};

/// The fewest points that are worth a thread.
const TASK_POINTS: usize = 1 << 14;
const MOST_PLANS: usize = 16;

/// A plan's precision, transform and number of points.
type Key = (TypeId, FourierOp, usize);

/// The most recently used comes last.
static PLANS: Mutex<Vec<(Key, Arc<dyn Any + Send + Sync>)>> = Mutex::new(Vec::new());

enum Plan<R> {
    Complex(Arc<dyn Fft<R>>),
    FromReal(Arc<dyn RealToComplex<R>>),
    ToReal(Arc<dyn ComplexToReal<R>>),
}

impl<R: FftNum> Plan<R> {
    fn of(op: FourierOp, n: usize) -> Arc<Self> {
        let key = (TypeId::of::<R>(), op, n);
        let plans = || PLANS.lock().unwrap_or_else(PoisonError::into_inner);
        let known = plans().iter().rfind(|entry| entry.0 == key).map(|entry| entry.1.clone());
        let plan = known.and_then(|plan| plan.downcast().ok()).unwrap_or_else(|| {
            Arc::new(match op {
                FourierOp::FromReal => Self::FromReal(RealFftPlanner::new().plan_fft_forward(n)),
                FourierOp::ToReal => Self::ToReal(RealFftPlanner::new().plan_fft_inverse(n)),
                FourierOp::Inverse => Self::Complex(FftPlanner::new().plan_fft_inverse(n)),
                _ => Self::Complex(FftPlanner::new().plan_fft_forward(n)),
            })
        });
        let mut plans = plans();
        plans.retain(|entry| entry.0 != key);
        if plans.len() == MOST_PLANS {
            plans.remove(0);
        }
        plans.push((key, plan.clone()));
        plan
    }
}

/// The arguments have the types of the op's shape rule, and `y` is row-major.
pub(super) fn transform(
    op: FourierOp,
    scale: FourierScale,
    x: &View<'_>,
    y: &mut ViewMut<'_>,
    copy: CopyView,
) -> Outcome {
    let n = if op == FourierOp::ToReal { y.shape() } else { x.shape() }[x.rank() - 1];
    let factor = match scale {
        FourierScale::One => 1.0,
        FourierScale::OverRoot => (n as f64).sqrt().recip(),
        FourierScale::OverLength => (n as f64).recip(),
    };
    match x.dtype().real() {
        _ if y.layout().is_empty() => Ok(()),
        DType::F32 => transform_rows(&Plan::of(op, n), n, factor as f32, x, y, copy),
        _ => transform_rows(&Plan::of(op, n), n, factor, x, y, copy),
    }
}

fn transform_rows<R: FftNum + Element>(
    plan: &Plan<R>,
    n: usize,
    factor: R,
    x: &View<'_>,
    y: &mut ViewMut<'_>,
    copy: CopyView,
) -> Outcome
where
    Complex<R>: Element,
{
    let (half, zero) = (n / 2 + 1, Complex::new(R::zero(), R::zero()));
    let size = [y.layout().len() / y.shape()[y.rank() - 1], n];
    // The real transforms overwrite their input.
    let own_copy = || -> Outcome<Tensor> {
        let mut rows = Tensor::zeros(x.dtype(), x.shape())?;
        copy(x.clone(), &mut rows.view_mut()?)?;
        Ok(rows)
    };
    Ok(match plan {
        Plan::Complex(plan) => {
            copy(x.clone(), y)?;
            in_tasks::<R, Complex<R>>(size, &mut [], elements(y)?, &|_, y| {
                plan.process(y);
                y.iter_mut().for_each(|z| *z = *z * factor);
                Ok(())
            })
        }
        Plan::FromReal(plan) => {
            let mut x = own_copy()?;
            in_tasks::<R, _>(size, elements(&mut x.view_mut()?)?, elements(y)?, &|x, y| {
                let mut scratch = vec![zero; plan.get_scratch_len()];
                x.iter_mut().for_each(|x| *x = *x * factor);
                let mut rows = x.chunks_mut(n).zip(y.chunks_mut(half));
                rows.try_for_each(|(x, y)| plan.process_with_scratch(x, y, &mut scratch))
            })
        }
        Plan::ToReal(plan) => {
            let mut x = own_copy()?;
            in_tasks::<Complex<R>, _>(size, elements(&mut x.view_mut()?)?, elements(y)?, &|x, y| {
                let mut scratch = vec![zero; plan.get_scratch_len()];
                x.iter_mut().for_each(|z| *z = *z * factor);
                x.chunks_mut(half).zip(y.chunks_mut(n)).try_for_each(|(x, y)| {
                    // A real signal has no sine of the lowest or of the highest frequency.
                    x[0].im = R::zero();
                    x[if n.is_multiple_of(2) { n / 2 } else { 0 }].im = R::zero();
                    plan.process_with_scratch(x, y, &mut scratch)
                })
            })
        }
    }?)
}

type Work<'a, X, Y> = &'a (dyn Fn(&mut [X], &mut [Y]) -> Result<(), FftError> + Sync);

/// Has `work` transform all `rows` of `n` points, some at a time.
fn in_tasks<X: Send, Y: Send>(
    [rows, n]: [usize; 2],
    x: &mut [X],
    y: &mut [Y],
    work: Work<'_, X, Y>,
) -> Result<(), FftError> {
    let half = rows / 2;
    if half * n < TASK_POINTS {
        return work(x, y);
    }
    let (x, y) = (x.split_at_mut(x.len() / rows * half), y.split_at_mut(y.len() / rows * half));
    let (first, second) = rayon::join(
        || in_tasks([half, n], x.0, y.0, work),
        || in_tasks([rows - half, n], x.1, y.1, work),
    );
    first.and(second)
}
