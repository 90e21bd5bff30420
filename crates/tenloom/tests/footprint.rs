//! The runtime's memory, as a counting allocator sees it. One test has the process to itself.

#[path = "../../tenloom-kernels/tests/memory/counting.rs"]
mod counting;
#[path = "embedding/fixtures.rs"]
mod fixtures;

use counting::{bytes_allocated, bytes_at_peak, bytes_in_use};
use fixtures::{Hook, cpu, prepared};
use tenloom::{
    Array, DType, EinsumOptions, Input, Result, RuntimeOptions, ScanOptions, Tensor, einsum,
    einsum_with, grad, jit, keepdims, scan_with, trace, value_and_grad,
};

#[test]
fn footprint() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    pool.install(retained_bytes_are_within_a_quarter_of_the_truth);
    pool.install(a_warm_slot_allocates_no_tensor_memory);
    pool.install(a_sliced_run_stays_within_its_plan);
    #[cfg(feature = "linalg")]
    pool.install(eager_schedules_of_many_blocks_stay_within_their_bound);
}

fn functions() -> [fn(Array) -> Result<Array>; 8] {
    [
        |x| x.exp(),
        |x| x.exp()?.divide(x.exp()?.sum(keepdims(1))?)?.matmul(&x)?.max(0),
        |x| (0..100).try_fold(x, |x, _| Ok(x.sin()?.matmul(&x)? - x.sum(0)?)),
        |x| (0..300).try_fold(x, |x, step| (&x * f64::from(step) + &x).tanh()),
        |x| grad(|x: Array| einsum("ij,jk,kl,li->", [&x, &x, &x.sin()?, &x]))(x),
        |x| x.sort(1)?.cumsum(0)?.take(&x.argmax(1)?, 0),
        |x| {
            grad(|x| {
                scan_with(
                    |y: Array, ()| Ok(((&y + y.flip(0)?).cos()?, ())),
                    x,
                    (),
                    ScanOptions::default().length(5),
                )?
                .0
                .sum(..)
            })(x)
        },
        |x| {
            let identity = Hook::new(|x| Ok(x.clone()));
            (0..10).try_fold(x, |x, _| identity.on(x.matmul(&x)?.tanh()?))
        },
    ]
}

fn retained_bytes_are_within_a_quarter_of_the_truth() {
    let mut ratios = Vec::new();
    for (number, function) in functions().into_iter().enumerate() {
        for sizes in [&[2][..], &[40], &[300], &Vec::from_iter(2..30)] {
            let runtime = cpu(RuntimeOptions::default());
            let program = trace([Input::of_rank(DType::F64, 2)], function).unwrap();
            for &size in sizes {
                runtime
                    .run(program.program(), &[Tensor::zeros(DType::F64, &[size, size]).unwrap()])
                    .unwrap();
            }
            drop(program);
            let (estimate, before) = (runtime.cache_statistics().retained_bytes, bytes_in_use());
            runtime.clear_cache();
            let ratio = estimate as f64 / (before - bytes_in_use()) as f64;
            println!(
                "function {number}, {} size(s) from {}: {estimate} bytes, ratio {ratio:.2}",
                sizes.len(),
                sizes[0]
            );
            ratios.push(ratio);
        }
    }
    assert!(ratios.iter().all(|ratio| (0.75..=1.25).contains(ratio)));
}

fn a_warm_slot_allocates_no_tensor_memory() {
    const SIZE: usize = 60;
    for (number, function) in functions().into_iter().enumerate() {
        let slots = prepared(&cpu(RuntimeOptions::default()), &[&[SIZE, SIZE]], function)
            .slots(1, &[])
            .unwrap();
        let submit = || slots.acquire().submit().unwrap().1.wait().unwrap();
        submit();
        // Handles are all that is left, and they come to less than half an array.
        let warm = bytes_allocated(submit);
        assert!(warm < 8 * SIZE * SIZE / 2, "function {number}: {warm}");
    }
}

fn a_sliced_run_stays_within_its_plan() {
    const CAP: usize = 1 << 17;
    let contract = |x: Vec<Array>| {
        einsum_with("abc,ade,bdf,cef->", x, EinsumOptions::default().max_size(CAP as u64))
    };
    let value_and_gradients = |x| value_and_grad(contract)(x);
    let on_new_runtime = || {
        let device = cpu(RuntimeOptions::default()).device();
        vec![Array::normal([40; 3], DType::F64, 1).unwrap().to(&device).unwrap(); 4]
    };
    // Each thread keeps its cache blocks, which the figure leaves out.
    jit(value_and_gradients).call(on_new_runtime()).unwrap();
    let (compiled, x) = (jit(value_and_gradients), on_new_runtime());
    let stated = compiled.explain(x.clone()).unwrap().peak_bytes;
    let taken = bytes_at_peak(|| drop(compiled.call(x.clone()).unwrap()));
    println!("a sliced gradient takes {taken} bytes, and its plan states {stated}");
    // One unsliced intermediate has 40^4 elements. The handles are the little that is over.
    assert!(stated < 8 * 40_usize.pow(4) / 2 && (stated / 2..stated + 8192).contains(&taken));
}

#[cfg(feature = "linalg")]
fn eager_schedules_of_many_blocks_stay_within_their_bound() {
    use tenloom::linalg::BlockDiagonal;

    let before = bytes_in_use();
    for count in 2000..2200 {
        let elements = Array::ones([count]).unwrap();
        BlockDiagonal::new(&elements, vec![[1, 1]; count]).unwrap().qr().unwrap();
    }
    // All of the schedules together take 290 MB.
    let kept = bytes_in_use() - before;
    assert!(kept < 80 << 20, "{kept} bytes are kept");
}
