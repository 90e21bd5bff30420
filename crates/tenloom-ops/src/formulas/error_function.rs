//! The complementary and the inverse error function. The polynomials are Chebyshev fits, lowest coefficient first.

use std::f64::consts::FRAC_2_SQRT_PI;

use tenloom_tensor::DType;

use super::{in_f64, polynomial};
use crate::{Term, UnaryOp};

/// `(a + centre) · exp(a²) · erfc(a)` as a polynomial in `(a - centre) / (a + centre)`, for `a` from 0 to `last`.
struct Tail {
    centre: f64,
    /// From here on, `erfc` rounds to 0.
    last: f64,
    /// The square of a multiple of this is exact.
    step: f64,
    coefficients: &'static [f64],
}

#[rustfmt::skip]
const SINGLE: Tail = Tail { centre: 2.0, last: 10.1, step: 1.0 / 256.0, coefficients: &[
    1.0215826960880945, -0.6871609375714858, 0.27947262804094974, -0.036435607993893435, -0.02151354758359174,
    0.006431056443056133, 0.003076810407801205, -0.0007070822019668422, -0.0005634343068686514, -7.226384668403717e-5,
] };

#[rustfmt::skip]
const DOUBLE: Tail = Tail { centre: 4.0, last: 27.3, step: 1.0 / 1048576.0, coefficients: &[
    1.095995661000491, -0.9765487290808821, 0.7732087022652376, -0.5408538313132211, 0.33085158787798036,
    -0.1740109372404169, 0.07638151491005721, -0.026370053332646057, 0.006112055647155079, -0.0002809589335705346,
    -0.00045505263111601915, 0.00017681318595842696, -3.6353562418993664e-6, -1.8862143490072932e-5,
    4.694769789602143e-6, 1.4269265704586864e-6, -8.465104078034652e-7, -7.917897139385448e-8, 1.2412723983428563e-7,
    3.5841942803371227e-9, -1.5230550877651046e-8, -7.226225720845654e-10, 8.812683043308519e-10,
] };

/// `erfinv(x) / x` with `w = -log(1 - x²)`: in `w - 2.5` up to 5, and beyond that in `√w - 3` as far as `f32` goes and in
/// `√w - 4` as far as `f64` does. The first two have the digits of `f32`.
#[rustfmt::skip]
const INVERSE: [&[f64]; 3] = [
    &[
        1.501409360450329, 0.24664027905463662, -0.004177392875203149, -0.001252726391773229, 0.00021834938623976644,
        -4.9724196894547514e-6, -3.4639852676333717e-6, 4.6813134805534123e-7, 2.3335967195708108e-8, -8.931925970244222e-9,
    ],
    &[
        2.832976958421052, 1.001674611481139, 0.009437249904641226, -0.007629365580222607, 0.005751115580515262,
        -0.003650709892948876, 0.0013203661208870344, 7.973403710548151e-5, -0.00017628593439083016,
    ],
    &[
        3.839783021366159, 1.0094968048420108, 0.0012705643493000486, -0.0008928148750971677, 0.0003007943199429735,
        -7.527513775892939e-5, 6.261045558105498e-5, -6.131434740109501e-5, 2.4067413341482578e-5, -2.2499308979965868e-6,
        -3.661242832298107e-7,
    ],
];

/// `1 - erf(x)`, which keeps its digits in the tail. Give it [`erfc_derivative`] as its derivative.
pub fn erfc(x: Term<'_>) -> Term<'_> {
    let (wide, fit) = (x.widened(), if x.dtype() == DType::F64 { DOUBLE } else { SINGLE });
    let a = wide.abs().minimum(fit.last);
    let inverse = 1.0 / (a + fit.centre);
    // The exponential magnifies the rounding error of the square, so that is made up for.
    let (square, rounded) =
        (a * a, (a * fit.step.recip()).unary(UnaryOp::RoundTiesEven) * fit.step);
    let lost = (rounded * rounded - square) + (a - rounded) * (a + rounded);
    let factor = polynomial((a - fit.centre) * inverse, fit.coefficients) * inverse;
    let tail = (factor - factor * lost) * (-square).exp();
    tail.unless(wide.less(0.0), 2.0 - tail).unless(wide.equal(0.0), 1.0).convert(x.dtype())
}

/// The derivative of [`erfc`].
pub fn erfc_derivative(x: Term<'_>) -> Term<'_> {
    in_f64(x, |x| -FRAC_2_SQRT_PI * (-x * x).exp())
}

/// The derivative of [`erfinv`] where that has the value `y`.
pub fn erfinv_derivative(y: Term<'_>) -> Term<'_> {
    in_f64(y, |y| (y * y).exp() / FRAC_2_SQRT_PI)
}

/// The inverse of `erf`. Give it [`erfinv_derivative`] as its derivative.
pub fn erfinv(x: Term<'_>) -> Term<'_> {
    let (wide, is_double) = (x.widened(), x.dtype() == DType::F64);
    let a = wide.abs();
    let w = -((1.0 - a) * (1.0 + a)).log();
    let outer = if is_double {
        polynomial(w.sqrt() - 4.0, INVERSE[2])
    } else {
        polynomial(w.sqrt() - 3.0, INVERSE[1])
    };
    let mut y = a * polynomial(w - 2.5, INVERSE[0]).unless(w.greater(5.0), outer);
    if is_double {
        // A step of Halley's method triples the digits.
        let excess = ((1.0 - a) - erfc(y)).unless(a.less(0.5), y.unary(UnaryOp::Erf) - a);
        let step = excess / (FRAC_2_SQRT_PI * (-y * y).exp());
        y = y - step / (1.0 + y * step);
    }
    (wide.unary(UnaryOp::Sign) * y.unless(a.equal(1.0), f64::INFINITY)).convert(x.dtype())
}
