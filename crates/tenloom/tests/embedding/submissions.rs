use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use tenloom::runtime::Error;
use tenloom::{Array, Completion, RuntimeOptions, Tensor, jit, truncate, while_loop};

use crate::fixtures::{Gate, Hook, block_on, cpu, full, live, prepared, with_budget};

fn threads(count: usize) -> RuntimeOptions {
    RuntimeOptions::default().submission_threads(count)
}

#[test]
fn pending_arrays_feed_submissions_and_are_waited_for_by_all_else() {
    let gate = Gate::default();
    let (held, double) = (jit(|x: Array| gate.hook().on(x)), jit(|x: Array| x.multiply(2)));
    let (x, first) =
        held.submit(Array::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0]).unwrap()).unwrap();
    let turned = x.to_tensor().unwrap().permute(&[1, 0]).unwrap();
    assert!(
        Completion::of(&turned).unwrap().outcome().is_none()
            && Completion::of(&full(1, 0.0)).is_none()
    );
    let (y, second) = double.submit(turned.into()).unwrap();
    assert!(second.wait_timeout(Duration::from_millis(5)).is_none());

    block_on(second.clone(), || gate.open()).unwrap();
    assert!(matches!(
        [first.outcome(), second.wait_timeout(Duration::ZERO)],
        [Some(Ok(())), Some(Ok(()))]
    ));
    assert_eq!((&y + &x).to_vec::<f64>().unwrap(), [3.0, 8.0, 7.0, 12.0]);
    assert_eq!(double.submit(y).unwrap().0.sum(..).unwrap().item::<f64>().unwrap(), 40.0);
}

#[test]
fn a_pending_tensor_is_writable_only_if_nothing_shares_what_it_got() {
    let runtime = cpu(threads(1));
    let both = prepared(&runtime, &[&[2]], |x: Array| Ok([-&x, x]));
    let argument = [full(3, 1.0).slice_axis(0, 1..).unwrap()];
    let (mut outputs, _) = both.submit(&argument).unwrap();
    assert!(outputs[0].view_mut().is_ok() && outputs[1].view_mut().is_err());
    assert_eq!(outputs[1].to_vec::<f64>().unwrap(), [1.0, 1.0]);
}

#[test]
fn a_failure_or_a_panic_reaches_every_dependant_and_the_runtime_goes_on() {
    let runtime = cpu(threads(1).memory_budget(1000));
    let negate = prepared(&runtime, &[&[2]], |x: Array| x.negative());
    for (hook, message) in [
        (Hook::new(|_| Err("no luck".into())), "test.hook: no luck"),
        (Hook::new(|_| panic!("{} bug", "a")), "panicked: a bug"),
    ] {
        let broken = prepared(&runtime, &[&[2]], |x: Array| hook.on(-x));
        assert_eq!(broken.run(&[full(2, 1.0)]).unwrap_err().to_string(), message);
        assert!(hook.on(full(2, 1.0).into()).unwrap_err().to_string().ends_with(message));

        let (mut outputs, first) = broken.submit(&[full(2, 1.0)]).unwrap();
        for _ in 0..1000 {
            (outputs, _) = negate.submit(&outputs).unwrap();
        }
        let failure = Completion::of(&outputs[0]).unwrap().wait().unwrap_err();
        assert!(Arc::ptr_eq(&failure, &first.wait().unwrap_err()));
        assert_eq!(
            outputs[0].to_vec::<f64>().unwrap_err().to_string(),
            format!("a submitted run failed: {message}")
        );
        assert_eq!(negate.run(&outputs).unwrap_err().root_cause().to_string(), message);
        let read = Array::from(outputs.remove(0)).exp().unwrap_err();
        assert_eq!(read.failed_run().unwrap().to_string(), message);
        assert_eq!(live(&runtime), 0);
    }
    assert_eq!(negate.submit(&[full(2, 1.0)]).unwrap().0[0].to_vec::<f64>().unwrap(), [-1.0, -1.0]);
}

#[test]
fn the_queue_is_bounded_and_cancelling_makes_room() {
    let (runtime, gate) = (cpu(threads(1).queue_capacity(3)), Gate::default());
    let held = prepared(&runtime, &[&[2]], |x: Array| gate.hook().on(x));
    let (x, running) = held.submit(&[full(2, 1.0)]).unwrap();
    gate.await_arrivals(1);
    let [(y, waiting), (_, ready)] = [&x[..], &[full(2, 1.0)]].map(|x| held.submit(x).unwrap());
    assert!(matches!(held.submit(&x), Err(Error::QueueFull { capacity: 3 })));
    for completion in [waiting, ready] {
        completion.cancel();
        assert!(matches!(*completion.outcome().unwrap().unwrap_err(), Error::Cancelled));
    }
    let (_, dependant) = held.submit(&y).unwrap();
    gate.open();
    assert!(matches!(*dependant.wait().unwrap_err(), Error::Cancelled));
    running.wait().unwrap();
    running.cancel();
    assert_eq!(x[0].to_vec::<f64>().unwrap(), [1.0, 1.0]);
}

#[test]
fn cancelling_stops_a_loop_that_never_ends() {
    let identity = Hook::new(|x| Ok(x.clone()));
    let steps: [&dyn Fn(Array) -> _; 3] = [&Ok, &|x| x.cos(), &|x| identity.on(x)];
    for step in steps {
        let (runtime, gate) = (with_budget(1000), Gate::default());
        gate.open();
        let endless = prepared(&runtime, &[&[]], |x: Array| {
            while_loop(|x: &Array| x.less(2), step, gate.hook().on(x)?)
        });
        let (_, completion) = endless.submit(&[Tensor::from_vec(&[], vec![0.0]).unwrap()]).unwrap();
        gate.await_arrivals(1);
        assert!(completion.wait_timeout(Duration::from_millis(20)).is_none());
        completion.cancel();
        assert!(matches!(*completion.wait().unwrap_err(), Error::Cancelled));
        assert_eq!(live(&runtime), 0);
    }
}

#[test]
fn independent_runs_overlap_and_outlive_their_runtime() {
    let gate = Gate::default();
    let held = prepared(&cpu(threads(2)), &[&[2]], |x: Array| gate.hook().on(x)?.negative());
    let [first, second] = [1.0, 2.0].map(|x| held.submit(&[full(2, x)]).unwrap().0);
    let (third, _) = held.submit(&second).unwrap();
    drop(held);
    gate.await_arrivals(2);
    gate.open();
    assert_eq!([first, third].map(|y| y[0].to_vec::<f64>().unwrap()[0]), [-1.0, 2.0]);
}

#[test]
fn rayon_workers_wait_for_runs_that_use_rayon_themselves() {
    for count in [1, 3] {
        let runtime = cpu(RuntimeOptions::default());
        let parallel = Hook::new(move |x| {
            assert_eq!(
                (rayon::current_num_threads(), (0..1000).into_par_iter().sum::<u32>()),
                (count, 499_500)
            );
            Ok(x.clone())
        });
        let average = prepared(&runtime, &[&[128, 128]], |x: Array| {
            parallel.on(x.matmul(&Array::ones(x.dims())?)?)?.divide(128)
        });
        rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap().install(|| {
            let (shared, _) =
                average.submit(&[full(128 * 128, 3.0).reshape(&[128, 128]).unwrap()]).unwrap();
            (0..40).into_par_iter().for_each(|_| {
                assert_eq!(
                    average.submit(&shared).unwrap().0[0].to_vec::<f64>().unwrap(),
                    [3.0; 128 * 128]
                );
            });
        });
    }
}

#[test]
fn a_run_may_submit_but_never_hangs_on_another() {
    let (runtime, gate) = (cpu(threads(1)), Gate::default());
    let negate = prepared(&runtime, &[&[2]], |x: Array| x.negative());
    let inner = negate.clone();
    let nesting = Hook::new(move |x| Ok(inner.submit(std::slice::from_ref(x))?.0.remove(0)));
    let (y, _) =
        prepared(&runtime, &[&[2]], |x: Array| nesting.on(x)).submit(&[full(2, 1.0)]).unwrap();
    assert_eq!(y[0].to_vec::<f64>().unwrap(), [-1.0, -1.0]);

    let later = Arc::new(std::sync::OnceLock::<Completion>::new());
    let seen = later.clone();
    let waiting = Hook::new(move |x| Ok(seen.get().unwrap().wait().map(|()| x.clone())?));
    let (_, stuck) = prepared(&runtime, &[&[2]], |x: Array| waiting.on(gate.hook().on(x)?))
        .submit(&[full(2, 1.0)])
        .unwrap();
    later.set(negate.submit(&[full(2, 1.0)]).unwrap().1).unwrap();
    gate.open();
    assert!(
        stuck.wait().unwrap_err().to_string().contains("cannot wait for another of its runtime")
    );
}

#[test]
fn what_cannot_be_submitted_says_why() {
    let cut = jit(|[x, length]: [Array; 2]| truncate([(&x, 0)], &length));
    let error = cut.submit([full(3, 1.0).into(), Array::scalar(2_i64).unwrap()]).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("submit: the shape of output 0 is found only as the program runs"),
        "{error}"
    );
    let negate = jit(|x: Array| x.negative());
    let error = jit(|x: Array| Ok(negate.submit(x)?.0)).call(full(3, 1.0).into()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "submit: a function that is being traced cannot submit; use `call`"
    );
}
