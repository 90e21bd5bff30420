"""JAX functions. `write()` saves their StableHLO and inputs, and `compare()` checks our outputs."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special
from safetensors.numpy import save_file

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)


def normal(*shape):
    return random.normal(size=shape)


x, cube, picks = normal(5, 6), normal(3, 4, 5), np.array([4, -1, 0, 4, 9])
waves = x + 1j * normal(5, 6)
wild = np.array([[2.0, np.nan, -0.0, 0.0, -np.inf, 2.0], [1, 1, 3, 3, -1, -1]])
integers = random.integers(-(2**62), 2**62, 12) >> np.arange(0, 60, 5)


def attention(q, k, v):
    scores = jnp.einsum("bid,bjd->bij", q, k) / 2
    mixed = jax.nn.softmax(jnp.where(jnp.tri(4, dtype=bool), scores, -jnp.inf)) @ v
    return jax.nn.standardize(jax.nn.gelu(mixed, approximate=False)) * v


def lennard_jones(r):
    squares = ((r[:, None] - r) ** 2).sum(-1) + jnp.eye(len(r))
    return jnp.triu(squares**-6 - squares**-3, 1)


def pendulum(state, kicks):
    def step(s, kick):
        s = s + 0.1 * jnp.stack([s[1], kick - jnp.sin(s[0])])
        return s, s[0]

    return lax.scan(step, state, kicks), lax.scan(step, state, kicks, reverse=True)


def branches(x):
    def rows(row):
        return lax.switch(jnp.argmax(row) - 1, [jnp.sin, jnp.exp, jnp.square], row)

    return (
        lax.map(rows, x),
        lax.cond(x.sum() > 0, jnp.tanh, jnp.cos, x),
        lax.fori_loop(2, 5, lambda i, y: y.at[i].multiply(i), x),
    )


def newton(a):
    return lax.while_loop(lambda y: abs(y * y - a).max() > 1e-9, lambda y: (y + a / y) / 2, a)


def indexing(x, i):
    at = x.at[i]
    return (
        x[i],
        at.get(mode="fill", fill_value=7),
        at.add(x),
        at.subtract(1),
        at.max(x[::-1]),
        x.at[1:4:2, ::-1].set(2),
        x[i[:3], i[1:4]],
        jax.vmap(lambda r, j: r[j])(x, i),
        lax.dynamic_slice(x, i[:2], (2, 3)),
    )


def ordering(x):
    return (
        jnp.sort(x),
        jnp.argsort(x, descending=True),
        jnp.lexsort(x),
        x.argmax(1),
        x.argmin(0),
        x.max(1),
        jnp.nanmedian(x),
    )


def running(x):
    pooled = lax.reduce_window(x, 0.0, lax.add, (2, 3), (2, 1), "SAME", window_dilation=(1, 2))
    peaks = lax.reduce_window(jnp.round(x) + (x - lax.stop_gradient(x)), -jnp.inf, lax.max, (2, 3), (2, 2), "SAME")
    return (
        x.cumsum(1),
        x.cumprod(0),
        lax.cummax(x, 1, reverse=True),
        lax.cumlogsumexp(x, 0),
        jnp.sort(x, 0),
        x.prod(1),
        x.var(0),
        lax.top_k(x, 2)[0],
        pooled,
        peaks,
    )


def elementary(x):
    names = "sinh cosh arcsin arccos arctan arcsinh arctanh tan expm1 log1p square".split()
    return [getattr(jnp, name)(0.3 * x) for name in names], jnp.arccosh(2 + x * x), abs(x) ** x


def special_functions(x):
    names = "gammaln erf erfc i0e i1e log_ndtr".split()
    return (
        [getattr(special, name)(9 * x) for name in names],
        special.digamma(x),
        special.erfinv(jnp.tanh(3 * x)),
        special.polygamma(2, abs(x)),
        special.zeta(2.5, abs(x)),
    )


def bits(n, x):
    folded = lax.reduce(n, np.int64(0), lax.bitwise_xor, (0,))
    rounded = lax.reduce_precision(x**9, 4, 3), jnp.nextafter(x, 0.0), jnp.frexp(x)
    return lax.clz(n), lax.population_count(n.astype("i2")), lax.mulhi(n, n[::-1]), folded, n // 7, n % -5, rounded


def sampling(seed):
    first, second = jax.random.split(jax.random.key(seed))
    return jax.random.normal(first, (7,)), jax.random.permutation(second, 9), jax.random.randint(first, (4,), 0, 10)


def with_gradient(f, wrt=0):
    def loss(*a):
        return sum(jnp.sin(y).sum().real for y in jax.tree.leaves(f(*a)))

    return lambda *a: (f(*a), jax.grad(loss, wrt)(*a))


cases = {
    "attention": (with_gradient(attention, (0, 1, 2)), cube, normal(3, 4, 5), normal(3, 4, 5)),
    "attention_f32": (attention, *(normal(3, 4, 5).astype("f4") for _ in range(3))),
    "lennard_jones": (with_gradient(lennard_jones), x),
    "pendulum": (with_gradient(pendulum, (0, 1)), normal(2), normal(9)),
    "branches": (with_gradient(branches), x),
    "countdown": (lambda x: lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 2, s[1] * s[0]), (5, x)), x),
    "newton": (newton, abs(x) + 1),
    "indexing": (with_gradient(indexing), x, picks),
    "repeated_apply": (lambda x, i: x.at[i].apply(jnp.sin), x, picks),
    "ordering": (ordering, wild),
    "complex_ordering": (lambda z: (jnp.sort(z), z.max(0), z.cumsum(1)), waves),
    "running": (with_gradient(running), x),
    "elementary": (with_gradient(elementary), x),
    "complex_elementary": (with_gradient(elementary), waves),
    "special_functions": (with_gradient(special_functions), x),
    "bits": (bits, integers, x),
    "sampling": (sampling, np.array(3)),
    "constants": (lambda y: (y @ x.T, jnp.where(np.eye(30, dtype=bool), 1, y[0, 0]), (y @ waves.T).conj()), x),
}
FORMS = "pretty", "located", "generic"


TOLERANCES = {"float32": 1e-5, "complex64": 1e-5, "float64": 1e-10, "complex128": 1e-10}


def write():
    for name, (f, *inputs) in cases.items():
        lowered = jax.jit(f, keep_unused=True).lower(*inputs)
        generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
        for form, text in zip(FORMS, [lowered.as_text(), lowered.as_text(debug_info=True), generic]):
            open(f"{name}.{form}.mlir", "w", encoding="utf-8").write(text)
        np.savez(f"{name}.npz", *inputs)
    save_file(dict(zip("qkv", cases["attention_f32"][1:])), "named.safetensors")


def compare():
    for name, (f, *inputs) in cases.items():
        expected = jax.tree.leaves(jax.jit(f)(*inputs))
        for form in FORMS:
            for number, (ours, theirs) in enumerate(zip(np.load(f"{name}.{form}.npz").values(), expected, strict=True)):
                tolerance = TOLERANCES.get(theirs.dtype.name)
                place = dict(err_msg=f"output {number} of {name}", strict=True)
                if tolerance is None:
                    np.testing.assert_array_equal(ours, np.asarray(theirs), **place)
                else:
                    np.testing.assert_allclose(
                        ours, np.asarray(theirs), tolerance, tolerance if "f32" in name else 1e-13, **place
                    )
