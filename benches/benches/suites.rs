//! Warm calls of compiled functions, for every such case.

use std::cell::LazyCell;
use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use tenloom::{Array, DType, jit};
use tenloom_benches::{Case, Phase, SUITES, Work, suite};

fn main() {
    let brief = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300));
    let mut criterion = brief.measurement_time(Duration::from_secs(1)).configure_from_args();
    for &name in SUITES {
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        let is_plain = |case: &Case| {
            case.phase == Phase::Warm && matches!(case.work, Work::Einsum(_) | Work::Function(_))
        };
        for case in suite(name).unwrap().into_iter().filter(is_plain) {
            let operands = LazyCell::new(|| case.operands(DType::F64).unwrap());
            let function = case.work.function(case.path.clone()).unwrap();
            let compiled = jit(|operands: Vec<Array>| function(&operands));
            group.bench_function(&case.name, |bencher| {
                let operands = &*operands;
                bencher.iter(|| compiled.call(operands.clone()).unwrap());
            });
        }
    }
    criterion.final_summary();
}
