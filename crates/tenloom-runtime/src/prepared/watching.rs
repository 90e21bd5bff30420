//! Running a program while a callback looks on.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tenloom_tensor::Tensor;

use super::Prepared;
use crate::{Result, RunContext, Tensors};

const BETWEEN_REPORTS: Duration = Duration::from_millis(50);

impl Prepared {
    /// As [`Self::run`]. `callback` is told which fraction is done: at the start, and then between kernels,
    /// 20 times a second at most. If it breaks, the run fails with [`Error::Cancelled`](crate::Error::Cancelled).
    ///
    /// In a program that finds sizes as it runs or calls extensions, each stretch between those points counts from 0.
    pub fn run_watched(
        &self,
        arguments: &[Tensor],
        callback: impl FnMut(f64) -> ControlFlow<()> + Send,
    ) -> Result<Tensors> {
        self.check(arguments.iter())?;
        let (stop, watcher) = (AtomicBool::new(false), Mutex::new((callback, None::<Instant>)));
        let progress = |fraction: f64| {
            let Ok(mut watcher) = watcher.try_lock() else { return };
            if watcher.1.is_none_or(|last| last.elapsed() >= BETWEEN_REPORTS) {
                stop.fetch_or(watcher.0(fraction.min(1.0)).is_break(), Ordering::Relaxed);
                watcher.1 = Some(Instant::now());
            }
        };
        let context =
            RunContext { progress: Some(&progress), ..self.0.services.context(Some(&stop)) };
        self.perform(&context, || {
            progress(0.0);
            context.check_cancelled()?;
            self.0.executable.run(&Vec::from_iter(arguments), &context)
        })
    }
}
