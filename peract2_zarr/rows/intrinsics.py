"""Notice intrinsics that belong to frames of another size, and scale them to fit."""

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.rows.resize import Size, scale_intrinsics
from peract2_zarr.schema import Array

_OFF_CENTRE = 0.2  # How far a real principal point may be from the centre, in half frames.
_SENSORS = (
    *((240, 320), (240, 424), (360, 640), (480, 640), (480, 848), (540, 960), (576, 640)),
    *((600, 800), (720, 1280), (768, 1024), (960, 1280), (1080, 1920)),
)


def _implied(intrinsics: Array) -> tuple[Array, bool]:
    """Twice the principal point as (height, width); and whether a simulator put it just there."""
    sides = 2 * intrinsics[[1, 0], 2]
    return sides, bool(intrinsics[0, 0] < 0 and (sides % 1 == 0).all())


def intrinsics_fit(intrinsics: Array, size: Size) -> bool:
    """Whether the principal point is about in the middle of a frame of (height, width)."""
    sides, exact = _implied(intrinsics)
    allowed = 1 if exact else np.maximum(_OFF_CENTRE * np.array(size), 1)
    return bool((np.abs(sides - size) <= allowed).all())


def describe_misfit(intrinsics: Array, size: Size) -> str:
    return (
        f"frames are {size[1]}x{size[0]}, but the principal point is at "
        f"({intrinsics[0, 2]:.4g}, {intrinsics[1, 2]:.4g})"
    )


def fitted_intrinsics(intrinsics: Array, size: Size, camera: str) -> Array:
    """One camera matrix for frames of `size`. One that fits already stays as it is."""
    if intrinsics_fit(intrinsics, size):
        return intrinsics
    sides, exact = _implied(intrinsics)
    factors = (2, 3, 4, 5, 6, 8, 1 / 2, 1 / 4)
    sizes = np.array([*_SENSORS, *np.outer(factors, size)]) if not exact else sides[None]
    errors = np.abs(sides / np.maximum(sizes, 1) - 1).max(axis=1)
    if not errors.min() <= 0.08:
        raise DataError(
            f"{camera}'s {describe_misfit(intrinsics, size)}, which fits no usual size of frame. "
            "Correct the intrinsics, or leave out `rescale_intrinsics=True`."
        )
    return scale_intrinsics(intrinsics, tuple(sizes[errors.argmin()]), size)
