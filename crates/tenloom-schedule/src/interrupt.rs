//! Stopping whatever a thread is computing, as Ctrl-C does.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Error, Result};

thread_local! {
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// Ends the runs and eager ops of a thread with [`Error::Cancelled`], between steps and within large products.
///
/// ```
/// use tenloom_schedule::Interrupt;
///
/// assert!(Interrupt::during(Some(Interrupt::when(|| true)), Interrupt::check).is_err());
/// assert!(Interrupt::check().is_ok());
/// ```
#[derive(Clone, Debug)]
pub struct Interrupt {
    is_due: fn() -> bool,
    /// Tells the threads that help.
    is_raised: Arc<AtomicBool>,
}

impl Interrupt {
    /// The computing thread calls `is_due` often, so that must be quick.
    pub fn when(is_due: fn() -> bool) -> Self {
        Self { is_due, is_raised: Arc::default() }
    }

    /// Runs `work` with this as the thread's interrupt, or with none.
    #[inline]
    pub fn during<T>(interrupt: Option<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Interrupt>);

        impl Drop for Restore {
            fn drop(&mut self) {
                _ = CURRENT.try_with(|current| current.replace(self.0.take()));
            }
        }

        // The variable is gone while the thread exits.
        let _restore =
            Restore(CURRENT.try_with(|current| current.replace(interrupt)).ok().flatten());
        work()
    }

    /// This thread's interrupt, for the threads that help it. They see it raised, but never raise it.
    pub fn for_helpers() -> Option<Self> {
        let own = CURRENT.try_with(|current| current.borrow().clone()).ok()??;
        Some(Self { is_due: || false, ..own })
    }

    /// Fails if this thread's interrupt is due.
    #[inline]
    pub fn check() -> Result<()> {
        let state = |own: &Self| (own.is_raised.load(Relaxed), own.is_due);
        match CURRENT.try_with(|current| current.borrow().as_ref().map(state)) {
            Ok(Some((is_raised, is_due))) if is_raised || is_due() => Err(Self::raise()),
            _ => Ok(()),
        }
    }

    #[cold]
    fn raise() -> Error {
        CURRENT.with_borrow(|current| {
            current.iter().for_each(|own| own.is_raised.store(true, Relaxed))
        });
        Error::Cancelled
    }
}
