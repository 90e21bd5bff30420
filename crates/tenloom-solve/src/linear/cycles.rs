//! One run of a Krylov method from zero, without restarts.

use tenloom_array::{Array, Result, select, while_loop};
use tenloom_linalg::lstsq;

use crate::arnoldi::Arnoldi;
use crate::vectors::{Map, add_scaled, counter};

/// Each method gives an approximate solution, and the number of its iterations.
pub(super) struct System<'a> {
    pub operator: Map<'a>,
    pub preconditioner: Map<'a>,
    /// Of length 1.
    pub b: Array,
    /// The residual at which to stop.
    pub aim: Array,
    /// The most iterations.
    pub budget: Array,
}

impl System<'_> {
    pub(super) fn conjugate_gradients(self) -> Result<[Array; 2]> {
        let Self { operator, preconditioner, b, aim, budget } = self;
        let goes_on = |[_, rest, .., count]: &[Array; 5]| {
            rest.norm(..)?.greater(&aim)?.bitwise_and(count.less(&budget)?)
        };
        let step = |[x, rest, direction, last_weight, count]: [Array; 5]| {
            let downhill = preconditioner(rest.clone())?;
            let weight = rest.vdot(&downhill)?.real()?;
            let direction = add_scaled(&downhill, &weight.divide(last_weight)?, &direction)?;
            let image = operator(direction.clone())?;
            let length = weight.divide(direction.vdot(&image)?.real()?)?;
            let (x, rest) = (
                add_scaled(&x, &length, &direction)?,
                add_scaled(&rest, &length.negative()?, &image)?,
            );
            Ok([x, rest, direction, weight, count.add(1)?])
        };
        let first = [b.full_like(0)?, b.clone(), b.full_like(0)?, aim.full_like(1)?, counter(0)?];
        while_loop(goes_on, step, first).map(|[x, .., count]| [x, count])
    }

    /// The least residual is the reciprocal length of the projection's left null vector that begins with 1, so a
    /// step needs no rotations.
    pub(super) fn gmres(self, basis_size: usize) -> Result<[Array; 2]> {
        let Self { operator, preconditioner, b, aim, budget } = self;
        let arnoldi = Arnoldi::new(&b, basis_size)?;
        let (rows, zero) = (arnoldi.rows()?, counter(0)?);
        let first_axis = rows.equal(0)?.astype(b.dtype())?;
        let goes_on = |(arnoldi, null): &(Arnoldi, Array)| {
            let is_far = null.norm(..)?.multiply(&aim)?.less(1)?;
            is_far.bitwise_and(arnoldi.is_open()?)?.bitwise_and(arnoldi.count.less(&budget)?)
        };
        let step = |(arnoldi, null): (Arnoldi, Array)| {
            let arnoldi = arnoldi.extend(&|x| operator(preconditioner(x)?))?;
            let newest = arnoldi.count.subtract(1)?;
            let column = arnoldi
                .projection
                .dynamic_slice([&zero, &newest], [basis_size + 1, 1])?
                .squeeze(1)?;
            let is_next = rows.equal(&arnoldi.count)?;
            let next = null.matmul(&column)?.divide(select(&is_next, &column, 0)?.sum(..)?)?;
            Ok((arnoldi, select(&is_next, next.negative()?, null)?))
        };
        let (arnoldi, _) = while_loop(goes_on, step, (arnoldi, first_axis.clone()))?;
        // An image that is not finite ends the cycle, whose residual then shows it.
        let projection = select(&arnoldi.projection.isfinite()?, &arnoldi.projection, 0)?;
        let weights = lstsq(&projection, &first_axis)?.solution;
        Ok([preconditioner(arnoldi.combine(&weights)?)?, arnoldi.count])
    }
}
