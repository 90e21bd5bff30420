//! The abstract machine that each instruction set implements.
//!
//! It has vector registers, and *words* for addresses and counts. The first words are general registers, and the
//! others lie in the [frame](super::frame).

use super::neon::Neon;
use super::x86::X86;
use crate::InstructionSet;
use crate::simd::isa::{converts_halves, has_all_of_avx512};
use crate::simd::math::value::Rounding;

/// An instruction set that code can be generated for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Machine {
    Avx2,
    Avx512,
    Neon,
}

impl Machine {
    /// The best that this processor has, up to `set`.
    pub(crate) fn of(set: InstructionSet) -> Option<Self> {
        match set {
            InstructionSet::Avx512 | InstructionSet::Avx2 if !converts_halves() => None,
            InstructionSet::Avx512 if has_all_of_avx512() => Some(Self::Avx512),
            InstructionSet::Avx512 | InstructionSet::Avx2 => Some(Self::Avx2),
            InstructionSet::Neon if cfg!(all(unix, target_endian = "little")) => Some(Self::Neon),
            _ => None,
        }
    }

    pub(super) fn vector_bytes(self) -> usize {
        match self {
            Self::Avx2 => 32,
            Self::Avx512 => 64,
            Self::Neon => 16,
        }
    }

    /// The vector registers that values can have. NEON's assembler keeps one for itself.
    pub(super) fn registers(self) -> usize {
        match self {
            Self::Avx2 => 16,
            Self::Avx512 => 32,
            Self::Neon => 31,
        }
    }

    pub(super) fn assembler(self) -> Box<dyn Assembler> {
        match self {
            Self::Avx2 | Self::Avx512 => Box::new(X86::new(self)),
            Self::Neon => Box::new(Neon::default()),
        }
    }
}

/// The size of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Width {
    Single = 4,
    Double = 8,
}

impl Width {
    /// The lanes that hold numbers of so many bytes.
    pub(super) fn of(size: usize) -> Self {
        if size < 8 { Self::Single } else { Self::Double }
    }

    pub(super) fn bytes(self) -> usize {
        self as usize
    }

    pub(super) fn bits(self) -> u32 {
        8 * self as u32
    }
}

/// The widest lanes of an operation's operands and result, and the bytes that those fill: 16, 32 or 64.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub width: Width,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shift {
    Left,
    Logical,
    Arithmetic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Signedness {
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Half {
    Low,
    High,
}

/// An operation on vectors. A comparison gives a *mask*, whose lanes have all bits set or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    /// `z + x·y` and `z - x·y` of `[z, x, y]`, rounded once.
    AddProduct,
    SubProduct,
    /// The first operand if it is less, or greater, and otherwise the second. Not on NEON.
    Lesser,
    Greater,
    Round(Rounding),
    IsEqual,
    IsLess,
    IsLessEqual,

    IntAdd,
    IntSub,
    /// On lanes of 64 bits, only AVX-512 has it.
    IntMul,
    /// The products of the low 32 bits of lanes of 64.
    IntMulLow,
    IntIsEqual,
    /// Of signed integers.
    IntIsGreater,
    And,
    /// `!x & y`.
    AndNot,
    Or,
    Xor,
    /// By at least 1 and less than a lane. AVX2 has no arithmetic shift of 64 bits.
    ShiftBy(Shift, u8),
    /// By the second operand. On NEON, that must not exceed a lane's bits.
    Shift(Shift),
    /// Of `[mask, if_true, if_false]`.
    Select,

    ToDouble,
    ToSingle,
    /// Between `f32` and `f16`, which lie side by side in half as many bytes.
    ToHalf,
    FromHalf,
    /// From `i32`.
    ToFloat,
    /// To `i32`, by truncating a float that is in its range.
    ToInt,
    /// From integers of so many bytes: 1 or 2 to lanes of 32 bits, or 4 to lanes of 64.
    Extend(u8, Signedness),
    /// The inverse, which keeps the low bytes. Only AVX-512 has it.
    Truncate(u8),

    /// Within each 16 bytes, the bytes that the second operand numbers. A negative number gives 0.
    Shuffle,
    /// Within each 16 bytes, the lanes of one half of each operand, alternately.
    Zip(Half),
    /// Within each 16 bytes, the even lanes or the odd ones of the first operand, and then those of the second.
    Unzip(Half),
    /// The upper half of the bytes. Not on NEON.
    UpperHalf,
    /// A vector of two halves. Not on NEON.
    Concatenate,
}

/// The number of a vector register.
pub(super) type Register = u8;

/// The number of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word(pub usize);

/// So many words are in registers, and have no value on entry.
pub(super) const REGISTER_WORDS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    Word(Word),
    Frame,
    Constants,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub base: Base,
    pub offset: i32,
}

impl Address {
    /// Whoever makes an address sees to it that all offsets from it fit.
    pub(super) fn plus(self, bytes: isize) -> Self {
        Self { offset: self.offset + bytes as i32, ..self }
    }
}

/// A way to move so many bytes, a power of two, between a register and memory.
#[derive(Clone, Copy, Debug)]
pub(super) enum Transfer {
    /// Loads 4 bytes or more, and clears the rest of the register.
    Load(usize),
    /// Fills a whole register with copies of up to 16 bytes.
    Broadcast(usize),
    /// Replaces up to 8 bytes within the first 16 of the source register. The position is a multiple of the size.
    Insert { size: usize, at: usize, source: Register },
    /// Stores from a position as for [`Self::Insert`], or any size from the start.
    Store { size: usize, at: usize },
}

/// When a jump is taken.
#[derive(Clone, Copy, Debug)]
pub(super) enum Condition {
    Always,
    IsZero(Word),
    /// Takes 1 from the word, and jumps unless that leaves 0.
    CountsOn(Word),
    /// So many bytes of a mask, a multiple of 4, are all set.
    AllSet(Register, usize),
}

/// Each method but the last few appends instructions.
pub(super) trait Assembler {
    /// The result may have the register of any operand.
    fn apply(&mut self, op: Op, shape: Shape, result: Register, operands: &[Register]);
    fn copy(&mut self, to: Register, from: Register);
    fn transfer(&mut self, transfer: Transfer, register: Register, address: Address);
    /// Asks for a line to be brought to the second-level cache. The address need not be valid.
    fn prefetch(&mut self, address: Address);

    fn copy_word(&mut self, to: Word, from: Word);
    fn set_word(&mut self, word: Word, value: u16);
    fn add_word(&mut self, to: Word, from: Word);
    fn add_constant(&mut self, word: Word, value: i32);
    /// Adds the first 64 bits of a vector.
    fn add_lane(&mut self, word: Word, from: Register);

    /// Gives the jump's position, for [`Self::aim`].
    fn jump(&mut self, condition: Condition) -> usize;
    /// Starts a function that takes the address of a frame.
    fn enter(&mut self);
    fn leave(&mut self);
    /// Calls the subroutine at position 0, with a number for it to pass on.
    fn call_subroutine(&mut self, number: u16);
    /// Calls the frame's fallback with the frame and that number, and keeps the words. It may change any vector.
    fn call_fallback(&mut self);
    fn end_subroutine(&mut self);

    /// The position of the next instruction.
    fn position(&self) -> usize;
    fn aim(&mut self, jump: usize, target: usize);
    fn finish(self: Box<Self>) -> Vec<u8>;
}
