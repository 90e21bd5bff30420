//! Einsums whose slices are spread over MPI ranks. It needs the feature `mpi`.
//!
//! Every rank of a communicator makes the same call, with the same operands, and gets the same result. If one
//! fails, all do, with its message.
//!
//! ```no_run
//! use tenloom::{Array, EinsumOptions, mpi};
//!
//! let (universe, _) = mpi::rsmpi::initialize_with_threading(mpi::rsmpi::Threading::Funneled).expect("MPI starts once");
//! let t = Array::ones([64, 64, 64])?;
//! let options = EinsumOptions::default().max_size(1 << 20);
//! let total = mpi::einsum(&universe.world(), "abc,ade,bdf,cef->", [&t, &t, &t, &t], options)?;
//! # Ok::<(), tenloom::Error>(())
//! ```

use std::hash::{DefaultHasher, Hash, Hasher};

/// The binding that communicators come from.
pub use ::mpi as rsmpi;
use rsmpi::collective::SystemOperation;
use rsmpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use tenloom_einsum::Part;
use tenloom_tensor::{Element, Kind};

use crate::{
    Array, EinsumOptions, Error, Network, Objective, Path, Result, ToSubscripts, einsum_with, s,
    stack,
};

/// MPI counts elements in an `int`.
const LONGEST_MESSAGE: usize = 1 << 24;

/// Calls `open` with this rank's number among those on its machine, which is what chooses a GPU for each.
///
/// A rank contracts its slices where its operands are, so this is the place to send them there.
pub fn with_local_rank<T>(
    ranks: &impl Communicator,
    open: impl FnOnce(usize) -> Result<T>,
) -> Result<T> {
    agreed(ranks, open(ranks.split_shared(ranks.rank()).rank() as usize))
}

/// Searches on every rank, each with a seed of its own, and gives the best order.
pub fn search(
    ranks: &impl Communicator,
    network: &Network,
    options: EinsumOptions,
) -> Result<Path> {
    // The slices that a timed order lacks are added when it is used.
    let part = if options.time.is_some() { Part::default() } else { part_of(ranks) };
    let own = options.part(part).seed(options.seed.wrapping_add(ranks.rank() as u64));
    let tree = agreed(ranks, network.search(own).map_err(Error::from))?;
    let size = if options.objective == Objective::Size { tree.log2_size() } else { 0.0 };
    let measures = gathered(ranks, size).into_iter().zip(gathered(ranks, tree.log2_cost()));
    let best =
        (0..).zip(measures).reduce(|best, other| if other.1 < best.1 { other } else { best });
    Ok(Path::from_json(&broadcast(ranks, best.map_or(0, |best| best.0), tree.path().to_json()))?)
}

/// As [`einsum_with`], for concrete arrays. Each rank contracts its share of the slices, and the shares are summed.
///
/// Labels are sliced until every rank has a slice, with or without a cap. The sum is made on the host, and stays there.
pub fn einsum(
    ranks: &impl Communicator,
    subscripts: impl ToSubscripts,
    operands: impl IntoIterator<Item: AsRef<Array>>,
    options: EinsumOptions,
) -> Result<Array> {
    let operands = Vec::from_iter(operands.into_iter().map(|operand| operand.as_ref().clone()));
    let network = || -> Result<Network> {
        let shapes = operands.iter().map(Array::shape).collect::<Result<Vec<_>>>()?;
        Ok(Network::new(subscripts.to_subscripts()?, shapes)?)
    };
    let (network, mut hasher) = (agreed(ranks, network())?, DefaultHasher::new());
    let dtypes = Vec::from_iter(operands.iter().map(|operand| operand.dtype().to_string()));
    (network.subscripts(), network.shapes(), dtypes, options.max_size).hash(&mut hasher);
    if gathered(ranks, hasher.finish()).iter().any(|&other| other != hasher.finish()) {
        let why = "einsum: the ranks differ in their subscripts, shapes, dtypes or max_size";
        return Err(Error::custom(why));
    }

    let ordered = network.along(&search(ranks, &network, options)?)?;
    let share =
        agreed(ranks, einsum_with(ordered.subscripts(), &operands, options.part(part_of(ranks))))?;
    match share.dtype().kind() {
        Kind::Complex => {
            let parts =
                agreed(ranks, share.real().and_then(|real| stack([real, share.imag()?], 0)))?;
            let total = sum::<f64>(ranks, &parts)?;
            Array::complex(&total.slice(s![0])?, total.slice(s![1])?)?.astype(share.dtype())
        }
        Kind::Float => sum::<f64>(ranks, &share),
        _ => sum::<u64>(ranks, &share),
    }
}

fn part_of(ranks: &impl Communicator) -> Part {
    Part { index: ranks.rank() as usize, count: ranks.size() as usize }
}

/// The sum of all ranks' arrays, added up as `T`.
fn sum<T: Element + Equivalence>(ranks: &impl Communicator, share: &Array) -> Result<Array> {
    let mut elements = agreed(ranks, share.astype(T::DTYPE).and_then(|share| share.to_vec::<T>()))?;
    for message in elements.chunks_mut(LONGEST_MESSAGE) {
        ranks.all_reduce_into(&message.to_vec(), message, SystemOperation::sum());
    }
    Array::from_vec(share.shape()?, elements)?.astype(share.dtype())
}

/// This rank's outcome if none has failed. Without this, the others would wait for a failed rank for ever.
fn agreed<T>(ranks: &impl Communicator, outcome: Result<T>) -> Result<T> {
    let has_failed = gathered(ranks, u8::from(outcome.is_err()));
    let Some((first, _)) = (0..).zip(has_failed).find(|&(_, failed)| failed != 0) else {
        return outcome;
    };
    let message =
        broadcast(ranks, first, outcome.as_ref().err().map(Error::to_string).unwrap_or_default());
    outcome.and(Err(Error::custom(format!("rank {first}: {message}"))))
}

fn gathered<T: Equivalence + Copy>(ranks: &impl Communicator, own: T) -> Vec<T> {
    let mut all = vec![own; ranks.size() as usize];
    ranks.all_gather_into(&own, &mut all[..]);
    all
}

fn broadcast(ranks: &impl Communicator, from: i32, own: String) -> String {
    let root = ranks.process_at_rank(from);
    let (mut length, mut bytes) = (own.len() as u64, own.into_bytes());
    root.broadcast_into(&mut length);
    bytes.resize(length as usize, 0);
    root.broadcast_into(&mut bytes[..]);
    String::from_utf8_lossy(&bytes).into()
}
