"""The functions of ../src/truncations.rs, over PyTorch or jax.numpy."""

from types import ModuleType
from typing import Any

CHI, PAIR = 48, 16
PARAMETERS = {"ctmrg": 3}


def four_of_400(xp: ModuleType, a: Any) -> Any:
    u, s, vh = xp.linalg.svd(a, full_matrices=False)
    return (u[:, :4] * s[:4]) @ vh[:4]


def ctmrg(xp: ModuleType, *operands: Any) -> Any:
    corner, row, site = (x - x.mean() for x in operands)
    grown = xp.einsum("ab,acs,bdt,stuv->cvdu", corner, row, row, site).reshape(CHI * PAIR, -1)
    values, vectors = xp.linalg.eigh((grown + grown.T) / 2)
    kept = xp.argsort(-abs(values))[:CHI]
    values, vectors = values[kept], vectors[:, kept].reshape(CHI, PAIR, CHI)
    row = xp.einsum("atc,abs,stuv,bvd->cdu", vectors, row, site, vectors)
    weights = values / xp.linalg.norm(values)
    return xp.einsum("cdu,c,d->", (row / xp.linalg.norm(row)) ** 2, weights, weights)
