//! One loop over the indices of a shape, which loads, computes and stores at each.

mod reduction;

use std::fmt::{self, Write};

use tenloom_schedule::{Axes, BufferView, Formula, Walk};
use tenloom_tensor::{DType, Layout};

use self::reduction::Reduction;
use super::Body;
use super::body::Access;
use super::spelling::{code_size, type_of};
use crate::Outcome;
use crate::driver::THREADS;
use crate::encoder::{Encoder, Source};
use crate::module::Header;

/// A thread takes up to so many indices at once, to have enough loads in flight.
const MOST_UNROLLED: usize = 8;
/// It takes fewer if their elements and offsets would need more bytes of registers, or their code more instructions.
const MOST_UNROLLED_BYTES: usize = 128;
const MOST_UNROLLED_CODE: usize = 256;

/// An expression for a value at the current index.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    expression: String,
    pub dtype: DType,
    access: Access,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.expression)
    }
}

/// Every view that is given to it must have its shape.
pub(crate) struct FusedLoop<'e, 'a> {
    pub encoder: &'e mut Encoder<'a>,
    pub body: Body,
    name: String,
    shape: Axes,
    /// Those of the views whose offsets are kept, in the array `at`.
    layouts: Vec<Layout>,
    /// The view whose order the threads follow: the first that is stored to.
    leader: Option<usize>,
    /// The view that is read from the most memory, with its bytes.
    fullest: Option<(usize, usize)>,
    values: Vec<String>,
    loads: String,
    computations: String,
    stores: String,
    reductions: Vec<Reduction>,
    loaded_bytes: usize,
    code_size: usize,
}

impl<'e, 'a> FusedLoop<'e, 'a> {
    pub(crate) fn new(encoder: &'e mut Encoder<'a>, name: &str, shape: &[usize]) -> Self {
        let (layouts, values, loads, computations, stores, reductions) = Default::default();
        Self {
            encoder,
            body: Body::new("map", &[]),
            name: name.into(),
            shape: shape.into(),
            layouts,
            leader: None,
            fullest: None,
            values,
            loads,
            computations,
            stores,
            reductions,
            loaded_bytes: 0,
            code_size: 0,
        }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// An expression for a view's element `shift` positions after the one at the current index.
    pub(crate) fn element(
        &mut self,
        view: &BufferView,
        access: Access,
        shift: Option<&str>,
    ) -> Outcome<String> {
        let source = self.encoder.source(view)?;
        let mut offset = format!("at[{}]", self.layouts.len());
        offset.extend(shift.map(|shift| format!(" + {shift}")));
        if !matches!(source, Source::Constant(_)) {
            self.layouts.push(view.layout.clone());
        }
        self.body.element(source, view, access, &offset)
    }

    /// Loads before anything is computed, unless there is a `shift`, which is an `i64`.
    pub(crate) fn load_as(
        &mut self,
        view: &BufferView,
        access: Access,
        shift: Option<&str>,
    ) -> Outcome<Value> {
        if matches!(self.encoder.source(view)?, Source::Memory(_)) {
            self.loaded_bytes += view.dtype.size();
            if self.fullest.is_none_or(|(_, bytes)| bytes < view.stored_bytes()) {
                self.fullest = Some((self.layouts.len(), view.stored_bytes()));
            }
        }
        let element = self.element(view, access, shift)?;
        let expression = variable(&mut self.values, access.type_of(view));
        let stage = if shift.is_some() { &mut self.computations } else { &mut self.loads };
        _ = writeln!(stage, "{expression} = {element};");
        Ok(Value { expression, dtype: view.dtype, access })
    }

    pub(crate) fn load(&mut self, view: &BufferView) -> Outcome<Value> {
        self.load_as(view, Access::Typed, None)
    }

    /// The current index's `i64` component along an axis.
    pub(crate) fn index(&mut self, axis: usize) -> Outcome<Value> {
        let indices = self.encoder.indices(&self.shape, axis)?;
        self.load(&indices)
    }

    /// An expression for an `i64` that is no part of the code.
    pub(crate) fn integer(&mut self, value: isize) -> String {
        let name = self.body.fresh_name('n');
        self.body.integer(&name, value as i64)
    }

    /// The value of an expression, converted to `dtype`. Other values stand in it as they print.
    pub(crate) fn define(&mut self, dtype: DType, expression: &str) -> Value {
        let (own, name) = (type_of(dtype), variable(&mut self.values, type_of(dtype)));
        _ = writeln!(self.computations, "{name} = cast<{own}>({expression});");
        self.code_size += expression.len() / 4;
        Value { expression: name, dtype, access: Access::Typed }
    }

    /// Gives a value a name, for the expressions that follow.
    pub(crate) fn bind(&mut self, name: &str, expression: &str) {
        _ = writeln!(self.computations, "const auto {name} = {expression};");
    }

    /// The value of each of a formula's nodes.
    pub(crate) fn formula(
        &mut self,
        formula: &Formula,
        inputs: &[BufferView],
    ) -> Outcome<Vec<Value>> {
        let inputs = inputs.iter().map(|view| self.load(view)).collect::<Outcome<Vec<_>>>()?;
        self.code_size += code_size(formula);
        let name = |dtype, expression| {
            let name = variable(&mut self.values, type_of(dtype));
            _ = writeln!(self.computations, "{name} = {expression};");
            name
        };
        let expressions = self.body.formula(formula, |number| inputs[number].to_string(), name)?;
        let nodes = expressions.into_iter().zip(formula.nodes());
        Ok(nodes
            .map(|(expression, node)| Value {
                expression,
                dtype: node.dtype,
                access: Access::Typed,
            })
            .collect())
    }

    /// The view's dtype must be the value's.
    pub(crate) fn store(&mut self, value: &Value, view: &BufferView) -> Outcome<()> {
        self.store_if(None, value, view, None)
    }

    /// Stores `shift` positions further on, where a condition holds.
    pub(crate) fn store_if(
        &mut self,
        condition: Option<&str>,
        value: &Value,
        view: &BufferView,
        shift: Option<&str>,
    ) -> Outcome<()> {
        self.leader.get_or_insert(self.layouts.len());
        let element = self.element(view, value.access, shift)?;
        self.stores.extend(condition.map(|condition| format!("if ({condition}) ")));
        _ = writeln!(self.stores, "{element} = {value};");
        Ok(())
    }

    /// The `chosen` axes, in the order of one view's memory.
    fn walk(&self, leader: usize, chosen: impl Fn(usize) -> bool) -> Walk {
        let strides = Vec::from_iter(self.layouts.iter().map(Layout::strides));
        Walk::new(&self.shape, &strides, chosen).following(leader)
    }

    /// How many indices a thread takes at once.
    fn unrolling(&self) -> usize {
        let by_registers = MOST_UNROLLED_BYTES / (self.loaded_bytes + 4 * self.layouts.len());
        1 << by_registers
            .min(MOST_UNROLLED_CODE / self.code_size.max(1))
            .clamp(1, MOST_UNROLLED)
            .ilog2()
    }

    /// Adds what every template for loops asks of a body.
    fn complete(&mut self, unrolling: usize) {
        let values =
            String::from_iter(self.values.iter().zip(0..).map(|(own, n)| format!(" {own} v{n};")));
        self.body.declare(format_args!(
            "static constexpr int VIEWS = {}, UNROLL = {unrolling}",
            self.layouts.len()
        ));
        self.body.declare(format_args!("struct Values {{{values} }}"));
        self.body.function("void load(const Index* at, Values& v)", &self.loads);
        self.body.function("void compute(const Index* at, Values& v)", &self.computations);
        self.body.function("void store(const Index* at, const Values& v)", &self.stores);
    }

    /// Adds a loop that has no reductions to its step.
    pub(crate) fn finish(mut self) -> Outcome<()> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let (walk, unrolling) = (self.walk(self.leader.unwrap_or(0), |_| true), self.unrolling());
        self.body.for_template("map", &[Header::Map]);
        self.body.walks(self.layouts.len(), &[("results", &walk)], 0);
        self.complete(unrolling);
        self.body.launch(self.encoder, &self.name, walk.count().div_ceil(unrolling * THREADS))
    }
}

/// Adds a member of this type to the loop's `Values`, and gives an expression for it.
fn variable(values: &mut Vec<String>, of: String) -> String {
    values.push(of);
    format!("v.v{}", values.len() - 1)
}
