//! One thread's share of a loop.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::FusedLoop;
use super::code::{Instruction, SlotMemory};
use super::generated::Generated;
use super::statistic::{Retries, Scaling};
use crate::Result;
use crate::executor::parallel::record;
use crate::executor::scratch::Scratch;

/// Enough for the tiles of a small loop, which then need not borrow memory.
#[repr(align(64))]
struct OnStack(#[expect(dead_code)] [u8; 3968]);

/// Its `unsafe` methods take the addresses that [`FusedLoop::run`] does, and tiles of the loop that no other
/// thread has.
pub(super) struct Worker<'a> {
    fused: &'a FusedLoop,
    generated: Option<&'a Generated>,
    /// Every buffer in it is written before it is read.
    memory: *mut u8,
    slots: &'a mut [*mut u8],
    /// The current tile's first index along each axis, and its sides.
    position: SmallVec<[usize; 8]>,
    sides: SmallVec<[usize; 8]>,
    /// What the terms of statistics are multiplied by.
    scaling: Scaling,
}

impl Worker<'_> {
    #[inline]
    pub(super) fn with(
        fused: &FusedLoop,
        generated: Option<&Generated>,
        work: impl FnOnce(&mut Worker<'_>),
    ) -> Result<()> {
        let (code, operands) = (&fused.code, fused.grid.sizes.len());
        let tile_bytes = generated.map_or(code.bytes, Generated::bytes);
        let bytes = tile_bytes + (operands + code.memories.len()) * size_of::<*mut u8>();
        let mut on_stack = MaybeUninit::<OnStack>::uninit();
        let borrowed =
            (bytes > size_of::<OnStack>()).then(|| Scratch::carve([bytes])).transpose()?;
        let memory =
            borrowed.as_ref().map_or(on_stack.as_mut_ptr().cast(), |(_, [memory])| *memory);
        // SAFETY: the table follows the tiles, on a cache line, and is filled before it is borrowed.
        let slots = unsafe {
            let table = memory.add(tile_bytes).cast::<*mut u8>();
            (0..operands).for_each(|operand| table.add(operand).write(memory));
            for (slot, contents) in (operands..).zip(&code.memories) {
                table.add(slot).write(match contents {
                    SlotMemory::Tile(offset) => memory.add(*offset),
                    SlotMemory::Constant(bytes) => bytes.as_ptr().cast_mut().cast(),
                });
            }
            std::slice::from_raw_parts_mut(table, operands + code.memories.len())
        };
        let sides = fused.grid.tile_axes().iter().map(|axis| axis.side).collect();
        let position = SmallVec::new();
        work(&mut Worker {
            fused,
            generated,
            memory,
            slots,
            position,
            sides,
            scaling: Scaling::None,
        });
        Ok(())
    }

    /// Runs a loop that has just one tile.
    #[inline]
    pub(super) unsafe fn run_only_tile(&mut self, firsts: &[*mut u8]) {
        self.slots.iter_mut().zip(firsts).for_each(|(slot, &first)| *slot = first);
        // SAFETY: passed on to the caller.
        unsafe {
            if self.code().is_none() {
                self.execute(&self.fused.code.prologue);
            }
            self.run_tile(0);
            self.finish_reductions(firsts, 0);
        }
    }

    /// Runs some tiles of the kept axes, each with all its tiles of the reduced ones.
    pub(super) unsafe fn run(&mut self, firsts: &[*mut u8], kept: Range<usize>) {
        let reduced = self.fused.grid.reduced_tiles;
        // SAFETY: passed on to the caller.
        unsafe {
            self.start(firsts, kept.start * reduced);
            for number in kept {
                self.reduce_tiles(reduced);
                self.finish_reductions(firsts, number);
                self.advance();
            }
        }
    }

    /// Runs some tiles of the reduced axes, and leaves their totals in `partial`.
    pub(super) unsafe fn run_part(
        &mut self,
        firsts: &[*mut u8],
        kept: usize,
        reduced: Range<usize>,
        mut partial: *mut u8,
    ) {
        // SAFETY: passed on to the caller, who made room for the totals.
        unsafe {
            self.start(firsts, kept * self.fused.grid.reduced_tiles + reduced.start);
            self.reduce_tiles(reduced.len());
            for (accumulator, offset) in &self.fused.code.accumulators {
                self.memory.add(*offset).copy_to_nonoverlapping(partial, accumulator.row_bytes());
                partial = partial.add(accumulator.row_bytes());
            }
        }
    }

    /// Stores the totals in `partial` as the reductions of one tile of the kept axes.
    pub(super) unsafe fn finish_parts(
        &mut self,
        firsts: &[*mut u8],
        kept: usize,
        mut partial: *mut u8,
    ) {
        self.seek(firsts, kept * self.fused.grid.reduced_tiles);
        // SAFETY: passed on to the caller.
        unsafe {
            for (accumulator, offset) in &self.fused.code.accumulators {
                partial.copy_to_nonoverlapping(self.memory.add(*offset), accumulator.row_bytes());
                partial = partial.add(accumulator.row_bytes());
            }
            self.finish_reductions(firsts, kept);
        }
    }

    /// The machine code for the next tiles. Scaling the terms of a statistic is left to the precompiled loops.
    #[inline]
    fn code(&self) -> Option<&Generated> {
        self.generated.filter(|_| self.scaling == Scaling::None)
    }

    /// Runs the prologue on the first tile, which is whole, and goes to tile `number`.
    unsafe fn start(&mut self, firsts: &[*mut u8], number: usize) {
        if self.code().is_none() && !self.fused.code.prologue.is_empty() {
            self.seek(firsts, 0);
            // SAFETY: passed on to the caller. The prologue writes only to the worker's buffers.
            unsafe { self.execute(&self.fused.code.prologue) };
        }
        self.seek(firsts, number);
    }

    /// Runs `count` tiles, and stays at the last.
    #[inline]
    unsafe fn reduce_tiles(&mut self, count: usize) {
        // SAFETY: passed on to the caller.
        unsafe {
            for done in 0..count {
                if done > 0 {
                    self.advance();
                }
                self.run_tile(done);
            }
            if count > self.fused.grid.tiles_in_turn {
                self.settle(count.div_ceil(self.fused.grid.tiles_in_turn));
            }
        }
    }

    unsafe fn settle(&mut self, turns: usize) {
        for (accumulator, offset) in &self.fused.code.accumulators {
            // SAFETY: passed on to the caller.
            unsafe { accumulator.settle(self.memory.add(*offset), turns) };
        }
    }

    /// `done` tiles of the current reductions came before this one.
    #[inline]
    unsafe fn run_tile(&mut self, done: usize) {
        let code = &self.fused.code;
        record(|| {
            self.sides.iter().product::<usize>() * (self.fused.work / self.fused.indices.max(1))
        });
        // SAFETY: passed on to the caller, and the memory has room for the code's buffers.
        unsafe {
            for (accumulator, offset) in &code.accumulators {
                accumulator.begin(self.memory.add(*offset), done);
            }
            match self.code() {
                Some(generated) => generated.run(code, self.slots, self.memory, &self.sides),
                None => self.execute(&code.body),
            }
        }
    }

    /// Stores the reductions of tile number `kept` of the kept axes. A statistic that has left the range of its dtype
    /// has the tiles along the reduced axes run again.
    #[inline]
    unsafe fn finish_reductions(&mut self, firsts: &[*mut u8], kept: usize) {
        // SAFETY: passed on to the caller. A loop with a statistic overwrites no input, so it can be repeated.
        unsafe {
            let Retries { down, up } = self.store_reductions();
            let reduced = self.fused.grid.reduced_tiles;
            for (scaling, is_due) in [(Scaling::Down, down), (Scaling::Up, up)] {
                if is_due {
                    self.scaling = scaling;
                    self.start(firsts, kept * reduced);
                    self.reduce_tiles(reduced);
                    self.store_reductions();
                    self.scaling = Scaling::None;
                }
            }
        }
    }

    #[inline]
    unsafe fn store_reductions(&mut self) -> Retries {
        let mut retries = Retries::default();
        for (accumulator, offset) in &self.fused.code.accumulators {
            // SAFETY: passed on to the caller.
            let own = unsafe {
                let (totals, first) = (self.memory.add(*offset), self.slots[accumulator.operand]);
                accumulator.store(totals, first, &self.sides, &self.fused.grid, self.scaling)
            };
            retries = Retries { down: retries.down | own.down, up: retries.up | own.up };
        }
        retries
    }

    #[inline]
    unsafe fn execute(&mut self, instructions: &[Instruction]) {
        let (code, slots, sides) = (&self.fused.code, &*self.slots, &self.sides[..]);
        let len: usize = sides.iter().product();
        for instruction in instructions {
            // SAFETY: an operand stands for a buffer only if it is contiguous in the tile, a uniform term is
            // read only as one element, and no instruction writes to a slot that it reads.
            unsafe {
                match *instruction {
                    Instruction::Apply { run, inputs: [a, b, c], output, is_uniform } => {
                        let count = if is_uniform { 1 } else { len };
                        run([slots[a], slots[b], slots[c]], slots[output], count);
                    }
                    Instruction::Move { mover, towards, operand, tile } => {
                        code.movers[mover].run(towards, slots[operand], slots[tile], sides)
                    }
                    Instruction::Reduce { accumulator, factors: [a, b] } => {
                        let (accumulator, offset) = &code.accumulators[accumulator];
                        let memory = self.memory.add(*offset);
                        let mut tile = [slots[a].cast_const(), slots[b]];
                        if self.scaling != Scaling::None {
                            tile = accumulator.rescaled_tile(memory, tile, len, self.scaling);
                        }
                        accumulator.add(memory, tile, sides);
                    }
                }
            }
        }
    }

    fn seek(&mut self, firsts: &[*mut u8], mut number: usize) {
        let grid = &self.fused.grid;
        self.slots[..firsts.len()].copy_from_slice(firsts);
        self.position.clear();
        self.position.resize(grid.axes.len(), 0);
        for &axis in &grid.loops {
            let side = grid.axes[axis].side;
            let count = grid.axes[axis].extent.div_ceil(side);
            self.go(axis, if number == 0 { 0 } else { number % count * side });
            number /= count;
        }
    }

    /// Goes to the next tile, or from the last to the first.
    #[inline]
    fn advance(&mut self) {
        let grid = &self.fused.grid;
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
        let axis = &self.fused.grid.axes[number];
        let steps = index as isize - std::mem::replace(&mut self.position[number], index) as isize;
        let operands = self.slots.iter_mut().zip(&axis.strides);
        operands.for_each(|(slot, stride)| *slot = slot.wrapping_offset(steps * stride));
        if let Some(side) = self.sides.get_mut(number) {
            *side = axis.side.min(axis.extent - index);
        }
    }
}
