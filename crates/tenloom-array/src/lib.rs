//! [`Array`] with NumPy's functions, and [`jit`], [`grad`] and [`vmap`], which transform code written with them.
//!
//! One function runs eagerly, or is traced once and then serves every size:
//!
//! ```
//! use tenloom_array::{Array, Result, jit, s};
//!
//! fn trapezoid(y: Array) -> Result<Array> {
//!     ((y.slice(s![1..])? + y.slice(s![..-1])?) / 2).sum(..)
//! }
//!
//! let eager = trapezoid(Array::from_vec([3], vec![0.0, 1.0, 4.0])?)?;
//! assert_eq!(eager.item::<f64>()?, 3.0);
//!
//! let compiled = jit(trapezoid);
//! assert_eq!(compiled.call(Array::ones([101])?)?.item::<f64>()?, 100.0);
//! # Ok::<(), tenloom_array::Error>(())
//! ```

#![forbid(unsafe_code)]

mod array;
mod axes;
mod broadcast;
mod closure;
mod composite;
mod control;
mod derivatives;
mod device_plan;
mod dim;
mod dispatch;
mod equations;
mod error;
mod formula;
mod functions;
mod jit;
mod operand;
mod operators;
mod program;
mod promotion;
mod rule;
mod shape;
mod small;
mod staging;
mod thread_state;
mod trace;
mod tree;
mod vmap;

pub use array::Array;
pub use axes::{Axes, Axis, ReducedAxes, keepdims};
pub use closure::Closure;
pub use control::{ScanOptions, check, check_with, cond, scan, scan_with, while_loop};
pub use derivatives::{
    GradientCheckOptions, Pullback, check_gradients, check_gradients_with, checkpoint, custom_jvp,
    custom_vjp, derivative_order, grad, hessian, hessians, hvp, is_differentiated, jacobian,
    jacobians, jvp, stop_gradient, value_and_grad, value_and_grad_with_aux, vjp,
};
pub use device_plan::{DevicePlan, PlanOperand};
pub use dim::Dim;
pub use dispatch::{apply, apply_op, default_device};
pub use error::{Error, ErrorKind, Result};
pub use functions::arithmetic::select;
pub use functions::convolution::{ConvOptions, Overlap};
pub use functions::joining::{concatenate, stack};
pub use functions::ncon::ncon;
pub use functions::networks::{Scaled, einsum_scaled, einsum_with};
pub use functions::padding::{Padding, truncate};
pub use functions::pooling::PoolOptions;
pub use functions::products::{ToSubscripts, einsum};
pub use functions::repeating::{broadcast_arrays, meshgrid};
pub use functions::searching::Side;
pub use functions::sets::Unique;
pub use functions::slicing::{Index, NewAxis};
pub use functions::sorting::{lexsort, sort_by_keys};
pub use functions::statistics::Ddof;
pub use functions::windows::{Border, Channels, PerAxis};
pub use jit::{Jit, jit};
pub use operand::Operand;
pub use program::{run, trace};
pub use promotion::promote_types;
pub use rule::array_rule;
pub use shape::Shape;
pub use thread_state::{as_caller, call_as, called_from};
pub use tree::{Flattened, Rebuilder, Tree};
pub use vmap::{VmapOptions, vmap, vmap_with};
