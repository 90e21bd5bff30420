//! Permuting, conjugating, fusing and splitting legs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tenloom_array::{Axes, Axis, ErrorKind, Result};
use tenloom_ops::grouped::{Tile, TiledVector};

use crate::copies::Copies;
use crate::error::call;
use crate::matrices::Merged;
use crate::placement::Placement;
use crate::signs::OddLegs;
use crate::structure::{Block, Structure, other_axes};
use crate::{Direction, Leg, Problem, SymmetricTensor};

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
            Placement::of(own).copies_to(new, order, false)?.apply(self.elements()?)
        })
    }

    /// The complex conjugate, whose legs and total charge are the duals of these.
    ///
    /// For fermions it has the signs of reversing the legs, so the conjugate of a contraction is the contraction of the
    /// conjugates in reverse order. A product of a tensor with itself that must be positive needs [`Self::adjoint`].
    #[track_caller]
    pub fn conj(&self) -> Result<Self> {
        call("conj", || {
            let data = self.negated_where(|odd| odd.reversed(0..self.rank()))?.data.conj()?;
            Ok(Self { structure: self.structure.dual().into(), data })
        })
    }

    /// The adjoint of the map from the other legs to the `left` ones. Its legs are the duals of the others, and then of those.
    ///
    /// Its product with this tensor over either side is a positive operator, also for fermions on legs of any direction.
    #[track_caller]
    pub fn adjoint(&self, left: impl Into<Axes>) -> Result<Self> {
        call("adjoint", || {
            let left = left.into().resolve(self.rank())?;
            let is_twisted = |axis: &usize| {
                left.contains(axis) == (self.legs()[*axis].direction() == Direction::In)
            };
            let twisted = self.twist(Axes::from_iter((0..self.rank()).filter(is_twisted)))?;
            twisted.conj()?.permuted(&[other_axes(self.rank(), &left), left.to_vec()].concat())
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
        let own = &self.structure;
        let copies =
            own.blocks.iter().map(|it| it.copied_to(it.tile(), is_negated(own.odd_legs(it))));
        Ok(self.around(Copies::new([own.vector(), own.vector()], copies)?.apply(self.elements()?)?))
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
            let mut order = other_axes(self.rank(), &axes);
            order.splice(first..first, axes.iter().copied());
            let (apart, parts) = (self.permuted(&order)?, first..first + axes.len());
            let mut legs = apart.legs().to_vec();
            legs.splice(parts.clone(), [Leg::fused(&apart.legs()[parts.clone()])?]);
            Self::build(legs, self.charge(), |fused| {
                fusing(&apart.structure, fused, parts)?.apply(&apart.data)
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
            let copies = fusing(&structure, &self.structure, axes)?.reversed();
            Ok(Self { data: copies.apply(self.elements()?)?, structure })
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
fn fusing(apart: &Structure, fused: &Structure, parts: Range<usize>) -> Result<Copies> {
    let (axes, leg) = (Vec::from_iter(parts.clone()), &fused.legs[parts.start]);
    let sectors = BTreeMap::from_iter((0..leg.sectors().len()).map(|i| (leg.flow(i), i)));
    let blocks =
        apart.blocks.iter().zip(Merged::new(apart, &axes).places).map(|(block, (flow, first))| {
            let key =
                [&block.key[..parts.start], &[sectors[&flow]], &block.key[parts.end..]].concat();
            let Block { start, shape, .. } = fused.block(&key);
            let stride: usize = shape[parts.start + 1..].iter().product();
            // Of two legs that contract, the incoming one takes the signs that their parts would have given.
            let is_negated = leg.direction() == Direction::In
                && apart.odd_legs(block).contracted(&apart.legs, &axes);
            block.copied_to(
                Tile { start: start + first * stride, pitch: shape[parts.start] * stride },
                is_negated,
            )
        });
    let (rows, columns) = ((0..parts.start).collect(), (parts.start..apart.legs.len()).collect());
    Copies::new([apart.vector(), TiledVector { len: fused.len, rows, columns }], blocks)
}
