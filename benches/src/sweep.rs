//! Every op of `Array`, one at a time and eagerly. ../python/sweep.py has the same for the peers.

use tenloom::{
    Array, DType, NewAxis, Padding, Result, ScatterOp, concatenate, lexsort, s, select, stack,
};

use self::Operand::{
    Above1, Below1, Complex, Indices, Integer, Mask, Positions, Real, Shift, Vector,
};

/// The sides of the square operands.
pub(crate) const SIDES: [usize; 2] = [8, 1024];

/// What an operand holds. Unless it says otherwise, it is a square matrix.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    /// Between ½ and 1½.
    Real,
    Below1,
    Above1,
    Complex,
    /// From 1 to 1,000, and from 0 to 7.
    Integer,
    Shift,
    Mask,
    /// Positions along an axis.
    Indices,
    /// As `Indices`, and as `Real`, with one axis.
    Positions,
    Vector,
}

impl Operand {
    pub(crate) fn shape(self, side: usize) -> Vec<usize> {
        vec![side; if matches!(self, Positions | Vector) { 1 } else { 2 }]
    }

    /// From random values between ½ and 1½.
    pub(crate) fn of(self, x: Array) -> Result<Array> {
        let below = |end: usize| ((&x - 0.5) * (end as f64 - 0.01)).astype(DType::I64);
        match self {
            Real | Vector => Ok(x),
            Below1 => Ok((x - 1.0) * 1.9),
            Above1 => Ok(x * 3.0),
            Complex => x.complex(1.0 - x.transpose(..)?),
            Integer => below(1000)?.add(1),
            Shift => below(8),
            Mask => x.less(1.0),
            Indices | Positions => below(x.shape()?[0]),
        }
    }
}

type Function = fn(&[Array]) -> Result<Array>;

/// Each row is some methods and their operands, or a name, operands and a function.
macro_rules! table {
    ($($($method:ident)+: $operands:expr => $arguments:tt;)* - $($name:literal $given:tt $function:expr;)*) => {
        pub(crate) const OPS: &[(&str, &[Operand], Function)] =
            &[$($((stringify!($method), &$operands, table!(@ $method $arguments)),)+)* $(($name, &$given, $function),)*];
    };
    (@ $method:ident (x)) => { |x| x[0].$method(&x[1]) };
    (@ $method:ident ($($argument:expr)?)) => { |x| x[0].$method($($argument)?) };
}

table! {
    abs negative sign floor ceil round isfinite isinf isnan sqrt rsqrt cbrt exp expm1 log log1p logistic erf: [Real] => ();
    sin cos tan sinh cosh tanh atan asinh ravel: [Real] => ();
    asin acos atanh: [Below1] => ();
    acosh: [Above1] => ();
    conj angle: [Complex] => ();
    invert: [Integer] => ();
    flatnonzero: [Mask] => ();
    embed_diagonal: [Vector] => ();
    add subtract multiply divide floor_divide remainder pow atan2 maximum minimum complex matmul: [Real, Real] => (x);
    equal not_equal less less_equal greater greater_equal: [Real, Real] => (x);
    bitwise_and bitwise_or bitwise_xor: [Integer, Integer] => (x);
    left_shift right_shift: [Integer, Shift] => (x);
    extract: [Real, Mask] => (x);
    kron: [Vector, Vector] => (x);
    sum prod max min mean var std norm sum_of_squares argmax argmin logsumexp softmax: [Real] => (1);
    cumsum cumprod cummax cummin sort argsort flip: [Real] => (1);
    any all: [Mask] => (1);
    tril triu: [Real] => (0);
    -
    "sum-0" [Real] |x| x[0].sum(0);
    "sum-all" [Real] |x| x[0].sum(..);
    "max-0" [Real] |x| x[0].max(0);
    "max-all" [Real] |x| x[0].max(..);
    "argmax-0" [Real] |x| x[0].argmax(0);
    "argmax-all" [Real] |x| x[0].argmax(..);
    "var-0" [Real] |x| x[0].var(0);
    "cumsum-0" [Real] |x| x[0].cumsum(0);
    "cumsum-all" [Real] |x| x[0].ravel()?.cumsum(0);
    "sort-0" [Real] |x| x[0].sort(0);
    "sort-all" [Real] |x| x[0].ravel()?.sort(0);
    "argsort-all" [Real] |x| x[0].ravel()?.argsort(0);
    "lexsort" [Integer, Real] |x| lexsort([&x[1], &x[0]], 1);
    "count" [Mask] |x| x[0].sum(..);
    "add-scalar" [Real] |x| x[0].add(2.5);
    "add-row" [Real, Vector] |x| x[0].add(&x[1]);
    "add-transposed" [Real, Real] |x| x[0].add(x[1].transpose(..)?);
    "square" [Real] |x| x[0].pow(2);
    "int-multiply" [Integer, Integer] |x| x[0].multiply(&x[1]);
    "int-divide" [Integer, Integer] |x| x[0].floor_divide(&x[1]);
    "int-remainder" [Integer, Integer] |x| x[0].remainder(&x[1]);
    "int-pow" [Shift, Shift] |x| x[0].pow(&x[1]);
    "complex-multiply" [Complex, Complex] |x| x[0].multiply(&x[1]);
    "complex-divide" [Complex, Complex] |x| x[0].divide(&x[1]);
    "complex-abs" [Complex] |x| x[0].abs();
    "complex-exp" [Complex] |x| x[0].exp();
    "complex-log" [Complex] |x| x[0].log();
    "complex-sqrt" [Complex] |x| x[0].sqrt();
    "complex-sin" [Complex] |x| x[0].sin();
    "complex-pow" [Complex, Complex] |x| x[0].pow(&x[1]);
    "to-int" [Above1] |x| x[0].astype(DType::I32);
    "to-float" [Integer] |x| x[0].astype(DType::F32);
    "to-half" [Real] |x| x[0].astype(DType::F16);
    "clip" [Real] |x| x[0].clip(0.7, 1.2);
    "select" [Mask, Real, Real] |x| select(&x[0], &x[1], &x[2]);
    "take" [Real, Positions] |x| x[0].take(&x[1], 0);
    "take-1" [Real, Positions] |x| x[0].take(&x[1], 1);
    "take_along_axis" [Real, Indices] |x| x[0].take_along_axis(&x[1], 1);
    "put" [Real, Positions, Real] |x| x[0].put(ScatterOp::Add, &x[1], &x[2], 0);
    "put_along_axis" [Real, Indices, Real] |x| x[0].put_along_axis(ScatterOp::Add, &x[1], &x[2], 1);
    "with_slice" [Real, Vector] |x| x[0].with_slice(s![1..;2], &x[1]);
    "concatenate" [Real, Real] |x| concatenate(x, 1);
    "stack" [Real, Real] |x| stack(x, 2);
    "pad" [Real] |x| x[0].pad(vec![Padding::new(1, 2); 2], 0);
    "transposed-copy" [Real] |x| x[0].transpose(..)?.ravel();
    "slice" [Real] |x| x[0].slice(s![1..-1, NewAxis, ..;2]);
    "transpose" [Real] |x| x[0].transpose(..);
    "diagonal" [Real] |x| x[0].diagonal(0, [0, 1]);
    "matrix-times-vector" [Real, Vector] |x| x[0].matmul(&x[1]);
    "vector-times-matrix" [Vector, Real] |x| x[0].matmul(&x[1]);
    "full_like" [Real] |x| x[0].full_like(2.5);
    "eye" [Vector] |x| Array::eye(x[0].dim(0)?);
    "arange" [Vector] |x| Array::arange(x[0].shape()?[0].pow(2));
    "linspace" [Vector] |x| Array::linspace(0.0, 1.0, x[0].shape()?[0].pow(2));
    "uniform" [Real] |x| Array::uniform(x[0].shape()?, x[0].dtype(), 1);
    "normal" [Real] |x| Array::normal(x[0].shape()?, x[0].dtype(), 1);
}
