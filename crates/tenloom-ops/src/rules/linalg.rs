//! Rules of the factorisations, the solvers and the Fourier transforms.

use tenloom_tensor::DType;

use self::Element::{Complex, Index, Mask, Real, Same};
use self::Size::{K, M, N, P};
use super::{Result, Rule};
use crate::linalg::{Decomposition, FourierOp, LeadingOp, MatrixOp, TrackMasks, VectorUse};
use crate::{DimExpr, Guard, Problem, ValueType, ValueTypes};

/// The type of an operand or a result without its batch axes: a scalar, a vector or a matrix.
#[derive(Clone, Copy)]
struct Slot(Element, &'static [Size]);

/// A dtype, given that of the first operand.
#[derive(Clone, Copy)]
enum Element {
    Same,
    Real,
    Complex,
    Index,
    Mask,
}

/// The name of an extent. One that no operand has is the smaller of `M` and `N`.
#[derive(Clone, Copy)]
enum Size {
    M,
    N,
    K,
    P,
}

const ANY: Slot = Slot(Same, &[M, N]);
const SQUARE: Slot = Slot(Same, &[N, N]);
const RIGHT_SIDE: Slot = Slot(Same, &[N, P]);
const LEFT: Slot = Slot(Same, &[M, K]);
const RIGHT: Slot = Slot(Same, &[K, N]);
const SVD: [Slot; 3] = [LEFT, Slot(Real, &[K]), RIGHT];
const EIGH: [Slot; 2] = [SQUARE, Slot(Real, &[N])];
const EIG: [Slot; 2] = [Slot(Complex, &[N, N]), Slot(Complex, &[N])];
const UNRELATED: Slot = Slot(Same, &[K, P]);
const SCALE: Slot = Slot(Same, &[P, P]);

impl Element {
    fn dtype(self, first: DType) -> DType {
        match self {
            Same => first,
            Real => first.real(),
            Complex if first.real() == DType::F32 => DType::Complex32,
            Complex => DType::Complex64,
            Index => DType::I64,
            Mask => DType::Bool,
        }
    }
}

impl Rule<'_> {
    pub(super) fn matrix(&mut self, op: MatrixOp) -> Result<ValueTypes> {
        let (operands, results): (&[Slot], &[Slot]) = match op {
            MatrixOp::Svd => (&[ANY], &SVD),
            MatrixOp::FullSvd => (&[ANY], &[Slot(Same, &[M, M]), SVD[1], SQUARE]),
            MatrixOp::Svdvals => (&[ANY], &SVD[1..2]),
            MatrixOp::Eigh => (&[SQUARE], &EIGH),
            MatrixOp::Eigvalsh => (&[SQUARE], &EIGH[1..]),
            MatrixOp::Eig => (&[SQUARE], &EIG),
            MatrixOp::Qr => (&[ANY], &[LEFT, RIGHT]),
            MatrixOp::PivotedQr => (&[ANY], &[LEFT, RIGHT, Slot(Index, &[N])]),
            MatrixOp::Lu => (&[ANY], &[LEFT, RIGHT, Slot(Index, &[M])]),
            MatrixOp::Cholesky | MatrixOp::CholeskyOrNan | MatrixOp::Adjugate | MatrixOp::Expm => {
                (&[SQUARE], &[SQUARE])
            }
            MatrixOp::Sqrtm | MatrixOp::Logm => (&[SQUARE], &[SQUARE]),
            MatrixOp::Schur => (&[SQUARE], &[SQUARE; 2]),
            MatrixOp::SortSchur => (&[SQUARE, SQUARE, Slot(Real, &[N])], &[SQUARE; 2]),
            MatrixOp::SolveFactors => (&[SQUARE], &[SQUARE, Slot(Index, &[N])]),
            MatrixOp::Solve | MatrixOp::SolveTransposed => {
                (&[SQUARE, SQUARE, Slot(Index, &[N]), RIGHT_SIDE], &[RIGHT_SIDE])
            }
            MatrixOp::Det => (&[SQUARE], &[Slot(Same, &[])]),
            MatrixOp::Slogdet => (&[SQUARE], &[Slot(Same, &[]), Slot(Real, &[])]),
            MatrixOp::ExpmDerivative | MatrixOp::SqrtmDerivative | MatrixOp::LogmDerivative => {
                (&[SQUARE; 2], &[SQUARE])
            }
            MatrixOp::Scale => (&[ANY], &[Slot(Real, &[])]),
            MatrixOp::AbsorbingMatmul => (&[LEFT, RIGHT], &[ANY]),
            MatrixOp::CheckHermitian => (&[SQUARE], &[]),
            MatrixOp::CheckRightSide => (&[ANY], &[ANY]),
            MatrixOp::ExtraVectors => return self.like_first_matrix(),
        };
        self.signature(operands, results)
    }

    pub(super) fn triangular_solve(&mut self) -> Result<ValueTypes> {
        self.signature(&[SQUARE, RIGHT_SIDE], &[RIGHT_SIDE])
    }

    pub(super) fn like_first_matrix(&mut self) -> Result<ValueTypes> {
        self.signature(&[ANY, UNRELATED], &[ANY])
    }

    pub(super) fn divide_by_gaps(&mut self) -> Result<ValueTypes> {
        let results = self.signature(&[ANY, SCALE, ANY], &[ANY; 2])?;
        self.require_tall().map(|()| results)
    }

    pub(super) fn divide_by_gaps_transposed(&mut self) -> Result<ValueTypes> {
        let results = self.signature(&[ANY, SCALE, ANY, ANY], &[ANY])?;
        self.require_tall().map(|()| results)
    }

    fn require_tall(&mut self) -> Result<()> {
        let [.., rows, columns] = self.operands[0].shape() else { return Ok(()) };
        self.context.require(Guard::at_least(rows, columns), "the matrix must not be wide")
    }

    pub(super) fn leading(&mut self, op: LeadingOp, count: &DimExpr) -> Result<ValueTypes> {
        let whole = if op == LeadingOp::Svd { MatrixOp::Svd } else { MatrixOp::Eigh };
        let mut results = self.matrix(whole)?;
        let batch = results[1].rank() - 1;
        self.extents(std::slice::from_ref(count))?;
        let need = "there must be as many values as vectors are wanted";
        self.context.require(Guard::at_least(&results[1].shape()[batch], count), need)?;
        for (vectors, bond) in results.iter_mut().step_by(2).zip([batch + 1, batch]) {
            *vectors =
                vectors.map_extents(|axis, own| if axis == bond { count } else { own }.clone());
        }
        Ok(results)
    }

    pub(super) fn track(
        &mut self,
        of: Decomposition,
        usage: VectorUse,
        masks: TrackMasks,
    ) -> Result<ValueTypes> {
        let (matrix, whole, pairs): (_, &[Slot], &'static [Size]) = match of {
            Decomposition::Svd => (ANY, &SVD, &[K, K]),
            Decomposition::Eigh => (SQUARE, &EIGH, &[N, N]),
            Decomposition::Eig => (SQUARE, &EIG, &[N, N]),
        };
        let (factors, pairs): (&[Slot], &'static [Size]) = match of {
            _ if !masks.is_leading() => (whole, pairs),
            Decomposition::Svd => {
                (&[Slot(Same, &[M, P]), Slot(Real, &[P]), Slot(Same, &[P, N])], &[P, P])
            }
            Decomposition::Eigh => (&[Slot(Same, &[N, P]), Slot(Real, &[P])], &[P, P]),
            Decomposition::Eig => return Err(Problem::Invalid("`eig` has no leading part")),
        };
        let is_svd = of == Decomposition::Svd;
        let both = [Slot(Mask, pairs), Slot(Mask, &pairs[1..])];
        let rest = match masks {
            TrackMasks::None => &[],
            TrackMasks::Kept => &both[1..],
            TrackMasks::Coupled => &both[..if is_svd { 2 } else { 1 }],
            TrackMasks::Leading | TrackMasks::LeadingKept => &[&both[1..], whole].concat(),
        };
        let vanishing: &[Slot] =
            if is_svd && usage != VectorUse::Unknown { &[factors[0], factors[2]] } else { &[] };
        let results = [factors, &[Slot(factors[0].0, pairs)], vanishing].concat();
        self.signature(&[&[matrix], factors, rest].concat(), &results)
    }

    /// The first operand must be a matrix.
    fn signature(&mut self, operands: &[Slot], results: &[Slot]) -> Result<ValueTypes> {
        self.count(operands.len())?;
        let (dtype, shape) = (self.accepted(self.operands[0].dtype())?, self.operands[0].shape());
        let (batch, mut sizes) = (&shape[..shape.len().saturating_sub(2)], [None; 4]);
        for (operand, Slot(element, names)) in operands.iter().enumerate() {
            self.dtype(operand, element.dtype(dtype))?;
            self.rank(operand, batch.len() + names.len())?;
            let need =
                ["the matrix must be square", "the sizes must match the matrix's"][operand.min(1)];
            let found = self.operands[operand].shape();
            let named = names.iter().zip(&found[batch.len()..]);
            let needed = named.map(|(&name, extent)| *sizes[name as usize].get_or_insert(extent));
            for (found, needed) in found.iter().zip(batch.iter().chain(needed)) {
                self.context.unify(found, needed, need)?;
            }
        }
        let size = |&name: &Size| match sizes[name as usize] {
            Some(given) => given.clone(),
            None => shape[batch.len()].minimum(&shape[batch.len() + 1]),
        };
        let result = |Slot(element, names): &Slot| {
            let shape = batch.iter().cloned().chain(names.iter().map(size));
            ValueType::new(element.dtype(dtype), shape)
        };
        Ok(results.iter().map(result).collect())
    }

    pub(super) fn fourier(&mut self, op: FourierOp, n: &DimExpr) -> Result<ValueType> {
        let x = self.single()?;
        let (length, batch) =
            x.shape().split_last().ok_or(Problem::Invalid("the operand must have an axis"))?;
        let half = &(n.floor_div(2) + 1);
        let (taken, element, given) = match op {
            FourierOp::Forward | FourierOp::Inverse => (n, Complex, n),
            FourierOp::FromReal => (n, Complex, half),
            FourierOp::ToReal => (half, Real, n),
        };
        self.context.require(Guard::at_least(n, 1), "a transform needs one point at least")?;
        self.context.unify(length, taken, "the axis must suit the number of points")?;
        Ok(ValueType::new(element.dtype(x.dtype()), batch.iter().chain([given])))
    }
}
