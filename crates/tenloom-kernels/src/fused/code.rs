//! From a formula to instructions over tiles.

use smallvec::{SmallVec, smallvec};

use tenloom_ops::{BinaryOp, Op, ReduceOp};
use tenloom_schedule::NodeId;

use super::accumulator::Accumulator;
use super::grid::Grid;
use super::moves::{Mover, Towards, splat};
use super::prefetch::{Span, spans_of};
use super::program::{Computation, Node, Program};
use super::reducer::Reducer;
use super::register_chain::{ChainOp, Link, RegisterChain};
use crate::Result;
use crate::simd::loops::{MAX_INPUTS, Run, bytes_of};

/// How much of the first-level cache the tile buffers that are alive at once may take.
const CACHE_BYTES: usize = 16 << 10;
const LONGEST_TILE: usize = 2048;

/// An entry in a worker's table of addresses. The first entries are those of the operands, in the current tile.
pub(super) type Slot = usize;

#[derive(Clone, Debug)]
pub(super) enum Instruction {
    /// A uniform value is computed for one element.
    Apply { run: Run, inputs: [Slot; MAX_INPUTS], output: Slot, is_uniform: bool },
    /// Several ops whose values stay in registers.
    RegisterChain(RegisterChain),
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
    /// The cost of each instruction of the body.
    pub costs: SmallVec<[usize; 8]>,
    pub next_tile: Vec<Span>,
    pub memories: Vec<SlotMemory>,
    pub movers: Vec<Mover>,
    /// Each accumulator, with its offset in the worker's memory.
    pub accumulators: Vec<(Accumulator, usize)>,
    pub bytes: usize,
    /// Cost per index, where one addition costs 1.
    pub cost: usize,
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
    (CACHE_BYTES / most).clamp(256, LONGEST_TILE) / 64 * 64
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
    /// The value that the body's latest register chain stored last.
    held: Option<NodeId>,
}

impl Code {
    pub(super) fn new(program: &Program, grid: &Grid, in_place: &[usize]) -> Result<Self> {
        let count = program.nodes.len();
        let mut reads: SmallVec<[usize; 16]> = smallvec![0; count];
        let outputs = program.outputs.iter().map(|output| &output.node);
        let operands = program.nodes.iter().flat_map(Node::operands);
        operands.chain(outputs).for_each(|id| reads[id.0] += 1);
        let (code, values, idle, held) = Default::default();
        let spread = smallvec![None; count];
        let mut builder = CodeBuilder { program, grid, code, values, reads, spread, idle, held };

        let mut outputs: SmallVec<[usize; 4]> = (0..program.outputs.len()).collect();
        outputs.sort_by_key(|&output| program.outputs[output].node.0);
        let mut rest = &outputs[..];
        for number in 0..count {
            let own;
            (own, rest) =
                rest.split_at(rest.partition_point(|&o| program.outputs[o].node.0 == number));
            let own: SmallVec<[usize; 2]> =
                own.iter().copied().filter(|output| !in_place.contains(output)).collect();
            builder.compute(NodeId(number), &own)?;
        }
        in_place.iter().try_for_each(|&output| builder.output(output))?;
        let mut code = builder.code;
        code.cost = code.costs.iter().sum();
        let spans = spans_of(grid);
        match &mut code.body[..] {
            [Instruction::RegisterChain(only)] => {
                spans.iter().for_each(|span| only.fetch(span.entry))
            }
            // One loop reads steadily, so the processor keeps ahead of it.
            [Instruction::Apply { .. } | Instruction::Reduce { .. }] => {}
            _ => code.next_tile = spans,
        }
        Ok(code)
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
        let operand_of = |output: usize| self.program.input_count + output;
        let located = match node.definition {
            Computation::Constant(value) => {
                let slot = self.slot(SlotMemory::Constant(bytes_of(value, node.dtype)));
                Located { slot, is_uniform: true, is_fixed: true }
            }
            Computation::Input(operand) => self.input(operand),
            Computation::Apply { .. } if self.sum_of_products(id, outputs)? => return Ok(()),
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
                if is_uniform || is_fixed || self.link(id, found, slot).is_none() {
                    let (run, inputs) = (special.unwrap_or(body.run), found.map(|it| it.slot));
                    let apply = Instruction::Apply { run, inputs, output: slot, is_uniform };
                    self.emit(apply, is_fixed);
                }
                self.charge(if is_uniform || is_fixed { 0 } else { cost(node) });
                given.iter().for_each(|&operand| self.release(operand));
                Located { slot, is_uniform, is_fixed }
            }
        };
        self.values.push(located);
        outputs.iter().try_for_each(|&output| self.output(output))
    }

    /// Computes a value in a register chain, if it can be.
    fn link(&mut self, id: NodeId, found: [Located; MAX_INPUTS], output: Slot) -> Option<()> {
        let node = &self.program.nodes[id.0];
        let Computation::Apply { op: Op::Binary(op), operands, .. } = node.definition else {
            return None;
        };
        let actions = ChainOp::of(op)?;
        if !matches!(self.code.body.last(), Some(Instruction::RegisterChain(last)) if last.dtype == node.dtype)
        {
            self.emit(Instruction::RegisterChain(RegisterChain::new(node.dtype)?), false);
            self.held = None;
        }
        let Instruction::RegisterChain(chain) = self.code.body.last_mut()? else { return None };
        let links = &mut chain.links;
        let link =
            |action, with: Located| Link { action, slot: with.slot, is_uniform: with.is_uniform };
        let is_square = operands[0] == operands[1] && actions[0] == ChainOp::Mul;
        let side = (0..2).find(|&side| Some(operands[side]) == self.held);
        match side {
            None => links.push(link(ChainOp::Load, found[0])),
            // Nothing else reads it, so it need not have been stored.
            Some(side)
                if self.reads[operands[side].0] == 1 + usize::from(is_square)
                    && found[side].slot >= self.grid.sizes.len() =>
            {
                links.truncate(links.len() - 1)
            }
            Some(_) => {}
        }
        let side = side.unwrap_or(0);
        links.push(link(if is_square { ChainOp::Square } else { actions[side] }, found[1 - side]));
        links.push(Link { action: ChainOp::Store, slot: output, is_uniform: false });
        self.held = Some(id);
        Some(())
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
        let (output, operand) = (self.program.outputs[number], self.program.input_count + number);
        let tile = self.tile(output.node).slot;
        match output.reduction {
            Some(op) => self.reduce(number, op, [tile; 2], None)?,
            None if tile == operand => {}
            None => self.move_tile(operand, Towards::Operand, tile, false),
        }
        self.release(output.node);
        Ok(())
    }

    /// A product that is only summed needs no buffer. Gives whether `id` was such a product, and is now done.
    fn sum_of_products(&mut self, id: NodeId, outputs: &[usize]) -> Result<bool> {
        let node = &self.program.nodes[id.0];
        let (Computation::Apply { op, operands, .. }, &[output]) = (&node.definition, outputs)
        else {
            return Ok(false);
        };
        let (Op::Binary(BinaryOp::Mul), &[a, b, _]) = (op, operands) else { return Ok(false) };
        let is_summed =
            self.program.outputs[output].reduction == Some(ReduceOp::Sum) && self.reads[id.0] == 1;
        let Some(products) = Reducer::of_products(node.dtype).filter(|_| is_summed) else {
            return Ok(false);
        };
        let [a, b] = if self.values[b.0].is_uniform { [b, a] } else { [a, b] };
        let scaled = Reducer::scaled_columns(node.dtype)
            .filter(|_| self.values[a.0].is_uniform && !self.grid.reduces_rows());
        let first = if scaled.is_some() { self.values[a.0] } else { self.tile(a) };
        let factors = [first.slot, self.tile(b).slot];
        let intake = Reducer { columns: scaled.unwrap_or(products.columns), ..products };
        self.reduce(output, ReduceOp::Sum, factors, Some(intake))?;
        [a, b].into_iter().for_each(|factor| self.release(factor));
        self.values.push(first);
        Ok(true)
    }

    fn reduce(
        &mut self,
        number: usize,
        op: ReduceOp,
        factors: [Slot; 2],
        intake: Option<Reducer>,
    ) -> Result<()> {
        let (output, operand) = (self.program.outputs[number], self.program.input_count + number);
        let dtypes = [self.program.nodes[output.node.0].dtype, output.dtype];
        let accumulator = Accumulator::new(self.grid, operand, op, dtypes, intake)?;
        let position = self.code.accumulators.len();
        self.emit(Instruction::Reduce { accumulator: position, factors }, false);
        let offset = self.reserve(accumulator.bytes());
        self.code.accumulators.push((accumulator, offset));
        self.charge(1);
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
        self.code.movers.push(Mover::new(self.grid, operand, towards, |_| true));
        self.charge(if is_fixed { 0 } else { 2 });
    }

    fn emit(&mut self, instruction: Instruction, is_fixed: bool) {
        self.code.costs.extend((!is_fixed).then_some(0));
        if is_fixed { &mut self.code.prologue } else { &mut self.code.body }.push(instruction);
    }

    /// Adds to the cost of the body's latest instruction.
    fn charge(&mut self, cost: usize) {
        self.code.costs.last_mut().into_iter().for_each(|latest| *latest += cost);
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

/// Cost per element, where one addition of up to eight bytes costs 1.
fn cost(node: &Node) -> usize {
    let each = if let Computation::Apply { body, .. } = node.definition { body.cost } else { 1 };
    each * node.dtype.size().div_ceil(8)
}
