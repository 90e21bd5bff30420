//! Recognising what a region computes.

use std::collections::HashMap;

use tenloom_ops::BinaryOp;

use super::elementwise::binary;
use crate::syntax::{Name, Region};

/// How a region for pairs makes one of its results from that result's own two parameters.
#[derive(Clone, Copy)]
pub(super) enum Combiner {
    Op(BinaryOp),
    Second,
}

/// The region takes all first parameters, and then all second ones.
pub(super) fn combiner(region: &Region<'_>, result: usize) -> Option<Combiner> {
    use BinaryOp::{Add, And, Maximum, Minimum, Mul, Or};
    let returned = region.split().ok()?.1;
    let (name, pair) = (*returned.get(result)?, [result, returned.len() + result].map(Some));
    if region.parameter(name) == pair[1] {
        return Some(Combiner::Second);
    }
    let definition = region.definition(name)?;
    let op = binary(definition.name)?;
    let [x, y] = <[_; 2]>::try_from(&definition.operands[..]).ok()?.map(|x| region.parameter(x));
    let commutes = matches!(op, Add | Mul | Maximum | Minimum | And | Or);
    ([x, y] == pair || commutes && [y, x] == pair).then_some(Combiner::Op(op))
}

/// Each value of a region as a formula, such as `or(GT(a,b),NE(a,a))`, unless that would be long.
/// Equal formulas have equal values. `spell` gives each parameter's.
pub(super) fn formulas<'t>(
    region: &Region<'t>,
    spell: impl Fn(usize) -> String,
) -> HashMap<Name<'t>, String> {
    const LONGEST: usize = 1000;
    let names = region.parameters.iter().map(|parameter| parameter.name);
    let mut known: HashMap<_, _> = names.zip((0..).map(spell)).collect();
    for op in &region.operations {
        let head = match (op.name.trim_start_matches("stablehlo."), op.splat()) {
            (_, Some(value)) => Some(format!("{:?}{value:?}", op.result_types)),
            ("compare", _) => op.word("comparison_direction").ok().map(|direction| {
                let is_total = op.word("compare_type").ok() == Some("TOTALORDER");
                format!("{direction}{}", if is_total { "!" } else { "" })
            }),
            (name @ ("convert" | "bitcast_convert"), _) => {
                Some(format!("{name}{:?}", op.result_types))
            }
            (name, _) => (op.attributes.is_empty() && op.regions.is_empty()).then(|| name.into()),
        };
        // A value from outside the region stands for itself.
        let outer =
            |name: Name<'t>| region.definition(name).is_none().then(|| format!("%{name:?}"));
        let operand = |name: &Name<'t>| known.get(name).cloned().or_else(|| outer(*name));
        let operands: Option<Vec<_>> = op.operands.iter().map(operand).collect();
        if let (Some(head), Some(operands), [result]) = (head, operands, &op.results[..]) {
            let formula = format!("{head}({})", operands.join(","));
            known.extend((formula.len() <= LONGEST).then_some((*result, formula)));
        }
    }
    known
}
