//! One thread's share of a pass.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::code::{Home, Instruction};
use super::{Lookahead, Pass};
use crate::Result;
use crate::scratch::Scratch;
use crate::statistic::{Retries, Scaling};

/// Enough for the tiles of a small pass, which then need not borrow memory.
#[repr(align(64))]
struct OnStack(#[expect(dead_code)] [u8; 3968]);

/// Its `unsafe` methods take the addresses that [`Pass::run`] does, and boxes of the pass that no other
/// thread has.
pub(super) struct Worker<'a> {
    pass: &'a Pass,
    /// Every tile is written before it is read.
    memory: *mut u8,
    slots: &'a mut [*mut u8],
    /// The current box's first index along each axis, and its sides.
    position: SmallVec<[usize; 8]>,
    sides: SmallVec<[usize; 8]>,
    lookahead: Lookahead,
    /// The lookahead is then the block's.
    is_in_block: bool,
    box_cost: usize,
    /// Of the terms of statistics.
    scaling: Scaling,
}

impl Worker<'_> {
    #[inline]
    pub(super) fn with(pass: &Pass, work: impl FnOnce(&mut Worker<'_>)) -> Result<()> {
        let (code, streams) = (&pass.code, pass.grid.sizes.len());
        let bytes = code.bytes + (streams + code.homes.len()) * size_of::<*mut u8>();
        let mut on_stack = MaybeUninit::<OnStack>::uninit();
        let borrowed =
            (bytes > size_of::<OnStack>()).then(|| Scratch::carve([bytes])).transpose()?;
        let memory =
            borrowed.as_ref().map_or(on_stack.as_mut_ptr().cast(), |(_, [memory])| *memory);
        // SAFETY: the table follows the tiles, on a cache line, and is filled before it is borrowed.
        let slots = unsafe {
            let table = memory.add(code.bytes).cast::<*mut u8>();
            (0..streams).for_each(|stream| table.add(stream).write(memory));
            for (slot, home) in (streams..).zip(&code.homes) {
                table.add(slot).write(match home {
                    Home::Tile(offset) => memory.add(*offset),
                    Home::Constant(bytes) => bytes.as_ptr().cast_mut().cast(),
                });
            }
            std::slice::from_raw_parts_mut(table, streams + code.homes.len())
        };
        let sides = pass.grid.box_axes().iter().map(|axis| axis.side).collect();
        let (position, lookahead, is_in_block, box_cost) = Default::default();
        work(&mut Worker {
            pass,
            memory,
            slots,
            position,
            sides,
            lookahead,
            is_in_block,
            box_cost,
            scaling: Scaling::None,
        });
        Ok(())
    }

    /// For a pass that has just one.
    #[inline]
    pub(super) unsafe fn run_only_box(&mut self, firsts: &[*mut u8]) {
        self.slots.iter_mut().zip(firsts).for_each(|(slot, &first)| *slot = first);
        // SAFETY: passed on to the caller.
        unsafe {
            self.execute(&self.pass.code.prologue, &[], 0);
            self.execute(&self.pass.code.body, &[], 0);
            self.finish_folds(firsts, 0);
        }
    }

    /// Runs some boxes of the kept axes, each with all its boxes of the folded ones.
    pub(super) unsafe fn run(&mut self, firsts: &[*mut u8], kept: Range<usize>) {
        let folded = self.pass.grid.folded_boxes;
        if let Some(lookahead) = Lookahead::replace_for_block(None) {
            (self.lookahead, self.is_in_block) = (lookahead, true);
        }
        // SAFETY: passed on to the caller.
        unsafe {
            self.start(firsts, kept.start * folded);
            for number in kept {
                self.fold_boxes(folded);
                self.finish_folds(firsts, number);
                self.advance();
            }
        }
        if self.is_in_block {
            Lookahead::replace_for_block(Some(std::mem::take(&mut self.lookahead)));
        }
    }

    /// Runs some boxes of the folded axes, and leaves their totals in `partial`.
    pub(super) unsafe fn run_part(
        &mut self,
        firsts: &[*mut u8],
        kept: usize,
        folded: Range<usize>,
        mut partial: *mut u8,
    ) {
        // SAFETY: passed on to the caller, who made room for the totals.
        unsafe {
            self.start(firsts, kept * self.pass.grid.folded_boxes + folded.start);
            self.fold_boxes(folded.len());
            for (accumulator, offset) in &self.pass.code.accumulators {
                self.memory.add(*offset).copy_to_nonoverlapping(partial, accumulator.row_bytes());
                partial = partial.add(accumulator.row_bytes());
            }
        }
    }

    /// Stores the folds of what [`Self::run_part`] left for one box of the kept axes.
    pub(super) unsafe fn merge_parts(
        &mut self,
        firsts: &[*mut u8],
        kept: usize,
        partials: impl Iterator<Item = *mut u8>,
    ) {
        self.seek(firsts, kept * self.pass.grid.folded_boxes);
        // SAFETY: passed on to the caller.
        unsafe {
            for (part, mut partial) in partials.enumerate() {
                for (accumulator, offset) in &self.pass.code.accumulators {
                    match part {
                        0 => partial.copy_to_nonoverlapping(
                            self.memory.add(*offset),
                            accumulator.row_bytes(),
                        ),
                        _ => accumulator.absorb(self.memory.add(*offset), partial),
                    }
                    partial = partial.add(accumulator.row_bytes());
                }
            }
            self.finish_folds(firsts, kept);
        }
    }

    /// Runs the prologue on the first box, which is whole, and goes to box `number`.
    unsafe fn start(&mut self, firsts: &[*mut u8], number: usize) {
        self.box_cost = self.pass.code.cost * self.pass.grid.volume();
        if !self.pass.code.prologue.is_empty() {
            self.seek(firsts, 0);
            // SAFETY: passed on to the caller. The prologue writes only to tiles.
            unsafe { self.execute(&self.pass.code.prologue, &[], 0) };
        }
        self.seek(firsts, number);
    }

    /// Runs `count` boxes, and stays at the last.
    #[inline]
    unsafe fn fold_boxes(&mut self, count: usize) {
        let code = &self.pass.code;
        // SAFETY: passed on to the caller.
        unsafe {
            for done in 0..count {
                if done > 0 {
                    self.advance();
                }
                if !self.is_in_block {
                    self.lookahead.restart(&code.next_box, self.slots, self.box_cost);
                }
                self.execute(&code.body, &code.costs, done);
            }
            for (accumulator, offset) in &self.pass.code.accumulators {
                accumulator.settle(self.memory.add(*offset), count);
            }
        }
    }

    /// Stores the folds of box number `kept` of the kept axes. A statistic that has left the range of its dtype
    /// has all the box's folded boxes run again.
    #[inline]
    unsafe fn finish_folds(&mut self, firsts: &[*mut u8], kept: usize) {
        // SAFETY: passed on to the caller. A pass with a statistic overwrites no input, so it can be repeated.
        unsafe {
            let (Retries { down, up }, folded) = (self.store_folds(), self.pass.grid.folded_boxes);
            for (scaling, is_due) in [(Scaling::Down, down), (Scaling::Up, up)] {
                if is_due {
                    self.scaling = scaling;
                    self.start(firsts, kept * folded);
                    self.fold_boxes(folded);
                    self.store_folds();
                    self.scaling = Scaling::None;
                }
            }
        }
    }

    #[inline]
    unsafe fn store_folds(&mut self) -> Retries {
        let mut retries = Retries::default();
        for (accumulator, offset) in &self.pass.code.accumulators {
            // SAFETY: passed on to the caller.
            let own = unsafe {
                accumulator.store(
                    self.memory.add(*offset),
                    self.slots[accumulator.stream],
                    &self.sides,
                    &self.pass.grid,
                    self.scaling,
                )
            };
            retries = Retries { down: retries.down | own.down, up: retries.up | own.up };
        }
        retries
    }

    /// `done` boxes of the current folds came before this one. Given their `costs`, the instructions
    /// advance the lookahead.
    #[inline]
    unsafe fn execute(&mut self, instructions: &[Instruction], costs: &[usize], done: usize) {
        let (code, slots, sides) = (&self.pass.code, &*self.slots, &self.sides[..]);
        let len: usize = sides.iter().product();
        for (number, instruction) in instructions.iter().enumerate() {
            if let Some(cost) = costs.get(number) {
                self.lookahead.advance(cost * len);
            }
            // SAFETY: a stream stands for a tile only if it is contiguous in the box, a uniform term is
            // read only as one element, and no instruction writes to a slot that it reads.
            unsafe {
                match *instruction {
                    Instruction::Apply { run, inputs: [a, b, c], output, is_uniform } => {
                        run(
                            [slots[a], slots[b], slots[c]],
                            slots[output],
                            if is_uniform { 1 } else { len },
                        );
                    }
                    Instruction::Strand(ref strand) => strand.run(slots, len),
                    Instruction::Move { mover, way, stream, tile } => {
                        code.movers[mover].run(way, slots[stream], slots[tile], sides)
                    }
                    Instruction::Fold { accumulator, factors: [a, b] } => {
                        let (accumulator, offset) = &code.accumulators[accumulator];
                        let memory = self.memory.add(*offset);
                        let tile = match self.scaling {
                            Scaling::None => [slots[a].cast_const(), slots[b]],
                            scaling => accumulator.rescaled_tile(
                                memory,
                                [slots[a], slots[b]],
                                len,
                                scaling,
                            ),
                        };
                        accumulator.add(memory, tile, sides, len, done);
                    }
                }
            }
        }
    }

    fn seek(&mut self, firsts: &[*mut u8], mut number: usize) {
        let grid = &self.pass.grid;
        self.slots[..firsts.len()].copy_from_slice(firsts);
        self.position.clear();
        self.position.resize(grid.axes.len(), 0);
        for &axis in &grid.loops {
            let (side, count) =
                (grid.axes[axis].side, grid.axes[axis].extent.div_ceil(grid.axes[axis].side));
            self.go(axis, if number == 0 { 0 } else { number % count * side });
            number /= count;
        }
    }

    /// Goes to the next box, or from the last to the first.
    #[inline]
    fn advance(&mut self) {
        let grid = &self.pass.grid;
        for &axis in &grid.loops {
            let next = self.position[axis] + grid.axes[axis].side;
            if next < grid.axes[axis].extent {
                return self.go(axis, next);
            }
            self.go(axis, 0);
        }
    }

    #[inline]
    fn go(&mut self, number: usize, index: usize) {
        let axis = &self.pass.grid.axes[number];
        let steps = index as isize - std::mem::replace(&mut self.position[number], index) as isize;
        self.slots
            .iter_mut()
            .zip(&axis.strides)
            .for_each(|(slot, stride)| *slot = slot.wrapping_offset(steps * stride));
        if let Some(side) = self.sides.get_mut(number) {
            *side = axis.side.min(axis.extent - index);
        }
    }
}
