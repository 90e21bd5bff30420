//! Copies. One that changes the fastest axis goes through tiles in shared memory.

use tenloom_schedule::{BufferView, Walk};

use super::{Access, Body, FusedLoop};
use crate::Outcome;
use crate::encoder::{Encoder, Source};
use crate::module::Header;

/// With a shorter side, most of a tile would be empty.
const SHORTEST_SIDE: usize = 8;
/// A tile of larger elements would not fit in shared memory.
const LARGEST_ELEMENT: usize = 16;

impl Encoder<'_> {
    /// Copies between views of one shape and dtype.
    pub(crate) fn copy(&mut self, from: &BufferView, to: &BufferView) -> Outcome<()> {
        let side = if from.dtype.size() <= 4 { 64 } else { 32 };
        let axes = Walk::new(to.shape(), &[from.strides(), to.strides()], |_| true);
        if let Source::Memory(source) = self.source(from)?
            && from.dtype.size() <= LARGEST_ELEMENT
            && !to.layout.is_empty()
            && let Some([rows, columns, batch]) = axes.of_transposition(4 * side)
            && rows.count().min(columns.count()) >= SHORTEST_SIDE
        {
            let [row_tiles, column_tiles] = [&rows, &columns].map(|it| it.count().div_ceil(side));
            let mut body = Body::new("transpose", &[Header::Transpose]);
            body.declare(format_args!("using Element = {}", Access::Raw.type_of(from)));
            body.declare(format_args!("static constexpr int SIDE = {side}"));
            body.pointer("source", "const Element", source);
            body.pointer("target", "Element", self.address(to)?);
            body.walks(2, &[("rows", &rows), ("columns", &columns), ("batch", &batch)], 0);
            body.counts([("row_tiles", row_tiles), ("column_tiles", column_tiles)]);
            return body.launch(
                self,
                "tiled permutation",
                row_tiles * column_tiles * batch.count(),
            );
        }
        let mut fused = FusedLoop::new(self, "copy", to.shape());
        let element = fused.load_as(from, Access::Raw, None)?;
        fused.store(&element, to)?;
        fused.finish()
    }

    /// As [`Self::copy`], to a view of any dtype.
    pub(crate) fn convert(&mut self, from: &BufferView, to: &BufferView) -> Outcome<()> {
        if from.dtype == to.dtype {
            return self.copy(from, to);
        }
        let mut fused = FusedLoop::new(self, "conversion", to.shape());
        let element = fused.load(from)?;
        let element = fused.define(to.dtype, &element.to_string());
        fused.store(&element, to)?;
        fused.finish()
    }
}
