//! Rows of the factorisations, the solvers and the Fourier transforms.

use tenloom_ops::Op;
use tenloom_ops::grouped::GroupedOp;
use tenloom_ops::linalg::{
    Basis, Decomposition, FourierOp, FourierScale, LeadingOp, MatrixOp, MissingDerivative,
    TrackMasks, Triangular, VectorUse,
};
use tenloom_tensor::DType;

use super::{Case, case, dim};
use crate::draw::{Draw, Values};

pub(super) fn row(name: &str, d: &mut Draw) -> Option<Case> {
    if let Some(&op) = FourierOp::ALL.iter().find(|op| op.info().name == name) {
        return Some(fourier(op, d));
    } else if let Some(&op) = GroupedOp::ALL.iter().find(|op| op.info().name == name) {
        return Some(super::grouped::matrices(d, op));
    }
    let ([m, n, p], same) = ([(); 3].map(|()| d.extent()), d.dtype);
    let (k, any, square, tall) = (m.min(n), vec![m, n], vec![n, n], vec![n, m.min(n)]);
    let svd = || vec![vec![m, k], vec![k], vec![k, n]];
    let basis = d.pick(&[Basis::Orthonormal, Basis::Oblique, Basis::Completion]);
    let all_same =
        |shapes: &[&[usize]]| Vec::from_iter(shapes.iter().map(|shape| (same, shape.to_vec())));
    let (op, operands, results) = match name {
        "triangular_solve" => {
            let form = d.pick(&[
                Triangular::Lower,
                Triangular::Upper,
                Triangular::UnitLower,
                Triangular::UnitUpper,
            ]);
            (Op::TriangularSolve { form }, all_same(&[&square, &[n, p]]), vec![vec![n, p]])
        }
        "divide_by_gaps" => {
            (Op::DivideByGaps { basis }, all_same(&[&tall, &[1, 1], &tall]), vec![tall; 2])
        }
        "leading_svd" => {
            let op = Op::Leading { op: LeadingOp::Svd, count: k.min(p).into() };
            (op, all_same(&[&any]), vec![vec![m, k.min(p)], vec![k], vec![k.min(p), n]])
        }
        "leading_eigh" => {
            let op = Op::Leading { op: LeadingOp::Eigh, count: k.into() };
            (op, all_same(&[&square]), vec![tall, vec![n]])
        }
        "sort_schur" => {
            let keys = vec![(same.real(), vec![n])];
            (
                MatrixOp::SortSchur.into(),
                [all_same(&[&square, &square]), keys].concat(),
                vec![square; 2],
            )
        }
        _ if let Some(&basis) = Basis::ALL.iter().find(|basis| basis.info().name == name) => (
            Op::DivideByGapsTransposed { basis },
            all_same(&[&tall, &[1, 1], &tall, &tall]),
            vec![tall],
        ),
        _ if let Some(&op) = MissingDerivative::ALL.iter().find(|op| op.info().name == name) => {
            (Op::MissingDerivative(op), all_same(&[&any, &[p, 1]]), vec![any])
        }
        _ if let Some(&of) = Decomposition::ALL.iter().find(|of| of.info().name == name) => {
            let complex =
                if same.real() == DType::F32 { DType::Complex32 } else { DType::Complex64 };
            let (matrix, dtypes, factors, count) = match of {
                Decomposition::Svd => (any, [same, same.real(), same], svd(), k),
                Decomposition::Eigh => {
                    (square.clone(), [same, same.real(), same], vec![square, vec![n]], n)
                }
                _ => (square.clone(), [complex; 3], vec![square, vec![n]], n),
            };
            let given = [(same, matrix)].into_iter().chain(dtypes.into_iter().zip(factors.clone()));
            let op = Op::Track { of, usage: VectorUse::Unknown, masks: TrackMasks::Kept };
            (
                op,
                given.chain([(DType::Bool, vec![count])]).collect(),
                [factors, vec![vec![count; 2]]].concat(),
            )
        }
        _ => {
            let op = *MatrixOp::ALL.iter().find(|op| op.info().name == name)?;
            let (mut operands, results) = match op {
                MatrixOp::Svd => (all_same(&[&any]), svd()),
                MatrixOp::FullSvd => (all_same(&[&any]), vec![vec![m, m], vec![k], square]),
                MatrixOp::Svdvals => (all_same(&[&any]), vec![vec![k]]),
                MatrixOp::Eigh | MatrixOp::Eig | MatrixOp::SolveFactors => {
                    (all_same(&[&square]), vec![square, vec![n]])
                }
                MatrixOp::Eigvalsh => (all_same(&[&square]), vec![vec![n]]),
                MatrixOp::Qr => (all_same(&[&any]), vec![vec![m, k], vec![k, n]]),
                MatrixOp::PivotedQr => (all_same(&[&any]), vec![vec![m, k], vec![k, n], vec![n]]),
                MatrixOp::Lu => (all_same(&[&any]), vec![vec![m, k], vec![k, n], vec![m]]),
                MatrixOp::Cholesky
                | MatrixOp::CholeskyOrNan
                | MatrixOp::Adjugate
                | MatrixOp::Sqrtm
                | MatrixOp::Logm
                | MatrixOp::Expm => (all_same(&[&square]), vec![square]),
                MatrixOp::Solve | MatrixOp::SolveTransposed => {
                    (all_same(&[&square, &square, &[n], &[n, p]]), vec![vec![n, p]])
                }
                MatrixOp::Det => (all_same(&[&square]), vec![vec![]]),
                MatrixOp::Slogdet => (all_same(&[&square]), vec![vec![]; 2]),
                MatrixOp::Schur => (all_same(&[&square]), vec![square; 2]),
                MatrixOp::ExpmDerivative | MatrixOp::SqrtmDerivative | MatrixOp::LogmDerivative => {
                    (all_same(&[&square, &square]), vec![square])
                }
                MatrixOp::Scale => (all_same(&[&any]), vec![vec![]]),
                MatrixOp::AbsorbingMatmul => (all_same(&[&[m, p], &[p, n]]), vec![any]),
                MatrixOp::CheckHermitian => (all_same(&[&square]), vec![]),
                MatrixOp::CheckRightSide => (all_same(&[&any]), vec![any]),
                MatrixOp::ExtraVectors => (all_same(&[&any, &[p, n]]), vec![any]),
                _ => return None,
            };
            // Only the solves have a third operand, their pivots.
            operands.iter_mut().skip(2).take(1).for_each(|pivots| pivots.0 = DType::I64);
            (op.into(), operands, results)
        }
    };
    let rank = d.below(3);
    let batch = d.extents(rank);
    let whole = |item: &[usize]| [&batch[..], item].concat();
    let operands =
        operands.iter().map(|(dtype, item)| d.tensor_of(*dtype, &whole(item), Values::Summable));
    let shapes = results.iter().map(|item| whole(item)).collect();
    Some(Case { shapes, ..case(op, Vec::from_iter(operands), &[]) })
}

fn fourier(op: FourierOp, d: &mut Draw) -> Case {
    // A real result is compared relative to itself, so its sums must be exact.
    let (n, scale) = match op {
        FourierOp::ToReal => {
            (d.pick(&[1, 2, 4]), d.pick(&[FourierScale::One, FourierScale::OverLength]))
        }
        _ => (
            1 + d.below(7),
            d.pick(&[FourierScale::One, FourierScale::OverRoot, FourierScale::OverLength]),
        ),
    };
    let batch = d.shape(0);
    let (length, taken, given) = match op {
        FourierOp::ToReal => (n.into(), n / 2 + 1, n),
        FourierOp::FromReal => (dim(batch.len()), n, n / 2 + 1),
        _ => (dim(batch.len()), n, n),
    };
    let x = d.tensor(&[&batch[..], &[taken]].concat(), Values::Summable);
    Case {
        ulps: 64.0,
        ..case(Op::Fourier { op, length, scale }, [x], &[batch, vec![given]].concat())
    }
}
