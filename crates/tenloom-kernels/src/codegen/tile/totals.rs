//! The running totals of a row, in the lanes that [`ROW_BYTES`] describes.

use super::{Destination, Port, ROW_BYTES, Sink};
use crate::codegen::assembler::{Address, Machine, Op, Register, Transfer, Width};
use crate::codegen::block::{Action, Block, Value};
use crate::codegen::elements::{applied, constant, each_part, part_count};
use crate::codegen::expansion::Instance;
use crate::codegen::function::FunctionBuilder;
use crate::codegen::graph::{Graph, Id};
use crate::codegen::memory::{Lanes, Run};
use crate::codegen::symbol::Parts;

/// Where a vector of totals is between two groups.
#[derive(Clone, Copy)]
enum Home {
    Register(Register),
    Frame(Address),
}

struct Reduction {
    port: Port,
    /// The vectors of each part.
    vectors: usize,
    /// The position in [`RowTotals::homes`] of its first vector.
    first: usize,
    /// Joins the external nodes 0 and 1, the parts of a total, with 2 and 3.
    join: Graph,
    joined: Parts,
    identity: Parts,
}

/// Part `p` of reduction `r` has the number `2r + p`.
pub(super) struct RowTotals {
    machine: Machine,
    reductions: Vec<Reduction>,
    homes: Vec<Home>,
    lanes: usize,
}

impl RowTotals {
    pub(super) fn new(
        function: &mut FunctionBuilder,
        machine: Machine,
        sinks: &[Sink],
        lanes: usize,
    ) -> Option<Self> {
        let (mut reductions, mut count) = (Vec::new(), 0);
        for &Sink { port, destination } in sinks {
            let Destination::Rows { join, identity, .. } = destination else { continue };
            let (dtype, vectors) = (port.dtype, ROW_BYTES / port.dtype.size() / lanes);
            let operand = |first| {
                each_part(dtype, |part| {
                    Id::external(first + part, Width::of(dtype.real().size()), &[])
                })
            };
            let trace = || (applied(&join, operand(0), operand(2)), constant(identity, dtype));
            let (join, (joined, identity)) = Graph::record(machine, trace)?;
            reductions.push(Reduction { port, vectors, first: count, join, joined, identity });
            count += vectors * part_count(dtype);
        }
        let home = |number| match count <= machine.registers() / 2 {
            true => Home::Register(number as Register),
            false => Home::Frame(function.reserve_vector()),
        };
        Some(Self { machine, reductions, homes: (0..count).map(home).collect(), lanes })
    }

    /// How many registers are taken.
    pub(super) fn registers(&self) -> usize {
        self.homes.iter().filter(|home| matches!(home, Home::Register(_))).count()
    }

    /// So many vectors of a group have totals of their own.
    pub(super) fn fewest_vectors(&self) -> usize {
        self.reductions.iter().map(|reduction| reduction.vectors).min().unwrap_or(usize::MAX)
    }

    /// A group must have a multiple of so many vectors.
    pub(super) fn most_vectors(&self) -> usize {
        self.reductions.iter().map(|reduction| reduction.vectors).max().unwrap_or(1)
    }

    /// The values of the totals at the start of a block. Those in the frame are loaded when they are needed.
    pub(super) fn start(&self, block: &mut Block) -> Vec<Option<Value>> {
        let carried = |home: &Home| match *home {
            Home::Register(register) => Some(block.push(Action::Carried(register), &[])),
            Home::Frame(_) => None,
        };
        self.homes.iter().map(carried).collect()
    }

    /// Ends a block with these values in the registers.
    pub(super) fn keep(&self, block: &mut Block, values: &[Option<Value>]) {
        block.carry(&Vec::from_iter((0..).zip(values.iter().copied().flatten())));
    }

    pub(super) fn clear(&self, block: &mut Block) {
        let mut values = vec![None; self.homes.len()];
        for reduction in &self.reductions {
            let instance = Instance::new(&reduction.join, Lanes::ONE);
            for own in 0..reduction.vectors * part_count(reduction.port.dtype) {
                let identity = instance.value(
                    block,
                    &reduction.join,
                    reduction.identity[own / reduction.vectors],
                );
                self.set(block, &mut values, reduction.first + own, identity);
            }
        }
        self.keep(block, &values);
    }

    fn position(&self, part: usize, vector: usize) -> usize {
        let Reduction { first, vectors, .. } = self.reductions[part / 2];
        first + part % 2 * vectors + vector % vectors
    }

    /// The totals that the vector with this number in its group is joined to.
    pub(super) fn get(
        &self,
        block: &mut Block,
        values: &[Option<Value>],
        part: usize,
        vector: usize,
    ) -> Value {
        match (values[self.position(part, vector)], self.homes[self.position(part, vector)]) {
            (_, Home::Frame(address)) => {
                block.transfer(Transfer::Load(self.machine.vector_bytes()), address, &[])
            }
            (value, _) => value.expect("a block starts with the registers' values"),
        }
    }

    /// Lanes that hold no element keep their old totals.
    pub(super) fn update(
        &self,
        block: &mut Block,
        values: &mut [Option<Value>],
        (part, vector): (usize, usize),
        lanes: Lanes,
        [old, mut new]: [Value; 2],
    ) {
        if lanes.used < lanes.all {
            let width = Width::of(self.reductions[part / 2].port.dtype.real().size());
            let mask = block.mask(lanes.all * width.bytes(), lanes.used * width.bytes());
            new = block.apply(Op::Select, width, lanes.all * width.bytes(), &[mask, new, old]);
        }
        self.set(block, values, self.position(part, vector), new);
    }

    fn set(&self, block: &mut Block, values: &mut [Option<Value>], position: usize, value: Value) {
        match self.homes[position] {
            Home::Register(_) => values[position] = Some(value),
            Home::Frame(address) => {
                block.transfer(
                    Transfer::Store { size: self.machine.vector_bytes(), at: 0 },
                    address,
                    &[value],
                );
            }
        }
    }

    /// Joins the lanes of each reduction, and the result to the total at its port's address.
    pub(super) fn finish(&self, block: &mut Block, address: impl Fn(Port) -> Address) {
        let values = self.start(block);
        for (number, reduction) in self.reductions.iter().enumerate() {
            let (dtype, last_part) =
                (reduction.port.dtype.real(), part_count(reduction.port.dtype) - 1);
            let parts = [0, last_part];
            let vector =
                |vector| parts.map(|part| self.get(block, &values, 2 * number + part, vector));
            let mut vectors = Vec::from_iter((0..reduction.vectors).map(vector));
            while vectors.len() > 1 {
                let upper = vectors.split_off(vectors.len() / 2);
                vectors
                    .iter_mut()
                    .zip(upper)
                    .for_each(|(x, y)| *x = reduction.join(block, self.lanes, [*x, y]));
            }
            let mut total = vectors[0];
            for lanes in (1..=self.lanes.ilog2()).rev().map(|power| 1 << power) {
                let upper = for_parts(last_part, |part| {
                    block.upper_half(total[part], lanes * dtype.size())
                });
                total = reduction.join(block, lanes / 2, [total, upper]);
            }
            let first = |part: usize| address(reduction.port).plus((part * dtype.size()) as isize);
            let run = |part| Run { first: first(part), stride: 0, dtype };
            let earlier = for_parts(last_part, |part| block.load(run(part), Lanes::ONE));
            let total = reduction.join(block, 1, [earlier, total]);
            (0..=last_part).for_each(|part| block.store(run(part), Lanes::ONE, total[part]));
        }
    }
}

fn for_parts(last_part: usize, mut value: impl FnMut(usize) -> Value) -> [Value; 2] {
    let first = value(0);
    [first, if last_part == 0 { first } else { value(1) }]
}

impl Reduction {
    fn join(&self, block: &mut Block, lanes: usize, operands: [[Value; 2]; 2]) -> [Value; 2] {
        let mut instance = Instance::new(&self.join, Lanes { all: lanes, used: lanes });
        for id in self.join.needed_by(self.joined) {
            instance.expand(block, &self.join, id, |_, number, _| {
                Some(operands.as_flattened()[number])
            });
        }
        self.joined.map(|id| instance.value(block, &self.join, id))
    }
}
