//! Pairwise contraction from any strides, without transposed copies.

mod blocked;
mod kernel;
mod modes;
mod pack;
mod partition;
mod portable;
mod register_tile;
mod small;
mod tuned;

use smallvec::smallvec;
use tenloom_tensor::{Layout, View, ViewMut};

use self::blocked::Blocked;
use self::kernel::Kernel;
use self::modes::{Mode, Modes};
use self::small::Small;
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::{
    Descriptor, Elementwise, Error, Fold, Function, InstructionSet, Plan, Reduction, Result,
};

/// A tensor with a name, its *mode*, for each axis.
#[derive(Clone, Debug)]
pub struct Operand {
    tensor: Descriptor,
    modes: Vec<usize>,
}

impl Descriptor {
    /// Names the axes for a [`Contraction`]. Any numbers will do.
    pub fn with_modes(self, modes: &[usize]) -> Operand {
        Operand { tensor: self, modes: modes.into() }
    }
}

/// Computes `D = A·B`: the product of two tensors, summed over the modes that the output lacks.
///
/// A mode that an input repeats takes its diagonal, and an input's axis of extent 1 broadcasts.
#[derive(Clone, Debug)]
pub struct Contraction {
    signature: Signature,
    strategy: Strategy,
}

#[derive(Clone, Debug)]
enum Strategy {
    /// There are no terms: the output is empty, or all zeros.
    Zeros,
    /// Nothing is summed.
    Products(Elementwise),
    /// Too thin or too small to repay packing.
    SumOfProducts(Reduction),
    Small(Small),
    Blocked(Blocked),
    /// A small output of long sums, computed in parts that are then added.
    BlockedInParts {
        parts: Box<Blocked>,
        bytes: usize,
        sum: Reduction,
    },
}

impl Contraction {
    /// Plans a contraction of tensors of one built-in dtype, for this processor.
    pub fn new(inputs: [Operand; 2], output: Operand) -> Result<Self> {
        Self::for_instruction_set(InstructionSet::best(), inputs, output)
    }

    /// As [`Self::new`], with the matrix kernel of a chosen instruction set.
    pub fn for_instruction_set(
        isa: InstructionSet,
        [a, b]: [Operand; 2],
        d: Operand,
    ) -> Result<Self> {
        if !InstructionSet::available().contains(&isa) {
            return Err(Error::InstructionSet(isa));
        }
        let modes = Modes::new([&a, &b, &d])?;
        let signature =
            Signature { plan: "contraction", inputs: vec![a.tensor, b.tensor], output: d.tensor };
        let dtype = signature.output.dtype();
        signature.inputs.iter().try_for_each(|input| signature.need_dtype(input, dtype))?;
        if Function::MUL.loop_for(dtype).is_none() {
            return Err(signature.unsupported(dtype));
        }
        let strategy = match Kernel::find(isa, dtype) {
            _ if modes.all().any(|mode| mode.extent == 0) => Strategy::Zeros,
            Some(kernel) if modes.is_a_matrix_product() => {
                Strategy::blocked(kernel, modes, &signature.output)?
            }
            _ => Strategy::direct(&modes, &signature.output)?,
        };
        Ok(Self { signature, strategy })
    }
}

impl Strategy {
    /// Views all three tensors as having every mode, and multiplies them index by index.
    fn direct(modes: &Modes, output: &Descriptor) -> Result<Self> {
        let view = |tensor: usize, modes: &[&Mode]| {
            let shape: Vec<_> = modes.iter().map(|mode| mode.extent).collect();
            let size = output.dtype().size() as isize;
            let strides: Vec<_> = modes.iter().map(|mode| mode.strides[tensor] / size).collect();
            Descriptor::new(output.dtype(), Layout::strided(&shape, &strides)?)
        };
        let all: Vec<_> = modes.all().collect();
        let kept = all.len() - modes.depth.len();
        let (inputs, output) = ([view(0, &all)?, view(1, &all)?], view(2, &all[..kept])?);
        if modes.depth.is_empty() {
            return Elementwise::new(Function::MUL, &inputs, &output).map(Self::Products);
        }
        let summed: Vec<_> = (kept..all.len()).collect();
        Reduction::of_function(Fold::Sum, Function::MUL, &inputs, &summed, &output)
            .map(Self::SumOfProducts)
    }

    fn blocked(kernel: &'static Kernel, mut modes: Modes, output: &Descriptor) -> Result<Self> {
        modes.orient();
        if Small::suits(kernel, &modes) {
            return Ok(Self::Small(Small::new(kernel, &modes)));
        }
        let (dtype, len) = (output.dtype(), output.layout().len());
        let count = partition::depth_parts(len, modes.depth_extent());
        if count == 1 {
            return Ok(Self::Blocked(Blocked::new(kernel, &modes, 1, 0)));
        }
        let partials =
            Descriptor::new(dtype, Layout::row_major(&[&[count], output.shape()].concat())?)?;
        modes.redirect_output(|axis| partials.byte_stride(axis + 1));
        Ok(Self::BlockedInParts {
            parts: Blocked::new(kernel, &modes, count, partials.byte_stride(0)).into(),
            bytes: count * len * dtype.size(),
            sum: Reduction::new(Fold::Sum, &partials, &[0], output)?,
        })
    }
}

impl Plan for Contraction {
    fn run(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<()> {
        // Every strategy addresses a subset of what the signature's descriptors do, and each element
        // of the output once, so the tensors are bound for it too.
        let bound = self.signature.bind(inputs, output)?;
        match &self.strategy {
            Strategy::Zeros => crate::copy::fill(tenloom_tensor::Scalar::Int(0), output),
            Strategy::Products(products) => products.run_bound(&bound),
            Strategy::SumOfProducts(sum) => sum.run_bound(&bound),
            Strategy::Small(small) => small.run_bound(&bound),
            Strategy::Blocked(blocked) => blocked.run_bound(&bound),
            Strategy::BlockedInParts { parts, bytes, sum } => {
                let (_scratch, [partials]) = Scratch::carve([*bytes])?;
                parts.run_bound(&Bound { inputs: bound.inputs, output: partials })?;
                sum.run_bound(&Bound {
                    inputs: smallvec![partials.cast_const()],
                    output: bound.output,
                })
            }
        }
    }
}
