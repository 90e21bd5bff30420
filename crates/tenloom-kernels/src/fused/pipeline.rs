//! A formula of one input on one tile, for kernels that convert or transform what they read and write.

use smallvec::SmallVec;
use tenloom_schedule::{Formula, NodeId};
use tenloom_tensor::DType;

use super::moves::splat;
use super::program::{Computation, Program};
use crate::simd::loops::{MAX_INPUTS, Run, bytes_of};
use crate::strides::tiles::TILE;
use crate::{Error, Result};

/// Two tiles of scratch memory, between which the stages pass their elements.
pub(crate) type Staging = [*mut u8; 2];

/// Loops of one tile each. There may be none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pipeline {
    stages: SmallVec<[Stage; 1]>,
}

#[derive(Clone, Debug)]
struct Stage {
    run: Run,
    /// The operands that are a [`TILE`] of one constant. The others are the result of the stage before.
    constants: [Option<Box<[u64]>>; MAX_INPUTS],
}

impl Pipeline {
    pub(crate) fn converting(from: DType, to: DType) -> Result<Self> {
        if from == to {
            return Ok(Self::default());
        }
        let mut formula = Formula::default();
        let element = formula.input(from)?;
        formula.convert(element, to).and_then(|converted| formula.store(converted))?;
        Self::new(&formula)
    }

    /// The formula has one input, and stores one output.
    pub(crate) fn new(formula: &Formula) -> Result<Self> {
        const NO_CHAIN: Error =
            Error::Invalid("each op of a prologue must take the value before it");
        let Program { nodes, outputs, .. } = Program::new(formula)?;
        let (mut stages, mut latest) = (SmallVec::new(), None);
        for (number, node) in nodes.iter().enumerate() {
            if let Computation::Apply { body, .. } = &node.definition {
                let mut constants = [const { None }; MAX_INPUTS];
                for (constant, id) in constants.iter_mut().zip(node.operands()) {
                    *constant = match nodes[id.0].definition {
                        Computation::Constant(value) => Some(tile_of(value, nodes[id.0].dtype)),
                        _ if latest == Some(*id) => None,
                        _ => return Err(NO_CHAIN),
                    };
                }
                stages.push(Stage { run: body.run, constants });
            }
            if !matches!(node.definition, Computation::Constant(_)) {
                latest = Some(NodeId(number));
            }
        }
        if latest == Some(outputs[0].node) { Ok(Self { stages }) } else { Err(NO_CHAIN) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    /// Returns `len` finished elements: `tile` itself, or one of the `staging` tiles.
    ///
    /// # Safety
    ///
    /// As for a [`Run`]. `len` is not 0, and unless the pipeline only converts, at most a [`TILE`]. `tile` is one of
    /// the staging tiles, or is apart from both.
    pub(crate) unsafe fn apply(&self, tile: *const u8, len: usize, staging: Staging) -> *const u8 {
        self.stages.iter().fold(tile, |from, Stage { run, constants }| {
            let to = staging[usize::from(!std::ptr::eq(from, staging[1]))];
            let tiles = constants.each_ref();
            let inputs = tiles.map(|it| it.as_ref().map_or(from, |tile| tile.as_ptr().cast()));
            // SAFETY: passed on to the caller, and `to` is not `from`.
            unsafe { run(inputs, to, len) };
            to
        })
    }
}

fn tile_of(value: tenloom_tensor::Scalar, dtype: DType) -> Box<[u64]> {
    let (mut tile, bytes) = (vec![0_u64; TILE * dtype.size() / 8], bytes_of(value, dtype));
    // SAFETY: the tile has room for so many elements.
    unsafe { splat(dtype.size())([bytes.as_ptr().cast(); 3], tile.as_mut_ptr().cast(), TILE) };
    tile.into()
}
