//! The state of a trace, and how arrays become its values.

use std::collections::HashMap;
use std::thread::ThreadId;

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Op, ValueType};
use tenloom_program::{TraceContext, Value};
use tenloom_runtime::Device;
use tenloom_tensor::{DType, Layout, Tensor};

use super::Trace;
use super::preview::Preview;
use crate::array::Repr;
use crate::dispatch::common_device;
use crate::thread_state::provenance;
use crate::{Array, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Recording {
    pub context: TraceContext,
    /// Keyed by address, which stays valid because the context keeps the tensors.
    constants: HashMap<(usize, DType, Layout), Value>,
    /// The latest copy of each foreign tensor, by the address of the original.
    copies: HashMap<(usize, DType, Layout), Tensor>,
    /// The inputs' extents.
    pub sizes: Vec<DimExpr>,
    /// Where the captured arrays are, if one of them was sent to a device.
    pub device: Option<Device>,
    /// Only a trace for one call has values.
    pub preview: Option<Preview>,
    /// How deep the trace is inside each kind of [`Enclosure`](super::Enclosure).
    pub depths: [usize; 6],
    /// The thread that has sub-programs open, and how many.
    pub open_bodies: (Option<ThreadId>, usize),
}

impl Recording {
    pub(super) fn values(
        &mut self,
        own: &Trace,
        arrays: &[impl AsRef<Array>],
    ) -> Result<SmallVec<[Value; 3]>> {
        let value = |array: &Array| match array.repr() {
            Repr::Traced(traced) if traced.trace == *own => Ok(traced.value),
            Repr::Traced(_) => Err(ErrorKind::ForeignTrace.into()),
            Repr::Concrete(tensor, device) => {
                self.device = common_device(self.device.iter().chain(device))?.cloned();
                self.constant(tensor)
            }
        };
        arrays.iter().map(AsRef::as_ref).map(value).collect()
    }

    /// Axes along which the tensor only repeats become a broadcast, so that the program shows it.
    fn constant(&mut self, tensor: &Tensor) -> Result<Value> {
        let (shape, strides) = (tensor.shape(), tensor.layout().strides());
        let (repeating, axes): (Vec<_>, Vec<_>) = (0..shape.len())
            .partition(|&axis| (strides[axis] == 0 || shape[axis] == 1) && !shape.contains(&0));
        let drop_axis = |rest: Tensor, &axis| rest.index_axis(axis, 0);
        let core = self.capture(repeating.iter().rev().try_fold(tensor.clone(), drop_axis)?)?;
        if repeating.is_empty() {
            return Ok(core);
        }
        let op = Op::Broadcast { shape: ValueType::of(tensor).shape().into(), axes };
        Ok(self.context.apply_with(op, &[core], Vec::new(), provenance())?[0])
    }

    /// Foreign memory may change between two uses. If it has not, they share one copy.
    fn copy_of(&mut self, foreign: Tensor) -> Result<Tensor> {
        let key = (foreign.as_ptr()?.addr(), foreign.dtype(), foreign.layout().clone());
        let copy = foreign.into_owned()?;
        let known = self.copies.entry(key).or_insert_with(|| copy.clone());
        let whole = |x: &Tensor| x.clone().with_layout(Layout::row_major(&[x.layout().span()])?);
        if whole(known)?.view()?.as_bytes() != whole(&copy)?.view()?.as_bytes() {
            *known = copy;
        }
        Ok(known.clone())
    }

    fn capture(&mut self, tensor: Tensor) -> Result<Value> {
        let tensor = if tensor.is_foreign() { self.copy_of(tensor)? } else { tensor };
        // A scalar becomes an instruction of the open scope, which the next use may not see.
        let address =
            tensor.view().ok().filter(|_| tensor.rank() > 0).map(|view| view.as_ptr().addr());
        let key = address.map(|address| (address, tensor.dtype(), tensor.layout().clone()));
        if let Some(&known) = key.as_ref().and_then(|key| self.constants.get(key)) {
            return Ok(known);
        }
        let value = self.context.constant_from(tensor, provenance())?;
        self.constants.extend(key.map(|key| (key, value)));
        Ok(value)
    }
}
