//! Copies and products of many blocks. A thread looks its element up in a [`BlockTable`], which is among the parameters.

use tenloom_ops::grouped::{CopyGroup, ProductGroup};
use tenloom_ops::{BinaryOp, Op, UnaryOp};
use tenloom_schedule::{BlockTable, Step, Walk};
use tenloom_tensor::Scalar;

use super::fused::WORK_PER_VALUE;
use crate::encoder::Encoder;
use crate::operand::Operand;
use crate::shader::{PARAMETER_BYTES, Shader, THREADS, Type, functions};
use crate::{Outcome, unsupported};

/// The entries of a table. The other parameters, and the axes of a batch, take the rest.
const CAPACITY: usize = PARAMETER_BYTES / 16 - 64;
/// Finding an element's block and positions costs as much as so many loads.
const LOOKUP: usize = 16;

pub(crate) fn grouped_copy(
    encoder: &mut Encoder<'_>,
    group: &CopyGroup,
    [x, y]: [&Operand; 2],
) -> Outcome<()> {
    if !group.gaps().is_empty() {
        super::copy(encoder, &Operand::zeros(y.dtype, y.shape())?, y)?;
    }
    BlockTable::of_copies(group, CAPACITY)
        .iter()
        .try_for_each(|table| dispatch(encoder, table, x, None, y))
}

pub(crate) fn grouped_product(
    encoder: &mut Encoder<'_>,
    group: &ProductGroup,
    step: &Step,
    [a, b, y]: [&Operand; 3],
) -> Outcome<()> {
    let (tables, large) = BlockTable::of_products(group, CAPACITY);
    tables.iter().try_for_each(|table| dispatch(encoder, table, a, Some(b), y))?;
    let views = [&step.inputs[0], &step.inputs[1], &step.outputs[0]];
    large.iter().try_for_each(|product| encoder.step(&product.step(views, &[])?))
}

/// Without a right operand, it copies the left one.
fn dispatch(
    encoder: &mut Encoder<'_>,
    table: &BlockTable,
    left: &Operand,
    right: Option<&Operand>,
    result: &Operand,
) -> Outcome<()> {
    let (mut shader, dtype, last) = (Shader::default(), result.dtype, result.rank() - 1);
    let (operands, element) = ([left, right.unwrap_or(left), result], Type::of(dtype));
    let batch = Walk::new(result.shape(), &operands.map(Operand::strides), |axis| axis < last);
    let threads = batch.count().saturating_mul(table.element_count);
    let [all, count, blocks, width] =
        shader.counts([threads, table.element_count, table.block_count(), table.width])?;
    let firsts = operands.map(|operand| shader.position(operand)).join(", ");
    let steps = operands.map(|operand| shader.word(operand.strides()[last] as u32)).join(", ");
    let to_item = shader.advance(&batch, &format!("index / {count}"), &["at.x", "at.y", "at.z"])?;
    let entries = shader.table(&table.entries)?;
    let apply = |op: Op, x: &[String]| {
        functions::expression(&op, dtype, x).map(|it| it.1).ok_or_else(|| unsupported(&op))
    };
    let factor = shader.load(left.source, dtype, element, "at.x");
    let compute = match right {
        None => {
            let negated = apply(Op::Unary(UnaryOp::Neg), &["value".into()])?;
            format!("var value = {factor}; if sum.w != 0u {{ value = {negated}; }}")
        }
        Some(right) => {
            let term = apply(
                Op::Binary(BinaryOp::Mul),
                &[factor, shader.load(right.source, dtype, element, "at.y")],
            )?;
            let added = apply(Op::Binary(BinaryOp::Add), &["value".into(), term])?;
            let zero = shader.constant(dtype, Scalar::Int(0), element);
            format!(
                "var value = {zero}; for (var k = 0u; k < sum.x; k++) {{ value = {added}; at += sum.yzw * steps; }}"
            )
        }
    };
    let output = shader.output(result.source, element);
    let main = format!(
        "let index = group * {THREADS}u + thread;
        if index >= {all} {{ return; }}
        var at = vec3({firsts});
        let steps = vec3({steps});
        {to_item}
        var within = index % {count};
        var block = {entries};
        for (var candidates = {blocks}; candidates > 1u; candidates -= candidates / 2u) {{
            let middle = block + candidates / 2u * {width};
            if p[middle].x <= within {{ block = middle; }}
        }}
        within -= p[block].x;
        at += p[block].yzw * steps;
        for (var axis = block + 2u; axis < block + {width}; axis++) {{
            at += within % p[axis].x * p[axis].yzw * steps;
            within /= p[axis].x;
        }}
        let sum = p[block + 1u];
        {compute}
        {output}[at.z] = value;"
    );
    let work = THREADS * WORK_PER_VALUE * (LOOKUP + table.terms);
    let name = if right.is_some() { "grouped product" } else { "grouped copy" };
    encoder.push(name, shader.finish(threads.div_ceil(THREADS), work, &main)?)
}
