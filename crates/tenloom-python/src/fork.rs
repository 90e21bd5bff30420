//! Surviving `os.fork`, after which a process has only the thread that called it.
//!
//! A fork waits until no other thread runs tenloom's code, so that no lock of tenloom's is held in the child. There,
//! rayon's global pool has no threads, so each thread that computes joins a pool of its own.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

// The GIL orders every access to these.
static CALLS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
static FORKS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
static HAS_FULL_POOL: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

/// A thread's call into tenloom.
pub(crate) struct Call(());

/// Holds a thread's outermost call back while another thread is about to fork.
pub(crate) fn await_forks(py: Python<'_>) {
    wait_until(py, || FORKS_UNDER_WAY.load(Relaxed) == 0 || IS_FORKING.get());
}

pub(crate) fn enter() -> PyResult<Call> {
    if count() > 0 && rayon::current_thread_index().is_none() {
        // Such a pool lasts as long as the process, so only the first has more threads. 0 stands for all cores.
        let threads = usize::from(HAS_FULL_POOL.swap(true, Relaxed));
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build();
        std::mem::forget(pool.map_err(|error| PyRuntimeError::new_err(error.to_string()))?);
    }
    CALLS_UNDER_WAY.fetch_add(1, Relaxed);
    Ok(Call(()))
}

impl Drop for Call {
    fn drop(&mut self) {
        CALLS_UNDER_WAY.fetch_sub(1, Relaxed);
    }
}

/// Runs Python code within a [`Call`]. A fork does not wait for that code, which may itself be waiting for the fork.
pub(crate) fn paused<T>(_: Python<'_>, work: impl FnOnce() -> T) -> T {
    struct Resume;

    impl Drop for Resume {
        fn drop(&mut self) {
            CALLS_UNDER_WAY.fetch_add(1, Relaxed);
        }
    }

    CALLS_UNDER_WAY.fetch_sub(1, Relaxed);
    let _resume = Resume;
    work()
}

/// How many forks lie between the process that imported the module and this one.
pub(crate) fn count() -> usize {
    FORKS.load(Relaxed)
}

pub(crate) fn install_hooks(py: Python<'_>) -> PyResult<()> {
    // Windows cannot fork.
    let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? else { return Ok(()) };
    let hooks = [
        ("before", wrap_pyfunction!(before, py)?),
        ("after_in_parent", wrap_pyfunction!(after_in_parent, py)?),
        ("after_in_child", wrap_pyfunction!(after_in_child, py)?),
    ];
    register.call((), Some(&hooks.into_py_dict(py)?)).map(drop)
}

#[pyfunction]
fn before(py: Python<'_>) {
    FORKS_UNDER_WAY.fetch_add(1, Relaxed);
    IS_FORKING.set(true);
    wait_until(py, || CALLS_UNDER_WAY.load(Relaxed) == 0);
}

#[pyfunction]
fn after_in_parent() {
    FORKS_UNDER_WAY.fetch_sub(1, Relaxed);
    IS_FORKING.set(false);
}

#[pyfunction]
fn after_in_child() {
    FORKS_UNDER_WAY.store(0, Relaxed);
    IS_FORKING.set(false);
    FORKS.fetch_add(1, Relaxed);
    HAS_FULL_POOL.store(false, Relaxed);
}

fn wait_until(py: Python<'_>, holds: impl Fn() -> bool) {
    while !holds() {
        py.detach(|| std::thread::sleep(Duration::from_micros(200)));
    }
}
