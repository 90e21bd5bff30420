//! Conversions and transforms of a tile, one after another.

use smallvec::SmallVec;
use tenloom_tensor::{DType, Kind};

use crate::loops::{Run, bytes_of, conversion, widened};
use crate::{Descriptor, Error, Function, Result};

/// Two tiles of scratch memory, between which the stages pass their elements.
pub(crate) type Staging = [*mut u8; 2];

/// Loops of one tile each. There may be none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pipeline {
    stages: SmallVec<[Run; 2]>,
    /// The second input of a stage that multiplies.
    factor: [u64; 2],
}

impl Pipeline {
    /// `plan` is the name in an error.
    pub(crate) fn converting(plan: &'static str, from: DType, to: DType) -> Result<Self> {
        let mut pipeline = Self::default();
        pipeline.convert(plan, from, to).map(|()| pipeline)
    }

    /// Makes an input's elements `dtype`, and applies its transform and its factor.
    pub(crate) fn reading(plan: &'static str, input: &Descriptor, dtype: DType) -> Result<Self> {
        let mut pipeline = Self::converting(plan, input.dtype(), dtype)?;
        if let Some(function) = input.transform.function(dtype) {
            let body = function
                .loop_for(dtype)
                .ok_or(Error::Unsupported { plan: function.name(), dtype })?;
            pipeline.convert(plan, dtype, body.inputs[0])?;
            pipeline.stages.push(body.run);
            pipeline.convert(plan, body.output, dtype)?;
        }
        if let Some(value) = input.factor {
            let multiply = Function::MUL.loop_for(dtype).filter(|body| body.output == dtype);
            let parts = multiply.and_then(|body| body.with_uniform).zip(bytes_of(value, dtype));
            let ([_, by_second], factor) = parts.ok_or(Error::Scale { value, dtype })?;
            pipeline.stages.push(by_second);
            pipeline.factor = factor;
        }
        Ok(pipeline)
    }

    fn convert(&mut self, plan: &'static str, from: DType, to: DType) -> Result<()> {
        let (wide, dtype) = (widened(from), if to.kind() == Kind::Custom { to } else { from });
        match conversion(from, to) {
            _ if from == to => {}
            Some(direct) => self.stages.push(direct.run),
            None => {
                let steps = conversion(from, wide).zip(conversion(wide, to));
                let (widen, finish) = steps.ok_or(Error::Unsupported { plan, dtype })?;
                self.stages.extend([widen.run, finish.run]);
            }
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    /// Returns `len` finished elements: `tile` itself, or one of the `staging` tiles.
    ///
    /// # Safety
    ///
    /// As for a [`Run`], and `len` is not 0. `tile` is one of the staging tiles, or is apart from both.
    pub(crate) unsafe fn apply(&self, tile: *const u8, len: usize, staging: Staging) -> *const u8 {
        self.stages.iter().fold(tile, |from, stage| {
            let to = staging[usize::from(!std::ptr::eq(from, staging[1]))];
            // SAFETY: passed on to the caller, and `to` is not `from`.
            unsafe { stage([from, self.factor.as_ptr().cast(), from], to, len) };
            to
        })
    }
}
