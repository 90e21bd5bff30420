//! Dtypes, elementwise ops and formulas in CUDA C++.

use tenloom_ops::{BinaryOp, Op, UnaryOp};
use tenloom_schedule::{Definition, Formula};
use tenloom_tensor::{DType, Kind, Tensor};

use super::Body;
use crate::Outcome;
use crate::module::Header;

/// The dtype in which sums and products of these elements are computed.
pub(crate) fn widened(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Signed | Kind::Unsigned | Kind::Float if dtype.size() < 4 => {
            DType::from_kind(dtype.kind(), 4).unwrap_or(dtype)
        }
        _ => dtype,
    }
}

pub(crate) fn type_of(dtype: DType) -> String {
    match dtype {
        DType::Complex32 => "c32".into(),
        DType::Complex64 => "c64".into(),
        DType::Custom(_) => raw_type_of(dtype),
        _ => dtype.name().into(),
    }
}

/// Every element lies a multiple of its size into an allocation, so it has this alignment whatever the host's is.
pub(crate) fn alignment_of(dtype: DType) -> usize {
    1 << dtype.size().trailing_zeros().min(4)
}

/// A type of the same size and alignment.
pub(crate) fn raw_type_of(dtype: DType) -> String {
    let word = match alignment_of(dtype) {
        16 => "c64".into(),
        bytes => format!("u{}", 8 * bytes),
    };
    match dtype.size() / alignment_of(dtype) {
        1 => word,
        count => format!("Words<{word}, {count}>"),
    }
}

/// Whether an op on complex numbers is one of `complex.cuh`, which are long, and only for double precision.
fn is_complex_function(op: &Op) -> bool {
    match op {
        Op::Unary(op) => op.is_transcendental() || *op == UnaryOp::Sign,
        op => matches!(op, Op::Binary(BinaryOp::Div | BinaryOp::Pow | BinaryOp::Atan2)),
    }
}

/// Roughly the instructions that a formula's code has.
pub(crate) fn code_size(formula: &Formula) -> usize {
    let size = |node: &tenloom_schedule::Node| match &node.definition {
        Definition::Apply(op, _) if is_complex_function(op) => 4 * node.dtype.size(),
        _ => 1,
    };
    formula.nodes().iter().map(size).sum()
}

impl Body {
    /// An expression for each node of a formula. `input` gives that of an input's element, and `name`
    /// may replace any other by a variable.
    pub(crate) fn formula(
        &mut self,
        formula: &Formula,
        input: impl Fn(usize) -> String,
        mut name: impl FnMut(DType, String) -> String,
    ) -> Outcome<Vec<String>> {
        let mut values = Vec::<String>::new();
        for node in formula.nodes() {
            values.push(match &node.definition {
                Definition::Input(number) => input(*number),
                Definition::Constant(value) => {
                    self.constant(&Tensor::from_scalar(node.dtype, *value)?, &type_of(node.dtype))?
                }
                Definition::Apply(op, ids) => {
                    let operands = Vec::from_iter(ids.iter().map(|id| values[id.0].as_str()));
                    let given = formula.dtype(ids[ids.len() - 1])?;
                    name(node.dtype, self.apply(op, &operands, [given, node.dtype]))
                }
            });
        }
        Ok(values)
    }

    /// The dtypes are those of the last operand and of the result.
    fn apply(&mut self, op: &Op, operands: &[&str], [given, result]: [DType; 2]) -> String {
        let working = match given.kind() {
            _ if matches!(op, Op::Convert { .. }) => return cast(operands[0], given, result),
            _ if *op == Op::Select => given,
            Kind::Complex if is_complex_function(op) => {
                self.include(Header::Complex);
                DType::Complex64
            }
            Kind::Float => widened(given),
            _ => given,
        };
        let is_reserved = matches!(op.name(), "and" | "or" | "xor" | "not");
        let operands = Vec::from_iter(operands.iter().map(|x| cast(x, given, working))).join(", ");
        let call =
            format!("op::{}{}({operands})", if is_reserved { "bit_" } else { "" }, op.name());
        cast(&call, if result == given { working } else { result }, result)
    }
}

pub(crate) fn cast(x: &str, from: DType, to: DType) -> String {
    if from == to { x.into() } else { format!("cast<{}>({x})", type_of(to)) }
}
