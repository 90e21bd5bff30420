//! Writing a kernel's `struct Body` together with the bytes of one value of it.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use tenloom_schedule::{BufferView, Walk};
use tenloom_tensor::{Kind, Tensor};

use super::spelling::{alignment_of, raw_type_of, type_of};
use crate::command::{Address, Command, Kernel};
use crate::encoder::{Encoder, Source};
use crate::error::narrow;
use crate::module::{Header, Module};
use crate::{Error, Outcome};

/// The most that a kernel's parameters may take, from CUDA 12.1 on.
const MOST_PARAMETER_BYTES: usize = 32_764;
/// Counts and offsets below this are 32 bits wide. The spare bit lets a block run past the end without wrapping.
const NARROW_LIMIT: usize = 1 << 30;
/// A walk has room for the first of these numbers of axes that is enough. No count can have more.
const AXIS_CAPACITIES: [usize; 3] = [8, 24, 64];

#[derive(Clone)]
pub(crate) struct Body {
    template: &'static str,
    headers: BTreeSet<Header>,
    fields: String,
    functions: String,
    bytes: Vec<u8>,
    alignment: usize,
    pointers: Vec<(usize, Address)>,
    /// The size of the type `Index`.
    index_bytes: usize,
    operands: usize,
    /// See [`Module::resident_blocks`].
    pub resident_blocks: Option<usize>,
}

impl Body {
    pub(crate) fn new(template: &'static str, headers: &[Header]) -> Self {
        let headers = [Header::Types, Header::Arithmetic].iter().chain(headers).copied().collect();
        let (fields, functions, bytes, pointers) = Default::default();
        Self {
            template,
            headers,
            fields,
            functions,
            bytes,
            alignment: 1,
            pointers,
            index_bytes: 8,
            operands: 0,
            resident_blocks: None,
        }
    }

    /// The same fields and functions, for another template.
    pub(crate) fn for_template(&mut self, template: &'static str, headers: &[Header]) {
        self.template = template;
        self.headers.extend(headers);
    }

    pub(crate) fn include(&mut self, header: Header) {
        self.headers.insert(header);
    }

    /// Adds a type or a constant of the struct's, before the next field.
    pub(crate) fn declare(&mut self, declaration: impl Display) {
        _ = writeln!(self.fields, "{declaration};");
    }

    /// Adds a method whose statements each end a line.
    pub(crate) fn function(&mut self, signature: impl Display, statements: &str) {
        let lines = String::from_iter(statements.lines().map(|line| format!("    {line}\n")));
        _ = write!(self.functions, "\n__device__ {signature} const {{\n{lines}}}\n");
    }

    /// Gives the position of the field's bytes.
    fn field(&mut self, declaration: impl Display, alignment: usize, bytes: &[u8]) -> usize {
        self.declare(declaration);
        self.alignment = self.alignment.max(alignment);
        let start = self.bytes.len().next_multiple_of(alignment);
        self.bytes.resize(start, 0);
        self.bytes.extend(bytes);
        start
    }

    pub(crate) fn pointer(&mut self, name: &str, element: &str, address: Address) {
        let position = self.field(format_args!("{element}* {name}"), 8, &[0; 8]);
        self.pointers.push((position, address));
    }

    pub(crate) fn flag(&mut self, name: &str, holds: bool) {
        self.field(format_args!("bool {name}"), 1, &[holds.into()]);
    }

    /// Whether the type `Index` has 32 bits.
    pub(crate) fn is_narrow(&self) -> bool {
        self.index_bytes == 4
    }

    /// Adds a field of 64 bits, and gives its name.
    pub(crate) fn integer(&mut self, name: &str, value: i64) -> String {
        self.field(format_args!("i64 {name}"), 8, &value.to_le_bytes());
        name.into()
    }

    /// Adds an array of `capacity` rows of `i64`, so that the kernel's source does not depend on their number.
    pub(crate) fn table(&mut self, name: &str, rows: &[[usize; 4]], capacity: usize) {
        let numbers = rows.as_flattened().iter().chain(std::iter::repeat(&0)).take(4 * capacity);
        let bytes = Vec::from_iter(numbers.flat_map(|&number| (number as u64).to_le_bytes()));
        self.field(format_args!("i64 {name}[{capacity}][4]"), 8, &bytes);
    }

    /// Adds fields of the type `Index`, which is 64 bits wide unless [`Self::walks`] has found that it need not be.
    pub(crate) fn counts<const N: usize>(&mut self, counts: [(&str, usize); N]) {
        let (size, index) = (self.index_bytes, if self.index_bytes == 4 { "i32" } else { "i64" });
        for (name, count) in counts {
            self.field(format_args!("{index} {name}"), size, &(count as u64).to_le_bytes()[..size]);
        }
    }

    /// Adds walks through the same views, and the type `Index`, which also holds `largest_count`.
    pub(crate) fn walks(&mut self, views: usize, walks: &[(&str, &Walk)], largest_count: usize) {
        let axes = || walks.iter().flat_map(|(_, walk)| &walk.0);
        let reach = |view: usize| -> usize {
            axes().map(|axis| (axis.extent - 1) * axis.strides[view].unsigned_abs()).sum()
        };
        let counts = walks.iter().map(|(_, walk)| walk.count()).chain([largest_count]);
        let is_narrow = counts.chain((0..views).map(reach)).all(|count| count < NARROW_LIMIT);
        let rank = walks.iter().map(|(_, walk)| walk.0.len()).max().unwrap_or(0);
        let capacity = AXIS_CAPACITIES.into_iter().find(|&it| it >= rank).unwrap_or(rank);
        let size = if is_narrow { 4 } else { 8 };
        self.index_bytes = size;
        self.include(Header::Walk);
        self.declare(format_args!("using Index = i{}", 8 * size));
        for (name, walk) in walks {
            let mut numbers = vec![walk.count() as u64, walk.0.len().saturating_sub(1) as u64];
            for axis in &walk.0 {
                numbers.push(axis.extent as u64);
                numbers.extend(reciprocal(axis.extent as u64, 8 * size as u32));
                numbers.extend(axis.strides.iter().map(|&stride| stride as u64));
            }
            numbers.resize(2 + capacity * (3 + views), 0);
            let bytes = numbers.iter().flat_map(|it| it.to_le_bytes().into_iter().take(size));
            self.field(
                format_args!("Walk<Index, {views}, {capacity}> {name}"),
                size,
                &Vec::from_iter(bytes),
            );
        }
    }

    /// A name for a field that no other has. No type may be named by the prefix and a number, as `c32` is.
    pub(crate) fn fresh_name(&mut self, prefix: char) -> String {
        self.operands += 1;
        format!("{prefix}{}", self.operands - 1)
    }

    /// Adds a field with the value of a tensor of rank 0, and gives an expression for it.
    pub(crate) fn constant(&mut self, value: &Tensor, element: &str) -> Outcome<String> {
        // Of a caller-defined dtype there is only zero, which may be too large for a parameter.
        if value.dtype().kind() == Kind::Custom {
            return Ok(format!("{element}{{}}"));
        }
        let (name, bytes) = (self.fresh_name('k'), value.view()?.element_bytes(&[])?);
        self.field(format_args!("{element} {name}"), alignment_of(value.dtype()), bytes);
        Ok(name)
    }

    /// An expression for the element of a view that is `offset` from its first. Unless the view is a constant or
    /// a counter, it can be assigned to.
    pub(crate) fn element(
        &mut self,
        source: Source,
        view: &BufferView,
        access: Access,
        offset: &str,
    ) -> Outcome<String> {
        let element = access.type_of(view);
        Ok(match source {
            Source::Memory(address) => {
                let name = self.fresh_name('x');
                self.pointer(&name, &element, address);
                format!("{name}[{offset}]")
            }
            Source::Constant(value) => self.constant(&value, &element)?,
            Source::Counter => {
                let name = self.fresh_name('n');
                self.integer(&name, view.layout.offset() as i64);
                let number = format!("cast<{}>({name} + {offset})", type_of(view.dtype));
                if access == Access::Raw {
                    format!("bit_cast<{element}>({number})")
                } else {
                    number
                }
            }
        })
    }

    /// Adds a launch of the kernel to a step.
    pub(crate) fn launch(
        &self,
        encoder: &mut Encoder<'_>,
        name: &str,
        blocks: usize,
    ) -> Outcome<()> {
        let mut parameter = self.bytes.clone();
        parameter.resize(parameter.len().next_multiple_of(self.alignment), 0);
        let (count, limit) = (parameter.len(), MOST_PARAMETER_BYTES);
        if count > limit {
            return Err(
                Error::TooLarge { what: "the size of a kernel's strides", count, limit }.into()
            );
        }
        let blocks = narrow("the number of a kernel's blocks", blocks)? as u32;
        let (members, headers) = (self.fields.clone() + &self.functions, self.headers.clone());
        let module = Module {
            template: self.template,
            headers,
            members,
            parameter_bytes: count,
            resident_blocks: self.resident_blocks,
        };
        let (module, pointers) = (encoder.number_of(module), self.pointers.clone());
        let kernel = Kernel { name: name.into(), module, blocks, parameter, pointers };
        encoder.commands.extend((blocks > 0).then_some(Command::Kernel(kernel)));
        Ok(())
    }
}

/// How a kernel sees a view's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Typed,
    /// As bits that are only moved, so that dtypes of one size share a kernel.
    Raw,
}

impl Access {
    pub(crate) fn type_of(self, view: &BufferView) -> String {
        match self {
            Self::Typed => type_of(view.dtype),
            Self::Raw => raw_type_of(view.dtype),
        }
    }
}

/// The magic number and the shift of the prelude's `quotient`, for integers of so many bits.
fn reciprocal(divisor: u64, bits: u32) -> [u64; 2] {
    let (divisor, shift) = (u128::from(divisor), divisor.next_power_of_two().ilog2());
    [((((1 << shift) - divisor) << bits) / divisor + 1) as u64, shift.into()]
}

#[test]
fn a_reciprocal_divides_exactly_up_to_the_largest_index() {
    for bits in [32, 64] {
        let largest = (1_u128 << (bits - 1)) - 1;
        for divisor in [1, 2, 3, 7, 641, 1 << 20, (1 << 20) + 1, largest / 3, largest] {
            let [magic, shift] = reciprocal(divisor as u64, bits).map(u128::from);
            let last_multiple = largest / divisor * divisor;
            for n in [0, divisor - 1, divisor, last_multiple - 1, last_multiple, largest] {
                assert_eq!((((n * magic) >> bits) + n) >> shift, n / divisor, "{n} / {divisor}");
            }
        }
    }
}
