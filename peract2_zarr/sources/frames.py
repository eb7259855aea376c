"""Frames that come as arrays, from any source, in the types that `Cameras` promises."""

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array

_EXPECTED = {"rgb": "(H, W, 3) bytes", "depth": "(H, W) numbers", "mask": "(H, W) handles"}


def as_frame(array: Array, kind: str, what: str) -> Array:
    """rgb as (H, W, 3) uint8, a mask as (H, W) int32, and depth as (H, W) in its own unit."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    coloured = array.ndim == 3 and array.shape[2] in (3, 4) and array.size > 0
    plain = array.ndim == 2 and array.size > 0
    if kind != "depth" and coloured and (pixels := _as_bytes(array[..., :3])) is not None:
        return pixels if kind == "rgb" else pixels_to_handles(pixels)
    if kind == "mask" and plain and (np.abs(array) < 2**31).all() and (array % 1 == 0).all():
        return array.astype(np.int32)
    if kind == "depth" and plain and array.dtype.kind in "fiu":
        return array
    raise DataError(
        f"{what} is {array.dtype} {array.shape}, where {_EXPECTED[kind]} are expected. Correct "
        "it, or pass `images='none'`."
    )


def scaled_depth(depth: Array, metres_per_unit: float | None, what: str) -> Array:
    """Float64 metres from a sensor's own numbers, whose unit no file records."""
    if metres_per_unit is None:
        raise DataError(
            f"{what} holds {depth.dtype} numbers, whose unit is not recorded. Pass "
            "`depth_scale=0.001` if they are millimetres, or else the metres in one unit."
        )
    return depth.astype(np.float64) * metres_per_unit


def pixels_to_handles(pixels: Array) -> Array:
    """(H, W) int32 from (H, W, 3), red being the low byte."""
    wide = pixels.astype(np.int32)
    return wide[..., 0] | wide[..., 1] << 8 | wide[..., 2] << 16


def _as_bytes(array: Array) -> Array | None:
    """Colours as uint8, from whole numbers up to 255 or floats up to 1."""
    if array.dtype == np.uint8:
        return array
    top = 1 if array.dtype.kind == "f" else 255
    if not ((array >= 0) & (array <= top)).all():
        return None
    return np.rint(array * (255 / top)).astype(np.uint8)
