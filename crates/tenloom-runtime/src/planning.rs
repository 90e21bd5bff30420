//! Decisions that do not depend on the device, for backends to share.
//!
//! [`stages`] cuts a program where it must stop to learn a size or to call an extension. [`Fusion`] then
//! sorts the instructions of a stretch between such stops into kernels, for the sizes of a call. A
//! [`StagedProgram`] runs the stages in turn.

mod fusion;
mod staged;
mod stages;
mod table;
mod values;

pub use fusion::{Fusion, Group, Member, Task};
pub use staged::{SegmentPlan, StagedProgram, Stager};
pub use stages::{Segment, Stage, is_static, stages};
pub use table::ValueTable;
pub use values::{Axes, is_view};
