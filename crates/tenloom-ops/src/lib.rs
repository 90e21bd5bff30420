//! Symbolic sizes, guards, and the op vocabulary with its shape and dtype rules.
//!
//! Ask what an op gives for operands whose sizes are not known yet, and what it needs of them:
//!
//! ```
//! use tenloom_ops::{DimExpr, Op, ShapeContext, ValueType};
//! use tenloom_tensor::DType;
//!
//! let [n, m] = [DimExpr::input(0, 0), DimExpr::input(0, 1)];
//! let k = DimExpr::input(1, 1);
//! let top = ValueType::new(DType::F32, [n.clone(), m]);
//! let bottom = ValueType::new(DType::F32, [n, k]);
//!
//! let mut context = ShapeContext::default();
//! let results = Op::Concatenate { axis: 0 }.infer(&[&top, &bottom], &mut context)?;
//! assert_eq!(results[0].to_string(), "f32[2*x0.0, x0.1]");
//! assert_eq!(context.requirements()[0].guard.to_string(), "x0.1 == x1.1");
//! # Ok::<(), tenloom_ops::OpError>(())
//! ```

#![forbid(unsafe_code)]

mod attribute;
mod catalog;
mod context;
mod convolution;
mod dim;
mod einsum_derivative;
mod error;
mod extension;
mod families;
pub mod formulas;
pub mod grouped;
mod guard;
pub mod linalg;
mod op;
mod rules;
mod term;
mod transform_rules;
mod value_type;

pub use attribute::{Attribute, AttributeError, BuiltInOnly, Resolver};
pub use catalog::{DTypeSet, OpInfo};
pub use context::{BodyType, Requirement, ShapeContext, SymbolDefinition};
pub use convolution::Window;
pub use dim::{DimError, DimExpr, Extent, Symbol};
pub use einsum_derivative::EinsumDerivative;
pub use error::{OpError, Problem};
pub use extension::{Alias, Effect, Extension, ExtensionError, ExtensionOp};
pub use families::{
    BinaryOp, Comparison, CumulativeOp, Extreme, ReduceOp, ScatterOp, Triangle, UnaryOp,
};
pub use guard::{Guard, Relation};
pub use op::{Direction, DotAxes, IndexAxes, Mode, Op};
pub use term::{Emitter, Id, IntoTerm, Term};
pub use transform_rules::{Batched, Dual, Role, RuleError};
pub use value_type::{ValueType, ValueTypes};
