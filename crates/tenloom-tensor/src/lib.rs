//! Element types, checked strided layouts, storage, tensors and views. No arithmetic, no threads.
//!
//! Adopt a column-major matrix without copying it, and read it in row-major order:
//!
//! ```
//! use tenloom_tensor::{Layout, Tensor};
//!
//! let columns = vec![1.0, 4.0, 2.0, 5.0, 3.0, 6.0];
//! let matrix = Tensor::from_parts(Layout::column_major(&[2, 3])?, columns)?;
//! assert_eq!(matrix.to_vec::<f64>()?, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
//!
//! let transposed = matrix.permute(&[1, 0])?;
//! assert!(transposed.layout().is_row_major());
//! # Ok::<(), tenloom_tensor::Error>(())
//! ```
//!
//! [`Tensor`], [`View`] and [`ViewMut`] are one type, [`Strided`], over three kinds of memory.
//!
//! The features `ndarray` and `faer` add conversions to and from those crates' views, and `serde`
//! serialises [`DType`] and [`Layout`].

#![allow(unsafe_code)]

mod buffer;
mod display;
mod domain;
mod dtype;
mod element;
mod error;
mod foreign;
mod interop;
mod layout;
mod promise;
mod reinterpret;
mod scalar;
mod storage;
mod strided;
mod tensor;
mod view;

pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};

pub use buffer::Buffer;
pub use domain::{Domain, Located, Placement};
pub use dtype::{CustomType, DType, Kind};
pub use element::{CustomElement, Element, Primitive};
pub use error::{Error, Result};
pub use layout::{AxisConvention, Layout, MAX_RANK, Order, Slice};
pub use promise::{Producer, ProducerError, Promise};
pub use reinterpret::Untyped;
pub use scalar::Scalar;
pub use storage::Storage;
pub use strided::Strided;
pub use tensor::Tensor;
pub use view::{Borrowed, BorrowedMut, Erased, View, ViewMut};
