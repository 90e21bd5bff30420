//! What the builder refuses, and what the passes make of the rest.

use tenloom_einsum::Equation;
use tenloom_ops::{BinaryOp, Direction, IndexAxes, Op, ReduceOp, ScatterOp, UnaryOp};
use tenloom_schedule::{BufferView, Builder, Formula, Repeat, Result, ResultLayout, Target};
use tenloom_tensor::{DType, Layout};

type Steps = fn(&mut Builder<'_>, &BufferView) -> Result<Vec<BufferView>>;

const EXP: &Op = &Op::Unary(UnaryOp::Exp);

/// A device with a cache of a few bytes, so that small schedules show blocks.
struct Cached;

impl Target for Cached {
    fn block_bytes(&self) -> Option<usize> {
        Some(16 << 10)
    }
}

/// A device whose buffers are separate allocations.
struct Pooled;

impl Target for Pooled {
    fn divides_allocations(&self) -> bool {
        false
    }
}

/// The text of a schedule with one input of `f64`.
fn text(target: &dyn Target, shape: &[usize], steps: Steps) -> Result<String> {
    let mut builder = Builder::new(target);
    let x = builder.input(DType::F64, &Layout::row_major(shape)?)?;
    let results = steps(&mut builder, &x)?;
    Ok(builder.finish(results)?.to_string())
}

fn rows(count: usize, sequence: &BufferView) -> Repeat<'_> {
    Repeat::Rows {
        count,
        sequences: std::slice::from_ref(sequence),
        direction: Direction::Ascending,
    }
}

fn none<T>(_: T) -> Vec<BufferView> {
    Vec::new()
}

const MISUSES: &[(&str, Steps)] = &[
    ("cannot be written", |b, x| b.dense_copy(x).and_then(|copy| b.copy(&copy, x)).map(none)),
    ("beyond its buffer", |b, x| b.dense_copy(&x.with_layout(Layout::row_major(&[7])?)).map(none)),
    ("overlap", |b, x| {
        b.scratch(DType::F64, &[]).and_then(|one| b.copy(x, &one.repeat_to(&[2, 3])?)).map(none)
    }),
    ("f32", |b, x| b.scratch(DType::F32, &[2, 3]).and_then(|narrow| b.copy(x, &narrow)).map(none)),
    ("[3, 2]", |b, x| b.scratch(DType::F64, &[3, 2]).and_then(|other| b.copy(x, &other)).map(none)),
    ("f64", |b, _| b.scratch(DType::U8, &[8])?.parts(DType::F64).map(none)),
    ("beyond its axis", |_, x| x.narrow(1, 1, 2, 2).map(none)),
    ("needs an output", |b, _| b.fused(Formula::default(), &[], &[], &[], &[])),
    ("number of operands", |b, x| {
        b.map(&Op::Binary(BinaryOp::Add), std::slice::from_ref(x)).map(none)
    }),
    ("not: not defined for f64", |b, x| {
        b.map(&Op::Unary(UnaryOp::Not), std::slice::from_ref(x)).map(none)
    }),
    ("has not ended", |b, _| b.open_loop(&[], Repeat::Indefinitely)),
    ("no branch is open", |b, _| b.otherwise().map(none)),
    ("a loop must be open", |b, _| b.close_loop(&[])),
    ("a row for each turn", |b, x| b.open_loop(&[], rows(3, x))),
    ("a loop that has ended", |b, x| {
        let rows = b.open_loop(&[], rows(2, x))?;
        b.close_loop(&[]).and_then(|_| b.dense_copy(&rows[0])).map(none)
    }),
    ("shares a buffer", |b, x| {
        let copy = b.dense_copy(x)?;
        b.copy(&copy.narrow(1, 0, 2, 1)?, &copy.narrow(1, 1, 2, 1)?).map(none)
    }),
    ("between the elements of an output", |b, x| {
        let output = b.output(DType::F64, &Layout::strided(&[3], &[2])?)?;
        b.copy(&x.index_axis(0, 0)?, &output.with_layout(Layout::row_major(&[3])?)).map(none)
    }),
    ("its indices and its updates", |b, x| {
        let (target, indices) = (b.dense_copy(x)?, b.scratch(DType::I64, &[9, 2])?);
        let (collapsed, indexed) = (vec![0, 1], vec![0, 1]);
        let axes = IndexAxes { window: Vec::new(), batch: Vec::new(), collapsed, indexed }.into();
        let inputs = vec![x.clone(), indices, b.scratch(DType::F64, &[9])?];
        b.op(Op::Scatter { op: ScatterOp::Set, axes }, inputs, vec![target]).map(none)
    }),
    ("other bytes for bools", |_, x| Ok(vec![x.parts(DType::Bool)?])),
    ("the window must fit", |b, x| {
        let (start, part) = (b.zero(DType::I64)?, b.scratch(DType::F64, &[3, 3])?);
        let op = Op::DynamicSlice { sizes: vec![3.into(); 2] };
        b.op(op, vec![x.clone(), start.clone(), start], vec![part]).map(none)
    }),
];

#[test]
fn misuse_is_an_error_that_names_the_cause() {
    for &(cause, steps) in MISUSES {
        let message = text(&Cached, &[2, 3], steps).expect_err(cause).to_string();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn a_result_that_is_only_copied_is_written_to_its_destination() -> Result<()> {
    insta::assert_snapshot!(text(&Cached, &[2, 3], |b, x| {
        let (grown, joined) = (b.map(EXP, std::slice::from_ref(x))?, b.scratch(DType::F64, &[2, 6])?);
        b.copy(&grown, &joined.narrow(1, 3, 3, 1)?)?;
        b.copy(x, &joined.narrow(1, 0, 3, 1)?).map(|()| vec![joined])
    })?, @r"
    b0 = input f64 x 6
    b2 = result f64 x 12
    fused(exp) over [2, 3]
      %0 = load b0: f64 at 0 by [3, 1]
      %1 = exp %0
      store %1 into b2: f64 at 3 by [6, 1]
    copy over [2, 3]
      load b0: f64 at 0 by [3, 1]
      store b2: f64 at 0 by [6, 1]
    return b2: f64[2, 6] at 0 by [6, 1]
    ");
    Ok(())
}

#[test]
fn a_loop_swaps_its_carry_with_the_next_value() -> Result<()> {
    insta::assert_snapshot!(text(&Cached, &[4, 3], |b, x| {
        let within = b.open_loop(&[x.index_axis(0, 0)?], rows(4, x))?;
        let next = b.map(&Op::Binary(BinaryOp::Mul), &within)?;
        b.close_loop(&[next])
    })?, @r"
    b0 = input f64 x 12
    b1 = scratch f64 x 3 at byte 0
    b3 = row f64 x 3 of b0
    b4 = scratch f64 x 3 at byte 64
    b5 = result f64 x 3
    copy over [3]
      load b0: f64 at 0 by [1]
      store b1: f64 at 0 by [1]
    loop of 4 turns, ascending along b0: f64[4, 3] at 0 by [3, 1]
      fused(mul) over [3]
        %0 = load b1: f64 at 0 by [1]
        %1 = load b3: f64 at 0 by [1]
        %2 = mul %0, %1
        store %2 into b4: f64 at 0 by [1]
    end, swapping b1 and b4
    copy over [3]
      load b1: f64 at 0 by [1]
      store b5: f64 at 0 by [1]
    return b5: f64[3] at 0 by [1]
    ");
    Ok(())
}

#[test]
fn a_chain_over_rows_runs_in_blocks() -> Result<()> {
    insta::assert_snapshot!(text(&Cached, &[67, 256], |b, x| {
        let sums = b.reduce(ReduceOp::Sum, x, &[1], DType::F64)?;
        Ok(vec![b.map(&Op::Binary(BinaryOp::Div), &[x.clone(), sums.spread(&[0], x.shape())?])?])
    })?, @r"
    b0 = input f64 x 17152
    b2 = result f64 x 17152
    67 rows in blocks of 3, b0 by 6144 bytes, b2 by 6144 bytes
      b0 = input f64 x 17152
      b1 = output f64 x 17152
      b2 = scratch f64 x 3 at byte 0
      fused(sum) over [3, 256]
        %0 = load b0: f64 at 0 by [256, 1]
        sum %0 into b2: f64 at 0 by [1, 0]
      fused(div) over [3, 256]
        %0 = load b0: f64 at 0 by [256, 1]
        %1 = load b2: f64 at 0 by [1, 0]
        %2 = div %0, %1
        store %2 into b1: f64 at 0 by [256, 1]
      return
    return b2: f64[67, 256] at 0 by [256, 1]
    ");
    Ok(())
}

#[test]
fn buffers_share_memory_when_their_lives_allow() -> Result<()> {
    insta::assert_snapshot!(text(&Pooled, &[4, 4], |b, x| {
        let equation = Equation::from_labels(&[vec![0, 1], vec![1, 2]], &[0, 2])?;
        let square = |y: BufferView, _| b.einsum(&equation, vec![y.clone().into(), y.into()], ResultLayout::Cheapest);
        Ok(vec![(0..4).try_fold(x.clone(), square)?])
    })?, @r"
    b0 = input f64 x 16
    b1 = scratch f64 x 16 at byte 0
    b2 = scratch f64 x 16 at byte 128
    b3 = scratch f64 x 16 at byte 0
    b4 = result f64 x 16
    contraction over [4, 4, 4]
      load b0: f64 at 0 by [4, 0, 1]
      load b0: f64 at 0 by [0, 1, 4]
      store b1: f64 at 0 by [4, 1, 0]
    contraction over [4, 4, 4]
      load b1: f64 at 0 by [4, 0, 1]
      load b1: f64 at 0 by [0, 1, 4]
      store b2: f64 at 0 by [4, 1, 0]
    contraction over [4, 4, 4]
      load b2: f64 at 0 by [4, 0, 1]
      load b2: f64 at 0 by [0, 1, 4]
      store b3: f64 at 0 by [4, 1, 0]
    contraction over [4, 4, 4]
      load b3: f64 at 0 by [4, 0, 1]
      load b3: f64 at 0 by [0, 1, 4]
      store b4: f64 at 0 by [4, 1, 0]
    return b4: f64[4, 4] at 0 by [4, 1]
    ");
    Ok(())
}
