//! `tenloom einsum` under `mpirun`.

use std::time::Instant;

use tenloom::mpi::rsmpi::traits::Communicator;
use tenloom::mpi::{self, rsmpi};
use tenloom::{Array, EinsumOptions, Network, Subscripts};

use crate::error::Result;
use crate::execution::{Options, Timings};

/// Starting MPI without a launcher would cost a second, for one rank.
pub(crate) fn are_launched() -> bool {
    let variables = ["OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"];
    variables.iter().any(|name| std::env::var_os(name).is_some())
}

/// Only the first rank has an outcome to tell.
pub(crate) fn einsum(
    execution: &Options,
    subscripts: Subscripts,
    operands: &[Array],
    options: EinsumOptions,
) -> Option<Result<(Array, Option<Timings>)>> {
    // One thread of the pool makes all calls to MPI.
    let outcome = execution.on_threads(|| {
        let shapes = operands.iter().map(Array::shape).collect::<tenloom::Result<Vec<_>>>()?;
        let network = Network::new(subscripts, shapes)?;
        let started = rsmpi::initialize_with_threading(rsmpi::Threading::Funneled);
        let (universe, _) = started.ok_or_else(|| tenloom::Error::custom("cannot start MPI"))?;
        let ranks = universe.world();
        let contract = || {
            let operands = mpi::with_local_rank(&ranks, |local_rank| {
                let device =
                    execution.device.open_for_rank(local_rank).map_err(tenloom::Error::custom)?;
                operands.iter().map(|x| x.to(&device)).collect::<tenloom::Result<Vec<_>>>()
            })?;
            let start = Instant::now();
            let ordered = network.along(&mpi::search(&ranks, &network, options)?)?;
            let prepare = start.elapsed();
            let call = || mpi::einsum(&ranks, ordered.subscripts(), &operands, options);
            execution.repeat(prepare, call()?, call)
        };
        let outcome = contract();
        Ok((ranks.rank() == 0).then_some(outcome))
    });
    outcome.unwrap_or_else(|error| Some(Err(error)))
}
