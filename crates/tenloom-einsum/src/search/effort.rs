//! Measuring the search's effort, in steps or by the clock, and spreading it over threads.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::random::Random;

/// Less work stays on the calling thread.
const LEAST_PARALLEL_WORK: f64 = 3e5;
const BETWEEN_REPORTS: Duration = Duration::from_millis(50);

/// How far an order search has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SearchProgress {
    /// The part of the effort that is spent, from 0 to 1. A search may end early.
    pub fraction: f64,
    /// The logarithm of the cost of the best order so far.
    pub log2_cost: f64,
}

pub(crate) type Callback<'a> = &'a mut (dyn FnMut(SearchProgress) -> ControlFlow<()> + Send);

/// What the threads of one search share with its caller.
pub(super) struct Observer<'a> {
    /// The caller's callback, and the time of its last call.
    callback: Option<Mutex<(Callback<'a>, Option<Instant>)>>,
    whole: Limit,
    start: Instant,
    work: AtomicU64,
    /// The bits of the best order's cost as an `f64`, which is NaN until there is an order.
    log2_cost: AtomicU64,
    is_stopped: AtomicBool,
}

impl<'a> Observer<'a> {
    pub(super) fn new<'c: 'a>(callback: Option<Callback<'c>>, whole: Limit) -> Self {
        let callback = callback.map(|callback| Mutex::new((callback as Callback<'a>, None)));
        let ((work, is_stopped), log2_cost) = (Default::default(), f64::NAN.to_bits().into());
        Self { callback, whole, start: Instant::now(), work, log2_cost, is_stopped }
    }

    fn tell(&self, work: f64) {
        let Some(callback) = &self.callback else { return };
        self.work.fetch_add(work as u64, Relaxed);
        let Ok(mut guard) = callback.try_lock() else { return };
        let (callback, last) = &mut *guard;
        let log2_cost = f64::from_bits(self.log2_cost.load(Relaxed));
        let is_due = last.is_none_or(|last| last.elapsed() >= BETWEEN_REPORTS);
        if !log2_cost.is_nan() && is_due && !self.is_stopped.load(Relaxed) {
            *last = Some(Instant::now());
            let fraction = self.whole.fraction(self.start, self.work.load(Relaxed) as f64);
            let answer = callback(SearchProgress { fraction, log2_cost });
            self.is_stopped.store(answer.is_break(), Relaxed);
        }
    }
}

/// An amount of effort.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    /// Counted by the search itself, in units of about a nanosecond on one thread.
    Work(f64),
    Seconds(f64),
}

impl Limit {
    pub(super) fn times(self, factor: f64) -> Self {
        match self {
            Self::Work(work) => Self::Work(work * factor),
            Self::Seconds(seconds) => Self::Seconds(seconds * factor),
        }
    }

    fn fraction(self, start: Instant, work: f64) -> f64 {
        // A limit of zero counts as used up: `min` drops the NaN of 0 / 0.
        match self {
            Self::Work(limit) => (work / limit).min(1.0),
            Self::Seconds(limit) => (start.elapsed().as_secs_f64() / limit).min(1.0),
        }
    }
}

/// The effort that one thread may spend on a task, and its random numbers.
pub(super) struct Effort<'a> {
    pub random: Random,
    pub limit: Limit,
    pub spent: f64,
    observer: &'a Observer<'a>,
    start: Instant,
}

impl<'a> Effort<'a> {
    pub(super) fn new(observer: &'a Observer<'a>, limit: Limit, random: Random) -> Self {
        Self { random, observer, limit, start: Instant::now(), spent: 0.0 }
    }

    /// The work that the limit allows one thread.
    pub(super) fn allowance(&self) -> f64 {
        match self.limit {
            Limit::Work(work) => work,
            Limit::Seconds(seconds) => seconds * 1e9,
        }
    }

    pub(super) fn spend(&mut self, work: usize) {
        self.spent += work as f64;
        self.observer.tell(work as f64);
    }

    /// The part of the limit that is spent, from 0 to 1.
    pub(super) fn used(&self) -> f64 {
        if self.is_stopped() { 1.0 } else { self.limit.fraction(self.start, self.spent) }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.observer.is_stopped.load(Relaxed)
    }

    pub(super) fn is_left(&self) -> bool {
        self.used() < 1.0
    }

    pub(super) fn report(&self, log2_cost: f64) {
        self.observer.log2_cost.store(log2_cost.to_bits(), Relaxed);
    }

    /// Gives a task a share of the whole, or what is left if that is less.
    pub(super) fn share<T>(&mut self, share: f64, task: impl FnOnce(&mut Self) -> T) -> T {
        let limit = self.limit.times(share.min(1.0 - self.used()));
        let mut own = Self::new(self.observer, limit, Random::new(self.random.next(), 0));
        let result = task(&mut own);
        self.spent += own.spent;
        result
    }

    /// Divides a share among numbered tasks, which run in parallel. Against the clock there may be more than
    /// `count`, to keep all threads busy.
    pub(super) fn spread<T: Send>(
        &mut self,
        share: f64,
        count: usize,
        task: &(dyn Fn(usize, &mut Self) -> T + Sync),
    ) -> Vec<T> {
        self.share(share, |whole| {
            let threads = match whole.limit {
                Limit::Work(_) => 1,
                Limit::Seconds(_) => rayon::current_num_threads(),
            };
            let (count, seed) = (count.next_multiple_of(threads), whole.random.next());
            let run = |number: usize| {
                let limit =
                    whole.limit.times((threads as f64 / count as f64).min(1.0 - whole.used()));
                let mut own = Self::new(whole.observer, limit, Random::new(seed, number as u64));
                (task(number, &mut own), own.spent)
            };
            let done: Vec<_> = if whole.allowance() < LEAST_PARALLEL_WORK {
                (0..count).map(run).collect()
            } else {
                (0..count).into_par_iter().with_max_len(1).map(run).collect()
            };
            whole.spent += done.iter().map(|done| done.1).sum::<f64>();
            done.into_iter().map(|done| done.0).collect()
        })
    }
}
