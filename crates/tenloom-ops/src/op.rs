//! The vocabulary of programs.

use std::sync::Arc;

use tenloom_einsum::Equation;
use tenloom_tensor::{DType, Scalar};

use crate::grouped::{CopyGroup, GroupedOp, MatrixGroup, ProductGroup};
use crate::linalg::{
    Basis, Decomposition, FourierOp, FourierScale, LeadingOp, MatrixOp, MissingDerivative,
    TrackMasks, Triangular, VectorUse,
};
use crate::{
    Alias, BinaryOp, Comparison, CumulativeOp, DimExpr, Effect, EinsumDerivative, ExtensionOp,
    Extreme, ReduceOp, ScatterOp, Triangle, UnaryOp, Window,
};

/// An operation on tensors, with the meaning that StableHLO gives its counterpart.
///
/// Ops never promote or broadcast. Where a variant does not list its operands, it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Op {
    /// No operands. A value of rank 0, which the dtype must hold exactly.
    Constant { dtype: DType, value: Scalar },
    /// No operands. The vector `0, 1, ..., length - 1`.
    Iota { dtype: DType, length: DimExpr },
    /// No operands. A size as a value of rank 0.
    Size { dtype: DType, size: DimExpr },

    /// A function of each element.
    Unary(UnaryOp),
    /// Two operands.
    Binary(BinaryOp),
    /// Two operands.
    Compare(Comparison),
    /// A mask, the values where it is true, and those where it is false.
    Select,
    /// The lower bounds, the values and the upper bounds.
    Clamp,
    /// By the rules of [`Primitive::from_scalar`](tenloom_tensor::Primitive::from_scalar).
    Convert { dtype: DType },
    /// A narrower dtype adds a last axis for the pieces of each element; a wider one consumes it.
    Bitcast { dtype: DType },

    /// Combines the elements along `axes`, which the result does not have.
    Reduce { op: ReduceOp, axes: Vec<usize> },
    /// The `i64` position of an extreme along an axis, which the result does not have.
    ArgReduce { extreme: Extreme, axis: usize },
    /// A running reduction along an axis.
    Cumulative { op: CumulativeOp, axis: usize },
    /// Factors `a` and terms `b` of one shape. Along the axis, `y[0]` is `b[0]` and `y[i]` is
    /// `a[i] * y[i - 1] + b[i]`, with [`BinaryOp::AbsorbingMul`] for the product.
    Recurrence { axis: usize },
    /// Operands of one shape, of which the first `keys` decide the order. Gives each one sorted.
    Sort { axis: usize, keys: usize, direction: Direction },
    /// Keys of one shape. Gives the `i64` positions that sort them.
    Argsort { axis: usize, direction: Direction },

    /// Axis `i` of the result is axis `axes[i]` of the operand.
    Transpose { axes: Vec<usize> },
    /// The same elements, in row-major order, under another shape.
    Reshape { shape: Vec<DimExpr> },
    /// Axis `i` of the operand becomes axis `axes[i]` of `shape`, with the same extent. The result
    /// repeats along the other axes.
    Broadcast { shape: Vec<DimExpr>, axes: Vec<usize> },
    /// Along each axis, `sizes` elements from `starts` on, `steps` apart.
    Slice { starts: Vec<DimExpr>, sizes: Vec<DimExpr>, steps: Vec<usize> },
    /// The values and a filler of rank 0. Negative `low` or `high` amounts cut elements off.
    Pad { low: Vec<DimExpr>, high: Vec<DimExpr>, interior: Vec<usize> },
    /// One or more operands.
    Concatenate { axis: usize },
    /// The elements in the opposite order along each of `axes`.
    Reverse { axes: Vec<usize> },
    /// Replaces two axes by their main diagonal, which becomes the last axis.
    Diagonal { axes: [usize; 2] },
    /// Replaces the last axis by two, with its elements on their diagonal and zeros elsewhere.
    EmbedDiagonal,
    /// A positive `shift` moves the boundary above the main diagonal.
    Triangle { keep: Triangle, shift: i64 },

    /// The source and the indices. `window` has the extent of each of `axes.window`.
    Gather { axes: Arc<IndexAxes>, window: Vec<DimExpr> },
    /// The target, the indices and the updates.
    Scatter { op: ScatterOp, axes: Arc<IndexAxes> },
    /// The source and one integer of rank 0 per axis. They are clamped so that the slice fits.
    DynamicSlice { sizes: Vec<DimExpr> },
    /// The target, the update, and starts as for `DynamicSlice`.
    DynamicUpdateSlice,

    /// One operand per entry of `axes`, then an integer of rank 0. Each of those axes is cut to that
    /// length, clamped to what they all have. The results share one run-time symbol.
    Truncate { axes: Vec<usize> },
    /// Appends zeros to an axis until it has this length.
    PadTo { axis: usize, length: DimExpr },

    /// Two operands. The result has the batch axes, the left's other axes, then the right's.
    DotGeneral { axes: Arc<DotAxes> },
    /// One operand per term. The axes of a label have equal extents.
    Einsum { equation: Arc<Equation> },

    /// See [`EinsumDerivative`].
    EinsumDerivative { derivative: Arc<EinsumDerivative> },
    /// Images `[batch, groups, inputs, ...]` and kernels `[groups, outputs, inputs, ...]`, with one further axis for each
    /// window. Gives `[batch, groups, outputs, ...]`, the sums of products over each window and the inputs.
    Convolution { windows: Vec<Window> },

    /// Moves [blocks](crate::grouped) from one vector to another, and may permute their axes and negate them.
    GroupedCopy { group: Arc<CopyGroup> },
    /// Two vectors of [matrices](crate::grouped). Gives the vector of their products, pair by pair.
    GroupedProduct { group: Arc<ProductGroup> },
    /// A function of each [matrix](crate::grouped) in a vector. The index in its error ends with the matrix's number.
    GroupedMatrix { op: GroupedOp, group: Arc<MatrixGroup> },

    /// A transform of `length` points along the last axis.
    Fourier { op: FourierOp, length: DimExpr, scale: FourierScale },
    /// A function of each matrix of a batch. Its [`MatrixOp`] says which operands it takes.
    Matrix(MatrixOp),
    /// The values of a decomposition, and its first `count` vectors.
    Leading { op: LeadingOp, count: DimExpr },
    /// Square matrices and right-hand sides.
    TriangularSolve { form: Triangular },
    /// A matrix, the factors of its decomposition as constants, and the `masks`. Gives the factors as functions of the
    /// matrix, so that a program can first read the values and choose which to keep.
    ///
    /// The further results are zeros that have a derivative. The first is the *coupling*: what a change adds beside the
    /// diagonal of values. An SVD whose `usage` is known has two more, like `u` and `vh`, for values that vanish.
    Track { of: Decomposition, usage: VectorUse, masks: TrackMasks },
    /// A matrix that gives the result its shape, and the tangent or cotangent that must be zero.
    MissingDerivative(MissingDerivative),
    /// The gaps between values, the values' scale as a matrix of one element, and a change. Gives the change over the gaps,
    /// which is zero where a gap is zero or infinite, and the change again, so that the transpose sees the whole gradient.
    /// The gaps and the change may be only the leading columns of square matrices.
    DivideByGaps { basis: Basis },
    /// The gaps, the scale, the gradient so far and the cotangent of the quotient. Gives what that adds to the gradient.
    DivideByGapsTransposed { basis: Basis },

    /// A `bool` of rank 0, and two bodies without parameters, for true and for false.
    Cond,
    /// The first carries, and two bodies that take them: the step, which gives the next carries,
    /// and the condition, which gives a `bool` of rank 0.
    While,
    /// The first `carries`, then sequences of `length` rows. The body takes the carries and one row
    /// of each sequence. It gives the next carries and further outputs, which are stacked in the
    /// order of the rows. A descending scan starts at the last row.
    Scan { carries: usize, length: DimExpr, direction: Direction },
    /// A `bool` of any shape, then further values. No results. If an element is false, the call fails with
    /// `message`, in which each `{}` stands for the next value, which has rank 0. The error carries the rest.
    Check { message: String },

    /// Its operand, with no derivative.
    StopGradient,
    /// No operands, and one body without parameters, whose results it gives. A gradient computes the
    /// body again instead of keeping its values.
    Checkpoint,
    /// Some `arguments` and then some values, which it gives as they are, but as functions of the
    /// arguments. The body is the rule for that. It takes all operands and then, forward, a tangent
    /// for each argument, and gives one for each value. In reverse it takes a cotangent for each value,
    /// and gives one for each argument; complex ones point uphill.
    CustomDerivative { arguments: usize, mode: Mode },

    /// An op that another crate defines, with the operands that its shape rule takes.
    Extension(ExtensionOp),
}

/// Which way derivatives are passed along.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Tangents, from arguments to results.
    Forward,
    /// Cotangents, from results to arguments.
    Reverse,
}

/// Which way a sort orders, or a scan goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Direction {
    #[default]
    Ascending,
    Descending,
}

/// The pairs of axes, one of the left operand and one of the right, that a dot product joins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DotAxes {
    /// Pairs that stay in the result.
    pub batch: Vec<[usize; 2]>,
    /// Pairs that are summed over.
    pub contracted: Vec<[usize; 2]>,
}

impl DotAxes {
    /// The same product as an einsum, for operands of these ranks. `None` if they lack an axis.
    pub fn equation(&self, [left, right]: [usize; 2]) -> Option<Equation> {
        let mut terms = [Vec::from_iter(0..left), Vec::from_iter(left..left + right)];
        for &[l, r] in self.batch.iter().chain(&self.contracted) {
            *terms[1].get_mut(r)? = *terms[0].get(l)?;
        }
        let is_free = |label: &usize| terms[0].contains(label) != terms[1].contains(label);
        let free = terms.iter().flatten().copied().filter(is_free);
        let output: Vec<_> = self.batch.iter().map(|pair| pair[0]).chain(free).collect();
        Equation::from_labels(&terms, &output).ok()
    }
}

/// How a gather or a scatter pairs the elements of its *dense* tensor (the result, or the updates)
/// with those of its first operand. These are StableHLO's dimension numbers.
///
/// The last axis of the indices holds the components of an index. Their other axes are, in order,
/// the dense tensor's axes that are not in `window`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexAxes {
    /// The dense axes that run along a window, ascending. They match, in order, the operand's axes
    /// that are neither collapsed nor batch axes.
    pub window: Vec<usize>,
    /// The operand's axes along which a window has one element.
    pub collapsed: Vec<usize>,
    /// Pairs of an axis of the operand and an axis of the indices that move together.
    pub batch: Vec<[usize; 2]>,
    /// For each component of an index, the operand's axis along which it starts the window.
    pub indexed: Vec<usize>,
}

impl IndexAxes {
    /// The axes of an operand of this rank that `window` matches.
    pub fn window_in_operand(&self, rank: usize) -> impl Iterator<Item = usize> {
        let is_batch = |axis: usize| self.batch.iter().any(|pair| pair[0] == axis);
        (0..rank).filter(move |&axis| !self.collapsed.contains(&axis) && !is_batch(axis))
    }

    /// The axes of a dense tensor of this rank that the indices' axes match.
    pub fn indices_in_dense(&self, rank: usize) -> impl Iterator<Item = usize> {
        (0..rank).filter(|axis| !self.window.contains(axis))
    }
}

impl Op {
    /// The op's name; for an extension, its identity.
    pub fn name(&self) -> &str {
        match self {
            Self::Extension(extension) => extension.identity(),
            _ => self.info().name,
        }
    }

    /// Whether each element of the result follows from the operands' elements at its index.
    pub fn is_elementwise(&self) -> bool {
        use Op::{Binary, Clamp, Compare, Convert, Select, Unary};
        matches!(self, Unary(_) | Binary(_) | Compare(_) | Select | Clamp | Convert { .. })
    }

    /// Whether it is a Fourier transform, or works on each matrix of a batch. The shapes of its results follow from those
    /// of its operands, and it may fail with a [`MatrixError`](crate::linalg::MatrixError).
    pub fn is_linalg(&self) -> bool {
        matches!(
            self,
            Self::Fourier { .. }
                | Self::Matrix(_)
                | Self::Leading { .. }
                | Self::GroupedMatrix { .. }
                | Self::TriangularSolve { .. }
                | Self::Track { .. }
                | Self::MissingDerivative(_)
                | Self::DivideByGaps { .. }
                | Self::DivideByGapsTransposed { .. }
        )
    }

    /// For a check, how many of its operands come before those that its error carries.
    pub fn checked_operands(&self, all: usize) -> usize {
        let Self::Check { message } = self else { return all };
        all.min(1 + message.matches("{}").count())
    }

    /// How many sub-programs the op takes.
    pub fn body_count(&self) -> usize {
        match self {
            Self::Cond | Self::While => 2,
            Self::Scan { .. } | Self::Checkpoint | Self::CustomDerivative { .. } => 1,
            _ => 0,
        }
    }

    /// What the op itself does besides computing its results.
    pub fn effects(&self) -> &[Effect] {
        match self {
            Self::Check { .. } | Self::Matrix(MatrixOp::CheckHermitian) => &[Effect::Check],
            Self::Extension(extension) => extension.effects(),
            _ => &[],
        }
    }

    /// The results that only rearrange an operand's elements, so that a backend may give a view.
    pub fn aliases(&self) -> Vec<Alias> {
        let pairwise = |count| (0..count).map(|i| Alias { result: i, operand: i }).collect();
        match self {
            Self::Unary(UnaryOp::Real | UnaryOp::Imag)
            | Self::Transpose { .. }
            | Self::Reshape { .. }
            | Self::Broadcast { .. }
            | Self::Slice { .. }
            | Self::Reverse { .. }
            | Self::Diagonal { .. }
            | Self::StopGradient => pairwise(1),
            Self::Einsum { equation } if equation.inputs().len() == 1 => pairwise(1),
            Self::Truncate { axes } => pairwise(axes.len()),
            Self::Extension(extension) => extension.aliases().to_vec(),
            _ => Vec::new(),
        }
    }
}
