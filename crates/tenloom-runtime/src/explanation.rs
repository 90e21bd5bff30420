//! What a prepared program does, for people to read.

use std::fmt;

use tenloom_schedule::{Kernel, Schedule};

/// The kernels of a prepared program in their order, and what it takes to run. It prints as a list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Explanation {
    /// Loops, branches and blocks are entries too, each followed by its contents.
    pub kernels: Vec<Kernel>,
    /// The outputs and the intermediates, without the few cache blocks that each thread uses. For a program
    /// that is cut where it finds a size or calls an extension, it is the largest of the parts planned so far.
    pub peak_bytes: usize,
    /// The schedule of each part that has been planned. Each prints in full, with its buffers.
    pub schedules: Vec<Schedule>,
    /// The ops of the other parts, which are planned when they first run.
    pub unplanned_ops: usize,
}

impl Explanation {
    /// The operations of all kernels.
    pub fn flops(&self) -> f64 {
        self.kernels.iter().fold(0.0, |sum, kernel| sum + kernel.flops)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for kernel in &self.kernels {
            let indent = "  ".repeat(kernel.depth);
            write!(f, "{indent}{}", kernel.name)?;
            if kernel.flops > 0.0 {
                write!(f, ": {:.0} flop", kernel.flops)?;
            }
            kernel.time.map_or(Ok(()), |time| write!(f, " [{time:.1?}]"))?;
            writeln!(f)?;
            for (verb, views) in [("reads ", &kernel.inputs), ("writes", &kernel.outputs)] {
                for (dtype, layout) in views {
                    let (shape, strides) = (layout.shape(), layout.strides());
                    writeln!(f, "{indent}  {verb} {dtype}{shape:?} strides {strides:?}")?;
                }
            }
        }
        write!(f, "{:.0} flop, {} bytes at peak", self.flops(), self.peak_bytes)
    }
}
