//! The 8-bit floats. Their values are held as `f32`, and rounded after each op.

use tenloom_ops::{Term, UnaryOp};

use crate::import::reduce_precision;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Float8 {
    mantissa_bits: u8,
    bias: i32,
    specials: Specials,
}

/// Which bit patterns are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Specials {
    /// The highest exponent holds the infinities and NaNs.
    Ieee,
    /// There is no infinity, and NaN has all bits but the sign.
    Finite,
    /// There is no infinity, and NaN takes the place of -0.
    UnsignedZero,
}

impl Float8 {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (mantissa_bits, bias, specials) = match name {
            "f8E3M4" => (4, 3, Specials::Ieee),
            "f8E4M3" => (3, 7, Specials::Ieee),
            "f8E4M3FN" => (3, 7, Specials::Finite),
            "f8E4M3FNUZ" => (3, 8, Specials::UnsignedZero),
            "f8E4M3B11FNUZ" => (3, 11, Specials::UnsignedZero),
            "f8E5M2" => (2, 15, Specials::Ieee),
            "f8E5M2FNUZ" => (2, 16, Specials::UnsignedZero),
            _ => return None,
        };
        Some(Self { mantissa_bits, bias, specials })
    }

    pub(crate) fn decode(self, byte: u8) -> f32 {
        let (bits, one) = (byte & 0x7f, 1 << self.mantissa_bits);
        let magnitude = match self.specials {
            Specials::Ieee if bits == 0x80 - one => f32::INFINITY,
            Specials::Ieee if bits > 0x80 - one => f32::NAN,
            Specials::Finite if bits == 0x7f => f32::NAN,
            Specials::UnsignedZero if byte == 0x80 => f32::NAN,
            _ if bits < one => f32::from(bits) * self.smallest(),
            _ => {
                f32::from(one + bits % one)
                    * self.smallest()
                    * 2_f32.powi(i32::from(bits / one) - 1)
            }
        };
        if byte == bits { magnitude } else { -magnitude }
    }

    /// The value that a decimal constant stands for. It has only the digits that tell it from the others.
    pub(crate) fn nearest(self, x: f32) -> f32 {
        let distance = |value: &f32| (value - x.abs()).abs();
        self.magnitudes()
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
            .unwrap_or(x)
            .copysign(x)
    }

    /// Rounds to nearest, ties to even. What is too large becomes infinite, or NaN in a format without infinities.
    pub(crate) fn round(self, x: Term<'_>) -> Term<'_> {
        let (unit, largest) = (f64::from(self.smallest()), self.magnitudes().fold(0.0, f32::max));
        let subnormal = (x / unit).unary(UnaryOp::RoundTiesEven) * unit;
        let rounded = reduce_precision(x, u8::MAX, self.mantissa_bits)
            .unless(x.abs().less(2_f64.powi(1 - self.bias)), subnormal);
        let overflows = rounded.abs().greater(f64::from(largest));
        match self.specials {
            Specials::Ieee => rounded.unless(overflows, x * f64::INFINITY),
            Specials::Finite => rounded.unless(overflows, f64::NAN),
            Specials::UnsignedZero => {
                rounded.unless(overflows, f64::NAN).unless(rounded.equal(0.0), 0.0)
            }
        }
    }

    fn smallest(self) -> f32 {
        2_f32.powi(1 - self.bias - i32::from(self.mantissa_bits))
    }

    fn magnitudes(self) -> impl Iterator<Item = f32> {
        (0..0x80).map(move |byte| self.decode(byte)).filter(|value| value.is_finite())
    }
}
