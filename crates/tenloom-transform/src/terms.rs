//! Shorthands for the ops that rules are written in.

use tenloom_ops::{DimExpr, IntoTerm, Op, ReduceOp, RuleError, Term, UnaryOp, ValueType};
use tenloom_tensor::{DType, Kind};

pub(crate) trait TermExt<'a>: Copy {
    fn shape(self) -> Vec<DimExpr>;

    fn rank(self) -> usize;

    /// The same elements, with the shape spelled as that of `other`.
    fn like(self, other: Self) -> Self;

    /// A 16-bit float as an `f32`, for sums and slopes that its own digits or range cannot hold.
    fn widened(self) -> Self;

    /// A real term stays as it is.
    fn real_part(self) -> Self;

    /// For a term that is zero: zero, as a function of it whose derivative of this order is NaN.
    fn cusp(self, order: u8) -> Self;

    /// A real term stays as it is.
    fn conj(self) -> Self;

    fn reduce(self, op: ReduceOp, axes: &[usize]) -> Self;

    fn sum(self, axes: &[usize]) -> Self;

    /// Repeats a reduction along the axes that it took out of `shape`.
    fn unreduce(self, shape: &[DimExpr], axes: &[usize]) -> Self;

    fn reversed(self, axis: usize) -> Self;

    /// Along one axis; zeros come before and after.
    fn padded(self, axis: usize, low: DimExpr, high: DimExpr) -> Self;

    /// Cut, or padded with zeros, at the end of each axis.
    fn resized(self, shape: &[DimExpr]) -> Self;

    /// Each element moves to the next position along an axis, and `first` takes the first.
    fn shifted(self, axis: usize, first: f64) -> Self;

    fn with_axis_moved(self, from: usize, to: usize) -> Self;

    /// A size as an `i64` of the same emitter.
    fn size(self, size: DimExpr) -> Self;
}

impl<'a> TermExt<'a> for Term<'a> {
    fn shape(self) -> Vec<DimExpr> {
        self.value_type().shape().into()
    }

    fn rank(self) -> usize {
        self.value_type().rank()
    }

    fn like(self, other: Self) -> Self {
        self.reshape(other.value_type().shape())
    }

    fn widened(self) -> Self {
        if matches!(self.dtype(), DType::F16 | DType::BF16) {
            self.convert(DType::F32)
        } else {
            self
        }
    }

    fn cusp(self, order: u8) -> Self {
        self.pow(f64::from(order) - 0.5) - self.pow(f64::from(order) - 0.25)
    }

    fn real_part(self) -> Self {
        if is_complex(self) { self.real() } else { self }
    }

    fn conj(self) -> Self {
        if is_complex(self) { self.unary(UnaryOp::Conj) } else { self }
    }

    fn reduce(self, op: ReduceOp, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.apply(Op::Reduce { op, axes: axes.into() }, &[]) }
    }

    fn sum(self, axes: &[usize]) -> Self {
        self.reduce(ReduceOp::Sum, axes)
    }

    fn unreduce(self, shape: &[DimExpr], axes: &[usize]) -> Self {
        self.broadcast(shape, &other_axes(axes, shape.len()))
    }

    fn reversed(self, axis: usize) -> Self {
        self.apply(Op::Reverse { axes: vec![axis] }, &[])
    }

    fn padded(self, axis: usize, low: DimExpr, high: DimExpr) -> Self {
        pad(self, axis, [low, high], 0.0)
    }

    fn resized(self, shape: &[DimExpr]) -> Self {
        let changed =
            self.shape().into_iter().zip(shape).enumerate().filter(|(_, (own, new))| own != *new);
        changed.fold(self, |x, (axis, (own, new))| x.padded(axis, 0.into(), new - own))
    }

    fn shifted(self, axis: usize, first: f64) -> Self {
        pad(self, axis, [1.into(), (-1).into()], first)
    }

    fn with_axis_moved(self, from: usize, to: usize) -> Self {
        let mut axes = other_axes(&[from], self.rank());
        axes.insert(to.min(axes.len()), from);
        self.transpose(&axes)
    }

    fn size(self, size: DimExpr) -> Self {
        Term::of(self.emitter(), Op::Size { dtype: DType::I64, size }, &[])
    }
}

fn pad(x: Term<'_>, axis: usize, amounts: [DimExpr; 2], filler: f64) -> Term<'_> {
    let along_axis = |amount: DimExpr| {
        (0..x.rank()).map(|a| if a == axis { amount.clone() } else { 0.into() }).collect()
    };
    let [low, high] = amounts.map(along_axis);
    x.apply(Op::Pad { low, high, interior: vec![0; x.rank()] }, &[filler.beside(x)])
}

pub(crate) fn is_complex(x: Term<'_>) -> bool {
    x.dtype().kind() == Kind::Complex
}

/// The axes below `rank` that are not among these.
pub(crate) fn other_axes(axes: &[usize], rank: usize) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// The positions of a list's entries from its smallest to its largest; of a permutation, its inverse.
pub(crate) fn ascending_order(list: &[usize]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..list.len());
    order.sort_by_key(|&position| list[position]);
    order
}

/// The sum of some terms. `None` is zero.
pub(crate) fn total<'a>(terms: impl IntoIterator<Item = Option<Term<'a>>>) -> Option<Term<'a>> {
    terms.into_iter().flatten().reduce(|sum, term| sum + term)
}

/// All results of an op.
pub(crate) fn results_of<'a>(op: Op, operands: &[Term<'a>]) -> Result<Vec<Term<'a>>, RuleError> {
    Term::all_of(operands[0].emitter(), op, operands).ok_or(RuleError::Missing)
}

/// Holds what an extension's rule gave to the types that it must have. `None` accepts any.
pub(crate) fn checked<'a>(
    given: Vec<Term<'a>>,
    needed: &[Option<ValueType>],
) -> Result<Vec<Term<'a>>, RuleError> {
    if given.len() != needed.len() {
        return Err(RuleError::Failed(
            format!("its rule gave {} result(s), not {}", given.len(), needed.len()).into(),
        ));
    }
    let check = |(term, needed): (Term<'a>, &Option<ValueType>)| {
        let (Some(needed), found) = (needed, term.value_type()) else { return Ok(term) };
        let can_be_equal = |(x, y): (&DimExpr, &DimExpr)| {
            x == y
                || term
                    .emitter()
                    .require(
                        tenloom_ops::Guard::equal(x, y),
                        "a rule's result must have its value's shape",
                    )
                    .is_some()
        };
        if (found.dtype(), found.rank()) == (needed.dtype(), needed.rank())
            && found.shape().iter().zip(needed.shape()).all(can_be_equal)
        {
            return Ok(term);
        }
        Err(RuleError::Failed(format!("its rule gave {found}, not {needed}").into()))
    };
    given.into_iter().zip(needed).map(check).collect()
}
