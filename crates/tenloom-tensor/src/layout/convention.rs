//! What a layout's axes mean.

use super::Layout;
use crate::{Error, Result};

/// A note on what the axes mean, for code that is handed a tensor. It never changes a result.
///
/// Slicing keeps it. Whatever may move or remove axes drops it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum AxisConvention {
    /// The axes have no special roles, and there may be any number.
    General,
    /// Two axes: one row per sample, then its features.
    Rows,
    /// Four axes: batch, channel, height, width.
    Nchw,
    /// Four axes: batch, height, width, channel.
    Nhwc,
}

impl Layout {
    /// Records what the axes mean, if the rank suits the convention.
    pub fn with_convention(&self, convention: AxisConvention) -> Result<Self> {
        let suits = match convention {
            AxisConvention::General => true,
            AxisConvention::Rows => self.rank() == 2,
            AxisConvention::Nchw | AxisConvention::Nhwc => self.rank() == 4,
        };
        if !suits {
            return Err(Error::Convention { shape: self.shape.to_vec(), convention });
        }
        Ok(Self { convention: Some(convention), ..self.clone() })
    }

    /// What the axes mean, if that was recorded.
    pub fn convention(&self) -> Option<AxisConvention> {
        self.convention
    }
}
