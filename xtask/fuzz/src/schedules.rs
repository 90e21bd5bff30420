//! A scheduler that is given any steps on any places. It goes on after those that it refuses.

use arbitrary::Unstructured;
use tenloom::kernels::Descriptor;
use tenloom::kernels::schedule::{
    Direction, Factor, Formula, Function, IndexedAxis, Place, Repeat, Scheduler,
};
use tenloom::tensor::Layout;
use tenloom::{DType, Tensor};

use crate::Outcome;
use crate::draw::{Draw, MOST_ELEMENTS};

const FUNCTIONS: [(Function, usize); 8] = [
    (Function::ADD, 2),
    (Function::MUL, 2),
    (Function::DIV, 2),
    (Function::LESS, 2),
    (Function::SHIFT_LEFT, 2),
    (Function::ABS, 1),
    (Function::EXP, 1),
    (Function::SELECT, 3),
];

struct Builder<'a> {
    draw: Draw<'a>,
    scheduler: Scheduler,
    places: Vec<Place>,
}

pub(crate) fn steps(input: &[u8]) -> Outcome {
    let (mut draw, mut arguments) = (Draw(Unstructured::new(input)), Vec::new());
    for _ in 0..=draw.below(3) {
        let (dtype, shape) = (draw.dtype(), draw.shape());
        let layout = draw.layout(&shape)?;
        arguments.push(draw.tensor(dtype, &layout)?);
    }
    let (scheduler, places) = Scheduler::new(arguments.iter().map(Descriptor::of).collect());
    let mut builder = Builder { draw, scheduler, places };
    for _ in 0..builder.draw.below(16) {
        let made = builder.step().unwrap_or_default();
        builder.places.extend(made);
    }
    let results = builder.some_places();
    let schedule = builder.scheduler.finish(results)?;
    let report = schedule.report();
    let tensors = report.iter().flat_map(|step| step.inputs.iter().chain(&step.outputs));
    let largest = tensors.map(|tensor| tensor.1.len()).max().unwrap_or(0);
    if largest.max(schedule.peak_bytes()) <= MOST_ELEMENTS {
        let allocate = |dtype: DType, layout: &Layout| Tensor::zeros_in(dtype, layout.clone());
        for result in schedule.run(&Vec::from_iter(&arguments), &allocate)? {
            drop(result.to_string());
        }
    }
    Ok(())
}

impl Builder<'_> {
    /// The latest is the likeliest.
    fn place(&mut self) -> Place {
        self.places[self.places.len() - 1 - self.draw.below(self.places.len())].clone()
    }

    fn some_places(&mut self) -> Vec<Place> {
        (0..self.draw.below(4)).map(|_| self.place()).collect()
    }

    fn output(&mut self, dtype: DType, shape: &[usize]) -> Outcome<Place> {
        if self.draw.one_in(4) {
            return Ok(self.place());
        }
        let layout = self.draw.layout(shape)?;
        Ok(self.scheduler.scratch(dtype, &[layout.span()])?.with_layout(layout))
    }

    fn step(&mut self) -> Outcome<Vec<Place>> {
        let x = self.place();
        match self.draw.below(5) {
            0 => self.view(&x).map(|view| vec![view]),
            1 => self.formula(&x),
            2 => self.control(&x),
            3 => self.indexing(&x).map(|output| vec![output]),
            _ => self.lanes(&x).map(|output| vec![output]),
        }
    }

    fn view(&mut self, x: &Place) -> Outcome<Place> {
        let Self { draw, scheduler, .. } = self;
        let shape = draw.shape();
        Ok(match draw.below(8) {
            0 => Ok(x.with_layout(draw.layout(&shape)?)),
            1 => x.spread(&draw.list(4, Draw::axis), &shape),
            2 => x.repeat_to(&[&shape, x.shape()].concat()),
            3 => x.narrow(draw.axis(), draw.size(), draw.size(), draw.size()),
            4 => x.index_axis(draw.axis(), draw.size()),
            5 => x.pieces(draw.dtype()),
            6 => scheduler.scalar(draw.dtype(), draw.scalar()),
            _ => scheduler.scratch_in_order(draw.dtype(), &shape, &draw.list(4, Draw::axis)),
        }?)
    }

    fn formula(&mut self, x: &Place) -> Outcome<Vec<Place>> {
        let (inputs, mut formula) = ([x.clone(), self.place()], Formula::default());
        let mut terms = vec![formula.input(x.dtype())?, formula.input(inputs[1].dtype())?];
        for _ in 0..self.draw.below(5) {
            let (function, arity) = self.draw.pick(&FUNCTIONS);
            let operands = Vec::from_iter((0..arity).map(|_| self.draw.pick(&terms)));
            let dtype = if self.draw.one_in(3) { self.draw.dtype() } else { x.dtype() };
            terms.extend(match self.draw.below(4) {
                0 => formula.convert(operands[0], dtype),
                _ => formula.apply(function, &operands, dtype),
            });
        }
        let mut outputs = Vec::new();
        for &term in terms.iter().rev().take(1 + self.draw.below(2)) {
            match self.draw.below(2) {
                0 => formula.store(term)?,
                _ => formula.fold(self.draw.fold(), term, formula.dtype(term)?)?,
            }
            outputs.push(self.draw.one_in(3).then(|| self.place()));
        }
        let folded = self.draw.list(3, Draw::axis);
        Ok(self.scheduler.compute(formula, x.shape(), &inputs, &folded, &outputs)?)
    }

    fn control(&mut self, x: &Place) -> Outcome<Vec<Place>> {
        let (some, sequences) = (self.some_places(), &self.some_places());
        let (count, direction) = (self.draw.below(4), self.direction());
        let scheduler = &mut self.scheduler;
        match self.draw.below(7) {
            0 => {
                return Ok(
                    scheduler.open_loop(&some, Repeat::Rows { count, sequences, direction })?
                );
            }
            1 => return Ok(scheduler.close_loop(&some)?),
            2 => scheduler.exit_unless(x),
            3 => scheduler.open_branch(x),
            4 => scheduler.otherwise(),
            5 => scheduler.close_branch(),
            _ => scheduler.require(count, x, &some),
        }?;
        Ok(Vec::new())
    }

    fn indexing(&mut self, x: &Place) -> Outcome<Place> {
        let shape = self.draw.shape();
        let (output, starts) = (self.output(x.dtype(), &shape)?, self.some_places());
        let (indices, components) = (self.place(), self.draw.below(3));
        let for_each = |of: &Place| indices.repeat_to(&[of.shape(), &[components]].concat());
        let rules = self.draw.list(4, |draw| IndexedAxis {
            follows: draw.one_in(2).then(|| draw.axis()),
            component: draw.one_in(2).then(|| draw.axis()),
        });
        let fold = self.draw.one_in(2).then(|| self.draw.fold());
        match self.draw.below(4) {
            0 => self.scheduler.gather(x, &rules, &for_each(&output)?, &output),
            1 => self.scheduler.scatter(fold, x, &for_each(x)?, &rules, &output),
            2 => self.scheduler.read_window(x, &starts, &output),
            _ => self.scheduler.write_window(x, &starts, &output),
        }?;
        Ok(output)
    }

    fn lanes(&mut self, x: &Place) -> Outcome<Place> {
        let (kind, axis, direction) = (self.draw.below(6), self.draw.axis(), self.direction());
        let mut shape = x.shape().to_vec();
        match kind {
            0 => shape.truncate(axis),
            3 if axis < shape.len() => drop(shape.remove(axis)),
            _ => {}
        }
        let output = self.output(if kind < 3 { x.dtype() } else { DType::I64 }, &shape)?;
        let factors = [x.clone(), self.place()].map(|place| Factor {
            place,
            transform: self.draw.transform(),
            scale: self.draw.one_in(3).then(|| self.draw.scalar()),
        });
        match kind {
            0 => self.scheduler.contract(factors, &output),
            1 => self.scheduler.copy(x, &output),
            2 => self.scheduler.cumulative(self.draw.fold(), x, axis, &output),
            3 => self.scheduler.arg_first(x, axis, direction, &output),
            4 => self.scheduler.argsort(&[x, &factors[1].place], axis, direction, &output),
            _ => self.scheduler.count(&output),
        }?;
        Ok(output)
    }

    fn direction(&mut self) -> Direction {
        self.draw.pick(&[Direction::Ascending, Direction::Descending])
    }
}
