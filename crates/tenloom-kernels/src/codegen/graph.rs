//! A graph of operations on lanes, which knows nothing yet of vector lengths or memory.
//!
//! While a graph is being [recorded](Graph::record), it belongs to the thread, so that operators on symbols can add to it.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assembler::{Machine, Op, Shift, Signedness, Width};
use crate::simd::loops::Loop;

/// The position of a [`Node`] in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub definition: Definition,
    pub width: Width,
    pub operands: SmallVec<[Id; 4]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Definition {
    Constant(u64),
    Apply(Op),
    /// A load, a store or the like, whose number means something to whoever records the graph.
    External(usize),
    /// Of `[value, is_accurate, arguments...]`: the value, or where the mask is clear, that part of the result of the
    /// graph's precompiled loop with that number.
    Fallback {
        function: usize,
        part: usize,
    },
}

/// Each node comes after its operands. No two are equal.
#[derive(Debug)]
pub(super) struct Graph {
    pub machine: Machine,
    pub nodes: Vec<Node>,
    pub functions: Vec<Loop>,
    known: FxHashMap<Node, Id>,
}

thread_local! {
    static RECORDING: RefCell<Option<Graph>> = const { RefCell::new(None) };
}

fn with_graph<T>(work: impl FnOnce(&mut Graph) -> T) -> T {
    RECORDING.with_borrow_mut(|graph| {
        work(graph.as_mut().expect("symbols exist only during a recording"))
    })
}

impl Graph {
    /// The graph of what `trace` does with symbols. `None` if the thread is exiting.
    pub(super) fn record<T>(machine: Machine, trace: impl FnOnce() -> T) -> Option<(Self, T)> {
        let empty =
            Self { machine, nodes: Vec::new(), functions: Vec::new(), known: FxHashMap::default() };
        RECORDING.try_with(|graph| graph.replace(Some(empty))).ok()?;
        let result = trace();
        Some((RECORDING.take()?, result))
    }

    /// The nodes that some `roots` need, in order.
    pub(super) fn needed_by(&self, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let mut is_needed = vec![false; self.nodes.len()];
        roots.into_iter().for_each(|root| is_needed[root.index()] = true);
        for (number, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[number] {
                node.operands.iter().for_each(|operand| is_needed[operand.index()] = true);
            }
        }
        (0..self.nodes.len() as u32).map(Id).filter(|id| is_needed[id.index()]).collect()
    }

    pub(super) fn node(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }

    fn add(&mut self, definition: Definition, width: Width, operands: &[Id]) -> Id {
        let node = Node { definition, width, operands: SmallVec::from_slice(operands) };
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            Id(self.nodes.len() as u32 - 1)
        })
    }
}

fn machine() -> Machine {
    with_graph(|graph| graph.machine)
}

/// These add to the graph that is being recorded. They fold constants, and spell out what the machine lacks.
impl Id {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }

    pub(super) fn constant(width: Width, bits: u64) -> Self {
        let bits = bits & u64::MAX >> (64 - width.bits());
        with_graph(|graph| graph.add(Definition::Constant(bits), width, &[]))
    }

    pub(super) fn external(number: usize, width: Width, operands: &[Self]) -> Self {
        with_graph(|graph| graph.add(Definition::External(number), width, operands))
    }

    pub(super) fn apply(op: Op, width: Width, operands: &[Self]) -> Self {
        with_graph(|graph| graph.add(Definition::Apply(op), width, operands))
    }

    /// See [`Definition::Fallback`].
    pub(super) fn fallback(function: Loop, part: usize, operands: &[Self]) -> Self {
        with_graph(|graph| {
            graph.functions.push(function);
            let definition = Definition::Fallback { function: graph.functions.len() - 1, part };
            graph.add(definition, graph.node(operands[0]).width, operands)
        })
    }

    pub(super) fn width(self) -> Width {
        with_graph(|graph| graph.node(self).width)
    }

    /// The value of a constant, as a signed integer.
    pub(super) fn value(self) -> Option<i64> {
        with_graph(|graph| match *graph.node(self) {
            Node { definition: Definition::Constant(bits), width: Width::Single, .. } => {
                Some((bits as i32).into())
            }
            Node { definition: Definition::Constant(bits), .. } => Some(bits as i64),
            _ => None,
        })
    }

    /// A constant of this node's width.
    pub(super) fn like(self, value: i64) -> Self {
        Self::constant(self.width(), value as u64)
    }

    pub(super) fn sign_bit(self) -> Self {
        self.like(1 << (self.width().bits() - 1))
    }

    /// The operands, if the node applies this operation.
    fn operands_of(self, op: Op) -> Option<SmallVec<[Self; 4]>> {
        with_graph(|graph| {
            let node = graph.node(self);
            (node.definition == Definition::Apply(op)).then(|| node.operands.clone())
        })
    }

    /// What the node flips these bits of, if that is what it does.
    fn unflipped(self, bits: Self) -> Option<Self> {
        self.operands_of(Op::Xor).filter(|operands| operands[1] == bits).map(|operands| operands[0])
    }

    /// An operation on two operands, whose result has their width.
    pub(super) fn with(self, op: Op, other: Self) -> Self {
        let (width, ones) = (self.width(), self.like(-1));
        match (op, self.value(), other.value()) {
            (Op::And, Some(x), Some(y)) => self.like(x & y),
            (Op::Or, Some(x), Some(y)) => self.like(x | y),
            (Op::Xor, Some(x), Some(y)) => self.like(x ^ y),
            (Op::IntAdd, Some(x), Some(y)) => self.like(x.wrapping_add(y)),
            (Op::IntSub, Some(x), Some(y)) => self.like(x.wrapping_sub(y)),
            (Op::And | Op::Or | Op::Xor | Op::IntMul, Some(_), None) => other.with(op, self),
            (Op::And, _, Some(-1)) | (Op::Or | Op::Xor | Op::IntAdd | Op::IntSub, _, Some(0)) => {
                self
            }
            (Op::And | Op::IntMulLow, _, Some(0)) | (Op::Or, _, Some(-1)) => other,
            (Op::Xor, ..) if let Some(original) = self.unflipped(other) => original,
            (Op::And, ..) if let Some(x) = self.unflipped(ones) => {
                Self::apply(Op::AndNot, width, &[x, other])
            }
            (Op::And, ..) if let Some(y) = other.unflipped(ones) => {
                Self::apply(Op::AndNot, width, &[y, self])
            }
            (Op::IntMul, ..) if width == Width::Double && machine() != Machine::Avx512 => {
                let high = |x: Self| x.shift_by(Shift::Logical, 32);
                let cross = high(self)
                    .with(Op::IntMulLow, other)
                    .with(Op::IntAdd, self.with(Op::IntMulLow, high(other)));
                self.with(Op::IntMulLow, other).with(Op::IntAdd, cross.shift_by(Shift::Left, 32))
            }
            (Op::Lesser, ..) if machine() == Machine::Neon => {
                self.with(Op::IsLess, other).select(self, other)
            }
            (Op::Greater, ..) if machine() == Machine::Neon => {
                other.with(Op::IsLess, self).select(self, other)
            }
            _ => Self::apply(op, width, &[self, other]),
        }
    }

    pub(super) fn not(self) -> Self {
        self.with(Op::Xor, self.like(-1))
    }

    pub(super) fn mul_add(self, factor: Self, addend: Self) -> Self {
        let (op, x, y) = match [self, factor].map(|x| x.unflipped(x.sign_bit())) {
            [Some(x), _] => (Op::SubProduct, x, factor),
            [_, Some(y)] => (Op::SubProduct, self, y),
            _ => (Op::AddProduct, self, factor),
        };
        Self::apply(op, self.width(), &[addend, x, y])
    }

    /// Whether this integer is less than another.
    pub(super) fn is_less(self, other: Self, signedness: Signedness) -> Self {
        let bias = if signedness == Signedness::Signed { self.like(0) } else { self.sign_bit() };
        other.with(Op::Xor, bias).with(Op::IntIsGreater, self.with(Op::Xor, bias))
    }

    pub(super) fn shift_by(self, shift: Shift, amount: u32) -> Self {
        self.shift(shift, self.like(amount.into()))
    }

    pub(super) fn shift(self, shift: Shift, amount: Self) -> Self {
        let (width, bits) = (self.width(), i64::from(self.width().bits()));
        if shift == Shift::Arithmetic && width == Width::Double && machine() == Machine::Avx2 {
            let sign = self.is_less(self.like(0), Signedness::Signed);
            return self.with(Op::Xor, sign).shift(Shift::Logical, amount).with(Op::Xor, sign);
        }
        match (amount.value(), self.value()) {
            (Some(0), _) => self,
            (Some(32), Some(value)) if (shift, width) == (Shift::Logical, Width::Double) => {
                self.like((value as u64 >> 32) as i64)
            }
            (Some(by), _) if (0..bits).contains(&by) => {
                Self::apply(Op::ShiftBy(shift, by as u8), width, &[self])
            }
            _ if machine() == Machine::Neon => {
                let all = self.like(bits);
                let limited = amount.is_less(all, Signedness::Unsigned).select(amount, all);
                Self::apply(Op::Shift(shift), width, &[self, limited])
            }
            _ => Self::apply(Op::Shift(shift), width, &[self, amount]),
        }
    }

    /// This integer or mask in lanes of another width. A mask counts as signed.
    pub(super) fn resized(self, width: Width, signedness: Signedness) -> Self {
        let extended = |signedness| self.operands_of(Op::Extend(4, signedness));
        match (width, self.value()) {
            _ if width == self.width() => self,
            (_, Some(value)) if signedness == Signedness::Signed => {
                Self::constant(width, value as u64)
            }
            (Width::Double, _) => Self::apply(Op::Extend(4, signedness), width, &[self]),
            (Width::Single, _) => {
                match extended(Signedness::Signed).or_else(|| extended(Signedness::Unsigned)) {
                    Some(operands) => operands[0],
                    None => Self::apply(Op::Truncate(4), width, &[self]),
                }
            }
        }
    }

    /// Two masks in lanes of one width.
    pub(super) fn matched(self, other: Self) -> [Self; 2] {
        let width = if self.value().is_some() { other.width() } else { self.width() };
        [self, other].map(|mask| mask.resized(width, Signedness::Signed))
    }

    /// Chooses by this mask.
    pub(super) fn select(self, yes: Self, no: Self) -> Self {
        if let Some(inverse) = self.unflipped(self.like(-1)) {
            return inverse.select(no, yes);
        }
        let mask = self.resized(yes.width(), Signedness::Signed);
        match (mask.value(), yes.value(), no.value()) {
            (Some(0), ..) => no,
            (Some(_), ..) => yes,
            _ if yes == no => yes,
            (.., Some(0)) => mask.with(Op::And, yes),
            (_, Some(0), _) => mask.not().with(Op::And, no),
            _ => Self::apply(Op::Select, yes.width(), &[mask, yes, no]),
        }
    }
}
