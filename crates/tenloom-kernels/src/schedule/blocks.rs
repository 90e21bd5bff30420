//! Running a chain of steps one block of rows at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_tensor::Layout;

use super::chain::Chain;
use super::draft::{Control, Draft, Life, Role, Step, Work};
use super::place::{BufferId, Place};
use super::routine::Routine;
use super::watch::Watch;
use crate::Result;
use crate::footprint::footprint;
use crate::parallel::{alone, for_each_range, threads_for};
use crate::pass::{Lookahead, SMALLEST_FETCHED, Shared, Span};
use crate::scratch::Scratch;

#[derive(Debug)]
pub(super) struct Blocks {
    /// For a whole block. What only the chain touches lives in its arena.
    pub whole: Routine,
    /// For the last block, if that is shorter.
    rest: Option<Routine>,
    pub rows: usize,
    pub all_rows: usize,
    count: usize,
    /// The bytes from one block to the next in each of the step's places.
    strides: Vec<isize>,
    /// The large places' parts of the next block, and the cost of the passes that fetch them.
    next_block: Vec<Span>,
    cost: usize,
}

/// A buffer that outlasts the chain, and the bytes per row of some places in it.
type Outside = (BufferId, isize);

impl Draft {
    pub(super) fn blocks_of(&self, chain: &Chain, rows: usize, lives: &[Life]) -> Result<Step> {
        let local_row = |buffer: BufferId| {
            let (known, bytes) = (chain.uses.get(&buffer)?, self.buffers[buffer.0].bytes);
            let row = known
                .rows
                .filter(|_| self.is_scratch(buffer) && known.mentions == lives[buffer.0].mentions)?
                .1;
            bytes.is_multiple_of(row * chain.rows).then_some(row)
        };
        let places = chain.steps.iter().flat_map(|&(number, axis)| {
            self.steps[number].places().map(move |place| (place, axis))
        });
        let span = |entry: usize, (place, axis): (&Place, usize)| {
            let (stride, bytes) = (place.byte_stride(axis), place.stored_bytes());
            let is_dense = bytes >= SMALLEST_FETCHED && stride == (bytes / chain.rows) as isize;
            let (bytes, offset) = (bytes / chain.rows * rows, place.byte_offset());
            is_dense.then_some(Span {
                entry,
                offset: (offset + bytes) as isize,
                bytes,
                runs: 1,
                stride,
            })
        };
        let outside = places
            .clone()
            .filter(|(place, _)| local_row(place.buffer).is_none())
            .map(|(place, axis)| (place.buffer, place.byte_stride(axis)));
        let is_written = |&(buffer, _): &Outside| chain.uses[&self.root(buffer)].is_written;
        let mut outside: Vec<Outside> = outside.collect();
        outside.sort_by_key(|entry| (is_written(entry), *entry));
        outside.dedup();

        let routine = |rows: usize| {
            let (mut body, mut locals) = (Draft::default(), BTreeMap::new());
            for (number, (buffer, _)) in outside.iter().enumerate() {
                body.add_buffer(self.buffers[buffer.0].dtype, 0, Role::Outside(number));
            }
            for &(number, axis) in &chain.steps {
                let mut step = self.steps[number].clone();
                for place in step.places_mut() {
                    let (key, whole) =
                        ((place.buffer, place.byte_stride(axis)), &self.buffers[place.buffer.0]);
                    let row = local_row(place.buffer);
                    place.layout = first_block(place, axis, rows, row)?;
                    place.buffer = match outside.iter().position(|&entry| entry == key) {
                        Some(number) => BufferId(number),
                        None => *locals.entry(key.0).or_insert_with(|| {
                            body.add_buffer(
                                whole.dtype,
                                whole.bytes / chain.rows * rows,
                                Role::Scratch,
                            )
                        }),
                    };
                }
                body.steps.push(step);
            }
            body.steps.push(Step::control(Control::Return, Vec::new()));
            body.run_in_blocks()?;
            Routine::new(body)
        };
        let next_block = outside.iter().enumerate().filter_map(|(entry, &key)| {
            span(
                entry,
                places
                    .clone()
                    .find(|&(place, axis)| (place.buffer, place.byte_stride(axis)) == key)?,
            )
        });
        let whole = routine(rows)?;
        let blocks = Blocks {
            next_block: next_block.collect(),
            cost: whole.cost_of_passes().max(1),
            whole,
            rest: Some(chain.rows % rows).filter(|&rest| rest > 0).map(routine).transpose()?,
            rows,
            all_rows: chain.rows,
            count: chain.rows.div_ceil(rows),
            strides: outside.iter().map(|(_, stride)| stride * rows as isize).collect(),
        };
        let scalar = Layout::row_major(&[])?;
        let start = |&(buffer, _): &Outside| Place {
            buffer,
            dtype: self.buffers[buffer.0].dtype,
            layout: scalar.clone(),
        };
        let (inputs, outputs) =
            outside.split_at(outside.partition_point(|entry| !is_written(entry)));
        Ok(Step {
            work: Work::Blocks(Arc::new(blocks)),
            inputs: inputs.iter().map(start).collect(),
            outputs: outputs.iter().map(start).collect(),
        })
    }
}

/// The first `rows` along `axis`. Given the bytes of a `row`, the buffer holds only those.
fn first_block(place: &Place, axis: usize, rows: usize, row: Option<usize>) -> Result<Layout> {
    let (mut shape, mut strides, mut offset) =
        (place.shape().to_vec(), place.layout.strides().to_vec(), place.layout.offset());
    if let Some(row) = row.map(|bytes| (bytes / place.dtype.size()) as isize) {
        let (period, shorter) = (row * shape[axis] as isize, row * rows as isize);
        strides
            .iter_mut()
            .filter(|stride| **stride % period == 0)
            .for_each(|stride| *stride = *stride / period * shorter);
        offset = (offset as isize / period * shorter + offset as isize % period) as usize;
    }
    shape[axis] = rows;
    Ok(Layout::new(&shape, &strides, offset)?)
}

impl Blocks {
    /// # Safety
    ///
    /// `starts` must be those of the buffers of the step's places.
    pub(super) unsafe fn run(&self, starts: &[*mut u8]) -> Result<()> {
        let starts = Shared(starts);
        let run = |blocks: Range<usize>| {
            let routines = [Some(&self.whole), self.rest.as_ref()];
            let (_scratch, [arena]) = Scratch::carve([routines
                .iter()
                .flatten()
                .map(|routine| routine.arena_bytes)
                .max()
                .unwrap_or(0)])?;
            blocks.into_iter().try_for_each(|block| {
                let shifted = starts
                    .get()
                    .iter()
                    .zip(&self.strides)
                    .map(|(start, stride)| start.wrapping_offset(block as isize * stride));
                let routine =
                    self.rest.as_ref().filter(|_| block + 1 == self.count).unwrap_or(&self.whole);
                let (shifted, mut lookahead) =
                    (shifted.collect::<SmallVec<[_; 8]>>(), Lookahead::default());
                lookahead.restart(&self.next_block, &shifted, self.cost);
                let outer = Lookahead::replace_for_block(Some(lookahead));
                // SAFETY: these are some rows of checked places, and what a chain writes for one row is
                // touched by no other.
                let outcome = unsafe { routine.run(&shifted, arena, &mut Watch::default()) };
                Lookahead::replace_for_block(outer);
                outcome
            })
        };
        // Blocks that threads cannot share evenly are run in turn, each by all threads.
        let threads = threads_for(usize::MAX);
        if self.count.is_multiple_of(threads) || self.count >= 4 * threads {
            for_each_range(self.count, usize::MAX, &|blocks| alone(|| run(blocks)))
        } else {
            run(0..self.count)
        }
    }
}

footprint!(Blocks { whole, rest; strides, next_block });
