//! Factorising all blocks of a block-diagonal matrix at once.

use std::sync::Arc;

use tenloom_array::{Array, Error, Result, concatenate, s, stop_gradient};
use tenloom_ops::grouped::{CopiedBlock, CopyGroup, GroupedOp, MatrixGroup, Tile, TiledVector};
use tenloom_ops::linalg::LeadingOp;
use tenloom_ops::{IndexAxes, Op};

use crate::matrix::{inexact, one_result, results};
use crate::truncated::track_kept;
use crate::{Absorb, Qr, Truncation};

/// Row-major matrices of different shapes, which follow one another in a vector. So do those of each result.
///
/// A factorisation is one op, whose matrices the threads share out.
///
/// ```
/// use tenloom_array::Array;
/// use tenloom_linalg::BlockDiagonal;
///
/// let elements = Array::from_vec([3], vec![-2.0, 3.0, 4.0])?;
/// let factors = BlockDiagonal::new(&elements, vec![[1, 1], [2, 1]])?.qr()?;
/// assert_eq!(factors.r.to_vec::<f64>()?, [2.0, 5.0]);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BlockDiagonal {
    elements: Array,
    group: Arc<MatrixGroup>,
}

/// The singular values or the eigenvalues of each block, and their vectors, before it is known which to keep.
#[derive(Clone, Debug)]
pub struct BlockSpectrum {
    matrices: BlockDiagonal,
    /// The left vectors, the values and, for an SVD, the right vectors. They have no derivative.
    factors: Vec<Array>,
}

/// The first values of each block, with their vectors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeptBlocks {
    /// As those of [`truncated_svd`](crate::truncated_svd), in that order. An eigendecomposition has only the first two.
    pub factors: Vec<Array>,
    /// Those that were discarded too.
    pub all_values: Array,
}

impl BlockDiagonal {
    /// No block may be empty.
    pub fn new(elements: &Array, shapes: Vec<[usize; 2]>) -> Result<Self> {
        let group = MatrixGroup::new(shapes).map_err(Error::custom)?.into();
        Ok(Self { elements: inexact(elements)?, group })
    }

    /// The elements of all blocks, in the dtype that they are factorised in.
    pub fn elements(&self) -> &Array {
        &self.elements
    }

    /// The [`qr`](crate::qr) of each block.
    pub fn qr(&self) -> Result<Qr> {
        results(self.op(GroupedOp::Qr), [&self.elements]).map(|[q, r]| Qr { q, r })
    }

    /// The [`expm`](crate::expm) of each block.
    pub fn expm(&self) -> Result<Array> {
        one_result(self.op(GroupedOp::Expm), [&self.elements])
    }

    /// The [`svd`](crate::svd) of each block.
    pub fn svd(&self) -> Result<BlockSpectrum> {
        self.spectrum::<3>(GroupedOp::Svd)
    }

    /// The eigenpairs of each block's Hermitian part, by descending modulus.
    pub fn eigh(&self) -> Result<BlockSpectrum> {
        self.spectrum::<2>(GroupedOp::Eigh)
    }

    fn spectrum<const N: usize>(&self, op: GroupedOp) -> Result<BlockSpectrum> {
        let factors: [Array; N] = results(self.op(op), [stop_gradient(self.elements.clone())?])?;
        Ok(BlockSpectrum { matrices: self.clone(), factors: factors.into() })
    }

    fn op(&self, op: GroupedOp) -> Op {
        Op::GroupedMatrix { op, group: self.group.clone() }
    }
}

/// The shapes of the factors of a matrix, for so many values. The values are a row.
fn factor_shapes([m, n]: [usize; 2], count: usize) -> [[usize; 2]; 3] {
    [[m, count], [1, count], [count, n]]
}

impl BlockSpectrum {
    /// The values of all blocks, without a derivative.
    pub fn values(&self) -> &Array {
        &self.factors[1]
    }

    /// Keeps so many values of each block, which must have them. With `absorb`, singular values are also multiplied into
    /// their vectors.
    pub fn keep(&self, ranks: &[usize], absorb: Option<Absorb>) -> Result<KeptBlocks> {
        let shapes = self.matrices.group.shapes();
        let fits = |(&[m, n], &rank): (&[usize; 2], &usize)| rank <= m.min(n);
        if ranks.len() != shapes.len() || !shapes.iter().zip(ranks).all(fits) {
            return Err(Error::custom(
                "each block needs a rank, which is at most its number of values",
            ));
        }
        let absorb = absorb.filter(|_| self.factors.len() == 3);
        match self.factors.len() {
            _ if !self.matrices.elements.is_traced() || shapes.is_empty() => {
                self.cut(ranks, absorb)
            }
            3 => self.tracked::<3>(LeadingOp::Svd, ranks, absorb),
            _ => self.tracked::<2>(LeadingOp::Eigh, ranks, absorb),
        }
    }

    fn cut(&self, ranks: &[usize], absorb: Option<Absorb>) -> Result<KeptBlocks> {
        let blocks = || self.matrices.group.shapes().iter().zip(ranks);
        let shapes = |factor: usize| {
            blocks().map(move |(&[m, n], &rank)| {
                [m.min(n), rank].map(|it| factor_shapes([m, n], it)[factor])
            })
        };
        let factors = self.factors.iter().enumerate().map(|(i, whole)| corners(whole, shapes(i)));
        let mut factors = factors.collect::<Result<Vec<_>>>()?;
        for (factor, weights) in absorb.map_or(Ok(Vec::new()), |it| it.weights(&factors[1]))? {
            let (mut positions, mut first) =
                (Vec::with_capacity(factors[factor].size().value()?), 0);
            for ([_, [m, n]], rank) in shapes(factor).zip(ranks) {
                let value = |i: usize, j: usize| (first + if factor == 0 { j } else { i }) as i64;
                (0..m).for_each(|i| positions.extend((0..n).map(|j| value(i, j))));
                first += rank;
            }
            let positions = Array::from_vec([positions.len(), 1], positions)?;
            let axes =
                IndexAxes { collapsed: vec![0], indexed: vec![0], ..IndexAxes::default() }.into();
            let weights =
                one_result(Op::Gather { axes, window: Vec::new() }, [weights, positions])?;
            factors[factor] = factors[factor].multiply(weights)?;
        }
        Ok(KeptBlocks { factors, all_values: self.values().clone() })
    }

    /// As [`Self::cut`], block by block, so that each gets the derivatives of a dense matrix.
    fn tracked<const N: usize>(
        &self,
        op: LeadingOp,
        ranks: &[usize],
        absorb: Option<Absorb>,
    ) -> Result<KeptBlocks> {
        let (mut ends, mut pieces) = ([0; 4], [const { Vec::new() }; 4]);
        let mut next = |vector: usize, [m, n]: [usize; 2]| {
            let start = ends[vector];
            ends[vector] += m * n;
            self.factors
                .get(vector)
                .unwrap_or(&self.matrices.elements)
                .slice(s![start..start + m * n])
        };
        for (&[m, n], &rank) in self.matrices.group.shapes().iter().zip(ranks) {
            let (a, shapes) = (next(3, [m, n])?.reshape([m, n])?, factor_shapes([m, n], m.min(n)));
            let whole =
                (0..N).map(|i| next(i, shapes[i])?.reshape(&shapes[i][usize::from(i == 1)..]));
            let whole = whole.collect::<Result<Vec<_>>>()?;
            let whole: [Array; N] = std::array::from_fn(|i| whole[i].clone());
            let mut kept = track_kept(op, &a, whole, Truncation::default().max_rank(rank))?;
            absorb.map_or(Ok(()), |absorb| absorb.apply(&mut kept.factors))?;
            for (all, factor) in pieces.iter_mut().zip(&kept.factors) {
                all.push(factor.ravel()?);
            }
            pieces[3].push(kept.all_values);
        }
        let factors = pieces[..N].iter().map(|all| concatenate(all, 0)).collect::<Result<_>>()?;
        Ok(KeptBlocks { factors, all_values: concatenate(&pieces[3], 0)? })
    }
}

/// The upper left corner of each matrix in a vector. `shapes` has that of each matrix, and that of its corner.
fn corners(matrices: &Array, shapes: impl Iterator<Item = [[usize; 2]; 2]>) -> Result<Array> {
    let (shapes, mut ends, mut blocks) = (Vec::from_iter(shapes), [0; 2], Vec::new());
    for both @ [_, corner] in &shapes {
        let tiles = [0, 1].map(|side| Tile { start: ends[side], pitch: both[side][1] });
        blocks.extend((!corner.contains(&0)).then_some(CopiedBlock {
            shape: corner,
            tiles,
            is_negated: false,
        }));
        ends = [0, 1].map(|side| ends[side] + both[side][0] * both[side][1]);
    }
    if ends[0] == ends[1] {
        return Ok(matrices.clone());
    }
    let vectors = ends.map(|len| TiledVector { len, rows: vec![0], columns: vec![1] });
    let group = CopyGroup::new(vectors, blocks).map_err(Error::custom)?.into();
    one_result(Op::GroupedCopy { group }, [matrices])
}
