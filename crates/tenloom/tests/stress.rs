//! Sixteen threads make mixed calls on one runtime with tight bounds. One test has the process to itself.
//!
//! `TENLOOM_CALLS=1000000 cargo test --release -p tenloom --test stress -- --nocapture` is the long version.

#[path = "../../tenloom-kernels/tests/memory/counting.rs"]
mod counting;
#[path = "embedding/fixtures.rs"]
mod fixtures;

use std::collections::BTreeMap;
use std::time::Duration;

use fixtures::{Hook, block_on, cpu, live};
use tenloom::program::Program;
use tenloom::runtime::{Error, InputSignature, Result, Slots};
use tenloom::tensor::{self, Layout, ViewMut};
use tenloom::{Array, DType, ErrorKind, Input, Jit, Runtime, RuntimeOptions, Tensor, jit, trace};

const THREADS: u64 = 16;
const ROUNDS: u64 = 10;
const BUDGET: usize = 1 << 20;
const SLOT_SHAPE: [usize; 2] = [8, 8];
/// The first elements on which the extension op fails, and panics.
const POISONS: [f64; 2] = [-1.0, -2.0];

struct Draw(u64);

impl Draw {
    fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    /// Whole numbers, so that results are exact in any order of summation.
    fn matrix(&mut self, shape: [usize; 2]) -> Tensor {
        let mut elements = Vec::from_iter((0..shape[0] * shape[1]).map(|_| self.below(8) as f64));
        if let Some(&poison) = POISONS.get(self.below(20)) {
            elements[0] = poison;
        }
        Tensor::from_vec(&shape, elements).unwrap()
    }
}

/// Each element plus the sum of its row.
fn spread(x: Array) -> tenloom::Result<Array> {
    x.matmul(&Array::ones([x.dim(1)?, 1.into()])?)?.add(x)
}

fn spread_by_hand(x: &[f64], columns: usize) -> Vec<f64> {
    let of_row = |row: &[f64]| {
        let sum: f64 = row.iter().sum();
        Vec::from_iter(row.iter().map(|x| x + sum))
    };
    x.chunks(columns).flat_map(of_row).collect()
}

struct Server {
    runtime: Runtime,
    plain: Program,
    /// The same after an extension op.
    fragile: Program,
    compiled: Jit<Array, Array>,
    slots: Slots,
}

impl Server {
    fn new() -> Self {
        let runtime = cpu(RuntimeOptions::default()
            .memory_budget(BUDGET)
            .cache_entries(200)
            .cache_bytes(1 << 20)
            .queue_capacity(12)
            .submission_threads(3));
        let hook = Hook::new(|x| match x.to_vec::<f64>()?[0] {
            first if first == POISONS[0] => Err("poisoned".into()),
            first if first == POISONS[1] => std::panic::resume_unwind(Box::new("poisoned")),
            _ => Ok(Tensor::from_vec(x.shape(), x.to_vec::<f64>()?)?),
        });
        let program = |function: &dyn Fn(Array) -> _| {
            trace([Input::of_rank(DType::F64, 2)], function).unwrap().program().clone()
        };
        let (plain, fragile) = (program(&spread), program(&|x| spread(hook.on(x)?)));
        let slots = runtime
            .prepare(&fragile, &[InputSignature::row_major(DType::F64, &SLOT_SHAPE).unwrap()])
            .unwrap()
            .slots(3, &[])
            .unwrap();
        Self { runtime, plain, fragile, compiled: jit(spread), slots }
    }

    /// Checks a result, or that an error had a cause. Tells how the call ended.
    fn call(&self, draw: &mut Draw, kept: &mut Option<Tensor>) -> &'static str {
        let (kind, largest) = (draw.below(7), if draw.below(100) == 0 { 300 } else { 12 });
        let shape =
            if kind == 0 { SLOT_SHAPE } else { [1 + draw.below(largest), 1 + draw.below(largest)] };
        let (x, cancels) = (draw.matrix(shape), kind <= 2 && draw.below(4) == 0);
        let elements = x.to_vec::<f64>().unwrap();
        let poison = POISONS.iter().position(|&poison| kind <= 3 && poison == elements[0]);
        let expected =
            (0..if kind == 2 { 2 } else { 1 }).fold(elements, |x, _| spread_by_hand(&x, shape[1]));
        match self.attempt(kind, x, cancels, draw).and_then(|y| Ok((y.to_vec::<f64>()?, y))) {
            Ok((found, y)) => {
                assert!(found == expected && poison.is_none(), "kind {kind}, shape {shape:?}");
                // A result that lingers puts pressure on the budget. One from a slot would block the others.
                *kept = (kind != 0).then_some(y);
                "right"
            }
            Err(error) => match error.root_cause() {
                Error::Extension { .. } if poison == Some(0) => "failed",
                Error::Panic { .. } if poison == Some(1) => "panicked",
                Error::Cancelled if cancels => "cancelled",
                Error::QueueFull { .. } if kind <= 2 => "queue full",
                Error::Tensor(tensor::Error::OverBudget { bytes, live, .. })
                    if bytes + live > BUDGET =>
                {
                    "over budget"
                }
                error => panic!("kind {kind}, shape {shape:?}: {error}"),
            },
        }
    }

    fn attempt(&self, kind: usize, x: Tensor, cancels: bool, draw: &mut Draw) -> Result<Tensor> {
        let (mut outputs, completion) = match kind {
            0 => {
                let mut slot = if draw.below(2) == 0 {
                    self.slots.acquire()
                } else {
                    block_on(self.slots.acquire_async(), || ())
                };
                slot.input(0)?.copy_from(&x.view()?)?;
                slot.submit()?
            }
            1 => self.runtime.submit(&self.fragile, &[x])?,
            2 => {
                let (first, completion) = self.runtime.submit(&self.fragile, &[x])?;
                // The first run must have ended before its round does.
                let second = self
                    .runtime
                    .submit(&self.plain, &first)
                    .inspect_err(|_| _ = completion.wait())?;
                (second.0, completion)
            }
            3 => return Ok(self.runtime.run(&self.fragile, &[x])?.remove(0)),
            4 => {
                let mut y = vec![0.0; x.layout().len()];
                let output = ViewMut::new(Layout::row_major(x.shape())?, &mut y)?.erased();
                self.runtime
                    .prepare(&self.plain, &[InputSignature::of(&x)])?
                    .run_into(&[x.view()?], &mut [output])?;
                return Ok(Tensor::from_vec(x.shape(), y)?);
            }
            _ => {
                let x = Array::from(x).to(&self.runtime.device()).unwrap();
                return match if kind == 5 { self.compiled.call(x) } else { spread(x) } {
                    Ok(y) => Ok(y.to_tensor().unwrap()),
                    Err(error) => match error.kind() {
                        ErrorKind::Tensor(cause) => Err(cause.clone().into()),
                        _ => panic!("{error}"),
                    },
                };
            }
        };
        if cancels {
            completion.cancel();
        }
        match draw.below(1000) {
            0 => self.runtime.clear_cache(),
            1..300 => _ = completion.wait_timeout(Duration::from_micros(20)),
            300..600 => _ = block_on(completion, || ()),
            _ => {}
        }
        Ok(outputs.remove(0))
    }
}

fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<usize>().ok()? << 10)
}

#[test]
fn mixed_calls_give_right_results_or_typed_errors_in_bounded_memory() {
    let calls: u64 = std::env::var("TENLOOM_CALLS").map_or(20_000, |calls| calls.parse().unwrap());
    let (server, mut endings, mut resident) = (Server::new(), BTreeMap::new(), Vec::new());
    let mut allocated = Vec::new();
    for round in 0..ROUNDS {
        let client = |thread| {
            let (mut draw, mut kept, mut endings) =
                (Draw(round * THREADS + thread), None, BTreeMap::new());
            for _ in 0..calls / ROUNDS / THREADS {
                *endings.entry(server.call(&mut draw, &mut kept)).or_insert(0) += 1;
                let counters = server.runtime.memory().statistics();
                assert!(counters.live_bytes + counters.idle_bytes <= BUDGET, "{counters:?}");
            }
            endings
        };
        std::thread::scope(|scope| {
            let threads =
                Vec::from_iter((0..THREADS).map(|thread| scope.spawn(move || client(thread))));
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap())
                .for_each(|(ending, count)| *endings.entry(ending).or_insert(0) += count);
        });
        allocated.push(counting::bytes_in_use() >> 10);
        resident.extend(resident_bytes().map(|bytes| bytes >> 20));
    }
    let Server { runtime, slots, .. } = server;
    assert_eq!(slots.available(), 3);
    drop(slots);
    println!(
        "{endings:?}\n{:?}\n{:?}\nafter each round, resident MiB: {resident:?}, allocated KiB: {allocated:?}",
        runtime.memory(),
        runtime.cache_statistics()
    );
    assert!(
        ["right", "failed", "panicked", "cancelled", "over budget"]
            .iter()
            .all(|ending| endings.contains_key(ending))
    );
    assert!(live(&runtime) == 0 && runtime.memory().statistics().peak_bytes <= BUDGET);
    // Resident memory also shows how the system's allocator fragments. Here only idle buffers and the cache vary.
    assert!(allocated[allocated.len() - 1] <= allocated[1] + 2 * (BUDGET >> 10), "{allocated:?}");
}
