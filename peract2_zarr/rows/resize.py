"""Resize frames, and the intrinsics with them.

Pixel u of the result looks along the ray of pixel u * old / new of the source, so the intrinsics
are simply scaled, as they would be had the simulator rendered the new size.
"""

import functools

import numpy as np

from peract2_zarr.schema import Array

Size = tuple[int, int]


def scale_intrinsics(intrinsics: Array, old: Size, new: Size) -> Array:
    return intrinsics * np.array([[new[1] / old[1]], [new[0] / old[0]], [1]])


def resize_nearest(frame: Array, size: Size) -> Array:
    """For depth and masks, where a blend of two surfaces is a point on neither."""
    rows = _nearest(frame.shape[0], size[0])
    columns = _nearest(frame.shape[1], size[1])
    return frame[rows[:, None], columns]


def _nearest(old: int, new: int) -> Array:
    return np.minimum((2 * np.arange(new) * old + new) // (2 * new), old - 1)


def resize_colour(frame: Array, size: Size) -> Array:
    """(H, W, 3) uint8, each pixel the mean over its footprint. Integers, so the same anywhere."""
    total = frame
    scale = 1
    for axis, new in enumerate(size):
        taps, weights = _footprints(frame.shape[axis], new)
        shape = (-1, *[1] * (2 - axis))
        total = sum(  # type: ignore[assignment]
            total.take(tap, axis) * weight.reshape(shape)
            for tap, weight in zip(taps, weights, strict=True)
        )
        scale *= int(weights[:, 0].sum())
    return ((total + scale // 2) // scale).astype(np.uint8)


@functools.lru_cache(16)
def _footprints(old: int, new: int) -> tuple[Array, Array]:
    """(taps, new) source pixels and their overlaps with each footprint, in 1 / (2 new) pixels."""
    half = max(old, new)
    centres = 2 * old * np.arange(new)
    taps = (centres - half + new) // (2 * new) + np.arange(half // new + 2)[:, None]
    overlaps = np.minimum(centres + half, (2 * taps + 1) * new) - np.maximum(
        centres - half, (2 * taps - 1) * new
    )
    weights = np.maximum(overlaps, 0)
    used = weights.any(axis=1)
    return np.clip(taps[used], 0, old - 1), weights[used] // np.gcd.reduce(weights, axis=None)
