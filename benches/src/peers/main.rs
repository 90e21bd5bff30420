//! Times tenloom and other libraries on the same cases, in turns, and prints the ratios.
//!
//! Each contestant has a process of its own that lasts for the whole run. For a case, all load the
//! same operands, their results are compared, and then each in turn reports its best time, over
//! several rounds. So a machine whose speed drifts treats them alike.

mod chart;
mod contestant;
mod limits;
mod native;
mod table;
mod worker;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Parser;
use tenloom::{Array, DType};
use tenloom_benches::{Case, SUITES, Work, suite};

use contestant::{Contestant, Processor, Request};
use table::Table;
use worker::Worker;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const GPU_SUITES: &[&str] = &["contractions", "matmul", "permutations", "fused"];

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench --peers")]
struct Arguments {
    /// Suites, cases joined by commas, or JSON files that list {"name", "einsum", "shapes"} and perhaps "path" [default: every suite]
    selection: Vec<String>,

    /// [default: f64, or f32 with --device gpu]
    #[arg(long, value_delimiter = ',')]
    dtype: Vec<Precision>,

    /// On a GPU the peers are PyTorch, JAX and a plain copy
    #[arg(long, default_value = "cpu")]
    device: Processor,

    #[arg(long, default_value_t = 2)]
    threads: usize,

    /// How often each contestant has its turn at a case
    #[arg(long, default_value_t = 4)]
    rounds: usize,

    /// How long a turn lasts, in milliseconds
    #[arg(long, default_value_t = 80)]
    turn: u64,

    /// Whose time is divided by the others'
    #[arg(long, default_value = "tenloom")]
    subject: Contestant,

    /// Also draw the last table as a chart
    #[arg(long, value_name = "OUT.svg")]
    chart: Option<PathBuf>,

    /// Whom to compare with [default: everyone who can run the case]
    #[arg(long, value_delimiter = ',')]
    against: Vec<Contestant>,

    /// Compare with another build of this program, and with no peer but those of --against
    #[arg(long, value_name = "PEERS")]
    baseline: Option<PathBuf>,

    /// Compare the subject on 1 thread with itself on 2, 4, ... up to --threads, so that the ratios are speed-ups
    #[arg(long, conflicts_with_all = ["against", "baseline", "device"])]
    scaling: bool,

    /// End within this time, and name the cases that were cut
    #[arg(long, default_value_t = u32::MAX, hide_default_value = true)]
    seconds: u32,

    /// An interpreter that has the Python libraries
    #[arg(long, default_value = "python3")]
    python: PathBuf,

    /// The folder of the Python contestants
    #[arg(long, hide = true, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/python"))]
    scripts: PathBuf,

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
    let arguments = Arguments::parse();
    if let Some(contestant) = arguments.worker {
        return native::serve(contestant);
    }
    let (mut workers, tables) = (arguments.workers()?, arguments.tables()?);
    let (folder, limit) = (tempfile::tempdir()?, Duration::from_secs(arguments.seconds.into()));
    let (end, mut failures) = (Instant::now() + limit, 0);
    // A tiny case starts every process, so that importing a library is not charged to the first table.
    let tiny = &cases("matmul8")?[0];
    if let Err(error) = load(tiny, DType::F32, arguments.device, &mut workers, folder.path(), end)
        && Instant::now() < end
    {
        return Err(error);
    }
    let mut cases_left = tables.iter().map(|(_, cases, _)| cases.len() as u32).sum::<u32>();
    for (title, cases, dtype) in &tables {
        // A table has time in proportion to its cases, and passes on what it does not use.
        let per_case = end.saturating_duration_since(Instant::now()) / cases_left.max(1);
        let last_start = Instant::now() + per_case * cases.len() as u32;
        cases_left -= cases.len() as u32;

        let mut table = Table::start(title, &workers);
        for case in cases {
            if Instant::now() >= last_start {
                table.cut(&case.name);
                continue;
            }
            // One slow case may not use up the time of the later tables.
            let deadline = end.min(last_start + limit / 8);
            let times = load(case, *dtype, arguments.device, &mut workers, folder.path(), deadline)
                .and_then(|able| {
                    race(
                        &mut workers,
                        &able,
                        (arguments.rounds, Duration::from_millis(arguments.turn)),
                        deadline,
                    )
                });
            match times {
                Ok(times) => table.add(&case.name, times),
                Err(_) if Instant::now() >= deadline => table.cut(&case.name),
                Err(error) => {
                    table.fail(&case.name, &error.to_string());
                    failures += 1;
                }
            }
        }
        table.finish();
        if let Some(path) = &arguments.chart {
            let peers = Vec::from_iter(workers[1..].iter().map(|peer| peer.label.as_str()));
            std::fs::write(path, chart::draw(title, &peers, table.rows()))?;
        }
    }
    for worker in workers.iter().filter(|worker| worker.is_missing) {
        println!("\nMissing: {}, which could not be started.", worker.label);
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} case(s) failed").into()) }
}

impl Arguments {
    /// The subject, and then those whom it is compared with.
    fn workers(&self) -> Result<Vec<Worker>> {
        let worker = |contestant, threads| -> Result<_> {
            Ok(Worker::new(contestant, self.command(contestant)?, threads))
        };
        if self.scaling {
            let doubling = (0..).map(|power| 1 << power).take_while(|&count| count < self.threads);
            let labelled = |threads| {
                let mut worker = worker(self.subject, threads)?;
                worker.label = format!("on {threads}");
                Ok(worker)
            };
            return doubling.chain([self.threads]).map(labelled).collect();
        }
        let rivals = self.rivals.as_ref().map_or(&[][..], |_| Contestant::RIVALS);
        let peers = match self.device {
            _ if !self.against.is_empty() || self.baseline.is_some() => self.against.clone(),
            Processor::Cpu => [Contestant::PEERS, rivals].concat(),
            Processor::Gpu | Processor::Cuda => Contestant::ON_GPUS.into(),
        };
        let contestants = [self.subject].into_iter().chain(peers);
        let mut workers =
            contestants.map(|it| worker(it, self.threads)).collect::<Result<Vec<_>>>()?;
        if let Some(program) = &self.baseline {
            let mut baseline = Worker::new(self.subject, as_worker(program), self.threads);
            baseline.label = "baseline".into();
            workers.push(baseline);
        }
        Ok(workers)
    }

    /// The program that serves as a contestant, whose name is still to be added as the last argument.
    fn command(&self, contestant: Contestant) -> Result<Command> {
        use Contestant::{
            Copy, Inductor, Jax, Numpy, Python, Tblis, Tenferro, Tenloom, Tensorcontract, Torch,
        };
        match (contestant, self.device) {
            (Python | Numpy | Tblis | Inductor, Processor::Cpu)
            | (Torch | Jax, _)
            | (Copy, Processor::Gpu | Processor::Cuda) => {
                let mut command = Command::new(&self.python);
                command.arg("-B").arg(self.scripts.join("worker.py"));
                Ok(command)
            }
            (Tenferro | Tensorcontract, Processor::Cpu) => {
                let rivals = self.rivals.as_ref().ok_or(format!("{contestant} needs --rivals"))?;
                Ok(Command::new(rivals))
            }
            (Tenloom, _) | (_, Processor::Cpu) => Ok(as_worker(&std::env::current_exe()?)),
            _ => Err(format!("{contestant} does not run on a GPU").into()),
        }
    }

    /// The title, the cases and the dtype of each table to print.
    fn tables(&self) -> Result<Vec<(String, Vec<Case>, DType)>> {
        let (suites, precision, place) = match self.device {
            Processor::Cpu if self.scaling => (SUITES, Precision::F64, "1 thread".into()),
            Processor::Cpu => (SUITES, Precision::F64, format!("{} thread(s)", self.threads)),
            Processor::Gpu => (GPU_SUITES, Precision::F32, "a GPU".into()),
            Processor::Cuda => (GPU_SUITES, Precision::F64, "a GPU, through CUDA".into()),
        };
        let chosen = Vec::from_iter(self.selection.iter().map(String::as_str));
        let precisions = if self.dtype.is_empty() { &[precision][..] } else { &self.dtype };
        let mut tables = Vec::new();
        for name in if chosen.is_empty() { suites } else { &chosen } {
            let cases = cases(name)?;
            let has_own_dtypes = cases.iter().all(|case| case.dtype.is_some());
            for dtype in precisions.iter().map(|precision| precision.dtype()) {
                let typed = if has_own_dtypes { String::new() } else { format!(" in {dtype}") };
                tables.push((format!("{name}{typed} on {place}"), cases.clone(), dtype));
            }
        }
        Ok(tables)
    }
}

/// Starts a build of this program as a contestant.
fn as_worker(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("--worker");
    command
}

fn cases(name: &str) -> Result<Vec<Case>> {
    if name.ends_with(".json") {
        let text = std::fs::read_to_string(name).map_err(|error| format!("{name}: {error}"))?;
        return Ok(serde_json::from_str(&text)?);
    }
    let single = |name: &str| {
        let mut all = SUITES.iter().filter_map(|name| suite(name)).flatten();
        let case = all.find(|case| case.name == name);
        Ok(case.ok_or(format!("{name} is no case, and none of the suites {SUITES:?}"))?)
    };
    suite(name).map_or_else(|| name.split(',').map(single).collect(), Ok)
}

/// Says which workers can run the case, once their results are found to agree with the first's.
fn load(
    case: &Case,
    dtype: DType,
    processor: Processor,
    workers: &mut [Worker],
    folder: &Path,
    deadline: Instant,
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
    let (mut able, mut ours) = (vec![false; workers.len()], None::<Array>);
    let mut in_turn = Vec::from_iter(workers.iter_mut().zip(&mut able));
    // What tenloom imports comes from JAX.
    in_turn.sort_by_key(|(worker, _)| {
        matches!(case.work, Work::Imported(_)) && worker.contestant != Contestant::Jax
    });
    for (worker, is_able) in in_turn {
        *is_able = worker.ask(&request, deadline)?.is_some();
        if *is_able && !worker.contestant.is_a_limit() {
            let found = tenloom::load(&result)?;
            if !agree(case, &found, ours.get_or_insert(found.clone()))? {
                return Err(format!("{} disagrees with the subject", worker.label).into());
            }
        }
    }
    Ok(able)
}

fn agree(case: &Case, x: &Array, y: &Array) -> tenloom::Result<bool> {
    let tolerance = match (&case.work, x.dtype().real()) {
        // Each library has its own random numbers.
        (Work::Op(name), _) if ["uniform", "normal"].contains(&name.as_str()) => {
            return Ok(x.shape()? == y.shape()?);
        }
        // Two sweeps are only as near to each other as to convergence.
        (Work::Dmrg(_), _) => 1e-6,
        // Some peers add millions of terms one after another.
        (_, DType::F32 | DType::F16) => 2e-3,
        _ => 1e-10,
    };
    let (x, y) = (&x.astype(DType::Complex64)?, &y.astype(DType::Complex64)?);
    let size = y.abs()?.maximum(y.abs()?.mean(..)?)?;
    Ok(x.shape()? == y.shape()? && (x - y).abs()?.less_equal(size * tolerance)?.all(..)?.item()?)
}

/// Each worker's best time.
fn race(
    workers: &mut [Worker],
    able: &[bool],
    (rounds, turn): (usize, Duration),
    deadline: Instant,
) -> Result<Vec<Option<f64>>> {
    let mut best = vec![None; workers.len()];
    for _ in 0..rounds {
        for number in (0..workers.len()).filter(|&number| able[number]) {
            // The last contestant's threads spin for a while before they sleep.
            std::thread::sleep(turn * 3 / 4);
            let time =
                workers[number].ask(&Request::Time { seconds: turn.as_secs_f64() }, deadline)?;
            best[number] = best[number].into_iter().chain(time).reduce(f64::min);
        }
    }
    Ok(best)
}
