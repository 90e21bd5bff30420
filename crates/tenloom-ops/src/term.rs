//! Writing ops as formulas, for whatever records, runs or prints them.

mod axes;
mod grouped;
mod matrices;

use std::ops;

use tenloom_tensor::{DType, Kind, Scalar, Tensor};

use crate::{BinaryOp, Comparison, DimExpr, Guard, Op, UnaryOp, ValueType};

/// An [`Emitter`]'s name for one of its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub usize);

/// Something that ops can be applied in.
pub trait Emitter {
    /// Applies an op that has no sub-program. On failure it keeps the cause and gives `None`.
    fn emit(&self, op: Op, operands: &[Id]) -> Option<Vec<Id>>;

    /// The type of one of its values.
    fn value_type(&self, id: Id) -> Option<ValueType>;

    /// Makes a value of a tensor, or gives `None` if it cannot.
    fn tensor(&self, _: &Tensor) -> Option<Id> {
        None
    }

    /// States a condition on sizes, which `need` says in words. Gives `None` if that fails, or if it cannot.
    fn require(&self, _: Guard, _need: &str) -> Option<()> {
        None
    }
}

/// A value of an [`Emitter`], with operators.
///
/// In elementwise ops, an operand of rank 0 is repeated to the others' shape, and an `f64` takes
/// their dtype. A failure passes through all that is computed from it, as a NaN would, so a formula
/// is checked once, at its end.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    emitter: &'a dyn Emitter,
    id: Option<Id>,
}

impl std::fmt::Debug for Term<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Term").field("id", &self.id).finish_non_exhaustive()
    }
}

/// A [`Term`], or a number that stands beside one.
pub trait IntoTerm<'a> {
    /// A number takes the dtype of `partner`.
    fn beside(self, partner: Term<'a>) -> Term<'a>;
}

impl<'a> IntoTerm<'a> for Term<'a> {
    fn beside(self, _: Term<'a>) -> Term<'a> {
        self
    }
}

impl<'a> IntoTerm<'a> for f64 {
    fn beside(self, partner: Term<'a>) -> Term<'a> {
        Scalar::Real(self).beside(partner)
    }
}

impl<'a> IntoTerm<'a> for i128 {
    fn beside(self, partner: Term<'a>) -> Term<'a> {
        Scalar::Int(self).beside(partner)
    }
}

impl<'a> IntoTerm<'a> for Scalar {
    fn beside(self, partner: Term<'a>) -> Term<'a> {
        Term::constant(partner.emitter, partner.dtype(), self)
    }
}

/// Defines methods that are one op each.
macro_rules! shorthands {
    ($($unary:ident $Unary:ident),+; $($binary:ident $Binary:ident),+; $($comparison:ident $Comparison:ident),+) => {
        #[allow(missing_docs)]
        impl<'a> Term<'a> {
            $(pub fn $unary(self) -> Self {
                self.unary(UnaryOp::$Unary)
            })+
            $(pub fn $binary(self, other: impl IntoTerm<'a>) -> Self {
                self.binary(BinaryOp::$Binary, other)
            })+
            $(pub fn $comparison(self, other: impl IntoTerm<'a>) -> Self {
                self.compare(Comparison::$Comparison, other)
            })+
        }
    };
}

shorthands! {
    abs Abs, real Real, imag Imag, exp Exp, expm1 Expm1, log Log, log1p Log1p, sin Sin, cos Cos, sqrt Sqrt, is_finite IsFinite;
    absorbing_mul AbsorbingMul, left_absorbing_mul LeftAbsorbingMul, pow Pow, atan2 Atan2, maximum Maximum, minimum Minimum, complex Complex;
    equal Equal, not_equal NotEqual, less Less, less_equal LessEqual, greater Greater, greater_equal GreaterEqual
}

impl<'a> Term<'a> {
    /// One of the emitter's values.
    pub fn new(emitter: &'a dyn Emitter, id: Id) -> Self {
        Self { emitter, id: Some(id) }
    }

    /// The first result of an op.
    pub fn of(emitter: &'a dyn Emitter, op: Op, operands: &[Self]) -> Self {
        let ids: Option<Vec<_>> = operands.iter().map(|operand| operand.id).collect();
        Self { emitter, id: ids.and_then(|ids| emitter.emit(op, &ids)?.first().copied()) }
    }

    /// All results of an op, or `None` if it fails.
    pub fn all_of(emitter: &'a dyn Emitter, op: Op, operands: &[Self]) -> Option<Vec<Self>> {
        let ids: Option<Vec<_>> = operands.iter().map(|operand| operand.id).collect();
        Some(emitter.emit(op, &ids?)?.into_iter().map(|id| Self::new(emitter, id)).collect())
    }

    /// A value of rank 0, converted to `dtype`.
    pub fn constant(emitter: &'a dyn Emitter, dtype: DType, value: Scalar) -> Self {
        Self::of(emitter, Op::Constant { dtype, value: value.cast(dtype) }, &[])
    }

    /// Zeros of this term's dtype.
    pub fn zeros(self, shape: &[DimExpr]) -> Self {
        0.beside(self).broadcast(shape, &[])
    }

    /// Zeros of this term's type.
    pub fn zeros_like(self) -> Self {
        self.zeros(self.value_type().shape())
    }

    /// What the term is a value of.
    pub fn emitter(self) -> &'a dyn Emitter {
        self.emitter
    }

    /// The value, unless an op on the way to it failed.
    pub fn id(self) -> Option<Id> {
        self.id
    }

    /// The type. That of a failure is an `f64` of rank 0.
    pub fn value_type(self) -> ValueType {
        self.id.and_then(|id| self.emitter.value_type(id)).unwrap_or(ValueType::scalar(DType::F64))
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        self.value_type().dtype()
    }

    /// The extent of each axis.
    pub fn shape(self) -> Vec<DimExpr> {
        self.value_type().shape().into()
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.value_type().rank()
    }

    /// Whether the dtype is a complex one.
    pub fn is_complex(self) -> bool {
        self.dtype().kind() == Kind::Complex
    }

    /// A size as a value of rank 0, of the same emitter.
    pub fn size(self, dtype: DType, size: DimExpr) -> Self {
        Self::of(self.emitter, Op::Size { dtype, size }, &[])
    }

    /// All `N` results of an op of this term and then the `others`.
    pub fn results<const N: usize>(self, op: Op, others: &[Self]) -> [Self; N] {
        let all = Self::all_of(self.emitter, op, &[&[self], others].concat());
        all.and_then(|all| all.try_into().ok()).unwrap_or([Self { id: None, ..self }; N])
    }

    /// The first result of an op of this term and then the `others`.
    pub fn apply(self, op: Op, others: &[Self]) -> Self {
        Self::of(self.emitter, op, &[&[self], others].concat())
    }

    /// A function of each element.
    pub fn unary(self, op: UnaryOp) -> Self {
        self.apply(Op::Unary(op), &[])
    }

    /// A function of each pair of elements.
    pub fn binary(self, op: BinaryOp, other: impl IntoTerm<'a>) -> Self {
        self.elementwise(Op::Binary(op), &[other.beside(self)])
    }

    /// A comparison of each pair of elements.
    pub fn compare(self, comparison: Comparison, other: impl IntoTerm<'a>) -> Self {
        self.elementwise(Op::Compare(comparison), &[other.beside(self)])
    }

    /// This term, but `other` where `mask` is true.
    pub fn unless(self, mask: Self, other: impl IntoTerm<'a>) -> Self {
        mask.elementwise(Op::Select, &[other.beside(self), self])
    }

    /// This term where `mask` is true, and zero elsewhere.
    pub fn masked(self, mask: Self) -> Self {
        0.beside(self).unless(mask, self)
    }

    /// As [`Self::apply`], with operands of rank 0 repeated to the others' shape.
    pub fn elementwise(self, op: Op, others: &[Self]) -> Self {
        let mut operands = [&[self], others].concat();
        let types: Vec<_> = operands.iter().map(|operand| operand.value_type()).collect();
        if let Some(full) = types.iter().find(|of| of.rank() > 0) {
            for (operand, _) in operands.iter_mut().zip(&types).filter(|(_, of)| of.rank() == 0) {
                *operand = operand.broadcast(full.shape(), &[]);
            }
        }
        Self::of(self.emitter, op, &operands)
    }

    /// The elements in another dtype.
    pub fn convert(self, dtype: DType) -> Self {
        if dtype == self.dtype() { self } else { self.apply(Op::Convert { dtype }, &[]) }
    }

    /// The same bytes as another dtype.
    pub fn bitcast(self, dtype: DType) -> Self {
        if dtype == self.dtype() { self } else { self.apply(Op::Bitcast { dtype }, &[]) }
    }

    /// A 16-bit float as an `f32`, for sums and derivatives that its own digits or range cannot hold.
    pub fn widened(self) -> Self {
        let is_narrow = matches!(self.dtype(), DType::F16 | DType::BF16);
        if is_narrow { self.convert(DType::F32) } else { self }
    }

    /// The real part. A real term stays as it is.
    pub fn real_part(self) -> Self {
        if self.is_complex() { self.real() } else { self }
    }

    /// The complex conjugate. A real term stays as it is.
    pub fn conj(self) -> Self {
        if self.is_complex() { self.unary(UnaryOp::Conj) } else { self }
    }

    /// Whether some part of each element is NaN.
    pub fn is_nan(self) -> Self {
        self.not_equal(self)
    }

    /// The same value, as a constant to derivatives.
    pub fn stop_gradient(self) -> Self {
        self.apply(Op::StopGradient, &[])
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $Op:ident),+) => {$(
        impl<'a, T: IntoTerm<'a>> ops::$Trait<T> for Term<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$Op, other)
            }
        }

        impl<'a> ops::$Trait<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, other: Term<'a>) -> Term<'a> {
                self.beside(other).binary(BinaryOp::$Op, other)
            }
        }
    )+};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRightLogical);

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}
