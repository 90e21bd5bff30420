//! The kinds of shader.
//!
//! A thread takes a few thousand turns of loops at most. Longer work is split between threads or dispatches: a
//! system resets a device that is busy with one for seconds, and Mesa's software driver cuts loops short.

mod fused;
mod grouped;
mod merge;
mod product;
mod reduction;
mod transposition;

pub(crate) use fused::{FusedLoop, Value};
pub(crate) use grouped::{grouped_copy, grouped_product};
pub(crate) use merge::merge;
pub(crate) use product::Product;
pub(crate) use transposition::copy;
