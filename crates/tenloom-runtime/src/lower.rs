//! The one lowering: from instructions at known sizes and strides to a schedule, for any device.

mod control;
mod convolution;
mod fusion;
mod group;
mod indexing;
mod ops;
mod pieces;
mod scope;
mod slices;
mod structure;
mod table;
mod values;

use tenloom_program::{Program, Provenance, Sizes};
use tenloom_schedule::{Builder, Schedule, Target};

pub(crate) use self::ops::{check, lower_op};
use self::scope::lower_scope;
use crate::staged::Segment;
use crate::{InputSignature, Result};

/// The message of each of a schedule's checks, and where the check came from.
pub(crate) type Checks = Vec<(String, Provenance)>;

/// The layout that the results of a schedule must have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Results {
    RowMajor,
    Strided,
}

/// Fuses a segment's instructions, turns each into steps, and has the schedule optimised and verified.
pub(crate) fn lower(
    target: &dyn Target,
    (program, segment): (&Program, &Segment),
    inputs: &[InputSignature],
    sizes: &Sizes,
    results: Results,
) -> Result<(Schedule, Checks)> {
    let (mut builder, mut checks) = (Builder::new(target), Checks::new());
    let inputs = inputs.iter().map(|input| builder.input(input.dtype(), input.layout()));
    let inputs = inputs.collect::<Result<_, _>>()?;
    let mut outputs = lower_scope(&mut builder, &mut checks, program, segment, inputs, sizes)?;
    for output in &mut outputs {
        if results == Results::RowMajor && !output.layout.is_row_major() {
            *output = builder.dense_copy(output)?;
        }
    }
    Ok((builder.finish(outputs)?, checks))
}
