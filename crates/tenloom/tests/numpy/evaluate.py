"""Evaluates each line of rows.txt. Saves the operands, and the results of the rows that have one."""

import math  # noqa: F401 (the rows that are evaluated use it)
import warnings

import numpy as np

assert int(np.__version__.split(".")[0]) >= 2, "the tests need NumPy 2's promotion"
warnings.simplefilter("ignore")
random = np.random.default_rng(1)
inf, nan = np.inf, np.nan


def grid(parts):
    return np.array([complex(re, im) for re in parts for im in parts])


operands = {
    "scalar": np.array(1.5),
    "images": np.arange(576.0).reshape(2, 4, 8, 9) ** 2 % 17 - 8,
    "kernel": np.arange(144.0).reshape(6, 4, 3, 2) ** 2 % 7 - 3,
    "signal": np.arange(90.0).reshape(1, 2, 45) ** 2 % 23,
    "vector": random.normal(size=4),
    "row": random.normal(size=(1, 4)),
    "column": random.normal(size=(3, 1)),
    "matrix": random.normal(size=(3, 4)),
    "square": np.asfortranarray(random.normal(size=(4, 4))),
    "cube": random.normal(size=(2, 3, 4)),
    "batch": random.normal(size=(5, 1, 4, 2)),
    "empty": np.zeros((0, 4)),
    "waves": random.normal(size=(3, 4)) + 1j * random.normal(size=(3, 4)),
    "ties": random.integers(0, 3, size=(3, 8)),
    "others": random.integers(0, 2, size=(3, 8)),
    "picks": np.array([[2, -1], [0, 0], [1, -3]]),
    "far": np.array([1, 4], np.uint8),
    "two": np.array(2),
    "logits": np.array([[1000, 999, -inf], [-inf, -inf, -inf], [-2000, -2001, -1999]]),
    "reals": np.array(
        [
            0.0,
            -0.0,
            1e-30,
            -1e-9,
            0.3,
            -0.5,
            0.999999,
            1,
            -1,
            1.000001,
            1.5,
            -2.5,
            30,
            -700,
            710,
            1e12,
            -1e200,
            inf,
            -inf,
            nan,
        ]
    ),
    "cuts": grid([0.0, -0.0, 1e-9, 0.5, -0.75, 2, -3]),
    "specials": grid([0.0, -0.0, 1, -2, inf, -inf, nan]),
    "infinities": grid([0.0, -0.0, 1, -2, inf, -inf]),
    "extremes": grid([1e-310, 1e-200, -1e200, 1.7e308]),
}
for code in "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split():
    for name, values in ("left", [0, 1, 2, -3, 7, -8, 5, 0]), ("right", [3, 0, 1, 2, -2, -3, 5, 0]):
        values = np.array(values)
        if code[0] in "fc":
            values = values * 0.75
        if code[0] == "c":
            values = values + 0.25j * np.roll(values, 3)
        operands[f"{name}_{code}"] = values.astype(code)


def added(x, indices, values):
    x = x.copy()
    np.add.at(x, indices, values)
    return x


def assigned(x, indices, values):
    x = x.copy()
    x[indices] = values
    return x


def put_along(x, indices, values, axis):
    x = x.copy()
    np.put_along_axis(x, indices, values, axis)
    return x


def windows(x, size, stride, padding, dilation=(1, 1), filler=0):
    """Of NCHW images, as [n, c, h, w, i, j]."""
    x = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=filler)
    reach = [(n - 1) * step + 1 for n, step in zip(size, dilation)]
    every = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))
    return every[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def conv(x, w, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1), groups=1):
    parts = np.split(windows(x, w.shape[2:], stride, padding, dilation), groups, 1)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in zip(parts, np.split(w, groups))], 1)


def conv_transpose(y, w, shape, *options):
    """The transposed matrix of `conv` on images of this shape."""
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.einsum("uchw,nchw->nu", conv(units, w, *options), y).reshape(-1, *shape)


results = {}
for number, line in enumerate(open("rows.txt", encoding="utf-8")):
    names, expression = line.split("\t")
    scope = {name: operands[key] for name, key in (pair.split("=") for pair in names.split())}
    code = compile(expression, "row", "eval")
    try:
        results[f"row{number}"] = np.asarray(eval(code, globals() | scope))
    except (TypeError, ValueError, IndexError, OverflowError):
        pass
np.savez("results.npz", **operands, **results)
