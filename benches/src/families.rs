//! More functions of the kinds that `fused` has, and gradients of such. ../python/families.py has the same for the peers.

use tenloom::DType::{F32, F64};
use tenloom::{
    Array, NewAxis, Result, ScanOptions, concatenate, keepdims, s, scan, scan_with, select,
};

use crate::functions::Row;
use crate::losses::Loss;

pub(crate) const FAMILIES: &[Row] = &[
    ("rms-norm", F32, &[&[2048, 768], &[768]], |x| {
        Ok(&x[0] * ((&x[0] * &x[0]).mean(keepdims(-1))? + 1e-6).rsqrt()? * &x[1])
    }),
    ("group-norm", F32, &[&[16, 8, 8, 28, 28]], |x| standardised(&x[0], &[2, 3, 4])),
    ("column-norm", F64, &[&[4000, 300]], |x| standardised(&x[0], &[0])),
    ("log-softmax", F32, &[&[256, 10_000]], |x| Ok(&x[0] - x[0].logsumexp(keepdims(-1))?)),
    ("softmax-64", F64, &[&[20_000, 64]], |x| x[0].softmax(-1)),
    ("stencil-3d", F32, &[&[130, 130, 130]], |x| {
        let x = &x[0];
        let first = x.slice(s![..-2, 1..-1, 1..-1])? + x.slice(s![2.., 1..-1, 1..-1])?;
        let second = x.slice(s![1..-1, ..-2, 1..-1])? + x.slice(s![1..-1, 2.., 1..-1])?;
        let third = x.slice(s![1..-1, 1..-1, ..-2])? + x.slice(s![1..-1, 1..-1, 2..])?;
        Ok(x.slice(s![1..-1, 1..-1, 1..-1])? * 0.4 + (first + second + third) * 0.1)
    }),
    ("periodic", F64, &[&[1000, 1000]], |x| {
        let around = rolled(&x[0], 1, 0)?
            + rolled(&x[0], 1, 1)?
            + rolled(&x[0], -1, 0)?
            + rolled(&x[0], -1, 1)?;
        Ok(&x[0] + 0.1 * (around - 3.0 * &x[0] - x[0].pow(3)?))
    }),
    ("diffusion", F64, &[&[1000, 1000]], |x| {
        let flux = x[0].exp()?;
        Ok(flux.slice(s![2.., 1..-1])?
            + flux.slice(s![..-2, 1..-1])?
            + flux.slice(s![1..-1, 2..])? * flux.slice(s![1..-1, ..-2])?)
    }),
    ("coulomb", F64, &[&[1500, 3], &[1500]], coulomb),
    ("kernel-sum", F32, &[&[2000, 8], &[1500, 8], &[1500]], |x| {
        ((-squared_distances(&x[0], &x[1])?).exp()? * &x[2]).sum(1)
    }),
    ("nearest", F32, &[&[2000, 32], &[200, 32]], |x| squared_distances(&x[0], &x[1])?.min(1)),
    ("swiglu", F32, &[&[1024, 2048], &[1024, 2048]], |x| Ok(&x[0] * x[0].logistic()? * &x[1])),
    ("adam", F32, &[&[1 << 20], &[1 << 20], &[1 << 20], &[1 << 20]], |x| {
        let (mean, square) = (0.9 * &x[1] + 0.1 * &x[3], 0.999 * &x[2] + 0.001 * &x[3] * &x[3]);
        Ok(&x[0] - 1e-3 * mean / (square.sqrt()? + 1e-8))
    }),
    ("polynomial", F64, &[&[1 << 17]], |x| {
        Ok((1..=12).fold(x[0].clone(), |sum, k| sum * &x[0] + 1.0 / f64::from(k)))
    }),
];

pub(crate) const FAMILY_LOSSES: &[Loss] = &[
    Loss {
        name: "layer-norm-loss",
        dtype: F32,
        shapes: || vec![vec![2048, 512], vec![512], vec![512], vec![2048, 512]],
        parameters: 3,
        function: |x| ((standardised(&x[0], &[1])? * &x[1] + &x[2]).tanh()? * &x[3]).sum(..),
    },
    Loss {
        name: "cross-entropy",
        dtype: F32,
        shapes: || vec![vec![1024, 2000]; 2],
        parameters: 1,
        function: |x| ((x[0].logsumexp(keepdims(1))? - &x[0]) * &x[1]).sum(..),
    },
    Loss {
        name: "coulomb-forces",
        dtype: F64,
        shapes: || vec![vec![1000, 3], vec![1000]],
        parameters: 1,
        function: coulomb,
    },
    Loss {
        name: "field-energy",
        dtype: F64,
        shapes: || vec![vec![1000, 1000]],
        parameters: 1,
        function: |x| {
            let (down, across) = (
                x[0].slice(s![1..])? - x[0].slice(s![..-1])?,
                x[0].slice(s![.., 1..])? - x[0].slice(s![.., ..-1])?,
            );
            Ok(down.pow(2)?.sum(..)?
                + across.pow(2)?.sum(..)?
                + (x[0].pow(2)? - 1.0).pow(2)?.sum(..)?)
        },
    },
    Loss {
        name: "rosenbrock",
        dtype: F64,
        shapes: || vec![vec![1 << 20]],
        parameters: 1,
        function: |x| {
            let (first, next) = (x[0].slice(s![..-1])?, x[0].slice(s![1..])?);
            (100.0 * (next - first.pow(2)?).pow(2)? + (1.0 - first).pow(2)?).sum(..)
        },
    },
];

/// Each takes 100,000 steps.
pub(crate) const SCANS: &[Row] = &[
    ("smoothing", F32, &[&[100_000]], |x| {
        let step = |mean: Array, x: Array| {
            let mean = 0.9 * mean + 0.1 * x;
            Ok((mean.clone(), mean))
        };
        Ok(scan(step, x[0].slice(s![0])?, x[0].clone())?.1)
    }),
    ("pendulum", F64, &[&[], &[]], |x| {
        let step = |[q, p]: [Array; 2], ()| {
            let p = p - q.sin()? * 1e-4;
            Ok(([q + &p * 1e-4, p], ()))
        };
        let ([q, p], ()) = scan_with(
            step,
            [x[0].clone(), x[1].clone()],
            (),
            ScanOptions::default().length(100_000),
        )?;
        Ok(&q * &q + &p * &p)
    }),
    ("kalman", F64, &[&[100_000]], |x| {
        let step = |[mean, variance]: [Array; 2], x: Array| {
            let gain = (&variance + 0.01) / (&variance + 0.51);
            let mean = select(&x.greater(0.6)?, &mean + &gain * (&x - &mean), &mean)?;
            Ok(([mean.clone(), gain * 0.5], mean))
        };
        Ok(scan(step, [x[0].slice(s![0])?, x[0].slice(s![1])?], x[0].clone())?.1)
    }),
];

fn standardised(x: &Array, axes: &[usize]) -> Result<Array> {
    let centred = x - x.mean(keepdims(axes))?;
    Ok(&centred * ((&centred * &centred).mean(keepdims(axes))? + 1e-5).rsqrt()?)
}

fn rolled(x: &Array, by: isize, axis: usize) -> Result<Array> {
    let parts = if axis == 0 {
        [x.slice(s![-by..])?, x.slice(s![..-by])?]
    } else {
        [x.slice(s![.., -by..])?, x.slice(s![.., ..-by])?]
    };
    concatenate(parts, axis)
}

fn squared_distances(x: &Array, y: &Array) -> Result<Array> {
    (x.slice(s![.., NewAxis])? - y).pow(2)?.sum(-1)
}

fn coulomb(x: &[Array]) -> Result<Array> {
    (x[1].expand_dims(1)? * &x[1] / (squared_distances(&x[0], &x[0])? + 1e-2).sqrt()?).sum(..)
}
