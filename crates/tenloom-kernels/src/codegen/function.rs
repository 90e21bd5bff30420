//! A whole function of generated code: building it, and calling it.

use std::mem::MaybeUninit;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::assembler::{
    Address, Assembler, Base, Condition, Machine, REGISTER_WORDS, Register, Transfer, Word,
};
use super::fallback::{Site, fallback};
use super::frame::{self, Frame, SPILL_BYTES, Vector, WORDS};
use super::pages::Pages;

/// A longer function would not stay in any cache of instructions. NEON's jumps reach twice as far.
const MOST_CODE_BYTES: usize = 512 << 10;

/// What a function [ended](FunctionBuilder::exit_unless) with. It is the first word that is not a register.
pub(super) const STATUS: Word = Word(REGISTER_WORDS);

pub(super) struct FunctionBuilder {
    pub assembler: Box<dyn Assembler>,
    /// Vectors of the frame that no value is spilled to.
    pub idle_spills: Vec<Address>,
    machine: Machine,
    entry: usize,
    constants: Vec<[u8; 16]>,
    constant_numbers: FxHashMap<[u8; 16], usize>,
    sites: Vec<Site>,
    spill_bytes: usize,
    words: usize,
    exits: Vec<usize>,
}

impl FunctionBuilder {
    /// Starts a function. One that `has_fallbacks` is preceded by the subroutine that calls them.
    pub(super) fn new(machine: Machine, has_fallbacks: bool) -> Self {
        let (mut assembler, size) = (machine.assembler(), machine.vector_bytes());
        if has_fallbacks {
            let saved = |register: Register| {
                frame::REGISTERS.plus(isize::from(register) * size_of::<Vector>() as isize)
            };
            let registers = 0..machine.registers() as Register;
            registers
                .clone()
                .for_each(|it| assembler.transfer(Transfer::Store { size, at: 0 }, it, saved(it)));
            assembler.call_fallback();
            registers.for_each(|it| assembler.transfer(Transfer::Load(size), it, saved(it)));
            assembler.end_subroutine();
        }
        let entry = assembler.position();
        assembler.enter();
        let (idle_spills, constants, constant_numbers, sites, spill_bytes, exits) =
            Default::default();
        let words = STATUS.0 + 1;
        Self {
            assembler,
            idle_spills,
            machine,
            entry,
            constants,
            constant_numbers,
            sites,
            spill_bytes,
            words,
            exits,
        }
    }

    /// Reserves consecutive words of the frame, and gives the first.
    pub(super) fn reserve_words(&mut self, count: usize) -> Word {
        self.words += count;
        Word(self.words - count)
    }

    /// The word of this number if that is a register, and otherwise a new one.
    pub(super) fn register_word(&mut self, number: usize) -> Word {
        if number < REGISTER_WORDS { Word(number) } else { self.reserve_words(1) }
    }

    pub(super) fn reserve_vector(&mut self) -> Address {
        self.spill_bytes += self.machine.vector_bytes();
        frame::SPILLS.plus((self.spill_bytes - self.machine.vector_bytes()) as isize)
    }

    pub(super) fn constant(&mut self, bytes: [u8; 16]) -> Address {
        let number = *self.constant_numbers.entry(bytes).or_insert_with(|| {
            self.constants.push(bytes);
            self.constants.len() - 1
        });
        Address { base: Base::Constants, offset: 16 * number as i32 }
    }

    /// A function with more sites than this can number is too long to be finished.
    pub(super) fn add_site(&mut self, site: Site) -> u16 {
        self.sites.push(site);
        (self.sites.len() - 1) as u16
    }

    /// Makes a jump lead here.
    pub(super) fn land(&mut self, jump: usize) {
        self.assembler.aim(jump, self.assembler.position());
    }

    /// Repeats `body` as often as `counter` says, which must be once at least.
    pub(super) fn repeat(&mut self, counter: Word, body: impl FnOnce(&mut Self)) {
        let start = self.assembler.position();
        body(self);
        let jump = self.assembler.jump(Condition::CountsOn(counter));
        self.assembler.aim(jump, start);
    }

    pub(super) fn unless_zero(&mut self, word: Word, body: impl FnOnce(&mut Self)) {
        let skip = self.assembler.jump(Condition::IsZero(word));
        body(self);
        self.land(skip);
    }

    pub(super) fn exit_unless(&mut self, mask: Register, status: u16) {
        let skip = self.assembler.jump(Condition::AllSet(mask, 4));
        self.assembler.set_word(STATUS, status);
        self.exits.push(self.assembler.jump(Condition::Always));
        self.land(skip);
    }

    /// `None` if the function needs more than a frame has, or is too long.
    pub(super) fn finish(mut self) -> Option<Code> {
        std::mem::take(&mut self.exits).into_iter().for_each(|exit| self.land(exit));
        self.assembler.leave();
        let Self { entry, constants, sites, .. } = self;
        let bytes = self.assembler.finish();
        let fits = self.words <= WORDS
            && self.spill_bytes <= SPILL_BYTES
            && bytes.len() <= MOST_CODE_BYTES;
        fits.then_some(Code { bytes, entry, constants, sites })
    }
}

/// A function that is not executable yet.
pub(super) struct Code {
    pub bytes: Vec<u8>,
    entry: usize,
    constants: Vec<[u8; 16]>,
    sites: Vec<Site>,
}

impl Code {
    /// `None` if the system refuses executable memory.
    pub(super) fn map(self) -> Option<Function> {
        let Self { bytes, entry, constants, sites } = self;
        Some(Function {
            pages: Pages::of(&bytes)?,
            entry,
            constants: constants.into(),
            sites: sites.into(),
        })
    }
}

#[derive(Debug)]
pub(super) struct Function {
    pages: Arc<Pages>,
    entry: usize,
    constants: Box<[[u8; 16]]>,
    sites: Box<[Site]>,
}

/// The words of a frame. A word has no value until it is set, here or by the code.
pub(super) struct Words<'a>(&'a mut [MaybeUninit<usize>; WORDS]);

impl Words<'_> {
    #[inline(always)]
    pub(super) fn set(&mut self, word: Word, value: usize) {
        self.0[word.0].write(value);
    }

    pub(super) fn address(&self, word: Word) -> *const u8 {
        self.0[word.0..].as_ptr().cast()
    }

    /// # Safety
    ///
    /// The word must have a value.
    pub(super) unsafe fn get(&self, word: Word) -> usize {
        // SAFETY: passed on to the caller.
        unsafe { self.0[word.0].assume_init() }
    }
}

impl Function {
    pub(super) fn code_bytes(&self) -> usize {
        self.pages.len()
    }

    /// Calls the function on the words that `arguments` sets, and gives what `results` makes of those that it leaves.
    ///
    /// # Safety
    ///
    /// The processor must be the machine that the code is for. The words must be those that it was built to take.
    #[inline(always)]
    pub(super) unsafe fn call<T>(
        &self,
        arguments: impl FnOnce(&mut Words<'_>),
        results: impl FnOnce(&Words<'_>) -> T,
    ) -> T {
        #[cfg(target_arch = "x86_64")]
        type Entry = unsafe extern "sysv64" fn(*mut Frame);
        #[cfg(not(target_arch = "x86_64"))]
        type Entry = unsafe extern "C" fn(*mut Frame);

        let mut frame = MaybeUninit::<Frame>::uninit();
        let frame = frame.as_mut_ptr();
        // SAFETY: the code reads no part of the frame that has not been written, and keeps to its convention.
        unsafe {
            (&raw mut (*frame).constants).write(self.constants.as_ptr());
            (&raw mut (*frame).fallback).write(fallback);
            (&raw mut (*frame).sites).write(self.sites.as_ptr());
            let words = || Words(&mut *(&raw mut (*frame).words).cast());
            arguments(&mut words());
            std::mem::transmute::<*const u8, Entry>(self.pages.start().add(self.entry))(frame);
            results(&words())
        }
    }
}
