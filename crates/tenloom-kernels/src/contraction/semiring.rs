//! Contraction over any sum and product, in the same blocks and threads as the tuned kernels.

use std::marker::PhantomData;
use std::slice::from_raw_parts;

use tenloom_tensor::{Buffer, Element, Tensor, View, ViewMut};

use super::blocked::Blocked;
use super::feed::Feed;
use super::kernel::{Block, Kernel, Update};
use super::modes::Modes;
use super::pack::pack;
use crate::copy::Fill;
use crate::isa::vectorized;
use crate::operand::index_space;
use crate::plan::Signature;
use crate::simd::Plain;
use crate::{Error, Operand, Result, Transform};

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
    signature: Signature,
    strategy: Strategy,
    flops: f64,
    semiring: PhantomData<fn() -> S>,
}

enum Strategy {
    Zeros(Box<Fill>),
    Blocked(Box<Blocked>),
}

impl<S: Semiring> SemiringPlan<S> {
    /// Plans a contraction of tensors of the semiring's element type, which have no transforms.
    pub fn new([a, b]: [Operand; 2], output: Operand) -> Result<Self> {
        let signature =
            Signature::new("contraction", &[a.tensor.clone(), b.tensor.clone()], &output.tensor);
        for operand in [&a, &b, &output] {
            signature.need_dtype(&operand.tensor, S::Element::DTYPE)?;
            if operand.tensor.transform != Transform::Identity {
                return Err(Error::Invalid("a semiring has no transforms"));
            }
        }
        if align_of::<S::Element>() > Buffer::ALIGNMENT {
            return Err(signature.unsupported(S::Element::DTYPE));
        }
        let output = output.over(index_space([&a, &b], &output)?.of_output())?;
        let mut modes = Modes::new([&a, &b, &output])?;
        let flops = modes.all().fold(2.0, |count, mode| count * mode.extent as f64);
        let strategy = if modes.all().any(|mode| mode.extent == 0) {
            Strategy::Zeros(
                Fill::new(Tensor::from_vec(&[], vec![S::ZERO])?, &output.tensor)?.into(),
            )
        } else {
            modes.orient();
            let kernel =
                [&const { kernel::<S, false>() }, &const { kernel::<S, true>() }][modes.row_input];
            Strategy::Blocked(Blocked::new(kernel, &modes, Feed::plain(kernel), 1, 0).into())
        };
        Ok(Self { signature, strategy, flops, semiring: PhantomData })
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
        let bound = self.signature.bind(&inputs, output)?;
        match &self.strategy {
            Strategy::Blocked(blocked) => blocked.run_bound(&bound, Update::OVERWRITE),
            Strategy::Zeros(zeros) => zeros.run_bound(bound.output),
        }
    }
}

impl<S> std::fmt::Debug for SemiringPlan<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SemiringPlan").field("signature", &self.signature).finish_non_exhaustive()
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
    let (a, b) = block.factors.packed();
    for (i, rows) in block.rows.chunks(ROWS).enumerate() {
        for (j, columns) in block.columns.chunks(COLUMNS).enumerate() {
            // SAFETY: each panel has the block's depth.
            let (a, b) = unsafe {
                let a = from_raw_parts(
                    a.cast::<[S::Element; ROWS]>().add(i * block.depth),
                    block.depth,
                );
                (
                    a,
                    from_raw_parts(
                        b.cast::<[S::Element; COLUMNS]>().add(j * block.depth),
                        block.depth,
                    ),
                )
            };
            let mut tile = [[S::ZERO; COLUMNS]; ROWS];
            vectorized(
                #[inline(always)]
                || {
                    let mut sums = tile;
                    for (a, b) in a.iter().zip(b) {
                        for (row, &x) in sums.iter_mut().zip(a) {
                            for (sum, &y) in row.iter_mut().zip(b) {
                                *sum =
                                    S::add(*sum, if SWAPPED { S::mul(y, x) } else { S::mul(x, y) });
                            }
                        }
                    }
                    tile = sums;
                },
            );
            for (&row, sums) in rows.iter().zip(tile) {
                for (&column, sum) in columns.iter().zip(sums) {
                    // SAFETY: the element is the block's, and a factor has the kernel's type.
                    unsafe { block.store_one(row + column, sum, S::add, S::mul) };
                }
            }
        }
    }
}
