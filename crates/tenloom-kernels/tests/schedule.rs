//! A scheduler refuses whatever would make a run unsound.

use tenloom_kernels::schedule::{Direction, Formula, Function, Place, Repeat, Scheduler, Watch};
use tenloom_kernels::{Descriptor, Result};
use tenloom_tensor::{DType, Layout, Tensor, View, ViewMut};

type Misuse = fn(&mut Scheduler, &Place) -> Result<()>;

fn matrix() -> Tensor {
    Tensor::from_vec(&[2, 3], vec![1.0_f64, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap()
}

fn fresh(dtype: DType, layout: &Layout) -> tenloom_tensor::Result<Tensor> {
    Tensor::zeros_in(dtype, layout.clone())
}

const MISUSES: &[(&str, Misuse)] = &[
    ("cannot be written", |s, x| s.dense_copy(x).and_then(|copy| s.copy(&copy, x))),
    ("beyond its buffer", |s, x| s.dense_copy(&x.with_layout(Layout::row_major(&[7])?)).map(drop)),
    ("overlap", |s, x| {
        s.scratch(DType::F64, &[]).and_then(|one| s.copy(x, &one.repeat_to(&[2, 3])?))
    }),
    ("f32", |s, x| s.scratch(DType::F32, &[2, 3]).and_then(|narrow| s.copy(x, &narrow))),
    ("[3, 2]", |s, x| s.scratch(DType::F64, &[3, 2]).and_then(|other| s.copy(x, &other))),
    ("f64", |s, _| s.scratch(DType::U8, &[8])?.pieces(DType::F64).map(drop)),
    ("beyond it", |_, x| x.narrow(1, 1, 2, 2).map(drop)),
    ("needs an output", |s, _| s.compute(Formula::default(), &[], &[], &[], &[]).map(drop)),
    ("has not ended", |s, _| s.open_loop(&[], Repeat::Indefinitely).map(drop)),
    ("no branch is open", |s, _| s.otherwise()),
    ("a loop must be open", |s, _| s.close_loop(&[]).map(drop)),
    ("a row for each turn", |s, x| {
        let (sequences, direction) = (std::slice::from_ref(x), Direction::Ascending);
        s.open_loop(&[], Repeat::Rows { count: 3, sequences, direction }).map(drop)
    }),
    ("a loop that has ended", |s, x| {
        let (sequences, direction) = (std::slice::from_ref(x), Direction::Ascending);
        let rows = s.open_loop(&[], Repeat::Rows { count: 2, sequences, direction })?;
        s.close_loop(&[]).and_then(|_| s.dense_copy(&rows[0])).map(drop)
    }),
    ("shares a buffer", |s, x| {
        let copy = s.dense_copy(x)?;
        s.copy(&copy.narrow(1, 0, 2, 1)?, &copy.narrow(1, 1, 2, 1)?)
    }),
];

#[test]
fn misuse_is_an_error_that_names_the_cause() {
    for (cause, misuse) in MISUSES {
        let (mut scheduler, places) = Scheduler::new(vec![Descriptor::of(&matrix())]);
        let outcome = misuse(&mut scheduler, &places[0]).and_then(|()| scheduler.finish(places));
        let message = outcome.expect_err(cause).to_string();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn a_run_checks_its_arguments_and_its_allocator() -> Result<()> {
    let (x, mut formula) = (matrix(), Formula::default());
    let (mut scheduler, places) = Scheduler::new(vec![Descriptor::of(&x)]);
    let element = formula.input(DType::F64)?;
    formula.apply(Function::NEG, &[element], DType::F64).and_then(|term| formula.store(term))?;
    let results = scheduler.compute(formula, &[2, 3], &places, &[], &[None])?;
    let schedule = scheduler.finish(results)?;

    assert_eq!(schedule.run(&[&x], &fresh)?[0].to_vec::<f64>()?[5], -6.0);
    assert!(schedule.run(&[], &fresh).is_err());
    assert!(schedule.run(&[&Tensor::zeros(DType::F64, &[3, 2])?], &fresh).is_err());
    assert!(schedule.run(&[&x], &|dtype, _: &Layout| Tensor::zeros(dtype, &[1])).is_err());
    assert!(schedule.run(&[&x], &|_, _: &Layout| Ok(x.clone())).is_err());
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
        let (mut scheduler, places) = Scheduler::new(vec![Descriptor::of(&x[0])]);
        let copy =
            scheduler.dense_copy(&places[0].with_layout(Layout::new(&[3], &[stride], offset)?))?;
        let mut found = [0.0; 3];
        let output = ViewMut::new(Layout::row_major(&[3])?, &mut found)?.erased();
        let outcome = scheduler.finish(vec![copy])?.run_into(
            &x,
            &mut [output],
            &fresh,
            &mut Watch::default(),
        );
        assert_eq!(outcome.ok().map(|()| found), expected);
    }
    Ok(())
}
