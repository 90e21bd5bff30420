//! The kernels that programs become.

use tenloom_array::{Array, Result, ScanOptions, cond, einsum, jit, keepdims, s, scan, scan_with};
use tenloom_ops::ScatterOp;
use tenloom_runtime::Explanation;
use tenloom_tensor::DType;

type Function = fn(Vec<Array>) -> Result<Array>;

fn operands(shapes: &[&[usize]]) -> Vec<Array> {
    let draw = |(&shape, seed)| Array::normal(shape, DType::F64, seed).unwrap();
    shapes.iter().zip(0_i64..).map(draw).collect()
}

fn explained(function: Function, shapes: &[&[usize]]) -> Explanation {
    jit(function).explain(operands(shapes)).unwrap()
}

fn softmax(x: &Array) -> Result<Array> {
    let weights = (x - x.max(keepdims(-1))?).exp()?;
    Ok(&weights / weights.sum(keepdims(-1))?)
}

#[test]
fn views_and_a_reduction_fuse_with_the_arithmetic_between_them() {
    let function: Function = |x| {
        let sum = x[0].transpose([1, 0])? + x[1].flip(0)?.slice(s![.., 1..])? * &x[2];
        sum.maximum(0)?.astype(DType::F32)?.sum(0)
    };
    insta::assert_snapshot!(explained(function, &[&[30, 20], &[20, 31], &[30]]), @r"
    fused(mul, add, maximum, convert, sum): 2400 flop
      reads  f64[20, 30] strides [-31, 1]
      reads  f64[20, 30] strides [0, 1]
      reads  f64[20, 30] strides [1, 20]
      writes f32[20, 30] strides [0, 1]
    2400 flop, 120 bytes at peak
    ");
}

#[test]
fn a_chain_over_rows_runs_in_blocks_that_hold_its_intermediates() {
    insta::assert_snapshot!(explained(|x| softmax(&x[0]), &[&[4096, 512]]), @r"
    4096 rows in blocks of 16
      fused(max): 2097152 flop
        reads  f64[16, 512] strides [512, 1]
        writes f64[16, 512] strides [1, 0]
      fused(sub, exp, sum): 6291456 flop
        reads  f64[16, 512] strides [512, 1]
        reads  f64[16, 512] strides [1, 0]
        writes f64[16, 512] strides [512, 1]
        writes f64[16, 512] strides [1, 0]
      fused(div): 2097152 flop
        reads  f64[16, 512] strides [512, 1]
        reads  f64[16, 512] strides [1, 0]
        writes f64[16, 512] strides [512, 1]
    10485760 flop, 16777216 bytes at peak
    ");
}

#[test]
fn a_contraction_takes_its_scaling_and_its_epilogue_along() {
    let function: Function = |x| (einsum("ik,jk->ij", [&(&x[0] * 0.5), &x[1]])? + &x[2]).tanh();
    insta::assert_snapshot!(explained(function, &[&[2048, 64], &[256, 64], &[256]]), @r"
    2048 rows in blocks of 128
      contraction(mul): 67108864 flop
        reads  f64[128, 256, 64] strides [64, 0, 1]
        reads  f64[128, 256, 64] strides [0, 64, 1]
        writes f64[128, 256, 64] strides [256, 1, 0]
      fused(add, tanh): 1048576 flop
        reads  f64[128, 256] strides [256, 1]
        reads  f64[128, 256] strides [0, 1]
        writes f64[128, 256] strides [256, 1]
    68157440 flop, 4194304 bytes at peak
    ");
}

#[test]
fn a_loop_updates_a_slice_without_copying_the_array() -> Result<()> {
    fn write(table: &Array, row: &Array, values: Array) -> Result<Array> {
        table.dynamic_update_slice([row.clone(), Array::scalar(0_i64)?], &values)
    }
    let steps: [fn(&Array, &Array) -> Result<Array>; 6] = [
        |table, row| write(table, row, table.take(&(row - 1).expand_dims(0)?, 0)?.sin()?),
        |table, row| write(table, row, table.slice(s![7..8])?),
        |table, row| table.with_slice(s![3, ..;-1], table.slice(s![4])? + row),
        |table, row| table.put(ScatterOp::Add, row, table.slice(s![2])?, 0),
        |table, row| {
            let write = || write(table, row, table.slice(s![..1])? * 2);
            cond(&(row % 3).equal(0)?, write, || Ok(table.clone()))
        },
        |table, row| {
            cond(&row.less(9)?, || Ok(table.clone()), || table.put(ScatterOp::Set, row, 1.0, 0))
        },
    ];
    let table = operands(&[&[500, 100]]).remove(0);
    for step in steps {
        let function = |first: Array| {
            let rows = Array::arange(first.dim(0)?)?;
            Ok(scan(|table, row: Array| Ok((step(&table, &row)?, ())), first, rows)?.0)
        };
        let explanation = jit(function).explain(table.clone())?;
        let in_loop = explanation.kernels.iter().filter(|kernel| kernel.depth > 0);
        let copies = in_loop.filter(|kernel| kernel.name == "copy");
        assert!(copies.flat_map(|copy| &copy.outputs).all(|to| to.1.len() <= 100), "{explanation}");
        assert!(explanation.peak_bytes < 500 * 100 * 8 * 11 / 10, "{explanation}");
        let compiled = jit(function).call(table.clone())?;
        assert_eq!(compiled.to_vec::<f64>()?, function(table.clone())?.to_vec::<f64>()?);
    }
    Ok(())
}

#[test]
fn a_branch_that_updates_an_array_can_also_give_its_old_elements() -> Result<()> {
    let function = |(x, holds): (Array, Array)| {
        let update = || Ok([x.with_slice(s![0], 9)?, x.flip(0)?, x.clone()]);
        cond(&holds, update, || Ok([x.clone(), x.clone(), x.with_slice(s![1], 8)?]))
    };
    let results = |holds| {
        let arguments = (Array::from_vec([2], vec![1_i32, 2])?, Array::scalar(holds)?);
        jit(function).call(arguments)?.iter().map(Array::to_vec::<i32>).collect::<Result<Vec<_>>>()
    };
    assert_eq!(results(true)?, [[9, 2], [2, 1], [1, 2]]);
    assert_eq!(results(false)?, [[1, 2], [1, 2], [1, 8]]);
    Ok(())
}

#[test]
fn a_long_chain_reuses_its_buffers() {
    let function: Function = |x| (0..50).try_fold(x[0].clone(), |y, _| y.matmul(&x[0])?.tanh());
    assert!(explained(function, &[&[64, 64]]).peak_bytes <= 3 * 64 * 64 * 8);
}

#[test]
fn a_profile_times_each_kernel_and_counts_each_turn() -> Result<()> {
    let square = |x: Array, ()| Ok((x.matmul(&x)?, ()));
    let power = jit(|x| Ok(scan_with(square, x, (), ScanOptions::default().length(7))?.0));
    let profile = power.profile(Array::eye(10)?)?;
    assert_eq!(profile.flops(), 7.0 * 2000.0);
    assert!(profile.kernels.iter().all(|kernel| kernel.time.is_some()), "{profile}");
    assert!(power.explain(Array::eye(10)?)?.kernels.iter().all(|kernel| kernel.time.is_none()));
    Ok(())
}

#[test]
fn the_bits_do_not_depend_on_the_number_of_threads() {
    let function = jit(|x: Vec<Array>| {
        let weights = softmax(&x[0].matmul(&x[1])?)?;
        let norms = (&weights * &weights).sum(0)?;
        Ok([weights.sin()?.sum(..)?, norms, weights.cumsum(0)?.matmul(&x[0])?])
    });
    let operands = operands(&[&[700, 48], &[48, 700]]);
    let [one, two, eight] = [1, 2, 8].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let results = pool.install(|| function.call(operands.clone())).unwrap();
        results.map(|result| result.to_vec::<f64>().unwrap())
    });
    assert!(one == two && one == eight);
}
