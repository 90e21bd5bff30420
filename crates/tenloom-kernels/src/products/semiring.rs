//! Contraction over any sum and product, in the same blocks and threads as the tuned kernels.

use std::marker::PhantomData;
use std::slice::from_raw_parts;

use tenloom_tensor::{Buffer, Element, Layout, View, ViewMut};

use super::blocked::Blocked;
use super::kernel::{Block, Kernel, Update};
use super::modes::Modes;
use super::pack::pack;
use super::packer::Packer;
use crate::copies::StridedCopy;
use crate::executor::Addresses;
use crate::plans::index_space;
use crate::simd::Plain;
use crate::simd::isa::{run_inlined, vectorized};
use crate::{Descriptor, Error, Operand, Result, Transform};

const NAME: &str = "contraction";

/// A sum and a product. The sum must be associative and commutative, and `zero` must not change it.
///
/// ```
/// use tenloom_kernels::{Descriptor, Semiring, SemiringPlan};
/// use tenloom_tensor::DType;
///
/// /// A "product" of two matrices of weights gives the heaviest path of two steps.
/// struct MaxPlus;
///
/// impl Semiring for MaxPlus {
///     type Element = f64;
///     const ZERO: f64 = f64::NEG_INFINITY;
///
///     fn add(x: f64, y: f64) -> f64 {
///         x.max(y)
///     }
///
///     fn mul(x: f64, y: f64) -> f64 {
///         x + y
///     }
/// }
///
/// let square = Descriptor::row_major(DType::F64, &[2, 2])?;
/// let [a, b, d] = ["ik", "kj", "ij"].map(|modes| square.clone().with_modes(modes));
/// let plan = SemiringPlan::<MaxPlus>::new([a, b], d)?;
///
/// let (weights, mut heaviest) = ([0.0, 5.0, 1.0, 2.0], [0.0; 4]);
/// plan.run([square.view(&weights)?, square.view(&weights)?], &mut square.view_mut(&mut heaviest)?)?;
/// assert_eq!(heaviest, [6.0, 7.0, 3.0, 6.0]);
/// # Ok::<(), tenloom_kernels::Error>(())
/// ```
pub trait Semiring: 'static {
    /// A built-in type, or a [`CustomElement`](tenloom_tensor::CustomElement).
    type Element: Element;
    /// The sum of no terms.
    const ZERO: Self::Element;

    /// The sum.
    fn add(x: Self::Element, y: Self::Element) -> Self::Element;
    /// The product of an element of `A` and one of `B`, in that order.
    fn mul(x: Self::Element, y: Self::Element) -> Self::Element;
}

/// Computes `D = A·B` in a [`Semiring`].
pub struct SemiringPlan<S> {
    /// A, B and D.
    descriptors: [Descriptor; 3],
    strategy: Strategy,
    flops: f64,
    semiring: PhantomData<fn() -> S>,
}

enum Strategy {
    /// There are no terms, so this copies one zero to the whole output.
    Zeros(Box<StridedCopy>),
    Blocked(Box<Blocked>),
}

impl<S: Semiring> SemiringPlan<S> {
    /// Plans a contraction of tensors of the semiring's element type, which have no transforms.
    pub fn new([a, b]: [Operand; 2], output: Operand) -> Result<Self> {
        let (operands, needed) = ([&a, &b, &output], S::Element::DTYPE);
        for operand in operands {
            let found = operand.descriptor().dtype();
            if found != needed {
                return Err(Error::DType { plan: NAME, found, needed });
            } else if operand.transform() != Transform::Identity {
                return Err(Error::Invalid("a semiring has no transforms"));
            }
        }
        if align_of::<S::Element>() > Buffer::ALIGNMENT {
            return Err(Error::Unsupported { plan: NAME, dtype: needed });
        }
        let space = index_space([&a, &b], &output)?;
        let flops = space.modes.iter().fold(2.0, |count, mode| count * mode.1 as f64);
        let strategy = if flops == 0.0 {
            let output = output.over(space.of_output())?;
            let zeros = output.with_layout(Layout::row_major(&[])?.broadcast(output.shape())?);
            Strategy::Zeros(StridedCopy::new(&zeros, &output).into())
        } else {
            let [a, b, d] = operands.map(|operand| operand.over(&space.modes));
            let mut modes = Modes::new([&a?, &b?, &d?]);
            modes.orient();
            let kernel =
                [&const { kernel::<S, false>() }, &const { kernel::<S, true>() }][modes.row_input];
            Strategy::Blocked(Blocked::new(kernel, &modes, Packer::plain(kernel), 1, 0).into())
        };
        let descriptors = operands.map(|operand| operand.descriptor().clone());
        Ok(Self { descriptors, strategy, flops, semiring: PhantomData })
    }

    /// The calls of `add` and of `mul` that the terms take.
    pub fn flops(&self) -> f64 {
        self.flops
    }

    /// The most memory that a run on this many threads uses besides its tensors.
    pub fn workspace_bytes(&self, threads: usize) -> usize {
        match &self.strategy {
            Strategy::Blocked(blocked) => blocked.scratch_bytes().saturating_mul(threads),
            Strategy::Zeros(_) => 0,
        }
    }

    /// Computes the output. Every tensor must match its descriptor.
    pub fn run(&self, inputs: [View<'_>; 2], output: &mut ViewMut<'_>) -> Result<()> {
        let [a, b, d] = &self.descriptors;
        a.check(NAME, &"input 0", &inputs[0])?;
        b.check(NAME, &"input 1", &inputs[1])?;
        d.check(NAME, &"the output", output)?;
        let [a, b] = inputs.map(|input| input.as_ptr().cast_mut());
        let (d, mut zero) = (output.as_mut_ptr(), S::ZERO);
        // SAFETY: the views match their descriptors, and the output is borrowed exclusively.
        unsafe {
            match &self.strategy {
                Strategy::Blocked(blocked) => blocked.run(Addresses(&[a, b, d]), Update::OVERWRITE),
                Strategy::Zeros(copy) => copy.run(Addresses(&[(&raw mut zero).cast(), d])),
            }
        }
    }
}

impl<S> std::fmt::Debug for SemiringPlan<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SemiringPlan")
            .field("descriptors", &self.descriptors)
            .finish_non_exhaustive()
    }
}

/// Sums and products that wrap, which have the same bits with and without a sign.
pub(super) struct Wrapping;

impl Semiring for Wrapping {
    type Element = i64;
    const ZERO: i64 = 0;

    fn add(x: i64, y: i64) -> i64 {
        x.wrapping_add(y)
    }

    fn mul(x: i64, y: i64) -> i64 {
        x.wrapping_mul(y)
    }
}

const ROWS: usize = 4;
const COLUMNS: usize = 8;

/// If `SWAPPED`, the rows are those of the second input.
pub(super) const fn kernel<S: Semiring, const SWAPPED: bool>() -> Kernel {
    Kernel {
        size: size_of::<S::Element>(),
        lanes: 1,
        panel_rows: ROWS,
        panel_columns: COLUMNS,
        column_block_bytes: 256 << 10,
        reads_in_place: false,
        pack_rows: pack::<S::Element, Plain, ROWS>,
        pack_columns: pack::<S::Element, Plain, COLUMNS>,
        multiply: multiply::<S, SWAPPED>,
    }
}

unsafe fn multiply<S: Semiring, const SWAPPED: bool>(block: &Block<'_>) {
    let ((a, b), depth) = (block.factors.packed(), block.depth);
    let (a, b) = (a.cast::<[S::Element; ROWS]>(), b.cast::<[S::Element; COLUMNS]>());
    for (i, rows) in block.rows.chunks(ROWS).enumerate() {
        for (j, columns) in block.columns.chunks(COLUMNS).enumerate() {
            // SAFETY: each panel has the block's depth.
            let (a, b) = unsafe {
                (from_raw_parts(a.add(i * depth), depth), from_raw_parts(b.add(j * depth), depth))
            };
            let mut tile = [[S::ZERO; COLUMNS]; ROWS];
            run_inlined!(vectorized, || {
                let mut sums = tile;
                for (a, b) in a.iter().zip(b) {
                    for (row, &x) in sums.iter_mut().zip(a) {
                        for (sum, &y) in row.iter_mut().zip(b) {
                            *sum = S::add(*sum, if SWAPPED { S::mul(y, x) } else { S::mul(x, y) });
                        }
                    }
                }
                tile = sums;
            });
            for (&row, sums) in rows.iter().zip(tile) {
                for (&column, sum) in columns.iter().zip(sums) {
                    // SAFETY: the element is the block's, and a factor has the kernel's type.
                    unsafe { block.store_one(row + column, sum, S::add, S::mul) };
                }
            }
        }
    }
}
