use tenloom::runtime::Error;
use tenloom::tensor::Error::{OutOfMemory, OverBudget};
use tenloom::{Array, DType, ErrorKind, RuntimeOptions, jit, s};

use crate::fixtures::{Gate, Hook, cpu, full, live, prepared, with_budget};

#[test]
fn a_result_is_charged_until_its_last_view_ends() {
    let runtime = with_budget(2000);
    let x = Array::from(full(100, 1.0)).to(&runtime.device()).unwrap();
    let (first, second) = (x.exp().unwrap(), &x + &x);
    let error = x.sin().unwrap_err();
    assert!(matches!(
        error.kind(),
        ErrorKind::Tensor(OverBudget { bytes: 800, live: 1600, budget: 2000 })
    ));
    assert_eq!(
        error.to_string(),
        "sin: over the memory budget: 800 more bytes are needed, but 1600 of 2000 are in use"
    );

    let corner = first.slice(s![..1]).unwrap();
    drop((first, second));
    assert_eq!(live(&runtime), 800);
    drop(corner);
    let counters = runtime.memory().statistics();
    assert_eq!((counters.live_bytes, counters.idle_bytes, counters.peak_bytes), (0, 1600, 1600));
}

#[test]
fn idle_buffers_are_reused_and_make_way() {
    let runtime = with_budget(1000);
    let exp = |len| Array::from(full(len, 0.0)).to(&runtime.device())?.exp()?.to_tensor();
    let address = exp(100).unwrap().as_ptr().unwrap();
    assert_eq!(exp(100).unwrap().as_ptr().unwrap(), address);
    let largest = exp(125).unwrap();
    assert_eq!((live(&runtime), runtime.memory().statistics().idle_bytes), (1000, 0));
    drop(largest);
    runtime.memory().release_idle();
    assert_eq!(runtime.memory().statistics().idle_bytes, 0);
}

#[test]
fn intermediates_sort_keys_and_extensions_results_count() {
    let fresh = Hook::new(|x| Ok(full(x.layout().len(), 1.0)));
    let functions: [(&dyn Fn(Array) -> _, usize); 3] = [
        (&|x| x.cumsum(0)?.max(..), 8000),
        (&|x| x.argsort(0), 24_000),
        (&|x| fresh.on(x)?.sum(..), 8000),
    ];
    for (function, needed) in functions {
        let attempt =
            |runtime| prepared(runtime, &[&[1000]], function).run(&[full(1000, 1.0)]).map(drop);
        let (tight, ample) = (with_budget(needed - 1), with_budget(needed + 200));
        assert!(matches!(attempt(&tight), Err(Error::Tensor(OverBudget { .. }))));
        attempt(&ample).unwrap();
        assert_eq!([live(&tight), live(&ample)], [0, 0]);
    }
}

#[test]
fn a_queued_use_keeps_its_argument_charged() {
    let (runtime, gate) = (with_budget(10_000), Gate::default());
    let exp = prepared(&runtime, &[&[100]], |x: Array| x.exp());
    let total = prepared(&runtime, &[&[100]], |x: Array| gate.hook().on(x)?.sum(..));
    let (sum, completion) = total.submit(&exp.run(&[full(100, 0.0)]).unwrap()).unwrap();
    assert_eq!(live(&runtime), 800);
    gate.open();
    assert_eq!((sum[0].to_vec::<f64>().unwrap(), live(&runtime)), (vec![100.0], 8));
    drop(sum);
    assert_eq!((completion.wait().is_ok(), live(&runtime)), (true, 0));
}

#[test]
fn what_the_system_cannot_give_is_an_error_without_a_budget() {
    let runtime = cpu(RuntimeOptions::default());
    let x = Array::from(full(1 << 20, 1.0)).to(&runtime.device()).unwrap();
    let cube =
        |x: Array| x.reshape([-1, 1, 1])?.add(x.slice(s![..1 << 15])?.expand_dims(1)?)?.add(&x);
    let lazily = Array::ones([1_i64 << 55])
        .unwrap()
        .astype(DType::F64)
        .unwrap()
        .to(&runtime.device())
        .unwrap();
    for error in [jit(cube).call(x).unwrap_err(), lazily.cumsum(0).unwrap_err()] {
        assert!(matches!(error.kind(), ErrorKind::Tensor(OutOfMemory { .. })), "{error}");
    }
    assert_eq!(runtime.memory().statistics().peak_bytes, 0);
}

#[test]
fn the_positions_of_a_mask_count() {
    let runtime = with_budget(1 << 20);
    let mask = Array::from_vec([1000], vec![true; 1000]).unwrap().to(&runtime.device()).unwrap();
    mask.flatnonzero().unwrap();
    // The positions, their slots and the packed result are live together.
    assert!(runtime.memory().statistics().peak_bytes >= 3 * 8000);
}

#[test]
fn idle_buffers_of_sizes_that_are_no_longer_used_are_freed() {
    let runtime = cpu(RuntimeOptions::default());
    let compute = |len| Array::from(full(len, 1.0)).to(&runtime.device()).unwrap().exp().unwrap();
    let idle = || runtime.memory().statistics().idle_bytes;
    drop(compute(4 << 20));
    drop(compute(1 << 13));
    assert!(idle() > 32 << 20);
    (0..300).for_each(|_| drop(compute(1 << 13)));
    drop(compute(1 << 15));
    assert!(idle() < 1 << 20, "{}", idle());
}
