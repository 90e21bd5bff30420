//! The verifier catches what a faulty pass could do to a schedule that was sound when it was built.

use tenloom_ops::{BinaryOp, Direction, Op, ReduceOp, UnaryOp};
use tenloom_tensor::{DType, Layout};

use crate::{
    Blocks, BufferId, BufferView, Builder, Control, Repeat, Result, Role, Schedule, Target, Work,
};

struct Cached;

impl Target for Cached {
    fn block_bytes(&self) -> Option<usize> {
        Some(16 << 10)
    }
}

/// Blocks, a copy of the first carry, a loop with one step, a sine of its result, and the return.
fn sound() -> Result<Schedule> {
    let mut builder = Builder::new(&Cached);
    let x = builder.input(DType::F64, &Layout::row_major(&[67, 256])?)?;
    let sums = builder.reduce(ReduceOp::Sum, &x, &[1], DType::F64)?;
    let shares =
        builder.map(&Op::Binary(BinaryOp::Div), &[x.clone(), sums.spread(&[0], x.shape())?])?;
    let rows = Repeat::Rows {
        count: 67,
        sequences: std::slice::from_ref(&shares),
        direction: Direction::Descending,
    };
    let within = builder.open_loop(&[shares.index_axis(0, 0)?], rows)?;
    let next = builder.map(&Op::Binary(BinaryOp::Add), &within)?;
    let total = builder.close_loop(&[next])?;
    let result = builder.map(&Op::Unary(UnaryOp::Sin), &total)?;
    builder.finish(vec![result])
}

const COPY: usize = 1;
const LOOP: usize = 2;
const BODY: usize = 3;
const SINE: usize = 5;

fn blocks(schedule: &mut Schedule) -> &mut Blocks {
    let Work::Blocks(blocks) = &mut schedule.steps[0].work else { panic!("no blocks") };
    blocks
}

fn output(schedule: &Schedule, step: usize) -> BufferId {
    schedule.steps[step].outputs[0].buffer
}

type Fault = fn(&mut Schedule);

const FAULTS: &[(&str, Fault)] = &[
    ("beyond its buffer", |s| {
        s.steps[SINE].inputs[0].layout = Layout::new(&[256], &[1], 1).unwrap()
    }),
    ("shares a buffer", |s| s.steps[COPY].outputs[0].buffer = s.steps[COPY].inputs[0].buffer),
    ("cannot be written", |s| s.steps[COPY].outputs[0].buffer = BufferId(0)),
    ("outside its loop", |s| s.steps[SINE].inputs[0] = s.steps[BODY].inputs[1].clone()),
    ("a row for each turn", |s| {
        if let Work::Control(Control::Loop { count, .. }) = &mut s.steps[LOOP].work {
            *count = Some(68);
        }
    }),
    ("do not nest", |s| drop(s.steps.remove(BODY + 1))),
    ("are not alike", |s| {
        let next = output(s, BODY);
        s.buffers[next.0].bytes += 64;
    }),
    ("alive at once overlap", |s| {
        let [carry, next] = [output(s, COPY), output(s, BODY)];
        s.buffers[next.0].role = s.buffers[carry.0].role.clone();
    }),
    ("does not fit the arena", |s| s.arena_bytes -= 64),
    ("no allocation of its own", |s| s.allocations[0].1 = Layout::row_major(&[255]).unwrap()),
    ("no memory of its own", |s| {
        let result = output(s, SINE);
        s.buffers[result.0].role = Role::Output;
    }),
    ("depends on another of its group", |s| s.groups.push(0..COPY + 1)),
    ("depends on another of its group", |s| s.groups.push(COPY..LOOP + 1)),
    ("not ranges of steps", |s| s.groups.push(SINE..SINE + 9)),
    ("do not cover their rows", |s| blocks(s).rest = None),
    ("beyond its step's views", |s| blocks(s).arguments[0].1 *= 2),
    ("beyond its step's views", |s| blocks(s).rest = Some(blocks(s).whole.clone())),
    ("a row that another writes", |s| {
        s.steps[0].inputs[0] = {
            let written = &s.steps[0].outputs[0];
            written.with_layout(Layout::new(&[67, 256], &[-256, 1], 66 * 256).unwrap())
        }
    }),
];

#[test]
fn each_fault_of_a_pass_is_caught() -> Result<()> {
    for (cause, fault) in FAULTS {
        let mut schedule = sound()?;
        fault(&mut schedule);
        let message = schedule.verify().expect_err(cause).to_string();
        assert!(message.contains(cause), "{cause}: {message}");
    }
    Ok(())
}

#[test]
fn outputs_are_interleaved_only_if_they_share_no_element() -> Result<()> {
    for strides in [[6, 2], [6, 1], [3, 7], [1, 4], [4, 6], [-5, 2]] {
        let view = |offset| {
            Layout::new(&[3, 3], &strides, offset).map(|layout| BufferView {
                buffer: BufferId(0),
                dtype: DType::F32,
                layout,
            })
        };
        let first = view(10)?;
        for second in (10..45).map(view) {
            let second = second?;
            let share = first
                .layout
                .offsets()
                .any(|offset| second.layout.offsets().any(|other| other == offset));
            assert_eq!(super::are_interleaved(&first, &second), !share, "{second:?}");
        }
    }
    Ok(())
}
