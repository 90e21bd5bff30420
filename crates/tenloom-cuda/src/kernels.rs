//! The kinds of kernel. Each fills in a [`Body`] for its template in the prelude.

mod body;
mod fused;
mod gemm;
mod grouped;
mod product;
mod sort;
mod spelling;
mod totals;
mod transposition;

pub(crate) use body::{Access, Body};
pub(crate) use fused::{FusedLoop, Value};
pub(crate) use product::Product;
pub(crate) use spelling::{code_size, type_of, widened};
pub(crate) use totals::Total;
