//! The values of traced arrays, for a function that is transformed outside `jit`.
//!
//! They are computed when they are asked for, so a function that reads none is only ever run compiled.

use std::collections::HashMap;

use tenloom_ops::{DimExpr, Effect, Op, Symbol};
use tenloom_program::{Instruction, Renaming, Source, TraceContext, Value};
use tenloom_runtime::Device;
use tenloom_tensor::Placement;

use super::{Enclosure, Recording, Trace};
use crate::array::Repr;
use crate::dispatch::dispatch;
use crate::staging::staged_transform;
use crate::{Array, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Preview {
    /// What each value is: a concrete array, or another traced one.
    known: HashMap<Value, Array>,
    /// The run-time extents that have been found.
    sizes: Renaming,
}

impl Trace {
    /// Lets the values of the trace be read, now that its inputs are known.
    pub(crate) fn attach_values(&self, inputs: &[Array], arguments: &[Array]) {
        self.update(|recording| recording.preview = Some(Preview::default()));
        self.equate(inputs, arguments);
    }

    /// Says that the leading parameters of a sub-program will be these arrays.
    pub(crate) fn equate(&self, parameters: &[Array], arguments: &[Array]) {
        let pairs = parameters.iter().filter_map(value_of).zip(arguments.iter().cloned());
        if let Some(Recording { preview: Some(preview), .. }) = &mut *self.lock() {
            preview.known.extend(pairs);
        }
    }

    /// The concrete array that a value is in this call.
    pub(crate) fn read(&self, value: Value) -> Result<Array> {
        self.with_preview(|preview, context, device| preview.evaluate(context, device, value))
    }

    /// The number that a run-time extent is in this call.
    pub(crate) fn read_size(&self, size: &DimExpr) -> Option<i64> {
        let read = |preview: &mut Preview, context: &TraceContext, device: Option<&Device>| {
            size.find_symbol(&mut |symbol| {
                carrier(context, symbol)
                    .is_some_and(|value| preview.evaluate(context, device, value).is_err())
            });
            Ok(preview.sizes.size(size).as_constant())
        };
        self.with_preview(read).ok()?
    }

    fn with_preview<T>(
        &self,
        work: impl FnOnce(&mut Preview, &TraceContext, Option<&Device>) -> Result<T>,
    ) -> Result<T> {
        if self.depth(Enclosure::Jit) > 0
            || self.with(|recording| Ok(recording.preview.is_none()))?
        {
            return Err(ErrorKind::Traced.into());
        }
        self.lend(|Recording { preview, context, device, .. }| {
            work(preview.as_mut().ok_or(ErrorKind::Traced)?, context, device.as_ref())
        })
    }
}

fn value_of(array: &Array) -> Option<Value> {
    if let Repr::Traced(traced) = array.repr() { Some(traced.value) } else { None }
}

/// A result of the instruction that defines a run-time extent. Evaluating it finds the extent.
fn carrier(context: &TraceContext, symbol: Symbol) -> Option<Value> {
    context.definer(symbol)?.results().next()
}

impl Preview {
    fn concrete(&self, value: Value) -> Option<&Array> {
        self.known.get(&value).filter(|array| array.owner().is_none())
    }

    /// A chain of ops may have any length, so this keeps a stack of its own.
    fn evaluate(
        &mut self,
        context: &TraceContext,
        device: Option<&Device>,
        target: Value,
    ) -> Result<Array> {
        let mut wanted = Vec::new();
        loop {
            let value = wanted.last().copied().unwrap_or(target);
            if let Some(array) = self.concrete(value) {
                match wanted.pop() {
                    None => return Ok(array.clone()),
                    Some(_) => continue,
                }
            }
            match (self.known.get(&value).and_then(value_of), context.source(value)?) {
                (Some(same), _) | (_, Source::Outer(same)) => match self.concrete(same) {
                    Some(array) => _ = self.known.insert(value, array.clone()),
                    None => wanted.push(same),
                },
                (_, Source::Constant(tensor)) => {
                    let device = device.filter(|_| tensor.placement() != Placement::Host);
                    self.known
                        .insert(value, Array::of(Repr::Concrete(tensor.clone(), device.cloned())));
                }
                (_, Source::Instruction(instruction)) => {
                    self.advance(context, instruction, &mut wanted)?
                }
                _ => return Err(ErrorKind::Traced.into()),
            }
        }
    }

    /// Runs an instruction, or adds what it lacks to the values that are `wanted`.
    fn advance(
        &mut self,
        context: &TraceContext,
        instruction: &Instruction,
        wanted: &mut Vec<Value>,
    ) -> Result<()> {
        let uses: Vec<_> = match *instruction.op() {
            Op::CustomDerivative { arguments, .. } => instruction.operands()[arguments..].into(),
            // The effect is due when the program runs, and only then.
            _ if instruction.effects().any(|effect| effect == Effect::External) => {
                return Err(ErrorKind::Traced.into());
            }
            _ => instruction.uses().collect(),
        };
        let is_own = |symbol| instruction.symbols().iter().any(|new| new.symbol == symbol);
        let mut needed = uses.clone();
        instruction.for_each_symbol(&mut |symbol| {
            needed.extend(carrier(context, symbol).filter(|_| !is_own(symbol)))
        });
        needed.retain(|&value| self.concrete(value).is_none());
        if !needed.is_empty() {
            wanted.extend(needed);
            return Ok(());
        }
        let uses = Vec::from_iter(uses.iter().map(|value| self.known[value].clone()));
        let results = match instruction.op() {
            Op::CustomDerivative { .. } => uses,
            op if op.body_count() == 0 => {
                dispatch(self.sizes.op(op), &Vec::from_iter(&uses), &[])?.into_vec()
            }
            _ => staged_transform(None, &uses, |context, uses| {
                Ok(context.copy_instruction(instruction, uses, &mut self.sizes)?)
            })?,
        };
        for (value, array) in instruction.results().zip(results) {
            self.sizes.adopt(context.value_type(value)?, array.value_type().shape(), &is_own);
            self.known.insert(value, array);
        }
        Ok(())
    }
}
