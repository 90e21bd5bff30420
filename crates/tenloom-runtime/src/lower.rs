//! The one lowering: from instructions at known sizes and strides to a schedule, for any device.

mod control;
mod convolution;
mod fusion;
mod group;
mod indexing;
mod linalg;
mod ops;
mod pieces;
mod scope;
mod slices;
mod structure;
mod table;
mod values;

use tenloom_program::{Program, Sizes};
use tenloom_schedule::{Builder, Schedule, Target};

pub(crate) use self::ops::{check, lower_op};
use self::scope::lower_scope;
use crate::origins::Origins;
use crate::staged::Segment;
use crate::{InputSignature, Result};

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
) -> Result<(Schedule, Origins)> {
    let (mut builder, mut origins) = (Builder::new(target), Origins::default());
    let inputs = inputs.iter().map(|input| builder.input(input.dtype(), input.layout()));
    let inputs = inputs.collect::<Result<_, _>>()?;
    let mut outputs = lower_scope(&mut builder, &mut origins, program, segment, inputs, sizes)?;
    for output in &mut outputs {
        if results == Results::RowMajor && !output.layout.is_row_major() {
            *output = builder.dense_copy(output)?;
        }
    }
    Ok((builder.finish(outputs)?, origins))
}
