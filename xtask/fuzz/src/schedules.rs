//! A builder that is given any steps on any views. It goes on after those that it refuses.

use arbitrary::Unstructured;
use tenloom::kernels::{CpuTarget, LinkedSchedule};
use tenloom::ops::{BinaryOp, Comparison, CumulativeOp, Extreme, Op, ReduceOp, UnaryOp};
use tenloom::schedule::{BufferView, Builder, Formula, Repeat, Watch};
use tenloom::tensor::Layout;
use tenloom::{DType, Direction, IndexAxes, ScatterOp, Tensor};

use crate::Outcome;
use crate::draw::{Draw, MOST_ELEMENTS};

struct Steps<'a> {
    draw: Draw<'a>,
    builder: Builder<'a>,
    views: Vec<BufferView>,
}

pub(crate) fn steps(input: &[u8]) -> Outcome {
    let (cpu, mut arguments) = (CpuTarget::default(), Vec::new());
    let draw = Draw(Unstructured::new(input));
    let mut steps = Steps { draw, builder: Builder::new(&cpu), views: Vec::new() };
    for _ in 0..=steps.draw.below(3) {
        let (dtype, shape) = (steps.draw.dtype(), steps.draw.shape());
        let layout = steps.draw.layout(&shape)?;
        arguments.push(steps.draw.tensor(dtype, &layout)?);
        steps.views.push(steps.builder.input(dtype, &layout)?);
    }
    for _ in 0..steps.draw.below(16) {
        let made = steps.step().unwrap_or_default();
        steps.views.extend(made);
    }
    let results = steps.some_views();
    let linked = LinkedSchedule::new(steps.builder.finish(results)?, cpu)?;
    let views = linked.schedule().steps().iter().flat_map(|step| step.views());
    let mut sizes = views.map(|view| view.layout.len()).chain(linked.buffer_bytes());
    if sizes.all(|size| size <= MOST_ELEMENTS) {
        let allocate = |dtype: DType, layout: &Layout| Tensor::zeros_in(dtype, layout.clone());
        let arguments = Vec::from_iter(&arguments);
        for result in linked.run(&arguments, &mut [], &allocate, &mut Watch::default())? {
            drop(result.to_string());
        }
    }
    Ok(())
}

impl Steps<'_> {
    /// The latest is the likeliest.
    fn view(&mut self) -> BufferView {
        self.views[self.views.len() - 1 - self.draw.below(self.views.len())].clone()
    }

    fn some_views(&mut self) -> Vec<BufferView> {
        (0..self.draw.below(4)).map(|_| self.view()).collect()
    }

    fn output(&mut self, dtype: DType, shape: &[usize]) -> Outcome<BufferView> {
        if self.draw.one_in(4) {
            return Ok(self.view());
        }
        let layout = self.draw.layout(shape)?;
        Ok(self.builder.scratch(dtype, &[layout.span()])?.with_layout(layout))
    }

    fn step(&mut self) -> Outcome<Vec<BufferView>> {
        let x = self.view();
        match self.draw.below(5) {
            0 => self.rearranged(&x).map(|view| vec![view]),
            1 => self.fused(&x),
            2 => self.control(&x),
            3 => self.indexing(&x).map(|output| vec![output]),
            _ => self.along_axis(&x).map(|output| vec![output]),
        }
    }

    fn rearranged(&mut self, x: &BufferView) -> Outcome<BufferView> {
        let Self { draw, builder, .. } = self;
        let shape = draw.shape();
        Ok(match draw.below(8) {
            0 => Ok(x.with_layout(draw.layout(&shape)?)),
            1 => x.spread(&draw.list(4, Draw::axis), &shape),
            2 => x.repeat_to(&[&shape, x.shape()].concat()),
            3 => x.narrow(draw.axis(), draw.size(), draw.size(), draw.size()),
            4 => x.index_axis(draw.axis(), draw.size()),
            5 => x.parts(draw.dtype()),
            6 => builder.scalar(draw.dtype(), draw.scalar()),
            _ => builder.scratch_in_order(draw.dtype(), &shape, &draw.list(4, Draw::axis)),
        }?)
    }

    fn fused(&mut self, x: &BufferView) -> Outcome<Vec<BufferView>> {
        let (inputs, mut formula) = ([x.clone(), self.view()], Formula::default());
        let mut nodes = vec![formula.input(x.dtype)?, formula.input(inputs[1].dtype)?];
        for _ in 0..self.draw.below(5) {
            let (op, count) = match self.draw.below(5) {
                0 => (Op::Unary(self.draw.pick(UnaryOp::ALL)), 1),
                1 => (Op::Binary(self.draw.pick(BinaryOp::ALL)), 2),
                2 => (Op::Compare(self.draw.pick(Comparison::ALL)), 2),
                3 => (Op::Convert { dtype: self.draw.dtype() }, 1),
                _ => (Op::Select, 3),
            };
            let operands = Vec::from_iter((0..count).map(|_| self.draw.pick(&nodes)));
            nodes.extend(formula.apply(&op, &operands));
        }
        let mut outputs = Vec::new();
        for &node in nodes.iter().rev().take(1 + self.draw.below(2)) {
            match self.draw.below(2) {
                0 => formula.store(node)?,
                _ => formula.reduce(self.draw.pick(ReduceOp::ALL), node, self.draw.dtype())?,
            }
            outputs.push(self.draw.one_in(3).then(|| self.view()));
        }
        let reduced = self.draw.list(3, Draw::axis);
        Ok(self.builder.fused(formula, x.shape(), &inputs, &reduced, &outputs)?)
    }

    fn control(&mut self, x: &BufferView) -> Outcome<Vec<BufferView>> {
        let (some, sequences) = (self.some_views(), &self.some_views());
        let (count, direction) = (self.draw.below(4), self.direction());
        let builder = &mut self.builder;
        match self.draw.below(7) {
            0 => return Ok(builder.open_loop(&some, Repeat::Rows { count, sequences, direction })?),
            1 => return Ok(builder.close_loop(&some)?),
            2 => builder.exit_unless(x),
            3 => builder.open_branch(x),
            4 => builder.otherwise(),
            5 => builder.close_branch(),
            _ => builder.check(count, x, &some),
        }?;
        Ok(Vec::new())
    }

    fn indexing(&mut self, x: &BufferView) -> Outcome<BufferView> {
        let shape = self.draw.shape();
        let output = self.output(x.dtype, &shape)?;
        let (starts, indices) = (self.some_views(), self.view());
        let [window, collapsed, indexed] = [(); 3].map(|()| self.draw.list(3, Draw::axis));
        let batch = self.draw.list(2, |draw| [draw.axis(), draw.axis()]);
        let extents = window.iter().filter_map(|&axis| Some((*shape.get(axis)?).into())).collect();
        let axes = IndexAxes { window, collapsed, batch, indexed }.into();
        let with_starts = [std::slice::from_ref(x), &starts].concat();
        let sizes = shape.iter().map(|&extent| extent.into()).collect();
        let (op, inputs) = match self.draw.below(4) {
            0 => (Op::Gather { axes, window: extents }, vec![x.clone(), indices]),
            1 => {
                (Op::Scatter { op: self.draw.pick(ScatterOp::ALL), axes }, vec![indices, x.clone()])
            }
            2 => (Op::DynamicSlice { sizes }, with_starts),
            _ => (Op::DynamicUpdateSlice, with_starts),
        };
        Ok(self.builder.op(op, inputs, vec![output.clone()]).map(|()| output)?)
    }

    fn along_axis(&mut self, x: &BufferView) -> Outcome<BufferView> {
        let (kind, axis, direction) = (self.draw.below(6), self.draw.axis(), self.direction());
        let mut shape = x.shape().to_vec();
        match kind {
            0 => shape.truncate(axis),
            3 if axis < shape.len() => drop(shape.remove(axis)),
            _ => {}
        }
        let output = self.output(if kind < 3 { x.dtype } else { DType::I64 }, &shape)?;
        let other = self.view();
        let Self { draw, builder, .. } = self;
        let (inputs, outputs) = (vec![x.clone()], vec![output.clone()]);
        match kind {
            0 => builder.product([x.clone().into(), other.into()], &output),
            1 => builder.copy(x, &output),
            2 => {
                let op = Op::Cumulative { op: draw.pick(CumulativeOp::ALL), axis };
                builder.op(op, inputs, outputs)
            }
            3 => {
                let op = Op::ArgReduce { extreme: draw.pick(Extreme::ALL), axis };
                builder.op(op, inputs, outputs)
            }
            4 => builder.op(Op::Argsort { axis, direction }, vec![x.clone(), other], outputs),
            _ => return Ok(builder.iota(x.dtype, draw.size())?),
        }?;
        Ok(output)
    }

    fn direction(&mut self) -> Direction {
        self.draw.pick(&[Direction::Ascending, Direction::Descending])
    }
}
