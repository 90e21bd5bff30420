//! From the nodes of a graph to the instructions of a block.

use smallvec::SmallVec;

use super::assembler::{Op, Signedness};
use super::block::{Action, Block, FallbackCall, Value};
use super::graph::{Definition, Graph, Id};
use super::memory::Lanes;

/// A graph's nodes as the values of one vector of indices.
#[derive(Clone, Debug)]
pub(super) struct Instance {
    pub lanes: Lanes,
    values: Vec<Option<Value>>,
}

impl Instance {
    pub(super) fn new(graph: &Graph, lanes: Lanes) -> Self {
        Self { lanes, values: vec![None; graph.nodes.len()] }
    }

    pub(super) fn set(&mut self, id: Id, value: Value) {
        self.values[id.index()] = Some(value);
    }

    /// The value of a node that has been expanded or set, or is a constant.
    pub(super) fn value(&self, block: &mut Block, graph: &Graph, id: Id) -> Value {
        match graph.node(id).definition {
            Definition::Constant(bits) => block.splat(graph.node(id).width, bits),
            _ => self.values[id.index()].expect("a node comes after its operands"),
        }
    }

    /// Adds a node's instructions. Those of an external node are up to `external`, which gets its number and its
    /// operands, and gives its value if it has one.
    pub(super) fn expand(
        &mut self,
        block: &mut Block,
        graph: &Graph,
        id: Id,
        external: impl FnOnce(&mut Block, usize, &[Value]) -> Option<Value>,
    ) {
        let (node, lanes) = (graph.node(id), self.lanes);
        let operands: SmallVec<[_; 4]> =
            node.operands.iter().map(|&id| self.value(block, graph, id)).collect();
        let widths = node.operands.iter().map(|&id| graph.node(id).width);
        let widest = widths.clone().fold(node.width, Ord::max);
        self.values[id.index()] = match node.definition {
            Definition::Constant(_) => None,
            Definition::Apply(Op::Truncate(size)) => {
                Some(block.truncate(operands[0], widest, lanes.all, size.into()))
            }
            // In the graph, a narrow float has a whole lane.
            Definition::Apply(Op::ToHalf) => {
                let packed = block.apply(Op::ToHalf, widest, 4 * lanes.all, &operands);
                Some(block.apply(
                    Op::Extend(2, Signedness::Unsigned),
                    widest,
                    4 * lanes.all,
                    &[packed],
                ))
            }
            Definition::Apply(Op::FromHalf) => {
                let packed = block.truncate(operands[0], widest, lanes.all, 2);
                Some(block.apply(Op::FromHalf, widest, 4 * lanes.all, &[packed]))
            }
            Definition::Apply(op) => {
                Some(block.apply(op, widest, lanes.all * widest.bytes(), &operands))
            }
            Definition::External(number) => external(block, number, &operands),
            Definition::Fallback { function, part } => {
                let function = graph.functions[function];
                let call =
                    FallbackCall { function, part, widths: widths.collect(), lanes: lanes.used };
                Some(block.push(Action::Fallback(call.into()), &operands))
            }
        };
    }
}

impl Graph {
    /// Splits some nodes into those that a loop must compute each time, and those that it need not. `varies` says
    /// which an external node is.
    pub(super) fn hoisted(&self, nodes: &[Id], varies: impl Fn(usize) -> bool) -> Hoisted {
        let (mut does_vary, mut is_kept) =
            (vec![false; self.nodes.len()], vec![false; self.nodes.len()]);
        let mut hoisted = Hoisted::default();
        let is_constant = |id| matches!(self.node(id).definition, Definition::Constant(_));
        for &id in nodes.iter().filter(|&&id| !is_constant(id)) {
            let node = self.node(id);
            does_vary[id.index()] = matches!(node.definition, Definition::External(number) if varies(number))
                || node.operands.iter().any(|operand| does_vary[operand.index()]);
            if !does_vary[id.index()] {
                hoisted.before.push(id);
                continue;
            }
            hoisted.within.push(id);
            for &operand in
                node.operands.iter().filter(|&&it| !does_vary[it.index()] && !is_constant(it))
            {
                if !std::mem::replace(&mut is_kept[operand.index()], true) {
                    hoisted.kept.push(operand);
                }
            }
        }
        hoisted
    }

    /// The most values of some nodes that are alive at once.
    pub(super) fn pressure(&self, nodes: &[Id]) -> usize {
        let (mut is_own, mut is_alive) =
            (vec![false; self.nodes.len()], vec![false; self.nodes.len()]);
        nodes.iter().for_each(|id| is_own[id.index()] = true);
        let (mut alive, mut most) = (0, 1);
        for &id in nodes.iter().rev() {
            alive -= usize::from(is_alive[id.index()]);
            for operand in self.node(id).operands.iter().filter(|operand| is_own[operand.index()]) {
                alive += usize::from(!std::mem::replace(&mut is_alive[operand.index()], true));
            }
            most = most.max(alive);
        }
        most
    }
}

/// The nodes of a loop, without its constants.
#[derive(Debug, Default)]
pub(super) struct Hoisted {
    pub before: Vec<Id>,
    /// Those of `before` that the loop reads.
    pub kept: Vec<Id>,
    pub within: Vec<Id>,
}
