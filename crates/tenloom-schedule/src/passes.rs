//! The rewrites between a builder's steps and a finished schedule.

mod blocks;
mod chains;
mod copies;
mod groups;
mod memory;
mod recomputation;
mod unrolling;

use crate::{Control, Result, Schedule, Target, Work};

pub(crate) use blocks::Cut;
pub(crate) use chains::row_length;
pub(crate) use groups::Accesses;

impl Schedule {
    /// Removes copies, unrolls short axes, forms blocks and groups, and plans the memory. The last step must be the
    /// return.
    pub(crate) fn optimize(&mut self, target: &dyn Target) -> Result<()> {
        if self.steps.len() > 2 {
            self.write_to_destinations()?;
            self.elide_round_trips();
            self.elide_copies();
            // A branch with several updates of one array has only now become a single round trip.
            if self.steps.iter().any(|step| matches!(step.work, Work::Control(Control::If))) {
                self.elide_round_trips();
            }
            self.settle_carries()?;
        }
        self.unroll_short_axes(target)?;
        if self.steps.len() > 2 {
            self.recompute_cheap_values(target)?;
            self.form_blocks(target)?;
            self.overwrite_dead_inputs();
            self.group_independent_steps(target);
        }
        self.allocate_results()?;
        self.plan_arena(target)
    }
}
