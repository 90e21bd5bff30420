//! Reading the extension ops under which earlier releases saved linear algebra and Fourier transforms.

use tenloom_ops::linalg::{
    Basis, Decomposition, FourierOp, FourierScale, MatrixOp, MissingDerivative, TrackMasks,
    Triangular, VectorUse,
};
use tenloom_ops::{Attribute, Op};

use crate::{TraceContext, Value};

/// The built-in op that a saved extension has become, if it is such a one. The operands then become that op's.
pub(super) fn migrated(
    name: &str,
    attributes: &[(String, Attribute)],
    operands: &mut Vec<Value>,
    trace: &TraceContext,
) -> Option<Op> {
    let text = |key: &str| match attributes.iter().find(|field| field.0 == key)? {
        (_, Attribute::Text(text)) if name == "extension" && attributes.len() == 2 => {
            Some(text.as_str())
        }
        _ => None,
    };
    let name = text("identity")?.strip_prefix("tenloom.linalg.")?.strip_suffix(".v1")?;
    let parameters = text("parameters")?;
    if let Some(&op) = FourierOp::ALL.iter().find(|op| op.info().name == name) {
        let scale = match parameters {
            "1" => FourierScale::One,
            "1/sqrt(n)" => FourierScale::OverRoot,
            "1/n" => FourierScale::OverLength,
            _ => return None,
        };
        // A first operand stood for the number of points.
        let length = trace.value_type(*operands.first()?).ok()?.shape().last()?.clone();
        operands.remove(0);
        return Some(Op::Fourier { op, length, scale });
    }
    if let Some(&of) = Decomposition::ALL.iter().find(|of| of.info().name == name) {
        let (usage, masks) = match parameters.strip_suffix("truncated") {
            Some(usage) => (usage.trim_end(), TrackMasks::Kept),
            None if operands.len() > 1 + of.factor_count() => (parameters, TrackMasks::Coupled),
            None => (parameters, TrackMasks::None),
        };
        let usage = match usage {
            "" => VectorUse::Unknown,
            "turning" => VectorUse::Single,
            "invariant" => VectorUse::Invariant,
            _ => return None,
        };
        return Some(Op::Track { of, usage, masks });
    }
    let op = renamed(name).filter(|_| parameters.is_empty())?;
    if let (Op::MissingDerivative(_), &[only]) = (&op, &operands[..]) {
        operands.push(only);
    }
    Some(op)
}

fn renamed(name: &str) -> Option<Op> {
    Some(match name {
        "solve.factors" => MatrixOp::SolveFactors.into(),
        "solve.transposed" => MatrixOp::SolveTransposed.into(),
        "expm.change" => MatrixOp::ExpmDerivative.into(),
        "unit" => MatrixOp::Scale.into(),
        "absorbing_product" => MatrixOp::AbsorbingMatmul.into(),
        "right_side" => MatrixOp::CheckRightSide.into(),
        "solve_lower" => Op::TriangularSolve { form: Triangular::Lower },
        "solve_upper" => Op::TriangularSolve { form: Triangular::Upper },
        "solve_unit_lower" => Op::TriangularSolve { form: Triangular::UnitLower },
        "solve_unit_upper" => Op::TriangularSolve { form: Triangular::UnitUpper },
        "qr.derivative" => Op::MissingDerivative(MissingDerivative::Qr),
        "lu.derivative" => Op::MissingDerivative(MissingDerivative::Lu),
        "eig.derivative" => Op::MissingDerivative(MissingDerivative::Eig),
        "extra_vectors_change" => Op::MissingDerivative(MissingDerivative::FullSvd),
        "turn" => Op::DivideByGaps { basis: Basis::Orthonormal },
        "eig.turn" => Op::DivideByGaps { basis: Basis::Oblique },
        "qr.turn" => Op::DivideByGaps { basis: Basis::Completion },
        "turn_back" => Op::DivideByGapsTransposed { basis: Basis::Orthonormal },
        "eig.turn_back" => Op::DivideByGapsTransposed { basis: Basis::Oblique },
        "qr.turn_back" => Op::DivideByGapsTransposed { basis: Basis::Completion },
        _ => (*MatrixOp::ALL.iter().find(|op| op.info().name == name)?).into(),
    })
}
