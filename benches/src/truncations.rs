//! Work that keeps only a part of a decomposition. ../python/truncations.py has the same for the peers.

use tenloom::linalg::{Hermitian, Truncation, truncated_eigh_with, truncated_svd};
use tenloom::{Array, DType, Result, einsum};

use crate::functions::Row;
use crate::losses::Loss;

const CHI: usize = 48;
/// The square of a PEPS's bond dimension.
const PAIR: usize = 16;

pub(crate) const TRUNCATIONS: &[Row] = &[("four-of-400", DType::F64, &[&[400, 400]], four_vectors)];

pub(crate) const TRUNCATION_LOSSES: &[Loss] = &[Loss {
    name: "ctmrg",
    dtype: DType::F64,
    shapes: || vec![vec![CHI; 2], vec![CHI, CHI, PAIR], vec![PAIR; 4]],
    parameters: 3,
    function: ctmrg,
}];

fn four_vectors(x: &[Array]) -> Result<Array> {
    let kept = truncated_svd(&x[0], Truncation::default().max_rank(4))?;
    (kept.u * kept.s).matmul(&kept.vh)
}

/// One step of the example `ipeps`, and a number that does not depend on the signs of its vectors.
fn ctmrg(x: &[Array]) -> Result<Array> {
    let [corner, row, site] =
        [&x[0] - x[0].mean(..)?, &x[1] - x[1].mean(..)?, &x[2] - x[2].mean(..)?];
    let grown =
        einsum("ab,acs,bdt,stuv->cvdu", [&corner, &row, &row, &site])?.reshape([CHI * PAIR; 2])?;
    let kept = truncated_eigh_with(&grown, Truncation::default().max_rank(CHI), Hermitian::Part)?;
    let vectors = kept.vectors.reshape([CHI, PAIR, CHI])?;
    let row = einsum("atc,abs,stuv,bvd->cdu", [&vectors, &row, &site, &vectors])?;
    let weights = &kept.values / kept.values.norm(..)?;
    einsum("cdu,c,d->", [&(&row / row.norm(..)?).pow(2)?, &weights, &weights])
}
