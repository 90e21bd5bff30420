//! Pairwise contraction from any strides, without transposed copies.

mod blocked;
mod feed;
mod interleaved;
mod kernel;
mod modes;
mod pack;
mod partition;
mod portable;
mod register_tile;
mod semiring;
mod small;
mod tiny;
mod tuned;

use smallvec::smallvec;
use tenloom_tensor::{DType, Layout, Scalar};

use self::blocked::Blocked;
use self::feed::Feed;
use self::interleaved::Interleaved;
use self::kernel::Kernel;
pub(crate) use self::kernel::{Store, Update};
use self::modes::{A, B, D, Mode, Modes};
pub use self::semiring::{Semiring, SemiringPlan};
use self::small::Small;
use self::tiny::Tiny;
use crate::copy::Fill;
use crate::footprint::{Footprint, footprint};
use crate::pass::Pass;
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::{Descriptor, Error, Fold, Function, InstructionSet, Operand, Result};

/// Computes `D = A·B`: the product of two tensors, summed over the modes that the output lacks.
///
/// A mode that an input repeats takes its diagonal, and an input's axis of extent 1 broadcasts.
#[derive(Clone, Debug)]
pub(crate) struct Contraction {
    signature: Signature,
    strategy: Strategy,
}

#[derive(Clone, Debug)]
enum Strategy {
    /// There are no terms: the output is empty, or all zeros.
    Zeros(Box<Fill>),
    /// Too thin to repay packing, or with nothing to sum.
    Direct(Box<Pass>),
    Interleaved(Box<Interleaved>),
    Tiny(Tiny),
    Small(Small),
    Blocked(Box<Blocked>),
    /// A small output of long sums, computed in parts that are then added.
    BlockedInParts {
        parts: Box<Blocked>,
        bytes: usize,
        sum: Box<Pass>,
    },
}

impl Contraction {
    /// With a `compute` type, which must be the output's dtype, the inputs may have any.
    pub(crate) fn new(
        isa: InstructionSet,
        [a, b]: [Operand; 2],
        d: Operand,
        compute: Option<DType>,
    ) -> Result<Self> {
        if !InstructionSet::available().contains(&isa) {
            return Err(Error::InstructionSet(isa));
        }
        let modes = Modes::new([&a, &b, &d])?;
        let signature = Signature {
            plan: "contraction",
            inputs: vec![a.tensor, b.tensor],
            output: d.tensor,
            compute,
        };
        let dtype = signature.output.dtype();
        signature
            .inputs
            .iter()
            .filter(|_| compute.is_none())
            .try_for_each(|input| signature.need_dtype(input, dtype))?;
        Function::MUL.loop_for(dtype).ok_or_else(|| signature.unsupported(dtype))?;
        let is_plain =
            signature.inputs.iter().all(|input| input.dtype() == dtype && input.is_plain());
        let strategy = if modes.all().any(|mode| mode.extent == 0) {
            Strategy::Zeros(Fill::scalar(Scalar::Int(0), &signature.output)?.into())
        } else if is_plain && let Some(interleaved) = Interleaved::new(&modes, dtype) {
            Strategy::Interleaved(interleaved.into())
        } else if is_plain && let Some(tiny) = Tiny::new(&modes, dtype) {
            Strategy::Tiny(tiny)
        } else if let Some(kernel) =
            Kernel::find(isa, dtype).filter(|_| modes.is_a_matrix_product())
        {
            Strategy::blocked(kernel, modes, &signature)?
        } else {
            Strategy::direct(&modes, &signature)?
        };
        Ok(Self { signature, strategy })
    }

    /// Whether [`Self::run_bound`] takes any update, and not only a plain overwrite.
    pub(crate) fn can_update(&self) -> bool {
        matches!(self.strategy, Strategy::Small(_) | Strategy::Blocked(_))
    }

    /// What one thread may take for packed blocks and partial sums.
    pub(crate) fn scratch_bytes(&self) -> usize {
        match &self.strategy {
            Strategy::Blocked(blocked) => blocked.scratch_bytes(),
            Strategy::BlockedInParts { parts, bytes, .. } => parts.scratch_bytes() + bytes,
            _ => 0,
        }
    }

    /// Every strategy addresses a subset of what the signature's descriptors do, and each element of
    /// the output once, so tensors that are bound to the signature are bound for it too.
    pub(crate) fn run_bound(&self, bound: &Bound, update: Update) -> Result<()> {
        match &self.strategy {
            Strategy::Zeros(zeros) => zeros.run_bound(bound.output),
            Strategy::Direct(pass) => pass.run_bound(bound),
            Strategy::Interleaved(interleaved) => interleaved.run_bound(bound),
            Strategy::Tiny(tiny) => tiny.run_bound(bound),
            Strategy::Small(small) => small.run_bound(bound, update),
            Strategy::Blocked(blocked) => blocked.run_bound(bound, update),
            Strategy::BlockedInParts { parts, bytes, sum } => {
                let (_scratch, [partials]) = Scratch::carve([*bytes])?;
                parts
                    .run_bound(&Bound { inputs: bound.inputs.clone(), output: partials }, update)?;
                sum.run_bound(&Bound {
                    inputs: smallvec![partials.cast_const()],
                    output: bound.output,
                })
            }
        }
    }
}

impl Strategy {
    /// Views all three tensors as having every mode, and multiplies them index by index.
    fn direct(modes: &Modes, given: &Signature) -> Result<Self> {
        let view = |tensor: usize, of: &Descriptor, modes: &[&Mode]| {
            let (shape, strides): (Vec<_>, Vec<_>) = modes
                .iter()
                .map(|mode| (mode.extent, mode.strides[tensor] / of.dtype().size() as isize))
                .unzip();
            Layout::strided(&shape, &strides).map(|layout| of.with_layout(layout))
        };
        let all: Vec<_> = modes.all().collect();
        let kept = all.len() - modes.depth.len();
        let inputs = vec![view(A, &given.inputs[A], &all)?, view(B, &given.inputs[B], &all)?];
        let signature =
            Signature { inputs, output: view(D, &given.output, &all[..kept])?, ..*given };
        let summed = Vec::from_iter(kept..all.len());
        Ok(Self::Direct(Pass::of_product(&signature, Fold::Sum, &summed)?.into()))
    }

    fn blocked(kernel: &'static Kernel, mut modes: Modes, signature: &Signature) -> Result<Self> {
        modes.orient();
        let (feeds, output) = (Feed::of(signature, modes.row_input)?, &signature.output);
        if feeds.iter().all(Feed::is_plain)
            && let Some(small) = Small::new(kernel, &modes)
        {
            return Ok(Self::Small(small));
        }
        let (dtype, len) = (output.dtype(), output.layout().len());
        let count = partition::depth_parts(len, &modes);
        if count == 1 {
            return Ok(Self::Blocked(Blocked::new(kernel, &modes, feeds, 1, 0).into()));
        }
        let partials = Descriptor::row_major(dtype, &[&[count], output.shape()].concat())?;
        modes.redirect_output(|axis| partials.byte_stride(axis + 1));
        Ok(Self::BlockedInParts {
            parts: Blocked::new(kernel, &modes, feeds, count, partials.byte_stride(0)).into(),
            bytes: count * len * dtype.size(),
            sum: Pass::of_product(
                &Signature::new(signature.plan, &[partials], output),
                Fold::Sum,
                &[0],
            )?
            .into(),
        })
    }
}

footprint!(Contraction { signature, strategy });

impl Footprint for Strategy {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Zeros(_) => size_of::<Fill>(),
            Self::Direct(pass) => pass.heap_bytes(),
            Self::Interleaved(interleaved) => interleaved.heap_bytes(),
            Self::Tiny(tiny) => tiny.heap_bytes(),
            Self::Small(small) => small.heap_bytes(),
            Self::Blocked(_) => size_of::<Blocked>(),
            Self::BlockedInParts { sum, .. } => size_of::<Blocked>() + sum.heap_bytes(),
        }
    }
}
