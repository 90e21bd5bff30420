//! The memory that the parts of a schedule keep alive.

use super::draft::{Step, Work};
use super::place::Place;
use super::routine::Origin;
use super::task::{Action, Loop, Task};
use crate::footprint::{Footprint, List, footprint};
use crate::plan::BoundPlan;

footprint!(Step { work, inputs, outputs });
footprint!(Place { layout });
footprint!(Task { action; operands });
footprint!(Loop { body; rows, swaps });

impl Footprint for Origin {
    fn heap_bytes(&self) -> usize {
        if let Self::Literal(tensor) = self { tensor.heap_bytes() } else { 0 }
    }
}

impl Footprint for Work {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Formula(formula, in_place) => formula.heap_bytes() + in_place.allocated(),
            Self::Plan(_, plan) => plan.heap_bytes(),
            Self::Blocks(blocks) => blocks.heap_bytes(),
            Self::Copy | Self::Product(_) | Self::Control(_) => 0,
        }
    }
}

impl Footprint for Action {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Pass(pass) => pass.heap_bytes(),
            Self::Copy(copy) => copy.heap_bytes(),
            Self::Pointwise(pointwise) => pointwise.heap_bytes(),
            Self::Product(product) => product.heap_bytes(),
            Self::Plan(plan) => plan.heap_bytes(),
            Self::Blocks(blocks) => blocks.heap_bytes(),
            Self::Loop(repeated) => repeated.heap_bytes(),
            Self::Branch([then, otherwise]) => then.heap_bytes() + otherwise.heap_bytes(),
            Self::CopyBytes(_) | Self::ExitUnless | Self::Require(..) => 0,
        }
    }
}

/// These keep little outside themselves.
impl Footprint for dyn BoundPlan {
    fn heap_bytes(&self) -> usize {
        0
    }
}
