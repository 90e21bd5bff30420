//! Running one op at once, through a schedule of its own.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use smallvec::SmallVec;
use tenloom_ops::{Op, ValueType};
use tenloom_program::{Provenance, Sizes};
use tenloom_schedule::{BufferView, Builder, Watch};
use tenloom_tensor::{Layout, Scalar, Tensor};

use super::{Compiler, Linked, Site};
use crate::footprint::schedule_bytes;
use crate::lower::{check, lower_op};
use crate::origins::Origins;
use crate::{Error, Memory, PerThread, Result, Tensors, result_types};

const SETS: usize = 256;
/// With so many places for each hash, the few hundred ops of a solver's iteration seldom push each other out.
const WAYS: usize = 4;
/// Only the grouped ops of tensors with thousands of blocks reach this.
const MOST_BYTES: usize = 64 << 20;

pub(super) type EagerCache = PerThread<Table>;

/// The latest schedules for each hash of an op and its tensors' layouts, most recently used first.
#[derive(Default)]
pub(super) struct Table {
    sets: Vec<[Option<Box<Entry>>; WAYS]>,
    bytes: usize,
    /// The set that is emptied next when there are too many bytes.
    oldest: usize,
}

impl Table {
    /// Empties sets in turn, but for the one in use, until the others are within the bound.
    #[inline]
    fn make_room(&mut self, in_use: usize) {
        let bytes = |set: &[Option<Box<Entry>>]| {
            set.iter().flatten().map(|entry| entry.bytes).sum::<usize>()
        };
        self.sets.resize_with(SETS, Default::default);
        while self.bytes > MOST_BYTES && self.bytes > MOST_BYTES + bytes(&self.sets[in_use]) {
            self.oldest = (self.oldest + 1) % SETS;
            if self.oldest != in_use {
                self.bytes -= bytes(&std::mem::take(&mut self.sets[self.oldest]));
            }
        }
    }
}

struct Entry {
    bytes: usize,
    hash: u64,
    op: Op,
    input_count: usize,
    linked: Box<dyn Linked>,
}

impl Compiler {
    /// As [`Backend::run_op`](crate::Backend::run_op).
    #[inline]
    pub fn run_op(&self, op: &Op, operands: &[&Tensor], memory: &Memory) -> Result<Tensors> {
        self.run_alone(op, operands, None, memory)
    }

    /// `provenance` is for the message of a check.
    #[inline]
    pub(crate) fn run_alone(
        &self,
        op: &Op,
        operands: &[&Tensor],
        provenance: Option<&Provenance>,
        memory: &Memory,
    ) -> Result<Tensors> {
        match op {
            Op::Extension(_) => self.generator().run_on_host(op, operands, memory),
            Op::Truncate { axes } => {
                result_types(op, operands).and_then(|_| self.truncate(axes, operands, memory))
            }
            Op::Check { message } => {
                let (checked, attached) = operands.split_at(op.checked_operands(operands.len()));
                self.run(op, checked, &mut [], memory).map_err(|error| {
                    let mut origins = Origins::default();
                    origins.add_check(message, provenance.unwrap_or(&Provenance::default()));
                    origins.explain(error).with_attached(attached)
                })
            }
            _ => self.run(op, operands, &mut [], memory),
        }
    }

    fn truncate(&self, axes: &[usize], operands: &[&Tensor], memory: &Memory) -> Result<Tensors> {
        let Scalar::Int(wanted) = self.generator().read_scalar(operands[axes.len()], memory)?
        else {
            return Err(Error::Backend("truncate: the length is no integer".into()));
        };
        let cuts = || operands.iter().zip(axes);
        let length =
            cuts().map(|(x, &axis)| x.shape()[axis] as i128).fold(wanted, i128::min).max(0);
        cuts().map(|(&x, &axis)| Ok(x.clone().slice_axis(axis, ..length as isize)?)).collect()
    }

    /// Copies to an unshared tensor of the same dtype and shape.
    pub fn copy(&self, from: &Tensor, to: &mut Tensor, memory: &Memory) -> Result<()> {
        self.run(&Op::Convert { dtype: from.dtype() }, &[from], std::slice::from_mut(to), memory)
            .map(drop)
    }

    /// A row-major copy that nothing shares.
    pub(crate) fn dense_copy(&self, tensor: &Tensor, memory: &Memory) -> Result<Tensor> {
        let layout = Layout::row_major(tensor.shape())?;
        let mut copy = self.generator().allocate(tensor.dtype(), &layout, memory)?;
        self.copy(tensor, &mut copy, memory).map(|()| copy)
    }

    /// An [`Op::DynamicUpdateSlice`], in place if nothing else has the target. `rest` are its other operands.
    pub(crate) fn update_slice(
        &self,
        mut target: Tensor,
        rest: &[&Tensor],
        memory: &Memory,
    ) -> Result<Tensors> {
        if !target.layout().is_non_overlapping() || !self.generator().is_unshared(&mut target) {
            target = self.dense_copy(&target, memory)?;
        }
        let mut outputs = [target];
        self.run(&Op::DynamicUpdateSlice, rest, &mut outputs, memory).map(|_| outputs.into())
    }

    /// Given an output, an update changes that in place, and any other op copies its input there.
    #[inline]
    fn run(
        &self,
        op: &Op,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
        memory: &Memory,
    ) -> Result<Tensors> {
        let (mut hasher, tensors) = (FxHasher::default(), inputs.iter().copied().chain(&*outputs));
        op.hash(&mut hasher);
        for tensor in tensors.clone() {
            (tensor.dtype().size(), tensor.dtype().kind()).hash(&mut hasher);
            let axes = tensor.shape().iter().zip(tensor.layout().strides());
            axes.for_each(|axis| axis.hash(&mut hasher));
        }
        // If the thread's table is in use, as when it runs another's task while it waits, the op is planned afresh.
        let (mut table, mut spare, hash) =
            (self.0.eager.own(), [const { None }; WAYS], hasher.finish());
        let (set, bytes) = table.as_deref_mut().map_or((&mut spare, None), |table| {
            table.make_room(hash as usize % SETS);
            (&mut table.sets[hash as usize % SETS], Some(&mut table.bytes))
        });
        let serves = |entry: &Entry| {
            let (schedule, mut numbered) = (entry.linked.schedule(), tensors.clone().enumerate());
            (entry.hash, &entry.op, entry.input_count) == (hash, op, inputs.len())
                && schedule.arguments().len() == inputs.len() + outputs.len()
                && numbered.all(|(number, tensor)| schedule.accepts(number, tensor))
        };
        let way = set.iter().position(|entry| entry.as_deref().is_some_and(serves));
        (0..way.unwrap_or(WAYS - 1)).rev().for_each(|earlier| set.swap(earlier, earlier + 1));
        let entry = match &mut set[0] {
            Some(entry) if way.is_some() => entry,
            slot => {
                let Some(linked) = self.link(op, inputs, outputs.first())? else {
                    return self.generator().run_on_host(op, inputs, memory);
                };
                let own_bytes = schedule_bytes(linked.schedule());
                if let Some(bytes) = bytes {
                    *bytes = *bytes + own_bytes - slot.as_ref().map_or(0, |old| old.bytes);
                }
                slot.insert(Box::new(Entry {
                    bytes: own_bytes,
                    hash,
                    op: op.clone(),
                    input_count: inputs.len(),
                    linked,
                }))
            }
        };
        entry.linked.run(inputs, outputs, memory, &mut Watch::default())
    }

    /// Gives `None` for an op that runs on the host.
    fn link(
        &self,
        op: &Op,
        inputs: &[&Tensor],
        output: Option<&Tensor>,
    ) -> Result<Option<Box<dyn Linked>>> {
        let mut builder = Builder::new(self.generator().target());
        let views = inputs.iter().map(|it| builder.input(it.dtype(), it.layout()));
        let (views, mut results) = (views.collect::<Result<Vec<BufferView>, _>>()?, Vec::new());
        if let Some(output) = output {
            let output = builder.output(output.dtype(), output.layout())?;
            match op {
                Op::DynamicUpdateSlice => builder.op(op.clone(), views, vec![output])?,
                _ => builder.copy(&views[0], &output)?,
            }
            return self.generator().link(builder.finish(results)?).map(Some);
        }
        let types = result_types(op, inputs)?;
        let dtypes = inputs.iter().map(|it| it.dtype()).chain(types.iter().map(ValueType::dtype));
        if self.site_of_op(op, &dtypes.collect::<SmallVec<[_; 4]>>())? != Site::Schedule {
            return Ok(None);
        }
        let shapes = types.iter().map(|of| Sizes::default().shape(of));
        let shapes = shapes.collect::<Result<Vec<_>, _>>()?;
        let types = types.iter().map(ValueType::dtype).zip(shapes.iter().map(Vec::as_slice));
        match op {
            Op::Check { .. } => check(&mut builder, 0, &views)?,
            _ => results = lower_op(&mut builder, op, &views, &Vec::from_iter(types))?,
        }
        self.generator().link(builder.finish(results)?).map(Some)
    }
}
