//! A fused loop's tiles, run by machine code.
//!
//! The code sees a tile as rows. It reads and writes an operand where that lies, if the operand has one stride along a
//! row and another from row to row. Any other operand goes through a buffer.

use tenloom_schedule::{BufferId, NodeId};
use tenloom_tensor::DType;

use super::code::Code;
use super::grid::{Axis, Grid, SHORT};
use super::moves::{Mover, Towards};
use super::program::{Program, Terms};
use crate::codegen::{Destination, Machine, Port, Sink, TileKernel, TileLoop};

/// Strides and offsets up to these fit the code's instructions.
const LONGEST_STRIDE: usize = 1 << 22;
const FARTHEST_OFFSET: usize = 1 << 30;
/// A tile with shorter rows is taken as one long row.
const SHORTEST_ROW: usize = 5;
/// Reducing rows in the code repeats its body up to 16 times, which a costlier body does not repay.
const COSTLIEST_REDUCING_ROWS: usize = 200;

/// An operand's buffer, and the bytes from its start to the first element.
pub(super) type Origin = (BufferId, usize);

/// Where a pointer starts in a tile.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stream {
    /// At an operand's first element, with this stride from row to row.
    Operand(usize, isize),
    /// At this offset in the worker's memory, where there is an element of this size for each index.
    Dense(usize, usize),
    /// Likewise, with one element for each row.
    PerRow(usize, usize),
}

#[derive(Debug)]
pub(super) struct Generated {
    kernel: TileKernel,
    plan: Plan,
}

#[derive(Debug, Default)]
struct Plan {
    /// How many of a tile's axes make up a row.
    row_rank: usize,
    streams: Vec<Stream>,
    /// Each with its operand, and the offset of its buffer.
    gathers: Vec<(Mover, usize, usize)>,
    scatters: Vec<(Mover, usize, usize)>,
    /// The accumulators that reduce what the code has left in buffers, with the offsets of those.
    reductions: Vec<(usize, [usize; 2])>,
    /// The worker's memory, with that of the precompiled loops first.
    bytes: usize,
}

struct Planner<'a> {
    grid: &'a Grid,
    origins: &'a [Origin],
    plan: Plan,
    tile: TileLoop<'a>,
}

impl Generated {
    /// `None` if the precompiled loops are as good, or no code can be had.
    pub(super) fn new(
        machine: Machine,
        program: &Program,
        grid: &Grid,
        code: &Code,
        origins: &[Origin],
    ) -> Option<Self> {
        let Planner { plan, tile, .. } = Planner::new(program, grid, code, origins)?;
        Some(Self { kernel: tile.generate(machine)?, plan })
    }

    pub(super) fn code_bytes(&self) -> usize {
        self.kernel.code_bytes()
    }

    /// What a worker needs for tiles.
    pub(super) fn bytes(&self) -> usize {
        self.plan.bytes
    }

    /// Whether the code needs nothing but the operands.
    pub(super) fn is_self_contained(&self) -> bool {
        self.plan.streams.iter().all(|stream| matches!(stream, Stream::Operand(..)))
    }

    /// Computes a tile. Each accumulator must have [begun](super::accumulator::Accumulator::begin) it.
    ///
    /// # Safety
    ///
    /// `firsts` must be the operands' first elements in a tile with these `sides`, which no other thread has. `memory`
    /// must be a worker's, unless the code is [self-contained](Self::is_self_contained).
    #[inline]
    pub(super) unsafe fn run(
        &self,
        code: &Code,
        firsts: &[*mut u8],
        memory: *mut u8,
        sides: &[usize],
    ) {
        let (row, rows) = sides.split_at(self.plan.row_rank);
        let (length, rows): (usize, usize) = (row.iter().product(), rows.iter().product());
        let stream = |stream: &Stream| match *stream {
            Stream::Operand(operand, row_stride) => (firsts[operand], row_stride),
            Stream::Dense(offset, size) => (memory.wrapping_add(offset), (length * size) as isize),
            Stream::PerRow(offset, size) => (memory.wrapping_add(offset), size as isize),
        };
        // SAFETY: each stream has the strides of its operands within a tile, or room for a whole tile. A buffer is
        // filled before it is read.
        unsafe {
            for (mover, operand, offset) in &self.plan.gathers {
                mover.run(Towards::Buffer, firsts[*operand], memory.add(*offset), sides);
            }
            self.kernel.run(length, rows, self.plan.streams.iter().map(stream));
            for (mover, operand, offset) in &self.plan.scatters {
                mover.run(Towards::Operand, firsts[*operand], memory.add(*offset), sides);
            }
            for &(accumulator, offsets) in &self.plan.reductions {
                let (accumulator, offset) = &code.accumulators[accumulator];
                accumulator.add(
                    memory.add(*offset),
                    offsets.map(|it| memory.add(it).cast_const()),
                    sides,
                );
            }
        }
    }
}

impl<'a> Planner<'a> {
    fn new(
        program: &'a Program,
        grid: &'a Grid,
        code: &Code,
        origins: &'a [Origin],
    ) -> Option<Self> {
        let (axes, cost) = (grid.tile_axes(), program.cost());
        let row_rank = match axes[0].is_reduced {
            true if grid.row_length() >= SHORT => {
                axes.iter().take_while(|axis| axis.is_reduced).count()
            }
            false if axes[0].side >= SHORTEST_ROW => 1,
            _ => axes.len(),
        };
        // Only one axis of a tile with several in its rows is cut.
        let length = |side: fn(&Axis) -> usize| axes[..row_rank].iter().map(side).product();
        let lengths = [length(|axis| axis.side), length(|axis| (axis.extent - 1) % axis.side + 1)];
        let has_two_lengths = axes[..row_rank].iter().filter(|axis| axis.is_cut()).count() <= 1;
        if !has_two_lengths || 2 * program.cost_of_calls() > cost {
            return None;
        }
        let tile = TileLoop {
            program,
            inputs: Vec::new(),
            sinks: Vec::new(),
            strides: Vec::new(),
            lengths,
        };
        let plan = Plan { row_rank, bytes: code.bytes, ..Plan::default() };
        let mut planner = Self { grid, origins, plan, tile };
        for (operand, &dtype) in program.inputs.iter().enumerate() {
            let port = planner.operand(operand, dtype, Towards::Buffer);
            planner.tile.inputs.push(port);
        }
        let mut does_work = cost > 0;
        for (output, operand) in program.outputs.iter().zip(program.inputs.len()..) {
            let Some(number) = code.accumulators.iter().position(|(it, _)| it.operand == operand)
            else {
                let port = planner.operand(operand, output.dtype, Towards::Operand);
                let overwrites = origins[..program.inputs.len()].contains(&origins[operand]);
                let destination =
                    if overwrites { Destination::Overwrite } else { Destination::Store };
                planner.tile.sinks.push(Sink { port, destination: destination(output.node) });
                continue;
            };
            let (accumulator, offset) = &code.accumulators[number];
            let destination = accumulator.destination().filter(|it| {
                matches!(it, Destination::Columns { .. }) || cost <= COSTLIEST_REDUCING_ROWS
            });
            does_work |= destination.is_some();
            match destination {
                Some(destination) => planner.totals(destination, *offset, accumulator.dtype),
                None => planner.reduce_later(number, accumulator.terms),
            }
        }
        does_work.then_some(planner)
    }

    fn port(&mut self, stream: Stream, stride: isize, dtype: DType) -> Port {
        self.plan.streams.push(stream);
        self.tile.strides.push(stride as i32);
        Port { stream: self.plan.streams.len() - 1, offset: 0, dtype }
    }

    /// A new buffer for a tile, and its offset.
    fn buffer(&mut self, dtype: DType) -> (Port, usize) {
        let (offset, size) = (self.plan.bytes, dtype.size());
        self.plan.bytes += (self.grid.volume() * size).next_multiple_of(64);
        (self.port(Stream::Dense(offset, size), size as isize, dtype), offset)
    }

    fn operand(&mut self, operand: usize, dtype: DType, towards: Towards) -> Port {
        let (row, rows) = self.grid.tile_axes().split_at(self.plan.row_rank);
        let strides = one_stride(row, operand).zip(one_stride(rows, operand));
        let is_near = |&(stride, _): &(isize, isize)| stride.unsigned_abs() <= LONGEST_STRIDE;
        let Some((stride, row_stride)) =
            strides.filter(is_near).filter(|_| !self.grid.is_transposed(operand))
        else {
            let (port, offset) = self.buffer(dtype);
            let movers = if towards == Towards::Buffer {
                &mut self.plan.gathers
            } else {
                &mut self.plan.scatters
            };
            movers.push((Mover::new(self.grid, operand, |_| true), operand, offset));
            return port;
        };
        let (inputs, (buffer, start)) = (self.tile.program.inputs.len(), self.origins[operand]);
        let offset_from = |stream: &Stream| {
            let &Stream::Operand(other, _) = stream else { return None };
            let moves_along =
                self.grid.axes.iter().all(|axis| axis.strides[other] == axis.strides[operand]);
            let is_alike = (other < inputs) == (operand < inputs)
                && self.origins[other].0 == buffer
                && moves_along;
            let other = self.origins[other].1;
            (is_alike && start.abs_diff(other) <= FARTHEST_OFFSET)
                .then(|| start.wrapping_sub(other) as i32)
        };
        let shared = self
            .plan
            .streams
            .iter()
            .enumerate()
            .find_map(|(stream, it)| Some((stream, offset_from(it)?)));
        match shared {
            Some((stream, offset)) => Port { stream, offset, dtype },
            None => self.port(Stream::Operand(operand, row_stride), stride, dtype),
        }
    }

    /// The code joins terms to the totals at this offset.
    fn totals(&mut self, destination: Destination, offset: usize, dtype: DType) {
        let port = match destination {
            Destination::Rows { .. } => self.port(Stream::PerRow(offset, dtype.size()), 0, dtype),
            _ => self.port(Stream::Dense(offset, dtype.size()), dtype.size() as isize, dtype),
        };
        self.tile.sinks.push(Sink { port, destination });
    }

    /// The code leaves terms in buffers, for a precompiled loop to reduce.
    fn reduce_later(&mut self, accumulator: usize, terms: Terms) {
        let mut store = |node: NodeId| {
            let (port, offset) = self.buffer(self.tile.program.nodes[node.0].dtype);
            self.tile.sinks.push(Sink { port, destination: Destination::Store(node) });
            offset
        };
        let [first, second] = terms.factors();
        let offset = store(first);
        let offsets = [offset, if second == first { offset } else { store(second) }];
        self.plan.reductions.push((accumulator, offsets));
    }
}

/// An operand's stride along some axes of a tile that are taken as one, if it has one in every tile.
fn one_stride(axes: &[Axis], operand: usize) -> Option<isize> {
    let continues = |pair: &[Axis]| {
        let (stride, next) = (pair[0].strides[operand], pair[1].strides[operand]);
        stride.checked_mul(pair[0].side as isize) == Some(next)
            && (stride == 0 || !pair[0].is_cut())
    };
    axes.windows(2).all(continues).then(|| axes.first().map_or(0, |axis| axis.strides[operand]))
}
