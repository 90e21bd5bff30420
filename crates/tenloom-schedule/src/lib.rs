//! The scheduled IR that every backend runs: fused loops, products, copies and control flow over planned buffers.
//!
//! A [`Builder`] collects steps. Finishing it removes copies, plans the memory and verifies the result, so a backend
//! can run any [`Schedule`] without checking it again. This one sums `exp(x)` along each row:
//!
//! ```
//! use tenloom_ops::{Op, ReduceOp, UnaryOp};
//! use tenloom_schedule::{Builder, Formula, Target};
//! use tenloom_tensor::{DType, Layout};
//!
//! struct Plain;
//! impl Target for Plain {}
//!
//! let mut builder = Builder::new(&Plain);
//! let x = builder.input(DType::F32, &Layout::row_major(&[2, 3])?)?;
//! let mut formula = Formula::default();
//! let element = formula.input(DType::F32)?;
//! let grown = formula.apply(&Op::Unary(UnaryOp::Exp), &[element])?;
//! formula.reduce(ReduceOp::Sum, grown, DType::F32)?;
//! let sums = builder.fused(formula, &[2, 3], &[x], &[1], &[None])?;
//!
//! let text = "\
//! b0 = input f32 x 6
//! b1 = result f32 x 2
//! fused(exp, sum) over [2, 3]
//!   %0 = load b0: f32 at 0 by [3, 1]
//!   %1 = exp %0
//!   sum %1 into b1: f32 at 0 by [1, 0]
//! return b1: f32[2] at 0 by [1]
//! ";
//! assert_eq!(builder.finish(sums)?.to_string(), text);
//! # Ok::<(), tenloom_schedule::Error>(())
//! ```
//!
//! The crate knows no program and no device. A [`Target`] tells it what a device's code can do cheaply.

#![forbid(unsafe_code)]

mod block_table;
mod builder;
mod costs;
mod error;
mod formula;
mod grouped;
mod interrupt;
mod liveness;
mod loop_order;
mod passes;
mod reduction;
mod report;
mod schedule;
mod step;
mod target;
mod text;
mod verify;
mod view;
mod walk;
mod watch;

pub use block_table::BlockTable;
pub use builder::{Builder, Repeat, ResultLayout};
pub use error::{Error, Result};
pub use formula::{Definition, Formula, Node, NodeId, Output};
pub use grouped::{BlockAxis, BlockCopy, BlockProduct};
pub use interrupt::Interrupt;
pub use liveness::Lifetime;
pub use loop_order::{LoopOperand, loop_order};
pub use reduction::{Combining, empty_reduction};
pub use report::Kernel;
pub use schedule::{Buffer, BufferId, Role, Schedule};
pub use step::{Blocks, Control, Factor, Product, Rows, Step, Store, Work, followed_axes};
pub use target::Target;
pub use view::BufferView;
pub use walk::{Walk, WalkAxis};
pub use watch::Watch;

/// Extents, or the numbers of some axes.
pub type Axes = smallvec::SmallVec<[usize; 4]>;
