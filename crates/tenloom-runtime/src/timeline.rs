//! Recording what ran when, for a trace viewer.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Instant;

use rustc_hash::FxHashMap;
use serde_json::json;

use crate::monitor::lock;

/// The preparations, runs and kernels of a [`Runtime`](crate::Runtime) over some time, thread by thread.
///
/// It prints as JSON in the Trace Event Format, which Perfetto opens.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// In the order in which they ended.
    events: VecDeque<Event>,
    capacity: usize,
    dropped: u64,
}

#[derive(Clone, Debug)]
struct Event {
    activity: Activity,
    name: String,
    thread: Thread,
    start: Instant,
    end: Instant,
    live_bytes: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Activity {
    Prepare,
    Run,
    Kernel,
}

impl Timeline {
    /// The number of events.
    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// The number of earlier events that made way for these.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut events, mut threads) = (Vec::from_iter(&self.events), FxHashMap::default());
        // A viewer takes the first of two events that start together for the outer one.
        events.sort_by_key(|event| (event.start, std::cmp::Reverse(event.end)));
        let micros = |from: Instant, to: Instant| (to - from).as_nanos() as f64 / 1e3;
        let mut entries =
            vec![json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "tenloom"}})];
        for Event { activity, name, thread, start, end, live_bytes } in &events {
            let next = threads.len() + 1;
            let tid = *threads.entry(thread.id()).or_insert(next);
            if tid == next {
                let args = json!({"name": thread.name().unwrap_or("thread")});
                entries.push(
                    json!({"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": args}),
                );
            }
            let cat = format!("{activity:?}").to_lowercase();
            let (ts, dur) = (micros(events[0].start, *start), micros(*start, *end));
            entries.push(json!({"ph": "X", "pid": 1, "tid": tid, "cat": cat, "name": name, "ts": ts, "dur": dur}));
            if let Some(live) = live_bytes {
                let args = json!({"live bytes": live});
                entries.push(
                    json!({"ph": "C", "pid": 1, "name": "memory", "ts": ts + dur, "args": args}),
                );
            }
        }
        writeln!(f, "{}", json!({"displayTimeUnit": "ns", "traceEvents": entries}))
    }
}

#[derive(Default)]
pub(crate) struct Recorder {
    is_on: AtomicBool,
    timeline: Mutex<Timeline>,
}

impl Recorder {
    /// Gives what was recorded so far, and keeps the last `capacity` events from now on.
    pub(crate) fn restart(&self, capacity: usize) -> Timeline {
        let mut timeline = lock(&self.timeline);
        self.is_on.store(capacity > 0, Ordering::Relaxed);
        std::mem::replace(&mut timeline, Timeline { capacity, ..Timeline::default() })
    }

    #[inline]
    pub(crate) fn if_on(&self) -> Option<&Self> {
        self.is_on.load(Ordering::Relaxed).then_some(self)
    }

    /// For something that ends now.
    pub(crate) fn record(
        &self,
        activity: Activity,
        name: String,
        start: Instant,
        live_bytes: Option<usize>,
    ) {
        let (end, thread) = (Instant::now(), thread::current());
        let event = Event { activity, name, thread, start, end, live_bytes };
        let mut timeline = lock(&self.timeline);
        timeline.events.push_back(event);
        if timeline.events.len() > timeline.capacity {
            timeline.events.pop_front();
            timeline.dropped += 1;
        }
    }
}
