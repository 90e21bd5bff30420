//! Copies. One that changes the fastest axis goes through tiles that a workgroup shares, so that it both reads and
//! writes whole lines.

use tenloom_schedule::Walk;

use super::FusedLoop;
use super::fused::WORK_PER_VALUE;
use crate::Outcome;
use crate::encoder::Encoder;
use crate::operand::{Operand, OperandSource};
use crate::shader::{Shader, THREADS, Type, word_count};

/// With a shorter side, most of a tile would be empty.
const SHORTEST_SIDE: usize = 8;

/// Copies between operands of one shape and dtype.
pub(crate) fn copy(encoder: &mut Encoder<'_>, from: &Operand, to: &Operand) -> Outcome<()> {
    let words = word_count(from.dtype);
    let is_stored = matches!(from.source, OperandSource::Buffer(_));
    // A tile must fit the 16 KiB that every adapter has.
    let side = if words <= 2 { 32 } else { 16 };
    let axes = Walk::new(to.shape(), &[from.strides(), to.strides()], |_| true);
    let can_be_tiled = is_stored && words <= 4 && !to.layout.is_empty();
    if can_be_tiled
        && let Some(walks) = axes.of_transposition(4 * side)
        && walks[0].count().min(walks[1].count()) >= SHORTEST_SIDE
    {
        return transpose(encoder, [from, to], walks, side);
    }
    let mut fused = FusedLoop::new("copy", to.shape());
    let element = fused.load_raw(from, None);
    fused.store(element, to);
    fused.finish(encoder)
}

fn transpose(
    encoder: &mut Encoder<'_>,
    [from, to]: [&Operand; 2],
    [rows, columns, rest]: [Walk; 3],
    side: usize,
) -> Outcome<()> {
    let (mut shader, element) = (Shader::default(), Type::raw(from.dtype));
    let tiles = [rows.count(), columns.count()].map(|extent| extent.div_ceil(side));
    // The odd width spreads a column over the banks.
    shader.share("tile", element, side * (side + 1));
    shader.share("rows", "vec2<u32>", side);
    shader.share("columns", "vec2<u32>", side);
    let [source, target] = [from, to].map(|operand| shader.position(operand));
    let [row_count, column_count] = shader.counts([rows.count(), columns.count()])?;
    let [row_tiles, column_tiles] = shader.counts(tiles)?;
    let mut advance = |walk, steps| shader.advance(walk, steps, &["at.x", "at.y"]);
    let to_matrix = advance(&rest, "matrix")?;
    let to_row = advance(&rows, "first.x + thread")?;
    let to_column = advance(&columns, "first.y + thread")?;
    let element_read = shader.load(from.source, from.dtype, element, "rows[x].x + columns[y].x");
    let output = shader.output(to.source, element);
    let step = THREADS / side;
    let main = format!(
        "let first = vec2(group % {row_tiles}, group / {row_tiles} % {column_tiles}) * {side}u;
        let matrix = group / {row_tiles} / {column_tiles};
        let left = vec2({row_count}, {column_count}) - first;
        if thread < {side}u {{
            var at = vec2({source}, {target});
            {to_matrix} {to_row}
            rows[thread] = at;
            at = vec2(0u);
            {to_column}
            columns[thread] = at;
        }}
        workgroupBarrier();
        let x = thread % {side}u;
        for (var y = thread / {side}u; y < {side}u; y += {step}u) {{
            if x < left.x && y < left.y {{ tile[y * ({side}u + 1u) + x] = {element_read}; }}
        }}
        workgroupBarrier();
        for (var y = thread / {side}u; y < {side}u; y += {step}u) {{
            if y < left.x && x < left.y {{ {output}[rows[y].y + columns[x].y] = tile[x * ({side}u + 1u) + y]; }}
        }}"
    );
    let (workgroups, work) = (tiles[0] * tiles[1] * rest.count(), 2 * side * side * WORK_PER_VALUE);
    encoder.push("tiled permutation", shader.finish(workgroups, work, &main)?)
}
