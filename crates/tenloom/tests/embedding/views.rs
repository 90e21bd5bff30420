use tenloom::runtime::InputSignature;
use tenloom::tensor::{Layout, Slice, View, ViewMut};
use tenloom::{Array, DType, Input, Result, RuntimeOptions, trace};

use crate::fixtures::{Hook, cpu, prepared, with_budget};

#[test]
fn a_run_reads_and_writes_the_callers_memory_in_any_strides() -> Result<()> {
    let identity = Hook::new(|x| Ok(x.clone()));
    let passes: [&dyn Fn(Array) -> _; 2] = [&Ok, &|x| identity.on(x)];
    for pass in passes {
        let program = trace([Input::fixed(DType::F64, [2, 3])], |x: Array| {
            Ok([pass(&x * 10)?, x.greater(2)?, x])
        })?;
        // The input and the first output lie interleaved in one buffer, and the input runs backwards.
        let mut memory = Vec::from_iter((0..12).map(|position| f64::from(position / 2)));
        let (evens, odds) =
            ViewMut::new(Layout::row_major(&[2, 3, 2])?, &mut memory)?.erased().split_at(2, 1)?;
        let input = evens.view().index_axis(2, 0)?.slice_axis(1, Slice::from(..).step(-1))?;
        let (mut mask, mut columns) = ([false; 6], [0.0; 6]);
        let mut outputs = [
            odds.index_axis(2, 0)?,
            ViewMut::new(Layout::row_major(&[2, 3])?, &mut mask)?.erased(),
            ViewMut::new(Layout::column_major(&[2, 3])?, &mut columns)?.erased(),
        ];

        let prepared = cpu(RuntimeOptions::default())
            .prepare(program.program(), &[InputSignature::of(&input)])?;
        assert_eq!(
            prepared.run_views(std::slice::from_ref(&input))?[2].to_vec::<f64>()?,
            [2.0, 1.0, 0.0, 5.0, 4.0, 3.0]
        );
        prepared.run_into(&[input], &mut outputs)?;
        drop((outputs, evens));
        assert_eq!(memory, [0.0, 20.0, 1.0, 10.0, 2.0, 0.0, 3.0, 50.0, 4.0, 40.0, 5.0, 30.0]);
        assert_eq!(
            (mask, columns),
            ([false, false, false, true, true, true], [2.0, 5.0, 1.0, 4.0, 0.0, 3.0])
        );
    }
    Ok(())
}

#[test]
fn a_row_major_output_needs_no_memory_and_a_wrong_one_is_left_alone() -> Result<()> {
    let square = prepared(&with_budget(0), &[&[2, 2]], |x: Array| x.matmul(&x));
    let (layout, mut product) = (Layout::row_major(&[2, 2])?, [0.0; 4]);
    let x = [View::new(layout.clone(), &[1.0, 2.0, 3.0, 4.0])?.erased()];
    square.run_into(&x, &mut [ViewMut::new(layout, &mut product)?.erased()])?;
    let error = square
        .run_into(&x, &mut [ViewMut::new(Layout::row_major(&[4])?, &mut product)?.erased()])
        .unwrap_err();
    assert_eq!(error.to_string(), "output 0 is f64[4], but the program gives f64[2, 2]");
    assert_eq!(
        square.run_into(&x, &mut []).unwrap_err().to_string(),
        "the program has 1 output(s), but 0 were given"
    );
    assert_eq!(product, [7.0, 10.0, 15.0, 22.0]);
    Ok(())
}
