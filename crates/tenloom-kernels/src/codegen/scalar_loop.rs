//! The machine code for a whole `scan` or `while` loop over a few numbers, with its carries in registers.

mod cells;
mod steps;

use std::ops::Range;

use tenloom_schedule::{BufferId, Lifetime, Schedule};
use tenloom_tensor::{DType, Scalar, dispatch};

use self::cells::{Cell, Cells, External, Place};
use super::assembler::{Address, Base, Machine, Register, Transfer, Word};
use super::block::{Action, Block, Value};
use super::expansion::Instance;
use super::function::{Code, Function, FunctionBuilder, STATUS, Words};
use super::graph::{Definition, Graph, Id};
use super::memory::{Lanes, Run};
use crate::simd::loops::element;

/// The words that count the turns, and that hold an address which is computed.
const TURNS: Word = Word(0);
const COMPUTED: Word = Word(1);
/// A value to show takes two words.
const SHOWN_BYTES: usize = 16;

/// The statuses of a function. That of a failed check is its position among the loop's checks, after these.
const WENT_ON: u16 = 0;
const EXITED: u16 = 1;
const FIRST_CHECK: u16 = 2;

#[derive(Debug)]
pub(crate) struct ScalarLoop {
    function: Function,
    interface: Interface,
}

#[derive(Debug)]
struct Interface {
    buffers: Vec<BufferId>,
    /// Each check's number, and the dtypes of the values that it shows.
    checks: Vec<(usize, Vec<DType>)>,
    turns: Word,
    /// The first of the words with the buffers' starts, and of those for values to show.
    starts: Word,
    shown: Word,
}

/// How some turns of a loop ended.
pub(crate) enum Ending {
    /// All were taken.
    WentOn,
    Exited,
    CheckFailed {
        number: usize,
        shown: Vec<Scalar>,
    },
}

impl ScalarLoop {
    /// The code for the loop that starts and ends with the first and the last of these steps. `None` if the loop has a
    /// step that is better left to its own kernel, or the system refuses executable memory.
    pub(crate) fn new(
        machine: Machine,
        schedule: &Schedule,
        steps: Range<usize>,
        lifetimes: &[Lifetime],
    ) -> Option<Self> {
        let (code, interface) = assemble(machine, schedule, steps, lifetimes)?;
        Some(Self { function: code.map()?, interface })
    }

    pub(crate) fn code_bytes(&self) -> usize {
        self.function.code_bytes()
    }

    /// The buffers whose starts a run takes.
    pub(crate) fn buffers(&self) -> &[BufferId] {
        &self.interface.buffers
    }

    /// Takes up to so many turns, and one at least. No buffers exchange their memory: a carry stays in its own.
    ///
    /// # Safety
    ///
    /// `starts` must give the start of each of [the buffers](Self::buffers) in the first of these turns, with every
    /// view of the loop's steps bound. Each sequence must have rows for them all.
    pub(crate) unsafe fn run(&self, turns: usize, starts: impl Iterator<Item = *mut u8>) -> Ending {
        let interface = &self.interface;
        let arguments = |words: &mut Words<'_>| {
            words.set(interface.turns, turns);
            words.set(STATUS, WENT_ON.into());
            (interface.starts.0..)
                .zip(starts)
                .for_each(|(word, start)| words.set(Word(word), start.expose_provenance()));
        };
        // SAFETY: the code has stored the values of a check before it fails it.
        let ending = |words: &Words<'_>| match unsafe { words.get(STATUS) } as u16 {
            WENT_ON => Ending::WentOn,
            EXITED => Ending::Exited,
            status => {
                let (number, dtypes) = &interface.checks[usize::from(status - FIRST_CHECK)];
                let value = |(position, &dtype): (usize, &DType)| {
                    let first = words.address(Word(interface.shown.0 + position * SHOWN_BYTES / 8));
                    // SAFETY: as above.
                    dispatch!(dtype, T => Some(Scalar::from(unsafe { element::<T>(first, 0) })), _ => None)
                };
                Ending::CheckFailed {
                    number: *number,
                    shown: dtypes.iter().enumerate().filter_map(value).collect(),
                }
            }
        };
        // SAFETY: these are all the words that the code reads. It touches what the verified steps do, at positions
        // that it clamps as they do, and is generated only for a machine that the processor has.
        unsafe { self.function.call(arguments, ending) }
    }
}

fn assemble(
    machine: Machine,
    schedule: &Schedule,
    steps: Range<usize>,
    lifetimes: &[Lifetime],
) -> Option<(Code, Interface)> {
    // One lane needs no longer registers.
    let machine = if machine == Machine::Avx512 { Machine::Avx2 } else { machine };
    let rows = schedule.steps()[steps.start].rows().ok()?;
    let (graph, cells) = Graph::record(machine, || steps::record(schedule, steps, lifetimes))?;
    let cells = cells?;
    let carried = &cells.carried[..cells.carried.len().min(machine.registers() / 2)];
    let nodes =
        graph.needed_by(cells.effects.iter().copied().chain(carried.iter().map(|it| it.next)));
    let hoisted =
        graph.hoisted(&nodes, |number| !matches!(cells.externals[number], External::Fixed(_)));
    let has_fallbacks =
        nodes.iter().any(|&id| matches!(graph.node(id).definition, Definition::Fallback { .. }));

    let mut function = FunctionBuilder::new(machine, has_fallbacks);
    let most_shown = cells.checks.iter().map(|(_, dtypes)| dtypes.len()).max().unwrap_or(0);
    let [turns, starts, shown] =
        [1, cells.buffers.len(), most_shown * SHOWN_BYTES / 8].map(|n| function.reserve_words(n));
    let pointers = Vec::from_iter(
        (0..cells.buffers.len()).map(|number| function.register_word(COMPUTED.0 + 1 + number)),
    );
    (starts.0..)
        .zip(&pointers)
        .for_each(|(start, &pointer)| function.assembler.copy_word(pointer, Word(start)));
    function.assembler.copy_word(TURNS, turns);
    let kept = Vec::from_iter(hoisted.kept.iter().map(|&id| (id, function.reserve_vector())));
    let emitter = Emitter { graph: &graph, cells: &cells, pointers, shown };

    let (mut before, mut instance) = (Block::new(machine), Instance::new(&graph, Lanes::ONE));
    emitter.expand(&mut before, &mut instance, &hoisted.before);
    for &(id, address) in &kept {
        let value = instance.value(&mut before, &graph, id);
        before.transfer(Transfer::Store { size: machine.vector_bytes(), at: 0 }, address, &[value]);
    }
    let first = Vec::from_iter(
        carried.iter().map(|it| before.load(emitter.run(it.cell, it.dtype), Lanes::ONE)),
    );
    before.carry(&Vec::from_iter((0..).zip(first)));
    function.assemble(&before, carried.len());

    let (mut turn, mut instance) = (Block::new(machine), Instance::new(&graph, Lanes::ONE));
    kept.iter()
        .for_each(|&(id, address)| instance.set(id, turn.push(Action::Recall(address), &[])));
    for (carried, register) in carried.iter().zip(0 as Register..) {
        instance.set(carried.current, turn.push(Action::Carried(register), &[]));
    }
    let is_computed = |id: &Id| carried.iter().all(|it| it.current != *id);
    emitter.expand(
        &mut turn,
        &mut instance,
        &Vec::from_iter(hoisted.within.iter().copied().filter(is_computed)),
    );
    let next = Vec::from_iter(carried.iter().map(|it| instance.value(&mut turn, &graph, it.next)));
    turn.carry(&Vec::from_iter((0..).zip(next)));
    let pointer_of = |row| Some(emitter.pointers[cells.buffers.iter().position(|&it| it == row)?]);
    let moves = rows.iter().filter_map(|it| Some((pointer_of(it.row)?, i32::try_from(it.stride))));
    let moves =
        moves.map(|(pointer, stride)| Some((pointer, stride.ok()?))).collect::<Option<Vec<_>>>()?;
    function.repeat(TURNS, |function| {
        function.assemble(&turn, carried.len());
        moves
            .iter()
            .for_each(|&(pointer, stride)| function.assembler.add_constant(pointer, stride));
    });
    let Cells { buffers, checks, .. } = cells;
    Some((function.finish()?, Interface { buffers, checks, turns, starts, shown }))
}

/// Expands the external nodes of a loop's graph.
struct Emitter<'a> {
    graph: &'a Graph,
    cells: &'a Cells<'a>,
    /// The word with the start of each of the cells' buffers.
    pointers: Vec<Word>,
    shown: Word,
}

impl Emitter<'_> {
    fn pointer(&self, buffer: BufferId) -> Word {
        let number = self.cells.buffers.iter().position(|&it| it == buffer);
        self.pointers[number.expect("each buffer that is loaded from or stored to is listed")]
    }

    fn run(&self, cell: Cell, dtype: DType) -> Run {
        Run {
            first: Address { base: Base::Word(self.pointer(cell.buffer)), offset: cell.offset },
            stride: 0,
            dtype,
        }
    }

    /// The run of a place, which is moved by `offset` if there is one.
    fn moved(
        &self,
        block: &mut Block,
        Place { cell, dtype }: Place,
        offset: Option<&Value>,
    ) -> Run {
        let mut run = self.run(cell, dtype);
        if let Some(&offset) = offset {
            block.push(Action::Offset(COMPUTED, self.pointer(cell.buffer)), &[offset]);
            run.first.base = Base::Word(COMPUTED);
        }
        run
    }

    fn expand(&self, block: &mut Block, instance: &mut Instance, nodes: &[Id]) {
        for &id in nodes {
            instance.expand(block, self.graph, id, |block, number, operands| {
                match self.cells.externals[number] {
                    External::Fixed(place) | External::Load(place) => {
                        let run = self.moved(block, place, operands.first());
                        return Some(block.load(run, Lanes::ONE));
                    }
                    External::Store(place) => {
                        let run = self.moved(block, place, operands.get(1));
                        block.store(run, Lanes::ONE, operands[0]);
                    }
                    External::Show { position, part, dtype } => {
                        let first = self
                            .shown
                            .address()
                            .plus((position * SHOWN_BYTES + part * dtype.size()) as isize);
                        block.store(Run { first, stride: 0, dtype }, Lanes::ONE, operands[0]);
                    }
                    External::ExitUnless => _ = block.push(Action::ExitUnless(EXITED), operands),
                    External::Check(position) => {
                        _ = block.push(Action::ExitUnless(FIRST_CHECK + position), operands)
                    }
                }
                None
            });
        }
    }
}
