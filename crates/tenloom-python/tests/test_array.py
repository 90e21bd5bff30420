"""What the standard's own suite leaves out: NumPy's indexing, sharing memory, and exchanging arrays."""

import copy
import gc
import os
import pickle
import weakref

import jax
import numpy as np
import pytest
import tenloom as tl
from numpy.testing import assert_allclose, assert_array_equal

X = np.arange(60.0).reshape(3, 4, 5)
KEYS = [
    np.s_[1],
    np.s_[::-1, 1:100:2, None, -1],
    np.s_[..., 2],
    np.s_[[2, 0]],
    np.s_[:, [3, 0], [1, -1]],
    np.s_[[0, 1], :, [1, 2]],
    np.s_[1, :, [1, 2]],
    np.s_[np.ix_([0, 2], [1, 3])],
    np.s_[X > 20],
    np.s_[:, X[0] % 3 == 0],
    np.s_[[True, False, True], 1:],
    np.s_[[]],
    np.s_[np.int64(1), np.int8(2)],
]


@pytest.mark.parametrize("key", KEYS)
def test_indexing_is_numpys(rng, key):
    assert_array_equal(tl.asarray(X)[key], X[key], strict=True)
    for values in (-1, rng.normal(size=X[key].shape)):
        ours, expected = tl.asarray(X), X.copy()
        ours[key] = expected[key] = values
        assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("key", [3, (0, 0, 0, 0), [0, 7], 1.5, np.ones(2, bool), (..., ...), 10**30])
def test_a_bad_index_is_an_index_error(key):
    with pytest.raises(IndexError):
        tl.asarray(X)[key]


def test_assigning_changes_only_that_array():
    x = tl.zeros(3)
    part, twin = x[1:], copy.copy(x)
    x[1] = 5
    assert (x.tolist(), part.tolist(), twin.tolist()) == ([0, 5, 0], [0, 0], [0, 0, 0])


def test_numpy_operands_give_tenloom_arrays():
    x = tl.asarray(X)
    for result in (X * x, x * X, np.float64(1) * x * x, X[0].T @ x[0]):
        assert isinstance(result, tl.Array)
    assert_array_equal(X * x, X * X)


@pytest.mark.parametrize(
    "keep",
    [
        tl.asarray,
        tl.positive,
        tl.real,
        lambda x: tl.reshape(x, -1),
        lambda x: tl.broadcast_to(x, (2, 3)),
        tl.stop_gradient,
        tl.jit(lambda x: x),
        tl.vmap(lambda x: x),
        lambda x: tl.scan(lambda carry, _: (carry, None), x, length=0)[0],
    ],
)
def test_a_later_write_does_not_reach_a_result(keep):
    x = np.ones(3)
    kept = keep(x)
    x[...] = 9
    assert_array_equal(kept, 1)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: tl.asarray(x, copy=False), tl.from_dlpack])
@pytest.mark.parametrize("size", [3, 100_000])
def test_a_later_write_does_not_reach_a_program_or_a_pullback(wrap, size):
    weights, x = np.ones(size), np.ones(size)
    shared = wrap(weights)
    weighted = tl.jit(lambda x: tl.sum(x * shared))
    assert weighted(x) == size
    _, pullback = tl.vjp(lambda x: tl.sum(x * x * shared), wrap(x))
    weights[...] = x[...] = 9
    assert weighted(np.ones(size)) == size
    assert_array_equal(pullback(1.0)[0], 2)


def test_numpy_cannot_write_to_an_array():
    x = tl.ones(3) * 2
    for view in (np.asarray(x), np.from_dlpack(x)):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 0
    np.array(x)[0] = 0
    assert x.tolist() == [2, 2, 2]


def test_shared_memory_lives_as_long_as_it_is_used():
    x = np.arange(4.0)
    alive, view = weakref.ref(x), np.asarray(tl.from_dlpack(x))
    del x
    gc.collect()
    assert alive() is not None and view.tolist() == [0, 1, 2, 3]
    del view
    tl.ones(1)
    assert alive() is None


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f2", "f4", "c8"])
def test_dlpack_with_numpy_and_jax(dtype):
    x = X.astype(dtype)
    assert np.shares_memory(np.from_dlpack(tl.from_dlpack(x)), x)
    assert_array_equal(tl.from_dlpack(jax.numpy.asarray(x)), x, strict=True)
    for key in KEYS[:3]:
        assert_array_equal(jax.numpy.from_dlpack(tl.asarray(x)[key]), x[key], strict=True)


def test_bfloat16_comes_from_jax():
    x = jax.numpy.asarray([1.5, 256], "bfloat16")
    for ours in (tl.asarray(x), tl.from_dlpack(x)):
        assert_array_equal(ours * 2, x * 2, strict=True)


@pytest.mark.parametrize("x", [X, X.T[::2].astype("c8"), X > 3, np.float32(2), np.zeros((0, 2), "u2")])
def test_arrays_pickle(x):
    back = pickle.loads(pickle.dumps(tl.asarray(x)))
    assert isinstance(back, tl.Array)
    assert_array_equal(back, x, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.trace(X, 1),
        lambda xp: xp.diagonal(X, -1, 2, 1),
        lambda xp: xp.dot(X, X[:2].mT),
        lambda xp: xp.dot(X, X[0, 0]),
        lambda xp: xp.outer(X[0], X[1, 1]),
        lambda xp: xp.pad(X[0], [(1, 0), (2, 3)], "constant", constant_values=7),
        lambda xp: xp.isclose([1, np.inf, 5, np.nan, 1e-9, 1], [1 + 1e-6, np.inf, np.inf, np.nan, 0, 1.1]),
        lambda xp: xp.kron(X[0], X[1]),
    ],
)
def test_numpys_other_functions(call):
    assert_array_equal(call(tl), call(np), strict=True)


def test_text():
    x = tl.asarray([1.5, 2], tl.float32)
    assert (repr(x), str(x), f"{x[0]:.2f}") == ("Array([1.5, 2. ], dtype=float32)", "[1.5 2. ]", "1.50")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tl.ones(2) + tl.ones(3), ValueError, r"\[2\].*\[3\]"),
        (lambda: tl.sum(tl.ones(2), axis=3), np.exceptions.AxisError, "3"),
        (lambda: tl.ones(2, tl.int8) + 300, OverflowError, "300"),
        (lambda: tl.ones(2) & tl.ones(2), TypeError, "f64"),
        (lambda: tl.linalg.inv(tl.ones((2, 2))), np.linalg.LinAlgError, "singular"),
        (lambda: tl.ones(1 << 50) + tl.arange(1 << 50), MemoryError, "bytes"),
        (lambda: tl.ones(-1), ValueError, "-1"),
        (lambda: tl.Device("tpu"), ValueError, "tpu"),
    ],
)
def test_errors_are_pythons_usual_ones(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_gpu_computes_what_the_cpu_does(rng):
    try:
        gpu = tl.Device("gpu")
    except RuntimeError as error:
        if os.environ.get("TENLOOM_GPU") == "required":
            raise
        pytest.skip(str(error))
    x = rng.normal(size=(5, 5)).astype("f4")
    on_gpu = tl.asarray(x, device=gpu)
    for found in (tl.tanh(on_gpu @ on_gpu), tl.jit(lambda x: tl.tanh(x @ x), device=gpu)(x)):
        assert found.device == gpu and found.to_device("cpu").device == tl.Device()
        assert_allclose(found, np.tanh(x @ x), atol=1e-5)


def test_operators_work_in_place_as_numpys_do():
    def updated(xp):
        x, total = xp.ones(3, dtype="f4"), xp.sum(xp.ones(2))
        same, apart, earlier = x, xp.array(x), total
        x -= xp.arange(3.0)
        x **= 2
        total += 1j
        return x, same, apart, total, earlier

    for found, expected in zip(updated(tl), updated(np)):
        assert_array_equal(found, expected, strict=True)
    x = tl.arange(3)
    with pytest.raises(TypeError, match="in place"):
        x += 0.5
    with pytest.raises(ValueError):
        x += tl.ones((2, 3), dtype=x.dtype)
    assert_array_equal(x, [0, 1, 2])


@pytest.mark.parametrize(
    "row",
    [
        "np.sum(x, 1)",
        "np.mean(x, dtype='f4')",
        "np.std(x, 0, ddof=1)",
        "np.argmax(x, 1)",
        "x.swapaxes(0, 1).dot(x).trace()",
        "x.nbytes",
        "(7 in x, 7.5 in x)",
        "round(x.mean() / 3, 2)",
        "xp.diag(x[0], 2) + xp.diag(x[1], -2)",
        "xp.diag(x, -1)",
        "xp.pad(x, 1) + xp.pad(x, (2, 0))",
        "xp.identity(2)",
        "xp.linalg.svd(x + xp.eye(4, 5), compute_uv=False)",
    ],
)
def test_numpys_spellings(row):
    found, expected = (eval(row, {"np": np, "xp": xp, "x": xp.asarray(X[0])}) for xp in (tl, np))
    assert_allclose(np.asarray(found), expected, rtol=1e-12, strict=True)
