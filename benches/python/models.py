"""Times the examples `gpt2` and `resnet` in PyTorch or JAX.

Usage: models.py torch|jax gpt2 FOLDER TOKEN,TOKEN,... COUNT
       models.py torch|jax resnet FOLDER IMAGE.npy
"""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from families import Array, is_torch, softmax_64, standardised
from safetensors.numpy import load_file

Weights = dict[str, Array]

library, model, folder, *arguments = sys.argv[1:]
xp = importlib.import_module("jax.numpy" if library == "jax" else library)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return xp.inference_mode()(function) if is_torch(xp) else importlib.import_module("jax").jit(function)


def best_time(call: Callable[[], object]) -> str:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return f"{1000 * min(once() for _ in range(10)):.1f} ms"


def gpt2(w: Weights, tokens: Array, start: int, caches: list[list[Array]]) -> tuple[Array, list[list[Array]]]:
    def linear(x: Array, name: str) -> Array:
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(x: Array, name: str) -> Array:
        return standardised(xp, x, (1,)) * w[f"{name}.weight"] + w[f"{name}.bias"]

    def stored(cache: Array, new: Array) -> Array:
        return cache.index_copy_(1, positions, new) if is_torch(xp) else cache.at[:, positions].set(new)

    positions, updated = xp.arange(len(tokens)) + start, []
    x = w["wte.weight"][tokens] + w["wpe.weight"][positions]
    for i, (keys, values) in enumerate(caches):
        parts = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").reshape(len(x), 3, 12, 64)
        q, k, v = (parts[:, part].swapaxes(0, 1) for part in range(3))
        keys, values = stored(keys, k), stored(values, v)
        scores = xp.where(xp.arange(keys.shape[1]) <= positions[:, None], q @ keys.mT / 8, -np.inf)
        x = x + linear((softmax_64(xp, scores) @ values).swapaxes(0, 1).reshape(x.shape), f"h.{i}.attn.c_proj")
        h = linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
        x = x + linear(0.5 * h * (1 + xp.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h * h * h))), f"h.{i}.mlp.c_proj")
        updated.append([keys, values])
    return w["wte.weight"] @ norm(x[-1:], "ln_f")[0], updated


def time_gpt2(w: Weights, prompt: list[int], count: int) -> None:
    step, text = compiled(gpt2), xp.asarray(prompt)
    caches = [[xp.zeros((12, len(prompt) + count, 64)) for _ in "kv"] for _ in range(12)]
    print("prompt", best_time(lambda: int(step(w, text, 0, caches)[0].argmax())))
    print("token", best_time(lambda: int(step(w, text[:1], len(prompt), caches)[0].argmax())))


def folded(w: Weights) -> Weights:
    """Each convolution's kernel and bias, with its batch normalisation in them, in the library's faster layout."""
    result = {name: w[name] for name in ("fc.weight", "fc.bias")}
    for norm in (name.removesuffix(".running_var") for name in w if name.endswith(".running_var")):
        name = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
        scale = w[f"{norm}.weight"] / xp.sqrt(w[f"{norm}.running_var"] + 1e-5)
        kernel = w[f"{name}.weight"] * scale[:, None, None, None]
        result[name] = kernel.to(memory_format=xp.channels_last) if is_torch(xp) else kernel.transpose(2, 3, 1, 0)
        result[f"{name}.bias"] = w[f"{norm}.bias"] - w[f"{norm}.running_mean"] * scale
    return result


def resnet(w: Weights, image: Array) -> Array:
    lax: Any = None if is_torch(xp) else importlib.import_module("jax.lax")

    def conv(x: Array, name: str, stride: int) -> Array:
        kernel, bias = w[name], w[f"{name}.bias"]
        if is_torch(xp):
            return xp.conv2d(x, kernel, bias, stride, kernel.shape[2] // 2)
        padding, layout = [(kernel.shape[0] // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, layout) + bias

    x = ((image / 255 - xp.asarray([0.485, 0.456, 0.406])) / xp.asarray([0.229, 0.224, 0.225]))[None]
    if is_torch(xp):
        x = xp.max_pool2d(conv(x.permute(0, 3, 1, 2), "conv1", 2).relu_(), 3, 2, 1)
    else:
        padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
        x = lax.reduce_window(conv(x, "conv1", 2).clip(0), -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    for block in sorted(name.removesuffix(".conv2") for name in w if name.endswith(".conv2")):
        halves = f"{block}.downsample.0" in w
        residual = conv(conv(x, f"{block}.conv1", 1 + halves).clip(0), f"{block}.conv2", 1)
        x = (residual + (conv(x, f"{block}.downsample.0", 2) if halves else x)).clip(0)
    return w["fc.weight"] @ x.mean((0, 2, 3) if is_torch(xp) else (0, 1, 2)) + w["fc.bias"]


def time_resnet(w: Weights, image: Array) -> None:
    classify = compiled(resnet)
    print("image", best_time(lambda: int(classify(w, image).argmax())))
    print("logits", np.sort(np.asarray(classify(w, image)))[:-6:-1])


weights = {name: xp.asarray(x) for name, x in load_file(f"{folder}/model.safetensors").items()}
if model == "gpt2":
    time_gpt2(weights, [int(token) for token in arguments[0].split(",")], int(arguments[1]))
else:
    time_resnet(folded(weights), xp.asarray(np.load(arguments[0])))
