//! AVX2 and AVX-512: the instructions for each operation of the abstract machine.
//!
//! The two sets share their opcodes, and differ in the prefix and in that AVX-512 compares into a mask register.

mod encoding;

use self::encoding::Prefix::{F3, None as NP, P66};
use self::encoding::{Opcode, Operand, op0f, op0f3a, op0f38};
use super::assembler::{
    Address, Assembler, Base, Condition, Half, Machine, Op, REGISTER_WORDS, Register, Shape, Shift,
    Signedness, Transfer, Width, Word,
};
use super::frame;
use crate::simd::math::value::Rounding;

const RAX: u8 = 0;
const RSI: u8 = 6;
const RDI: u8 = 7;
/// `rbx` and `rbp`.
const FRAME: u8 = 3;
const CONSTANTS: u8 = 5;
/// By the System V convention, which is used on Windows too, a call may change the first 8.
const WORDS: [u8; REGISTER_WORDS] = [1, 2, RSI, RDI, 8, 9, 10, 11, 12, 13, 14, 15];
const CALLEE_SAVED: [u8; 6] = [FRAME, CONSTANTS, 12, 13, 14, 15];
/// The one mask register that is used.
const K1: u8 = 1;

const LOAD: u8 = 0x8b;
const STORE: u8 = 0x89;
const ADD: u8 = 0x01;
const VZEROUPPER: [u8; 3] = [0xc5, 0xf8, 0x77];
const RET: u8 = 0xc3;

pub(super) struct X86 {
    code: Vec<u8>,
    machine: Machine,
}

impl X86 {
    pub(super) fn new(machine: Machine) -> Self {
        Self { code: Vec::with_capacity(4096), machine }
    }

    fn is_evex(&self) -> bool {
        self.machine == Machine::Avx512
    }

    fn word(word: Word) -> Operand {
        let in_frame = || Operand::Memory(FRAME, word.address().offset);
        WORDS.get(word.0).map_or_else(in_frame, |&register| Operand::Register(register))
    }

    /// The word's register, or else `rax` with its value.
    fn word_in_register(&mut self, word: Word) -> u8 {
        WORDS.get(word.0).copied().unwrap_or_else(|| {
            self.general(LOAD, RAX, Self::word(word));
            RAX
        })
    }

    fn memory(&mut self, Address { base, offset }: Address) -> Operand {
        let base = match base {
            Base::Word(word) => self.word_in_register(word),
            Base::Frame => FRAME,
            Base::Constants => CONSTANTS,
        };
        Operand::Memory(base, offset)
    }

    fn compare(&mut self, opcode: Opcode, shape: Shape, [result, x, y]: [Register; 3]) {
        if self.is_evex() {
            self.vector(opcode, shape.bytes, K1, x, y.into());
            let mask_to_vector = op0f38(F3, 0x38).sized(shape.width);
            self.vector(mask_to_vector, shape.bytes, result, 0, K1.into());
        } else {
            self.vector(opcode, shape.bytes, result, x, y.into());
        }
    }

    /// `first` is the opcode of the form that overwrites a factor. That of the one for the addend is 16 more.
    fn multiply_add(
        &mut self,
        first: u8,
        shape: Shape,
        result: Register,
        [z, x, y]: [Register; 3],
    ) {
        let form = |byte| op0f38(P66, byte).always_sized(shape.width);
        if result != z && (result == x || result == y) {
            return self.vector(form(first), shape.bytes, result, x ^ y ^ result, z.into());
        }
        self.copy(result, z);
        self.vector(form(first + 0x10), shape.bytes, result, x, y.into());
    }

    fn select(&mut self, bytes: usize, result: Register, [mask, yes, no]: [Register; 3]) {
        if !self.is_evex() {
            return self.vector(op0f3a(P66, 0x4a).with(mask << 4), bytes, result, no, yes.into());
        }
        // `vpternlogd` overwrites its first operand, and takes the truth table for their order.
        let (table, second, third) = match result {
            _ if result == yes => (0xe2, mask, no),
            _ if result == no => (0xb8, mask, yes),
            _ => {
                self.copy(result, mask);
                (0xca, yes, no)
            }
        };
        self.vector(op0f3a(P66, 0x25).with(table), bytes, result, second, third.into());
    }

    /// Leaves the zero flag set if so many bytes of a mask are.
    fn test_mask(&mut self, mask: Register, bytes: usize) {
        if self.is_evex() {
            self.vector(op0f38(F3, 0x39), bytes.max(16).next_power_of_two(), K1, 0, mask.into());
            self.vex(op0f(NP, 0x93), 16, RAX, 0, K1.into());
        } else {
            self.vector(op0f(NP, 0x50), bytes.max(16).next_power_of_two(), RAX, 0, mask.into());
        }
        // `not eax`, and `test eax` with a bit for each 4 bytes.
        self.code.extend([0xf7, 0xd0, 0xa9]);
        self.code.extend(((1_u32 << (bytes / 4)) - 1).to_le_bytes());
    }
}

impl Assembler for X86 {
    fn apply(&mut self, op: Op, shape: Shape, result: Register, operands: &[Register]) {
        let (Shape { width, bytes }, x, y) = (shape, operands[0], operands[operands.len() - 1]);
        let by_width = |single, double| if width == Width::Single { single } else { double };
        let float = |byte| op0f(if width == Width::Single { NP } else { P66 }, byte).sized(width);
        let integer = |single, double| op0f(P66, by_width(single, double)).sized(width);
        let all = || [x, operands[1], y];
        let opcode = match op {
            Op::Add => float(0x58),
            Op::Sub => float(0x5c),
            Op::Mul => float(0x59),
            Op::Div => float(0x5e),
            Op::Sqrt => float(0x51),
            Op::AddProduct => return self.multiply_add(0xa8, shape, result, all()),
            Op::SubProduct => return self.multiply_add(0xac, shape, result, all()),
            Op::Lesser => float(0x5d),
            Op::Greater => float(0x5f),
            Op::Round(rounding) => {
                op0f3a(P66, by_width(0x08, 0x09)).sized(width).with(match rounding {
                    Rounding::TiesToEven => 8,
                    Rounding::Down => 9,
                    Rounding::Up => 10,
                    Rounding::TowardsZero => 11,
                })
            }
            Op::IsEqual => return self.compare(float(0xc2).with(0x00), shape, [result, x, y]),
            Op::IsLess => return self.compare(float(0xc2).with(0x11), shape, [result, x, y]),
            Op::IsLessEqual => return self.compare(float(0xc2).with(0x12), shape, [result, x, y]),

            Op::IntAdd => integer(0xfe, 0xd4),
            Op::IntSub => integer(0xfa, 0xfb),
            Op::IntMul => op0f38(P66, 0x40).sized(width),
            Op::IntMulLow => integer(0xf4, 0xf4),
            Op::IntIsEqual | Op::IntIsGreater => {
                let [single, double] =
                    if op == Op::IntIsEqual { [0x76, 0x29] } else { [0x66, 0x37] };
                let opcode =
                    if width == Width::Single { op0f(P66, single) } else { op0f38(P66, double) };
                return self.compare(opcode.sized(width), shape, [result, x, y]);
            }
            Op::And => op0f(P66, 0xdb),
            Op::AndNot => op0f(P66, 0xdf),
            Op::Or => op0f(P66, 0xeb),
            Op::Xor => op0f(P66, 0xef),
            Op::ShiftBy(shift, amount) => {
                let (opcode, extension) = match shift {
                    Shift::Left => (integer(0x72, 0x73), 6),
                    Shift::Logical => (integer(0x72, 0x73), 2),
                    Shift::Arithmetic => (integer(0x72, 0x72), 4),
                };
                return self.vector(opcode.with(amount), bytes, extension, result, x.into());
            }
            Op::Shift(Shift::Left) => op0f38(P66, 0x47).always_sized(width),
            Op::Shift(Shift::Logical) => op0f38(P66, 0x45).always_sized(width),
            Op::Shift(Shift::Arithmetic) => op0f38(P66, 0x46).always_sized(width),
            Op::Select => return self.select(bytes, result, all()),

            Op::ToDouble => op0f(NP, 0x5a),
            Op::ToSingle => float(0x5a),
            Op::ToHalf => {
                return self.vector(op0f3a(P66, 0x1d).with(0), bytes, x, 0, result.into());
            }
            Op::FromHalf => op0f38(P66, 0x13),
            Op::ToFloat if width == Width::Single => op0f(NP, 0x5b),
            Op::ToFloat => op0f(F3, 0xe6),
            Op::ToInt if width == Width::Single => op0f(F3, 0x5b),
            Op::ToInt => float(0xe6),
            Op::Extend(size, Signedness::Signed) => op0f38(P66, 0x21 + (size & 6)),
            Op::Extend(size, Signedness::Unsigned) => op0f38(P66, 0x31 + (size & 6)),
            Op::Truncate(size) => {
                return self.vector(op0f38(F3, 0x31 + (size & 6)), bytes, x, 0, result.into());
            }

            Op::Shuffle => op0f38(P66, 0x00),
            Op::Unzip(Half::Low) if width == Width::Single => float(0xc6).with(0b10_00_10_00),
            Op::Unzip(Half::High) if width == Width::Single => float(0xc6).with(0b11_01_11_01),
            Op::Zip(Half::Low) | Op::Unzip(Half::Low) => float(0x14),
            Op::Zip(Half::High) | Op::Unzip(Half::High) => float(0x15),
            Op::UpperHalf => {
                let opcode = op0f3a(P66, if bytes == 64 { 0x3b } else { 0x39 });
                return self.vector(opcode.with(1), bytes, x, 0, result.into());
            }
            Op::Concatenate => op0f3a(P66, if bytes == 64 { 0x3a } else { 0x38 }).with(1),
        };
        self.vector(opcode, bytes, result, if operands.len() == 1 { 0 } else { x }, y.into());
    }

    fn copy(&mut self, to: Register, from: Register) {
        if to != from {
            self.vector(op0f(NP, 0x28), self.machine.vector_bytes(), to, 0, from.into());
        }
    }

    fn transfer(&mut self, transfer: Transfer, register: Register, address: Address) {
        let whole = self.machine.vector_bytes();
        let (opcode, bytes, source) = match transfer {
            Transfer::Load(4) => (op0f(P66, 0x6e), 16, 0),
            Transfer::Load(8) => (op0f(F3, 0x7e).sized(Width::Double), 16, 0),
            Transfer::Load(bytes) => (op0f(NP, 0x10), bytes, 0),
            Transfer::Broadcast(size) => {
                let byte = [0x78, 0x79, 0x58, 0x59, 0x5a][size.ilog2() as usize];
                let width = if size == 8 { Width::Double } else { Width::Single };
                (op0f38(P66, byte).sized(width), whole, 0)
            }
            Transfer::Insert { size, at, source } => {
                let opcode = match size {
                    1 => op0f3a(P66, 0x20),
                    2 => op0f(P66, 0xc4),
                    _ => op0f3a(P66, 0x22).always_sized(Width::of(size)),
                };
                (opcode.with((at / size) as u8), 16, source)
            }
            Transfer::Store { size: 4, at: 0 } => (op0f(P66, 0x7e), 16, 0),
            Transfer::Store { size: 8, at: 0 } => (op0f(P66, 0xd6).sized(Width::Double), 16, 0),
            Transfer::Store { size: bytes @ 16.., .. } => (op0f(NP, 0x11), bytes, 0),
            Transfer::Store { size, at } => {
                let opcode = op0f3a(P66, 0x14 + size.ilog2().min(2) as u8);
                (opcode.always_sized(Width::of(size)).with((at / size) as u8), 16, 0)
            }
        };
        let memory = self.memory(address);
        self.vector(opcode, bytes, register, source, memory);
    }

    fn prefetch(&mut self, address: Address) {
        let memory = self.memory(address);
        self.prefetcht1(memory);
    }

    fn copy_word(&mut self, to: Word, from: Word) {
        if let Operand::Register(to) = Self::word(to) {
            return self.general(LOAD, to, Self::word(from));
        }
        let from = self.word_in_register(from);
        self.general(STORE, from, Self::word(to));
    }

    fn set_word(&mut self, word: Word, value: u16) {
        self.general(0xc7, 0, Self::word(word));
        self.code.extend(i32::from(value).to_le_bytes());
    }

    fn add_word(&mut self, to: Word, from: Word) {
        let from = self.word_in_register(from);
        self.general(ADD, from, Self::word(to));
    }

    fn add_constant(&mut self, word: Word, value: i32) {
        self.general(0x81, 0, Self::word(word));
        self.code.extend(value.to_le_bytes());
    }

    fn add_lane(&mut self, word: Word, from: Register) {
        self.vector(op0f(P66, 0x7e).always_sized(Width::Double), 16, from, 0, RAX.into());
        self.general(ADD, RAX, Self::word(word));
    }

    fn jump(&mut self, condition: Condition) -> usize {
        const IF_ZERO: &[u8] = &[0x0f, 0x84];
        let opcode = match condition {
            Condition::Always => &[0xe9][..],
            Condition::IsZero(word) => {
                self.general(0x83, 7, Self::word(word));
                self.code.push(0);
                IF_ZERO
            }
            Condition::CountsOn(word) => {
                self.general(0xff, 1, Self::word(word));
                &[0x0f, 0x85]
            }
            Condition::AllSet(mask, bytes) => {
                self.test_mask(mask, bytes);
                IF_ZERO
            }
        };
        self.code.extend(opcode.iter().chain(&[0; 4]));
        self.code.len()
    }

    fn enter(&mut self) {
        CALLEE_SAVED.iter().for_each(|&register| self.push(register));
        self.general(LOAD, FRAME, RDI.into());
        self.general(LOAD, CONSTANTS, Operand::Memory(FRAME, frame::CONSTANTS.offset));
    }

    fn leave(&mut self) {
        self.code.extend(VZEROUPPER);
        CALLEE_SAVED.iter().rev().for_each(|&register| self.pop(register));
        self.code.push(RET);
    }

    fn call_subroutine(&mut self, number: u16) {
        // `mov eax`, and `call`.
        self.code.push(0xb8);
        self.code.extend(u32::from(number).to_le_bytes());
        self.code.extend([0xe8, 0, 0, 0, 0]);
        self.aim(self.code.len(), 0);
    }

    /// Two return addresses and 14 registers leave the stack aligned.
    fn call_fallback(&mut self) {
        self.code.extend(VZEROUPPER);
        WORDS[..8].iter().for_each(|&register| self.push(register));
        self.general(LOAD, RDI, FRAME.into());
        self.general(LOAD, RSI, RAX.into());
        self.general(0xff, 2, Operand::Memory(FRAME, frame::FALLBACK.offset));
        WORDS[..8].iter().rev().for_each(|&register| self.pop(register));
    }

    fn end_subroutine(&mut self) {
        self.code.push(RET);
    }

    fn position(&self) -> usize {
        self.code.len()
    }

    /// A jump is known by the position of its end, from which its distance counts.
    fn aim(&mut self, jump: usize, target: usize) {
        self.code[jump - 4..jump].copy_from_slice(&(target as i32 - jump as i32).to_le_bytes());
    }

    fn finish(self: Box<Self>) -> Vec<u8> {
        self.code
    }
}
