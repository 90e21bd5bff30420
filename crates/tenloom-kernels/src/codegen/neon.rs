//! NEON: the instructions for each operation of the abstract machine, and their bits as Arm's manual gives them.

use super::assembler::{
    Address, Assembler, Base, Condition, Half, Op, REGISTER_WORDS, Register, Shape, Shift,
    Signedness, Transfer, Width, Word,
};
use super::frame;
use crate::simd::math::value::Rounding;

/// General registers. The words have `x2` to `x13`.
const FRAME: u8 = 0;
const CONSTANTS: u8 = 1;
const FIRST_WORD: u8 = 2;
const SCRATCH: [u8; 2] = [16, 17];
const LINK: u8 = 30;
const STACK: u8 = 31;
const ZERO: u8 = 31;
/// The vector register that no value has.
const SPARE: Register = 31;

const LOAD_WORD: u32 = 0xf940_0000;
const STORE_WORD: u32 = 0xf900_0000;
const ADD_WORDS: u32 = 0x8b00_0000;
const ADD_IMMEDIATE: u32 = 0x9100_0000;
const SUB_IMMEDIATE: u32 = 0xd100_0000;
const MOVE_WORD: u32 = 0xaa00_0000;
const MOVE_IMMEDIATE: u32 = 0xd280_0000;
const LANE_TO_WORD: u32 = 0x9e66_0000;
/// Of two general registers or two doubles, with the stack pointer moved by 16 bytes.
const PUSH_WORDS: u32 = 0xa9bf_0000;
const POP_WORDS: u32 = 0xa8c1_0000;
const PUSH_DOUBLES: u32 = 0x6dbf_0000;
const POP_DOUBLES: u32 = 0x6cc1_0000;
const IF_ZERO: u32 = 0xb400_0000;
const IF_NOT_ZERO: u32 = 0xb500_0000;
const RET: u32 = 0xd65f_03c0;
/// Set in a load, and clear in the store of the same kind.
const LOADS: u32 = 1 << 22;
const NARROW_TO_HALVES: u32 = 0x0e61_2800;
const NARROW_TO_SINGLES: u32 = 0x0ea1_2800;

#[derive(Default)]
pub(super) struct Neon {
    code: Vec<u32>,
}

impl Neon {
    fn emit(&mut self, opcode: u32, result: u8, first: u8, second: u8) {
        self.code
            .push(opcode | u32::from(second) << 16 | u32::from(first) << 5 | u32::from(result));
    }

    fn pair(&mut self, opcode: u32, first: u8, second: u8) {
        self.emit(opcode | u32::from(second) << 10, first, STACK, 0);
    }

    fn frame_word(&mut self, opcode: u32, register: u8, address: Address) {
        self.emit(opcode | (address.offset as u32 / 8) << 10, register, FRAME, 0);
    }

    /// The word's register, or else `scratch` with its value.
    fn word(&mut self, word: Word, scratch: u8) -> u8 {
        if word.0 < REGISTER_WORDS {
            return FIRST_WORD + word.0 as u8;
        }
        self.frame_word(LOAD_WORD, scratch, word.address());
        scratch
    }

    /// Lets `change` work on a register with the word's value, and gives that register.
    fn update(&mut self, word: Word, change: impl FnOnce(&mut Self, u8)) -> u8 {
        let register = self.word(word, SCRATCH[0]);
        change(self, register);
        if register == SCRATCH[0] {
            self.frame_word(STORE_WORD, register, word.address());
        }
        register
    }

    /// It may use the second scratch register, which `from` must not be.
    fn add_immediate(&mut self, to: u8, from: u8, value: i32) {
        let size = value.unsigned_abs();
        if size < 1 << 12 {
            return self.emit(
                if value < 0 { SUB_IMMEDIATE } else { ADD_IMMEDIATE } | size << 10,
                to,
                from,
                0,
            );
        }
        self.emit(MOVE_IMMEDIATE | (size & 0xffff) << 5, SCRATCH[1], 0, 0);
        if size >> 16 != 0 {
            self.emit(0xf2a0_0000 | (size >> 16) << 5, SCRATCH[1], 0, 0);
        }
        self.emit(if value < 0 { 0xcb00_0000 } else { ADD_WORDS }, to, from, SCRATCH[1]);
    }

    fn base(&mut self, base: Base) -> u8 {
        match base {
            Base::Word(word) => self.word(word, SCRATCH[0]),
            Base::Frame => FRAME,
            Base::Constants => CONSTANTS,
        }
    }

    /// A register that holds the whole address.
    fn pointer(&mut self, address: Address) -> u8 {
        let base = self.base(address.base);
        if address.offset == 0 {
            return base;
        }
        self.add_immediate(SCRATCH[0], base, address.offset);
        SCRATCH[0]
    }

    /// `ldr` or `str` of the first bytes of a vector.
    fn move_start(&mut self, direction: u32, size: usize, register: Register, address: Address) {
        let opcode =
            direction | if size == 16 { 0x3d80_0000 } else { 0x3d00_0000 | size.ilog2() << 30 };
        let (steps, is_aligned) = (address.offset / size as i32, address.offset % size as i32 == 0);
        let (base, steps) = match is_aligned && (0..1 << 12).contains(&steps) {
            true => (self.base(address.base), steps as u32),
            false => (self.pointer(address), 0),
        };
        self.emit(opcode | steps << 10, register, base, 0);
    }

    /// `ld1` or `st1` of one lane.
    fn move_lane(
        &mut self,
        direction: u32,
        [size, at]: [usize; 2],
        register: Register,
        address: Address,
    ) {
        let opcode =
            0x0d00_0000 | direction | [0x0000, 0x4000, 0x8000, 0x8400][size.ilog2() as usize];
        let pointer = self.pointer(address);
        self.emit(opcode | (at as u32 >> 3) << 30 | (at as u32 & 7) << 10, register, pointer, 0);
    }

    /// An instruction that overwrites its first operand.
    fn overwriting(&mut self, opcode: u32, result: Register, [first, x, y]: [Register; 3]) {
        let is_safe = result == first || result != x && result != y;
        let working = if is_safe { result } else { SPARE };
        self.copy(working, first);
        self.emit(opcode, working, x, y);
        self.copy(result, working);
    }
}

impl Assembler for Neon {
    fn apply(
        &mut self,
        op: Op,
        Shape { width, .. }: Shape,
        result: Register,
        operands: &[Register],
    ) {
        let (mut x, mut y) = (operands[0], operands.get(1).copied().unwrap_or(0));
        let double = u32::from(width == Width::Double) << 22;
        let lanes = 1 << 23 | double;
        let all = [x, y, operands[operands.len() - 1]];
        let extend =
            |signedness| if signedness == Signedness::Signed { 0x0f00_a400 } else { 0x2f00_a400 };
        let opcode = match op {
            Op::Add => 0x4e20_d400 | double,
            Op::Sub => 0x4ea0_d400 | double,
            Op::Mul => 0x6e20_dc00 | double,
            Op::Div => 0x6e20_fc00 | double,
            Op::Sqrt => 0x6ea1_f800 | double,
            Op::AddProduct => return self.overwriting(0x4e20_cc00 | double, result, all),
            Op::SubProduct => return self.overwriting(0x4ea0_cc00 | double, result, all),
            Op::Round(Rounding::TiesToEven) => 0x4e21_8800 | double,
            Op::Round(Rounding::Down) => 0x4e21_9800 | double,
            Op::Round(Rounding::Up) => 0x4ea1_8800 | double,
            Op::Round(Rounding::TowardsZero) => 0x4ea1_9800 | double,
            Op::IsEqual => 0x4e20_e400 | double,
            Op::IsLess => return self.emit(0x6ea0_e400 | double, result, y, x),
            Op::IsLessEqual => return self.emit(0x6e20_e400 | double, result, y, x),

            Op::IntAdd => 0x4e20_8400 | lanes,
            Op::IntSub => 0x6e20_8400 | lanes,
            Op::IntMul => 0x4e20_9c00 | lanes,
            Op::IntMulLow => {
                self.emit(NARROW_TO_SINGLES, SPARE, x, 0);
                self.emit(NARROW_TO_SINGLES, result, y, 0);
                (x, y) = (SPARE, result);
                0x2ea0_c000
            }
            Op::IntIsEqual => 0x6e20_8c00 | lanes,
            Op::IntIsGreater => 0x4e20_3400 | lanes,
            Op::And => 0x4e20_1c00,
            Op::AndNot => return self.emit(0x4e60_1c00, result, y, x),
            Op::Or => 0x4ea0_1c00,
            Op::Xor => 0x6e20_1c00,
            Op::ShiftBy(Shift::Left, by) => 0x4f00_5400 | (width.bits() + u32::from(by)) << 16,
            Op::ShiftBy(Shift::Logical, by) => {
                0x6f00_0400 | (2 * width.bits() - u32::from(by)) << 16
            }
            Op::ShiftBy(Shift::Arithmetic, by) => {
                0x4f00_0400 | (2 * width.bits() - u32::from(by)) << 16
            }
            Op::Shift(shift) => {
                // A shift to the right is one to the left by a negative amount.
                if shift != Shift::Left {
                    self.emit(0x6e20_b800 | lanes, SPARE, y, 0);
                    y = SPARE;
                }
                lanes | if shift == Shift::Arithmetic { 0x4e20_4400 } else { 0x6e20_4400 }
            }
            // `bif`, `bit` and `bsl` each overwrite another of the operands.
            Op::Select if result == all[1] => return self.emit(0x6ee0_1c00, result, all[2], x),
            Op::Select if result == all[2] => return self.emit(0x6ea0_1c00, result, all[1], x),
            Op::Select => return self.overwriting(0x6e60_1c00, result, all),

            Op::ToDouble => 0x0e61_7800,
            Op::ToSingle => 0x0e61_6800,
            Op::ToHalf => 0x0e21_6800,
            Op::FromHalf => 0x0e21_7800,
            Op::ToFloat => {
                if width == Width::Double {
                    self.emit(extend(Signedness::Signed) | 32 << 16, result, x, 0);
                    x = result;
                }
                0x4e21_d800 | double
            }
            Op::ToInt if width == Width::Single => 0x4ea1_b800,
            Op::ToInt => {
                self.emit(0x4ea1_b800 | double, result, x, 0);
                x = result;
                NARROW_TO_SINGLES
            }
            Op::Extend(1, signedness) => {
                self.emit(extend(signedness) | 8 << 16, result, x, 0);
                x = result;
                extend(signedness) | 16 << 16
            }
            Op::Extend(size, signedness) => extend(signedness) | (8 * u32::from(size)) << 16,

            Op::Shuffle => 0x4e00_0000,
            Op::Zip(Half::Low) => 0x4e00_3800 | lanes,
            Op::Zip(Half::High) => 0x4e00_7800 | lanes,
            Op::Unzip(Half::Low) => 0x4e00_1800 | lanes,
            Op::Unzip(Half::High) => 0x4e00_5800 | lanes,
            Op::Lesser | Op::Greater | Op::Truncate(_) | Op::UpperHalf | Op::Concatenate => {
                unreachable!("{op:?} is not asked of NEON")
            }
        };
        self.emit(opcode, result, x, y);
    }

    fn copy(&mut self, to: Register, from: Register) {
        if to != from {
            self.emit(0x4ea0_1c00, to, from, from);
        }
    }

    fn transfer(&mut self, transfer: Transfer, register: Register, address: Address) {
        match transfer {
            Transfer::Load(size) | Transfer::Broadcast(size @ 16) => {
                self.move_start(LOADS, size, register, address)
            }
            Transfer::Broadcast(size) => {
                let pointer = self.pointer(address);
                self.emit(0x4d40_c000 | size.ilog2() << 10, register, pointer, 0);
            }
            Transfer::Insert { size, at, source } => {
                self.copy(register, source);
                self.move_lane(LOADS, [size, at], register, address);
            }
            Transfer::Store { size, at: 0 } => self.move_start(0, size, register, address),
            Transfer::Store { size, at } => self.move_lane(0, [size, at], register, address),
        }
    }

    fn prefetch(&mut self, address: Address) {
        const TO_SECOND_LEVEL: u8 = 2;
        let pointer = self.pointer(address);
        self.emit(0xf980_0000, TO_SECOND_LEVEL, pointer, 0);
    }

    fn copy_word(&mut self, to: Word, from: Word) {
        let from = self.word(from, SCRATCH[1]);
        self.update(to, |neon, to| neon.emit(MOVE_WORD, to, ZERO, from));
    }

    fn set_word(&mut self, word: Word, value: u16) {
        self.update(word, |neon, to| neon.emit(MOVE_IMMEDIATE | u32::from(value) << 5, to, 0, 0));
    }

    fn add_word(&mut self, to: Word, from: Word) {
        let from = self.word(from, SCRATCH[1]);
        self.update(to, |neon, to| neon.emit(ADD_WORDS, to, to, from));
    }

    fn add_constant(&mut self, word: Word, value: i32) {
        self.update(word, |neon, to| neon.add_immediate(to, to, value));
    }

    fn add_lane(&mut self, word: Word, from: Register) {
        self.emit(LANE_TO_WORD, SCRATCH[1], from, 0);
        self.update(word, |neon, to| neon.emit(ADD_WORDS, to, to, SCRATCH[1]));
    }

    fn jump(&mut self, condition: Condition) -> usize {
        let (opcode, register) = match condition {
            Condition::Always => (IF_ZERO, ZERO),
            Condition::IsZero(word) => (IF_ZERO, self.word(word, SCRATCH[0])),
            Condition::CountsOn(word) => {
                (IF_NOT_ZERO, self.update(word, |neon, to| neon.add_immediate(to, to, -1)))
            }
            Condition::AllSet(mask, bytes) => {
                // Each byte of the mask becomes 4 bits, which are inverted. A shift drops those that do not count.
                let (word, unused) = (SCRATCH[0], 64 - 4 * bytes as u32);
                self.emit(NARROW_TO_HALVES, SPARE, mask, 0);
                self.emit(LANE_TO_WORD, word, SPARE, 0);
                self.emit(0xaa20_0000, word, ZERO, word);
                self.emit(MOVE_WORD | unused << 10, word, ZERO, word);
                (IF_ZERO, word)
            }
        };
        self.emit(opcode, register, 0, 0);
        self.position() - 4
    }

    /// A function must keep the low halves of `v8` to `v15`.
    fn enter(&mut self) {
        self.pair(PUSH_WORDS, LINK - 1, LINK);
        (4..8).for_each(|pair| self.pair(PUSH_DOUBLES, 2 * pair, 2 * pair + 1));
        self.frame_word(LOAD_WORD, CONSTANTS, frame::CONSTANTS);
    }

    fn leave(&mut self) {
        (4..8).rev().for_each(|pair| self.pair(POP_DOUBLES, 2 * pair, 2 * pair + 1));
        self.pair(POP_WORDS, LINK - 1, LINK);
        self.code.push(RET);
    }

    fn call_subroutine(&mut self, number: u16) {
        self.emit(MOVE_IMMEDIATE | u32::from(number) << 5, SCRATCH[1], 0, 0);
        self.code.push(0x9400_0000 | (self.code.len() as u32).wrapping_neg() & 0x03ff_ffff);
    }

    fn call_fallback(&mut self) {
        let pairs = 0..(FIRST_WORD + REGISTER_WORDS as u8) / 2;
        self.pair(PUSH_WORDS, LINK - 1, LINK);
        pairs.clone().for_each(|pair| self.pair(PUSH_WORDS, 2 * pair, 2 * pair + 1));
        self.emit(MOVE_WORD, 1, ZERO, SCRATCH[1]);
        self.frame_word(LOAD_WORD, SCRATCH[0], frame::FALLBACK);
        self.emit(0xd63f_0000, 0, SCRATCH[0], 0);
        pairs.rev().for_each(|pair| self.pair(POP_WORDS, 2 * pair, 2 * pair + 1));
        self.pair(POP_WORDS, LINK - 1, LINK);
    }

    fn end_subroutine(&mut self) {
        self.code.push(RET);
    }

    fn position(&self) -> usize {
        4 * self.code.len()
    }

    fn aim(&mut self, jump: usize, target: usize) {
        self.code[jump / 4] |= ((target.wrapping_sub(jump) / 4) as u32 & 0x7ffff) << 5;
    }

    fn finish(self: Box<Self>) -> Vec<u8> {
        self.code.iter().flat_map(|instruction| instruction.to_le_bytes()).collect()
    }
}
