//! What a disassembler makes of the instructions for each operation, in every instruction set.
//!
//! The snapshots are the output of GNU objdump. A processor that lacks a set can still check its encoding this way.

use std::fmt::Write;
use std::process::Command;

use super::assembler::{
    Address, Assembler, Base, Condition, Half, Machine, Op, Register, Shape, Shift, Signedness,
    Transfer, Width, Word,
};
use crate::simd::math::value::Rounding;

/// Some instructions, and a label for each stretch of them.
struct Listing {
    machine: Machine,
    assembler: Box<dyn Assembler>,
    labels: Vec<(usize, String)>,
}

impl Listing {
    fn add<T>(&mut self, label: String, emit: impl FnOnce(&mut dyn Assembler) -> T) -> T {
        self.labels.push((self.assembler.position(), label));
        emit(&mut *self.assembler)
    }

    /// Registers that between them set and clear every bit of each field.
    fn registers(&self) -> [Register; 4] {
        let mut registers =
            if self.machine == Machine::Avx2 { [1, 14, 7, 8] } else { [1, 30, 15, 16] };
        registers.rotate_left(self.labels.len() % 4);
        registers
    }

    fn apply(
        &mut self,
        op: Op,
        width: Width,
        bytes: usize,
        result: Register,
        operands: &[Register],
    ) {
        let label = format!("{result} = {op:?} {operands:?}, {width:?} in {bytes}");
        self.add(label, |it| it.apply(op, Shape { width, bytes }, result, operands));
    }

    fn operations(&mut self) {
        use Width::{Double, Single};
        let (machine, whole) = (self.machine, self.machine.vector_bytes());
        let (shifts, halves) =
            ([Shift::Left, Shift::Logical, Shift::Arithmetic], [Half::Low, Half::High]);
        let roundings = [Rounding::TiesToEven, Rounding::Down, Rounding::Up, Rounding::TowardsZero];
        let unary = [
            &[Op::Sqrt, Op::ToFloat, Op::ToInt][..],
            &roundings.map(Op::Round),
            &shifts.map(|shift| Op::ShiftBy(shift, 5)),
        ]
        .concat();
        let floats = [
            Op::Add,
            Op::Sub,
            Op::Mul,
            Op::Div,
            Op::Lesser,
            Op::Greater,
            Op::IsEqual,
            Op::IsLess,
            Op::IsLessEqual,
        ];
        let integers = [Op::IntAdd, Op::IntSub, Op::IntMul, Op::IntIsEqual, Op::IntIsGreater];
        let binary = [
            &floats[..],
            &integers,
            &shifts.map(Op::Shift),
            &halves.map(Op::Zip),
            &halves.map(Op::Unzip),
        ]
        .concat();
        let counted =
            unary.into_iter().map(|op| (op, 1)).chain(binary.into_iter().map(|op| (op, 2)));
        let mut rows = Vec::from_iter(
            counted.flat_map(|(op, count)| [(op, Single, count), (op, Double, count)]),
        );
        rows.extend(
            [Op::And, Op::AndNot, Op::Or, Op::Xor, Op::Shuffle, Op::Concatenate]
                .map(|op| (op, Single, 2)),
        );
        rows.extend([
            (Op::IntMulLow, Double, 2),
            (Op::ToDouble, Double, 1),
            (Op::ToSingle, Double, 1),
            (Op::UpperHalf, Single, 1),
            (Op::ToHalf, Single, 1),
            (Op::FromHalf, Single, 1),
        ]);
        for (size, width) in [(1, Single), (2, Single), (4, Double)] {
            rows.extend(
                [
                    Op::Extend(size, Signedness::Signed),
                    Op::Extend(size, Signedness::Unsigned),
                    Op::Truncate(size),
                ]
                .map(|op| (op, width, 1)),
            );
        }
        let exists = |&(op, width, _): &(Op, Width, usize)| match op {
            Op::Lesser | Op::Greater | Op::UpperHalf | Op::Concatenate => machine != Machine::Neon,
            Op::Truncate(_) => machine == Machine::Avx512,
            Op::IntMul => width == Single || machine == Machine::Avx512,
            Op::Shift(Shift::Arithmetic) | Op::ShiftBy(Shift::Arithmetic, _) => {
                width == Single || machine != Machine::Avx2
            }
            _ => true,
        };
        for (op, width, count) in rows.into_iter().filter(exists) {
            let [result, operands @ ..] = self.registers();
            self.apply(op, width, whole, result, &operands[..count]);
        }
        // These overwrite an operand, so their form depends on which register the result has.
        for (op, width) in
            [(Op::AddProduct, Single), (Op::SubProduct, Double), (Op::Select, Single)]
        {
            for result in 0..4 {
                let registers = self.registers();
                self.apply(op, width, whole, registers[result], &registers[1..]);
            }
        }
        [16, 32]
            .into_iter()
            .filter(|&bytes| bytes < whole)
            .for_each(|bytes| self.apply(Op::Add, Double, bytes, 0, &[1, 2]));
    }

    fn transfers(&mut self) {
        let sizes = |least: u32, most: usize| (least..=most.ilog2()).map(|power| 1 << power);
        let whole = self.machine.vector_bytes();
        let inserts = sizes(0, 8).map(|size| Transfer::Insert { size, at: 16 - size, source: 2 });
        let stores = sizes(0, whole)
            .map(|size| Transfer::Store { size, at: 0 })
            .chain(sizes(0, 8).map(|size| Transfer::Store { size, at: 8 }));
        let loads =
            sizes(2, whole).map(Transfer::Load).chain(sizes(0, 16).map(Transfer::Broadcast));
        let bases = (0..13)
            .map(|word| Base::Word(Word(word)))
            .chain([Base::Frame, Base::Constants])
            .cycle();
        let addresses = bases.zip([0, 64, -24, 4096, 100_000, 3, -70_000].into_iter().cycle());
        for (transfer, (base, offset)) in loads.chain(inserts).chain(stores).zip(addresses) {
            let register = self.registers()[0];
            self.add(format!("{transfer:?} of {register} at {base:?} + {offset}"), |it| {
                it.transfer(transfer, register, Address { base, offset })
            });
        }
    }

    fn control(&mut self) {
        let (low, high, in_frame) = (Word(0), Word(9), Word(20));
        for (to, from) in [(low, high), (high, in_frame), (in_frame, low)] {
            self.add(format!("{to:?} = {from:?}"), |it| it.copy_word(to, from));
            self.add(format!("{to:?} += {from:?}"), |it| it.add_word(to, from));
            self.add(format!("{to:?} = 700"), |it| it.set_word(to, 700));
            self.add(format!("{to:?} += -70000"), |it| it.add_constant(to, -70_000));
            self.add(format!("{to:?} += a lane of 9"), |it| it.add_lane(to, 9));
        }
        let masks = [4, self.machine.vector_bytes()].map(|bytes| Condition::AllSet(9, bytes));
        for condition in [Condition::Always, Condition::IsZero(high), Condition::CountsOn(in_frame)]
            .into_iter()
            .chain(masks)
        {
            let jump = self.add(format!("to 0x40 if {condition:?}"), |it| it.jump(condition));
            self.assembler.aim(jump, 0x40);
        }
        for base in [low, high].map(Base::Word) {
            self.add(format!("prefetch {base:?} + 2048"), |it| {
                it.prefetch(Address { base, offset: 2048 })
            });
        }
        self.add("enter".into(), |it| it.enter());
        self.add("call the subroutine with 7".into(), |it| it.call_subroutine(7));
        self.add("leave".into(), |it| it.leave());
        self.add("call the fallback".into(), |it| it.call_fallback());
        self.add("end the subroutine".into(), |it| it.end_subroutine());
    }

    /// A line for each label. `None` if there is no disassembler.
    fn disassembled(self) -> Option<String> {
        let (program, options) = match self.machine {
            Machine::Neon => ("aarch64-linux-gnu-objdump", "-maarch64 -Maliases"),
            _ => ("x86_64-linux-gnu-objdump", "-mi386:x86-64 -Mintel"),
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.assembler.finish()).unwrap();
        let output = Command::new(program)
            .args(["-D", "-bbinary", "--no-show-raw-insn"])
            .args(options.split(' '))
            .arg(file.path())
            .output();
        let (mut labels, mut text) = (self.labels.into_iter().peekable(), String::new());
        for line in String::from_utf8(output.ok()?.stdout).unwrap().lines() {
            let Some((position, instruction)) = line.split_once(":\t") else { continue };
            let words = instruction
                .split("//")
                .next()?
                .trim_start_matches("{evex}")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            match labels
                .next_if(|(start, _)| Ok(*start) == usize::from_str_radix(position.trim(), 16))
            {
                Some((_, label)) => write!(text, "\n{label}: {words}"),
                None => write!(text, "; {words}"),
            }
            .unwrap();
        }
        assert_eq!(labels.next(), None, "no instruction starts there");
        Some(text)
    }
}

#[test]
fn instructions_decode_as_intended() {
    for machine in [Machine::Avx2, Machine::Avx512, Machine::Neon] {
        let mut listing = Listing { machine, assembler: machine.assembler(), labels: Vec::new() };
        listing.operations();
        listing.transfers();
        listing.control();
        match listing.disassembled() {
            Some(text) => insta::assert_snapshot!(format!("{machine:?}").to_lowercase(), text),
            None => assert!(
                std::env::var_os("TENLOOM_OBJDUMP").is_none(),
                "there is no objdump for {machine:?}"
            ),
        }
    }
}
