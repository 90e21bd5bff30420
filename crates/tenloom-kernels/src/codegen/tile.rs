//! The machine code for one tile of a fused loop: a loop over its rows, around a loop over vectors.
//!
//! Strides along a row and the rows' lengths are constants of the code. So operands that lie a fixed distance apart,
//! as a stencil's do, share one pointer, and the end of a row is written out lane by lane.

mod fields;
mod totals;

use smallvec::SmallVec;
use tenloom_schedule::NodeId;
use tenloom_tensor::{DType, Scalar};

use self::fields::Fields;
use self::totals::RowTotals;
use super::assembler::{Address, Base, Machine, Transfer, Width, Word};
use super::block::{Action, Block, Value};
use super::elements::{applied, decoded, each_part, encoded, next_element};
use super::expansion::{Hoisted, Instance};
use super::function::{Code, Function, FunctionBuilder, Words};
use super::graph::{Definition, Graph, Id};
use super::memory::Lanes;
use super::symbol::Parts;
use crate::fused::{Program, Terms};
use crate::simd::loops::Loop;

/// A row is reduced in as many lanes as fill these bytes, whatever the instruction set: term `i` goes to lane `i`
/// modulo their number, and then the upper half of the lanes is joined to the lower until one is left.
pub(crate) const ROW_BYTES: usize = 128;
/// So many vectors at most go through each operation together, which hides its latency.
const MOST_INTERLEAVED: usize = 4;
/// Fewer do if they would spill more values than this, or take more operations than the cache of instructions holds.
const MOST_SPILLED: usize = 48;
const LONGEST_GROUP: usize = 1600;
/// The processor's own prefetching stops at the end of each page, and falls behind after it.
const PREFETCH_DISTANCE: i32 = 2048;
const CACHE_LINE: usize = 64;
/// The largest stride at which a stream counts as dense.
const WIDEST_PREFETCHED: i32 = 32;
/// The words that count a row's groups of vectors, and the rows.
const COUNTERS: [Word; 2] = [Word(0), Word(1)];

/// Elements that lie at a fixed offset in bytes from a *stream*: a pointer that the code moves through a tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Port {
    pub stream: usize,
    pub offset: i32,
    pub dtype: DType,
}

/// What becomes of a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sink {
    pub port: Port,
    pub destination: Destination,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Destination {
    Store(NodeId),
    /// As `Store`, to memory that is also an input's.
    Overwrite(NodeId),
    /// Each term is joined to a total of its own.
    Columns {
        terms: Terms,
        join: Loop,
    },
    /// The terms of each row are joined to one total.
    Rows {
        terms: Terms,
        join: Loop,
        identity: Scalar,
    },
}

/// What to generate.
pub(crate) struct TileLoop<'a> {
    pub program: &'a Program,
    pub inputs: Vec<Port>,
    pub sinks: Vec<Sink>,
    /// Each stream's stride along a row. It is small enough for any offset within 128 elements to fit an `i32`.
    pub strides: Vec<i32>,
    /// The lengths that a row can have.
    pub lengths: [usize; 2],
}

#[derive(Debug)]
pub(crate) struct TileKernel {
    function: Function,
    arguments: Arguments,
}

/// The words that a kernel takes.
#[derive(Clone, Copy, Debug)]
struct Arguments {
    /// The binary logarithm of the indices in a group.
    group_shift: u32,
    /// The numbers of whole groups in a row, and of rows.
    counts: [Word; 2],
    /// For each length of a row's end that has code, a word that says whether the row has it.
    ends: [(usize, Word); 2],
    /// The first of two words for each stream: its start, and its stride from row to row.
    streams: Word,
}

/// What an external node of the graph does.
#[derive(Clone, Copy)]
enum External {
    Read(usize),
    Write(usize),
    /// Gives a part of a row's running totals.
    Total(usize),
    /// Replaces that part. Its operands are the old value and the new.
    Update(usize),
}

/// The graph of a [`TileLoop`], with what its external nodes stand for.
struct Recording {
    externals: Vec<External>,
    effects: Vec<Id>,
    fields: Fields,
}

impl TileLoop<'_> {
    /// `None` if the loop is too large for a kernel, or the system refuses executable memory.
    pub(crate) fn generate(&self, machine: Machine) -> Option<TileKernel> {
        let (code, arguments) = self.assemble(machine)?;
        Some(TileKernel { function: code.map()?, arguments })
    }

    fn assemble(&self, machine: Machine) -> Option<(Code, Arguments)> {
        let (graph, Recording { externals, effects, fields }) =
            Graph::record(machine, || self.record())?;
        let nodes = graph.needed_by(effects);
        let widest = nodes.iter().map(|&id| graph.node(id).width).fold(Width::Single, Ord::max);
        let lanes = machine.vector_bytes() / widest.bytes();
        let varies = |number| !matches!(externals[number], External::Read(field) if fields.is_uniform(field));
        let hoisted = graph.hoisted(&nodes, varies);

        let has_fallbacks = nodes
            .iter()
            .any(|&id| matches!(graph.node(id).definition, Definition::Fallback { .. }));
        let mut function = FunctionBuilder::new(machine, has_fallbacks);
        let totals = RowTotals::new(&mut function, machine, &self.sinks, lanes)?;
        // Waiting for results costs more than spilling does.
        let room = machine.registers() - totals.registers() + MOST_SPILLED;
        let fitting = (room / graph.pressure(&hoisted.within))
            .min(LONGEST_GROUP / hoisted.within.len().max(1));
        let interleaved = fitting.clamp(1, MOST_INTERLEAVED).min(totals.fewest_vectors());
        let interleaved = 1 << interleaved.ilog2();
        let group = lanes * totals.most_vectors().max(interleaved);

        let [whole, last] = self.lengths.map(|length| length % group);
        let ends = [whole, if last == whole { 0 } else { last }]
            .map(|end| (end, function.reserve_words(1)));
        let counts = [(); 2].map(|()| function.reserve_words(1));
        let streams = function.reserve_words(2 * self.strides.len());
        let arguments = Arguments { group_shift: group.ilog2(), counts, ends, streams };
        let mut registers = COUNTERS.len()..;
        let pointer = |(stream, &stride): (usize, &i32)| match stride {
            0 => arguments.start(stream),
            _ => function.register_word(registers.next().unwrap_or(usize::MAX)),
        };
        let pointers = self.strides.iter().enumerate().map(pointer).collect();
        let kept = hoisted.kept.iter().map(|_| function.reserve_vector()).collect();
        let plan = Plan {
            graph,
            externals,
            fields,
            hoisted,
            kept,
            totals,
            pointers,
            lanes,
            interleaved,
            arguments,
        };
        plan.assemble(&mut function, self);
        Some((function.finish()?, arguments))
    }

    /// The offsets of the lines to fetch for a group of so many indices, if the stream is dense. Of a stencil's
    /// operands, only the one that is furthest ahead is not in the cache already.
    fn prefetched(&self, stream: usize, group: usize) -> impl Iterator<Item = i32> {
        let (stride, ports) = (
            self.strides[stream],
            self.inputs.iter().chain(self.sinks.iter().map(|sink| &sink.port)),
        );
        let leading = ports.filter(|port| port.stream == stream).map(|port| port.offset).max();
        let first = leading
            .filter(|_| (1..=WIDEST_PREFETCHED).contains(&stride))
            .map(|offset| offset + PREFETCH_DISTANCE);
        first
            .into_iter()
            .flat_map(move |first| (first..first + stride * group as i32).step_by(CACHE_LINE))
    }

    fn record(&self) -> Recording {
        let fields = Fields::new(&self.strides);
        let mut recording = Recording { externals: Vec::new(), effects: Vec::new(), fields };
        let (mut elements, mut total_parts) = (Vec::new(), 0..);
        let mut sinks = Vec::from_iter(self.sinks.iter().map(|sink| {
            let is_reduced = matches!(sink.destination, Destination::Rows { .. });
            (sink, [(); 2].map(|()| if is_reduced { total_parts.next().unwrap_or(0) } else { 0 }))
        }));
        // A value is stored as soon as it is known, which frees its register, unless that overwrites an input.
        let due = |sink: &Sink| match sink.destination {
            Destination::Store(node) => node.0,
            Destination::Overwrite(_) => self.program.nodes.len() - 1,
            Destination::Columns { terms, .. } | Destination::Rows { terms, .. } => terms.last().0,
        };
        sinks.sort_by_key(|(sink, _)| due(sink));
        let mut sinks = sinks.into_iter().peekable();
        for number in 0..self.program.nodes.len() {
            elements.push(next_element(self.program, &elements, |input| {
                recording.read(self.inputs[input])
            }));
            while let Some((sink, totals)) = sinks.next_if(|(sink, _)| due(sink) == number) {
                recording.sink(sink, totals, &elements);
            }
        }
        recording.fields.find_records();
        recording
    }
}

impl Recording {
    fn external(&mut self, external: External, width: Width, operands: &[Id]) -> Id {
        self.externals.push(external);
        Id::external(self.externals.len() - 1, width, operands)
    }

    fn effect(&mut self, external: External, operands: &[Id]) -> Id {
        let effect = self.external(external, Width::Single, operands);
        self.effects.push(effect);
        effect
    }

    fn read(&mut self, port: Port) -> Parts {
        each_part(port.dtype, |part| {
            let read = External::Read(self.fields.add_read(port, part));
            decoded(self.external(read, Width::of(port.dtype.real().size()), &[]), port.dtype)
        })
    }

    fn write(&mut self, port: Port, element: Parts) {
        each_part(port.dtype, |part| {
            let write = External::Write(self.fields.add_written(port, part));
            self.effect(write, &[encoded(element[part], port.dtype)])
        });
    }

    /// `totals` are the numbers of the parts of a row's totals.
    fn sink(&mut self, &Sink { port, destination }: &Sink, totals: [usize; 2], elements: &[Parts]) {
        match destination {
            Destination::Store(node) | Destination::Overwrite(node) => {
                self.write(port, elements[node.0])
            }
            Destination::Columns { terms, join } => {
                let total = self.read(port);
                self.write(port, with_term(total, terms, &join, elements));
            }
            Destination::Rows { terms, join, .. } => {
                let width = Width::of(port.dtype.real().size());
                let old = each_part(port.dtype, |part| {
                    self.external(External::Total(totals[part]), width, &[])
                });
                let new = with_term(old, terms, &join, elements);
                each_part(port.dtype, |part| {
                    self.effect(External::Update(totals[part]), &[old[part], new[part]])
                });
            }
        }
    }
}

/// A total with one more term, as a [`Reducer`](crate::fused::Reducer) computes it.
fn with_term(total: Parts, terms: Terms, join: &Loop, elements: &[Parts]) -> Parts {
    let add_product = |total: Id, x: Id, y: Id| x.mul_add(y, total);
    match terms {
        Terms::Values(node) => applied(join, total, elements[node.0]),
        Terms::Products([x, y]) => [add_product(total[0], elements[x.0][0], elements[y.0][0]); 2],
        Terms::SquaredModuli(z) => {
            [elements[z.0].iter().fold(total[0], |total, &x| add_product(total, x, x)); 2]
        }
    }
}

impl Arguments {
    fn start(self, stream: usize) -> Word {
        Word(self.streams.0 + 2 * stream)
    }

    fn row_stride(self, stream: usize) -> Word {
        Word(self.start(stream).0 + 1)
    }
}

/// All that is decided before a kernel's first instruction.
struct Plan {
    graph: Graph,
    externals: Vec<External>,
    fields: Fields,
    hoisted: Hoisted,
    /// Where each value is that is computed once for a row.
    kept: Vec<Address>,
    totals: RowTotals,
    /// The word with each stream's current position.
    pointers: Vec<Word>,
    lanes: usize,
    interleaved: usize,
    arguments: Arguments,
}

/// One vector of indices on its way through the graph.
struct Vector {
    /// Its number within its group.
    number: usize,
    instance: Instance,
    /// The fields that were loaded along with another, or are waiting to be stored with one.
    fields: Vec<Option<Value>>,
}

impl Plan {
    fn assemble(&self, function: &mut FunctionBuilder, tile: &TileLoop<'_>) {
        let (arguments, [groups, rows], carried) =
            (self.arguments, COUNTERS, self.totals.registers());
        let group = 1 << arguments.group_shift;
        let moving = || {
            self.pointers
                .iter()
                .zip(&tile.strides)
                .enumerate()
                .filter(|(_, (_, stride))| **stride != 0)
        };
        function.assembler.copy_word(rows, arguments.counts[1]);
        function.repeat(rows, |function| {
            moving().for_each(|(stream, (&pointer, _))| {
                function.assembler.copy_word(pointer, arguments.start(stream))
            });
            function.assemble(&self.row_start(), carried);
            if tile.lengths.iter().any(|&length| length >= group) {
                function.assembler.copy_word(groups, arguments.counts[0]);
                function.unless_zero(groups, |function| {
                    function.repeat(groups, |function| {
                        function.assemble(&self.group(group), carried);
                        for (stream, (&pointer, &stride)) in moving() {
                            for offset in tile.prefetched(stream, group) {
                                function.assembler.prefetch(self.address(stream, offset));
                            }
                            function.assembler.add_constant(pointer, stride * group as i32);
                        }
                    })
                });
            }
            for (length, flag) in arguments.ends.into_iter().filter(|&(length, _)| length > 0) {
                function
                    .unless_zero(flag, |function| function.assemble(&self.group(length), carried));
            }
            let mut row_end = Block::new(self.graph.machine);
            self.totals.finish(&mut row_end, |port| self.address(port.stream, port.offset));
            function.assemble(&row_end, carried);
            for stream in 0..self.pointers.len() {
                function.assembler.add_word(arguments.start(stream), arguments.row_stride(stream));
            }
        });
    }

    fn address(&self, stream: usize, offset: i32) -> Address {
        Address { base: Base::Word(self.pointers[stream]), offset }
    }

    fn vector(&self, number: usize, used: usize) -> Vector {
        let instance = Instance::new(&self.graph, Lanes { all: self.lanes, used });
        Vector { number, instance, fields: vec![None; self.fields.len()] }
    }

    /// Computes what is the same along a row, and clears its totals.
    fn row_start(&self) -> Block {
        let (mut block, mut vectors) =
            (Block::new(self.graph.machine), [self.vector(0, self.lanes)]);
        self.expand(&mut block, &self.hoisted.before, &mut vectors, &mut []);
        for (&id, &address) in self.hoisted.kept.iter().zip(&self.kept) {
            let value = vectors[0].instance.value(&mut block, &self.graph, id);
            block.transfer(
                Transfer::Store { size: self.graph.machine.vector_bytes(), at: 0 },
                address,
                &[value],
            );
        }
        self.totals.clear(&mut block);
        block
    }

    /// The next so many indices of a row.
    fn group(&self, length: usize) -> Block {
        let mut block = Block::new(self.graph.machine);
        let kept = Vec::from_iter(
            self.kept.iter().map(|&address| block.push(Action::Recall(address), &[])),
        );
        let mut totals = self.totals.start(&mut block);
        let vector = |number: usize| {
            let mut vector = self.vector(number, self.lanes.min(length - number * self.lanes));
            self.hoisted
                .kept
                .iter()
                .zip(&kept)
                .for_each(|(&id, &value)| vector.instance.set(id, value));
            vector
        };
        let mut vectors: SmallVec<[_; 8]> = (0..length.div_ceil(self.lanes)).map(vector).collect();
        for together in vectors.chunks_mut(self.interleaved) {
            self.expand(&mut block, &self.hoisted.within, together, &mut totals);
        }
        self.totals.keep(&mut block, &totals);
        block
    }

    fn expand(
        &self,
        block: &mut Block,
        nodes: &[Id],
        vectors: &mut [Vector],
        totals: &mut [Option<Value>],
    ) {
        let address = |stream, offset| self.address(stream, offset);
        for &id in nodes {
            for Vector { number, instance, fields } in &mut *vectors {
                let (lanes, index) = (instance.lanes, *number * self.lanes);
                instance.expand(block, &self.graph, id, |block, external, operands| {
                    match self.externals[external] {
                        External::Read(field) => {
                            Some(self.fields.load(block, field, (index, lanes), fields, address))
                        }
                        External::Write(field) => {
                            fields[field] = Some(operands[0]);
                            self.fields.store(block, field, (index, lanes), fields, address);
                            None
                        }
                        External::Total(part) => {
                            Some(self.totals.get(block, totals, part, *number))
                        }
                        External::Update(part) => {
                            self.totals.update(
                                block,
                                totals,
                                (part, *number),
                                lanes,
                                [operands[0], operands[1]],
                            );
                            None
                        }
                    }
                });
            }
        }
    }
}

impl TileKernel {
    pub(crate) fn code_bytes(&self) -> usize {
        self.function.code_bytes()
    }

    /// Runs `rows` rows of `length` indices. `streams` gives each stream's start, and its stride from row to row.
    ///
    /// # Safety
    ///
    /// The length must be one that the kernel was generated for, and `rows` not 0. Each port must have an element at
    /// every index. What is written must be no one else's, and overlap what is read only as its [`Destination`] says.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        length: usize,
        rows: usize,
        streams: impl Iterator<Item = (*mut u8, isize)>,
    ) {
        let arguments = &self.arguments;
        let set = |words: &mut Words<'_>| {
            words.set(arguments.counts[0], length >> arguments.group_shift);
            words.set(arguments.counts[1], rows);
            for (end, flag) in arguments.ends {
                words.set(flag, usize::from(length & ((1 << arguments.group_shift) - 1) == end));
            }
            for (stream, (start, row_stride)) in streams.enumerate() {
                words.set(arguments.start(stream), start.expose_provenance());
                words.set(arguments.row_stride(stream), row_stride as usize);
            }
        };
        // SAFETY: these are all the words that the code reads, and the caller answers for the memory. A kernel is
        // generated only for a machine that the processor has.
        unsafe { self.function.call(set, |_| ()) }
    }
}
