//! The bar that long work shows on a terminal.

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(700);
const LENGTH: f64 = 1e6;

/// It is erased when it is dropped.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    /// `None` unless standard error is a terminal.
    pub(crate) fn on_terminal() -> Option<Self> {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {eta} left").ok()?;
        let is_terminal = std::io::stderr().is_terminal();
        is_terminal.then(|| Self(ProgressBar::new(LENGTH as u64).with_style(style)))
    }

    pub(crate) fn show(&self, fraction: f64, message: String) -> ControlFlow<()> {
        if self.0.elapsed() >= DELAY {
            self.0.set_message(message);
            self.0.set_position((fraction * LENGTH) as u64);
        }
        ControlFlow::Continue(())
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
