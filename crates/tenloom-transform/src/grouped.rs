//! The derivatives of the ops on groups of blocks.

use std::sync::Arc;

use tenloom_ops::grouped::{GroupedOp, MatrixGroup, ProductGroup};
use tenloom_ops::{Dual, Op, RuleError, Term};

use crate::linalg;

/// The cotangent of one operand of a grouped product, from the `other` and the result's cotangent.
pub(crate) fn product_cotangent<'a>(
    group: &ProductGroup,
    operand: usize,
    other: Term<'a>,
    cotangent: Term<'a>,
) -> Term<'a> {
    let (group, place) = group.transposed_in(operand);
    let mut operands = [other; 2];
    operands[place] = cotangent;
    Term::of(other.emitter(), Op::GroupedProduct { group: Arc::new(group) }, &operands)
}

/// The tangents of the results `y`, by the rule for one matrix.
pub(crate) fn matrix_tangents<'a>(
    op: GroupedOp,
    group: &MatrixGroup,
    x: Dual<'a>,
    y: &[Term<'a>],
) -> Result<Vec<Option<Term<'a>>>, RuleError> {
    let singles = Vec::from_iter(group.shapes().iter().map(|&shape| op.of_matrix(shape)));
    let [matrices, changes] = [x.value, x.tangent_or_zero()].map(|it| it.blocks(group.shapes()));
    let results = y.iter().enumerate().map(|(i, y)| y.blocks(singles.iter().map(|it| &it.1[i])));
    let (results, mut tangents) = (Vec::from_iter(results), vec![Vec::new(); y.len()]);
    for (number, (single, _)) in singles.iter().enumerate() {
        let matrix = Dual { value: matrices[number], tangent: Some(changes[number]) };
        let own = Vec::from_iter(results.iter().map(|blocks| blocks[number]));
        for (all, tangent) in tangents.iter_mut().zip(linalg::tangents(single, &[matrix], &own)?) {
            all.push(tangent.ok_or(RuleError::Missing)?);
        }
    }
    Ok(y.iter().zip(tangents).map(|(y, blocks)| Some(y.joining(blocks))).collect())
}
