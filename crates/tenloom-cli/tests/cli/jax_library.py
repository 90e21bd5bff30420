"""Functions from JAX's libraries. `write()` saves their StableHLO and inputs, and `compare()` checks our outputs."""

import os

import jax
import jax.numpy as jnp
import jax.scipy.linalg as sl
import numpy as np
from jax import lax
from jax.numpy import linalg as la

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)


def normal(*shape, dtype=np.float64):
    parts = random.normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def adjoint(a):
    return a.mT.conj()


def elimination(a, tall):
    definite, b = a @ adjoint(a) + 9 * jnp.eye(5, dtype=a.dtype), a[..., :2]
    factor = la.cholesky(definite)
    return (
        (factor, la.cholesky(definite, upper=True), sl.cho_solve((factor, True), b)),
        (lax.linalg.lu(a), lax.linalg.lu(tall), lax.linalg.lu(tall.T), la.solve(a + 5 * jnp.eye(5, dtype=a.dtype), b)),
        lax.linalg.triangular_solve(definite, b.mT, lower=True, transpose_a=True, conjugate_a=True),
        lax.linalg.triangular_solve(a, b, left_side=True, transpose_a=True, unit_diagonal=True),
        lax.linalg.tridiagonal_solve(a[..., 0], a[..., 1], a[..., 2], b),
    )


def reflections(a, tall):
    packed, tau = la.qr(tall, "raw")
    products = [
        lax.linalg.ormqr(packed.T, tau, tall if left else tall.T, left=left, transpose=transpose)
        for left in (True, False)
        for transpose in (True, False)
    ]
    return (
        (packed, tau, products, la.qr(a), la.qr(tall, "complete"), la.qr(tall.T), sl.qr(tall, pivoting=True)),
        (lax.linalg.hessenberg(a), [lax.linalg.tridiagonal(a + adjoint(a), lower=side) for side in (True, False)]),
    )


def spectra(a, tall):
    """Only what does not depend on the signs of vectors, or on the order of `eig`."""
    (u, s, vh), full, (w, v) = la.svd(a, full_matrices=False), la.svd(tall)[0], la.eigh(a + adjoint(a))
    values, left, right = lax.linalg.eig(a)
    order = jnp.argsort(values.real + 0.3 * values.imag)
    vectors = [jnp.take_along_axis(abs(side), order[:, None], -1) for side in (left, right)]
    t, z = lax.linalg.schur(a)
    return (
        (z @ t @ adjoint(z), jnp.sort(t.diagonal(0, 1, 2).real), sl.sqrtm(a[0] + 6 * jnp.eye(5, dtype=a.dtype))),
        (s, u @ vh, abs(u), full @ adjoint(full), la.svdvals(tall), la.pinv(tall), w, abs(v)),
        (la.eigvalsh(a, "U", symmetrize_input=False), jnp.take_along_axis(values, order, -1), vectors),
    )


def transforms(a, _):
    real = jnp.fft.rfftn(a.real)
    return jnp.fft.fft(a), jnp.fft.ifft2(a), jnp.fft.fftn(a), real, jnp.fft.irfftn(real, a.shape), jnp.fft.irfft(a)


def failures(a):
    """Matrices without an answer give NaN, and leave the rest of the batch alone."""
    solved = la.solve(a, jnp.ones((len(a), 2, 1)))
    solved = jnp.where(jnp.isfinite(solved), solved, jnp.nan)
    return la.cholesky(a), solved, la.svdvals(a), la.eigvalsh(a), la.slogdet(a[:3]), la.qr(a[:3]), lax.linalg.lu(a[:3])


def process(a, y):
    kernel = jnp.exp(-((a[:, None] - a) ** 2).sum(-1)) + 0.1 * jnp.eye(len(a))
    factor = la.cholesky(kernel)
    fit = y @ sl.cho_solve((factor, True), y) + jnp.log(jnp.diag(factor)).sum() + la.slogdet(kernel)[1]
    q, r = la.qr(a)
    return fit + (q[0] @ r).sum() * q[1, 1] + la.svdvals(a)[0] + la.eigvalsh(kernel)[-1] + abs(jnp.fft.rfft(y)).sum()


def convolutions(x, w):
    conv, last = lax.conv_general_dilated, ("NHWC", "HWIO", "NHWC")
    return (
        conv(x, w, (2, 1), "SAME", rhs_dilation=(1, 2)),
        conv(x, w[:, :2], (1, 3), [(2, -1), (0, 3)], lhs_dilation=(2, 3), feature_group_count=2),
        conv(x, w, (1, 1), "VALID", batch_group_count=2),
        conv(x.transpose(0, 2, 3, 1), w[:4, :1].transpose(2, 3, 1, 0), (2, 2), "SAME", None, None, last, 4),
        conv(x, w, (1, 2), "SAME", dimension_numbers=("NCWH", "OIHW", "WCNH")),
        lax.conv_transpose(x, w, (2, 2), "SAME", dimension_numbers=("NCHW", "OIHW", "NCHW")),
        conv(x[None], w[None, :2], (1, 2, 1), "SAME"),
        jnp.convolve(x[0, 0, 0], w[0, 0, 0]),
        jax.scipy.signal.correlate2d(x[0, 0], w[0, 0], "same"),
    )


def energy(x, w):
    return sum((y**2).sum() for y in convolutions(x, w)) / 1000


def random_bits(state):
    algorithms = lax.RandomAlgorithm.RNG_DEFAULT, lax.RandomAlgorithm.RNG_THREE_FRY
    kinds = [((5, 3), np.uint32), ((3, 4, 2), np.uint32), ((), np.uint32), ((3, 3), np.uint64), ((3, 5), np.uint8)]
    kinds += [((2, 7), np.uint16)]
    return [lax.rng_bit_generator(state, *kind, algorithm) for algorithm in algorithms for kind in kinds]


def small_floats(x):
    formats = jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.float8_e4m3fnuz, jnp.float8_e5m2fnuz, jnp.float8_e4m3b11fnuz
    results = []
    for dtype in formats:
        small, every = x.astype(dtype), np.arange(256, dtype=np.uint8).view(dtype)
        results += [small, small[:9] * every[50:59], jnp.asarray(every)[::-1]]
    return [result.astype(np.float32) for result in results]


scales = np.float32(np.outer([1, -1.0625, 1.1875, 1.75, 1.8125, 1.875], 2.0 ** np.arange(-19, 18)).ravel())
unanswerable = [[[2, 1], [1, 2]], [[1, 2], [2, 1]], [[0, 0], [0, 3]], [[np.nan] * 2] * 2]
cases = {
    "convolutions": (convolutions, normal(2, 4, 7, 8), normal(6, 4, 3, 2)),
    "convolution_gradients": (jax.grad(energy, (0, 1)), normal(2, 4, 7, 8), normal(6, 4, 3, 2)),
    "dilated_mask": (lambda x: lax.conv(x, x[:, :, :2], (1,), "SAME"), normal(3, 2, 9) > 0.5),
    "failures": (failures, np.array(unanswerable)),
    "large": (lambda a: (la.qr(a), la.qr(a.T), la.lstsq(a, a[:, 0] ** 2)[0], sl.expm(a[:70] / 9)), normal(90, 70)),
    "panels": (lax.linalg.hessenberg, np.random.default_rng(1).normal(size=(2, 36, 36, 2)) @ [1, 1j]),
    "process": (jax.value_and_grad(process), normal(8, 3), normal(8)),
    "random_bits": (random_bits, np.uint32([7, 9, 0xFFFFFFFE, 0xFFFFFFFF])),
    "small_floats": (small_floats, np.append(scales, np.float32([0, -0.0, np.inf, np.nan]))),
    "top": (lambda x: (lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, 0)), normal(5, 9, dtype=np.float32)),
}
for function in elimination, reflections, spectra, transforms:
    for dtype in np.float32, np.float64, np.complex64, np.complex128:
        cases[f"{function.__name__}_{dtype.__name__}"] = (
            function,
            normal(2, 5, 5, dtype=dtype),
            normal(7, 4, dtype=dtype),
        )

# The command differentiates these in their first argument.
differentiated = {"energy": (energy, *cases["convolutions"][1:]), "likelihood": (process, *cases["process"][1:])}


def write():
    for name, (f, *inputs) in (cases | differentiated).items():
        lowered = jax.jit(f, keep_unused=True).lower(*inputs)
        generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
        for form, text in ("pretty", lowered.as_text()), ("generic", generic):
            open(f"{name}.{form}.mlir", "w", encoding="utf-8").write(text)
        np.savez(f"{name}.npz", *inputs)


def compare():
    failed = []
    for name, (f, *inputs) in (cases | differentiated).items():
        expected = jax.tree.leaves(jax.jit(f if name in cases else jax.grad(f))(*inputs))
        for form in "pretty", "generic":
            ours = np.load(f"{name}.{form}.npz").values()
            for number, (x, y) in enumerate(zip(ours, map(np.asarray, expected), strict=True)):
                agrees = (x.dtype, x.shape) == (y.dtype, y.shape)
                if name == "small_floats" or y.dtype.kind not in "fc":
                    agrees = agrees and np.array_equal(x, y, equal_nan=True)
                else:
                    limit = 300 * np.finfo(y.dtype).eps * np.nanmax(abs(y[np.isfinite(y)]), initial=1)
                    agrees = agrees and np.allclose(x, y, 0, limit, equal_nan=True)
                failed += [] if agrees else [f"output {number} of {name}.{form}: {x}, not {y}"]
    assert not failed, os.linesep.join(failed)
