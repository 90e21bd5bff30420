//! Writing a compute shader, and the numbers that one dispatch of it takes.
//!
//! Sizes, strides, ranks and constants are *parameters*, read from a uniform buffer, so they are no part of the code.

pub(crate) mod functions;
pub(crate) mod library;
mod types;

use std::fmt::Write;
use std::ops::Range;

use tenloom_schedule::{Definition, Formula, Walk};
use tenloom_tensor::{DType, Kind, Scalar};

use crate::operand::{Operand, OperandSource};
use crate::{Error, Outcome, unsupported};
pub(crate) use types::{Type, WORD, widened, word_count};

/// The threads of a workgroup: as many as every adapter has.
pub(crate) const THREADS: usize = 256;
/// The length of the parameters' binding, which every adapter allows.
pub(crate) const PARAMETER_BYTES: usize = 16 << 10;

/// The number of the parameter that says where a piece of a dispatch starts. Parameter 0 says where it ends.
const FIRST_WORKGROUP: usize = 1 + library::TWO_OVER_PI.len();
/// Most devices compute in `f64` at least this much slower than in `f32`.
const COST_OF_DOUBLES: usize = 16;

/// A buffer of a schedule, as a shader sees it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binding {
    pub buffer: usize,
    pub is_written: bool,
    element: Type,
}

/// A parameter that is a position in a buffer, counted in elements of `dtype`. A run adds where the buffer starts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub parameter: usize,
    pub buffer: usize,
    pub dtype: DType,
}

/// One run of a shader.
#[derive(Debug)]
pub(crate) struct Dispatch {
    /// Without the [`library`].
    pub code: String,
    pub bindings: Vec<Binding>,
    parameters: Vec<u32>,
    pub positions: Vec<Position>,
    workgroups: u32,
    /// Roughly, in multiply-adds of `f32`.
    pub work_per_workgroup: usize,
}

impl Dispatch {
    /// Ranges of its workgroups, which are independent. Each has at most so much work, or else one workgroup.
    pub(crate) fn pieces(&self, work: usize) -> impl Iterator<Item = Range<u32>> {
        let most = (work / self.work_per_workgroup.max(1)).clamp(1, u32::MAX as usize) as u32;
        let length = self.workgroups.div_ceil(self.workgroups.div_ceil(most).max(1)).max(1);
        let starts = (0..self.workgroups).step_by(length as usize);
        starts.map(move |start| start..self.workgroups.min(start + length))
    }

    pub(crate) fn parameters_for(&self, workgroups: &Range<u32>) -> Vec<u32> {
        let mut parameters = self.parameters.clone();
        (parameters[FIRST_WORKGROUP], parameters[0]) = (workgroups.start, workgroups.end);
        parameters
    }
}

/// A shader that is being written. Its `main` has the numbers `group` and `thread`.
#[derive(Debug)]
pub(crate) struct Shader {
    bindings: Vec<Binding>,
    /// They start with the end of the workgroups, [`library::TWO_OVER_PI`] and the [`FIRST_WORKGROUP`].
    scalars: Vec<u32>,
    positions: Vec<Position>,
    /// They follow the scalars, so that the scalars' positions do not depend on ranks.
    tables: Vec<u32>,
    /// The scalars that hold a position among the tables.
    pointers: Vec<usize>,
    declarations: String,
}

impl Default for Shader {
    fn default() -> Self {
        let scalars = [&[0], &library::TWO_OVER_PI[..], &[0]].concat();
        let (bindings, positions, tables, pointers, declarations) = Default::default();
        Self { bindings, scalars, positions, tables, pointers, declarations }
    }
}

impl Shader {
    /// An expression for a `u32`. Sums and products of these wrap, so it may stand for a negative number.
    pub(crate) fn word(&mut self, value: u32) -> String {
        self.scalars.push(value);
        component("", self.scalars.len() - 1)
    }

    /// An expression for each count, which must fit.
    pub(crate) fn counts<const N: usize>(&mut self, counts: [usize; N]) -> Outcome<[String; N]> {
        counts.iter().try_for_each(|&count| narrow(count).map(drop))?;
        Ok(counts.map(|count| self.word(count as u32)))
    }

    /// An expression for a `bool`.
    pub(crate) fn flag(&mut self, holds: bool) -> String {
        format!("({} != 0u)", self.word(holds.into()))
    }

    /// An expression for the position of an operand's first element.
    pub(crate) fn position(&mut self, operand: &Operand) -> String {
        if let OperandSource::Buffer(buffer) = operand.source {
            let parameter = self.scalars.len();
            self.positions.push(Position { parameter, buffer, dtype: operand.dtype });
        }
        self.word(operand.layout.offset() as u32)
    }

    /// An expression for a factor's element in `dtype`, given one for the stored element.
    pub(crate) fn prologue(
        &mut self,
        prologue: Option<&Formula>,
        (stored, element): (DType, String),
        dtype: DType,
    ) -> Outcome<String> {
        let Some(formula) = prologue else {
            return Ok(functions::convert(&element, stored, dtype));
        };
        let mut values = Vec::<String>::new();
        for node in formula.nodes() {
            let value = match &node.definition {
                Definition::Input(_) => element.clone(),
                Definition::Constant(value) => {
                    self.constant(node.dtype, *value, Type::of(node.dtype))
                }
                Definition::Apply(op, ids) => {
                    let operands = Vec::from_iter(ids.iter().map(|id| values[id.0].clone()));
                    let found =
                        functions::expression(op, formula.dtype(ids[ids.len() - 1])?, &operands);
                    found.ok_or_else(|| unsupported(op))?.1
                }
            };
            values.push(format!("({value})"));
        }
        let result = formula.outputs()[0];
        Ok(functions::convert(&values[result.node.0], result.dtype, dtype))
    }

    /// An expression for a constant. Of a caller-defined dtype there is only zero.
    pub(crate) fn constant(&mut self, dtype: DType, value: Scalar, as_type: Type) -> String {
        if dtype.kind() == Kind::Custom {
            return format!("{as_type}()");
        }
        let words = &types::words_of(dtype, value)[..word_count(dtype)];
        as_type.assemble(&Vec::from_iter(words.iter().map(|&word| self.word(word))))
    }

    /// An expression for a source's element at a position. A counter's is a `u32`, converted.
    pub(crate) fn load(
        &mut self,
        source: OperandSource,
        dtype: DType,
        element: Type,
        at: &str,
    ) -> String {
        match source {
            OperandSource::Buffer(buffer) => format!("b{}[{at}]", self.bind(buffer, element)),
            OperandSource::Constant(value) => self.constant(dtype, value, element),
            OperandSource::Counter => functions::convert(&format!("({at})"), DType::U32, dtype),
        }
    }

    /// The name of a buffer's array, to write to. The shader must read that buffer as no other type.
    pub(crate) fn output(&mut self, source: OperandSource, element: Type) -> String {
        let OperandSource::Buffer(buffer) = source else {
            unreachable!("results are given buffers")
        };
        let number = self.bind(buffer, element);
        self.bindings[number].is_written = true;
        format!("b{number}")
    }

    fn bind(&mut self, buffer: usize, element: Type) -> usize {
        let known =
            self.bindings.iter().position(|it| (it.buffer, it.element) == (buffer, element));
        known.unwrap_or_else(|| {
            self.bindings.push(Binding { buffer, is_written: false, element });
            self.bindings.len() - 1
        })
    }

    /// Declares an array that a workgroup shares, unless that is done.
    pub(crate) fn share(&mut self, name: &str, element: impl std::fmt::Display, length: usize) {
        let declaration = format!("var<workgroup> {name}: array<{element}, {length}>;\n");
        if !self.declarations.contains(&declaration) {
            self.declarations += &declaration;
        }
    }

    /// Adds rows of counts to the parameters, and gives an expression for the number of the first.
    pub(crate) fn table(&mut self, rows: &[[usize; 4]]) -> Outcome<String> {
        let first = self.tables.len() / 4;
        for &count in rows.as_flattened() {
            self.tables.push(narrow(count)?);
        }
        Ok(self.table_row(first))
    }

    /// An expression for the number that a row of the tables will have among all parameters.
    fn table_row(&mut self, row: usize) -> String {
        self.pointers.push(self.scalars.len());
        self.word(row as u32)
    }

    /// A statement that goes `steps` along a walk. It adds to a variable for each of the walk's first tensors.
    pub(crate) fn advance(
        &mut self,
        walk: &Walk,
        steps: &str,
        variables: &[impl AsRef<str>],
    ) -> Outcome<String> {
        let record = (variables.len() + 1).div_ceil(4);
        let first = self.tables.len() / 4;
        for axis in &walk.0 {
            self.tables.push(narrow(axis.extent)?);
            self.tables.extend(axis.strides[..variables.len()].iter().map(|&stride| stride as u32));
            self.tables.resize(self.tables.len().next_multiple_of(4), 0);
        }
        self.tables.resize(self.tables.len().max(4 * (first + record)), 0);
        let [first, last] = [first, self.tables.len() / 4 - record].map(|row| self.table_row(row));
        let moves = variables.iter().enumerate().map(|(number, variable)| {
            format!("{} += step * {};", variable.as_ref(), component("axis + ", number + 1))
        });
        // The slowest axis takes what is left, without a division.
        Ok(format!(
            "{{ var rest = {steps};
            for (var axis = {first}; ; axis += {record}u) {{
                var step = rest;
                if axis != {last} {{ rest /= p[axis].x; step -= rest * p[axis].x; }}
                {}
                if axis == {last} {{ break; }}
            }} }}\n",
            moves.collect::<String>()
        ))
    }

    /// `work` is that of one workgroup, in multiply-adds.
    pub(crate) fn finish(
        mut self,
        workgroups: usize,
        work: usize,
        main: &str,
    ) -> Outcome<Dispatch> {
        let (workgroups, rows) = (narrow(workgroups)?, self.scalars.len().div_ceil(4));
        self.pointers.iter().for_each(|&pointer| self.scalars[pointer] += rows as u32);
        self.scalars.resize(4 * rows, 0);
        self.scalars.append(&mut self.tables);
        if self.scalars.len() * WORD > PARAMETER_BYTES {
            return Err(Error::TooManyAxes.into());
        }
        let length = PARAMETER_BYTES / 16;
        let mut code =
            format!("@group(0) @binding(0) var<uniform> p: array<vec4<u32>, {length}>;\n");
        for (number, Binding { is_written, element, .. }) in self.bindings.iter().enumerate() {
            let access = if *is_written { "read_write" } else { "read" };
            let variable = format!("var<storage, {access}> b{number}: array<{element}>;");
            _ = writeln!(code, "@group(0) @binding({}) {variable}", number + 1);
        }
        // One dimension of the grid may be too short for all workgroups. The third gives a zero that no compiler
        // knows of; a parameter would not do, since drivers specialise shaders for the values of uniforms.
        _ = write!(
            code,
            "{}var<private> zero: u32;
            @compute @workgroup_size({THREADS})
            fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,
                    @builtin(local_invocation_index) thread: u32) {{
                let group = {} + id.y * grid.x + id.x;
                if group >= p[0].x {{ return; }}
                zero = id.z;
                {main}
            }}",
            self.declarations,
            component("", FIRST_WORKGROUP)
        );
        let has_doubles = code.contains("f64") || code.contains("c64");
        let work_per_workgroup = work * if has_doubles { COST_OF_DOUBLES } else { 1 };
        let Self { bindings, scalars: parameters, positions, .. } = self;
        Ok(Dispatch { code, bindings, parameters, positions, workgroups, work_per_workgroup })
    }
}

/// The parameter of this number, counted from the row `after`.
fn component(after: &str, number: usize) -> String {
    format!("p[{after}{}u].{}", number / 4, ["x", "y", "z", "w"][number % 4])
}

/// Counts stay below 2³¹, so that a workgroup can run past their end without wrapping.
pub(crate) fn narrow(count: usize) -> Outcome<u32> {
    Ok(i32::try_from(count).map_err(|_| Error::TooManyIndices { count })? as u32)
}
