//! The types of one item's operands and results, from which the shape rule follows.

use tenloom_ops::{DimExpr, Problem, ShapeContext, ValueType};
use tenloom_tensor::DType;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Signature {
    pub operands: &'static [Slot],
    pub results: &'static [Slot],
}

/// A scalar, a vector or a matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot(pub Element, pub &'static [Extent]);

/// A dtype, given that of the first operand.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Element {
    Same,
    Real,
    Complex,
    Index,
    Mask,
}

/// The name of an extent. One that no operand has is the smaller of `M` and `N`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extent {
    M,
    N,
    K,
    P,
}

impl Element {
    pub(super) fn dtype(self, first: DType) -> DType {
        match self {
            Self::Same => first,
            Self::Real => first.real(),
            Self::Complex if first.real() == DType::F32 => DType::Complex32,
            Self::Complex => DType::Complex64,
            Self::Index => DType::I64,
            Self::Mask => DType::Bool,
        }
    }
}

impl Signature {
    pub(crate) fn infer(
        self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        if operands.len() != self.operands.len() {
            return Err(Problem::OperandCount {
                needed: self.operands.len(),
                found: operands.len(),
            });
        }
        let (first, batch) = (operands[0].dtype(), self.batch(operands[0].shape()));
        if !matches!(first.real(), DType::F32 | DType::F64) {
            return Err(Problem::Invalid("takes real or complex f32 or f64"));
        }
        let shapes = Vec::from_iter(operands.iter().map(|operand| operand.shape()));
        for (operand, (of, Slot(element, names))) in operands.iter().zip(self.operands).enumerate()
        {
            let (dtype, rank) = (element.dtype(first), batch.len() + names.len());
            if of.dtype() != dtype {
                return Err(Problem::DType { operand, needed: dtype, found: of.dtype() });
            } else if of.rank() != rank {
                return Err(Problem::Rank { operand, needed: rank, found: of.rank() });
            }
        }
        for (operand, (shape, slot)) in shapes.iter().zip(self.operands).enumerate() {
            let need =
                ["the matrix must be square", "the sizes must match the matrix's"][operand.min(1)];
            for (found, needed) in shape.iter().zip(self.shape(slot, &shapes, DimExpr::minimum)) {
                context.unify(found, &needed, need)?;
            }
        }
        let result = |slot: &Slot| {
            ValueType::new(slot.0.dtype(first), self.shape(slot, &shapes, DimExpr::minimum))
        };
        Ok(self.results.iter().map(result).collect())
    }

    /// Given the shape of the first operand.
    pub(super) fn batch<T>(self, shape: &[T]) -> &[T] {
        &shape[..shape.len().saturating_sub(self.operands[0].1.len())]
    }

    /// A slot's shape with the batch, given those of the operands.
    pub(super) fn shape<T: Clone>(
        self,
        slot: &Slot,
        shapes: &[&[T]],
        smaller: fn(&T, T) -> T,
    ) -> Vec<T> {
        let batch = self.batch(shapes[0]);
        let given = |name: Extent| {
            self.operands.iter().zip(shapes).find_map(|(slot, shape)| {
                slot.1
                    .iter()
                    .position(|&own| own == name)
                    .map(|axis| shape[batch.len() + axis].clone())
            })
        };
        let extent =
            |&name| given(name).or_else(|| Some(smaller(&given(Extent::M)?, given(Extent::N)?)));
        batch.iter().cloned().chain(slot.1.iter().filter_map(extent)).collect()
    }
}
