//! Views of views, each of which is then read and written.

use arbitrary::Unstructured;
use tenloom::Tensor;
use tenloom::tensor::Slice;

use crate::Outcome;
use crate::draw::{Draw, MOST_ELEMENTS};

pub(crate) fn views(input: &[u8]) -> Outcome {
    let draw = &mut Draw(Unstructured::new(input));
    let (dtype, shape) = (draw.dtype(), draw.shape());
    let layout = draw.layout(&shape)?;
    let mut tensor = draw.tensor(dtype, &layout)?;
    for _ in 0..draw.below(6) {
        tensor = rearranged(draw, tensor)?;
        drop(tensor.to_string());
        if tensor.layout().len() <= MOST_ELEMENTS {
            let mut copy = Tensor::zeros(tensor.dtype(), tensor.shape())?;
            copy.view_mut()?.copy_from(&tensor.view()?)?;
            if let Ok(mut view) = tensor.view_mut() {
                view.copy_from(&copy.view()?)?;
            }
            assert_eq!(copy.to_string(), tensor.to_string());
        }
    }
    Ok(())
}

fn rearranged(draw: &mut Draw, x: Tensor) -> Outcome<Tensor> {
    let slice = |draw: &mut Draw| {
        let [start, stop] = [(); 2].map(|()| draw.one_in(2).then(|| draw.signed()));
        Slice { start, stop, step: draw.signed() }
    };
    let shape = draw.shape();
    Ok(match draw.below(11) {
        0 => x.slice(&draw.list(4, slice)),
        1 => x.slice_axis(draw.axis(), slice(draw)),
        2 => x.index_axis(draw.axis(), draw.size()),
        3 => x.permute(&draw.list(5, Draw::axis)),
        4 => x.reshape(&shape),
        5 => x.broadcast(&shape),
        6 => x.diagonal(draw.signed(), [draw.axis(), draw.axis()]),
        7 => x.imag(),
        8 => x.with_layout(draw.layout(&shape)?),
        9 => x.with_layout_as(draw.dtype(), draw.layout(&shape)?),
        _ => x.reinterpret(draw.size(), draw.dtype(), draw.layout(&shape)?),
    }?)
}
