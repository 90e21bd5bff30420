//! Times tenloom and other libraries on the same cases, in turns, and prints the ratios.
//!
//! Each contestant has a process of its own that lasts for the whole run. For a case, all load the
//! same operands, their results are compared, and then each in turn reports its best time, over
//! several rounds. So a machine whose speed drifts treats them alike.

mod chart;
mod contestant;
mod native;
mod table;

use std::path::{Path, PathBuf};

use clap::Parser;
use tenloom::{Array, DType};
use tenloom_benches::{Case, SUITES, Work, suite};

use contestant::{Contestant, Processor, Request, Worker};
use table::Table;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const GPU_SUITES: &[&str] = &["contractions", "matmul", "permutations", "fused"];

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench --peers")]
struct Arguments {
    /// Suites, single cases, or JSON files that list {"name", "einsum", "shapes"} and perhaps "path" [default: every suite]
    selection: Vec<String>,

    /// [default: f64, or f32 on a GPU]
    #[arg(long, value_delimiter = ',')]
    dtype: Vec<Precision>,

    /// On a GPU the peers are PyTorch and a plain copy
    #[arg(long, default_value = "cpu")]
    device: Processor,

    #[arg(long, default_value_t = 2)]
    threads: usize,

    /// How often each contestant has its turn at a case
    #[arg(long, default_value_t = 4)]
    rounds: usize,

    /// Whose time is divided by the others'
    #[arg(long, default_value = "tenloom")]
    subject: Contestant,

    /// Also draw the last table as a chart
    #[arg(long, value_name = "OUT.svg")]
    chart: Option<PathBuf>,

    /// Whom to compare with [default: everyone who can run the case]
    #[arg(long, value_delimiter = ',')]
    against: Vec<Contestant>,

    /// An interpreter that has the Python libraries
    #[arg(long, default_value = "python3")]
    python: PathBuf,

    /// The program that is built from benches/rivals
    #[arg(long, hide = true)]
    rivals: Option<PathBuf>,

    /// Serve as this contestant's process
    #[arg(long, hide = true)]
    worker: Option<Contestant>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    F32,
    F64,
    /// Complex f32
    C32,
    /// Complex f64
    C64,
}

impl Precision {
    fn dtype(self) -> DType {
        [DType::F32, DType::F64, DType::Complex32, DType::Complex64][self as usize]
    }
}

fn main() -> Result {
    let mut arguments = Arguments::parse();
    if let Some(contestant) = arguments.worker {
        return native::serve(contestant);
    }
    let (suites, precision, everyone) = match arguments.device {
        Processor::Cpu => {
            let rivals = arguments.rivals.as_ref().map_or(&[][..], |_| Contestant::RIVALS);
            (SUITES, Precision::F64, [Contestant::PEERS, rivals].concat())
        }
        Processor::Gpu => (GPU_SUITES, Precision::F32, Contestant::ON_GPUS.into()),
    };
    arguments.dtype.extend(arguments.dtype.is_empty().then_some(precision));
    if arguments.selection.is_empty() {
        arguments.selection = suites.iter().map(|&name| name.into()).collect();
    }
    let selection = arguments
        .selection
        .iter()
        .map(|name| Ok((name, cases(name)?)))
        .collect::<Result<Vec<_>>>()?;

    let peers = if arguments.against.is_empty() { &everyone } else { &arguments.against };
    let contestants = [&[arguments.subject][..], peers].concat();
    if let Some(other) =
        contestants.iter().find(|&it| *it != Contestant::Tenloom && !everyone.contains(it))
        && arguments.device == Processor::Gpu
    {
        return Err(format!("{other} does not run on a GPU").into());
    }
    let start = |&contestant| {
        Worker::start(
            contestant,
            &arguments.python,
            arguments.rivals.as_deref(),
            arguments.threads,
            arguments.device,
        )
    };
    let mut workers = contestants.iter().map(start).collect::<Result<Vec<_>>>()?;

    let folder = tempfile::tempdir()?;
    for (name, cases) in &selection {
        for dtype in arguments.dtype.iter().map(|precision| precision.dtype()) {
            let typed = if cases.iter().any(|case| case.dtype.is_none()) {
                format!(" in {dtype}")
            } else {
                String::new()
            };
            let title = match arguments.device {
                Processor::Cpu => format!("{name}{typed} on {} thread(s)", arguments.threads),
                Processor::Gpu => format!("{name}{typed} on a GPU"),
            };
            println!("\n{title}\n");
            let mut table = Table::start(&contestants);
            for case in cases {
                let able = load(case, dtype, arguments.device, &mut workers, folder.path())?;
                table.add(&case.name, race(&mut workers, &able, arguments.rounds)?);
            }
            table.finish();
            arguments.chart.iter().try_for_each(|path| {
                std::fs::write(path, chart::draw(&title, &contestants, table.rows()))
            })?;
        }
    }
    Ok(())
}

fn cases(name: &str) -> Result<Vec<Case>> {
    if name.ends_with(".json") {
        return Ok(serde_json::from_str(
            &std::fs::read_to_string(name).map_err(|error| format!("{name}: {error}"))?,
        )?);
    }
    let single =
        || SUITES.iter().filter_map(|name| suite(name)).flatten().find(|case| case.name == name);
    Ok(suite(name)
        .or_else(|| Some(vec![single()?]))
        .ok_or(format!("{name} is no case, and none of the suites {SUITES:?}"))?)
}

/// Says which workers can run the case, once their results are found to agree with the first's.
fn load(
    case: &Case,
    dtype: DType,
    processor: Processor,
    workers: &mut [Worker],
    folder: &Path,
) -> Result<Vec<bool>> {
    let mut operands = Vec::new();
    for (number, operand) in case.operands(dtype)?.iter().enumerate() {
        operands.push(folder.join(format!("{number}.npy")));
        tenloom::save(&operands[number], operand)?;
    }
    let result = folder.join("result.npy");
    let request = Request::Load {
        work: case.work.clone(),
        path: case.path.clone(),
        phase: case.phase,
        processor,
        operands,
        result: result.clone(),
    };
    _ = std::fs::remove_file(result.with_extension("mlir"));
    let (mut able, mut ours) = (Vec::new(), None::<Array>);
    for worker in workers {
        let is_able = worker.ask(&request)?.is_some();
        able.push(is_able);
        if is_able && !worker.contestant.is_a_limit() {
            let found = tenloom::load(&result)?;
            if !agree(case, &found, ours.get_or_insert(found.clone()))? {
                return Err(format!(
                    "{}: {} disagrees with the subject",
                    case.name, worker.contestant
                )
                .into());
            }
        }
    }
    Ok(able)
}

fn agree(case: &Case, x: &Array, y: &Array) -> tenloom::Result<bool> {
    let tolerance = match (&case.work, x.dtype().real()) {
        // Two sweeps are only as near to each other as to convergence.
        (Work::Dmrg(_), _) => 1e-6,
        // Some peers add millions of terms one after another.
        (_, DType::F32) => 2e-3,
        _ => 1e-10,
    };
    let size = y.abs()?.maximum(y.abs()?.mean(..)?)?;
    Ok(x.shape()? == y.shape()? && (x - y).abs()?.less_equal(size * tolerance)?.all(..)?.item()?)
}

/// Each worker's best time.
fn race(workers: &mut [Worker], able: &[bool], rounds: usize) -> Result<Vec<Option<f64>>> {
    let mut best = vec![None; workers.len()];
    for _ in 0..rounds {
        for number in (0..workers.len()).filter(|&number| able[number]) {
            // The last contestant's threads spin for a while before they sleep.
            std::thread::sleep(std::time::Duration::from_millis(60));
            let time = workers[number].ask(&Request::Time { seconds: 0.08 })?;
            best[number] = best[number].into_iter().chain(time).reduce(f64::min);
        }
    }
    Ok(best)
}
