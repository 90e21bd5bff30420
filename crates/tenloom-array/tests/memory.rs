//! What compiled functions allocate.

#[path = "../../tenloom-kernels/tests/memory/counting.rs"]
mod counting;

use counting::bytes_allocated;
use tenloom_array::{Array, Result, ScanOptions, einsum, jit, keepdims, scan_with};
use tenloom_ops::ScatterOp;
use tenloom_tensor::DType;

/// The handles of an output.
const BOOKKEEPING: usize = 1024;

#[test]
fn memory() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    pool.install(a_warm_run_allocates_only_its_outputs);
    pool.install(preparing_allocates_in_proportion_to_the_ops);
}

fn a_warm_run_allocates_only_its_outputs() {
    let functions: [fn(Array) -> Result<Array>; 5] = [
        |x| (&x * x.transpose([1, 0])?.exp()?).tanh(),
        |x| x.exp()?.divide(x.exp()?.sum(keepdims(1))?)?.matmul(&x)?.max(0),
        |x| einsum("ij,jk,kl,li->", [&x, &x, &x.sin()?, &x]),
        |x| x.sort(1)?.cumsum(0)?.put(ScatterOp::Add, &x.argmax(1)?, 1.0, 0)?.sum(..),
        |x| {
            let step = |y: Array, ()| Ok(((&y + y.flip(0)?).cos()?, y.sum(0)?));
            scan_with(step, x, (), ScanOptions::default().length(5))?.1.sum(0)
        },
    ];
    for (number, function) in functions.into_iter().enumerate() {
        let compiled = jit(function);
        for size in [40, 600] {
            let x = Array::uniform([size, size], DType::F64, 0).unwrap();
            let output_bytes = 8 * compiled.call(x.clone()).unwrap().size().value().unwrap();
            let warm = bytes_allocated(|| drop(compiled.call(x).unwrap()));
            assert!(warm <= output_bytes + BOOKKEEPING, "function {number} at {size}: {warm}");
        }
    }
}

fn preparing_allocates_in_proportion_to_the_ops() {
    let [short, long] = [500, 5000].map(|steps| {
        let step = |x: Array, _| Ok(x.sin()?.matmul(&x)? - x.sum(0)?);
        let chain = jit(|x: Array| (0..steps).try_fold(x, step));
        bytes_allocated(|| chain.prepare(Array::eye(4).unwrap()).unwrap())
    });
    assert!(long < 12 * short, "{short} and {long} bytes");
}
