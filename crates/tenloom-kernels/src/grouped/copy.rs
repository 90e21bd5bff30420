//! Copying many blocks of different shapes.

use std::ops::Range;

use tenloom_ops::grouped::CopyGroup;
use tenloom_schedule::{BlockAxis, BlockCopy, Step};

use super::{Batch, Part, Parts};
use crate::copies::StridedCopy;
use crate::executor::parallel::chunks;
use crate::executor::{Addresses, OpKernel};
use crate::simd::math::{Number, by_number};
use crate::strides::Axis;
use crate::{Error, Result};

/// A task copies about so many elements.
const TASK: usize = 1 << 13;
/// From so many elements on, a block that changes its fastest axis is worth a plan of its own.
const SMALLEST_PLANNED: usize = 1 << 10;
/// A shorter run is quicker without a call.
const SHORTEST_RUN: usize = 8;

#[derive(Debug)]
pub(crate) struct GroupedCopy {
    tasks: Parts<Task>,
    blocks: Vec<Block>,
    /// The loops of all blocks, over the operand and the result.
    loops: Vec<Axis<2>>,
    copy: unsafe fn(&Self, &[Block], Addresses<'_>),
    /// In bytes. They are cleared before any block is copied.
    gaps: Vec<Range<usize>>,
}

#[derive(Debug)]
enum Task {
    Blocks(Range<usize>),
    Planned(Box<StridedCopy>),
}

#[derive(Debug)]
struct Block {
    /// In bytes.
    starts: [isize; 2],
    /// Which of the kernel's loops are this block's, fastest first.
    loops: Range<usize>,
    is_negated: bool,
}

impl GroupedCopy {
    /// The step must be verified.
    pub(crate) fn new(group: &CopyGroup, step: &Step) -> Result<Self> {
        let ((batch, item), dtype) = (Batch::of(step)?, step.outputs[0].dtype);
        let views = [&item.inputs[0], &item.outputs[0]];
        let steps = views.map(|view| view.byte_stride(0));
        let in_bytes = |counts: [usize; 2]| [0, 1].map(|side| counts[side] as isize * steps[side]);
        let count = group.blocks().len();
        let (mut blocks, mut loops, mut tasks) =
            (Vec::with_capacity(count), Vec::with_capacity(2 * count), Vec::new());
        let mut open = (0, 0);
        let task = |blocks: Range<usize>, work| Part::new(Task::Blocks(blocks), work, [&item; 2]);
        for copy in BlockCopy::all(group) {
            let (volume, BlockCopy { starts, mut axes, is_negated }) = (copy.volume(), copy);
            if volume >= SMALLEST_PLANNED && axes[0].strides != [1, 1] && !is_negated {
                let [from, to] = [0, 1].map(|side| {
                    views[side]
                        .block(starts[side], axes.iter().map(|it| (it.extent, it.strides[side])))
                });
                let own = Step { inputs: vec![from?], outputs: vec![to?], work: item.work.clone() };
                let plan = StridedCopy::new(&own.inputs[0], &own.outputs[0]);
                tasks.push(Part::new(Task::Planned(plan.into()), volume, [&own, &item]));
                continue;
            }
            // A large block is cut along its slowest axis, so that threads can share it.
            let last = axes.len() - 1;
            let BlockAxis { extent, strides } = axes[last];
            for piece in chunks(0..extent, extent.div_ceil(volume.div_ceil(TASK))) {
                let (first, starts) =
                    (loops.len(), [0, 1].map(|it| starts[it] + piece.start * strides[it]));
                axes[last].extent = piece.len();
                loops.extend(
                    axes.iter().map(|it| Axis { extent: it.extent, strides: in_bytes(it.strides) }),
                );
                blocks.push(Block {
                    starts: in_bytes(starts),
                    loops: first..loops.len(),
                    is_negated,
                });
                open.1 += volume / extent * piece.len() + SHORTEST_RUN;
                if open.1 >= TASK {
                    tasks.push(task(open.0..blocks.len(), open.1));
                    open = (blocks.len(), 0);
                }
            }
        }
        tasks.push(task(open.0..blocks.len(), open.1));
        let unsupported = Error::Unsupported { plan: "grouped_copy", dtype };
        Ok(Self {
            tasks: Parts::new(batch, tasks),
            blocks,
            loops,
            copy: by_number!(dtype, T => Self::copy_blocks::<T>, _ => return Err(unsupported)),
            gaps: group
                .gaps()
                .iter()
                .map(|gap| gap.start * dtype.size()..gap.end * dtype.size())
                .collect(),
        })
    }

    /// # Safety
    ///
    /// The addresses must be bound to the vectors of one item, and no other thread may have these blocks.
    unsafe fn copy_blocks<T: Number>(&self, blocks: &[Block], addresses: Addresses<'_>) {
        for Block { starts: [from, to], loops, is_negated } in blocks {
            let loops = &self.loops[loops.clone()];
            // SAFETY: a group's blocks lie within their vectors, and share no element of the result.
            unsafe {
                let (from, to) = (addresses.input(0).offset(*from), addresses.output().offset(*to));
                match is_negated {
                    true => copy_block::<T, true>(loops, from, to),
                    false => copy_block::<T, false>(loops, from, to),
                }
            }
        }
    }
}

/// # Safety
///
/// The loops must lead to elements of type `T`, and those of `to` must be the caller's alone.
unsafe fn copy_block<T: Number, const NEGATES: bool>(
    loops: &[Axis<2>],
    from: *const u8,
    to: *mut u8,
) {
    let steps =
        |&Axis { extent, strides: [read, written] }: &Axis<2>, from: *const u8, to: *mut u8| {
            (0..extent as isize)
                .map(move |i| (from.wrapping_offset(i * read), to.wrapping_offset(i * written)))
        };
    // SAFETY: passed on to the caller.
    let copy_run = |run: &Axis<2>, from: *const u8, to: *mut u8| unsafe {
        let moved = |x: T| if NEGATES { x.negated() } else { x };
        if run.extent < SHORTEST_RUN || run.strides != [size_of::<T>() as isize; 2] {
            steps(run, from, to)
                .for_each(|(from, to)| to.cast::<T>().write(moved(from.cast::<T>().read())));
        } else if NEGATES {
            (0..run.extent)
                .for_each(|i| to.cast::<T>().add(i).write(moved(from.cast::<T>().add(i).read())));
        } else {
            from.cast::<T>().copy_to_nonoverlapping(to.cast(), run.extent);
        }
    };
    match loops {
        [] => {}
        [run] => copy_run(run, from, to),
        [run, rows] => steps(rows, from, to).for_each(|(from, to)| copy_run(run, from, to)),
        // SAFETY: passed on to the caller.
        [inner @ .., slowest] => steps(slowest, from, to)
            .for_each(|(from, to)| unsafe { copy_block::<T, NEGATES>(inner, from, to) }),
    }
}

impl OpKernel for GroupedCopy {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        // SAFETY: the addresses are bound, the result is row-major, and each task has blocks of its own.
        unsafe {
            for item in 0..self.tasks.batch.len() {
                let result = self.tasks.batch.firsts(addresses, item)[1];
                self.gaps.iter().for_each(|gap| result.add(gap.start).write_bytes(0, gap.len()));
            }
            self.tasks.run(addresses, self.tasks.dominant(), |task, own, _| match task {
                Task::Planned(plan) => plan.run(own),
                Task::Blocks(blocks) => {
                    (self.copy)(self, &self.blocks[blocks.clone()], own);
                    Ok(())
                }
            })
        }
    }

    fn work(&self) -> usize {
        self.tasks.work()
    }
}
