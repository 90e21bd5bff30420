//! The memory through which generated code gets its arguments, and in which it keeps what registers cannot.

use std::mem::offset_of;

use super::assembler::{Address, Base, Word};
use super::fallback::{Fallback, Site};

pub(super) const WORDS: usize = 512;
pub(super) const SPILL_BYTES: usize = 8 << 10;

/// The bytes of the largest vector.
pub(super) type Vector = [u8; 64];

#[repr(C, align(64))]
pub(super) struct Frame {
    /// The vector registers, during a call of the fallback.
    pub registers: [Vector; 32],
    pub spills: [u8; SPILL_BYTES],
    pub constants: *const [u8; 16],
    pub fallback: Fallback,
    pub sites: *const Site,
    pub words: [usize; WORDS],
}

pub(super) const CONSTANTS: Address = field(offset_of!(Frame, constants));
pub(super) const FALLBACK: Address = field(offset_of!(Frame, fallback));
pub(super) const REGISTERS: Address = field(offset_of!(Frame, registers));
pub(super) const SPILLS: Address = field(offset_of!(Frame, spills));

const fn field(offset: usize) -> Address {
    Address { base: Base::Frame, offset: offset as i32 }
}

impl Word {
    /// Where the word is, unless it has a register.
    pub(super) fn address(self) -> Address {
        field(offset_of!(Frame, words) + self.0 * size_of::<usize>())
    }
}
