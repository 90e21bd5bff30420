//! The locking of the cache and of completions, in every order that `loom` can find.
//!
//! No timeout ever runs out here, so a lost wake-up is reported as a deadlock.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::thread::spawn;

use crate::cache::{Bounds, Cache, Weighed};
use crate::monitor::Monitor;
use crate::queue::{Queue, Workers};
use crate::{Completion, Error, Outcome, Result};

fn model(scenario: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(scenario);
}

impl Weighed for u32 {
    fn own_bytes(&self) -> usize {
        1
    }

    fn shared_part(&self) -> (usize, usize) {
        (0, 0)
    }
}

fn cache(entries: usize) -> Arc<Cache<u32, u32>> {
    Arc::new(Cache::new(Bounds { entries, bytes: usize::MAX }))
}

fn get(
    cache: &Cache<u32, u32>,
    key: u32,
    make: impl FnOnce() -> Result<u32, ()>,
) -> Result<u32, ()> {
    cache.get_or_make(&key, Duration::MAX, make)
}

#[test]
fn requests_for_one_key_make_it_once() {
    model(|| {
        let (cache, made) = (cache(1), Arc::new(AtomicUsize::new(0)));
        let threads = [(); 3].map(|()| {
            let (cache, made) = (cache.clone(), made.clone());
            spawn(move || get(&cache, 1, || Ok(10 + made.fetch_add(1, SeqCst) as u32)))
        });
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [Ok(10); 3]);
        assert_eq!((cache.statistics().hits, cache.statistics().misses), (2, 1));
    });
}

#[test]
fn a_request_that_fails_or_panics_leaves_the_key_to_the_next() {
    model(|| {
        let cache = cache(1);
        let [failing, panicking] = [|| Err(()), || resume_unwind(Box::new(()))].map(|make| {
            let cache = cache.clone();
            spawn(move || {
                catch_unwind(AssertUnwindSafe(|| get(&cache, 1, make))).unwrap_or(Err(()))
            })
        });
        assert_eq!(get(&cache, 1, || Ok(10)), Ok(10));
        for thread in [failing, panicking] {
            assert!(matches!(thread.join().unwrap(), Ok(10) | Err(())));
        }
        assert_eq!(get(&cache, 1, || Err(())), Ok(10));
    });
}

#[test]
fn eviction_and_clearing_never_mix_up_keys() {
    model(|| {
        let cache = cache(1);
        let threads = [1, 2].map(|key| {
            let cache = cache.clone();
            spawn(move || get(&cache, key, || Ok(10 * key)))
        });
        cache.clear();
        assert_eq!(get(&cache, 1, || Ok(10)), Ok(10));
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [Ok(10), Ok(20)]);
        assert!(cache.statistics().entries <= 1);
    });
}

struct Threads(usize);

impl Workers for Threads {
    fn count(&self) -> usize {
        self.0
    }

    fn send(&self, queue: Arc<Queue>) {
        spawn(move || queue.drain());
    }

    fn is_current(&self) -> bool {
        false
    }
}

fn submit(
    queue: &Arc<Queue>,
    after: &[&Completion],
    work: impl FnOnce() + Send + 'static,
) -> Result<Completion> {
    let completion = Completion::new(queue);
    let work = Box::new(|_: &AtomicBool| {
        work();
        Ok(())
    });
    completion.start(queue.clone(), after.iter().copied().cloned().collect(), work)?;
    Ok(completion)
}

fn is_cancelled(outcome: &Outcome) -> bool {
    matches!(outcome.as_ref().map_err(Arc::as_ref), Err(Error::Cancelled))
}

#[test]
fn a_job_runs_after_all_that_it_depends_on() {
    model(|| {
        let (queue, count) = (Queue::new(3, Threads(2)), Arc::new(AtomicUsize::new(0)));
        let [first, second] = [count.clone(), count.clone()]
            .map(|count| submit(&queue, &[], move || _ = count.fetch_add(1, SeqCst)).unwrap());
        let last =
            submit(&queue, &[&first, &second], move || assert_eq!(count.load(SeqCst), 2)).unwrap();
        last.wait().unwrap();
    });
}

#[test]
fn a_job_either_runs_or_is_cancelled_and_its_dependant_follows() {
    model(|| {
        let (queue, has_run) = (Queue::new(2, Threads(1)), Arc::new(AtomicBool::new(false)));
        let witness = has_run.clone();
        let first = submit(&queue, &[], move || witness.store(true, SeqCst)).unwrap();
        let other = first.clone();
        spawn(move || other.cancel());
        let outcome = submit(&queue, &[&first], || ()).unwrap().wait();
        assert_eq!(
            [outcome.is_ok(), !is_cancelled(&outcome), first.wait().is_ok()],
            [has_run.load(SeqCst); 3]
        );
        assert_eq!(Arc::strong_count(&has_run), 1, "an ended job holds nothing");
    });
}

#[test]
fn a_job_that_is_cancelled_while_it_waits_frees_its_place() {
    model(|| {
        let queue = Queue::new(2, Threads(1));
        let first = submit(&queue, &[], || resume_unwind(Box::new(()))).unwrap();
        let second = submit(&queue, &[&first], || ()).unwrap();
        second.cancel();
        assert!(matches!(*second.wait().unwrap_err(), Error::Cancelled | Error::Panic { .. }));
        first.wait().unwrap_err();
        assert_eq!([(); 3].map(|()| queue.admit().is_ok()), [true, true, false]);
    });
}

struct Alarm(Monitor<bool>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.change(|has_rung| *has_rung = true);
    }
}

#[test]
fn a_future_and_a_thread_both_wake() {
    model(|| {
        let mut completion = submit(&Queue::new(1, Threads(1)), &[], || ()).unwrap();
        let other = completion.clone();
        let thread = spawn(move || other.wait());
        let alarm = Arc::new(Alarm(Monitor::new(false)));
        let waker = Waker::from(alarm.clone());
        let outcome = loop {
            match Pin::new(&mut completion).poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => break outcome,
                Poll::Pending => alarm.0.wait(|has_rung| std::mem::take(has_rung).then_some(())),
            }
        };
        assert!(outcome.is_ok() && thread.join().unwrap().is_ok());
    });
}
