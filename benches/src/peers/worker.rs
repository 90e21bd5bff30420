//! A contestant's process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use crate::Result;
use crate::contestant::{Contestant, Request};

pub(crate) struct Worker {
    pub contestant: Contestant,
    /// The heading of its column.
    pub label: String,
    /// Whether it failed before its first answer, as when its library is not installed.
    pub is_missing: bool,
    has_answered: bool,
    command: Command,
    /// Started by the first request, and again after a request that failed.
    process: Option<Process>,
}

impl Worker {
    pub(crate) fn new(contestant: Contestant, mut command: Command, threads: usize) -> Self {
        for library in ["OMP", "OPENBLAS", "MKL", "TBLIS", "RAYON", "MATMUL"] {
            command.env(format!("{library}_NUM_THREADS"), threads.to_string());
        }
        command.env("TENSORCONTRACT_THREADS", threads.to_string());
        if !contestant.is_ours() {
            // glibc then keeps freed pages, without which page faults can double a peer's time.
            command.env("MALLOC_MMAP_MAX_", "0");
            command.env("MALLOC_TRIM_THRESHOLD_", (1_u64 << 36).to_string());
        }
        let label = contestant.to_string();
        command.arg(&label).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { contestant, label, is_missing: false, has_answered: false, command, process: None }
    }

    /// A process that has not answered by the `deadline` is killed.
    pub(crate) fn ask(&mut self, request: &Request, deadline: Instant) -> Result<Option<f64>> {
        if self.is_missing {
            return Ok(None);
        }
        let answer = self.exchange(request, deadline);
        self.has_answered |= answer.is_ok();
        self.is_missing = !self.has_answered && Instant::now() < deadline;
        match answer {
            Err(_) if self.is_missing && !self.contestant.is_ours() => Ok(None),
            answer => Ok(answer.map_err(|error| format!("{} failed: {error}", self.label))?),
        }
    }

    fn exchange(&mut self, request: &Request, deadline: Instant) -> Result<Option<f64>> {
        let mut process =
            self.process.take().map_or_else(|| Process::start(&mut self.command), Ok)?;
        let requests = process.child.stdin.as_mut().ok_or("it has no input")?;
        writeln!(requests, "{}", serde_json::to_string(request)?)?;
        let timeout = deadline.saturating_duration_since(Instant::now());
        let line = process.answers.recv_timeout(timeout).map_err(|_| "it gave no answer")?;
        let answer = serde_json::from_str(&line)?;
        self.process = Some(process);
        Ok(answer)
    }
}

/// It is killed when it is dropped.
struct Process {
    child: Child,
    answers: Receiver<String>,
}

impl Process {
    fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.spawn()?;
        let lines = BufReader::new(child.stdout.take().ok_or("it has no output")?).lines();
        let (sender, answers) = mpsc::channel();
        std::thread::spawn(move || {
            lines.map_while(std::io::Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Self { child, answers })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
