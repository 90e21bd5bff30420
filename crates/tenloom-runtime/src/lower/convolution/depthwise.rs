//! Depthwise convolutions and their gradients. They are no matrix products, so each is one fused loop in which the
//! window is unrolled, and which runs along the image's memory.

use tenloom_ops::{BinaryOp, Op, ReduceOp, Window};
use tenloom_schedule::{BufferView, Builder, Formula, NodeId, Target};

use crate::Result;

/// A window of up to so many elements is unrolled.
const MOST_UNROLLED: usize = 49;

/// Whether a kernel of this shape has one input and one output in each group, and a window that can be unrolled.
pub(super) fn has_few_taps(kernel: &[usize]) -> bool {
    kernel[1..Window::FIRST_AXIS] == [1, 1] && is_few(&kernel[Window::FIRST_AXIS..])
}

fn is_few(window: &[usize]) -> bool {
    window.iter().fold(1_usize, |size, &extent| size.saturating_mul(extent)) <= MOST_UNROLLED
}

pub(super) struct Unrolled {
    formula: Formula,
    inputs: Vec<BufferView>,
    reduced: Vec<usize>,
    outputs: Vec<BufferView>,
}

impl Unrolled {
    /// For the factors of a phase's product. Gives `None` if the product is better, or the loop too large.
    pub(super) fn new(
        target: &dyn Target,
        [image, kernel]: &[BufferView; 2],
        output: &BufferView,
    ) -> Result<Option<Self>> {
        let (shape, inputs, dtype) = (image.shape(), output.rank(), output.dtype);
        let mut formula = Formula::default();
        let read = |formula: &mut Formula| {
            formula.input(image.dtype).and_then(|x| formula.convert(x, dtype))
        };
        let times = |formula: &mut Formula, x: NodeId, y: NodeId| {
            formula.apply(&Op::Binary(BinaryOp::Mul), &[x, y])
        };

        let unrolled = if has_few_taps(&[&shape[1..Window::FIRST_AXIS], &shape[inputs..]].concat())
        {
            let taps = inputs..shape.len();
            let pairs = slices(image, taps.clone())?.into_iter().zip(slices(kernel, taps)?);
            let (inputs, mut sum) = (Vec::from_iter(pairs.flat_map(<[_; 2]>::from)), None);
            for _ in inputs.chunks(2) {
                let (x, y) = (read(&mut formula)?, read(&mut formula)?);
                let product = times(&mut formula, x, y)?;
                let add = |sum| formula.apply(&Op::Binary(BinaryOp::Add), &[sum, product]);
                sum = Some(sum.map_or(Ok(product), add)?);
            }
            sum.map_or(Ok(()), |sum| formula.store(sum))?;
            Self { formula, inputs, reduced: Vec::new(), outputs: vec![output.clone()] }
        } else if [shape[0], shape[2]] == [1, 1] && is_few(&shape[Window::FIRST_AXIS..inputs]) {
            // The gradient of a depthwise kernel: a few long sums, which share one factor.
            let results = Window::FIRST_AXIS..inputs;
            let (shared, outputs) = (read(&mut formula)?, slices(output, results.clone())?);
            for _ in &outputs {
                let x = read(&mut formula)?;
                times(&mut formula, x, shared)
                    .and_then(|it| formula.reduce(ReduceOp::Sum, it, dtype))?;
            }
            let inputs =
                [&slices(kernel, results.clone())?[..1], &slices(image, results)?].concat();
            Self {
                formula,
                reduced: (Window::FIRST_AXIS..inputs[0].rank()).collect(),
                inputs,
                outputs,
            }
        } else {
            return Ok(None);
        };
        let buffers = unrolled.inputs.len() + unrolled.outputs.len();
        Ok(target.fits_one_loop(&unrolled.formula, buffers).then_some(unrolled))
    }

    pub(super) fn add_to(self, builder: &mut Builder<'_>) -> Result<()> {
        let outputs = Vec::from_iter(self.outputs.into_iter().map(Some));
        builder.fused(
            self.formula,
            self.inputs[0].shape(),
            &self.inputs,
            &self.reduced,
            &outputs,
        )?;
        Ok(())
    }
}

/// The view at each index of some axes, in row-major order.
fn slices(view: &BufferView, axes: std::ops::Range<usize>) -> Result<Vec<BufferView>> {
    let first = axes.start;
    axes.into_iter().try_fold(vec![view.clone()], |views, _| {
        let each = views
            .iter()
            .flat_map(|view| (0..view.shape()[first]).map(|i| view.index_axis(first, i)));
        Ok(each.collect::<Result<_, _>>()?)
    })
}
