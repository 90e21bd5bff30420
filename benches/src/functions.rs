//! Whole functions to time. ../python/functions.py has the same for the peers.

use tenloom::DType::{Complex64 as C64, F32, F64, I64};
use tenloom::{
    Array, Complex64, DType, NewAxis, Padding, Result, ScanOptions, ScatterOp, einsum, keepdims, s,
    scan_with, select,
};

/// A name, the operands' dtype and shapes, and the function.
pub(crate) type Row = (&'static str, DType, &'static [&'static [usize]], Function);

type Function = fn(&[Array]) -> Result<Array>;

pub(crate) const FUSED: &[Row] = &[
    ("gelu", F32, &[&[2048, 2048], &[2048]], |x| gelu(&x[0] + &x[1])),
    ("softmax", F32, &[&[4096, 1024]], |x| softmax(&x[0])),
    ("layer-norm", F32, &[&[4096, 1024], &[1024], &[1024]], |x| {
        let centred = &x[0] - x[0].mean(keepdims(-1))?;
        let variance = (&centred * &centred).mean(keepdims(-1))?;
        Ok(centred * (variance + 1e-5).rsqrt()? * &x[1] + &x[2])
    }),
    ("logsumexp", F64, &[&[2048, 2048]], |x| {
        let peak = x[0].max(0)?;
        Ok((&x[0] - &peak).exp()?.sum(0)?.log()? + peak)
    }),
    ("gravity", F64, &[&[1024, 3], &[1024]], |x| {
        let apart = x[0].slice(s![NewAxis])? - x[0].slice(s![.., NewAxis])?;
        let squares = (&apart * &apart).sum(-1)? + 1e-3;
        let pull = &x[1] / (&squares * squares.sqrt()?);
        (apart * pull.expand_dims(-1)?).sum(1)
    }),
    ("stencil", F64, &[&[2048, 2048]], |x| stencil(&x[0])),
    ("phase", C64, &[&[1 << 20], &[1 << 20]], |x| {
        Ok(&x[0] * (Complex64::I * x[1].real()?).exp()? + x[1].conj()?)
    }),
    ("attention", F32, &[&[8, 512, 64], &[8, 512, 64], &[8, 512, 64]], |x| {
        let weights = softmax(&(einsum("bqd,bkd->bqk", [&x[0], &x[1]])? / 8.0))?;
        einsum("bqk,bkd->bqd", [&weights, &x[2]])
    }),
];

/// One case of each further kind of program.
pub(crate) const KINDS: &[Row] = &[
    ("erf", F32, &[&[2048, 2048]], |x| Ok(&x[0] * ((&x[0] * 0.7).erf()? + 1))),
    ("power", F64, &[&[1 << 21], &[1 << 21]], |x| Ok(x[0].pow(&x[1])? + x[0].log()? * x[1].cos()?)),
    ("masked", F32, &[&[2048, 2048], &[2048]], |x| {
        select(&x[0].greater(&x[1])?, (&x[0] * 9).astype(DType::I32)? + 1, 0)?.astype(F32)
    }),
    ("transposed", F64, &[&[2000, 2000]], |x| Ok((&x[0] + x[0].transpose([1, 0])?) * 0.5)),
    ("padded", F32, &[&[2048, 2048]], |x| stencil(&x[0].pad(vec![Padding::new(1, 1); 2], 0)?)),
    ("unit-vectors", F32, &[&[1 << 20, 3]], |x| {
        Ok(&x[0] / (&x[0] * &x[0]).sum(keepdims(-1))?.sqrt()?)
    }),
    ("short-softmax", F32, &[&[1 << 18, 10]], |x| softmax(&x[0])),
    ("batch-norm", F32, &[&[64, 64, 32, 32]], |x| {
        let centred = &x[0] - x[0].mean(keepdims([0, 2, 3]))?;
        Ok(&centred / (&centred * &centred).mean(keepdims([0, 2, 3]))?.sqrt()? + 4)
    }),
    ("modulus", C64, &[&[1 << 20], &[1 << 20]], |x| (&x[0] / &x[1]).abs()),
    ("layer", F32, &[&[2048, 256], &[256, 256], &[256]], |x| gelu(x[0].matmul(&x[1])? + &x[2])),
    ("cumsum", F64, &[&[2048, 2048]], |x| x[0].cumsum(1)?.cumsum(0)),
    ("sort", F32, &[&[256, 4096]], |x| x[0].sort(1)),
    ("gather", F32, &[&[1 << 16, 64], &[1 << 16]], |x| x[0].take(&positions(&x[1], 1 << 16)?, 0)),
    ("scatter", F64, &[&[1 << 12], &[1 << 21]], |x| {
        x[0].put(ScatterOp::Add, &positions(&x[1], 1 << 12)?, &x[1], 0)
    }),
    ("oscillator", F64, &[&[16], &[16]], |x| {
        let step = |[q, p]: [Array; 2], ()| {
            let p = p - q.sin()? * 1e-3;
            Ok(([q + &p * 1e-3, p], ()))
        };
        let start = [x[0].clone(), x[1].clone()];
        let ([q, p], ()) = scan_with(step, start, (), ScanOptions::default().length(10_000))?;
        Ok(&q * &q + &p * &p)
    }),
];

pub(crate) const SMALL: &[Row] = &[
    ("add", F64, &[&[4, 4], &[4, 4]], |x| x[0].add(&x[1])),
    ("small-call", F64, &[&[4, 4], &[4, 4]], |x| Ok(&x[0] * &x[1] + x[0].sin()?)),
];

fn gelu(x: Array) -> Result<Array> {
    let inner = (&x + 0.044_715 * x.pow(3)?) * (2.0 / std::f64::consts::PI).sqrt();
    Ok(0.5 * x * (1.0 + inner.tanh()?))
}

fn softmax(x: &Array) -> Result<Array> {
    let weights = (x - x.max(keepdims(-1))?).exp()?;
    Ok(&weights / weights.sum(keepdims(-1))?)
}

fn stencil(x: &Array) -> Result<Array> {
    let across = x.slice(s![..-2, 1..-1])? + x.slice(s![2.., 1..-1])?;
    let around = across + x.slice(s![1..-1, ..-2])? + x.slice(s![1..-1, 2..])?;
    Ok(around - 4.0 * x.slice(s![1..-1, 1..-1])?)
}

/// Positions below `count`, from values between ½ and 1½.
fn positions(x: &Array, count: usize) -> Result<Array> {
    ((x - 0.5) * (count - 1)).astype(I64)
}
