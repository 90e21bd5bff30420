//! Elementwise comparisons.

use std::convert::identity;

use tenloom_ops::{Comparison, Op};
use tenloom_tensor::{DType, Kind, Scalar};

use crate::broadcast::conform;
use crate::dispatch::emit;
use crate::promotion::is_integer;
use crate::thread_state::call;
use crate::{Array, Operand, Result, select};

macro_rules! comparisons {
    ($($name:ident $Comparison:ident $doc:literal)+) => {
        /// Only `not_equal` holds for NaN, and complex numbers order lexicographically. Integers of
        /// any two types compare exactly.
        impl Array {$(
            #[doc = $doc]
            #[track_caller]
            pub fn $name(&self, other: impl Into<Operand>) -> Result<Array> {
                let other = other.into();
                call(stringify!($name), || compare(Comparison::$Comparison, self, other))
            }
        )+}
    };
}

comparisons! {
    equal Equal "Where `self == other`."
    not_equal NotEqual "Where `self != other`."
    less Less "Where `self < other`."
    less_equal LessEqual "Where `self <= other`."
    greater Greater "Where `self > other`."
    greater_equal GreaterEqual "Where `self >= other`."
}

fn compare(comparison: Comparison, x: &Array, y: Operand) -> Result<Array> {
    let plain = |x: &Array, y: Operand| {
        emit(Op::Compare(comparison), &conform([x.into(), y], identity)?.each_ref())
    };
    let fits = |value: Scalar| value.cast(x.dtype()) == value;
    if !is_integer(x.dtype()) || !is_integer(y.dtype()) || y.as_scalar().is_some_and(fits) {
        return plain(x, y);
    }
    let y = y.into_array()?;
    // `u64` and a signed type meet only in `f64`. That rounds, but is right beside a negative number.
    let signed = match (x.dtype(), y.dtype()) {
        (DType::U64, other) if other.kind() == Kind::Signed => &y,
        (other, DType::U64) if other.kind() == Kind::Signed => x,
        _ => return plain(x, y.into()),
    };
    let as_unsigned = plain(&x.astype(DType::U64)?, y.astype(DType::U64)?.into())?;
    select(&signed.less(0)?, plain(x, y.clone().into())?, as_unsigned)
}
