//! Families of ops that share a shape rule.

/// Each row is a member: its variant, its name, the dtypes it takes, what it computes and, after an arrow,
/// the StableHLO op that means the same.
macro_rules! family {
    (
        $(#[$doc:meta])* $Family:ident {
            $($Member:ident $name:ident $accepts:ident $summary:literal $(=> $stablehlo:literal)?,)+
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $Family {
            $(#[doc = $summary] $Member,)+
        }

        impl $Family {
            /// Every member.
            pub const ALL: &'static [Self] = &[$(Self::$Member),+];

            /// The member's name, dtypes and meaning.
            pub fn info(self) -> &'static $crate::OpInfo {
                match self {$(
                    Self::$Member => &const {
                        $crate::OpInfo::new(stringify!($name), $crate::DTypeSet::$accepts, $summary)
                            $(.known_as($stablehlo))?
                    },
                )+}
            }
        }
    };
}
pub(crate) use family;

/// Passes the rows of the transcendental functions to another macro. Each becomes a [`UnaryOp`], and the method
/// of `Array` that has its name.
#[macro_export]
macro_rules! transcendental_functions {
    ($define:ident) => {
        $define! {
            Exp exp INEXACT "The exponential." => "stablehlo.exponential",
            Expm1 expm1 INEXACT "`exp(x) - 1`, accurate near 0." => "stablehlo.exponential_minus_one",
            Log log INEXACT "The natural logarithm." => "stablehlo.log",
            Log1p log1p INEXACT "`log(1 + x)`, accurate near 0." => "stablehlo.log_plus_one",
            Sin sin INEXACT "The sine." => "stablehlo.sine",
            Cos cos INEXACT "The cosine." => "stablehlo.cosine",
            Tan tan INEXACT "The tangent." => "stablehlo.tan",
            Tanh tanh INEXACT "The hyperbolic tangent." => "stablehlo.tanh",
            Logistic logistic INEXACT "`1 / (1 + exp(-x))`." => "stablehlo.logistic",
            Sqrt sqrt INEXACT "The square root." => "stablehlo.sqrt",
            Rsqrt rsqrt INEXACT "`1 / sqrt(x)`." => "stablehlo.rsqrt",
            Cbrt cbrt INEXACT "The real cube root of a float, or the principal one of a complex number." => "stablehlo.cbrt",
            Erf erf FLOATS "The error function." => "chlo.erf",
        }
    };
}

macro_rules! unary_family {
    ($($Function:ident $name:ident $accepts:ident $summary:literal $(=> $stablehlo:literal)?,)+) => {
        family! {
            /// A function of each element. Complex functions have C99's branch cuts and special values.
            UnaryOp {
                Neg neg NUMBERS "The negative. Integers wrap." => "stablehlo.negate",
                Abs abs NUMBERS "The magnitude, which is real for a complex number. Integers wrap." => "stablehlo.abs",
                Sign sign NUMBERS "The element over its magnitude. Zeros and NaN stay as they are." => "stablehlo.sign",
                Conj conj COMPLEX "The complex conjugate." => "chlo.conj",
                Real real COMPLEX "The real part." => "stablehlo.real",
                Imag imag COMPLEX "The imaginary part." => "stablehlo.imag",
                $($Function $name $accepts $summary $(=> $stablehlo)?,)+
                Floor floor FLOATS "Rounds down." => "stablehlo.floor",
                Ceil ceil FLOATS "Rounds up." => "stablehlo.ceil",
                RoundTiesEven round_ties_even FLOATS "Rounds to the nearest integer, and halves to the even one." => "stablehlo.round_nearest_even",
                RoundTiesAway round_ties_away FLOATS "Rounds to the nearest integer, and halves away from zero." => "stablehlo.round_nearest_afz",
                IsFinite is_finite INEXACT "Whether no part is infinite or NaN." => "stablehlo.is_finite",
                Not not BITS "Inverts every bit." => "stablehlo.not",
            }
        }

        impl UnaryOp {
            /// Whether it is one of the [`transcendental_functions`](crate::transcendental_functions).
            pub fn is_transcendental(self) -> bool {
                matches!(self, $(Self::$Function)|+)
            }
        }
    };
}
transcendental_functions!(unary_family);

family! {
    /// A function of the elements of two operands of one shape and dtype.
    BinaryOp {
        Add add PRIMITIVES "The sum. Integers wrap, and booleans add as `or`." => "stablehlo.add",
        Sub sub NUMBERS "The difference." => "stablehlo.subtract",
        Mul mul PRIMITIVES "The product. Booleans multiply as `and`." => "stablehlo.multiply",
        AbsorbingMul absorbing_mul INEXACT "The product, but zero if either factor is, even beside an infinity or a NaN. A zero may have either sign.",
        LeftAbsorbingMul left_absorbing_mul INEXACT "The product, but zero if the first factor is, even beside an infinity or a NaN. A zero may have either sign.",
        Div div NUMBERS "The quotient. Integers round towards zero, and `x / 0` is all ones." => "stablehlo.divide",
        Rem rem REAL_NUMBERS "The remainder, with the sign of the dividend. For integers `x % 0` is `x`." => "stablehlo.remainder",
        Pow pow NUMBERS "The power. An integer to a negative power is 0, unless it is 1 or -1." => "stablehlo.power",
        Atan2 atan2 INEXACT "The angle of the point whose y and x are the operands." => "stablehlo.atan2",
        Maximum maximum PRIMITIVES "The larger element, or NaN if either is. Complex numbers order lexicographically." => "stablehlo.maximum",
        Minimum minimum PRIMITIVES "The smaller element, likewise." => "stablehlo.minimum",
        Complex complex COMPLEX_PARTS "The complex number with these real and imaginary parts." => "stablehlo.complex",
        And and BITS "Bitwise and." => "stablehlo.and",
        Or or BITS "Bitwise or." => "stablehlo.or",
        Xor xor BITS "Bitwise exclusive or." => "stablehlo.xor",
        ShiftLeft shift_left INTEGERS "Shifts left. An amount outside the width shifts everything out." => "stablehlo.shift_left",
        ShiftRightLogical shift_right_logical INTEGERS "Shifts right, filling with zeros." => "stablehlo.shift_right_logical",
        ShiftRightArithmetic shift_right_arithmetic INTEGERS "Shifts right, filling with the top bit." => "stablehlo.shift_right_arithmetic",
    }
}

family! {
    /// A comparison of the elements of two operands of one shape and dtype. Only `NotEqual` holds
    /// for NaN, and complex numbers order lexicographically.
    Comparison {
        Equal equal PRIMITIVES "`x == y`.",
        NotEqual not_equal PRIMITIVES "`x != y`.",
        Less less PRIMITIVES "`x < y`.",
        LessEqual less_equal PRIMITIVES "`x <= y`.",
        Greater greater PRIMITIVES "`x > y`.",
        GreaterEqual greater_equal PRIMITIVES "`x >= y`.",
    }
}

family! {
    /// A reduction along some axes. Sums are pairwise, and 16-bit floats accumulate in `f32`.
    ReduceOp {
        Sum sum PRIMITIVES "The sum along some axes.",
        SumOfSquares sum_of_squares NUMBERS "The sum of squared magnitudes, which is real for complex numbers.",
        Mean mean INEXACT "The mean, even where the sum would overflow. Of no elements, NaN.",
        MeanOfSquares mean_of_squares INEXACT "The mean of the squared magnitudes, even where their sum would overflow.",
        RootMeanSquare root_mean_square INEXACT "The square root of `mean_of_squares`, even where the squares would overflow or underflow.",
        Norm norm INEXACT "The square root of `sum_of_squares`, even where the squares would overflow or underflow.",
        Product product PRIMITIVES "The product along some axes.",
        Max max PRIMITIVES "The largest element, or NaN if there is one. Of none, the dtype's lowest value.",
        Min min PRIMITIVES "The smallest element, or NaN if there is one. Of none, the dtype's highest value.",
        Any any BOOL "Whether any element is true.",
        All all BOOL "Whether every element is true.",
    }
}

impl ReduceOp {
    /// Whether it is a mean or a norm, which [`formulas::statistic`](crate::formulas::statistic) writes in other ops.
    pub fn is_statistic(self) -> bool {
        matches!(self, Self::Mean | Self::MeanOfSquares | Self::RootMeanSquare | Self::Norm)
    }
}

family! {
    /// A search along one axis, which must not be empty. The result is `i64`.
    Extreme {
        Max argmax PRIMITIVES "The position of the first NaN, or else of the first largest element.",
        Min argmin PRIMITIVES "The position of the first NaN, or else of the first smallest element.",
    }
}

family! {
    /// The reduction of each element with all before it along one axis.
    CumulativeOp {
        Sum cumsum PRIMITIVES "The running sum.",
        Product cumprod PRIMITIVES "The running product.",
        Max cummax PRIMITIVES "The running maximum.",
        Min cummin PRIMITIVES "The running minimum.",
    }
}

family! {
    /// The part of each matrix to keep.
    Triangle {
        Lower tril ANY "Zeroes what lies above a diagonal of the last two axes.",
        Upper triu ANY "Zeroes what lies below a diagonal of the last two axes.",
    }
}

family! {
    /// What a scatter does with an update and the element at its position.
    ScatterOp {
        Set scatter_set ANY "Replaces elements at given indices. An update out of range is dropped.",
        Add scatter_add PRIMITIVES "Adds to elements at given indices.",
        Mul scatter_mul PRIMITIVES "Multiplies elements at given indices.",
        Min scatter_min PRIMITIVES "Lowers elements at given indices to the updates.",
        Max scatter_max PRIMITIVES "Raises elements at given indices to the updates.",
    }
}
