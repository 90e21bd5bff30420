//! A linked schedule checks the memory that it is given.

use tenloom_kernels::{CpuTarget, LinkedSchedule, Result};
use tenloom_ops::{Op, UnaryOp};
use tenloom_schedule::{BufferView, Builder, Watch};
use tenloom_tensor::{DType, Layout, Tensor, View, ViewMut};

fn fresh(dtype: DType, layout: &Layout) -> tenloom_tensor::Result<Tensor> {
    Tensor::zeros_in(dtype, layout.clone())
}

/// A schedule of one input of `f64`.
fn linked(
    layout: &Layout,
    steps: impl FnOnce(&mut Builder<'_>, BufferView) -> tenloom_schedule::Result<Vec<BufferView>>,
) -> Result<LinkedSchedule> {
    let cpu = CpuTarget::default();
    let mut builder = Builder::new(&cpu);
    let input = builder.input(DType::F64, layout)?;
    let results = steps(&mut builder, input)?;
    LinkedSchedule::new(builder.finish(results)?, cpu)
}

#[test]
fn a_run_checks_its_arguments_and_its_allocator() -> Result<()> {
    let x = Tensor::from_vec(&[2, 3], vec![1.0_f64, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    let negate = linked(x.layout(), |b, x| Ok(vec![b.map(&Op::Unary(UnaryOp::Neg), &[x])?]))?;
    let run = |inputs: &[&Tensor], allocator: &dyn tenloom_kernels::Allocator| {
        negate.run(inputs, &mut [], allocator, &mut Watch::default())
    };

    assert_eq!(run(&[&x], &fresh)?[0].to_vec::<f64>()?[5], -6.0);
    assert!(run(&[], &fresh).is_err());
    assert!(run(&[&Tensor::zeros(DType::F64, &[3, 2])?], &fresh).is_err());
    assert!(run(&[&x], &|dtype, _: &Layout| Tensor::zeros(dtype, &[1])).is_err());
    assert!(run(&[&x], &|_, _: &Layout| Ok(x.clone())).is_err());
    Ok(())
}

#[test]
fn an_output_is_written_through_its_strides_unless_it_is_shared() -> Result<()> {
    let (x, every_other) =
        (Tensor::from_vec(&[2], vec![1.0_f64, 2.0])?, Layout::new(&[2], &[2], 1)?);
    let copy = linked(x.layout(), |b, x| {
        let output = b.output(DType::F64, &every_other)?;
        b.copy(&x, &output).map(|()| Vec::new())
    })?;
    let mut outputs = [Tensor::from_parts(every_other, vec![9.0_f64; 4])?];
    copy.run(&[&x], &mut outputs, &fresh, &mut Watch::default())?;

    let whole = outputs[0].clone().with_layout(Layout::row_major(&[4])?)?;
    assert_eq!(whole.to_vec::<f64>()?, [9.0, 1.0, 9.0, 2.0]);
    assert!(copy.run(&[&x], &mut outputs, &fresh, &mut Watch::default()).is_err());
    Ok(())
}

#[test]
fn the_gaps_of_a_borrowed_view_are_never_read() -> Result<()> {
    // Three columns of a matrix of five.
    let numbers = Vec::from_iter((0..15).map(f64::from));
    let x = [View::new(Layout::new(&[3, 3], &[5, 1], 0)?, &numbers)?.erased()];
    let cases = [
        (5, 1, Some([1.0, 6.0, 11.0])),
        (4, 2, Some([2.0, 6.0, 10.0])),
        (-1, 12, Some([12.0, 11.0, 10.0])),
        (1, 1, None),
        (3, 0, None),
    ];
    for (stride, offset, expected) in cases {
        let layout = Layout::new(&[3], &[stride], offset)?;
        let copy = linked(x[0].layout(), |b, x| Ok(vec![b.dense_copy(&x.with_layout(layout))?]))?;
        let mut found = [0.0; 3];
        let output = ViewMut::new(Layout::row_major(&[3])?, &mut found)?.erased();
        let outcome = copy.run_into(&x, &mut [output], &fresh, &mut Watch::default());
        assert_eq!(outcome.ok().map(|()| found), expected);
    }
    Ok(())
}
