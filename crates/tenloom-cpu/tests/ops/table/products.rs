//! The rows of the contractions.

use std::sync::Arc;

use tenloom_einsum::Subscripts;
use tenloom_ops::{DotAxes, EinsumDerivative, Op, Window};

use super::{Case, case, chosen};
use crate::draw::{Draw, Values};

pub(super) fn dot_general(d: &mut Draw) -> Case {
    let [batch, summed, rows, columns] = [2, 3, 3, 3].map(|most| d.below(most));
    let (paired, own) = (d.extents(batch + summed), [d.extents(rows), d.extents(columns)]);
    let mut shape = paired[..batch].to_vec();
    let [(left, in_left), (right, in_right)] = own.map(|own| {
        let (extents, order) = ([&paired[..], &own].concat(), d.order(paired.len() + own.len()));
        shape.extend(order.iter().filter(|&&role| role >= paired.len()).map(|&role| extents[role]));
        (d.tensor(&chosen(&extents, &order), Values::Summable), order)
    });
    let pair =
        |role| [&in_left, &in_right].map(|order| order.iter().position(|&r| r == role).unwrap());
    let axes = DotAxes {
        batch: (0..batch).map(pair).collect(),
        contracted: (batch..paired.len()).map(pair).collect(),
    };
    Case { ulps: 1.0, ..case(Op::DotGeneral { axes: Arc::new(axes) }, [left, right], &shape) }
}

/// Windows may lie partly or wholly outside the image.
pub(super) fn convolution(d: &mut Draw) -> Case {
    let is_large = d.most_elements > 1;
    let [batch, groups, inputs, outputs] = match is_large {
        true => [2, d.pick(&[1, 3]), d.pick(&[1, 9]), d.pick(&[1, 17])],
        false => [(); 4].map(|()| d.pick(&[0, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3])),
    };
    let (mut image, mut kernel) = (vec![batch, groups, inputs], vec![groups, outputs, inputs]);
    let (mut shape, mut windows) = (vec![batch, groups, outputs], Vec::new());
    for _ in 0..if is_large { 2 } else { d.pick(&[0, 1, 1, 1, 2, 2, 2, 3]) } {
        let [length, count] = [(); 2].map(|()| if is_large { 7 + d.below(6) } else { d.extent() });
        let [stride, dilation, image_dilation] = [(); 3].map(|()| d.pick(&[1, 1, 2, 3, 4]));
        let padding = d.between(-2, 4).into();
        windows.push(Window { count: count.into(), padding, stride, dilation, image_dilation });
        image.push(length);
        kernel.push(d.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 3]));
        shape.push(count);
    }
    let operands = [image, kernel].map(|shape| d.tensor(&shape, Values::Summable));
    Case { ulps: 1.0, ..case(Op::Convolution { windows }, operands, &shape) }
}

/// Labels may repeat within an operand and in the output, or be an operand's alone.
pub(super) fn einsum(d: &mut Draw) -> Case {
    let mut sizes = d.extents(5);
    sizes[0] = d.pick(&[2, 3, 9]);
    let terms: Vec<Vec<_>> =
        (0..=d.below(4)).map(|_| (0..d.below(4)).map(|_| d.below(sizes.len())).collect()).collect();
    let used = terms.concat();
    let output: Vec<_> = (0..d.below(4).min(used.len())).map(|_| d.pick(&used)).collect();
    let labels = |term: &Vec<usize>| term.iter().map(|&label| label as i64).collect::<Vec<_>>();
    let ranks: Vec<_> = terms.iter().map(Vec::len).collect();
    let equation =
        Subscripts::from_labels(terms.iter().map(labels), labels(&output)).resolve(&ranks).unwrap();
    let operands: Vec<_> =
        terms.iter().map(|term| d.tensor(&chosen(&sizes, term), Values::Summable)).collect();
    Case {
        ulps: 1.0,
        ..case(Op::Einsum { equation: Arc::new(equation) }, operands, &chosen(&sizes, &output))
    }
}

/// An einsum's row with up to two directions, and any slots in each of them and among the wanted.
pub(super) fn einsum_derivative(d: &mut Draw) -> Case {
    let mut case = einsum(d);
    let Op::Einsum { equation } = case.op else { unreachable!("that row has an einsum") };
    let shapes =
        Vec::from_iter(case.operands.iter().map(|x| x.shape().to_vec()).chain(case.shapes));
    let (count, mut slots) = (1 + d.below(3), Vec::new());
    for _ in 0..count {
        let sure = d.below(shapes.len());
        slots.push(Vec::from_iter(
            (0..shapes.len()).filter(|&slot| slot == sure || d.below(2) == 0),
        ));
    }
    let wanted = slots.remove(0);
    case.operands
        .extend(slots.concat().into_iter().map(|slot| d.tensor(&shapes[slot], Values::Summable)));
    let shapes = wanted.iter().map(|&slot| shapes[slot].clone()).collect();
    Case {
        op: Op::EinsumDerivative {
            derivative: Arc::new(EinsumDerivative { equation, directions: slots, wanted }),
        },
        shapes,
        ..case
    }
}
