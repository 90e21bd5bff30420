//! Collecting the commands of a schedule's steps. It needs no device.

use rustc_hash::FxHashMap;
use tenloom_schedule::{BufferId, BufferView, Role, Schedule};
use tenloom_tensor::{DType, Layout, Scalar, Tensor};

use crate::Outcome;
use crate::command::{Address, Command, Commands};
use crate::driver::SinglePrecision;
use crate::module::Module;

/// What the libraries ask of their operands, and more than any element needs.
pub(crate) const ALIGNMENT: usize = 256;

/// What a device offers for contractions. The functions are asked only when the answer matters, since finding out takes time.
#[derive(Clone, Copy)]
pub(crate) struct Abilities<'a> {
    /// Whether tensor cores multiply factors of this dtype.
    pub has_tensor_cores: &'a dyn Fn(DType) -> bool,
    pub has_blas: &'a dyn Fn() -> bool,
    pub single: SinglePrecision,
}

/// Where a view's elements come from.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    Memory(Address),
    /// Every position has the value of this tensor of rank 0.
    Constant(Tensor),
    /// Every position has its own number.
    Counter,
}

pub(crate) struct Encoder<'a> {
    pub abilities: Abilities<'a>,
    schedule: &'a Schedule,
    /// Those of the current step.
    pub commands: Vec<Command>,
    /// The step's own buffers, which are numbered after the schedule's.
    sources: Vec<Source>,
    workspace_bytes: usize,
    modules: FxHashMap<Module, usize>,
}

pub(crate) fn encode(schedule: &Schedule, abilities: Abilities<'_>) -> Outcome<Commands> {
    let (commands, sources, modules) = Default::default();
    let mut encoder =
        Encoder { abilities, schedule, commands, sources, workspace_bytes: 0, modules };
    let (mut of_steps, mut workspace_bytes) = (Vec::new(), 0);
    for step in schedule.steps() {
        encoder.step(step)?;
        of_steps.push(std::mem::take(&mut encoder.commands));
        workspace_bytes = std::mem::take(&mut encoder.workspace_bytes).max(workspace_bytes);
        encoder.sources.clear();
    }
    let mut modules = Vec::from_iter(encoder.modules);
    modules.sort_by_key(|&(_, number)| number);
    let modules = modules.into_iter().map(|(module, _)| module).collect();
    Ok(Commands { of_steps, modules, workspace_bytes })
}

/// Where the first element is of a view of one of a schedule's own buffers.
pub(crate) fn source_in(schedule: &Schedule, view: &BufferView) -> Outcome<Source> {
    Ok(match &schedule.buffers()[view.buffer.0].role {
        Role::Constant(tensor) => {
            let element = Layout::new(&[], &[], view.layout.offset())?;
            Source::Constant(tensor.clone().with_layout_as(view.dtype, element)?)
        }
        Role::Counter => Source::Counter,
        _ => Source::Memory(Address { buffer: view.buffer.0, offset: view.byte_offset() }),
    })
}

impl Encoder<'_> {
    /// Where a view's first element is.
    pub(crate) fn source(&self, view: &BufferView) -> Outcome<Source> {
        let Some(own) = view.buffer.0.checked_sub(self.schedule.buffers().len()) else {
            return source_in(self.schedule, view);
        };
        Ok(match self.sources[own] {
            Source::Memory(Address { buffer, offset }) => {
                Source::Memory(Address { buffer, offset: offset + view.byte_offset() })
            }
            ref other => other.clone(),
        })
    }

    /// The address of a view that is written to.
    pub(crate) fn address(&self, view: &BufferView) -> Outcome<Address> {
        let Source::Memory(address) = self.source(view)? else {
            unreachable!("results are given memory")
        };
        Ok(address)
    }

    /// Memory of any contents, which lasts until the end of the step.
    pub(crate) fn reserve(&mut self, bytes: usize) -> Outcome<Address> {
        let offset = self.workspace_bytes;
        let end = offset.checked_add(bytes).and_then(|end| end.checked_next_multiple_of(ALIGNMENT));
        self.workspace_bytes = end.ok_or(tenloom_tensor::Error::OutOfMemory { bytes })?;
        Ok(Address { buffer: self.schedule.buffers().len(), offset })
    }

    /// A view of such memory.
    pub(crate) fn scratch_in(&mut self, dtype: DType, layout: Layout) -> Outcome<BufferView> {
        let source = Source::Memory(self.reserve(layout.byte_span(dtype)?)?);
        Ok(self.view_of(source, dtype, layout))
    }

    /// A row-major one.
    pub(crate) fn scratch(&mut self, dtype: DType, shape: &[usize]) -> Outcome<BufferView> {
        self.scratch_in(dtype, Layout::row_major(shape)?)
    }

    /// A view of rank 0.
    pub(crate) fn constant(&mut self, dtype: DType, value: Scalar) -> Outcome<BufferView> {
        let source = Source::Constant(Tensor::from_scalar(dtype, value)?);
        Ok(self.view_of(source, dtype, Layout::row_major(&[])?))
    }

    /// The `i64` position of each element of a layout.
    pub(crate) fn positions(&mut self, layout: Layout) -> BufferView {
        self.view_of(Source::Counter, DType::I64, layout)
    }

    /// Each index's `i64` component along one axis.
    pub(crate) fn indices(&mut self, shape: &[usize], axis: usize) -> Outcome<BufferView> {
        let strides = Vec::from_iter((0..shape.len()).map(|other| isize::from(other == axis)));
        Ok(self.positions(Layout::new(shape, &strides, 0)?))
    }

    fn view_of(&mut self, source: Source, dtype: DType, layout: Layout) -> BufferView {
        self.sources.push(source);
        let buffer = BufferId(self.schedule.buffers().len() + self.sources.len() - 1);
        BufferView { buffer, dtype, layout }
    }

    /// The module's number among those of the schedule.
    pub(crate) fn number_of(&mut self, module: Module) -> usize {
        let next = self.modules.len();
        *self.modules.entry(module).or_insert(next)
    }
}
