"""One Python library as a contestant. contestant.rs describes the requests and the answers.

A library may offer several ways to run a case. Each gives a row-major result, and the fastest counts.
"""

import functools
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

THREADS = int(os.environ["OMP_NUM_THREADS"])
if hasattr(os, "sched_setaffinity"):
    # JAX has no other way to limit its threads.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])

import convolutions
import families
import functions
import numpy as np
import sweep
import truncations
from dmrg import Chain

MODULES = families, convolutions, truncations, functions


def order(path: list[list[int]] | None) -> list[tuple[int, ...]] | str:
    return [tuple(step) for step in path] if path else "auto"


def function_named(name: str) -> Callable[..., Any]:
    name = name.replace("-", "_")
    return next(getattr(module, name) for module in MODULES if hasattr(module, name))


def parameters_of(name: str) -> range:
    counts = {key: count for module in MODULES for key, count in module.PARAMETERS.items()}
    return range(counts[name.replace("-", "_")])


def one_op(xp: ModuleType, name: str, operands: list[Any]) -> list[Callable[[], Any]]:
    op = sweep.spelled(xp, name)
    return [lambda: op(*operands)] if op else []


def torch_function(
    tensors: list[Any], function: str | None, gradient: str | None, wrap: Callable[..., Any]
) -> list[Callable[[], Any]]:
    """A function, or a value and its gradients, after `wrap` has had it. The other gradients are written for JAX."""
    import torch

    body = function_named(function or gradient or "")
    if body in families.ONLY_JAX or gradient and body.__module__ == "functions":
        return []
    wrapped = wrap(lambda *xs: body(torch, *xs).contiguous())
    if not gradient:
        return [lambda: wrapped(*tensors)]
    parameters = [tensors[number].requires_grad_() for number in parameters_of(gradient)]

    def with_gradients() -> tuple[Any, ...]:
        value = wrapped(*tensors)
        return (*torch.autograd.grad(value, parameters), value.detach())

    return [with_gradients]


def along(path, einsum, operands):
    import opt_einsum

    return opt_einsum.contract_expression(einsum, *(x.shape for x in operands), optimize=order(path))


def factorise(xp, name, a):
    if name == "svd":
        return lambda: xp.linalg.svd(a, full_matrices=False)[1]
    return (lambda: abs(xp.linalg.qr(a)[1].diagonal())) if name == "qr" else lambda: xp.linalg.eigh(a)[0]


def with_numpy(operands, phase, path, einsum=None, function=None, factors=None, dmrg=None, op=None, **_):
    if op:
        return one_op(np, op, operands)
    if factors:
        return [factorise(np, factors, *operands)]
    if dmrg:
        chain = Chain(operands, dmrg)
        chain.sweep(), chain.sweep()
        return [chain.sweep]
    if path:
        expression = along(path, einsum, operands)
        return [lambda: np.asarray(expression(*operands), order="C")]
    if phase == "Eager":
        x, y = operands[:2]
        return [lambda: x + y] if function == "add" else [lambda: np.einsum(einsum, *operands)]
    if not einsum:
        return []
    if einsum == "ij,jk->ik":
        return [lambda: np.matmul(*operands)]
    path = np.einsum_path(einsum, *operands, optimize="greedy")[0]
    expression = along(None, einsum, operands)
    return [
        lambda: np.asarray(np.einsum(einsum, *operands, optimize=path), order="C"),
        lambda: np.asarray(expression(*operands), order="C"),
    ]


def with_torch(
    operands, phase, path, einsum=None, function=None, gradient=None, factors=None, op=None, upload=None, **_
):
    import torch

    tensors = [(upload or torch.from_numpy)(x) for x in operands]
    if op:
        return one_op(torch, op, tensors)
    if factors:
        return [factorise(torch, factors, *tensors)]
    if phase != "Warm" or not (einsum or function or gradient):
        return []
    if path:
        expression = along(path, einsum, operands)
        return [lambda: expression(*tensors, backend="torch").contiguous()]
    if not einsum:
        return torch_function(tensors, function, gradient, lambda body: body)
    if einsum == "ij,jk->ik":
        return [lambda: torch.matmul(*tensors)]
    return [lambda: torch.einsum(einsum, *tensors).contiguous()]


def with_inductor(
    operands: list[Any], phase: str, function: str | None = None, gradient: str | None = None, **_: Any
) -> list[Callable[[], Any]]:
    import torch

    # A Python loop would be unrolled.
    if phase != "Warm" or not (function or gradient) or function == "oscillator":
        return []
    torch.compiler.reset()
    return torch_function([torch.from_numpy(x) for x in operands], function, gradient, torch.compile)


def with_jax(operands, phase, path, result, einsum=None, function=None, gradient=None, op=None, imported=None, **_):
    import jax

    if phase == "Eager" and not (op and sweep.spelled(jax.numpy, op)):
        return []
    jax.config.update("jax_enable_x64", not imported)
    arrays = [jax.numpy.asarray(x) for x in operands]

    def with_gradients(*xs):
        loss = functools.partial(function_named(gradient), jax.numpy)
        value, gradients = jax.value_and_grad(loss, parameters_of(gradient))(*xs)
        return (*gradients, value)

    def traced_afresh():
        if op:
            return jax.jit(sweep.spelled(jax.numpy, op))
        if imported:
            body = importlib.import_module("library").FUNCTIONS.get(imported)
            body = body or getattr(importlib.import_module("imported"), imported.replace("-", "_"))
            return jax.jit(lambda *xs: body(*xs))
        if gradient:
            return jax.jit(lambda *xs: with_gradients(*xs))
        if function:
            return jax.jit(lambda *xs: function_named(function)(jax.numpy, *xs))
        return jax.jit(lambda *xs: jax.numpy.einsum(einsum, *xs, optimize=order(path)))

    compiled = traced_afresh()
    if not (einsum or op):
        Path(result).with_suffix(".mlir").write_text(compiled.lower(*arrays).as_text())
    if phase == "Prepare":
        value = compiled(*arrays)
        return [lambda: (traced_afresh().lower(*arrays).compile(), value)[1]]
    if isinstance(compiled(*arrays), tuple):
        return [lambda: jax.block_until_ready(compiled(*arrays))]
    return [lambda: compiled(*arrays).block_until_ready()]


def with_tblis(operands, phase, path, einsum=None, **_):
    try:
        import pytblis
    except ImportError:
        return []
    if phase != "Warm" or path or not einsum:
        return []
    inputs, output = einsum.split("->")
    extents = {label: n for term, x in zip(inputs.split(","), operands) for label, n in zip(term, x.shape)}
    out = np.zeros([extents[label] for label in output], operands[0].dtype)
    function = {1: pytblis.transpose_add, 2: pytblis.contract}.get(len(operands), pytblis.einsum)
    return [lambda: function(einsum, *operands, out=out)]


def with_python(
    operands: list[Any], phase: str, path: list[list[int]] | None, einsum: str | None = None, **case: Any
) -> list[Callable[[], Any]]:
    import tenloom

    if einsum and path:
        steps = order(path)
        return [lambda: tenloom.einsum(einsum, *operands, optimize=steps)]
    if einsum:
        return [lambda: tenloom.einsum(einsum, *operands)]
    if phase == "Eager" and case.get("function") == "add":
        x, y = map(tenloom.asarray, operands)
        return [lambda: x + y]
    if phase != "Warm" or not case.get("function"):
        return []
    compiled = tenloom.jit(functools.partial(function_named(case["function"]), tenloom))
    arrays = [tenloom.asarray(x) for x in operands]
    return [lambda: compiled(*arrays)]


def timed(call, count):
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def best_time(call, seconds):
    """Short calls are timed in batches, since the clock itself takes time."""
    start, best = time.perf_counter(), timed(call, 1)
    while time.perf_counter() - start < seconds:
        best = min(best, timed(call, int(min(max(2e-4 / best, 1), 1e4))))
    return best


def load_on_gpu(operands, result, **case):
    import gpu

    if gpu.DEVICE is None:
        return []
    ways = [gpu.copying(operands, result)] if sys.argv[1] == "copy" else with_torch(operands, upload=gpu.upload, **case)
    for way in ways:
        found = way().cpu()
        if sys.argv[1] != "copy":
            np.save(result, found)
    return [gpu.finished(way) for way in ways]


@functools.cache
def jax_runs_on(processor: str) -> bool:
    """Starts JAX, and tells whether it has this processor. By default it takes any GPU, and most of its memory."""
    os.environ["JAX_PLATFORMS"] = "cpu" if processor == "Cpu" else ""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    # As for PyTorch, f32 arithmetic may not use tensor cores.
    jax.config.update("jax_default_matmul_precision", "highest" if processor != "Cpu" else None)
    device = jax.devices()[0]
    if processor != "Cpu":
        print("jax:", "JAX has no GPU" if device.platform == "cpu" else device.device_kind, file=sys.stderr)
    return (device.platform == "cpu") == (processor == "Cpu")


def load(operands, result, processor, **case):
    operands = [np.load(path) for path in operands]
    if sys.argv[1] == "jax":
        if not jax_runs_on(processor):
            return []
    elif processor != "Cpu":
        return load_on_gpu(operands, result, **case)
    ways = globals()["with_" + sys.argv[1]](operands, result=result, **case)
    for way in ways:
        found = way()
        np.save(result, np.concatenate([np.ravel(x) for x in found]) if isinstance(found, tuple) else np.asarray(found))
    times = [timed(way, 1) for way in ways] if len(ways) > 1 else [0.0] * len(ways)
    return [way for way, seconds in zip(ways, times) if seconds <= 2 * min(times)]


calls = []
for line in sys.stdin:
    request = json.loads(line)
    if "Load" in request:
        calls = load(**request["Load"])
        answer = 0.0 if calls else None
    else:
        answer = min(best_time(call, request["Time"]["seconds"]) for call in calls)
    print(json.dumps(answer), flush=True)
