//! Convolutions, with their groups merged into the channels.

use tenloom_ops::{DimExpr, Term, ValueType, Window};

use super::native::array;
use super::{Printer, Terms, joined};

impl Printer {
    /// Nothing is empty.
    pub(super) fn convolution<'p>(
        &'p self,
        windows: &[Window],
        [image, kernel]: [Term<'p>; 2],
        result: &ValueType,
    ) -> Terms<'p> {
        let (extents, taps) = (image.shape(), kernel.shape());
        let padding = |(axis, window): (usize, &Window)| {
            let last = (&window.count - 1) * window.stride + (&taps[axis] - 1) * window.dilation;
            let after = last - &window.padding - (&extents[axis] - 1) * window.image_dilation;
            format!("[{}, {after}]", window.padding)
        };
        let spatial: String = (0..windows.len()).map(|axis| format!(", {axis}")).collect();
        let mut properties = vec![
            format!(
                "dimension_numbers = #stablehlo.conv<[b, f{spatial}]x[o, i{spatial}]->[b, f{spatial}]>"
            ),
            format!("batch_group_count = 1 : i64, feature_group_count = {} : i64", taps[0]),
            array("window_strides", windows.iter().map(|window| window.stride)),
            array("lhs_dilation", windows.iter().map(|window| window.image_dilation)),
            array("rhs_dilation", windows.iter().map(|window| window.dilation)),
        ];
        if !windows.is_empty() {
            let pairs = joined((3..).zip(windows).map(padding));
            properties
                .push(format!("padding = dense<[{pairs}]> : tensor<{}x2xi64>", windows.len()));
        }
        let mut merged: Vec<DimExpr> = result.shape().into();
        merged.splice(1..3, [&taps[0] * &taps[1]]);
        let (operands, of) =
            ([image.merged(1), kernel.merged(0)], ValueType::new(result.dtype(), merged));
        let middle = format!("<{{{}}}>", joined(properties));
        Ok(vec![
            self.operation("stablehlo.convolution", &operands, &middle, &[of])?[0]
                .reshape(result.shape()),
        ])
    }
}
