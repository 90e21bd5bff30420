//! Tensors of more than 2³¹ elements. Run with `cargo test --release -p tenloom --test large -- --ignored`.

use tenloom::tensor::Element;
use tenloom::{Array, Result, einsum, jit};

const ROWS: usize = 46_411;
const COLUMNS: usize = 46_402;
const _: () = assert!(ROWS * COLUMNS > 1 << 31);

/// Small enough for exact sums in `f32`. A position that wraps at a power of two gives another value.
fn value(row: usize, column: usize) -> u8 {
    ((3 * row + 5 * column) % 13) as u8
}

fn matrix<T: Element + From<u8>>(rows: usize, columns: usize) -> Result<Array> {
    let mut elements = Vec::with_capacity(rows * columns);
    for row in 0..rows {
        elements.extend((0..columns).map(|column| T::from(value(row, column))));
    }
    Array::from_vec([rows, columns], elements)
}

#[track_caller]
fn assert_elements<T: Element + PartialEq>(
    array: Array,
    [rows, columns]: [usize; 2],
    expected: impl Fn(usize, usize) -> T,
) -> Result<()> {
    assert_eq!(array.shape()?, [rows, columns]);
    let tensor = array.to_tensor()?;
    let elements = tensor.view()?.typed::<T>()?.as_slice().expect("a row-major result");
    for (row, found) in elements.chunks(columns).enumerate() {
        assert!((0..columns).all(|column| found[column] == expected(row, column)), "row {row}");
    }
    Ok(())
}

/// One test, so that only one such tensor is alive at a time.
#[test]
#[ignore = "needs 10 GB of memory"]
fn a_large_tensor_is_permuted_and_contracted() -> Result<()> {
    let transposed = jit(|x: Array| x.transpose(..)).call(matrix::<u8>(ROWS, COLUMNS)?)?;
    assert_elements(transposed, [COLUMNS, ROWS], |column, row| value(row, column))?;

    // The values repeat every 13 rows and columns, and so do their products.
    let product = |depth: usize, left: fn(usize, usize) -> u8| {
        let term = |i, j, k| f32::from(left(i, k) * value(k, j));
        let sums =
            Vec::from_iter((0..169).map(|at| (0..depth).map(|k| term(at / 13, at % 13, k)).sum()));
        move |i: usize, j: usize| -> f32 { sums[i % 13 * 13 + j % 13] }
    };
    let large = matrix::<f32>(ROWS, COLUMNS)?;
    for width in [1, 4, 40] {
        let by_rows = einsum("ik,kj->ij", [&large, &matrix::<f32>(COLUMNS, width)?])?;
        assert_elements(by_rows, [ROWS, width], product(COLUMNS, value))?;
        let by_columns = einsum("ki,kj->ij", [&large, &matrix::<f32>(ROWS, width)?])?;
        assert_elements(by_columns, [COLUMNS, width], product(ROWS, |i, k| value(k, i)))?;
    }
    let square = einsum("ij,ij->", [&large, &large])?.item::<f32>()?;
    let row_square = |row| (0..COLUMNS).map(|k| f64::from(value(row, k).pow(2))).sum::<f64>();
    let exact: f64 = (0..13).map(|row| row_square(row) * (ROWS - row).div_ceil(13) as f64).sum();
    assert!((f64::from(square) / exact - 1.0).abs() < 1e-6, "{square} is not {exact}");
    drop(large);

    let wide = einsum("ik,kj->ij", [matrix::<f32>(ROWS, 8)?, matrix::<f32>(8, COLUMNS)?])?;
    assert_elements(wide, [ROWS, COLUMNS], product(8, value))
}
