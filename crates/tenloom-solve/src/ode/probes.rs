//! Derivatives of a solution along random directions, for the error control to follow.
//!
//! Steps that suit a solution need not suit its derivative, as at an equilibrium. Nothing tells which arrays the
//! derivative will be taken in, and they may be in any units. So each gets a probe of its own, in which each element changes
//! in proportion to its size.

use tenloom_array::{Array, Closure, Result, concatenate, jvp, s, select, vmap};

use super::dormand_prince::Field;
use crate::vectors::{counter, random_like};

/// Further captured arrays share these probes.
const MOST_FOR_CAPTURES: usize = 7;

/// The solution is the first row of a matrix. Each order of derivative adds probes of all the rows so far.
#[derive(Clone, Copy)]
pub(super) struct Probes<'a> {
    field: Field<'a>,
    order: usize,
    /// How many probes the first order has for captured arrays. One more is for the initial state.
    for_captures: usize,
}

impl<'a> Probes<'a> {
    pub(super) fn new(field: Field<'a>, order: usize, captured: usize) -> Self {
        Self { field, order, for_captures: captured.min(MOST_FOR_CAPTURES) }
    }

    fn lower(self) -> Self {
        Self { order: self.order - 1, ..self }
    }

    /// How many probes the highest order adds for each row. One of a higher order than the first changes all arrays at once.
    fn count(self) -> usize {
        if self.order == 1 { 1 + self.for_captures } else { 1 }
    }

    pub(super) fn first_rows(self, initial: &Array) -> Result<Array> {
        if self.order == 0 {
            return initial.expand_dims(0);
        }
        let rows = self.lower().first_rows(initial)?;
        let of_captures = std::iter::repeat_n(rows.full_like(0)?, self.count() - 1);
        concatenate([rows.clone(), direction(&rows, self.order)?].into_iter().chain(of_captures), 0)
    }

    pub(super) fn rates(self, time: Array, rows: Array) -> Result<Array> {
        if self.order == 0 {
            return (self.field)((time, rows.squeeze(0)?))?.expand_dims(0);
        }
        let (count, lower) = (self.count(), |(time, rows)| self.lower().rates(time, rows));
        let blocks = rows.split_axis(0, (1 + count, rows.dim(0)?.floor_div(1 + count)))?;
        // Each distance is along the direction of one probe.
        let moved = |(rows, distances): (Array, Array)| {
            let at = (time.clone(), rows);
            let closure = Closure::new(&lower, &at)?;
            let shifted = |(number, x): (usize, &Array)| {
                if !x.dtype().is_inexact() {
                    return Ok(x.clone());
                }
                let probe = if count == 1 { 0 } else { 1 + number % (count - 1) };
                x.add(
                    direction(x, 64 * number + self.order)?
                        .multiply(distances.slice(s![probe])?)?
                        .astype(x.dtype())?,
                )
            };
            let captured =
                closure.captured().iter().enumerate().map(shifted).collect::<Result<Vec<_>>>()?;
            closure.call_with(&captured, at)
        };
        let units = Array::eye(count)?.astype(rows.dtype())?;
        let at = (blocks.slice(s![0])?, units.slice(s![0])?.full_like(0)?);
        let (rates, of_probes) =
            vmap(|along| jvp(moved)((at.clone(), along)))((blocks.slice(s![1..])?, units))?;
        // A derivative that nobody has asked for may not exist.
        let of_probes = select(&of_probes.isfinite()?, &of_probes, 0)?;
        concatenate([rates.slice(s![..1])?, of_probes], 0)?.reshape(rows.dims())
    }
}

/// A random change of each element by about its size, or by about 1 if it is zero.
fn direction(x: &Array, number: usize) -> Result<Array> {
    let factors = random_like(x, &counter(number as i64)?)?;
    // A factor near zero would hide its element.
    factors.add(factors.sign()?)?.multiply(select(&x.equal(0)?, 1, x.abs()?)?)
}
