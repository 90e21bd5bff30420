//! One round of a stable merge sort. Each element finds its own place, by a search in the run beside its own.

use tenloom_ops::Direction;
use tenloom_tensor::DType;

use super::fused::WORK_PER_VALUE;
use crate::Outcome;
use crate::encoder::Encoder;
use crate::operand::Operand;
use crate::shader::{Shader, THREADS, Type};

/// Joins pairs of sorted runs of this width along the last axis. Each side is the keys and a `u32` that moves with
/// each, in row-major buffers of their own. NaN is the largest key.
pub(crate) fn merge(
    encoder: &mut Encoder<'_>,
    from: &[Operand; 2],
    to: &[Operand; 2],
    width: usize,
    direction: Direction,
) -> Outcome<()> {
    let (mut shader, keys) = (Shader::default(), &from[0]);
    let (own, tag) = (Type::of(keys.dtype), Type::of(DType::U32));
    let [key, other] =
        ["at", "row + middle"].map(|at| shader.load(keys.source, keys.dtype, own, at));
    let payload = shader.load(from[1].source, DType::U32, tag, "at");
    let sorted_keys = shader.output(to[0].source, own);
    let payloads = shader.output(to[1].source, tag);
    let row_length = keys.shape()[keys.rank() - 1];
    let [count, length, width] = shader.counts([keys.layout.len(), row_length, width])?;
    let ascends = shader.flag(direction == Direction::Ascending);
    let main = format!(
        "let at = group * {THREADS}u + thread;
        if at >= {count} {{ return; }}
        let column = at % {length};
        let row = at - column;
        let run = column / {width};
        let is_first = run % 2u == 0u;
        let key = {key};
        let start = min((run ^ 1u) * {width}, {length});
        var low = start;
        var high = min(start + {width}, {length});
        while low < high {{
            let middle = (low + high) / 2u;
            let other = {other};
            let x = select(key, other, is_first == {ascends});
            let y = select(other, key, is_first == {ascends});
            // Of equal keys, those of the first run go first.
            if (less_{own}(x, y) | (is_nan_{own}(y) & !is_nan_{own}(x))) == is_first {{
                low = middle + 1u;
            }} else {{
                high = middle;
            }}
        }}
        let place = at - select({width}, 0u, is_first) + low - start;
        {sorted_keys}[place] = key;
        {payloads}[place] = {payload};"
    );
    let work = THREADS * WORK_PER_VALUE * (4 + row_length.ilog2() as usize);
    encoder.push("merge", shader.finish(keys.layout.len().div_ceil(THREADS), work, &main)?)
}
