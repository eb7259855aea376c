"""Frames that come as arrays, from any source, in the types that `Cameras` promises."""

import math
from collections.abc import Sequence

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing
from peract2_zarr.schema import SATURATED, Array
from peract2_zarr.settings import Settings

_NEAREST_METRES, _FARTHEST_METRES = 0.005, 20  # What a robot's camera can mostly be looking at.
_FLOAT_UNITS = ("unit", "metres")
_EXPECTED = {"rgb": "(H, W, 3) bytes", "depth": "(H, W) numbers", "mask": "(H, W) handles"}


def as_frame(array: Array, kind: str, what: str) -> Array:
    """rgb as (H, W, 3) uint8, a mask as (H, W) int32, and depth as (H, W) in its own unit."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    coloured = array.ndim == 3 and array.shape[2] in (3, 4) and array.size > 0
    plain = array.ndim == 2 and array.size > 0
    pixels = _as_bytes(array[..., :3]) if kind != "depth" and coloured else None
    if pixels is not None:
        if kind == "rgb":
            return pixels
        return pixels_to_handles(pixels)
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
    metres = with_holes(depth) * metres_per_unit
    if depth.dtype.kind == "f" and _typical(metres) < _NEAREST_METRES:
        raise DataError(
            f"{what} is about {_typical(depth):.3g}, which `depth_scale={metres_per_unit}` would "
            "put inside the lens. Give each camera its own unit with `depth_units=`."
        )
    return metres


def metric_depth(depth: Array, is_stated: bool, what: str, far: float = math.inf) -> Array:
    """Float64 metres from floats. Unless the user has said so, they have to look like metres."""
    typical = _typical(depth)
    if not is_stated and typical > min(_FARTHEST_METRES, 4 * far):
        raise DataError(
            f"{what} is about {typical:.4g}, which is hardly metres. Pass "
            "`embedded_depth='scaled'` `depth_scale=0.001` if it is millimetres, or else "
            "`embedded_depth='metres'`."
        )
    return with_holes(depth)


def with_holes(depth: Array) -> Array:
    """Float64, with 0 wherever a sensor says that it measured nothing."""
    with np.errstate(invalid="ignore"):  # Casting a signalling NaN.
        values = depth.astype(np.float64)
    values[~np.isfinite(values) | (values == SATURATED)] = 0
    return values


def describe_odd_metres(metres: Array) -> str | None:
    typical = _typical(metres)
    if typical < _NEAREST_METRES or typical > _FARTHEST_METRES:
        return f"is about {typical:.4g} m, which a robot's camera hardly sees"
    return None


def describe_open_unit(cameras: Sequence[str], settings: Settings) -> str:
    unit, metres = ({**settings.depth_units, **dict.fromkeys(cameras, u)} for u in _FLOAT_UNITS)
    return (
        f"the depth of {listing(cameras)} never exceeds 1, so its unit cannot be told. Pass "
        f"`depth_units={unit}` if it is 0 to 1 between the clipping planes, or else "
        f"`depth_units={metres}`. `embedded_depth=` says it for all cameras."
    )


def _typical(depth: Array) -> float:
    """The median of a frame without its holes, or NaN if it has nothing else."""
    stride = max(min(depth.shape) // 32, 1)
    sample = depth[::stride, ::stride]
    sample = with_holes(sample)
    seen = sample[sample > 0]
    if len(seen):
        return float(np.median(seen))
    return math.nan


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
