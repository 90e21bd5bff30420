//! Ops on many blocks of different shapes, which lie together in a vector.
//!
//! The vector is an operand's last axis, and any axes before it are a batch. No block is empty.

mod copy;

use smallvec::{SmallVec, smallvec};
use tenloom_tensor::Order;

pub use self::copy::{CopiedBlock, CopyGroup, Tile, TiledVector};
use crate::families::family;
use crate::linalg::{LeadingOp, MatrixOp};
use crate::{Op, Problem};

/// The extents of a matrix or of a vector.
pub type BlockShape = SmallVec<[usize; 2]>;

/// The products of [`Op::GroupedProduct`]. The matrices of each operand, and the row-major ones of the result, follow
/// one another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProductGroup {
    sizes: Vec<[usize; 3]>,
    orders: [Order; 2],
    lens: [usize; 3],
}

impl ProductGroup {
    /// `[m, k, n]` multiplies an `m × k` matrix by a `k × n` one. Each operand stores all its matrices in one order.
    pub fn new(sizes: Vec<[usize; 3]>, orders: [Order; 2]) -> Result<Self, Problem> {
        let len = |side: usize| total(sizes.iter().map(|&size| Self::shapes_of(size)[side]));
        Ok(Self { lens: [len(0)?, len(1)?, len(2)?], sizes, orders })
    }

    /// The shapes of the two factors and of the result, for one of the [sizes](Self::sizes).
    pub fn shapes_of([m, k, n]: [usize; 3]) -> [[usize; 2]; 3] {
        [[m, k], [k, n], [m, n]]
    }

    /// The rows, the depth and the columns of each product.
    pub fn sizes(&self) -> &[[usize; 3]] {
        &self.sizes
    }

    /// How each operand stores its matrices.
    pub fn orders(&self) -> [Order; 2] {
        self.orders
    }

    /// The lengths of the two operands and of the result.
    pub fn lens(&self) -> [usize; 3] {
        self.lens
    }

    /// The products that give an operand's cotangent, with the place that the result's cotangent takes among their
    /// two operands. The other is this op's other operand.
    pub fn transposed_in(&self, operand: usize) -> (Self, usize) {
        use Order::{ColumnMajor, RowMajor};
        let flipped = |order| if order == RowMajor { ColumnMajor } else { RowMajor };
        let ([a, b], [len_a, len_b, len]) = (self.orders, self.lens);
        // A column-major matrix is the row-major transpose, whose factors change places.
        let (axes, orders, lens, place) = match (operand, self.orders[operand]) {
            (0, RowMajor) => ([0, 2, 1], [RowMajor, flipped(b)], [len, len_b, len_a], 0),
            (0, ColumnMajor) => ([1, 2, 0], [b, ColumnMajor], [len_b, len, len_a], 1),
            (_, RowMajor) => ([1, 0, 2], [flipped(a), RowMajor], [len_a, len, len_b], 1),
            (_, ColumnMajor) => ([2, 0, 1], [ColumnMajor, a], [len, len_a, len_b], 0),
        };
        let sizes = self.sizes.iter().map(|size| axes.map(|axis| size[axis])).collect();
        (Self { sizes, orders, lens }, place)
    }
}

/// The shapes of row-major matrices that follow one another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatrixGroup {
    shapes: Vec<[usize; 2]>,
    element_count: usize,
}

impl MatrixGroup {
    /// It is an error if a matrix is empty.
    pub fn new(shapes: Vec<[usize; 2]>) -> Result<Self, Problem> {
        Ok(Self { element_count: total(shapes.iter().copied())?, shapes })
    }

    /// The numbers of rows and of columns of each.
    pub fn shapes(&self) -> &[[usize; 2]] {
        &self.shapes
    }

    /// The length of the vector that holds them.
    pub fn element_count(&self) -> usize {
        self.element_count
    }
}

family! {
    /// A function of each matrix of a [`MatrixGroup`]. Each result has that of every matrix, one after another.
    GroupedOp {
        Qr grouped_qr WIDE "The `qr` of each of some matrices of different shapes, which follow one another in a vector.",
        Svd grouped_svd WIDE "As `grouped_qr`, for `svd`. It has no derivative; `track_svd` gives each matrix one.",
        Eigh grouped_eigh WIDE "As `grouped_svd`, for a `leading_eigh` that gives all vectors.",
        Expm grouped_expm WIDE "As `grouped_qr`, for `expm`.",
    }
}

impl GroupedOp {
    /// The op for one matrix of this shape, and the shapes of its results.
    pub fn of_matrix(self, [m, n]: [usize; 2]) -> (Op, SmallVec<[BlockShape; 3]>) {
        let k = m.min(n);
        let (left, values, right) = (smallvec![m, k], smallvec![k], smallvec![k, n]);
        match self {
            Self::Qr => (MatrixOp::Qr.into(), smallvec![left, right]),
            Self::Svd => (MatrixOp::Svd.into(), smallvec![left, values, right]),
            Self::Eigh => {
                (Op::Leading { op: LeadingOp::Eigh, count: k.into() }, smallvec![left, values])
            }
            Self::Expm => (MatrixOp::Expm.into(), smallvec![left]),
        }
    }
}

const EMPTY_BLOCK: Problem = Problem::Invalid("a block must not be empty");
const TOO_LARGE: Problem = Problem::Invalid("the blocks have more elements than an axis can");

/// The elements of all matrices.
fn total(mut shapes: impl Iterator<Item = [usize; 2]>) -> Result<usize, Problem> {
    shapes.try_fold(0, |total: usize, [m, n]| match m.saturating_mul(n) {
        0 => Err(EMPTY_BLOCK),
        len => Some(total.saturating_add(len)).filter(|&sum| fits(sum)).ok_or(TOO_LARGE),
    })
}

fn fits(len: usize) -> bool {
    isize::try_from(len).is_ok()
}
