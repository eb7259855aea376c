"""Let one formula serve NumPy and torch, without importing torch."""

import sys
from typing import Any

import numpy as np

Tensor = Any  # A NumPy array or a torch tensor; results are of the same kind.


def namespace(value: Tensor) -> Any:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return torch
    return np


def floating(value: Tensor) -> Tensor:
    """`value` in float32 or wider: float16 is too coarse to compute in."""
    xp = namespace(value)
    if xp is np:
        value = np.asarray(value)
        return value.astype(np.promote_types(value.dtype, np.float32), copy=False)
    return value.to(xp.promote_types(value.dtype, xp.float32))


def like(value: Any, other: Tensor) -> Tensor:
    """`value` with the kind, type and device of `other`."""
    xp = namespace(other)
    if xp is np:
        return np.asarray(value, dtype=other.dtype)
    return xp.as_tensor(value, dtype=other.dtype, device=other.device)


def indices_for(indices: Any, other: Tensor) -> Tensor:
    """Whole numbers with which `other` can be indexed."""
    xp = namespace(other)
    if xp is np:
        return indices
    return xp.as_tensor(indices, device=other.device)


def to_numpy(value: Any) -> Any:
    if namespace(value) is np:
        return np.asarray(value)
    value = value.detach().cpu()
    return (value.float() if "bfloat" in str(value.dtype) else value).numpy()


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` in full precision. torch's own would round to 16 bits under autocast or TF32."""
    if namespace(a) is np:
        return a @ b
    return sum(a[..., :, k, None] * b[..., None, k, :] for k in range(a.shape[-1]))


def length(vector: Tensor) -> Tensor:
    return namespace(vector).sqrt((vector * vector).sum(-1))


def unit(vector: Tensor) -> Tensor:
    vector = floating(vector)
    return vector / length(vector)[..., None]


def join(*parts: Tensor) -> Tensor:
    """Concatenate along the last axis."""
    return namespace(parts[0]).concatenate(parts, -1)
