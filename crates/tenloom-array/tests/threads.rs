//! This test counts the process's threads, so it has the process to itself.

use rayon::prelude::*;
use tenloom_array::{Array, jit};

#[test]
fn products_in_a_parallel_loop_start_no_threads() {
    let threads = || std::fs::read_dir("/proc/self/task").map(Iterator::count).ok();
    let square = jit(|x: Array| x.matmul(&x));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let before = threads();
    pool.install(|| {
        (0..200).into_par_iter().for_each(|k| {
            // A few are large enough to be split, so that a waiting worker takes up other calls.
            let size = if k % 50 == 1 { 200 } else { 16 };
            let x = Array::from_vec([size, size], vec![k as f64; size * size]).unwrap();
            for product in [x.matmul(&x), square.call(x.clone())] {
                assert_eq!(
                    product.unwrap().to_vec::<f64>().unwrap(),
                    vec![(k * k * size) as f64; size * size]
                );
            }
        });
    });
    assert_eq!(threads(), before);
    // This succeeds only if nothing has started the global pool.
    rayon::ThreadPoolBuilder::new().build_global().unwrap();
}
