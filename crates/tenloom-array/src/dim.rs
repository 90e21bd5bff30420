//! Sizes that know their trace.

use std::fmt;
use std::iter::Product;
use std::ops::{Add, Mul, Neg, Sub};

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Guard, Op, Relation};
use tenloom_tensor::DType;

use crate::dispatch::emit_sized;
use crate::thread_state::call;
use crate::trace::Trace;
use crate::{Array, ErrorKind, Result};

/// A size: a number or, in a trace, an expression of the inputs' extents.
///
/// It has `+`, `-` and `*`, and serves in shapes, in slices and as an operand. Code that gets its
/// sizes from [`Array::dim`] is traced once for all of them.
#[derive(Clone)]
pub struct Dim {
    expr: DimExpr,
    /// More than one only if sizes of unrelated traces were mixed, which fails at the first use.
    traces: SmallVec<[Trace; 1]>,
}

impl Dim {
    /// The size as a number. Under `jit`, the function is traced again when it changes.
    #[track_caller]
    pub fn value(&self) -> Result<usize> {
        call("value", || {
            let Some(value) = self.example().or_else(|| self.traces.first()?.read_size(&self.expr))
            else {
                // An overflow or a finished trace would be the real cause.
                self.assume(Relation::Equal, self, "a size is itself")?;
                return Err(ErrorKind::UnknownSize(self.expr.clone()).into());
            };
            self.assume(Relation::Equal, value, "a size that was read as a number must keep it")?;
            Ok(DimExpr::from(value).evaluate_extent(&|_| None)?)
        })
    }

    /// The size as an `i64` array of rank 0.
    #[track_caller]
    pub fn to_array(&self) -> Result<Array> {
        call("to_array", || self.to_array_of(DType::I64))
    }

    /// No `i64` is involved, which some devices lack.
    pub(crate) fn to_array_of(&self, dtype: DType) -> Result<Array> {
        emit_sized(Op::Size { dtype, size: self.expr.clone() }, &[], std::slice::from_ref(self))
    }

    /// The quotient, rounded down.
    pub fn floor_div(&self, divisor: impl Into<Dim>) -> Dim {
        self.combine(divisor.into(), |x, y| x.floor_div(y))
    }

    /// The smaller of two sizes.
    pub fn minimum(&self, other: impl Into<Dim>) -> Dim {
        self.combine(other.into(), |x, y| x.minimum(y))
    }

    /// The larger of two sizes.
    pub fn maximum(&self, other: impl Into<Dim>) -> Dim {
        self.combine(other.into(), |x, y| x.maximum(y))
    }

    /// Whether two sizes are equal. If so, a trace records that as a guard, for which `need` gives the reason.
    pub fn require_equal(&self, other: impl Into<Dim>, need: &'static str) -> Result<bool> {
        self.assume(Relation::Equal, other, need)
    }

    pub(crate) fn of(expr: DimExpr, trace: &Trace) -> Self {
        let traces = expr.as_constant().is_none().then(|| trace.clone()).into_iter().collect();
        Self { expr, traces }
    }

    /// The size as an op holds it.
    pub fn expr(&self) -> &DimExpr {
        &self.expr
    }

    pub(crate) fn traces(&self) -> &[Trace] {
        &self.traces
    }

    /// The value in the call that is being traced. Whoever acts on it must record a guard.
    pub(crate) fn example(&self) -> Option<i64> {
        self.expr.as_constant().or_else(|| self.traces.first()?.example(&self.expr))
    }

    /// The size for a message: a number, if the traced call has one.
    pub(crate) fn shown(&self) -> DimExpr {
        self.example().map_or_else(|| self.expr.clone(), DimExpr::from)
    }

    /// Whether `self relation other` can be relied on from here on. It can if it is proved, if it
    /// holds in the traced call or if there is none to ask, and then a guard is recorded.
    pub(crate) fn assume(
        &self,
        relation: Relation,
        other: impl Into<Dim>,
        need: &'static str,
    ) -> Result<bool> {
        let other = other.into();
        let trace = Trace::common(self.traces.iter().chain(&other.traces))?;
        if Guard::new(self.shown(), relation, other.shown()).decide()? == Some(false) {
            return Ok(false);
        }
        let guard = Guard::new(&self.expr, relation, &other.expr);
        trace.map_or(Ok(()), |trace| trace.require(guard, need)).map(|()| true)
    }

    /// Whether the size is negative, with a guard either way. Without an example it must not be.
    pub(crate) fn is_negative(&self) -> Result<bool> {
        const NEED: &str = "a position that was computed must keep its sign";
        Ok(!self.assume(Relation::AtLeast, 0, NEED)? && self.assume(Relation::AtMost, -1, NEED)?)
    }

    /// As `maximum`. Where that would be unwieldy, a guard says which of the two it is.
    pub(crate) fn at_least(&self, floor: impl Into<Dim>) -> Result<Dim> {
        let floor = floor.into();
        self.settle(self.maximum(&floor), floor, [Relation::AtLeast, Relation::AtMost])
    }

    /// As `minimum`, likewise.
    pub(crate) fn at_most(&self, ceiling: &Dim) -> Result<Dim> {
        self.settle(self.minimum(ceiling), ceiling.clone(), [Relation::AtMost, Relation::AtLeast])
    }

    /// An unwieldy size that is 0 in the traced call is guarded as 0, or sums of it would grow.
    pub(crate) fn or_plain_zero(self) -> Result<Dim> {
        let is_zero = self.expr.node_count() > 8
            && self.example() == Some(0)
            && self.assume(Relation::Equal, 0, "a slice must stay empty")?;
        Ok(if is_zero { 0.into() } else { self })
    }

    fn settle(&self, exact: Dim, limit: Dim, [within, beyond]: [Relation; 2]) -> Result<Dim> {
        const NEED: &str = "a slice of many slices must be clamped as when it was traced";
        // Without an example a failed guard is an error, not another trace, so it is a last resort.
        let most_nodes = if exact.example().is_some() { 12 } else { 200 };
        if exact.expr.node_count() <= most_nodes {
            Ok(exact)
        } else if self.assume(within, &limit, NEED)? {
            Ok(self.clone())
        } else {
            self.assume(beyond, &limit, NEED).map(|_| limit)
        }
    }

    fn combine(&self, other: Dim, f: fn(&DimExpr, &DimExpr) -> DimExpr) -> Dim {
        let (expr, mut traces) = (f(&self.expr, &other.expr), other.traces);
        for trace in &self.traces {
            if !traces.contains(trace) {
                traces.push(trace.clone());
            }
        }
        if expr.as_constant().is_some() && traces.len() == 1 {
            traces.clear();
        }
        Dim { expr, traces }
    }
}

/// The expressions of some sizes, as an op holds them.
pub(crate) fn exprs(dims: &[Dim]) -> Vec<DimExpr> {
    dims.iter().map(|dim| dim.expr.clone()).collect()
}

macro_rules! from_integer {
    ($($Integer:ty),+) => {$(
        impl From<$Integer> for Dim {
            fn from(value: $Integer) -> Self {
                Self { expr: value.into(), traces: SmallVec::new() }
            }
        }
    )+};
}
from_integer!(i32, i64, isize, usize);

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

macro_rules! arithmetic {
    ($($Trait:ident $method:ident),+) => {$(
        impl<T: Into<Dim>> $Trait<T> for &Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                self.combine(other.into(), |x, y| x.$method(y))
            }
        }

        impl<T: Into<Dim>> $Trait<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                (&self).$method(other)
            }
        }

        impl $Trait<&Dim> for i64 {
            type Output = Dim;
            fn $method(self, other: &Dim) -> Dim {
                Dim::from(self).$method(other)
            }
        }

        impl $Trait<Dim> for i64 {
            type Output = Dim;
            fn $method(self, other: Dim) -> Dim {
                Dim::from(self).$method(other)
            }
        }
    )+};
}
arithmetic!(Add add, Sub sub, Mul mul);

impl Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        0 - self
    }
}

impl Neg for Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        0 - self
    }
}

impl<T: Into<Dim>> Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(factors: I) -> Dim {
        factors.fold(1.into(), Mul::mul)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.expr, f)
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
