//! Computing a formula at a very few indices, where setting up tiles would take most of the time.
//!
//! Each term has a register, and the indices take their turns. Loops over scalars spend their time here.

use std::mem::MaybeUninit;

use tenloom_tensor::DType;

use crate::footprint::footprint;
use crate::formula::Source;
use crate::loops::{MAX_INPUTS, Run};
use crate::pass::Stream;
use crate::walk::by_size;
use crate::{Formula, Function};

const MOST_INDICES: usize = 4;
const REGISTERS: usize = 512;

/// It fits any built-in dtype.
type Register = [u64; 2];

#[derive(Clone, Debug)]
pub(crate) struct Pointwise {
    /// The first registers' values.
    constants: Vec<Register>,
    loads: Vec<Transfer>,
    instructions: Vec<Instruction>,
    stores: Vec<Transfer>,
    indices: usize,
}

#[derive(Clone, Debug)]
struct Transfer {
    register: u16,
    size: usize,
    /// In bytes, from the stream's first element to that of each index.
    offsets: [isize; MOST_INDICES],
}

#[derive(Clone, Copy, Debug)]
struct Instruction {
    action: Action,
    inputs: [u16; MAX_INPUTS],
    output: u16,
    /// It does what `action` does, at the cost of a call.
    run: Run,
}

/// The commonest functions of `f64` are done in line.
#[derive(Clone, Copy, Debug)]
enum Action {
    Add,
    Sub,
    Mul,
    AbsorbingMul,
    LeftAbsorbingMul,
    Div,
    Neg,
    Call,
}

impl Action {
    fn of(function: Option<Function>, dtype: DType) -> Self {
        let known = [
            (Function::ADD, Self::Add),
            (Function::SUB, Self::Sub),
            (Function::MUL, Self::Mul),
            (Function::ABSORBING_MUL, Self::AbsorbingMul),
            (Function::LEFT_ABSORBING_MUL, Self::LeftAbsorbingMul),
            (Function::DIV, Self::Div),
            (Function::NEG, Self::Neg),
        ];
        let found =
            known.into_iter().find(|entry| dtype == DType::F64 && Some(entry.0) == function);
        found.map_or(Self::Call, |entry| entry.1)
    }
}

impl Pointwise {
    /// As for a pass. Gives `None` for a formula that folds or is too long, and for too many indices.
    pub(crate) fn new(formula: &Formula, shape: &[usize], streams: &[Stream]) -> Option<Self> {
        let indices = shape.iter().product();
        if indices > MOST_INDICES
            || formula.nodes.len() > REGISTERS
            || formula.outputs.iter().any(|output| output.fold.is_some())
        {
            return None;
        }
        let transfer = |register, stream: &Stream| {
            let offset = |mut index: usize| {
                let step = |(&extent, stride): (&usize, &isize)| {
                    let position = index % extent;
                    index /= extent;
                    position as isize * stride
                };
                shape.iter().zip(&stream.strides).map(step).sum()
            };
            Transfer { register, size: stream.size, offsets: std::array::from_fn(offset) }
        };
        let (mut constants, mut loads, mut instructions) = (Vec::new(), Vec::new(), Vec::new());
        // Constants count up from the first register, and other terms down from the last.
        let mut registers = Vec::<u16>::with_capacity(formula.nodes.len());
        for node in &formula.nodes {
            let mut output = (formula.nodes.len() - 1 - loads.len() - instructions.len()) as u16;
            match node.source {
                Source::Constant(bytes) => {
                    output = constants.len() as u16;
                    constants.push(bytes);
                }
                Source::Input(stream) => loads.push(transfer(output, &streams[stream])),
                Source::Apply { function, body, operands } => instructions.push(Instruction {
                    action: Action::of(function, node.dtype),
                    inputs: operands.map(|term| registers[term.0]),
                    output,
                    run: body.run,
                }),
            }
            registers.push(output);
        }
        let outputs = formula.outputs.iter().zip(&streams[loads.len()..]);
        let stores =
            outputs.map(|(output, stream)| transfer(registers[output.term.0], stream)).collect();
        Some(Self { constants, loads, instructions, stores, indices })
    }

    /// # Safety
    ///
    /// `firsts` must give the first element of each stream, as for a pass.
    #[inline]
    pub(crate) unsafe fn run(&self, firsts: impl Iterator<Item = *mut u8> + Clone) {
        let mut file = MaybeUninit::<[Register; REGISTERS]>::uninit();
        let file = file.as_mut_ptr().cast::<Register>();
        let at = |register: u16| file.wrapping_add(register.into()).cast::<u8>();
        // SAFETY: every term has a register of its own, which is written before it is read and with the
        // dtype that it is read with. The offsets are those of the streams' elements.
        unsafe {
            file.copy_from_nonoverlapping(self.constants.as_ptr(), self.constants.len());
            for index in 0..self.indices {
                let mut firsts = firsts.clone();
                for (load, first) in self.loads.iter().zip(&mut firsts) {
                    move_element(first.offset(load.offsets[index]), at(load.register), load.size);
                }
                for &Instruction { action, inputs: [a, b, c], output, run } in &self.instructions {
                    let (x, y) = (|| at(a).cast::<f64>().read(), || at(b).cast::<f64>().read());
                    at(output).cast::<f64>().write(match action {
                        Action::Add => x() + y(),
                        Action::Sub => x() - y(),
                        Action::Mul => x() * y(),
                        Action::AbsorbingMul if x() == 0.0 || y() == 0.0 => 0.0,
                        Action::LeftAbsorbingMul if x() == 0.0 => 0.0,
                        Action::AbsorbingMul | Action::LeftAbsorbingMul => x() * y(),
                        Action::Div => x() / y(),
                        Action::Neg => -x(),
                        Action::Call => {
                            run([at(a), at(b), at(c)], at(output), 1);
                            continue;
                        }
                    });
                }
                for (store, first) in self.stores.iter().zip(firsts) {
                    move_element(
                        at(store.register),
                        first.offset(store.offsets[index]),
                        store.size,
                    );
                }
            }
        }
    }
}

/// # Safety
///
/// Both must lead to `size` bytes.
#[inline(always)]
pub(crate) unsafe fn move_element(from: *const u8, to: *mut u8, size: usize) {
    // SAFETY: passed on to the caller.
    unsafe {
        match size {
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            _ => {
                by_size!(size, Bytes => to.cast::<Bytes>().write(from.cast::<Bytes>().read()), _ => from.copy_to(to, size))
            }
        }
    }
}

footprint!(Pointwise { ; constants, loads, instructions, stores });
