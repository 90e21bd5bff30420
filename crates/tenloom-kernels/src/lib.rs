//! SIMD and threaded loops over borrowed strided memory.
//!
//! Describe the operands, build a [`Plan`] once, and run it on any memory that matches. Here a
//! column-major matrix multiplies a row-major one, and neither is rearranged first:
//!
//! ```
//! use tenloom_kernels::{Contraction, Descriptor, Plan};
//! use tenloom_tensor::{Layout, View, ViewMut};
//!
//! let a = View::new(Layout::column_major(&[2, 2])?, &[1.0, 3.0, 2.0, 4.0])?.erased();
//! let b = View::new(Layout::row_major(&[2, 2])?, &[5.0, 6.0, 7.0, 8.0])?.erased();
//! let mut product = [0.0; 4];
//! let mut d = ViewMut::new(Layout::row_major(&[2, 2])?, &mut product)?.erased();
//!
//! let [i, j, k] = [0, 1, 2];
//! let plan = Contraction::new(
//!     [Descriptor::of(&a).with_modes(&[i, k]), Descriptor::of(&b).with_modes(&[k, j])],
//!     Descriptor::of(&d).with_modes(&[i, j]),
//! )?;
//! plan.run(&[a, b], &mut d)?;
//! assert_eq!(product, [19.0, 22.0, 43.0, 50.0]);
//! # Ok::<(), tenloom_kernels::Error>(())
//! ```
//!
//! Large work runs on the caller's rayon pool, and small work stays on the calling thread. Sums are
//! split by shape and never by worker, so a result has the same bits at any thread count.
//!
//! Arithmetic is compiled for 64-bit integers, `f32`, `f64` and the complex types. Narrower dtypes
//! are widened a tile at a time.

#![allow(unsafe_code)]

mod contraction;
mod copy;
mod cumulative;
mod elementwise;
mod error;
mod fold;
mod function;
mod indexing;
mod isa;
mod lanes;
mod loops;
mod math;
mod ordering;
mod parallel;
mod plan;
mod reduction;
mod scratch;
mod simd;
mod stream;
mod tiling;
mod walk;

pub use contraction::{Contraction, Operand};
pub use copy::StridedCopy;
pub use cumulative::Cumulative;
pub use elementwise::Elementwise;
pub use error::{Error, Result};
pub use fold::Fold;
pub use function::Function;
pub use indexing::{Gather, IndexedAxis, Scatter};
pub use isa::InstructionSet;
pub use loops::widened;
pub use ordering::{ArgFirst, Argsort, Direction};
pub use plan::{Descriptor, Plan};
pub use reduction::Reduction;
