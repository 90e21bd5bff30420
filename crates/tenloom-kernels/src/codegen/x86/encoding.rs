//! The bytes of x86-64 instructions, as chapter 2 of volume 2 of Intel's manual lays them out.

use super::X86;
use crate::codegen::assembler::Width;

/// The legacy prefix that belongs to an opcode.
#[derive(Clone, Copy)]
pub(super) enum Prefix {
    None,
    P66,
    F3,
}

/// A vector instruction, apart from its registers.
#[derive(Clone, Copy)]
pub(super) struct Opcode {
    prefix: Prefix,
    map: u8,
    byte: u8,
    /// The bit W, in a VEX prefix and in an EVEX prefix.
    w: [bool; 2],
    immediate: Option<u8>,
}

pub(super) fn op0f(prefix: Prefix, byte: u8) -> Opcode {
    Opcode { prefix, map: 1, byte, w: [false; 2], immediate: None }
}

pub(super) fn op0f38(prefix: Prefix, byte: u8) -> Opcode {
    Opcode { map: 2, ..op0f(prefix, byte) }
}

pub(super) fn op0f3a(prefix: Prefix, byte: u8) -> Opcode {
    Opcode { map: 3, ..op0f(prefix, byte) }
}

impl Opcode {
    /// For an instruction whose EVEX prefix gives the width of its lanes.
    pub(super) fn sized(self, width: Width) -> Self {
        Self { w: [false, width == Width::Double], ..self }
    }

    /// For one whose VEX prefix does so too.
    pub(super) fn always_sized(self, width: Width) -> Self {
        Self { w: [width == Width::Double; 2], ..self }
    }

    pub(super) fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }
}

/// The operand that the manual calls r/m.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(u8),
    /// A general register, and a displacement.
    Memory(u8, i32),
}

impl From<u8> for Operand {
    fn from(register: u8) -> Self {
        Self::Register(register)
    }
}

impl Operand {
    fn number(self) -> u8 {
        let (Self::Register(number) | Self::Memory(number, _)) = self;
        number
    }
}

/// Prefixes hold the high bits of a register's number inverted.
fn inverted(register: u8, bit: u8) -> u8 {
    !register >> bit & 1
}

impl X86 {
    /// An instruction on vectors of so many bytes. One that has no use for `source` takes 0.
    pub(super) fn vector(
        &mut self,
        opcode: Opcode,
        bytes: usize,
        register: u8,
        source: u8,
        last: Operand,
    ) {
        if !self.is_evex() {
            return self.vex(opcode, bytes, register, source, last);
        }
        let extensions = [(register, 3), (last.number(), 4), (last.number(), 3), (register, 4)];
        let extensions =
            extensions.iter().fold(0, |bits, &(number, bit)| bits << 1 | inverted(number, bit));
        self.code.extend([
            0x62,
            extensions << 4 | opcode.map,
            u8::from(opcode.w[1]) << 7 | (!source & 15) << 3 | 4 | opcode.prefix as u8,
            (bytes as u8 / 32) << 5 | inverted(source, 4) << 3,
            opcode.byte,
        ]);
        // EVEX scales a short displacement by a size that depends on the instruction.
        self.operands(register, last, 0..=0);
        self.code.extend(opcode.immediate);
    }

    pub(super) fn vex(
        &mut self,
        opcode: Opcode,
        bytes: usize,
        register: u8,
        source: u8,
        last: Operand,
    ) {
        let high = inverted(register, 3) << 7;
        let low = (!source & 15) << 3 | (bytes as u8 / 32) << 2 | opcode.prefix as u8;
        if opcode.map == 1 && !opcode.w[0] && last.number() < 8 {
            self.code.extend([0xc5, high | low]);
        } else {
            let first = high | 0x40 | inverted(last.number(), 3) << 5 | opcode.map;
            self.code.extend([0xc4, first, u8::from(opcode.w[0]) << 7 | low]);
        }
        self.code.push(opcode.byte);
        self.operands(register, last, -128..=127);
        self.code.extend(opcode.immediate);
    }

    /// An instruction on 64 bits of general registers. For some opcodes, `register` is a part of the opcode.
    pub(super) fn general(&mut self, opcode: u8, register: u8, last: Operand) {
        self.code.extend([0x48 | (register >> 3) << 2 | last.number() >> 3, opcode]);
        self.operands(register, last, -128..=127);
    }

    pub(super) fn prefetcht1(&mut self, memory: Operand) {
        self.code.extend((memory.number() >= 8).then_some(0x41).into_iter().chain([0x0f, 0x18]));
        self.operands(2, memory, -128..=127);
    }

    pub(super) fn push(&mut self, register: u8) {
        self.code.extend((register >= 8).then_some(0x41).into_iter().chain([0x50 | register & 7]));
    }

    pub(super) fn pop(&mut self, register: u8) {
        self.code.extend((register >= 8).then_some(0x41).into_iter().chain([0x58 | register & 7]));
    }

    /// The ModR/M byte, and what follows it. A displacement within `short` takes one byte.
    fn operands(&mut self, register: u8, last: Operand, short: std::ops::RangeInclusive<i32>) {
        let fields = (register & 7) << 3 | last.number() & 7;
        let Operand::Memory(base, displacement) = last else {
            return self.code.push(0xc0 | fields);
        };
        let is_short = short.contains(&displacement);
        self.code.push(if is_short { 0x40 } else { 0x80 } | fields);
        // As a base, `r12` takes a SIB byte.
        self.code.extend((base & 7 == 4).then_some(0x24));
        self.code.extend(&displacement.to_le_bytes()[..if is_short { 1 } else { 4 }]);
    }
}
