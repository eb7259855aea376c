"""The statistics by which LeRobot normalises, for an episode or for the whole dataset."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from peract2_zarr.schema import Array

Statistics = dict[str, dict[str, list[Any]]]

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_PIXEL_STRIDE = 4
_HALVES = np.arange(0x7C00, dtype=np.uint16).view(np.float16)  # From 0 to the largest, in order.


def count_pixels(frames: Array) -> Array:
    """(channels, values) how often each value occurs in (rows, [3,] H, W), on a coarse grid."""
    sample = frames[..., ::_PIXEL_STRIDE, ::_PIXEL_STRIDE]
    if frames.ndim == 4:
        return np.stack([np.bincount(sample[:, c].ravel(), minlength=256) for c in range(3)])
    metres = np.nan_to_num(sample, posinf=0).clip(0, _HALVES[-1]).astype(np.float16)
    return np.bincount(np.abs(metres).view(np.uint16).ravel(), minlength=len(_HALVES))[None]


def _of_numbers(values: Array) -> dict[str, Array]:
    values = values.reshape(len(values), *(values.shape[1:] or (1,))).astype(np.float64)
    plain = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    quantiles = np.quantile(values, list(_QUANTILES.values()), axis=0)
    return plain | dict(zip(_QUANTILES, quantiles, strict=True))


def _of_pixels(counts: Array) -> dict[str, Array]:
    """Colour runs from 0 to 1, and depth is in metres. Each value is (channels, 1, 1)."""
    if len(counts) == 3:
        values = np.arange(256) / 255
    else:
        values = _HALVES.astype(np.float64)
    running = counts.cumsum(axis=1)
    total = running[:, -1:]
    mean = (counts * values).sum(axis=1, keepdims=True) / total
    variance = (counts * (values - mean) ** 2).sum(axis=1, keepdims=True) / total
    found = {"mean": mean, "std": np.sqrt(variance)}
    for name, share in ({"min": 0, "max": 1} | _QUANTILES).items():
        found[name] = values[(running < np.maximum(share * total, 1)).sum(axis=1)]
    return {name: value.reshape(-1, 1, 1) for name, value in found.items()}


def describe(columns: Mapping[str, Array], pixels: Mapping[str, Array], rows: slice) -> Statistics:
    """`pixels` has the counts of these rows, by feature."""
    found = {key: _of_numbers(values[rows]) for key, values in columns.items()}
    found |= {key: _of_pixels(counts) for key, counts in pixels.items()}
    count = {"count": [len(columns["index"][rows])]}
    described = {}
    for key, measures in found.items():
        described[key] = {name: values.tolist() for name, values in measures.items()} | count
    return described
