//! The four kinds of shader.
//!
//! A thread takes a few thousand turns of loops at most. Longer work is split between threads or dispatches: a
//! system resets a device that is busy with one for seconds, and Mesa's software driver cuts loops short.

mod fold;
mod merge;
mod pass;
mod product;
mod transposition;

pub(crate) use merge::merge;
pub(crate) use pass::{Pass, Term};
pub(crate) use product::Product;
pub(crate) use transposition::copy;
