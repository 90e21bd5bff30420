//! A formula in terms of the loops that are compiled, with conversions around those that exist only for wider dtypes.

use smallvec::SmallVec;
use tenloom_ops::{BinaryOp, Op, ReduceOp};
use tenloom_schedule::{Definition, Formula, NodeId, Output};
use tenloom_tensor::{DType, Kind, Scalar};

use super::functions::{loop_for, mirrored};
use crate::simd::loops::{Loop, MAX_INPUTS, conversion, widened};
use crate::{Error, Result};

/// The form of a [`Formula`] that every evaluator in this crate starts from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub nodes: Vec<Node>,
    pub inputs: SmallVec<[DType; 4]>,
    /// A reduction's node has the dtype that it is computed in. `Any` and `All` have become `Max` and `Min`.
    pub outputs: SmallVec<[Output; 1]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub dtype: DType,
    pub definition: Computation,
    /// The latest conversion of this node, which the next use may want too.
    converted: Option<NodeId>,
}

#[derive(Clone, Debug)]
pub(crate) enum Computation {
    Input(usize),
    Constant(Scalar),
    /// An op with fewer operands repeats its first.
    Apply {
        op: Op,
        body: Loop,
        operands: [NodeId; MAX_INPUTS],
    },
}

/// What a reduction takes in at each index.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Terms {
    Values(NodeId),
    /// Of two floats, added with one rounding.
    Products([NodeId; 2]),
    /// Of a complex number: the squares of both parts, each added with one rounding.
    SquaredModuli(NodeId),
}

impl Terms {
    /// The two nodes that are multiplied, or else the one node twice.
    pub(crate) fn factors(self) -> [NodeId; 2] {
        match self {
            Self::Values(node) | Self::SquaredModuli(node) => [node; 2],
            Self::Products(factors) => factors,
        }
    }

    /// The node that is computed last.
    pub(crate) fn last(self) -> NodeId {
        let [x, y] = self.factors();
        NodeId(x.0.max(y.0))
    }
}

impl Node {
    /// Cost per element, where one addition of up to eight bytes costs 1.
    pub(crate) fn cost(&self) -> usize {
        let Computation::Apply { body, .. } = self.definition else { return 0 };
        body.cost * self.dtype.size().div_ceil(8)
    }

    pub(crate) fn operands(&self) -> &[NodeId] {
        match &self.definition {
            Computation::Apply { body, operands, .. } => &operands[..body.inputs.len()],
            _ => &[],
        }
    }
}

impl Program {
    pub(crate) fn new(formula: &Formula) -> Result<Self> {
        let (count, inputs) = (formula.nodes().len(), formula.inputs().into());
        let mut program = Self { nodes: Vec::with_capacity(count), inputs, ..Self::default() };
        let mut ids = SmallVec::<[NodeId; 16]>::with_capacity(count);
        for node in formula.nodes() {
            ids.push(match &node.definition {
                Definition::Input(number) => program.add(node.dtype, Computation::Input(*number)),
                Definition::Constant(value) => {
                    program.add(node.dtype, Computation::Constant(*value))
                }
                Definition::Apply(op, operands) => {
                    let operands: SmallVec<[_; 3]> = operands.iter().map(|id| ids[id.0]).collect();
                    program.lower(op, &operands, node.dtype)?
                }
            });
        }
        for output in formula.outputs() {
            let output = program.output(Output { node: ids[output.node.0], ..*output })?;
            program.outputs.push(output);
        }
        Ok(program)
    }

    /// Cost per index.
    pub(crate) fn cost(&self) -> usize {
        self.nodes.iter().map(Node::cost).sum()
    }

    /// The part of the cost that is in functions which generated code can only call.
    pub(crate) fn cost_of_calls(&self) -> usize {
        let is_call = |node: &&Node| matches!(&node.definition, Computation::Apply { op, body, .. } if body.trace.is_none() && !matches!(op, Op::Convert { .. }));
        self.nodes.iter().filter(is_call).map(Node::cost).sum()
    }

    /// The terms of an output that is reduced.
    pub(crate) fn terms(&self, Output { node, reduction, .. }: Output) -> Terms {
        let Node { dtype, definition, .. } = &self.nodes[node.0];
        let takes_squares = reduction.is_some_and(|op| {
            op == ReduceOp::SumOfSquares || op.is_statistic() && op != ReduceOp::Mean
        });
        match (definition, dtype.kind()) {
            (_, Kind::Complex) if takes_squares => Terms::SquaredModuli(node),
            _ if takes_squares => Terms::Products([node; 2]),
            (
                &Computation::Apply { op: Op::Binary(BinaryOp::Mul), operands: [x, y, _], .. },
                Kind::Float,
            ) if reduction == Some(ReduceOp::Sum) => Terms::Products([x, y]),
            _ => Terms::Values(node),
        }
    }

    fn lower(&mut self, op: &Op, x: &[NodeId], dtype: DType) -> Result<NodeId> {
        // A shift fills as the signedness of its operands suggests, so they are converted to `kind`.
        let mut shift_right = |kind| {
            let bits = DType::from_kind(kind, dtype.size()).unwrap_or(dtype);
            let operands = [self.convert(x[0], bits)?, self.convert(x[1], bits)?];
            self.apply(op, &operands, dtype)
        };
        match op {
            Op::Binary(BinaryOp::ShiftRightLogical) => shift_right(Kind::Unsigned),
            Op::Binary(BinaryOp::ShiftRightArithmetic) => shift_right(Kind::Signed),
            Op::Binary(BinaryOp::Div) if let Some(bits) = self.binary_logarithm(x[1]) => {
                self.halved(x[0], bits, dtype)
            }
            Op::Convert { .. } => self.convert(x[0], dtype),
            _ if let Some(mirrored) = mirrored(op) => self.apply(&mirrored, &[x[1], x[0]], dtype),
            _ => self.apply(op, x, dtype),
        }
    }

    /// That of a constant integer which is a power of two.
    fn binary_logarithm(&self, id: NodeId) -> Option<u32> {
        let Node { dtype, definition: Computation::Constant(Scalar::Int(value @ 1..)), .. } =
            self.nodes[id.0]
        else {
            return None;
        };
        (!dtype.is_inexact() && value.count_ones() == 1).then(|| value.ilog2())
    }

    /// Divides an integer by two to the power of `bits`, towards zero.
    fn halved(&mut self, x: NodeId, bits: u32, dtype: DType) -> Result<NodeId> {
        let mut with = |op, x, value: i128| {
            let constant = self.add(dtype, Computation::Constant(Scalar::Int(value)));
            self.lower(&Op::Binary(op), &[x, constant], dtype)
        };
        if dtype.kind() == Kind::Unsigned {
            return with(BinaryOp::ShiftRightLogical, x, bits.into());
        }
        let sign = with(BinaryOp::ShiftRightArithmetic, x, 8 * dtype.size() as i128 - 1)?;
        let bias = with(BinaryOp::And, sign, (1 << bits) - 1)?;
        let (sum, amount) =
            (self.apply(&Op::Binary(BinaryOp::Add), &[x, bias], dtype)?, Scalar::Int(bits.into()));
        let amount = self.add(dtype, Computation::Constant(amount));
        self.lower(&Op::Binary(BinaryOp::ShiftRightArithmetic), &[sum, amount], dtype)
    }

    fn output(&mut self, output: Output) -> Result<Output> {
        let (Some(op), given) = (output.reduction, self.nodes[output.node.0].dtype) else {
            return Ok(output);
        };
        let (op, node) = match op {
            ReduceOp::Sum | ReduceOp::Max | ReduceOp::Any if given == DType::Bool => {
                (ReduceOp::Max, output.node)
            }
            _ if given == DType::Bool => (ReduceOp::Min, output.node),
            ReduceOp::SumOfSquares if !given.is_inexact() => {
                let square =
                    self.apply(&Op::Binary(BinaryOp::Mul), &[output.node; 2], widened(given))?;
                (ReduceOp::Sum, square)
            }
            _ => (op, self.convert(output.node, widened(given))?),
        };
        Ok(Output { node, reduction: Some(op), ..output })
    }

    /// The result is converted to `dtype`.
    fn apply(&mut self, op: &Op, given: &[NodeId], dtype: DType) -> Result<NodeId> {
        let own = self.nodes[given[given.len() - 1].0].dtype;
        let body =
            loop_for(op, own).ok_or(Error::Unsupported { plan: op.info().name, dtype: own })?;
        let mut operands = [self.convert(given[0], body.inputs[0])?; MAX_INPUTS];
        for (position, &needed) in body.inputs.iter().enumerate().skip(1) {
            operands[position] = self.convert(given[position], needed)?;
        }
        let result = self.add(body.output, Computation::Apply { op: op.clone(), body, operands });
        self.convert(result, dtype)
    }

    fn convert(&mut self, id: NodeId, dtype: DType) -> Result<NodeId> {
        let node = &self.nodes[id.0];
        let known = node.converted.filter(|known| self.nodes[known.0].dtype == dtype);
        let (from, operands) = (node.dtype, [id; MAX_INPUTS]);
        let definition = match (known, &node.definition, conversion(from, dtype)) {
            _ if from == dtype => return Ok(id),
            (Some(known), ..) => return Ok(known),
            (_, Computation::Constant(value), _) => Computation::Constant(value.cast(dtype)),
            (.., Some(body)) => Computation::Apply { op: Op::Convert { dtype }, body, operands },
            // Every built-in dtype converts to its widened one, and that to every other.
            _ => return self.convert(id, widened(from)).and_then(|wide| self.convert(wide, dtype)),
        };
        let result = self.add(dtype, definition);
        self.nodes[id.0].converted = Some(result);
        Ok(result)
    }

    fn add(&mut self, dtype: DType, definition: Computation) -> NodeId {
        self.nodes.push(Node { dtype, definition, converted: None });
        NodeId(self.nodes.len() - 1)
    }
}
