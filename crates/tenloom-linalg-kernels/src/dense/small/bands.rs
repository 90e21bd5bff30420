//! Shifted QR steps on real matrices of two or three diagonals.
//!
//! Each function leaves the values in `d`, with any signs and order, and rotates the given columns into their
//! vectors. `e[i]` joins positions `i` and `i + 1`. They give `None` if they do not converge.

use super::columns::Columns;
use crate::dense::Field;

const MOST_STEPS_PER_VALUE: usize = 40;

/// The cosine and sine that turn `(x, y)` onto the first axis, and its length.
#[inline(always)]
fn rotation(x: f64, y: f64) -> ([f64; 2], f64) {
    let square = x * x + y * y;
    if square < 1e-290 {
        return ([1.0, 0.0], x);
    }
    // The root and the quotient do not wait for each other.
    let (length, inverse) = (square.sqrt(), square.recip());
    ([x * inverse * length, y * inverse * length], length)
}

/// The eigenvalue of `[[a, b], [b, c]]` that is nearer to `c`. `b` must not be zero.
#[inline(always)]
fn wilkinson_shift(a: f64, b: f64, c: f64) -> f64 {
    let half = (a - c) / 2.0;
    c - b * b / (half + (half * half + b * b).sqrt().copysign(half))
}

/// What counts as zero.
fn negligible(d: &[f64], e: &[f64]) -> f64 {
    d.iter().chain(e).fold(0.0, |peak, x| x.abs().max(peak)) * f64::EPSILON / 2.0
}

/// The first and the last position of the last block up to `end` that is not diagonal yet.
#[inline(always)]
fn last_block(e: &[f64], end: usize, zero: f64) -> Option<(usize, usize)> {
    let last = e[..end].iter().rposition(|x| x.abs() > zero)? + 1;
    let before = e[..last].iter().rposition(|x| x.abs() <= zero);
    Some((before.map_or(0, |i| i + 1), last))
}

#[inline(always)]
pub(super) fn diagonalise_tridiagonal<T: Field>(
    d: &mut [f64],
    e: &mut [f64],
    q: &mut Columns<T>,
) -> Option<()> {
    let (zero, mut end) = (negligible(d, e), d.len());
    for _ in 0..=MOST_STEPS_PER_VALUE * d.len() {
        let Some((first, last)) = last_block(e, end, zero) else { return Some(()) };
        (end, e[last]) = (last, 0.0);
        let mut x = d[first] - wilkinson_shift(d[last - 1], e[last - 1], d[last]);
        let mut bulge = e[first];
        for i in first..last {
            let ([cos, sin], length) = rotation(x, bulge);
            if i > first {
                e[i - 1] = length;
            }
            let mixed = sin * (d[i + 1] - d[i]) + 2.0 * cos * e[i];
            (d[i], d[i + 1], e[i]) =
                (d[i] + sin * mixed, d[i + 1] - sin * mixed, cos * mixed - e[i]);
            (x, bulge, e[i + 1]) = (e[i], sin * e[i + 1], cos * e[i + 1]);
            q.rotate([i, i + 1], [cos, sin]);
        }
    }
    None
}

/// Rotates the last element of `e`, which is in a column of its own, into the others.
#[inline(always)]
pub(super) fn clear_last_column(d: &mut [f64], e: &mut [f64], v: &mut Columns<f64>) {
    let n = d.len();
    let mut rest = std::mem::take(&mut e[n - 1]);
    for j in (0..n).rev() {
        if rest == 0.0 {
            return;
        }
        let ([cos, sin], length) = rotation(d[j], rest);
        d[j] = length;
        v.rotate([j, n], [cos, sin]);
        if j > 0 {
            (rest, e[j - 1]) = (-sin * e[j - 1], cos * e[j - 1]);
        }
    }
}

#[inline(always)]
pub(super) fn diagonalise_bidiagonal<T: Field>(
    d: &mut [f64],
    e: &mut [f64],
    u: &mut Columns<T>,
    v: &mut Columns<T>,
) -> Option<()> {
    let (zero, mut end) = (negligible(d, e), d.len());
    for _ in 0..=MOST_STEPS_PER_VALUE * d.len() {
        let Some((first, last)) = last_block(e, end, zero) else { return Some(()) };
        (end, e[last]) = (last, 0.0);
        // A step cannot pass a zero on the diagonal, but then the rest of its row can be rotated away.
        if let Some(i) = (first..last).rfind(|&i| d[i].abs() <= zero) {
            let mut rest = e[i];
            (d[i], e[i]) = (0.0, 0.0);
            for j in i + 1..=last {
                let ([cos, sin], length) = rotation(d[j], rest);
                (d[j], rest, e[j]) = (length, -sin * e[j], cos * e[j]);
                u.rotate([j, i], [cos, sin]);
            }
            continue;
        }
        let of_square = |i: usize| d[i] * d[i] + if i > first { e[i - 1] * e[i - 1] } else { 0.0 };
        let shift =
            wilkinson_shift(of_square(last - 1), d[last - 1] * e[last - 1], of_square(last));
        let (mut x, mut bulge) = (of_square(first) - shift, d[first] * e[first]);
        for i in first..last {
            let ([cos, sin], length) = rotation(x, bulge);
            if i > first {
                e[i - 1] = length;
            }
            let (above, below) = (cos * e[i] - sin * d[i], cos * d[i + 1]);
            v.rotate([i, i + 1], [cos, sin]);
            let ([cos, sin], length) = rotation(cos * d[i] + sin * e[i], sin * d[i + 1]);
            (d[i], e[i], d[i + 1]) = (length, cos * above + sin * below, cos * below - sin * above);
            (x, bulge, e[i + 1]) = (e[i], sin * e[i + 1], cos * e[i + 1]);
            u.rotate([i, i + 1], [cos, sin]);
        }
    }
    None
}
