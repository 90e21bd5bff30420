//! One Runge-Kutta step of order 5, with an embedded one of order 4 (Dormand and Prince, 1980).

use tenloom_array::{Array, Result};

/// The rate of change at a time and a state.
pub(super) type Field<'a> = &'a dyn Fn((Array, Array)) -> Result<Array>;

/// Each later stage's share of the step, and its weights of the rates so far. The last stage is the result.
const STAGES: [(f64, &[f64]); 6] = [
    (0.2, &[0.2]),
    (0.3, &[3.0 / 40.0, 9.0 / 40.0]),
    (0.8, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
    (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
    (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
    (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
];
/// The weights of the difference between the two orders.
const ERROR: [f64; 7] = [
    71.0 / 57600.0,
    0.0,
    -71.0 / 16695.0,
    71.0 / 1920.0,
    -17253.0 / 339200.0,
    22.0 / 525.0,
    -1.0 / 40.0,
];

/// From a state and its rate, gives the same after the step, and the estimated error.
pub(super) fn step(
    field: Field<'_>,
    time: &Array,
    length: &Array,
    [y, rate]: [&Array; 2],
) -> Result<[Array; 3]> {
    let change = |weights: &[f64], rates: &[Array]| {
        let mut terms = rates.iter().zip(weights).skip(1).filter(|(_, weight)| **weight != 0.0);
        let sum = terms.try_fold(rates[0].multiply(weights[0])?, |sum, (rate, &weight)| {
            sum.add(rate.multiply(weight)?)
        });
        sum?.multiply(length)
    };
    let (mut rates, mut next) = (vec![rate.clone()], y.clone());
    for (share, weights) in STAGES {
        next = y.add(change(weights, &rates)?)?;
        rates.push(field((time.add(length.multiply(share)?)?, next.clone()))?);
    }
    let error = change(&ERROR, &rates)?;
    Ok([next, rates.swap_remove(STAGES.len()), error])
}
