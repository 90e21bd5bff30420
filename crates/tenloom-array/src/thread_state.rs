//! What the current thread is in the middle of: a library function, a trace, or both.

use std::cell::Cell;
use std::panic::Location;
use std::thread::LocalKey;

use tenloom_program::{Provenance, SourceLine};

use crate::trace::Trace;
use crate::{Error, ErrorKind, Flattened, Result, Tree};

thread_local! {
    /// The outermost library function that is running, and the user's line that called it.
    static CALL: Cell<Option<Site>> = const { Cell::new(None) };
    /// What stands for the Rust caller's line, during [`called_from`].
    static ORIGIN: Cell<Option<Option<SourceLine>>> = const { Cell::new(None) };
    /// The innermost trace whose function is running.
    static TRACE: Cell<Option<Trace>> = const { Cell::new(None) };
}

/// Runs the body of a public function, whose name and caller then go on its errors and its ops.
/// The functions that it is composed of leave no mark.
#[track_caller]
#[inline]
pub(crate) fn call<T>(function: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    Site::here(function).call(body)
}

/// Runs the body of a function that another crate offers, as if it were built in: errors open with its name,
/// and traced ops point to its caller's line. Mark that function `#[track_caller]`.
///
/// That holds inside the loops, branches and rules of the body too. Call a function of the user's through [`as_caller`].
#[track_caller]
pub fn call_as<T>(function: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let site = Site { covers_callbacks: true, ..Site::here(function) };
    site.call(|| body().map_err(Error::without_op_name))
}

/// Within [`call_as`], runs code of the caller's, whose errors and ops keep their own names and lines.
pub fn as_caller<T>(function: impl FnOnce() -> T) -> T {
    let _restore = Replaced::new(&CALL, None);
    function()
}

/// For a binding to another language: the ops that `work` traces point to this line, or to none, and not to Rust's.
#[inline]
pub fn called_from<T>(line: Option<SourceLine>, work: impl FnOnce() -> T) -> T {
    let _restore = Replaced::new(&ORIGIN, Some(line));
    work()
}

/// A public function, and the user's line that called it. A transform keeps one for the closure that it gives.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    function: &'static str,
    location: &'static Location<'static>,
    /// Whether the closures that it hands to loops and transforms are its own, and not the user's.
    covers_callbacks: bool,
}

impl Site {
    #[track_caller]
    #[inline]
    pub(crate) fn here(function: &'static str) -> Self {
        Self { function, location: Location::caller(), covers_callbacks: false }
    }

    /// As [`call`].
    #[inline]
    pub(crate) fn call<T>(self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let outer = CALL.get();
        let _restore = Replaced::new(&CALL, outer.or(Some(self)));
        body().map_err(
            |error| if outer.is_none() { handed_to_user(error, self.function) } else { error },
        )
    }

    /// The function that a transform returns: it flattens its argument, and runs `body` as a call from here.
    pub(crate) fn wrap<In: Tree, T>(
        self,
        body: impl Fn(&Flattened) -> Result<T>,
    ) -> impl Fn(In) -> Result<T> {
        move |arguments| {
            let x = Flattened::of(&arguments);
            self.call(|| body(&x))
        }
    }
}

#[cold]
fn handed_to_user(error: Error, function: &'static str) -> Error {
    // The user's function may handle the error and go on, and at other sizes there might be none.
    if let Some(trace) = active_trace().filter(|_| !matches!(error.kind(), ErrorKind::Traced)) {
        trace.fix_sizes();
    }
    error.within(function)
}

/// Runs a function of the user's, as part of `trace` if there is one.
pub(crate) fn call_back<T>(trace: Option<&Trace>, function: impl FnOnce() -> T) -> T {
    let site = CALL.get().filter(|site| site.covers_callbacks);
    let _restore = (Replaced::new(&CALL, site), Replaced::new(&TRACE, trace.cloned()));
    function()
}

/// Runs library code as part of `trace`.
pub(crate) fn as_part_of<T>(trace: &Trace, work: impl FnOnce() -> T) -> T {
    let _restore = Replaced::new(&TRACE, Some(trace.clone()));
    work()
}

/// Runs a backend. A rayon worker that waits in there takes up unrelated tasks of the user's, which
/// must not see this thread's state.
pub(crate) fn isolated<T>(work: impl FnOnce() -> T) -> T {
    let _restore = (Replaced::new(&CALL, None), Replaced::new(&TRACE, None));
    work()
}

pub(crate) fn function_name() -> &'static str {
    CALL.get().map_or("call", |site| site.function)
}

pub(crate) fn provenance() -> Provenance {
    let Some(site) = CALL.get() else { return Provenance::default() };
    let origin = ORIGIN.get().map(|line| line.map(Provenance::from).unwrap_or_default());
    origin.unwrap_or_else(|| site.location.into()).calling(site.function)
}

pub(crate) fn active_trace() -> Option<Trace> {
    let replaced = Replaced::new(&TRACE, None);
    replaced.earlier.clone()
}

/// Puts a variable's earlier value back when dropped.
struct Replaced<T: 'static> {
    variable: &'static LocalKey<Cell<Option<T>>>,
    earlier: Option<T>,
}

impl<T> Replaced<T> {
    #[inline]
    fn new(variable: &'static LocalKey<Cell<Option<T>>>, value: Option<T>) -> Self {
        // The variable is gone if arrays are used while the thread's other locals are dropped.
        Self { variable, earlier: variable.try_with(|cell| cell.replace(value)).ok().flatten() }
    }
}

impl<T> Drop for Replaced<T> {
    #[inline]
    fn drop(&mut self) {
        _ = self.variable.try_with(|cell| cell.set(self.earlier.take()));
    }
}
