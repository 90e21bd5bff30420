//! Machine code for loops, generated in microseconds with no external compiler.
//!
//! A formula becomes code in four stages:
//!
//! 1. Its functions are called on [symbols](symbol), which records a [graph](graph) of operations on lanes.
//! 2. A loop [expands](expansion) the graph a few times over into a [block](block) of instructions on vectors,
//!    between its loads and stores.
//! 3. The block's values get [registers](registers).
//! 4. An [assembler](assembler) encodes each instruction for AVX2, AVX-512 or NEON.
//!
//! Only the last stage knows a processor. Generated code gives the bits that the precompiled loops give, so nothing
//! but speed depends on whether a loop has any.

mod assembler;
mod block;
mod conversions;
mod elements;
mod expansion;
mod fallback;
mod frame;
mod function;
mod graph;
mod memory;
mod neon;
mod pages;
mod registers;
mod scalar_loop;
mod symbol;
mod tile;
mod x86;

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use self::assembler::Machine;
pub(crate) use self::scalar_loop::{Ending, ScalarLoop};
pub(crate) use self::symbol::{Recorded, Symbolic, Trace, Traced, trace};
pub(crate) use self::tile::{Destination, Port, ROW_BYTES, Sink, TileKernel, TileLoop};
use crate::CpuTarget;

/// Generating a loop takes about as long as it saves on so many indices.
const WORTHWHILE_INDICES: usize = 1 << 17;
/// Starting a precompiled loop takes as long as so many indices do.
const START_INDICES: usize = 128;

/// When a loop gets machine code of its own. Its results have the same bits either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MachineCode {
    /// When it is prepared, if one call repays that. Otherwise once it has run often enough.
    #[default]
    WhenWorthwhile,
    /// When it is prepared, however small it is.
    Always,
    /// Never: no executable memory is asked for.
    Never,
}

/// Code that is generated once a loop has had enough work.
#[derive(Debug)]
pub(crate) struct Deferred<T> {
    machine: Option<Machine>,
    /// `None` if generating failed, as it does where the system refuses executable memory.
    code: OnceLock<Option<Box<T>>>,
    indices: AtomicUsize,
}

impl<T> Deferred<T> {
    pub(crate) fn new(target: CpuTarget) -> Self {
        let indices =
            if target.machine_code == MachineCode::Always { WORTHWHILE_INDICES } else { 0 };
        Self { machine: target.machine(), code: OnceLock::new(), indices: indices.into() }
    }

    /// Generates the code now, if so many runs over so many indices repay that.
    pub(crate) fn expect(
        &self,
        runs: usize,
        indices: usize,
        generate: impl FnOnce(Machine) -> Option<T>,
    ) {
        let expected = runs.saturating_mul(indices.saturating_add(START_INDICES));
        if expected.saturating_add(self.indices.load(Relaxed)) >= WORTHWHILE_INDICES {
            self.generated(generate);
        }
    }

    /// The code for a run over so many indices, if the runs so far have earned it.
    #[inline]
    pub(crate) fn get(
        &self,
        indices: usize,
        generate: impl FnOnce(Machine) -> Option<T>,
    ) -> Option<&T> {
        if let Some(code) = self.code.get() {
            return code.as_deref();
        }
        // Threads may lose each other's counts, which only delays the code.
        let total =
            self.indices.load(Relaxed).saturating_add(indices).saturating_add(START_INDICES);
        self.indices.store(total, Relaxed);
        if total < WORTHWHILE_INDICES { None } else { self.generated(generate) }
    }

    /// The code, if it has been generated.
    pub(crate) fn peek(&self) -> Option<&T> {
        self.code.get()?.as_deref()
    }

    #[cold]
    fn generated(&self, generate: impl FnOnce(Machine) -> Option<T>) -> Option<&T> {
        self.code.get_or_init(|| self.machine.and_then(generate).map(Box::new)).as_deref()
    }
}

#[cfg(test)]
mod tests;
