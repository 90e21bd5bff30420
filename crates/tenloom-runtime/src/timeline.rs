//! Recording what ran when, for a trace viewer.

use std::collections::VecDeque;
use std::fmt::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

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
        f.write_str(r#"{"displayTimeUnit": "ns", "traceEvents": ["#)?;
        f.write_str("\n")?;
        f.write_str(
            r#"{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "tenloom"}}"#,
        )?;
        let (mut events, mut threads) = (Vec::from_iter(&self.events), FxHashMap::default());
        // A viewer takes the first of two events that start together for the outer one.
        events.sort_by_key(|event| (event.start, std::cmp::Reverse(event.end)));
        for event in &events {
            let next = threads.len() + 1;
            let tid = *threads.entry(event.thread.id()).or_insert(next);
            if tid == next {
                let name = Quoted(event.thread.name().unwrap_or("thread"));
                write!(
                    f,
                    r#",{LINE}{{"ph": "M", "pid": 1, "tid": {tid}, "name": "thread_name", "args": {{"name": {name}}}}}"#
                )?;
            }
            let (category, name) =
                (format!("{:?}", event.activity).to_lowercase(), Quoted(&event.name));
            let [start, end, length] = [
                event.start - events[0].start,
                event.end - events[0].start,
                event.end - event.start,
            ]
            .map(Micros);
            write!(
                f,
                r#",{LINE}{{"ph": "X", "pid": 1, "tid": {tid}, "cat": "{category}", "name": {name}, "ts": {start}, "dur": {length}}}"#
            )?;
            if let Some(live) = event.live_bytes {
                write!(
                    f,
                    r#",{LINE}{{"ph": "C", "pid": 1, "name": "memory", "ts": {end}, "args": {{"live bytes": {live}}}}}"#
                )?;
            }
        }
        f.write_str("\n]}\n")
    }
}

const LINE: char = '\n';

struct Micros(Duration);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.as_micros(), self.0.subsec_nanos() % 1000)
    }
}

/// A JSON string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' | ..' ' => write!(f, "\\u{:04x}", u32::from(c)),
            c => f.write_char(c),
        })?;
        f.write_char('"')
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
        let mut timeline = self.timeline();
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
        let event = Event {
            activity,
            name,
            end: Instant::now(),
            thread: thread::current(),
            start,
            live_bytes,
        };
        let mut timeline = self.timeline();
        timeline.events.push_back(event);
        if timeline.events.len() > timeline.capacity {
            timeline.events.pop_front();
            timeline.dropped += 1;
        }
    }

    fn timeline(&self) -> MutexGuard<'_, Timeline> {
        // The list is whole wherever a panic could arise.
        self.timeline.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
