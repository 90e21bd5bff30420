//! Pairwise contraction from any strides, without transposed copies.

mod blocked;
mod interleaved;
mod kernel;
mod modes;
mod pack;
mod packer;
mod partition;
mod portable;
mod register_tile;
mod semiring;
mod small;
mod tiny;
mod tuned;

use tenloom_ops::{BinaryOp, Op, ReduceOp};
use tenloom_schedule::{BufferView, Factor, Formula, Step, Store, Work};
use tenloom_tensor::Layout;

use self::blocked::Blocked;
use self::interleaved::Interleaved;
use self::kernel::{Kernel, Update};
use self::modes::Modes;
use self::packer::Packer;
pub use self::semiring::{Semiring, SemiringPlan};
use self::small::Small;
use self::tiny::Tiny;
use crate::executor::Addresses;
use crate::executor::parallel::{threads_for, with_team};
use crate::executor::scratch::Scratch;
use crate::fused::{FusedLoop, Program};
use crate::{CpuTarget, Error, Result};

/// The kernel of a product step.
#[derive(Debug)]
pub(crate) struct Contraction {
    strategy: Strategy,
    store: Store,
    /// The size of the number that scales the result, if there is one.
    scale_bytes: Option<usize>,
    work: usize,
}

#[derive(Debug)]
enum Strategy {
    /// Too thin to repay packing, or with nothing to sum.
    Direct(Box<FusedLoop>),
    Interleaved(Box<Interleaved>),
    Tiny(Tiny),
    Small(Small),
    Blocked(Box<Blocked>),
    /// A small output of long sums, computed in parts that are then added.
    BlockedInParts {
        parts: Box<Blocked>,
        bytes: usize,
        sum: Box<FusedLoop>,
    },
}

impl Contraction {
    /// The step must be verified, and the processor must have the instruction set.
    pub(crate) fn new(target: CpuTarget, step: &Step) -> Result<Self> {
        let (Work::Product(product), Some(factors)) = (&step.work, step.factors()) else {
            return Err(Error::Invalid("a step is no product"));
        };
        let (output, dtype) = (&step.outputs[0], step.outputs[0].dtype);
        let modes = Modes::new([&factors[0].view, &factors[1].view, output]);
        let work = modes.work();
        let is_plain = factors.iter().all(|it| it.view.dtype == dtype && it.prologue.is_none());
        let strategy = if is_plain && let Some(interleaved) = Interleaved::new(&modes, dtype) {
            Strategy::Interleaved(interleaved.into())
        } else if is_plain && let Some(tiny) = Tiny::new(&modes, dtype) {
            Strategy::Tiny(tiny)
        } else if modes.is_a_matrix_product()
            && let Some(kernel) = Kernel::find(target.instruction_set, dtype)
        {
            Strategy::blocked(target, kernel, modes, &factors, output)?
        } else {
            Strategy::Direct(
                sum_of_products(target, &factors, output, !modes.depth.is_empty())?.into(),
            )
        };
        let scale_bytes = (step.inputs.len() > 2).then_some(dtype.size());
        let updates = scale_bytes.is_some() || product.store == Store::Accumulate;
        if updates && !matches!(strategy, Strategy::Small(_) | Strategy::Blocked(_)) {
            return Err(Error::Invalid("a product of this shape can only overwrite its output"));
        }
        Ok(Self { strategy, store: product.store, scale_bytes, work })
    }

    /// As [`Self::new`], for a step that only multiplies factors of its own dtype. A small one gets a register tile even
    /// if it is thin, because a fused loop would take longer to plan than to run.
    pub(crate) fn among_many(target: CpuTarget, step: &Step) -> Result<Self> {
        let (dtype, mut modes) = (
            step.outputs[0].dtype,
            Modes::new([&step.inputs[0], &step.inputs[1], &step.outputs[0]]),
        );
        modes.orient();
        match Kernel::find(target.instruction_set, dtype).and_then(|it| Small::new(it, &modes)) {
            Some(small) => Ok(Self {
                strategy: Strategy::Small(small),
                store: Store::Overwrite,
                scale_bytes: None,
                work: modes.work(),
            }),
            None => Self::new(target, step),
        }
    }

    /// See [`FusedLoop::expect`].
    pub(crate) fn expect(&self, runs: usize) {
        if let Strategy::Direct(fused) = &self.strategy {
            fused.expect(runs);
        }
    }

    pub(crate) fn code_bytes(&self) -> usize {
        if let Strategy::Direct(fused) = &self.strategy { fused.code_bytes() } else { 0 }
    }

    /// The cost of a run, in visits of an element.
    pub(crate) fn work(&self) -> usize {
        self.work
    }

    /// What one thread may take for packed blocks and partial sums.
    pub(crate) fn scratch_bytes(&self) -> usize {
        match &self.strategy {
            Strategy::Blocked(blocked) => blocked.scratch_bytes(),
            Strategy::BlockedInParts { parts, bytes, .. } => parts.scratch_bytes() + bytes,
            _ => 0,
        }
    }

    /// # Safety
    ///
    /// The addresses must be bound.
    pub(crate) unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        // SAFETY: every strategy addresses a subset of what the step's views do, and each element of the output
        // once. A scale is one element of a built-in dtype, and the partial sums have the room that was planned.
        unsafe {
            let scale = self.scale_bytes.map(|size| {
                let mut bytes = [0_u64; 2];
                addresses.input(2).copy_to_nonoverlapping(bytes.as_mut_ptr().cast(), size);
                bytes
            });
            let update = Update { scale, store: self.store };
            match &self.strategy {
                Strategy::Direct(fused) => fused.run(addresses),
                Strategy::Interleaved(interleaved) => interleaved.run(addresses),
                Strategy::Tiny(tiny) => tiny.run(addresses),
                Strategy::Small(small) => small.run(addresses, update),
                Strategy::Blocked(blocked) => blocked.run(addresses, update),
                Strategy::BlockedInParts { parts, bytes, sum } => {
                    let (_scratch, [partials]) = Scratch::carve([*bytes])?;
                    parts.run(Addresses(&[addresses.0[0], addresses.0[1], partials]), update)?;
                    with_team(threads_for(self.work), || {
                        sum.run(Addresses(&[partials, addresses.output()]))
                    })
                }
            }
        }
    }
}

impl Strategy {
    fn blocked(
        target: CpuTarget,
        kernel: &'static Kernel,
        mut modes: Modes,
        factors: &[Factor; 2],
        output: &BufferView,
    ) -> Result<Self> {
        modes.orient();
        let packer = |input: usize| Packer::new(&factors[input], output.dtype);
        let packers = [packer(modes.row_input)?, packer(1 - modes.row_input)?];
        if packers.iter().all(Packer::is_plain)
            && let Some(small) = Small::new(kernel, &modes)
        {
            return Ok(Self::Small(small));
        }
        let output = output.without_repeats()?;
        let count = partition::depth_parts(output.layout.len(), &modes);
        if count == 1 {
            return Ok(Self::Blocked(Blocked::new(kernel, &modes, packers, 1, 0).into()));
        }
        let partials = output.with_layout(stacked(&output, count)?);
        modes.redirect_output(|axis| partials.byte_stride(axis + 1));
        let parts = Blocked::new(kernel, &modes, packers, count, partials.byte_stride(0)).into();
        let totals = output.repeat_to(partials.shape())?;
        let sum = sum_of_products(target, &[partials.clone().into()], &totals, true)?.into();
        Ok(Self::BlockedInParts { parts, bytes: partials.stored_bytes(), sum })
    }
}

/// Dense copies of an output along a new first axis. They keep its order of axes, for which the modes were oriented.
fn stacked(output: &BufferView, count: usize) -> Result<Layout> {
    let mut order = Vec::from_iter(0..output.rank());
    order.sort_by_key(|&axis| output.strides()[axis].unsigned_abs());
    let (mut strides, mut stride) = (vec![0; output.rank() + 1], 1);
    for axis in order {
        strides[axis + 1] = stride;
        stride *= output.shape()[axis] as isize;
    }
    strides[0] = stride;
    Ok(Layout::new(&[&[count], output.shape()].concat(), &strides, 0)?)
}

/// The fused loop that multiplies some factors index by index, and stores the products or sums them.
fn sum_of_products(
    target: CpuTarget,
    factors: &[Factor],
    output: &BufferView,
    has_sum: bool,
) -> Result<FusedLoop> {
    let mut formula = Formula::default();
    let mut product = factors[0].read(&mut formula, output.dtype)?;
    for factor in &factors[1..] {
        let element = factor.read(&mut formula, output.dtype)?;
        product = formula.apply(&Op::Binary(BinaryOp::Mul), &[product, element])?;
    }
    match has_sum {
        true => formula.reduce(ReduceOp::Sum, product, output.dtype)?,
        false => formula.store(product)?,
    }
    let inputs = Vec::from_iter(factors.iter().map(|factor| factor.view.clone()));
    let program = Program::new(&formula)?;
    FusedLoop::new(target, (formula.into(), &program), &inputs, std::slice::from_ref(output))
}
