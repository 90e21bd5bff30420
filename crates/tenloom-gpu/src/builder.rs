//! Gathering the dispatches of a schedule, and giving its buffers their slots.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenloom_runtime::{InputSignature, Kernel};
use tenloom_tensor::{DType, Layout};

use crate::place::{Place, Source};
use crate::queue::Queue;
use crate::schedule::{Schedule, Step};
use crate::shader::Dispatch;
use crate::{Outcome, kernels};

/// What an explanation says of a dispatch.
pub(crate) struct Summary {
    kernel: Kernel,
    pub flops: f64,
}

impl Summary {
    pub(crate) fn named(name: &str) -> Self {
        let mut kernel = Kernel::default();
        kernel.name = name.into();
        Self { kernel, flops: 0.0 }
    }

    pub(crate) fn reads(&mut self, place: &Place) {
        if matches!(place.source, Source::Buffer(_)) {
            self.kernel.inputs.push((place.dtype, place.layout.clone()));
        }
    }

    pub(crate) fn writes(&mut self, place: &Place) {
        self.kernel.outputs.push((place.dtype, place.layout.clone()));
    }
}

pub(crate) struct Builder<'a> {
    queue: &'a Arc<Queue>,
    arguments: Vec<InputSignature>,
    /// The bytes of each buffer after the arguments'.
    scratch: Vec<usize>,
    steps: Vec<Step>,
}

impl<'a> Builder<'a> {
    /// With the arguments' places. Only a tensor that nothing shares may be written to.
    pub(crate) fn new(queue: &'a Arc<Queue>, arguments: Vec<InputSignature>) -> (Self, Vec<Place>) {
        let place = |(buffer, it): (usize, &InputSignature)| Place {
            source: Source::Buffer(buffer),
            dtype: it.dtype(),
            layout: it.layout().clone(),
        };
        let places = arguments.iter().enumerate().map(place).collect();
        (Self { queue, arguments, scratch: Vec::new(), steps: Vec::new() }, places)
    }

    /// The most buffers that one shader can have.
    pub(crate) fn most_bindings(&self) -> usize {
        self.queue.adapter.limits.max_storage_buffers_per_shader_stage as usize
    }

    /// A new row-major buffer of any values.
    pub(crate) fn scratch(&mut self, dtype: DType, shape: &[usize]) -> Outcome<Place> {
        self.scratch_in_order(dtype, shape, &[])
    }

    /// These axes vary fastest, in this order, and the others as in row-major order.
    pub(crate) fn scratch_in_order(
        &mut self,
        dtype: DType,
        shape: &[usize],
        order: &[usize],
    ) -> Outcome<Place> {
        let mut layout = Layout::row_major(shape)?;
        self.scratch.push(self.queue.adapter.bytes_for(dtype, &layout)?);
        if !order.is_empty() && !layout.is_empty() {
            let (mut strides, mut stride) = (vec![0; shape.len()], 1);
            for axis in order
                .iter()
                .copied()
                .chain((0..shape.len()).rev().filter(|axis| !order.contains(axis)))
            {
                (strides[axis], stride) = (stride, stride * shape[axis] as isize);
            }
            layout = Layout::new(shape, &strides, 0)?;
        }
        Ok(Place {
            source: Source::Buffer(self.arguments.len() + self.scratch.len() - 1),
            dtype,
            layout,
        })
    }

    /// A row-major copy in a buffer of its own.
    pub(crate) fn dense_copy(&mut self, place: &Place) -> Outcome<Place> {
        let copy = self.scratch(place.dtype, place.shape())?;
        kernels::copy(self, place, &copy).map(|()| copy)
    }

    pub(crate) fn push(
        &mut self,
        mut dispatch: Dispatch,
        Summary { mut kernel, flops }: Summary,
    ) -> Outcome<()> {
        let pipeline = self.queue.compile(&dispatch)?;
        (kernel.flops, dispatch.code) = (flops, String::new());
        self.steps.push(Step { pipeline, dispatch, kernel });
        Ok(())
    }

    pub(crate) fn finish(mut self, mut results: Vec<Place>) -> Outcome<Schedule> {
        for result in
            results.iter_mut().filter(|result| !matches!(result.source, Source::Buffer(_)))
        {
            *result = self.dense_copy(result)?;
        }
        let (slot_of, slots) = self.assign_slots(&results);
        let Self { queue, arguments, steps, .. } = self;
        Ok(Schedule { queue: queue.clone(), arguments, slot_of, slots, steps, results })
    }

    /// The slot of each buffer, arguments first, and the bytes of the slots after theirs. Buffers that are never
    /// alive together share one.
    fn assign_slots(&self, results: &[Place]) -> (Vec<usize>, Vec<usize>) {
        let given = self.arguments.len();
        let kept = results.iter().filter_map(|it| {
            if let Source::Buffer(buffer) = it.source { Some(buffer) } else { None }
        });
        let mut uses =
            Vec::from_iter(self.steps.iter().map(|step| {
                BTreeSet::from_iter(step.dispatch.bindings.iter().map(|it| it.buffer))
            }));
        uses.push(kept.collect());
        let mut last_use = vec![0; given + self.scratch.len()];
        for (turn, buffers) in uses.iter().enumerate() {
            buffers.iter().for_each(|&buffer| last_use[buffer] = turn);
        }

        let mut slot_of =
            Vec::from_iter((0..last_use.len()).map(|buffer| (buffer < given).then_some(buffer)));
        let (mut slots, mut free) = (Vec::new(), BTreeSet::<(usize, usize)>::new());
        for (turn, buffers) in uses.iter().enumerate() {
            for &buffer in buffers.range(given..) {
                let bytes = self.scratch[buffer - given];
                slot_of[buffer].get_or_insert_with(|| {
                    match free.range((bytes, 0)..(bytes.saturating_mul(2), 0)).next().copied() {
                        Some(fitting) => {
                            free.remove(&fitting);
                            fitting.1
                        }
                        None => {
                            slots.push(bytes);
                            given + slots.len() - 1
                        }
                    }
                });
            }
            let ended = buffers.range(given..).filter(|&&buffer| last_use[buffer] == turn);
            free.extend(
                ended.filter_map(|&buffer| slot_of[buffer]).map(|slot| (slots[slot - given], slot)),
            );
        }
        (slot_of.into_iter().map(Option::unwrap_or_default).collect(), slots)
    }
}
