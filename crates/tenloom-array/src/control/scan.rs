//! A loop over the rows of arrays.

use tenloom_ops::{Direction, Op};

use super::carry::Carries;
use crate::program::{inputs_like, record};
use crate::shape::Need;
use crate::staging::{enclosing_trace, parameters_like_rows};
use crate::thread_state::{active_trace, call, call_back};
use crate::trace::Trace;
use crate::tree::Structure;
use crate::{Dim, ErrorKind, Flattened, Result, Tree, s, stack};

/// How [`scan_with`] runs.
#[derive(Clone, Debug, Default)]
pub struct ScanOptions {
    length: Option<Dim>,
    direction: Direction,
}

impl ScanOptions {
    /// The number of steps, which a scan without sequences needs.
    pub fn length(self, length: impl Into<Dim>) -> Self {
        Self { length: Some(length.into()), ..self }
    }

    /// A descending scan starts at the last row. Its outputs stay in the order of the rows.
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }
}

/// Calls `step(state, row)` for each row of `sequences`, a tree of arrays with one leading extent.
///
/// Gives the last state, and the steps' other results stacked along a new first axis. The state may
/// change as in [`while_loop`](crate::while_loop). A trace records the step once, for any length.
///
/// ```
/// use tenloom_array::{Array, scan};
///
/// let horner = |sum: Array, coefficient: Array| Ok((&sum * 10 + coefficient, sum));
/// let digits = Array::from_vec([3], vec![4, 0, 7])?;
/// let (number, before) = scan(horner, Array::scalar(0)?, digits)?;
/// assert_eq!((number.item::<i32>()?, before.to_vec::<i32>()?), (407, vec![0, 4, 40]));
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn scan<State: Tree, Row: Tree, Output: Tree>(
    step: impl FnMut(State, Row) -> Result<(State, Output)>,
    state: State,
    sequences: Row,
) -> Result<(State, Output)> {
    scan_with(step, state, sequences, ScanOptions::default())
}

/// [`scan`] with a given length or direction.
#[track_caller]
pub fn scan_with<State: Tree, Row: Tree, Output: Tree>(
    step: impl FnMut(State, Row) -> Result<(State, Output)>,
    state: State,
    sequences: Row,
    options: ScanOptions,
) -> Result<(State, Output)> {
    call("scan", || {
        let (carries, sequences) = (Flattened::of(&state), Flattened::of(&sequences));
        let scan = Scan::new(sequences, options)?;
        let of_operands = enclosing_trace(carries.arrays.iter().chain(&scan.sequences.arrays))?;
        match Trace::common(of_operands.iter().chain(scan.length.traces()))? {
            Some(trace) => scan.record(trace, step, state),
            None if scan.length.value()? > 0 => scan.run(step, state),
            None => {
                // With no step to run, only a trace can tell the outputs' shapes.
                let traced = |state| {
                    scan.record(&active_trace().ok_or(ErrorKind::ForeignTrace)?, step, state)
                };
                let (recorded, outputs) =
                    record(inputs_like(&carries.arrays)?, &carries.structure, traced)?;
                outputs.rebuild(recorded.run_once(&carries.arrays)?)
            }
        }
    })
}

struct Scan {
    sequences: Flattened,
    length: Dim,
    direction: Direction,
}

impl Scan {
    fn new(sequences: Flattened, options: ScanOptions) -> Result<Self> {
        let ScanOptions { mut length, direction } = options;
        for sequence in &sequences.arrays {
            let shape = sequence.dims();
            Need("a sequence must have an axis", &[&shape]).holds(!shape.is_empty())?;
            let length = length.get_or_insert_with(|| shape[0].clone());
            let shapes = [std::slice::from_ref(length), &shape];
            Need("the sequences must have one length", &shapes).equal(length, &shape[0])?;
        }
        let length = length.ok_or(ErrorKind::Argument("there must be a sequence, or a length"))?;
        Ok(Self { sequences, length, direction })
    }

    fn record<State: Tree, Row: Tree, Output: Tree>(
        &self,
        trace: &Trace,
        mut step: impl FnMut(State, Row) -> Result<(State, Output)>,
        state: State,
    ) -> Result<(State, Output)> {
        let rows = parameters_like_rows(&self.sequences.arrays);
        let (mut carries, mut structure) = (Carries::new(&state), Structure::default());
        let body = carries.record(trace, &rows, |state, row| {
            let (state, output) = step(state, self.sequences.structure.rebuild(row)?)?;
            let output = Flattened::of(&output);
            structure = output.structure;
            Ok((state, output.arrays.into_vec()))
        })?;

        let (count, length) = (carries.first().len(), self.length.expr().clone());
        let operands: Vec<_> = carries.first().iter().chain(&self.sequences.arrays).collect();
        let op = Op::Scan { carries: count, length, direction: self.direction };
        let mut last = trace.apply(op, &operands, vec![body])?;
        let stacked = structure.rebuild(last.split_off(count))?;
        Ok((carries.rebuild(last)?, stacked))
    }

    /// There must be at least one step.
    fn run<State: Tree, Row: Tree, Output: Tree>(
        &self,
        mut step: impl FnMut(State, Row) -> Result<(State, Output)>,
        mut state: State,
    ) -> Result<(State, Output)> {
        let (carries, length) = (Carries::new(&state), self.length.value()?);
        let is_descending = self.direction == Direction::Descending;
        let mut outputs: Vec<Flattened> = Vec::new();
        for index in (0..length).map(|i| if is_descending { length - 1 - i } else { i }) {
            let row = self.sequences.arrays.iter().map(|sequence| sequence.slice(s![index]));
            let row = self.sequences.structure.rebuild(row.collect::<Result<Vec<_>>>()?)?;
            let (next, output) = call_back(None, || step(state, row))?;
            carries.check(&Flattened::of(&next))?;
            state = next;
            let output = Flattened::of(&output);
            if let Some(first) = outputs.first() {
                first.check_alike(&output, "the steps' outputs")?;
            }
            // A long scan that only carries state should take no memory.
            if outputs.is_empty() || !output.arrays.is_empty() {
                outputs.push(output);
            }
        }
        if is_descending {
            outputs.reverse();
        }
        let column = |i: usize| stack(outputs.iter().map(|output| &output.arrays[i]), 0);
        let stacked = (0..outputs[0].arrays.len()).map(column).collect::<Result<Vec<_>>>()?;
        Ok((state, outputs[0].structure.rebuild(stacked)?))
    }
}
