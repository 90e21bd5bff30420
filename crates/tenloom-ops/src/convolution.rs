//! Where the windows of a convolution lie.

use crate::DimExpr;

/// How a kernel slides along one spatial axis of an [`Op::Convolution`](crate::Op::Convolution).
///
/// Element `i` of the image stands at position `i * image_dilation`, and every other position holds zero. For element `o` of
/// the result, element `k` of the kernel meets position `o * stride + k * dilation - padding`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The extent of the result.
    pub count: DimExpr,
    /// How far before the image the first window starts. It may be negative.
    pub padding: DimExpr,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between the kernel's elements.
    pub dilation: usize,
    /// The distance between the image's elements.
    pub image_dilation: usize,
}

impl Window {
    /// The axis of the first window. Images, kernels and results have three axes before their spatial ones.
    pub const FIRST_AXIS: usize = 3;

    /// The windows that take a result's cotangent and the reversed kernel to the image's cotangent.
    pub fn transposed_in_image(&self, image: &DimExpr, kernel: &DimExpr) -> Self {
        Self {
            count: image.clone(),
            padding: (kernel - 1) * self.dilation - &self.padding,
            stride: self.image_dilation,
            dilation: self.dilation,
            image_dilation: self.stride,
        }
    }

    /// The windows that take the image, with a result's cotangent as the kernel, to the kernel's cotangent.
    pub fn transposed_in_kernel(&self, kernel: &DimExpr) -> Self {
        Self { count: kernel.clone(), stride: self.dilation, dilation: self.stride, ..self.clone() }
    }
}
