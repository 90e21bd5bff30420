//! Copies and products of many blocks. A thread looks its element up in a [`BlockTable`], which is in the parameter.

use tenloom_ops::grouped::{CopyGroup, ProductGroup};
use tenloom_schedule::{BlockTable, BufferView, Walk};
use tenloom_tensor::Scalar;

use super::{Access, Body, type_of};
use crate::Outcome;
use crate::driver::THREADS;
use crate::encoder::Encoder;
use crate::module::Header;

/// The entries of a table, which take half of what a parameter may.
const CAPACITY: usize = 512;

impl Encoder<'_> {
    pub(crate) fn grouped_copy(
        &mut self,
        group: &CopyGroup,
        x: &BufferView,
        y: &BufferView,
    ) -> Outcome<()> {
        if !group.gaps().is_empty() {
            let zeros = self.constant(y.dtype, Scalar::Int(0))?.repeat_to(y.shape())?;
            self.copy(&zeros, y)?;
        }
        BlockTable::of_copies(group, CAPACITY)
            .iter()
            .try_for_each(|table| self.blocks(table, x, None, y))
    }

    pub(crate) fn grouped_product(
        &mut self,
        group: &ProductGroup,
        views @ [a, b, y]: [&BufferView; 3],
    ) -> Outcome<()> {
        let (tables, large) = BlockTable::of_products(group, CAPACITY);
        tables.iter().try_for_each(|table| self.blocks(table, a, Some(b), y))?;
        large.iter().try_for_each(|product| self.step(&product.step(views, &[])?))
    }

    /// Without a right operand, it copies the left one.
    fn blocks(
        &mut self,
        table: &BlockTable,
        left: &BufferView,
        right: Option<&BufferView>,
        result: &BufferView,
    ) -> Outcome<()> {
        let (views, last) = ([left, right.unwrap_or(left), result], result.rank() - 1);
        let batch = Walk::new(result.shape(), &views.map(BufferView::strides), |axis| axis < last);
        let mut body = Body::new("grouped", &[Header::Grouped]);
        body.walks(3, &[("batch", &batch)], 0);
        body.integer("elements", table.element_count as i64);
        body.integer("blocks", table.block_count() as i64);
        body.integer("width", table.width as i64);
        body.table("table", &table.entries, CAPACITY);
        let mut element = |number: usize, position: &str| {
            let view = views[number];
            let step = body.integer(&format!("step{number}"), view.strides()[last] as i64);
            body.element(
                self.source(view)?,
                view,
                Access::Typed,
                &format!("first[{number}] + {position} * {step}"),
            )
        };
        let (mut term, target) = (element(0, "a")?, element(2, "at")?);
        if right.is_some() {
            term = format!("op::mul({term}, {})", element(1, "b")?);
        }
        let own = type_of(result.dtype);
        body.function(
            format_args!("{own} term(const Index* first, i64 a, [[maybe_unused]] i64 b)"),
            &format!("return {term};"),
        );
        body.function(
            format_args!("void store(const Index* first, i64 at, {own} value)"),
            &format!("{target} = value;"),
        );
        let name = if right.is_some() { "grouped product" } else { "grouped copy" };
        body.launch(self, name, (batch.count() * table.element_count).div_ceil(THREADS))
    }
}
