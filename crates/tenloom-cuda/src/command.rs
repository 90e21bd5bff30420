//! What a step becomes: the commands that a run gives to its device.

use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_ops::linalg::Defect;

use crate::driver::Routine;
use crate::module::Module;

/// So many bytes after the start of a schedule's buffer. The number after the last buffer's stands for the workspace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub buffer: usize,
    pub offset: usize,
}

pub(crate) enum Command {
    Kernel(Kernel),
    /// Calls a routine `count` times. After each, an operand moves on by so many bytes.
    Call {
        name: &'static str,
        routine: Routine,
        operands: Vec<(Address, usize)>,
        count: usize,
    },
    /// Reads an `i64`, and fails if that is the number of a matrix in a batch of this shape.
    Require {
        first_failure: Address,
        op: Arc<Op>,
        batch: Vec<usize>,
        defect: Defect,
    },
    /// Reads an `i64`, and runs the body that many times.
    Repeat {
        count: Address,
        body: Vec<Command>,
    },
}

pub(crate) struct Kernel {
    /// For explanations.
    pub name: String,
    /// The number of its [`Module`] among those of the schedule.
    pub module: usize,
    pub blocks: u32,
    pub parameter: Vec<u8>,
    /// The positions in the parameter where a run puts addresses.
    pub pointers: Vec<(usize, Address)>,
}

/// The commands of a whole schedule.
pub(crate) struct Commands {
    pub of_steps: Vec<Vec<Command>>,
    pub modules: Vec<Module>,
    /// The steps run in order, so they share the memory that each takes for itself.
    pub workspace_bytes: usize,
}

impl Command {
    /// The names of the kernels and the routines that it may start.
    pub(crate) fn names(&self) -> Vec<String> {
        match self {
            Self::Kernel(kernel) => vec![kernel.name.clone()],
            Self::Call { name, .. } => vec![(*name).into()],
            Self::Require { .. } => Vec::new(),
            Self::Repeat { body, .. } => body.iter().flat_map(Self::names).collect(),
        }
    }
}
