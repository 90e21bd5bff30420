//! The convolutions of ResNet-18 and ResNet-50, and depthwise ones. ../python/convolutions.py has the same for the peers.

use tenloom::{Array, Channels, ConvOptions, DType, Result};

use crate::losses::Loss;
use crate::{Case, Work};

type Function = fn(&[Array]) -> Result<Array>;

const BATCH: usize = 4;

/// The images' side and channels, then the kernel's outputs, side and stride. With no outputs it is depthwise.
const LAYERS: &[[usize; 5]] = &[
    [224, 3, 64, 7, 2],
    [56, 64, 64, 3, 1],
    [56, 64, 128, 3, 2],
    [56, 64, 128, 1, 2],
    [56, 256, 64, 1, 1],
    [28, 128, 128, 3, 1],
    [14, 256, 256, 3, 1],
    [14, 256, 1024, 1, 1],
    [7, 512, 512, 3, 1],
    [56, 128, 0, 3, 1],
];

/// The stride is how many times the images are wider than the third operand, which has the result's shape.
fn layer(x: &[Array], channels: Channels) -> Result<Array> {
    let [images, kernel, result] = [x[0].shape()?, x[1].shape()?, x[2].shape()?];
    let (side, groups) = match channels {
        Channels::First => (kernel[2], images[1] / kernel[1]),
        Channels::Last => (kernel[0], images[3] / kernel[2]),
    };
    let options = ConvOptions::default().stride(images[2] / result[2]).padding(side / 2);
    x[0].conv(&x[1], options.groups(groups).channels(channels))
}

pub(crate) fn function(name: &str) -> Option<Function> {
    match name {
        "conv-nchw" => Some(|x| layer(x, Channels::First)),
        "conv-nhwc" => Some(|x| layer(x, Channels::Last)),
        _ => None,
    }
}

/// Each case brings its own shapes.
pub(crate) const CONVOLUTION_LOSSES: &[Loss] = &[
    Loss {
        name: "conv-nchw-loss",
        dtype: DType::F32,
        shapes: Vec::new,
        parameters: 2,
        function: |x| (layer(x, Channels::First)? * &x[2]).sum(..),
    },
    Loss {
        name: "conv-nhwc-loss",
        dtype: DType::F32,
        shapes: Vec::new,
        parameters: 2,
        function: |x| (layer(x, Channels::Last)? * &x[2]).sum(..),
    },
];

pub(crate) fn cases() -> Vec<Case> {
    let of_layer = |&[side, channels, outputs, taps, stride]: &[usize; 5]| {
        let (inputs, outputs) = if outputs == 0 { (1, channels) } else { (channels, outputs) };
        let (name, small) = (format!("{side}-{inputs}-{outputs}-k{taps}s{stride}"), side / stride);
        let first = [
            [BATCH, channels, side, side],
            [outputs, inputs, taps, taps],
            [BATCH, outputs, small, small],
        ];
        let last = [
            [BATCH, side, side, channels],
            [taps, taps, inputs, outputs],
            [BATCH, small, small, outputs],
        ];
        [("nchw", first), ("nhwc", last)].into_iter().flat_map(move |(layout, shapes)| {
            let case = |suffix: &str, work| Case {
                dtype: Some(DType::F32),
                ..Case::new(&format!("{layout}-{name}{suffix}"), work, shapes.map(Vec::from).into())
            };
            [
                case("", Work::Function(format!("conv-{layout}"))),
                case("-grad", Work::Gradient(format!("conv-{layout}-loss"))),
            ]
        })
    };
    LAYERS.iter().flat_map(of_layer).collect()
}
