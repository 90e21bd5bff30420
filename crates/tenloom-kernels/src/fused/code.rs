//! From a formula to precompiled loops over tiles.

use smallvec::{SmallVec, smallvec};

use tenloom_schedule::{NodeId, Output};

use super::accumulator::Accumulator;
use super::grid::Grid;
use super::moves::{Mover, Towards, splat};
use super::program::{Computation, Node, Program};
use crate::Result;
use crate::simd::loops::{MAX_INPUTS, Run, bytes_of};

/// How much the tile buffers that are alive at once may take.
const TILE_BYTES: usize = 96 << 10;
const LONGEST_TILE: usize = 8192;

/// An entry in a worker's table of addresses. The first entries are those of the operands, in the current tile.
pub(super) type Slot = usize;

#[derive(Clone, Debug)]
pub(super) enum Instruction {
    /// A uniform value is computed for one element.
    Apply { run: Run, inputs: [Slot; MAX_INPUTS], output: Slot, is_uniform: bool },
    /// Gathers an operand's elements into a tile, or scatters them from one.
    Move { mover: usize, towards: Towards, operand: Slot, tile: Slot },
    /// Adds a tile, or the products of two, to a reduction's totals.
    Reduce { accumulator: usize, factors: [Slot; 2] },
}

/// What a slot that is not an operand leads to.
#[derive(Clone, Debug)]
pub(super) enum SlotMemory {
    /// This offset in the worker's memory.
    Tile(usize),
    Constant([u64; 2]),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Code {
    /// The instructions whose results are the same for all tiles. They run once, on a whole tile.
    pub prologue: Vec<Instruction>,
    pub body: Vec<Instruction>,
    pub memories: Vec<SlotMemory>,
    pub movers: Vec<Mover>,
    /// Each accumulator, with its offset in the worker's memory.
    pub accumulators: Vec<(Accumulator, usize)>,
    pub bytes: usize,
}

/// The most elements in a tile.
pub(super) fn tile_length(program: &Program) -> usize {
    let last_reads = last_reads(program);
    let (mut alive, mut most) = (0, 1);
    let bytes = |node: &Node| {
        if matches!(node.definition, Computation::Constant(_)) { 0 } else { node.dtype.size() }
    };
    for (number, node) in program.nodes.iter().enumerate() {
        alive += bytes(node);
        most = most.max(alive);
        let operands = node.operands();
        let dying = (0..operands.len()).filter(|&i| {
            last_reads[operands[i].0] == number && !operands[..i].contains(&operands[i])
        });
        alive -= dying.map(|i| bytes(&program.nodes[operands[i].0])).sum::<usize>();
    }
    (TILE_BYTES / most).clamp(256, LONGEST_TILE) / 64 * 64
}

/// For each value, the last node that reads it; past the end if it is an output.
fn last_reads(program: &Program) -> SmallVec<[usize; 16]> {
    let mut last = smallvec![0; program.nodes.len()];
    for (number, node) in program.nodes.iter().enumerate() {
        node.operands().iter().for_each(|id| last[id.0] = number);
    }
    program.outputs.iter().for_each(|output| last[output.node.0] = usize::MAX);
    last
}

/// Where a value is.
#[derive(Clone, Copy)]
struct Located {
    slot: Slot,
    /// It has one element for the whole tile.
    is_uniform: bool,
    /// It is the same in every tile.
    is_fixed: bool,
}

struct CodeBuilder<'a> {
    program: &'a Program,
    grid: &'a Grid,
    code: Code,
    values: SmallVec<[Located; 16]>,
    /// How many more times each value is read.
    reads: SmallVec<[usize; 16]>,
    /// For a uniform value that has been repeated to fill a buffer, that buffer.
    spread: SmallVec<[Option<Located>; 16]>,
    /// The buffers that no value has, with their elements' sizes.
    idle: SmallVec<[(Slot, usize); 8]>,
}

impl Code {
    pub(super) fn new(program: &Program, grid: &Grid, in_place: &[usize]) -> Result<Self> {
        let count = program.nodes.len();
        let mut reads: SmallVec<[usize; 16]> = smallvec![0; count];
        let taken = |&output: &Output| program.terms(output).factors();
        program.outputs.iter().flat_map(taken).for_each(|id| reads[id.0] += 1);
        // A product that is only summed is not computed by itself.
        for (number, node) in program.nodes.iter().enumerate().rev() {
            if reads[number] > 0 {
                node.operands().iter().for_each(|id| reads[id.0] += 1);
            }
        }
        let (code, values, idle) = Default::default();
        let spread = smallvec![None; count];
        let mut builder = CodeBuilder { program, grid, code, values, reads, spread, idle };

        let due = |output: usize| program.terms(program.outputs[output]).last().0;
        let mut outputs: SmallVec<[usize; 4]> =
            (0..program.outputs.len()).filter(|it| !in_place.contains(it)).collect();
        outputs.sort_by_key(|&output| due(output));
        let mut rest = &outputs[..];
        for number in 0..count {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&output| due(output) == number));
            builder.compute(NodeId(number), own)?;
        }
        in_place.iter().try_for_each(|&output| builder.output(output))?;
        Ok(builder.code)
    }

    /// The room for the running totals of all reductions.
    pub(super) fn partial_bytes(&self) -> usize {
        self.accumulators.iter().map(|(accumulator, _)| accumulator.row_bytes()).sum()
    }
}

impl CodeBuilder<'_> {
    /// Computes a value, and then the `outputs` that are of it.
    fn compute(&mut self, id: NodeId, outputs: &[usize]) -> Result<()> {
        let node = &self.program.nodes[id.0];
        let operand_of = |output: usize| self.program.inputs.len() + output;
        let located = match node.definition {
            _ if self.reads[id.0] == 0 => Located { slot: 0, is_uniform: true, is_fixed: true },
            Computation::Constant(value) => {
                let slot = self.slot(SlotMemory::Constant(bytes_of(value, node.dtype)));
                Located { slot, is_uniform: true, is_fixed: true }
            }
            Computation::Input(operand) => self.input(operand),
            Computation::Apply { body, operands, .. } => {
                let given = node.operands();
                let is_uniform = given.iter().all(|id| self.values[id.0].is_uniform);
                let only_uniform =
                    given.iter().position(|id| self.values[id.0].is_uniform && !is_uniform);
                let special = body.with_uniform.zip(only_uniform).map(|(runs, input)| runs[input]);
                let found = operands.map(|id| {
                    if is_uniform || special.is_some() { self.values[id.0] } else { self.tile(id) }
                });
                let is_fixed = found.iter().all(|operand| operand.is_fixed);
                let is_direct = |&output: &usize| {
                    self.program.outputs[output].reduction.is_none()
                        && self.grid.is_contiguous(operand_of(output))
                };
                let direct =
                    outputs.iter().copied().find(is_direct).filter(|_| !is_uniform && !is_fixed);
                let slot = match direct {
                    Some(output) => operand_of(output),
                    None => self.register(node.dtype.size(), is_uniform, is_fixed),
                };
                let (run, inputs) = (special.unwrap_or(body.run), found.map(|it| it.slot));
                self.emit(Instruction::Apply { run, inputs, output: slot, is_uniform }, is_fixed);
                given.iter().for_each(|&operand| self.release(operand));
                Located { slot, is_uniform, is_fixed }
            }
        };
        self.values.push(located);
        outputs.iter().try_for_each(|&output| self.output(output))
    }

    fn input(&mut self, operand: usize) -> Located {
        let grid = self.grid;
        let is_fixed = grid.is_fixed(operand) && !grid.loops.is_empty();
        let is_contiguous = grid.is_contiguous(operand);
        if is_contiguous || grid.is_uniform(operand) {
            return Located { slot: operand, is_uniform: !is_contiguous, is_fixed };
        }
        let is_fixed = is_fixed && grid.has_prefixes();
        let tile = self.register(grid.sizes[operand], false, is_fixed);
        self.move_tile(operand, Towards::Buffer, tile, is_fixed);
        Located { slot: tile, is_uniform: false, is_fixed }
    }

    fn output(&mut self, number: usize) -> Result<()> {
        let (output, operand) = (self.program.outputs[number], self.program.inputs.len() + number);
        let terms = self.program.terms(output);
        let factors = terms.factors().map(|id| self.tile(id).slot);
        match output.reduction {
            Some(op) => {
                let dtypes = [self.program.nodes[output.node.0].dtype, output.dtype];
                let accumulator = Accumulator::new(self.grid, operand, (op, terms), dtypes)?;
                self.emit(
                    Instruction::Reduce { accumulator: self.code.accumulators.len(), factors },
                    false,
                );
                let offset = self.reserve(accumulator.bytes());
                self.code.accumulators.push((accumulator, offset));
            }
            None if factors[0] == operand => {}
            None => self.move_tile(operand, Towards::Operand, factors[0], false),
        }
        terms.factors().into_iter().for_each(|id| self.release(id));
        Ok(())
    }

    /// A value with an element for each index of the tile.
    fn tile(&mut self, id: NodeId) -> Located {
        let located = self.values[id.0];
        if !located.is_uniform || self.grid.volume() == 1 {
            return located;
        }
        self.spread[id.0].unwrap_or_else(|| {
            let size = self.program.nodes[id.0].dtype.size();
            let slot = self.register(size, false, located.is_fixed);
            let (run, inputs) = (splat(size), [located.slot; MAX_INPUTS]);
            let fill = Instruction::Apply { run, inputs, output: slot, is_uniform: false };
            self.emit(fill, located.is_fixed);
            *self.spread[id.0].insert(Located { slot, is_uniform: false, ..located })
        })
    }

    fn move_tile(&mut self, operand: usize, towards: Towards, tile: Slot, is_fixed: bool) {
        let mover = self.code.movers.len();
        self.emit(Instruction::Move { mover, towards, operand, tile }, is_fixed);
        self.code.movers.push(Mover::new(self.grid, operand, |_| true));
    }

    fn emit(&mut self, instruction: Instruction, is_fixed: bool) {
        if is_fixed { &mut self.code.prologue } else { &mut self.code.body }.push(instruction);
    }

    /// What is fixed outlives the body's instructions, so it cannot share a buffer with them.
    fn register(&mut self, size: usize, is_uniform: bool, is_fixed: bool) -> Slot {
        match self.idle.iter().rposition(|&(_, own)| own == size) {
            Some(position) if !is_uniform && !is_fixed => self.idle.remove(position).0,
            _ => {
                let offset = self.reserve(size * if is_uniform { 1 } else { self.grid.volume() });
                self.slot(SlotMemory::Tile(offset))
            }
        }
    }

    fn release(&mut self, id: NodeId) {
        self.reads[id.0] -= 1;
        let tile = self.spread[id.0].unwrap_or(self.values[id.0]);
        let is_operand = tile.slot < self.grid.sizes.len();
        if self.reads[id.0] == 0 && !is_operand && !tile.is_uniform && !tile.is_fixed {
            self.idle.push((tile.slot, self.program.nodes[id.0].dtype.size()));
        }
    }

    fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.code.bytes;
        self.code.bytes += bytes.next_multiple_of(64);
        offset
    }

    fn slot(&mut self, contents: SlotMemory) -> Slot {
        self.code.memories.push(contents);
        self.grid.sizes.len() + self.code.memories.len() - 1
    }
}
