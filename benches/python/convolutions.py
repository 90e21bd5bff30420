"""The functions of ../src/convolutions.rs. The third operand has the result's shape, which tells the stride."""

from types import ModuleType

from families import Array, is_torch

PARAMETERS = {"conv_nchw_loss": 2, "conv_nhwc_loss": 2}


def conv_nchw(xp: ModuleType, x: Array, w: Array, like: Array) -> Array:
    stride, padding, groups = x.shape[2] // like.shape[2], w.shape[2] // 2, x.shape[1] // w.shape[1]
    if is_torch(xp):
        return xp.nn.functional.conv2d(x, w, None, stride, padding, 1, groups)
    from jax import lax

    return lax.conv_general_dilated(x, w, [stride] * 2, [(padding, padding)] * 2, feature_group_count=groups)


def conv_nhwc(xp: ModuleType, x: Array, w: Array, like: Array) -> Array:
    if is_torch(xp):
        return conv_nchw(xp, x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), like).permute(0, 2, 3, 1)
    from jax import lax

    stride, padding, groups = x.shape[2] // like.shape[2], w.shape[0] // 2, x.shape[3] // w.shape[2]
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, w, [stride] * 2, [(padding, padding)] * 2, None, None, layout, groups)


def conv_nchw_loss(xp: ModuleType, x: Array, w: Array, weights: Array) -> Array:
    return (conv_nchw(xp, x, w, weights) * weights).sum()


def conv_nhwc_loss(xp: ModuleType, x: Array, w: Array, weights: Array) -> Array:
    return (conv_nhwc(xp, x, w, weights) * weights).sum()
