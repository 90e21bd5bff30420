//! Computing a formula at a very few indices, where setting up tiles would take most of the time.
//!
//! Each value has a register, and the indices take their turns. Loops over scalars spend their time here.

use std::mem::MaybeUninit;

use tenloom_ops::{BinaryOp, Op, UnaryOp};
use tenloom_schedule::BufferView;
use tenloom_tensor::DType;

use super::program::{Computation, Program};
use crate::simd::loops::{MAX_INPUTS, Run, bytes_of};
use crate::strides::by_size;

const MOST_INDICES: usize = 4;
const REGISTERS: usize = 512;

/// It fits any built-in dtype.
type Register = [u64; 2];

#[derive(Clone, Debug)]
pub(crate) struct Pointwise {
    /// The first registers' values.
    constants: Vec<Register>,
    loads: Vec<Transfer>,
    instructions: Vec<ScalarInstruction>,
    stores: Vec<Transfer>,
    indices: usize,
}

#[derive(Clone, Debug)]
struct Transfer {
    register: u16,
    size: usize,
    /// In bytes, from the operand's first element to that of each index.
    offsets: [isize; MOST_INDICES],
}

#[derive(Clone, Copy, Debug)]
struct ScalarInstruction {
    action: ScalarOp,
    inputs: [u16; MAX_INPUTS],
    output: u16,
    /// It does what `action` does, at the cost of a call.
    run: Run,
}

/// The commonest functions of `f64` are done in line.
#[derive(Clone, Copy, Debug)]
enum ScalarOp {
    Add,
    Sub,
    Mul,
    AbsorbingMul,
    LeftAbsorbingMul,
    Div,
    Neg,
    Call,
}

impl ScalarOp {
    fn of(op: &Op, dtype: DType) -> Self {
        match op {
            _ if dtype != DType::F64 => Self::Call,
            Op::Binary(BinaryOp::Add) => Self::Add,
            Op::Binary(BinaryOp::Sub) => Self::Sub,
            Op::Binary(BinaryOp::Mul) => Self::Mul,
            Op::Binary(BinaryOp::AbsorbingMul) => Self::AbsorbingMul,
            Op::Binary(BinaryOp::LeftAbsorbingMul) => Self::LeftAbsorbingMul,
            Op::Binary(BinaryOp::Div) => Self::Div,
            Op::Unary(UnaryOp::Neg) => Self::Neg,
            _ => Self::Call,
        }
    }
}

impl Pointwise {
    /// As [`FusedLoop::new`](super::FusedLoop::new). Gives `None` for a formula that reduces or is too long, and for too many indices.
    pub(crate) fn new(
        program: &Program,
        inputs: &[BufferView],
        outputs: &[BufferView],
    ) -> Option<Self> {
        let indices = outputs[0].layout.len();
        let reduces = program.outputs.iter().any(|output| output.reduction.is_some());
        if indices > MOST_INDICES || program.nodes.len() > REGISTERS || reduces {
            return None;
        }
        let transfer = |register, view: &BufferView| {
            let (mut offsets, size) = ([0; MOST_INDICES], view.dtype.size());
            for (offset, position) in offsets.iter_mut().zip(view.layout.offsets()) {
                *offset = (position as isize - view.layout.offset() as isize) * size as isize;
            }
            Transfer { register, size, offsets }
        };
        let (mut constants, mut loads, mut instructions) = (Vec::new(), Vec::new(), Vec::new());
        // Constants count up from the first register, and other values down from the last.
        let mut registers = Vec::<u16>::with_capacity(program.nodes.len());
        for node in &program.nodes {
            let mut output = (program.nodes.len() - 1 - loads.len() - instructions.len()) as u16;
            match node.definition {
                Computation::Constant(value) => {
                    output = constants.len() as u16;
                    constants.push(bytes_of(value, node.dtype));
                }
                Computation::Input(operand) => loads.push(transfer(output, &inputs[operand])),
                Computation::Apply { ref op, body, operands } => {
                    let action = ScalarOp::of(op, node.dtype);
                    let inputs = operands.map(|term| registers[term.0]);
                    instructions.push(ScalarInstruction { action, inputs, output, run: body.run });
                }
            }
            registers.push(output);
        }
        let outputs = program.outputs.iter().zip(outputs);
        let stores =
            outputs.map(|(output, view)| transfer(registers[output.node.0], view)).collect();
        Some(Self { constants, loads, instructions, stores, indices })
    }

    /// # Safety
    ///
    /// `firsts` must give the first element of each operand, which must be bound.
    #[inline]
    pub(crate) unsafe fn run(&self, firsts: impl Iterator<Item = *mut u8> + Clone) {
        let mut file = MaybeUninit::<[Register; REGISTERS]>::uninit();
        let file = file.as_mut_ptr().cast::<Register>();
        let at = |register: u16| file.wrapping_add(register.into()).cast::<u8>();
        // SAFETY: every value has a register of its own, which is written before it is read and with the
        // dtype that it is read with. The offsets are those of the operands' elements.
        unsafe {
            file.copy_from_nonoverlapping(self.constants.as_ptr(), self.constants.len());
            for index in 0..self.indices {
                let mut firsts = firsts.clone();
                for (load, first) in self.loads.iter().zip(&mut firsts) {
                    move_element(first.offset(load.offsets[index]), at(load.register), load.size);
                }
                for instruction in &self.instructions {
                    let ScalarInstruction { action, inputs: [a, b, c], output, run } = *instruction;
                    let (x, y) = (|| at(a).cast::<f64>().read(), || at(b).cast::<f64>().read());
                    at(output).cast::<f64>().write(match action {
                        ScalarOp::Add => x() + y(),
                        ScalarOp::Sub => x() - y(),
                        ScalarOp::Mul => x() * y(),
                        ScalarOp::AbsorbingMul if x() == 0.0 || y() == 0.0 => 0.0,
                        ScalarOp::LeftAbsorbingMul if x() == 0.0 => 0.0,
                        ScalarOp::AbsorbingMul | ScalarOp::LeftAbsorbingMul => x() * y(),
                        ScalarOp::Div => x() / y(),
                        ScalarOp::Neg => -x(),
                        ScalarOp::Call => {
                            run([at(a), at(b), at(c)], at(output), 1);
                            continue;
                        }
                    });
                }
                for (store, first) in self.stores.iter().zip(firsts) {
                    let to = first.offset(store.offsets[index]);
                    move_element(at(store.register), to, store.size);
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
