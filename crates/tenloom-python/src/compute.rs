//! Crossing from Python into tenloom, and back into a Python function.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyRecursionError, PyRuntimeError};
use pyo3::intern;
use pyo3::prelude::*;
use tenloom::program::SourceLine;
use tenloom::schedule::Interrupt;
use tenloom::{Error, Result, called_from};

use crate::errors::exception;
use crate::fork;

/// How often the main thread takes the GIL to run Python's signal handlers.
pub(crate) const BETWEEN_POLLS: Duration = Duration::from_millis(50);
/// Each call within a callback takes native stack, which Python's own limit on recursion does not count.
const MOST_NESTED_CALLS: usize = 100;

thread_local! {
    static THREAD: ThreadState = ThreadState::default();
}

#[derive(Default)]
struct ThreadState {
    /// The number of calls of [`compute`] under way. Above 0, the Python code that runs is a callback.
    depth: Cell<usize>,
    /// The last answer to whether this is the main thread, and how many forks there had been.
    is_main: Cell<Option<(bool, usize)>>,
    last_poll: Cell<Option<Instant>>,
    /// What a signal handler raised during the work.
    signalled: Cell<Option<PyErr>>,
}

/// Runs `work` without the GIL. Ctrl-C ends it, and an error or a panic becomes a Python exception.
pub(crate) fn compute<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    let (mut work, mut result) = (Some(work), None);
    detached(py, &mut || {
        work.take().map_or(Ok(()), |work| work().map(|value| result = Some(value)))
    })?;
    result.ok_or_else(|| PyRuntimeError::new_err("the work gave no result"))
}

/// The part of [`compute`] that is compiled only once.
fn detached(py: Python<'_>, work: &mut (dyn FnMut() -> Result<()> + Send)) -> PyResult<()> {
    THREAD.with(|thread| {
        let depth = thread.depth.get();
        if depth >= MOST_NESTED_CALLS {
            return Err(PyRecursionError::new_err(format!(
                "transformed functions are nested more than {MOST_NESTED_CALLS} deep"
            )));
        }
        let line = if depth > 0 { users_line(py) } else { None };
        let interrupt = thread.is_main(py)?.then(|| Interrupt::when(is_signalled));
        if depth == 0 {
            fork::await_forks(py);
        }
        let _under_way = fork::enter()?;
        thread.depth.set(depth + 1);
        let outcome = py.detach(|| {
            catch_unwind(AssertUnwindSafe(|| {
                Interrupt::during(interrupt, || called_from(line, work))
            }))
        });
        thread.depth.set(depth);
        match (thread.signalled.take(), outcome) {
            (Some(signalled), _) => Err(signalled),
            (None, Ok(result)) => result.map_err(|error| exception(py, &error)),
            (None, Err(panic)) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                Err(PyRuntimeError::new_err(format!("tenloom has a bug, and panicked: {text}")))
            }
        }
    })
}

/// From within [`compute`], runs Python code. Its exception comes out of `compute` as it was raised.
pub(crate) fn call_back<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let is_computing = THREAD.with(|thread| thread.depth.get() > 0);
    Python::attach(|py| if is_computing { fork::paused(py, || work(py)) } else { work(py) })
        .map_err(Error::custom)
}

impl ThreadState {
    fn is_main(&self, py: Python<'_>) -> PyResult<bool> {
        if let Some((is_main, _)) = self.is_main.get().filter(|&(_, forks)| forks == fork::count())
        {
            return Ok(is_main);
        }
        let threading = py.import("threading")?;
        let main = threading.call_method0("main_thread")?.getattr("ident")?;
        let is_main = main.eq(threading.call_method0("get_ident")?)?;
        self.is_main.set(Some((is_main, fork::count())));
        Ok(is_main)
    }
}

fn is_signalled() -> bool {
    THREAD.with(|thread| {
        let now = Instant::now();
        if thread.last_poll.get().is_some_and(|last| now - last < BETWEEN_POLLS) {
            return false;
        }
        thread.last_poll.set(Some(now));
        let raised = Python::attach(|py| fork::paused(py, || py.check_signals())).err();
        raised.map(|raised| thread.signalled.set(Some(raised))).is_some()
    })
}

/// The innermost line of Python outside this package.
fn users_line(py: Python<'_>) -> Option<SourceLine> {
    static FILES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());

    let is_own = |frame: &Bound<'_, PyAny>| {
        let package =
            frame.getattr(intern!(py, "f_globals"))?.get_item(intern!(py, "__package__"))?;
        package.eq(intern!(py, "tenloom"))
    };
    let mut frame =
        py.import(intern!(py, "sys")).ok()?.call_method0(intern!(py, "_getframe")).ok()?;
    while is_own(&frame).unwrap_or(false) {
        frame = frame.getattr(intern!(py, "f_back")).ok()?;
    }
    let line = frame.getattr(intern!(py, "f_lineno")).ok()?.extract().ok()?;
    let name =
        frame.getattr(intern!(py, "f_code")).ok()?.getattr(intern!(py, "co_filename")).ok()?;
    let name: &str = name.extract().ok()?;
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    let file = files.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    files.insert(file);
    Some(SourceLine { file, line })
}
