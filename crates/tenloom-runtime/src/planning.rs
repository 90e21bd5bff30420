//! Decisions that do not depend on the device, for backends to share.
//!
//! A [`StagedProgram`] is cut where it must stop to learn a size or to call an extension. [`Fusion`]
//! sorts the instructions of a stretch between such stops into kernels, for the sizes of a call.

mod copies;
mod fusion;
mod recent;
mod staged;
mod stages;
mod table;
mod values;

pub use fusion::{Fusion, Group, Member, Task};
pub use recent::Recent;
pub use staged::{SegmentPlan, StagedProgram, Stager};
pub use stages::{Segment, is_static};
pub use table::ValueTable;
pub use values::Axes;
