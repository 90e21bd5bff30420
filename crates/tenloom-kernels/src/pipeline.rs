//! Conversions and transforms of a tile, one after another.

use smallvec::SmallVec;
use tenloom_tensor::{DType, Kind};

use crate::loops::{Loop, conversion, widened};
use crate::plan::Signature;
use crate::{Descriptor, Error, Result};

/// Two tiles of scratch memory, between which the stages pass their elements.
pub(crate) type Staging = [*mut u8; 2];

/// Loops of one input each. There may be none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pipeline(SmallVec<[Loop; 1]>);

impl Pipeline {
    pub(crate) fn converting(signature: &Signature, from: DType, to: DType) -> Result<Self> {
        let mut pipeline = Self::default();
        pipeline.convert(signature, from, to).map(|()| pipeline)
    }

    /// Makes an input's elements `dtype`, and applies its transform.
    pub(crate) fn reading(signature: &Signature, input: &Descriptor, dtype: DType) -> Result<Self> {
        let mut pipeline = Self::converting(signature, input.dtype(), dtype)?;
        if let Some(function) = input.transform.function(dtype) {
            let body = function
                .loop_for(dtype)
                .ok_or(Error::Unsupported { plan: function.name(), dtype })?;
            pipeline.convert(signature, dtype, body.inputs[0])?;
            pipeline.0.push(body);
            pipeline.convert(signature, body.output, dtype)?;
        }
        Ok(pipeline)
    }

    fn convert(&mut self, signature: &Signature, from: DType, to: DType) -> Result<()> {
        let (wide, culprit) = (widened(from), if to.kind() == Kind::Custom { to } else { from });
        match conversion(from, to) {
            _ if from == to => {}
            Some(direct) => self.0.push(direct),
            None => {
                let steps = conversion(from, wide).zip(conversion(wide, to));
                self.0.extend(<[_; 2]>::from(steps.ok_or_else(|| signature.unsupported(culprit))?));
            }
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `len` finished elements: `tile` itself, or one of the `staging` tiles.
    ///
    /// # Safety
    ///
    /// As for [`Loop::run`]. `tile` is one of the staging tiles, or is apart from both.
    pub(crate) unsafe fn apply(&self, tile: *const u8, len: usize, staging: Staging) -> *const u8 {
        self.0.iter().fold(tile, |from, stage| {
            let to = staging[usize::from(!std::ptr::eq(from, staging[1]))];
            // SAFETY: passed on to the caller, and `to` is not `from`.
            unsafe { (stage.run)([from; 3], to, len) };
            to
        })
    }
}
