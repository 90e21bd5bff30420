"""Transforms, loops and solvers on Python's trees, against JAX and formulas."""

import gc
import pickle
import traceback
import weakref
from collections import OrderedDict
from typing import NamedTuple

import jax
import numpy as np
import pytest
import tenloom as tl
from numpy.testing import assert_allclose

jax.config.update("jax_enable_x64", True)


class Layer(NamedTuple):
    w: object
    b: object


def loss(xp, parameters, x):
    for w, b in parameters["layers"]:
        x = xp.tanh(x @ w + b)
    return xp.sum(x**2) * parameters["scale"][0]


def assert_same_tree(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    jax.tree.map(lambda x, y: assert_allclose(np.asarray(x), y, rtol=1e-10, strict=True), found, expected)


@pytest.fixture
def model(rng):
    layers = [Layer(rng.normal(size=(3, 3)), rng.normal(size=3)) for _ in range(2)]
    return {"scale": (2.0, None), "layers": layers}, rng.normal(size=(4, 3))


TRANSFORMS = {
    "value_and_grad": lambda lib, f: lib.value_and_grad(f),
    "two arguments": lambda lib, f: lib.grad(f, (1, 0)),
    "aux": lambda lib, f: lib.grad(lambda p, x: (f(p, x), {"x": x * 2}), has_aux=True),
    "per example": lambda lib, f: lib.vmap(lib.grad(f), (None, 0)),
    "out_axes": lambda lib, f: lib.vmap(lambda p, x: x * f(p, x), (None, 0), 1),
    "hessian": lambda lib, f: lib.hessian(f, 1),
    "hessian of a tree": lambda lib, f: lib.hessian(f, (0, 1)),
    "jacobian of a tree": lambda lib, f: lib.jacobian(lambda p, x: {"y": x * f(p, x), "a": (None, f(p, x))}),
    "checkpoint": lambda lib, f: lib.grad(lib.checkpoint(f)),
    "jvp": lambda lib, f: lambda *args: lib.jvp(f, args, args),
    "vjp": lambda lib, f: lambda *args: lib.vjp(f, *args)[1](3.0),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms_are_jaxs(model, transform):
    expected = jax.jit(transform(jax, lambda *args: loss(jax.numpy, *args)))(*model)
    ours = transform(tl, lambda *args: loss(tl, *args))
    assert_same_tree(ours(*model), expected)
    assert_same_tree(tl.jit(ours)(*model), expected)


def test_jit_traces_once_for_all_sizes_and_numbers():
    traces = []
    scaled = tl.jit(lambda x, *, by: traces.append(None) or x * by)
    for size in range(2, 9):
        assert_allclose(scaled(np.ones(size, "f4"), by=size / 2), np.full(size, size / 2, "f4"), strict=True)
    assert len(traces) == 1


def test_jit_traces_again_for_a_shape_that_it_read():
    size = tl.jit(lambda x: x.shape[0])
    assert [size(np.ones(n)) for n in (2, 3, 2)] == [2, 3, 2]


def test_static_arguments():
    @tl.jit(static_argnames="times")
    def doubled(x, times):
        for _ in range(times):
            x = x * 2
        return x

    assert (doubled(1.0, 3), doubled(1.0, times=2), doubled(x=1.0, times=3)) == (8, 4, 8)


@tl.jit
def square(x):
    """Squares."""
    return x * x


def test_a_compiled_function_is_like_its_source():
    assert (square.__name__, square.__doc__) == ("square", "Squares.")
    assert pickle.loads(pickle.dumps(square)) is square
    assert "mul" in square.explain(np.ones(4))


def test_a_compiled_function_in_a_cycle_is_collected():
    class Model:
        def __init__(self):
            self.run = tl.jit(lambda x: x if self else None)

    alive = weakref.ref(Model())
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("wrap", [lambda f: f, tl.jit])
def test_loops_and_branches(wrap):
    def recurrence(lax, rate, xs):
        step = lambda carry, x: ({"y": carry["y"] * rate + x}, (carry["y"],))  # noqa: E731
        last, (seen,) = lax.scan(step, {"y": 0.0}, xs, reverse=True)
        return lax.cond(rate > 0, lambda y: y * seen[0], lambda y: -y, last["y"])

    xs = np.arange(1.0, 6.0)
    expected = jax.value_and_grad(lambda *args: recurrence(jax.lax, *args), (0, 1))(0.5, xs)
    assert_same_tree(wrap(tl.value_and_grad(lambda *args: recurrence(tl, *args), (0, 1)))(0.5, xs), expected)
    assert wrap(lambda x: tl.while_loop(lambda x: x < 100, lambda x: x * 3, x))(1) == 243


def test_python_branches_on_values_under_grad():
    assert tl.grad(lambda x: x**2 if x > 0 else -x)(3.0) == 6


@pytest.mark.parametrize("leak", [float, np.asarray, np.sin, lambda x: np.from_dlpack(x)])
def test_a_derivative_is_not_lost_in_silence(leak):
    with pytest.raises(TypeError, match="traced"):
        tl.grad(lambda x: x * leak(x))(3.0)


@pytest.mark.parametrize("transform", [tl.jit, tl.grad, tl.vmap, lambda f: tl.jit(tl.grad(f))])
def test_an_error_has_the_users_line(transform):
    def mismatched(x):
        return x @ tl.ones(7)

    with pytest.raises(ValueError, match="matmul") as caught:
        transform(mismatched)(np.ones((2, 3)))
    assert traceback.extract_tb(caught.tb)[-1].line == "return x @ tl.ones(7)"


def test_a_failure_in_a_compiled_run_names_the_users_line():
    def inverse(x):
        return tl.linalg.inv(x)

    with pytest.raises(np.linalg.LinAlgError, match=f"test_transforms.py:{inverse.__code__.co_firstlineno + 1}"):
        tl.jit(inverse)(np.ones((2, 2)))


def test_the_users_exception_comes_out_as_it_is():
    error = KeyError("mine")

    def fail(*_):
        raise error

    with pytest.raises(KeyError) as caught:
        tl.jit(lambda x: tl.scan(fail, x, length=2))(1.0)
    assert caught.value is error


def test_bad_trees_and_escaped_values_are_errors():
    cycle, escaped = [], []
    cycle.append(cycle)
    with pytest.raises(RecursionError):
        square(cycle)
    with pytest.raises(TypeError, match="set"):
        square({1})
    tl.jit(escaped.append)(1.0)
    with pytest.raises(TypeError, match="trace"):
        escaped[0] + 1
    with pytest.raises(TypeError, match="traced"):
        tl.jit(lambda x: 1 if x > 0 else 2)(1.0)


def test_endless_recursion_is_an_error():
    endless = tl.jit(lambda x: endless(x))
    with pytest.raises(RecursionError):
        endless(1.0)


@pytest.fixture
def matrix(rng):
    a = rng.normal(size=(12, 12))
    return a @ a.T + np.eye(12)


def test_an_eigenvalue_and_its_gradient(matrix):
    def lowest(a):
        return tl.solve.eigsh(lambda x: {"v": a @ x["v"]}, {"v": tl.ones(12)}).result.values[0]

    values, vectors = np.linalg.eigh(matrix)
    value, gradient = tl.jit(tl.value_and_grad(lowest))(matrix)
    assert_allclose(value, values[0])
    assert_allclose(gradient, np.outer(vectors[:, 0], vectors[:, 0]), atol=1e-7)


def test_the_other_solvers(matrix):
    a, b = tl.asarray(matrix), np.ones(12)
    values, vectors = np.linalg.eigh(matrix)
    apply, solution = a.__matmul__, np.linalg.solve(matrix, b)
    decayed = vectors @ (np.exp(-0.1 * values) * (vectors.T @ b))
    for found, expected in [
        (tl.solve.cg(apply, b, preconditioner=lambda x: x / 2).result, solution),
        (tl.solve.gmres(apply, b, guess=b).result, solution),
        (tl.solve.minimize(lambda x: x @ a @ x / 2 - x @ b, b).result.point, solution),
        (tl.solve.eigs(apply, b).result.values, values[-1:]),
        (tl.solve.svds(apply, b, 2).result.values, values[:-3:-1]),
        (tl.solve.expm_multiply(apply, -0.1, b).result, decayed),
        (tl.solve.odeint(lambda t, y: -a @ y, b, [0, 0.1]).result[1], decayed),
        (tl.solve.fixed_point(tl.cos, 1.0, history=3).result, 0.7390851332),
    ]:
        assert_allclose(found, expected, atol=1e-5)


def test_a_solver_that_does_not_converge(matrix):
    with pytest.raises(np.linalg.LinAlgError, match="convergence"):
        tl.solve.cg(lambda x: matrix @ x, np.ones(12), max_iterations=2)
    assert not tl.solve.cg(lambda x: matrix @ x, np.ones(12), max_iterations=2, unconverged="return").converged


def test_from_jax_keeps_trees_and_differentiates(model):
    def function(parameters, *, x):
        value = loss(jax.numpy, parameters, x)
        return {"loss": value, "rest": [jax.nn.softmax(x), None]}

    parameters, x = model
    imported = tl.from_jax(function)
    for rows in (x, x[:2]):
        assert_same_tree(imported(parameters, x=rows), function(parameters, x=rows))
    expected = jax.grad(lambda p: function(p, x=x)["loss"])(parameters)
    assert_same_tree(tl.jit(tl.grad(lambda p: imported(p, x=x)["loss"]))(parameters), expected)


def test_from_jax_takes_keys_constants_and_unused_arguments(matrix):
    def sample(key, unused):
        return jax.numpy.asarray(matrix) @ jax.random.uniform(key, (12,))

    key = jax.random.key(3)
    assert_same_tree(tl.from_jax(sample)(key, 1), sample(key, 1))


@pytest.mark.parametrize(
    "row",
    [
        "lib.checkpoint(lambda x, s: x * s)(x, 2.0)",
        "loops.cond(x[0] > 0, lambda s: x * s, lambda s: x - s, 2.0)",
        "loops.scan(lambda c, x: (c + x, c), 0, x)",
        "loops.scan(lambda c, x: ({'n': c['n'] + 1, 'z': c['z'] + x}, None), {'n': 0, 'z': 0.0}, x * 1j)",
        "loops.while_loop(lambda s: s < 9, lambda s: s + x.sum(), 0)",
    ],
)
def test_numbers_take_the_dtype_that_they_meet(row):
    x = np.arange(1, 4, dtype="f4")
    expected = eval(row, {"lib": jax, "loops": jax.lax, "x": jax.numpy.asarray(x)})
    assert_same_tree(eval(row, {"lib": tl, "loops": tl, "x": tl.asarray(x)}), expected)


def test_a_number_serves_as_a_tangent_or_cotangent_of_any_dtype():
    x = np.float32(3)
    assert_same_tree(tl.vjp(tl.square, x)[1](1.0), (2 * x,))
    assert_same_tree(tl.jvp(tl.square, [x], [1.0]), (x * x, 2 * x))


def test_a_write_during_a_derivative_does_not_reach_its_argument():
    x = np.arange(3.0)
    value, gradient = tl.value_and_grad(lambda y: (tl.sum(y * y), x.fill(0))[0])(x)
    assert (value, gradient.tolist()) == (5, [0, 2, 4])


def test_dicts_keep_their_keys_and_an_ordered_one_its_order():
    tree = {(0, 1): 1.0, (0, ("a", True)): 2.0, "": OrderedDict(b=3.0, a=4.0)}
    found = tl.jit(lambda tree: tree)(tree)
    assert found == tree and list(found[""]) == ["b", "a"] and isinstance(found[""], OrderedDict)


def test_static_values_that_are_equal_but_not_alike_have_their_own_programs():
    quotient = tl.jit(lambda x, n: (x * n[0], x / n[0]), static_argnums=1)
    found = [quotient(tl.asarray(1), (n,)) for n in (0, 0.0, -0.0)]
    assert [(y.dtype, float(z)) for y, z in found] == [("i8", np.inf), ("f8", np.inf), ("f8", -np.inf)]
    with pytest.raises(ValueError, match="typo"):
        tl.jit(lambda x: x, static_argnames="typo")


def test_a_compiled_function_pickles_as_its_function_does():
    assert pickle.loads(pickle.dumps(tl.jit(abs)))(-2.0) == 2
    assert pickle.loads(pickle.dumps(tl.Device())) == tl.Device()


@jax.custom_vjp
def straight_through(x):
    return jax.numpy.round(x)


straight_through.defvjp(lambda x: (jax.numpy.round(x), None), lambda _, cotangent: (cotangent,))
RULED = [
    lambda x, n: x**n * jax.lax.stop_gradient(x),
    lambda x, n: straight_through(x) * x * n,
    lambda x, n: jax.nn.relu(x) * (x + n),
]


@pytest.mark.parametrize("function", RULED)
def test_from_jax_follows_stop_gradient_and_custom_rules(function):
    def derivatives(lib, f):
        gradient = lib.grad(lambda x: f(x, 2).sum())
        return (
            f(x, 2),
            gradient(x),
            lib.jit(gradient)(x),
            lib.jacobian(gradient)(x),
            lib.grad(lib.jit(lambda x: f(x, 2)[2]))(x),
        )

    x, imported = np.array([-1.25, 0.0, 2.25]), tl.from_jax(function)
    assert_same_tree(tl.jit(imported)(x, 2), function(x, 2))
    assert_same_tree(derivatives(tl, imported), derivatives(jax, function))
    assert_allclose(tl.jvp(lambda x: imported(x, 2), [x], [x])[1], jax.jacobian(function)(x, 2) @ x)


def test_from_jax_conjugates_a_rule_and_takes_keys():
    def function(z, key):
        return abs(z * z + jax.lax.stop_gradient(z) * jax.random.normal(key))

    z, key = np.array(1 + 2j), jax.random.key(0)
    assert_allclose(tl.grad(lambda z: tl.from_jax(function)(z, key))(z), jax.grad(function)(z, key).conj())
