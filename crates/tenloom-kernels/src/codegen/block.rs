//! A run of instructions without branches, on values that have no registers yet.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assembler::{Address, Machine, Op, Register, Shape, Transfer, Width, Word};
use crate::simd::loops::Loop;

/// The result of the instruction with this number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Value(pub usize);

#[derive(Debug)]
pub(super) struct Instruction {
    pub action: Action,
    pub operands: SmallVec<[Value; 3]>,
}

#[derive(Debug)]
pub(super) enum Action {
    Apply(Op, Shape),
    /// The operand is what is stored, or what is inserted into.
    Transfer(Transfer, Address),
    /// These 16 bytes, repeated. Like the next, it is loaded whenever it is needed and has no register.
    Constant([u8; 16]),
    /// A whole vector that does not change in memory while the block runs.
    Recall(Address),
    Copy,
    /// The value that a register holds when the block starts. No other value gets that register, but the next.
    Carried(Register),
    /// Leaves the operand in such a register. These come last.
    Carry(Register),
    /// See [`Definition::Fallback`](super::graph::Definition::Fallback).
    Fallback(Box<FallbackCall>),
    /// Sets the first word to the second, plus the operand's first lane.
    Offset(Word, Word),
    /// Ends the function with this status, unless the operand's first lane is true.
    ExitUnless(u16),
}

#[derive(Debug)]
pub(super) struct FallbackCall {
    pub function: Loop,
    pub part: usize,
    /// Of each operand.
    pub widths: SmallVec<[Width; 6]>,
    pub lanes: usize,
}

#[derive(Debug)]
pub(super) struct Block {
    pub machine: Machine,
    pub instructions: Vec<Instruction>,
    constants: FxHashMap<[u8; 16], Value>,
}

impl Block {
    pub(super) fn new(machine: Machine) -> Self {
        Self { machine, instructions: Vec::new(), constants: FxHashMap::default() }
    }

    pub(super) fn push(&mut self, action: Action, operands: &[Value]) -> Value {
        self.instructions.push(Instruction { action, operands: SmallVec::from_slice(operands) });
        Value(self.instructions.len() - 1)
    }

    /// An operation whose widest lanes fill so many bytes.
    pub(super) fn apply(
        &mut self,
        op: Op,
        width: Width,
        bytes: usize,
        operands: &[Value],
    ) -> Value {
        self.push(Action::Apply(op, Shape { width, bytes: bytes.max(16) }), operands)
    }

    pub(super) fn transfer(
        &mut self,
        transfer: Transfer,
        address: Address,
        operands: &[Value],
    ) -> Value {
        self.push(Action::Transfer(transfer, address), operands)
    }

    pub(super) fn constant(&mut self, bytes: [u8; 16]) -> Value {
        self.constants.get(&bytes).copied().unwrap_or_else(|| {
            let value = self.push(Action::Constant(bytes), &[]);
            self.constants.insert(bytes, value);
            value
        })
    }

    /// The same bits in each lane.
    pub(super) fn splat(&mut self, width: Width, bits: u64) -> Value {
        self.constant(std::array::from_fn(|byte| bits.to_le_bytes()[byte % width.bytes()]))
    }

    /// A vector of so many bytes, of which the first `set` are all ones and the others zero.
    pub(super) fn mask(&mut self, bytes: usize, set: usize) -> Value {
        if bytes <= 16 || set == 0 || set >= bytes {
            return self.constant(std::array::from_fn(|byte| if byte < set { 0xff } else { 0 }));
        }
        let halves = [set, set.saturating_sub(bytes / 2)].map(|set| self.mask(bytes / 2, set));
        self.apply(Op::Concatenate, Width::Single, bytes, &halves)
    }

    /// Within each 16 bytes, byte `i` is the byte that `source(i)` gives, or zero.
    pub(super) fn shuffle(
        &mut self,
        value: Value,
        bytes: usize,
        source: impl Fn(usize) -> Option<usize>,
    ) -> Value {
        let numbers =
            self.constant(std::array::from_fn(|byte| source(byte).map_or(0x80, |from| from as u8)));
        self.apply(Op::Shuffle, Width::Single, bytes, &[value, numbers])
    }

    /// A vector that starts with the upper half of a value of so many bytes.
    pub(super) fn upper_half(&mut self, value: Value, bytes: usize) -> Value {
        if bytes > 16 {
            return self.apply(Op::UpperHalf, Width::Single, bytes, &[value]);
        }
        self.shuffle(value, bytes, |byte| Some(byte % (bytes / 2) + bytes / 2))
    }

    /// The low `size` bytes of each of some lanes, side by side.
    pub(super) fn truncate(
        &mut self,
        value: Value,
        width: Width,
        lanes: usize,
        size: usize,
    ) -> Value {
        let (bytes, Instruction { action, operands }) =
            (lanes * width.bytes(), &self.instructions[value.0]);
        if matches!(*action, Action::Apply(Op::Extend(from, _), shape) if usize::from(from) == size && shape.bytes >= bytes)
        {
            return operands[0];
        }
        if self.machine == Machine::Avx512 {
            return self.apply(Op::Truncate(size as u8), width, bytes, &[value]);
        }
        let kept = 16 / width.bytes() * size;
        let packed = self
            .shuffle(value, bytes, |byte| Some(byte % kept / size * width.bytes() + byte % size));
        if bytes <= 16 {
            return packed;
        }
        let upper = self.upper_half(packed, bytes);
        self.apply(Op::Zip(super::assembler::Half::Low), Width::of(kept), 16, &[packed, upper])
    }

    /// Leaves each value in its carried register.
    pub(super) fn carry(&mut self, values: &[(Register, Value)]) {
        // One that is in another of these registers is copied first, since that may be overwritten.
        let own = |&(register, value): &(Register, Value)| match self.instructions[value.0].action {
            Action::Carried(other) if other != register => self.push(Action::Copy, &[value]),
            _ => value,
        };
        let apart = Vec::from_iter(values.iter().map(own));
        for (&(register, _), value) in values.iter().zip(apart) {
            self.push(Action::Carry(register), &[value]);
        }
    }
}
