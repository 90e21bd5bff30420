//! Functions whose gradients are timed. ../python/functions.py has the same for the peers.

use tenloom::{Array, DType, NewAxis, Path, Result, Subscripts, einsum, keepdims, s, select};

pub(crate) struct Loss {
    pub name: &'static str,
    pub dtype: DType,
    pub shapes: fn() -> Vec<Vec<usize>>,
    /// The number of leading operands that get a gradient. The others are data.
    pub parameters: usize,
    pub function: fn(&[Array]) -> Result<Array>,
}

pub(crate) const LOSSES: &[Loss] = &[
    Loss {
        name: "mlp",
        dtype: DType::F32,
        shapes: || {
            let layers = [[784, 512], [512, 512], [512, 10]];
            let parameters = layers.into_iter().flat_map(|[from, to]| [vec![from, to], vec![to]]);
            parameters.chain([vec![256, 784], vec![256, 10]]).collect()
        },
        parameters: 6,
        function: mlp,
    },
    Loss {
        name: "mixture",
        dtype: DType::F64,
        shapes: || vec![vec![25], vec![25, 10], vec![25, 10, 10], vec![10_000, 10]],
        parameters: 3,
        function: mixture,
    },
    Loss {
        name: "lennard-jones",
        dtype: DType::F64,
        shapes: || vec![vec![1024, 3]],
        parameters: 1,
        function: lennard_jones,
    },
    Loss {
        name: "network",
        dtype: DType::F64,
        shapes: || (0..2 * SITES).map(|tensor| site_shape(tensor / 2)).collect(),
        parameters: 2 * SITES,
        function: network,
    },
];

/// The cross-entropy of three layers.
fn mlp(x: &[Array]) -> Result<Array> {
    let layer =
        |input: &Array, number: usize| input.matmul(&x[2 * number])?.add(&x[2 * number + 1]);
    let scores = layer(&layer(&layer(&x[6], 0)?.tanh()?, 1)?.tanh()?, 2)?;
    ((logsumexp(&scores)? - scores) * &x[7]).sum(1)?.mean(..)
}

/// The log-likelihood of points under Gaussians, each with a triangular factor of its precision.
fn mixture(x: &[Array]) -> Result<Array> {
    let (weights, means, factors, points) = (&x[0], &x[1], &x[2], &x[3]);
    let whitened = einsum("kij,nkj->nki", [&factors.tril(0)?, &(points.expand_dims(1)? - means)])?;
    let log_determinants = einsum("kii->ki", [factors])?.log()?.sum(1)?;
    let terms = weights + log_determinants - 0.5 * (&whitened * &whitened).sum(2)?;
    Ok(logsumexp(&terms)?.mean(..)? - logsumexp(weights)?.sum(..)?)
}

fn lennard_jones(x: &[Array]) -> Result<Array> {
    let apart = x[0].slice(s![NewAxis])? - x[0].slice(s![.., NewAxis])?;
    let numbers = Array::arange(x[0].dim(0)?)?;
    let is_pair = numbers.expand_dims(1)?.less(&numbers)?;
    let attraction = select(&is_pair, (&apart * &apart).sum(-1)?, 1.0)?.pow(-3)?;
    select(&is_pair, 4.0 * (&attraction * &attraction - &attraction), 0.0)?.sum(..)
}

const SITES: usize = 100;

fn site_shape(site: usize) -> Vec<usize> {
    let bond = |number: usize| if number.is_multiple_of(SITES) { 1 } else { 16 + number * 5 % 9 };
    vec![8 + site * 37 % 120, bond(site), bond(site + 1)]
}

/// The inner product of two matrix product states, swept from the last site to the first.
fn network(x: &[Array]) -> Result<Array> {
    let labels = |tensor: i64| {
        let (site, state) = (3 * (tensor / 2), 1 + tensor % 2);
        [site, site + state, site + 3 + state]
    };
    let sweep = Path::new((1..x.len()).rev().map(|last| [last - 1, last]));
    let subscripts = Subscripts::from_labels((0..x.len() as i64).map(labels), []);
    einsum(subscripts.with_path(&sweep)?, x)
}

/// Along the last axis, which is kept.
fn logsumexp(x: &Array) -> Result<Array> {
    let peak = tenloom::stop_gradient(x.max(keepdims(-1))?)?;
    Ok((x - &peak).exp()?.sum(keepdims(-1))?.log()? + peak)
}
