//! Giving a block's values registers, and assembling it.
//!
//! When none is free, the value that is needed latest gives up its own. That is Belady's rule, which is the best for
//! code without branches.

use smallvec::SmallVec;

use super::assembler::{Address, Condition, Register, Transfer};
use super::block::{Action, Block, FallbackCall, Instruction, Value};
use super::fallback::Site;
use super::function::FunctionBuilder;

const NEVER: usize = usize::MAX;

#[derive(Clone, Copy, Default)]
struct State {
    register: Option<Register>,
    /// Where the value was spilled to.
    spill: Option<Address>,
    /// The carried register that it will end in.
    destination: Option<Register>,
    next_use: usize,
}

struct Allocator<'a> {
    function: &'a mut FunctionBuilder,
    block: &'a Block,
    states: Vec<State>,
    holders: Vec<Option<Value>>,
    /// The registers below this one are carried from block to block.
    first_free: usize,
}

impl FunctionBuilder {
    /// Appends a block's code. The first `carried` registers keep their values, unless the block carries new ones.
    pub(super) fn assemble(&mut self, block: &Block, carried: usize) {
        let mut states =
            vec![State { next_use: NEVER, ..State::default() }; block.instructions.len()];
        // For each operand of each instruction, last first, when its value is used next.
        let mut later_uses = Vec::new();
        for (number, Instruction { action, operands }) in
            block.instructions.iter().enumerate().rev()
        {
            later_uses.extend(operands.iter().rev().map(|operand| states[operand.0].next_use));
            operands.iter().for_each(|operand| states[operand.0].next_use = number);
            if let Action::Carry(register) = *action {
                states[operands[0].0].destination = Some(register);
            }
        }
        let mut holders = vec![None; block.machine.registers()];
        for (number, instruction) in block.instructions.iter().enumerate() {
            if let Action::Carried(register) = instruction.action {
                states[number].register = Some(register);
                holders[usize::from(register)] =
                    (states[number].next_use != NEVER).then_some(Value(number));
            }
        }
        let mut allocator =
            Allocator { function: self, block, states, holders, first_free: carried };
        for (number, instruction) in block.instructions.iter().enumerate() {
            let rest = later_uses.len() - instruction.operands.len();
            allocator.assemble(Value(number), instruction, later_uses.drain(rest..).rev());
        }
    }
}

impl Allocator<'_> {
    fn assemble(
        &mut self,
        value: Value,
        Instruction { action, operands }: &Instruction,
        later_uses: impl Iterator<Item = usize>,
    ) {
        let given: SmallVec<[_; 6]> =
            operands.iter().map(|&operand| self.fetch(operand, operands)).collect();
        operands
            .iter()
            .zip(later_uses)
            .for_each(|(operand, next)| self.states[operand.0].next_use = next);
        // Only the first operand of a fallback may share the result's register, which is written early.
        let early = if let Action::Fallback(_) = action { 1 } else { operands.len() };
        operands[..early].iter().for_each(|&operand| self.release(operand));
        let mut result = || self.place(value, operands, &given[..early]);
        match *action {
            Action::Constant(_) | Action::Recall(_) | Action::Carried(_) => {}
            Action::Apply(op, shape) => {
                let result = result();
                self.function.assembler.apply(op, shape, result, &given);
            }
            Action::Transfer(store @ Transfer::Store { .. }, address) => {
                self.function.assembler.transfer(store, given[0], address)
            }
            Action::Transfer(mut transfer, address) => {
                if let Transfer::Insert { source, .. } = &mut transfer {
                    *source = given[0];
                }
                let result = result();
                self.function.assembler.transfer(transfer, result, address);
            }
            Action::Copy => {
                let result = result();
                self.function.assembler.copy(result, given[0]);
            }
            Action::Carry(register) => self.function.assembler.copy(register, given[0]),
            Action::Fallback(ref call) => {
                let result = result();
                self.fall_back(call, result, &given);
            }
            Action::Offset(to, base) => {
                self.function.assembler.copy_word(to, base);
                self.function.assembler.add_lane(to, given[0]);
            }
            Action::ExitUnless(status) => self.function.exit_unless(given[0], status),
        }
        operands[early..].iter().chain([&value]).for_each(|&done| self.release(done));
    }

    fn fall_back(&mut self, call: &FallbackCall, result: Register, given: &[Register]) {
        let FallbackCall { function, part, ref widths, lanes } = *call;
        let arguments = given.iter().copied().zip(widths.iter().copied()).skip(2).collect();
        let number = self.function.add_site(Site {
            function,
            arguments,
            result: (result, widths[0]),
            part,
            lanes,
        });
        let assembler = &mut self.function.assembler;
        assembler.copy(result, given[0]);
        let skip = assembler.jump(Condition::AllSet(given[1], lanes * widths[1].bytes()));
        assembler.call_subroutine(number);
        self.function.land(skip);
    }

    /// The register of a value, which is loaded if it has none. The values in `busy` keep theirs.
    fn fetch(&mut self, value: Value, busy: &[Value]) -> Register {
        if let Some(register) = self.states[value.0].register {
            return register;
        }
        let register = self.vacant(busy);
        self.hold(value, register);
        let whole = self.block.machine.vector_bytes();
        let (transfer, address) = match self.block.instructions[value.0].action {
            Action::Constant(bytes) => (Transfer::Broadcast(16), self.function.constant(bytes)),
            Action::Recall(address) => (Transfer::Load(whole), address),
            _ => (
                Transfer::Load(whole),
                self.states[value.0].spill.expect("a value without a register was spilled"),
            ),
        };
        self.function.assembler.transfer(transfer, register, address);
        register
    }

    /// Finds a result its register: the one that it will be carried in, or one that an operand has just left.
    fn place(&mut self, value: Value, operands: &[Value], left: &[Register]) -> Register {
        let ordinary =
            left.iter().copied().filter(|&register| usize::from(register) >= self.first_free);
        let mut wanted = self.states[value.0].destination.into_iter().chain(ordinary);
        let register = wanted.find(|&register| self.holders[usize::from(register)].is_none());
        let register = register.unwrap_or_else(|| self.vacant(operands));
        self.hold(value, register);
        register
    }

    fn hold(&mut self, value: Value, register: Register) {
        (self.holders[usize::from(register)], self.states[value.0].register) =
            (Some(value), Some(register));
    }

    /// An ordinary register that holds no value, if need be by taking it from one that is not `busy`.
    fn vacant(&mut self, busy: &[Value]) -> Register {
        let ordinary = || self.holders.iter().copied().zip(0..).skip(self.first_free);
        if let Some((_, register)) = ordinary().find(|(holder, _)| holder.is_none()) {
            return register;
        }
        let held = ordinary().filter_map(|(holder, register)| Some((holder?, register)));
        let latest = held.filter(|(value, _)| !busy.contains(value)).max_by_key(|(value, _)| {
            // A value that is still in memory needs no store, which is worth a few instructions of distance.
            self.states[value.0].next_use + if self.is_in_memory(*value) { 8 } else { 0 }
        });
        let (value, register) =
            latest.expect("an instruction has fewer operands than there are registers");
        if !self.is_in_memory(value) {
            let address =
                self.function.idle_spills.pop().unwrap_or_else(|| self.function.reserve_vector());
            let store = Transfer::Store { size: self.block.machine.vector_bytes(), at: 0 };
            self.function.assembler.transfer(store, register, address);
            self.states[value.0].spill = Some(address);
        }
        (self.states[value.0].register, self.holders[usize::from(register)]) = (None, None);
        register
    }

    fn is_in_memory(&self, value: Value) -> bool {
        self.states[value.0].spill.is_some()
            || matches!(
                self.block.instructions[value.0].action,
                Action::Constant(_) | Action::Recall(_)
            )
    }

    /// Frees what a value has, if it is not used again.
    fn release(&mut self, value: Value) {
        let state = &mut self.states[value.0];
        if state.next_use != NEVER {
            return;
        }
        if let Some(holder) =
            state.register.take().map(|register| &mut self.holders[usize::from(register)])
        {
            holder.take_if(|held| *held == value);
        }
        self.function.idle_spills.extend(state.spill.take());
    }
}
