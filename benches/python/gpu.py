"""PyTorch on a GPU, and a plain copy on it."""

import sys

import numpy as np
import torch

# The aim is stated for f32 arithmetic, without tensor cores.
torch.set_float32_matmul_precision("highest")

DEVICE = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
if DEVICE is None:
    print(f"{sys.argv[1]}: PyTorch has no GPU", file=sys.stderr)
elif DEVICE.type == "cuda":
    print(f"{sys.argv[1]}: {torch.cuda.get_device_name()}", file=sys.stderr)


def upload(x):
    return torch.from_numpy(x).to(DEVICE)


def finished(way):
    def call():
        result = way()
        torch.accelerator.synchronize()
        return result

    return call


def copying(operands, result):
    """Moves as many bytes as reading each operand and writing the result once does."""
    moved = sum(x.nbytes for x in operands) + np.load(result, mmap_mode="r").nbytes
    source, target = (torch.ones(moved // 8 + 1, device=DEVICE) for _ in range(2))
    return lambda: target.copy_(source)
