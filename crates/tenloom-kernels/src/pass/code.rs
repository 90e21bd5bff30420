//! From a formula to instructions over tiles.

use smallvec::{SmallVec, smallvec};

use super::accumulator::Accumulator;
use super::folding::Folding;
use super::grid::Grid;
use super::lookahead::{Span, spans_of};
use super::moves::{Mover, Way, splat};
use super::strand::{Action, Link, Strand};
use crate::footprint::{Footprint, List, footprint};
use crate::formula::{Node, Source};
use crate::loops::{MAX_INPUTS, Run};
use crate::{Fold, Formula, Function, Result, Term};

/// What the tiles that are alive at once may take of the first-level cache.
const CACHE_BYTES: usize = 16 << 10;
const LONGEST_TILE: usize = 2048;

/// An entry in a worker's table of addresses. Each stream's place in the current box comes first.
pub(super) type Slot = usize;

#[derive(Clone, Debug)]
pub(super) enum Instruction {
    /// A uniform term is computed for one element.
    Apply {
        run: Run,
        inputs: [Slot; MAX_INPUTS],
        output: Slot,
        is_uniform: bool,
    },
    Strand(Strand),
    Move {
        mover: usize,
        way: Way,
        stream: Slot,
        tile: Slot,
    },
    Fold {
        accumulator: usize,
        factors: [Slot; 2],
    },
}

/// What a slot after the streams' leads to.
#[derive(Clone, Debug)]
pub(super) enum Home {
    /// This offset in the worker's memory.
    Tile(usize),
    Constant([u64; 2]),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Code {
    /// What is the same for all boxes, and runs once for a whole one.
    pub prologue: Vec<Instruction>,
    pub body: Vec<Instruction>,
    /// For each instruction of the body.
    pub costs: SmallVec<[usize; 8]>,
    pub next_box: Vec<Span>,
    pub homes: Vec<Home>,
    pub movers: Vec<Mover>,
    /// Each with its offset in the worker's memory.
    pub accumulators: Vec<(Accumulator, usize)>,
    pub bytes: usize,
    /// Of an index, in additions.
    pub cost: usize,
}

/// The most elements in a tile.
pub(super) fn tile_length(formula: &Formula) -> usize {
    let last_reads = last_reads(formula);
    let (mut alive, mut most) = (0, 1);
    let bytes = |node: &Node| {
        if matches!(node.source, Source::Constant(_)) { 0 } else { node.dtype.size() }
    };
    for (number, node) in formula.nodes.iter().enumerate() {
        alive += bytes(node);
        most = most.max(alive);
        let operands = node.operands();
        let dying = (0..operands.len()).filter(|&i| {
            last_reads[operands[i].0] == number && !operands[..i].contains(&operands[i])
        });
        alive -= dying.map(|i| bytes(&formula.nodes[operands[i].0])).sum::<usize>();
    }
    (CACHE_BYTES / most).clamp(256, LONGEST_TILE) / 64 * 64
}

/// For each term, the last node that reads it; past the end if it is an output.
fn last_reads(formula: &Formula) -> SmallVec<[usize; 16]> {
    let mut last = smallvec![0; formula.nodes.len()];
    for (number, node) in formula.nodes.iter().enumerate() {
        node.operands().iter().for_each(|term| last[term.0] = number);
    }
    formula.outputs.iter().for_each(|output| last[output.term.0] = usize::MAX);
    last
}

/// Where a term is.
#[derive(Clone, Copy)]
struct Located {
    slot: Slot,
    /// It has one element for the whole box.
    is_uniform: bool,
    /// It is the same in every box.
    is_fixed: bool,
}

struct Compiler<'a> {
    formula: &'a Formula,
    grid: &'a Grid,
    code: Code,
    terms: SmallVec<[Located; 16]>,
    /// How many more times each term is read.
    reads: SmallVec<[usize; 16]>,
    /// The tile of a uniform term that has been given one.
    spread: SmallVec<[Option<Located>; 16]>,
    /// The tiles that no term has, with their elements' sizes.
    idle: SmallVec<[(Slot, usize); 8]>,
    /// The term that the body's latest strand stored last.
    held: Option<Term>,
}

impl Code {
    pub(super) fn new(formula: &Formula, grid: &Grid, in_place: &[usize]) -> Result<Self> {
        let count = formula.nodes.len();
        let mut reads: SmallVec<[usize; 16]> = smallvec![0; count];
        let outputs = formula.outputs.iter().map(|output| &output.term);
        formula
            .nodes
            .iter()
            .flat_map(Node::operands)
            .chain(outputs)
            .for_each(|term| reads[term.0] += 1);
        let (code, terms, idle, held) = Default::default();
        let spread = smallvec![None; count];
        let mut compiler = Compiler { formula, grid, code, terms, reads, spread, idle, held };

        let mut outputs: SmallVec<[usize; 4]> = (0..formula.outputs.len()).collect();
        outputs.sort_by_key(|&output| formula.outputs[output].term.0);
        let mut rest = &outputs[..];
        for number in 0..count {
            let own;
            (own, rest) =
                rest.split_at(rest.partition_point(|&o| formula.outputs[o].term.0 == number));
            let own: SmallVec<[usize; 2]> =
                own.iter().copied().filter(|output| !in_place.contains(output)).collect();
            compiler.term(Term(number), &own)?;
        }
        in_place.iter().try_for_each(|&output| compiler.output(output))?;
        let mut code = compiler.code;
        code.cost = code.costs.iter().sum();
        let spans = spans_of(grid);
        match &mut code.body[..] {
            [Instruction::Strand(only)] => spans.iter().for_each(|span| only.fetch(span.entry)),
            // One loop reads steadily, so the processor keeps ahead of it.
            [Instruction::Apply { .. } | Instruction::Fold { .. }] => {}
            _ => code.next_box = spans,
        }
        Ok(code)
    }

    /// The room for the running totals of all folds.
    pub(super) fn partial_bytes(&self) -> usize {
        self.accumulators.iter().map(|(accumulator, _)| accumulator.row_bytes()).sum()
    }
}

impl Compiler<'_> {
    /// Computes a term, and then the `outputs` that are of it.
    fn term(&mut self, term: Term, outputs: &[usize]) -> Result<()> {
        let node = &self.formula.nodes[term.0];
        let stream_of = |output: usize| self.formula.inputs.len() + output;
        let located = match node.source {
            Source::Constant(bytes) => {
                Located { slot: self.slot(Home::Constant(bytes)), is_uniform: true, is_fixed: true }
            }
            Source::Input(stream) => self.input(stream),
            Source::Apply { .. } if self.sum_of_products(term, outputs)? => return Ok(()),
            Source::Apply { body, operands, .. } => {
                let given = node.operands();
                let is_uniform = given.iter().all(|term| self.terms[term.0].is_uniform);
                let only_uniform =
                    given.iter().position(|term| self.terms[term.0].is_uniform && !is_uniform);
                let special = body.with_uniform.zip(only_uniform).map(|(runs, input)| runs[input]);
                let found = operands.map(|term| {
                    if is_uniform || special.is_some() {
                        self.terms[term.0]
                    } else {
                        self.tile(term)
                    }
                });
                let is_fixed = found.iter().all(|operand| operand.is_fixed);
                let is_direct = |&output: &usize| {
                    self.formula.outputs[output].fold.is_none()
                        && self.grid.is_contiguous(stream_of(output))
                };
                let direct =
                    outputs.iter().copied().find(is_direct).filter(|_| !is_uniform && !is_fixed);
                let slot = direct.map_or_else(
                    || self.register(node.dtype.size(), is_uniform, is_fixed),
                    stream_of,
                );
                if is_uniform || is_fixed || self.link(term, found, slot).is_none() {
                    let (run, inputs) =
                        (special.unwrap_or(body.run), found.map(|operand| operand.slot));
                    self.emit(
                        Instruction::Apply { run, inputs, output: slot, is_uniform },
                        is_fixed,
                    );
                }
                self.charge(if is_uniform || is_fixed { 0 } else { cost(node) });
                given.iter().for_each(|&operand| self.release(operand));
                Located { slot, is_uniform, is_fixed }
            }
        };
        self.terms.push(located);
        outputs.iter().try_for_each(|&output| self.output(output))
    }

    /// Computes a term in a strand, if it can be.
    fn link(&mut self, term: Term, found: [Located; MAX_INPUTS], output: Slot) -> Option<()> {
        let node = &self.formula.nodes[term.0];
        let Source::Apply { function, operands, .. } = node.source else { return None };
        let actions = Action::of(function?)?;
        if !matches!(self.code.body.last(), Some(Instruction::Strand(last)) if last.dtype == node.dtype)
        {
            self.emit(Instruction::Strand(Strand::new(node.dtype)?), false);
            self.held = None;
        }
        let Some(Instruction::Strand(Strand { links, .. })) = self.code.body.last_mut() else {
            return None;
        };
        let link =
            |action, with: Located| Link { action, slot: with.slot, is_uniform: with.is_uniform };
        let is_square = operands[0] == operands[1] && actions[0] == Action::Mul;
        let side = (0..2).find(|&side| Some(operands[side]) == self.held);
        match side {
            None => links.push(link(Action::Load, found[0])),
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
        links.push(link(if is_square { Action::Square } else { actions[side] }, found[1 - side]));
        links.push(Link { action: Action::Store, slot: output, is_uniform: false });
        self.held = Some(term);
        Some(())
    }

    fn input(&mut self, stream: usize) -> Located {
        let grid = self.grid;
        let (is_fixed, is_contiguous) =
            (grid.is_fixed(stream) && !grid.loops.is_empty(), grid.is_contiguous(stream));
        if is_contiguous || grid.is_uniform(stream) {
            return Located { slot: stream, is_uniform: !is_contiguous, is_fixed };
        }
        let is_fixed = is_fixed && grid.has_prefixes();
        let tile = self.register(grid.sizes[stream], false, is_fixed);
        self.move_box(stream, Way::ToTile, tile, is_fixed);
        Located { slot: tile, is_uniform: false, is_fixed }
    }

    fn output(&mut self, number: usize) -> Result<()> {
        let (output, stream) = (self.formula.outputs[number], self.formula.inputs.len() + number);
        let tile = self.tile(output.term).slot;
        match output.fold {
            Some(fold) => self.fold(number, fold, [tile; 2], None)?,
            None if tile == stream => {}
            None => self.move_box(stream, Way::FromTile, tile, false),
        }
        self.release(output.term);
        Ok(())
    }

    /// A product that is only summed needs no tile. Says whether `term` is one.
    fn sum_of_products(&mut self, term: Term, outputs: &[usize]) -> Result<bool> {
        let node = &self.formula.nodes[term.0];
        let (&[output], &Source::Apply { function: Some(function), operands: [a, b, _], .. }) =
            (outputs, &node.source)
        else {
            return Ok(false);
        };
        let is_summed = self.formula.outputs[output].fold == Some(Fold::Sum)
            && self.formula.outputs[output].statistic.is_none()
            && self.reads[term.0] == 1;
        let Some(products) =
            Folding::of_products(node.dtype).filter(|_| is_summed && function == Function::MUL)
        else {
            return Ok(false);
        };
        let [a, b] = if self.terms[b.0].is_uniform { [b, a] } else { [a, b] };
        let scaled = Folding::scaled_columns(node.dtype)
            .filter(|_| self.terms[a.0].is_uniform && !self.grid.folds_rows());
        let first = if scaled.is_some() { self.terms[a.0] } else { self.tile(a) };
        let factors = [first.slot, self.tile(b).slot];
        self.fold(
            output,
            Fold::Sum,
            factors,
            Some(Folding { columns: scaled.unwrap_or(products.columns), ..products }),
        )?;
        [a, b].into_iter().for_each(|factor| self.release(factor));
        self.terms.push(first);
        Ok(true)
    }

    fn fold(
        &mut self,
        number: usize,
        fold: Fold,
        factors: [Slot; 2],
        intake: Option<Folding>,
    ) -> Result<()> {
        let (output, stream) = (self.formula.outputs[number], self.formula.inputs.len() + number);
        let dtypes = [self.formula.nodes[output.term.0].dtype, output.dtype];
        let accumulator = match output.statistic {
            Some(statistic) => Accumulator::of_statistic(self.grid, stream, statistic, dtypes),
            None => Accumulator::new(self.grid, stream, fold, dtypes, intake),
        }?;
        self.emit(Instruction::Fold { accumulator: self.code.accumulators.len(), factors }, false);
        let offset = self.reserve(accumulator.bytes());
        self.code.accumulators.push((accumulator, offset));
        self.charge(1);
        Ok(())
    }

    /// A term with an element for each index of the box.
    fn tile(&mut self, term: Term) -> Located {
        let located = self.terms[term.0];
        if !located.is_uniform || self.grid.volume() == 1 {
            return located;
        }
        self.spread[term.0].unwrap_or_else(|| {
            let size = self.formula.nodes[term.0].dtype.size();
            let slot = self.register(size, false, located.is_fixed);
            let fill = Instruction::Apply {
                run: splat(size),
                inputs: [located.slot; MAX_INPUTS],
                output: slot,
                is_uniform: false,
            };
            self.emit(fill, located.is_fixed);
            *self.spread[term.0].insert(Located { slot, is_uniform: false, ..located })
        })
    }

    fn move_box(&mut self, stream: usize, way: Way, tile: Slot, is_fixed: bool) {
        self.emit(Instruction::Move { mover: self.code.movers.len(), way, stream, tile }, is_fixed);
        self.code.movers.push(Mover::new(self.grid, stream, way, |_| true));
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

    /// What is fixed outlives the body's instructions, so it cannot share a tile with them.
    fn register(&mut self, size: usize, is_uniform: bool, is_fixed: bool) -> Slot {
        match self.idle.iter().rposition(|&(_, own)| own == size) {
            Some(position) if !is_uniform && !is_fixed => self.idle.remove(position).0,
            _ => {
                let offset = self.reserve(size * if is_uniform { 1 } else { self.grid.volume() });
                self.slot(Home::Tile(offset))
            }
        }
    }

    fn release(&mut self, term: Term) {
        self.reads[term.0] -= 1;
        let tile = self.spread[term.0].unwrap_or(self.terms[term.0]);
        if self.reads[term.0] == 0
            && tile.slot >= self.grid.sizes.len()
            && !tile.is_uniform
            && !tile.is_fixed
        {
            self.idle.push((tile.slot, self.formula.nodes[term.0].dtype.size()));
        }
    }

    fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.code.bytes;
        self.code.bytes += bytes.next_multiple_of(64);
        offset
    }

    fn slot(&mut self, home: Home) -> Slot {
        self.code.homes.push(home);
        self.grid.sizes.len() + self.code.homes.len() - 1
    }
}

/// In additions of the same dtype.
fn cost(node: &Node) -> usize {
    let each = match node.source {
        Source::Apply { function: Some(function), .. } => function.cost(),
        _ => 1,
    };
    each * node.dtype.size().div_ceil(8)
}

footprint!(Code { prologue, body, movers; costs, next_box, homes, accumulators });

impl Footprint for Instruction {
    fn heap_bytes(&self) -> usize {
        if let Self::Strand(strand) = self { strand.links.allocated() } else { 0 }
    }
}
