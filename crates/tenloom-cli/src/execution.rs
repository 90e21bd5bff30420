//! The options of the commands that compute: the device, threads and timing.

use std::fmt;
use std::io::Write;
use std::num::NonZero;
use std::time::{Duration, Instant};

use tenloom::{Array, Tree, jit};

use crate::error::Result;
use crate::progress::Progress;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    pub device: crate::device::Choice,

    /// Compute on this many threads [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    /// Time preparing and the best of N warm calls, and print both as a last line of JSON
    #[arg(long, value_name = "N")]
    repeat: Option<NonZero<u64>>,
}

pub(crate) struct Timings {
    prepare: Duration,
    best: Duration,
}

impl Options {
    /// The option that prints to standard output, if it is given.
    pub(crate) fn printing(&self) -> Option<&'static str> {
        self.repeat.map(|_| "--repeat")
    }

    /// With `--emit`, writes the source of a function's kernels, lists the files, and gives true.
    pub(crate) fn emit<Out: Tree>(
        &self,
        function: impl Fn(Vec<Array>) -> tenloom::Result<Out>,
        inputs: &[Array],
        out: &mut dyn Write,
    ) -> Result<bool> {
        let Some(folder) = self.device.checked_emit_folder()? else { return Ok(false) };
        let files = self
            .device
            .emit(folder, |device| Ok(jit(function).on(device).explain(inputs.to_vec())?))?;
        files.iter().try_for_each(|file| writeln!(out, "{}", file.display()))?;
        Ok(true)
    }

    /// Compiles and calls a function, and times it if asked to.
    pub(crate) fn execute<Out: Tree + Send>(
        &self,
        function: impl Fn(Vec<Array>) -> tenloom::Result<Out> + Send,
        inputs: &[Array],
    ) -> Result<(Out, Option<Timings>)> {
        self.on_threads(move || {
            let device = self.device.open()?;
            let inputs =
                inputs.iter().map(|x| x.to(&device)).collect::<tenloom::Result<Vec<_>>>()?;
            let (compiled, start) = (jit(function).on(&device), Instant::now());
            compiled.prepare(inputs.to_vec())?;
            let prepare = start.elapsed();
            let first = match Progress::on_terminal() {
                Some(bar) => compiled.call_watched(inputs.to_vec(), |fraction| {
                    bar.show(fraction, "computing".into())
                })?,
                None => compiled.call(inputs.to_vec())?,
            };
            let finished = |outputs| Ok(device.runtime().synchronize().map(|()| outputs)?);
            self.repeat(prepare, finished(first)?, || finished(compiled.call(inputs.to_vec())?))
        })
    }

    pub(crate) fn on_threads<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let threads = self.threads.map_or(0, usize::from);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(work)
    }

    /// Makes the timed calls that follow the first, if any are asked for.
    pub(crate) fn repeat<Out>(
        &self,
        prepare: Duration,
        first: Out,
        call: impl Fn() -> tenloom::Result<Out>,
    ) -> Result<(Out, Option<Timings>)> {
        let (mut outputs, mut best) = (first, None);
        for _ in 0..self.repeat.map_or(0, NonZero::get) {
            drop(outputs);
            let start = Instant::now();
            outputs = call()?;
            best = Some(start.elapsed().min(best.unwrap_or(Duration::MAX)));
        }
        Ok((outputs, best.map(|best| Timings { prepare, best })))
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prepare, best) = (self.prepare.as_secs_f64(), self.best.as_secs_f64());
        write!(f, r#"{{"prepare_seconds": {prepare:.9}, "best_seconds": {best:.9}}}"#)
    }
}
