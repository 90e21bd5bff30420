//! Permuting, conjugating, fusing and splitting legs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tenloom_array::{Axes, Axis, ErrorKind, Result};

use crate::copies::{BlockCopy, Region, copy_blocks};
use crate::error::call;
use crate::matrices::Merged;
use crate::signs::OddLegs;
use crate::structure::{Block, Key, Structure};
use crate::{Charge, Direction, Leg, Problem, SymmetricTensor};

impl SymmetricTensor {
    /// Permutes the legs as [`Array::transpose`](tenloom_array::Array::transpose) does, with the signs of fermions.
    #[track_caller]
    pub fn transpose(&self, axes: impl Into<Axes>) -> Result<Self> {
        call("transpose", || match axes.into() {
            all if all == Axes::from(..) => self.permuted(&Vec::from_iter((0..self.rank()).rev())),
            axes => match axes.resolve(self.rank())? {
                order if order.len() == self.rank() => self.permuted(&order),
                _ => Err(ErrorKind::Argument("the order must name every leg").into()),
            },
        })
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> Result<Self> {
        if order.is_sorted() {
            return Ok(self.around(self.elements()?.clone()));
        }
        let own = &self.structure;
        Self::build(own.legs_at(order), &own.charge, |new| {
            let copies = own.blocks.iter().map(|block| {
                let target = new.block(&Key::from_iter(order.iter().map(|&axis| block.key[axis])));
                let Region { start, strides } = block.region();
                BlockCopy {
                    shape: target.shape.clone(),
                    from: Region {
                        start,
                        strides: order.iter().map(|&axis| strides[axis]).collect(),
                    },
                    to: target.region(),
                    is_negated: own.odd_legs(block).permuted(order),
                }
            });
            copy_blocks(self.elements()?, copies, new.len)
        })
    }

    /// The complex conjugate, whose legs and total charge are the duals of these.
    ///
    /// For fermions it is the adjoint with its legs put back in this order. The conjugate of a contraction is then the
    /// contraction of the conjugates in reverse order.
    #[track_caller]
    pub fn conj(&self) -> Result<Self> {
        call("conj", || {
            let data = self.negated_where(|odd| odd.reversed(0..self.rank()))?.data.conj()?;
            Self::build(self.legs().iter().map(Leg::dual), self.charge().dual(), |_| Ok(data))
        })
    }

    /// Negates the odd sectors of these legs, once for each. That turns the supertrace of fermions into the trace.
    #[track_caller]
    pub fn twist(&self, axes: impl Into<Axes>) -> Result<Self> {
        call("twist", || {
            let axes = axes.into().resolve(self.rank())?;
            self.negated_where(|odd| axes.iter().fold(false, |sign, &axis| sign ^ odd.has(axis)))
        })
    }

    fn negated_where(&self, is_negated: impl Fn(OddLegs) -> bool) -> Result<Self> {
        let copies = self.structure.blocks.iter().map(|block| BlockCopy {
            shape: block.shape.clone(),
            from: block.region(),
            to: block.region(),
            is_negated: is_negated(self.structure.odd_legs(block)),
        });
        Ok(self.around(copy_blocks(self.elements()?, copies, self.structure.len)?))
    }

    /// Makes one leg of several, in the order given. It stands where the leftmost of them stood.
    ///
    /// It has the direction of the first, and its charges ascend. Contracting two fused legs gives the same as
    /// contracting their parts.
    #[track_caller]
    pub fn fuse_axes(&self, axes: impl Into<Axes>) -> Result<Self> {
        call("fuse_axes", || {
            let axes = axes.into().resolve(self.rank())?;
            let first =
                *axes.iter().min().ok_or(ErrorKind::Argument("there must be a leg to fuse"))?;
            let mut order = self.structure.others(&axes);
            order.splice(first..first, axes.iter().copied());
            let (apart, parts) = (self.permuted(&order)?, first..first + axes.len());
            let mut legs = apart.legs().to_vec();
            legs.splice(parts.clone(), [Leg::fused(&apart.legs()[parts.clone()])?]);
            Self::build(legs, self.charge(), |fused| {
                copy_blocks(&apart.data, fusing(&apart.structure, fused, parts), fused.len)
            })
        })
    }

    /// Replaces a fused leg by its [parts](Leg::parts).
    #[track_caller]
    pub fn split_axis(&self, axis: impl Into<Axis>) -> Result<Self> {
        call("split_axis", || {
            let (axis, mut legs) = (self.resolve(axis.into())?, self.legs().to_vec());
            let parts = legs[axis].parts();
            if parts.is_empty() {
                return Err(Problem::NotFused { axis, leg: legs.swap_remove(axis) }.into());
            }
            let axes = axis..axis + parts.len();
            legs.splice(axis..=axis, parts);
            let structure = Arc::new(Structure::new(legs, self.charge())?);
            let copies =
                fusing(&structure, &self.structure, axes).into_iter().map(BlockCopy::inverse);
            Ok(Self { data: copy_blocks(self.elements()?, copies, structure.len)?, structure })
        })
    }

    /// Makes a fused leg a plain one of the same sectors. It can then meet other plain legs, and no longer be split.
    #[track_caller]
    pub fn forget_parts(&self, axis: impl Into<Axis>) -> Result<Self> {
        call("forget_parts", || {
            let (axis, mut legs) = (self.resolve(axis.into())?, self.legs().to_vec());
            legs[axis] = legs[axis].without_parts();
            Self::build(legs, self.charge(), |_| Ok(self.data.clone()))
        })
    }

    pub(crate) fn resolve(&self, axis: Axis) -> Result<usize> {
        Ok(Axes::from(axis).resolve(self.rank())?[0])
    }
}

/// The copies into a tensor in which the legs `parts` are one.
fn fusing(apart: &Structure, fused: &Structure, parts: Range<usize>) -> Vec<BlockCopy> {
    let (axes, leg) = (Vec::from_iter(parts.clone()), &fused.legs[parts.start]);
    let sectors = BTreeMap::from_iter((0..leg.sectors().len()).map(|i| (leg.flow(i), i)));
    let copy = |(block, (flow, first)): (&Block, (Charge, usize))| {
        let key = [&block.key[..parts.start], &[sectors[&flow]], &block.key[parts.end..]].concat();
        let Region { start, strides } = fused.block(&key).region();
        let stride = strides[parts.start];
        let mut to = Region { start: start + first * stride, strides };
        to.strides.insert_many(parts.start, std::iter::repeat_n(0, parts.len() - 1));
        to.merge(parts.clone(), &block.shape, stride);
        // Of two legs that contract, the incoming one takes the signs that their parts would have given.
        let is_negated = leg.direction() == Direction::In
            && apart.odd_legs(block).contracted(&apart.legs, &axes);
        BlockCopy { shape: block.shape.clone(), from: block.region(), to, is_negated }
    };
    apart.blocks.iter().zip(Merged::new(apart, &axes).places).map(copy).collect()
}
