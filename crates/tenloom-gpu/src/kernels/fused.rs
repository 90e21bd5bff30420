//! One loop over the indices of a shape, which loads, computes, stores and reduces at each.

use std::fmt::{self, Write};

use tenloom_ops::{BinaryOp, Op};
use tenloom_schedule::{Axes, Walk};
use tenloom_tensor::{DType, Scalar};

use super::reduction::Reduction;
use crate::encoder::Encoder;
use crate::operand::{Operand, OperandSource};
use crate::shader::{Shader, THREADS, Type, functions};
use crate::{Outcome, unsupported};

/// A thread of a long loop takes this many indices, to read its parameters less often.
const MOST_PER_THREAD: usize = 4;
/// So many workgroups keep a large device busy.
pub(super) const ENOUGH_WORKGROUPS: usize = 1024;
/// A load or an op, with its guards, costs about as much as this many multiply-adds.
pub(super) const WORK_PER_VALUE: usize = 16;

/// A value at the current index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Value {
    number: usize,
    pub dtype: DType,
    /// Whether it is only moved.
    is_raw: bool,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.number)
    }
}

/// Every operand that is given to it must have its shape.
#[derive(Default)]
pub(crate) struct FusedLoop {
    pub(super) shader: Shader,
    pub(super) shape: Axes,
    /// The operands whose positions are kept, in variables from `o0` on.
    pub(super) operands: Vec<Operand>,
    pub(super) body: String,
    pub(super) reductions: Vec<Reduction>,
    pub(super) name: String,
    values: usize,
    /// The operand whose order the threads follow: the first that is stored to.
    leader: Option<usize>,
}

impl FusedLoop {
    pub(crate) fn new(name: &str, shape: &[usize]) -> Self {
        Self { shape: shape.into(), name: name.into(), ..Self::default() }
    }

    /// The value of an expression, in which values stand as they print.
    pub(crate) fn define(&mut self, dtype: DType, expression: &str) -> Value {
        let value = Value { number: self.values, dtype, is_raw: false };
        self.values += 1;
        _ = writeln!(self.body, "let {value} = {expression};");
        value
    }

    pub(crate) fn constant(&mut self, dtype: DType, value: Scalar) -> Value {
        let value = self.shader.constant(dtype, value, Type::of(dtype));
        self.define(dtype, &value)
    }

    /// An `i32`, for arithmetic on positions.
    pub(crate) fn integer(&mut self, value: isize) -> Value {
        self.constant(DType::I32, Scalar::Int(value as i128))
    }

    /// The current index's component along an axis, as an `i32`.
    pub(crate) fn index(&mut self, axis: usize) -> Outcome<Value> {
        Ok(self.load(&Operand::counter(DType::I32, &self.shape, axis)?))
    }

    pub(crate) fn load(&mut self, operand: &Operand) -> Value {
        self.load_as(operand, None, Type::of(operand.dtype))
    }

    /// Loads from `shift` positions further on, which is an integer of 32 bits.
    pub(crate) fn load_shifted(&mut self, operand: &Operand, shift: Value) -> Value {
        self.load_as(operand, Some(shift), Type::of(operand.dtype))
    }

    /// As [`Self::load_shifted`], for a value that is only stored.
    pub(crate) fn load_raw(&mut self, operand: &Operand, shift: Option<Value>) -> Value {
        let is_raw = operand.source != OperandSource::Counter;
        let element = if is_raw { Type::raw(operand.dtype) } else { Type::of(operand.dtype) };
        Value { is_raw, ..self.load_as(operand, shift, element) }
    }

    fn load_as(&mut self, operand: &Operand, shift: Option<Value>, element: Type) -> Value {
        let is_constant = matches!(operand.source, OperandSource::Constant(_));
        let at = if is_constant { String::new() } else { self.position(operand, shift) };
        let value = self.shader.load(operand.source, operand.dtype, element, &at);
        self.define(operand.dtype, &value)
    }

    /// The operand's dtype must be the value's.
    pub(crate) fn store(&mut self, value: Value, operand: &Operand) {
        self.store_shifted(value, operand, None);
    }

    pub(crate) fn store_shifted(&mut self, value: Value, operand: &Operand, shift: Option<Value>) {
        let element = if value.is_raw { Type::raw(operand.dtype) } else { Type::of(operand.dtype) };
        self.leader.get_or_insert(self.operands.len());
        let array = self.shader.output(operand.source, element);
        let at = self.position(operand, shift);
        _ = writeln!(self.body, "{array}[{at}] = {value};");
    }

    /// Does nothing more at an index where the condition fails.
    pub(crate) fn only_if(&mut self, condition: &str) {
        _ = writeln!(self.body, "if !({condition}) {{ continue; }}");
    }

    pub(super) fn position(&mut self, operand: &Operand, shift: Option<Value>) -> String {
        self.operands.push(operand.clone());
        let variable = format!("o{}", self.operands.len() - 1);
        shift.map_or(variable.clone(), |shift| format!("{variable} + u32({shift})"))
    }

    /// An elementwise op.
    pub(crate) fn apply(&mut self, op: &Op, operands: &[Value]) -> Outcome<Value> {
        let names = Vec::from_iter(operands.iter().map(Value::to_string));
        let found = operands.last().and_then(|last| functions::expression(op, last.dtype, &names));
        let (dtype, expression) = found.ok_or_else(|| unsupported(op))?;
        Ok(self.define(dtype, &expression))
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Outcome<Value> {
        self.apply(&Op::Binary(op), &[x, y])
    }

    pub(crate) fn convert(&mut self, x: Value, dtype: DType) -> Value {
        if x.dtype == dtype {
            return x;
        }
        self.define(dtype, &functions::convert(&x.to_string(), x.dtype, dtype))
    }

    /// That of one index, in multiply-adds.
    pub(super) fn work(&self) -> usize {
        WORK_PER_VALUE * (self.values + self.operands.len())
    }

    /// The `chosen` axes, for all operands.
    pub(super) fn walk(&self, chosen: impl Fn(usize) -> bool) -> Walk {
        Walk::new(&self.shape, &Vec::from_iter(self.operands.iter().map(Operand::strides)), chosen)
    }

    /// Statements that declare a variable for each operand, at its first position, and the variables' names.
    pub(super) fn declare(&mut self, prefix: char) -> (String, Vec<String>) {
        let names =
            Vec::from_iter((0..self.operands.len()).map(|number| format!("{prefix}{number}")));
        let declare = |(name, operand): (&String, &Operand)| {
            format!("var {name} = {};", self.shader.position(operand))
        };
        (names.iter().zip(&self.operands).map(declare).collect(), names)
    }

    /// Adds a loop that has no reductions to a step.
    pub(crate) fn finish(mut self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let walk = self.walk(|_| true).following(self.leader.unwrap_or(0));
        let per_group =
            THREADS * (walk.count() / (THREADS * ENOUGH_WORKGROUPS)).clamp(1, MOST_PER_THREAD);
        let (declarations, names) = self.declare('o');
        let [count, share] = self.shader.counts([walk.count(), per_group])?;
        let advance = self.shader.advance(&walk, "at", &names)?;
        let main = format!(
            "let end = min((group + 1u) * {share}, {count});
            for (var at = group * {share} + thread; at < end; at += {THREADS}u) {{
                {declarations} {advance} {}
            }}",
            self.body
        );
        let (workgroups, work) = (walk.count().div_ceil(per_group), per_group * self.work());
        encoder.push(&self.name, self.shader.finish(workgroups, work, &main)?)
    }
}
