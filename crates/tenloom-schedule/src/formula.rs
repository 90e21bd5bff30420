//! The body of a fused loop.

use smallvec::SmallVec;
use tenloom_ops::{BinaryOp, Op, ReduceOp, UnaryOp};
use tenloom_tensor::{DType, Kind, Scalar};

use crate::error::ensure;
use crate::{Error, Result};

/// The position of a [`Node`] in its formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub usize);

/// What to compute at each index from one element of each input, and which values to store or to reduce.
///
/// Every value is rounded to its dtype, so a formula gives the bits that its ops would give one at a time.
/// Its methods check each node, so a formula is well typed and each node comes after its operands.
#[derive(Clone, Debug, Default)]
pub struct Formula {
    nodes: Vec<Node>,
    inputs: SmallVec<[DType; 4]>,
    outputs: SmallVec<[Output; 1]>,
}

/// One value of a [`Formula`].
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Node {
    pub dtype: DType,
    pub definition: Definition,
}

/// Where the value of a [`Node`] comes from.
#[derive(Clone, Debug)]
pub enum Definition {
    /// The element of the input with this number.
    Input(usize),
    /// The same value at every index.
    Constant(Scalar),
    /// An elementwise op of earlier nodes.
    Apply(Op, SmallVec<[NodeId; 3]>),
}

/// What a [`Formula`] writes to one of its outputs.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    /// The value that is stored or reduced.
    pub node: NodeId,
    /// A reduction of narrow elements is computed in a wider dtype, and rounded once.
    pub reduction: Option<ReduceOp>,
    /// The dtype of the output's elements.
    pub dtype: DType,
}

impl Formula {
    /// The nodes, each after its operands.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The dtype of each input.
    pub fn inputs(&self) -> &[DType] {
        &self.inputs
    }

    /// What each output gets.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// Adds an input, and gives its element.
    pub fn input(&mut self, dtype: DType) -> Result<NodeId> {
        let element = self.add(dtype, Definition::Input(self.inputs.len()))?;
        self.inputs.push(dtype);
        Ok(element)
    }

    /// `value`, converted to `dtype`.
    pub fn constant(&mut self, dtype: DType, value: Scalar) -> Result<NodeId> {
        self.add(dtype, Definition::Constant(value.cast(dtype)))
    }

    /// An elementwise op.
    pub fn apply(&mut self, op: &Op, operands: &[NodeId]) -> Result<NodeId> {
        let (count, masks) = match op {
            Op::Unary(_) | Op::Convert { .. } => (1, 0),
            Op::Binary(_) | Op::Compare(_) => (2, 0),
            Op::Clamp => (3, 0),
            Op::Select => (3, 1),
            _ => return Err(Error::Invalid("a formula holds only elementwise ops")),
        };
        ensure(operands.len() == count, "an op in a formula has the wrong number of operands")?;
        let (given, info) = (self.dtype(operands[count - 1])?, op.info());
        for (position, &operand) in operands.iter().enumerate() {
            let found = self.dtype(operand)?;
            let needed = if position < masks { DType::Bool } else { given };
            if found != needed {
                return Err(Error::DType { found, needed });
            }
        }
        let dtype = match *op {
            _ if !info.accepts.contains(given) => None,
            Op::Convert { dtype } if dtype == given => return Ok(operands[0]),
            Op::Convert { dtype } => Some(dtype),
            Op::Compare(_) | Op::Unary(UnaryOp::IsFinite) => Some(DType::Bool),
            Op::Unary(UnaryOp::Abs | UnaryOp::Real | UnaryOp::Imag) => Some(given.real()),
            Op::Binary(BinaryOp::Complex) => DType::from_kind(Kind::Complex, 2 * given.size()),
            _ => Some(given),
        };
        let dtype = dtype.ok_or(Error::Unsupported { op: info.name, dtype: given })?;
        self.add(dtype, Definition::Apply(op.clone(), operands.into()))
    }

    /// The value in another dtype.
    pub fn convert(&mut self, node: NodeId, dtype: DType) -> Result<NodeId> {
        self.apply(&Op::Convert { dtype }, &[node])
    }

    /// Applies another formula of one input to `node`, and gives the value of that formula's first output.
    pub fn inline(&mut self, other: &Self, node: NodeId) -> Result<NodeId> {
        let inputs = other
            .inputs
            .iter()
            .map(|&dtype| self.convert(node, dtype))
            .collect::<Result<Vec<_>>>()?;
        let output = other.outputs.first().ok_or(Error::Invalid("a formula needs an output"))?;
        Ok(self.append(other, &inputs)?[output.node.0])
    }

    /// Adds the nodes of another formula, with `inputs` in the place of its own, and gives them.
    pub(crate) fn append(&mut self, other: &Self, inputs: &[NodeId]) -> Result<Vec<NodeId>> {
        let mut copies = Vec::with_capacity(other.nodes.len());
        for Node { dtype, definition } in &other.nodes {
            copies.push(match definition {
                Definition::Input(number) => inputs[*number],
                Definition::Constant(value) => self.constant(*dtype, *value)?,
                Definition::Apply(op, operands) => {
                    self.apply(op, &Vec::from_iter(operands.iter().map(|id| copies[id.0])))?
                }
            });
        }
        Ok(copies)
    }

    /// Adds an output that stores the value at each index.
    pub fn store(&mut self, node: NodeId) -> Result<()> {
        self.outputs.push(Output { node, reduction: None, dtype: self.dtype(node)? });
        Ok(())
    }

    /// Adds an output that reduces the value along the loop's reduced axes, and converts the result to `dtype`.
    pub fn reduce(&mut self, op: ReduceOp, node: NodeId, dtype: DType) -> Result<()> {
        let (given, info) = (self.dtype(node)?, op.info());
        if !info.accepts.contains(given) || dtype.kind() == Kind::Custom {
            return Err(Error::Unsupported { op: info.name, dtype: given });
        }
        self.outputs.push(Output { node, reduction: Some(op), dtype });
        Ok(())
    }

    /// Adds an output like another formula's, of this node.
    pub(crate) fn add_output(&mut self, like: Output, node: NodeId) {
        self.outputs.push(Output { node, ..like });
    }

    /// The formula with only some of its outputs and the nodes that those need, and the numbers of its inputs here.
    pub(crate) fn only_outputs(&self, outputs: &[usize]) -> (Self, Vec<usize>) {
        let mut is_needed = vec![false; self.nodes.len()];
        outputs.iter().for_each(|&output| is_needed[self.outputs[output].node.0] = true);
        for (number, node) in self.nodes.iter().enumerate().rev() {
            if let (true, Definition::Apply(_, operands)) = (is_needed[number], &node.definition) {
                operands.iter().for_each(|operand| is_needed[operand.0] = true);
            }
        }
        let (mut formula, mut inputs, mut ids) =
            (Self::default(), Vec::new(), vec![NodeId(0); self.nodes.len()]);
        for (number, mut node) in
            self.nodes.iter().cloned().enumerate().filter(|&(number, _)| is_needed[number])
        {
            match &mut node.definition {
                Definition::Input(input) => {
                    inputs.push(std::mem::replace(input, inputs.len()));
                    formula.inputs.push(node.dtype);
                }
                Definition::Constant(_) => {}
                Definition::Apply(_, operands) => {
                    operands.iter_mut().for_each(|operand| *operand = ids[operand.0])
                }
            }
            ids[number] = NodeId(formula.nodes.len());
            formula.nodes.push(node);
        }
        outputs
            .iter()
            .map(|&output| self.outputs[output])
            .for_each(|output| formula.add_output(output, ids[output.node.0]));
        (formula, inputs)
    }

    /// The dtype of a node.
    pub fn dtype(&self, node: NodeId) -> Result<DType> {
        let node = self.nodes.get(node.0).ok_or(Error::Invalid("a node is another formula's"))?;
        Ok(node.dtype)
    }

    /// Whether an output may overwrite an input. A statistic may read the inputs twice, and a value that is
    /// only copied would be copied onto itself.
    pub(crate) fn can_overwrite_with(&self, output: usize) -> bool {
        let Output { node, reduction, .. } = self.outputs[output];
        reduction.is_none()
            && matches!(self.nodes[node.0].definition, Definition::Apply(..))
            && !self.outputs.iter().any(|it| it.reduction.is_some_and(ReduceOp::is_statistic))
    }

    fn add(&mut self, dtype: DType, definition: Definition) -> Result<NodeId> {
        if dtype.kind() == Kind::Custom {
            return Err(Error::Unsupported { op: "a fused loop", dtype });
        }
        self.nodes.push(Node { dtype, definition });
        Ok(NodeId(self.nodes.len() - 1))
    }
}
