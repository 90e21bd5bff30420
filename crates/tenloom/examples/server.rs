//! Serves requests of varying batch size from several threads, under a fixed memory budget.
//!
//! `cargo run --release --example server timeline.json` also writes a timeline for Perfetto.

use std::thread;
use std::time::{Duration, Instant};

use tenloom::cpu::CpuBackend;
use tenloom::tensor::Error::OverBudget;
use tenloom::{
    Array, DType, Device, Error, ErrorKind, Result, Runtime, RuntimeOptions, concatenate, jit,
    keepdims, s,
};

const BUDGET: usize = 2 << 20;
const CLIENTS: u64 = 4;
const REQUESTS: u64 = 40;
const FEATURES: usize = 32;
const PATIENCE: Duration = Duration::from_secs(30);

/// The probabilities of ten classes for each row.
fn classify(batch: Array, [hidden, last]: &[Array; 2]) -> Result<Array> {
    let weights = batch.matmul(hidden)?.tanh()?.matmul(last)?.exp()?;
    weights.divide(weights.sum(keepdims(1))?)
}

/// A batch that does not fit beside the others is served in halves, and a single row waits its turn.
fn serve(model: &impl Fn(Array) -> Result<Array>, device: &Device, batch: Array) -> Result<Array> {
    let (half, start) = (batch.shape()?[0] as i64 / 2, Instant::now());
    loop {
        // The answer is copied out, so that it no longer counts against the budget.
        let answer = model(batch.to(device)?)
            .and_then(|answer| Array::from_vec(answer.shape()?, answer.to_vec::<f32>()?));
        if !matches!(
            answer.as_ref().map_err(Error::kind),
            Err(ErrorKind::Tensor(OverBudget { .. }))
        ) {
            return answer;
        } else if half > 0 {
            let [first, second] =
                [s![..half], s![half..]].map(|rows| serve(model, device, batch.slice(rows)?));
            return concatenate([first?, second?], 0);
        } else if start.elapsed() > PATIENCE {
            return answer;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn main() -> Result<()> {
    let runtime = Runtime::with_options(
        CpuBackend::new(),
        RuntimeOptions::default().memory_budget(BUDGET).cache_entries(32),
    );
    let weights = [
        Array::normal([FEATURES, 256], DType::F32, 1)? / 6,
        Array::normal([256, 10], DType::F32, 2)? / 16,
    ];
    let (model, device) = (jit(|batch| classify(batch, &weights)), runtime.device());
    runtime.start_timeline(100_000);

    let client = |client: u64| -> Result<usize> {
        let mut served = 0;
        for request in client * REQUESTS..(client + 1) * REQUESTS {
            let rows = 1 << (request * 7 % 15);
            let batch = Array::normal([rows, FEATURES], DType::F32, request)?;
            let answer = serve(&model.as_fn(), &device, batch.clone())?;
            assert!((answer - classify(batch, &weights)?).abs()?.max(..)?.item::<f32>()? < 1e-5);
            served += rows;
        }
        Ok(served)
    };
    let served = thread::scope(|scope| {
        let clients =
            Vec::from_iter((0..CLIENTS).map(|number| scope.spawn(move || client(number))));
        clients
            .into_iter()
            .map(|client| client.join().expect("the answers are right"))
            .sum::<Result<usize>>()
    })?;

    let (memory, cache) = (runtime.memory().statistics(), runtime.cache_statistics());
    println!("Served {served} rows in {} requests.", CLIENTS * REQUESTS);
    println!(
        "Memory: {} of {BUDGET} bytes at the peak, {} live now.",
        memory.peak_bytes, memory.live_bytes
    );
    println!(
        "Plans: {} prepared, {} kept in {} bytes.",
        cache.misses, cache.entries, cache.retained_bytes
    );
    assert!(memory.peak_bytes <= BUDGET && memory.live_bytes == 0);
    if let Some(path) = std::env::args().nth(1).filter(|_| !cfg!(test)) {
        std::fs::write(path, runtime.stop_timeline().to_string())?;
    }
    Ok(())
}

#[test]
fn every_request_is_served_within_the_budget() -> Result<()> {
    main()
}
