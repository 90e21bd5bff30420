//! Operators, which panic at the caller's line where their methods return an error.

use std::ops;

use tenloom_tensor::Complex64;

use crate::functions::arithmetic;
use crate::thread_state::call;
use crate::{Array, Operand, Result};

#[track_caller]
fn or_panic(result: Result<Array>) -> Array {
    match result {
        Ok(array) => array,
        Err(error) => panic!("{error}"),
    }
}

macro_rules! binary_operators {
    ($($Trait:ident $method:ident $Assign:ident $assign:ident => $twin:ident for $($Left:ty),+;)+) => {$(
        binary_operators!(@one $Trait $method $twin [T: Into<Operand>] Array, T, |x, y| Array::$twin(&x, y));
        binary_operators!(@one $Trait $method $twin [T: Into<Operand>] &Array, T, |x, y| Array::$twin(x, y));
        $(
            binary_operators!(@scalar $Trait $method $twin $Left, Array);
            binary_operators!(@scalar $Trait $method $twin $Left, &Array);
        )+

        /// Binds the name to a new array, whose shape and dtype may differ. Clones keep the old one.
        impl<T: Into<Operand>> ops::$Assign<T> for Array {
            #[track_caller]
            fn $assign(&mut self, other: T) {
                *self = or_panic(Array::$twin(self, other));
            }
        }
    )+};
    (@scalar $Trait:ident $method:ident $twin:ident $Left:ty, $Right:ty) => {
        binary_operators!(@one $Trait $method $twin [] $Left, $Right, |x, y| {
            call(stringify!($twin), || arithmetic::$twin([x.into(), y.into()]))
        });
    };
    (@one $Trait:ident $method:ident $twin:ident [$($generics:tt)*] $Left:ty, $Right:ty, |$x:ident, $y:ident| $result:expr) => {
        #[doc = concat!("Panics where [`Array::", stringify!($twin), "`] fails.")]
        impl<$($generics)*> ops::$Trait<$Right> for $Left {
            type Output = Array;

            #[track_caller]
            fn $method(self, other: $Right) -> Array {
                let ($x, $y) = (self, other);
                or_panic($result)
            }
        }
    };
}

// One scalar type of each kind on the left, so that a literal there needs no suffix.
binary_operators! {
    Add add AddAssign add_assign => add for i64, f64, Complex64;
    Sub sub SubAssign sub_assign => subtract for i64, f64, Complex64;
    Mul mul MulAssign mul_assign => multiply for i64, f64, Complex64;
    Div div DivAssign div_assign => divide for i64, f64, Complex64;
    Rem rem RemAssign rem_assign => remainder for i64, f64;
    BitAnd bitand BitAndAssign bitand_assign => bitwise_and for i64;
    BitOr bitor BitOrAssign bitor_assign => bitwise_or for i64;
    BitXor bitxor BitXorAssign bitxor_assign => bitwise_xor for i64;
    Shl shl ShlAssign shl_assign => left_shift for i64;
    Shr shr ShrAssign shr_assign => right_shift for i64;
}

macro_rules! unary_operators {
    ($($Trait:ident $method:ident => $twin:ident for $Operand:ty;)+) => {$(
        #[doc = concat!("Panics where [`Array::", stringify!($twin), "`] fails.")]
        impl ops::$Trait for $Operand {
            type Output = Array;

            #[track_caller]
            fn $method(self) -> Array {
                or_panic(self.$twin())
            }
        }
    )+};
}

unary_operators! {
    Neg neg => negative for Array;
    Neg neg => negative for &Array;
    Not not => invert for Array;
    Not not => invert for &Array;
}
