//! The shape and dtype rule of every op.

mod arithmetic;
mod control;
mod grouped;
mod indexing;
mod linalg;
mod structure;

use smallvec::smallvec;
use tenloom_tensor::DType;

use crate::{DTypeSet, DimExpr, Guard, Op, OpError, Problem, ShapeContext, ValueType, ValueTypes};

type Result<T, E = Problem> = std::result::Result<T, E>;

impl Op {
    /// The types of the op's results. What it needs of sizes that are not known yet, and the
    /// run-time symbols that it defines, are left in `context`.
    pub fn infer(
        &self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<ValueTypes, OpError> {
        let mut rule = Rule { operands, accepts: self.info().accepts, context };
        rule.apply(self).map_err(|problem| OpError::new(self.name(), operands, problem))
    }
}

/// One op's operands, with the checks that rules are written in.
struct Rule<'a> {
    operands: &'a [&'a ValueType],
    accepts: DTypeSet,
    context: &'a mut ShapeContext,
}

impl<'a> Rule<'a> {
    fn apply(&mut self, op: &Op) -> Result<ValueTypes> {
        need(self.context.bodies.len() == op.body_count(), "the number of sub-programs is wrong")?;
        let results = self.results(op)?;
        let extents = || results.iter().flat_map(ValueType::shape);
        if let Some(error) = op.sizes().into_iter().chain(extents()).find_map(DimExpr::error) {
            return Err(error.into());
        }
        for definition in self.context.symbols() {
            let is_shown = extents().any(|extent| extent.as_symbol() == Some(definition.symbol));
            need(is_shown, "a run-time extent must be the whole extent of some axis of a result")?;
        }
        Ok(results)
    }

    fn results(&mut self, op: &Op) -> Result<ValueTypes> {
        let result = match op {
            Op::Constant { dtype, value } => self.constant(*dtype, *value),
            Op::Iota { dtype, length } => self.iota(*dtype, length),
            Op::Size { dtype, .. } => {
                self.count(0).and_then(|()| self.accepted(*dtype)).map(ValueType::scalar)
            }
            Op::Unary(op) => self.unary(*op),
            Op::Binary(op) => self.binary(*op),
            Op::Compare(_) => Ok(self.elementwise::<2>(0)?.with_dtype(DType::Bool)),
            Op::Select => self.elementwise::<3>(1),
            Op::Clamp => self.elementwise::<3>(0),
            Op::Convert { dtype } => Ok(self.single()?.with_dtype(self.accepted(*dtype)?)),
            Op::Bitcast { dtype } => self.bitcast(*dtype),
            Op::Reduce { op, axes } => self.reduce(*op, axes),
            Op::ArgReduce { axis, .. } => self.arg_reduce(*axis),
            Op::Cumulative { axis, .. } => self.keeping_type(&[*axis]),
            Op::Recurrence { axis } => {
                self.elementwise::<2>(0).and_then(|y| distinct_axes(&[*axis], y.rank()).map(|()| y))
            }
            Op::Sort { axis, keys, .. } => return self.sort(*axis, *keys),
            Op::Argsort { axis, .. } => {
                Ok(self.sort(*axis, self.operands.len())?[0].with_dtype(DType::I64))
            }
            Op::Transpose { axes } => self.transpose(axes),
            Op::Reshape { shape } => self.reshape(shape),
            Op::Broadcast { shape, axes } => self.broadcast(shape, axes),
            Op::Slice { starts, sizes, steps } => self.slice(starts, sizes, steps),
            Op::Pad { low, high, interior } => self.pad(low, high, interior),
            Op::Concatenate { axis } => self.concatenate(*axis),
            Op::Reverse { axes } => self.keeping_type(axes),
            Op::Diagonal { axes } => self.diagonal(axes),
            Op::EmbedDiagonal => self.embed_diagonal(),
            Op::Triangle { .. } => self.triangle(),
            Op::Gather { axes, window } => self.gather(axes, window),
            Op::Scatter { axes, .. } => self.scatter(axes),
            Op::DynamicSlice { sizes } => self.dynamic_slice(sizes),
            Op::DynamicUpdateSlice => self.dynamic_update_slice(),
            Op::Truncate { axes } => return self.truncate(axes),
            Op::PadTo { axis, length } => self.pad_to(*axis, length),
            Op::DotGeneral { axes } => self.dot_general(axes),
            Op::Einsum { equation } => self.einsum(equation),
            Op::EinsumDerivative { derivative } => return self.einsum_derivative(derivative),
            Op::Convolution { windows } => self.convolution(windows),
            Op::GroupedCopy { group } => self.grouped_copy(group),
            Op::GroupedProduct { group } => self.grouped_product(group),
            Op::GroupedMatrix { op, group } => return self.grouped_matrix(*op, group),
            Op::Fourier { op, length, .. } => self.fourier(*op, length),
            Op::Matrix(op) => return self.matrix(*op),
            Op::TriangularSolve { .. } => return self.triangular_solve(),
            Op::Leading { op, count } => return self.leading(*op, count),
            Op::Track { of, usage, masks } => return self.track(*of, *usage, *masks),
            Op::MissingDerivative(_) => return self.like_first_matrix(),
            Op::DivideByGaps { .. } => return self.divide_by_gaps(),
            Op::DivideByGapsTransposed { .. } => return self.divide_by_gaps_transposed(),
            Op::Cond => return self.cond(),
            Op::While => return self.while_loop(),
            Op::Scan { carries, length, .. } => return self.scan(*carries, length),
            Op::Check { .. } => return self.check(op.checked_operands(self.operands.len())),
            Op::StopGradient => self.single().cloned(),
            Op::Checkpoint => return self.checkpoint(),
            Op::CustomDerivative { arguments, mode } => {
                return self.custom_derivative(*arguments, *mode);
            }
            Op::Extension(extension) => return self.extension(extension),
        };
        Ok(smallvec![result?])
    }

    fn exactly<const N: usize>(&self) -> Result<[&'a ValueType; N]> {
        self.count(N)?;
        Ok(std::array::from_fn(|i| self.operands[i]))
    }

    fn count(&self, needed: usize) -> Result<()> {
        let found = self.operands.len();
        if found == needed { Ok(()) } else { Err(Problem::OperandCount { needed, found }) }
    }

    fn at_least(&self, needed: usize) -> Result<()> {
        self.count(self.operands.len().max(needed))
    }

    /// The only operand, of a dtype that the op accepts.
    fn single(&self) -> Result<&'a ValueType> {
        let [x] = self.exactly()?;
        self.accepted(x.dtype()).map(|_| x)
    }

    fn keeping_type(&self, axes: &[usize]) -> Result<ValueType> {
        let x = self.single()?;
        distinct_axes(axes, x.rank()).map(|()| x.clone())
    }

    fn accepted(&self, dtype: DType) -> Result<DType> {
        member(self.accepts, dtype)
    }

    fn dtype(&self, operand: usize, needed: DType) -> Result<()> {
        let found = self.operands[operand].dtype();
        if found == needed { Ok(()) } else { Err(Problem::DType { operand, needed, found }) }
    }

    fn rank(&self, operand: usize, needed: usize) -> Result<()> {
        let found = self.operands[operand].rank();
        if found == needed { Ok(()) } else { Err(Problem::Rank { operand, needed, found }) }
    }

    fn integer_scalar(&self, operand: usize) -> Result<()> {
        member(DTypeSet::INTEGERS, self.operands[operand].dtype())?;
        self.rank(operand, 0)
    }

    /// The dtype of the operands from `first` on, which must be one that the op accepts.
    fn common_dtype(&self, first: usize) -> Result<DType> {
        self.at_least(first + 1)?;
        let dtype = self.accepted(self.operands[first].dtype())?;
        (first + 1..self.operands.len()).try_for_each(|operand| self.dtype(operand, dtype))?;
        Ok(dtype)
    }

    /// The shape that all operands must have, apart from the axis `free`.
    fn common_shape(&mut self, dtype: DType, free: Option<usize>) -> Result<ValueType> {
        let mut common = self.operands[0].with_dtype(dtype);
        for (operand, other) in self.operands.iter().enumerate().skip(1) {
            self.rank(operand, common.rank())?;
            if other.shape() != common.shape() {
                let pairs = common.shape().iter().zip(other.shape()).enumerate();
                let unified = pairs.map(|(axis, (x, y))| match free {
                    Some(free) if free == axis => Ok(x.clone()),
                    _ => self.context.unify(x, y, "the operands' extents must be equal"),
                });
                common = ValueType::new(dtype, unified.collect::<Result<Vec<_>>>()?);
            }
        }
        Ok(common)
    }

    fn extents(&mut self, extents: &[DimExpr]) -> Result<()> {
        const NEED: &str = "a size must not be negative";
        extents.iter().try_for_each(|n| self.context.require(Guard::at_least(n, 0), NEED))
    }
}

fn need(holds: bool, what: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Problem::Invalid(what)) }
}

fn member(accepted: DTypeSet, found: DType) -> Result<DType> {
    if accepted.contains(found) { Ok(found) } else { Err(Problem::Unsupported { accepted, found }) }
}

fn distinct_axes(axes: &[usize], rank: usize) -> Result<()> {
    if axes.iter().enumerate().all(|(i, axis)| *axis < rank && !axes[..i].contains(axis)) {
        return Ok(());
    }
    Err(Problem::Axes { axes: axes.into(), rank })
}

/// The extents of all axes of `x` but these.
fn other_extents<'a>(x: &'a ValueType, axes: &'a [usize]) -> impl Iterator<Item = &'a DimExpr> {
    x.shape().iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, extent)| extent)
}
