"""`tenloom.einsum` against NumPy's."""

import tracemalloc

import numpy as np
import opt_einsum
import pytest
import tenloom as tl
from numpy.testing import assert_allclose, assert_array_equal

CASES = [
    ("ij,jk->ik", [(3, 4), (4, 5)]),
    ("ij,jk", [(3, 4), (4, 5)]),
    ("ba", [(3, 4)]),
    ("Ba,aC", [(3, 4), (4, 2)]),
    ("iij->ij", [(2, 2, 3)]),
    ("ii", [(3, 3)]),
    ("i,i->", [(1,), (3,)]),
    ("...i,...i->...", [(4, 2, 3), (3,)]),
    ("ij,jk->ik", [(2, 0), (0, 3)]),
    (" ab, bc, cd -> da ", [(2, 3), (3, 4), (4, 5)]),
    (",i->i", [(), (3,)]),
]
CHAIN = "ab,bc,cd->ad"


@pytest.fixture
def chain(rng):
    return [rng.normal(size=shape) for shape in [(3, 4), (4, 5), (5, 6)]]


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16", "i4", "u1", "?"])
@pytest.mark.parametrize(("subscripts", "shapes"), CASES)
def test_results_are_numpys(rng, subscripts, shapes, dtype):
    operands = [rng.integers(0, 4, shape).astype(dtype) for shape in shapes]
    found, expected = tl.einsum(subscripts, *operands), np.einsum(subscripts, *operands)
    assert type(found) is type(expected)
    assert_array_equal(found, expected, strict=True)


def test_lists_and_numbers_are_operands():
    assert tl.einsum("i,i,->", [1, 2], [3.0, 4.0], 2) == 22.0


@pytest.mark.parametrize("labels", [[[0, 1], [1, 2], [2, 0]], [[30, 1], [1, 2]], [[..., 1], [1, 2], [2, ...]]])
def test_the_interleaved_form(chain, labels):
    arguments = [chain[0], labels[0], chain[1], *labels[1:]]
    assert_allclose(tl.einsum(*arguments), np.einsum(*arguments))


def test_labels_are_any_objects_and_any_number():
    step = np.array([[1, 1], [0, 1]])
    arguments = [part for i in range(100) for part in (step, [("bond", i), ("bond", i + 1)])]
    assert_array_equal(tl.einsum(*arguments, [("bond", 0), ("bond", 100)]), [[1, 100], [0, 1]])
    symbols = [opt_einsum.get_symbol(i) for i in range(401)]
    terms = ",".join(map(str.__add__, symbols, symbols[1:]))
    assert_array_equal(tl.einsum(f"{terms}->{symbols[0]}{symbols[-1]}", *[step] * 400), [[1, 400], [0, 1]])


def misaligned(x):
    moved = np.zeros(x.nbytes + 1, "u1")[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def field_of_records(x):
    records = np.zeros(x.shape, [("pad", "i4"), ("x", x.dtype)])
    records["x"] = x
    return records["x"]


VIEWS = [
    lambda x: x.T,
    lambda x: x[::-1, ::2],
    lambda x: np.broadcast_to(x[0], x.shape),
    lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3),
    lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
]


@pytest.mark.parametrize("view", [*VIEWS, misaligned, field_of_records, lambda x: x.astype(">f8")])
def test_any_memory_is_read(rng, view):
    x = view(rng.normal(size=(6, 8)))
    assert_allclose(tl.einsum("ij,kj->ik", x, x), x @ x.T)


@pytest.mark.parametrize("view", VIEWS)
def test_strided_and_read_only_memory_is_not_copied(view):
    x = view(np.ones((1000, 1000)))
    assert np.shares_memory(np.asarray(tl.asarray(x, copy=False)), x)
    tracemalloc.start()
    total, (_, peak) = tl.einsum("ij->", x), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == x.size and peak < 10_000


def test_numpys_highest_rank():
    x = np.arange(8.0).reshape((2, 2, 2) + (1,) * 61)
    assert_array_equal(tl.einsum(x, list(range(64)), list(range(63, -1, -1))), x.T)


@pytest.mark.parametrize("subscripts", ["ij->ij", "ij->ji", "ii->i"])
def test_a_result_is_writable_and_its_own(subscripts):
    x = np.ones((3, 3))
    tl.einsum(subscripts, x)[...] = 5
    assert_array_equal(x, 1)


def test_out_dtype_and_order(chain):
    a, b = chain[:2]
    out = np.zeros((5, 6))[:, ::2].T
    assert tl.einsum("ij,jk", a, b, out=out) is out
    assert_allclose(out, a @ b)
    assert tl.einsum("ij,jk", a, b, order="F").flags.f_contiguous
    assert tl.einsum("i->", np.full(3, 100, "i1"), dtype="i8") == 300
    with pytest.raises(TypeError, match="casting"):
        tl.einsum("ij,jk", a, b, dtype="f4")
    with pytest.raises(ValueError, match=r"\(3, 5\), but out has \(5, 3\)"):
        tl.einsum("ij,jk", a, b, out=np.zeros((5, 3)))


def test_out_may_be_an_operand(rng):
    x = rng.normal(size=(40, 40))
    expected = x @ x
    assert_allclose(tl.einsum("ij,jk", x, x, out=x), expected)


@pytest.mark.parametrize(
    "optimize",
    [False, "greedy", "optimal", [(1, 2), (0, 1)], ["einsum_path", (0, 1, 2)], opt_einsum.DynamicProgramming()],
)
def test_optimize(chain, optimize):
    assert_allclose(tl.einsum(CHAIN, *chain, optimize=optimize), np.linalg.multi_dot(chain))


def test_a_given_path_is_followed():
    # The product of the two large numbers overflows.
    operands = [np.full((1, 1), x) for x in (1e200, 1e200, 1e-200)]
    assert tl.einsum(CHAIN, *operands, optimize=[(0, 1), (0, 1)]) == np.inf
    assert_allclose(tl.einsum(CHAIN, *operands, optimize=[(1, 2), (0, 1)]), 1e200)


def test_a_searched_order_keeps_to_its_size(rng):
    subscripts, operands = "abc,ade,bdf,cef->", list(rng.normal(size=(4, 6, 6, 6)))
    order = tl.search_order(subscripts, *operands, max_size=216)
    assert order.sliced and 2**order.log2_size < 217
    expected = np.einsum(subscripts, *operands)
    assert_allclose(tl.einsum(subscripts, *operands, optimize=order), expected)
    assert_allclose(tl.einsum(subscripts, *operands, memory_limit=216), expected)


def test_a_search_takes_shapes():
    order = tl.search_order("ik,kj,k->ij", (2, 1000), (1000, 1000), (1000,))
    assert order.path[0] == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (("ij,jk", np.ones((2, 3)), np.ones((4, 5))), {}, ValueError, "label 'j' is 3"),
        (("ij,jk", np.ones((2, 3))), {}, ValueError, "operand"),
        (("i->j", np.ones(2)), {}, ValueError, "'j'"),
        (("i", np.array(["a"])), {}, TypeError, "dtype"),
        (("i,i", np.ones(2), np.ones(2)), {"optimize": [(0, 5)]}, ValueError, "5"),
        (("i,j,k", *[np.broadcast_to(1.0, 100_000)] * 3), {}, MemoryError, "does not fit"),
    ],
)
def test_errors(arguments, options, error, message):
    with pytest.raises(error, match=message):
        tl.einsum(*arguments, **options)


@pytest.mark.parametrize(
    "options", [{"memory_limit": 1e6}, {"memory_limit": "max_input"}, {"backend": "numpy", "use_blas": False}]
)
def test_the_options_of_opt_einsum(rng, options):
    a = rng.normal(size=(4, 4))
    assert_allclose(tl.einsum(b"ij,jk,kl", a, a, a, **options), a @ a @ a)


def test_casting_applies_between_the_operands():
    with pytest.raises(TypeError, match="operand 0 is float32"):
        tl.einsum("i,i", np.ones(2, "f4"), np.ones(2), casting="no")
