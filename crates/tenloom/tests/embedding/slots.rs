use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenloom::runtime::{Error, InputSignature, Slot};
use tenloom::{Array, DType, Input, RuntimeOptions, trace};

use crate::fixtures::{Gate, Hook, block_on, cpu, full, live, prepared, with_budget};

fn filled(mut slot: Slot, value: f64) -> Slot {
    slot.input(0).unwrap().typed::<f64>().unwrap().for_each(|x| *x = value);
    slot
}

#[test]
fn any_view_of_an_output_holds_the_slot() {
    let runtime = cpu(RuntimeOptions::default());
    // A computed output, the input itself, and a constant.
    let three = prepared(&runtime, &[&[4], &[4]], |[x, weights]: [Array; 2]| {
        Ok([&x * &weights, x, weights])
    });
    let slots = three.slots(1, &[full(4, 10.0)]).unwrap();
    for (kept, expected) in [10.0, 2.0, 10.0].into_iter().enumerate() {
        let (outputs, completion) =
            filled(slots.try_acquire().unwrap(), 1.0 + kept as f64).submit().unwrap();
        let mut corner = outputs[kept].clone().slice_axis(0, 3..).unwrap();
        drop(outputs);
        completion.wait().unwrap();
        assert_eq!(corner.view_mut().is_ok(), kept == 0);
        assert!(
            slots.try_acquire().is_none()
                && slots.acquire_timeout(Duration::from_millis(1)).is_none()
        );
        assert_eq!(corner.to_vec::<f64>().unwrap(), [expected]);
        drop(block_on(slots.acquire_async(), || drop(corner)));
    }
}

#[test]
fn threads_take_turns_in_fixed_memory() {
    let runtime = with_budget(1 << 20);
    let slots = prepared(&runtime, &[&[100]], |x: Array| x.cumsum(0)?.flip(0)?.add(1))
        .slots(2, &[])
        .unwrap();
    let at_first = runtime.memory().statistics();
    std::thread::scope(|scope| {
        for thread in 0..6 {
            let slots = &slots;
            scope.spawn(move || {
                for value in (0..50).map(|turn| f64::from(100 * thread + turn)) {
                    let (outputs, _) = filled(slots.acquire(), value).submit().unwrap();
                    assert_eq!(outputs[0].to_vec::<f64>().unwrap()[0], 100.0 * value + 1.0);
                }
            });
        }
    });
    assert_eq!((runtime.memory().statistics(), slots.available()), (at_first, 2));
    drop(slots);
    assert_eq!(live(&runtime), 0);
}

#[test]
fn a_slot_is_free_again_after_a_failure_a_cancellation_or_a_full_queue() {
    let (runtime, gate) =
        (cpu(RuntimeOptions::default().submission_threads(1).queue_capacity(2)), Gate::default());
    let failing = Hook::new(|_| Err("no luck".into()));
    let slots = prepared(&runtime, &[&[4]], |x: Array| failing.on(gate.hook().on(x)?))
        .slots(3, &[])
        .unwrap();
    let [(_kept, failed), (_also_kept, cancelled)] =
        [(); 2].map(|()| slots.acquire().submit().unwrap());
    assert!(matches!(slots.acquire().submit(), Err(Error::QueueFull { .. })));
    assert_eq!(slots.available(), 1);
    cancelled.cancel();
    assert_eq!(slots.available(), 2);
    gate.open();
    failed.wait().unwrap_err();
    assert_eq!(slots.available(), 3);
}

#[test]
fn an_input_that_an_extension_keeps_is_not_overwritten() {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let keeper = kept.clone();
    let keeping = Hook::new(move |x| {
        keeper.lock().unwrap().push(x.clone());
        Ok(x.clone())
    });
    let slots =
        prepared(&with_budget(1000), &[&[1]], |x: Array| keeping.on(x)).slots(1, &[]).unwrap();
    for value in [1.0, 2.0] {
        filled(slots.acquire(), value).submit().unwrap().1.wait().unwrap();
    }
    assert_eq!(
        Vec::from_iter(kept.lock().unwrap().iter().map(|x| x.to_vec::<f64>().unwrap()[0])),
        [1.0, 2.0]
    );
}

#[test]
fn slots_that_cannot_be_say_why() {
    let runtime = with_budget(5000);
    let sum = prepared(&runtime, &[&[100], &[100]], |[x, y]: [Array; 2]| x.add(y));
    let message = |count, constants: &[_]| sum.slots(count, constants).unwrap_err().to_string();
    assert!(message(3, &[]).starts_with("over the memory budget"));
    assert!(message(usize::MAX, &[]).starts_with("out of memory"));
    assert!(message(1, &[full(3, 0.0)]).starts_with("argument 1 is f64[3]"));
    assert_eq!(message(0, &[]), "a program needs one slot at least");
    assert_eq!(live(&runtime), 0);
    let mut slot = sum.slots(1, &[]).unwrap().acquire();
    assert_eq!(
        slot.input(2).unwrap_err().to_string(),
        "a slot has 2 input(s), so there is no input 2"
    );
}

#[test]
fn captured_arrays_must_be_passed_as_constants() {
    let (runtime, weights) = (cpu(RuntimeOptions::default()), Array::from(full(4, 3.0)));
    let program = trace([Input::of_rank(DType::F64, 1)], |x: Array| x.add(&weights)).unwrap();
    let vector = InputSignature::of(&full(4, 0.0));
    let sum = runtime.prepare(program.program(), &[vector.clone(), vector.clone()]).unwrap();
    for error in [
        runtime.prepare(program.program(), &[vector]).unwrap_err(),
        sum.run(&[full(4, 1.0)]).unwrap_err(),
        sum.slots(1, &[]).unwrap_err(),
    ] {
        assert!(matches!(error, Error::MissingConstants { count: 1 }), "{error}");
    }
}

#[test]
fn a_rayon_worker_that_holds_every_slot_gets_an_extra_one() {
    let runtime = with_budget(1 << 20);
    let slots = prepared(&runtime, &[&[4]], |x: Array| x.negative()).slots(1, &[]).unwrap();
    let (at_first, pool) = (live(&runtime), rayon::ThreadPoolBuilder::new().num_threads(1).build());
    pool.unwrap().install(|| {
        let _held = slots.acquire();
        let (outputs, _) = filled(slots.acquire(), 2.0).submit().unwrap();
        assert_eq!(outputs[0].to_vec::<f64>().unwrap(), [-2.0; 4]);
    });
    assert_eq!((live(&runtime), slots.available()), (at_first, 1));
}

#[test]
fn a_slot_keeps_no_buffers_of_sizes_that_its_runs_found() {
    let runtime = with_budget(20_000);
    let below = |x: Array| {
        x.multiply(0)?.add(1)?.cumsum(0)?.less_equal(&x)?.flatnonzero()?.cumsum(0)?.sum(..)
    };
    let slots = prepared(&runtime, &[&[100]], below).slots(1, &[]).unwrap();
    let at_first = live(&runtime);
    for count in 1..100 {
        let (outputs, _) = filled(slots.acquire(), count as f64).submit().unwrap();
        assert_eq!(outputs[0].to_vec::<i64>().unwrap(), [(count * count * count - count) / 6]);
    }
    assert_eq!(live(&runtime), at_first);
}
