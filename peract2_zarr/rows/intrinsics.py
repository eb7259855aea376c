"""Notice intrinsics that belong to frames of another size, and scale them to fit."""

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.rows.resize import Size, scale_intrinsics
from peract2_zarr.schema import Array
from peract2_zarr.settings import Settings

_OFF_CENTRE = 0.2  # How far a real principal point may be from the centre, in half frames.
_NEAR_A_SENSOR = 0.08
_SENSORS = (
    (240, 320),
    (240, 424),
    (360, 640),
    (480, 640),
    (480, 848),
    (540, 960),
    (576, 640),
    (600, 800),
    (720, 1280),
    (768, 1024),
    (960, 1280),
    (1080, 1920),
)
_SQUARES = tuple((2**power, 2**power) for power in range(5, 12))  # What simulators render.


def _implied(intrinsics: Array) -> Array:
    """Twice the principal point, as (height, width)."""
    return 2 * intrinsics[[1, 0], 2]


def _is_from_pyrep(intrinsics: Array) -> bool:
    """PyRep has negative focal lengths, and puts the principal point at just half the size."""
    return bool(intrinsics[0, 0] < 0 and (_implied(intrinsics) % 1 == 0).all())


def _proven_size(intrinsics: Array, size: Size) -> Size | None:
    """The other size whose very centre the principal point is, unless a crop explains it too."""
    sides = _implied(intrinsics)
    for old in (sides, sides + 1):  # The centre may be given as (size - 1) / 2.
        if (old % 1).any() or (old < 1).any() or (np.abs(old - size) <= 1).any():
            continue
        height = int(old[0])
        width = int(old[1])
        same_shape = height * size[1] == width * size[0]
        is_far_off = (np.abs(old - size) > _OFF_CENTRE * np.array(size)).all()
        is_usual = (height, width) in (*_SENSORS, *_SQUARES)
        if is_usual or (same_shape and (is_far_off or _is_from_pyrep(intrinsics))):
            rival = (height + 1, width + 1)  # On square frames both ways of counting fit.
            if not is_usual and rival in _SQUARES:
                return rival
            return height, width
    return None


def intrinsics_fit(intrinsics: Array, size: Size) -> bool:
    """Whether the principal point is about in the middle of a frame of (height, width)."""
    allowed = 1
    if not _is_from_pyrep(intrinsics):
        allowed = np.maximum(_OFF_CENTRE * np.array(size), 1)
    is_central = (np.abs(_implied(intrinsics) - size) <= allowed).all()
    return bool(is_central) and _proven_size(intrinsics, size) is None


def describe_misfit(intrinsics: Array, size: Size) -> str:
    return (
        f"frames are {size[1]}x{size[0]}, but the principal point is at "
        f"({intrinsics[0, 2]:.4g}, {intrinsics[1, 2]:.4g})"
    )


def fitted_intrinsics(intrinsics: Array, size: Size, camera: str, settings: Settings) -> Array:
    """A camera matrix for frames of `size`. One that needs no change is returned itself."""
    if settings.cropped:
        return intrinsics
    given = settings.calibrated_size_of(camera)
    if given and _distance(intrinsics, given) < min(_distance(intrinsics, size), _OFF_CENTRE):
        return scale_intrinsics(intrinsics, given, size)
    if intrinsics_fit(intrinsics, size):
        return intrinsics
    old = _proven_size(intrinsics, size)
    likely = _likely_size(intrinsics, size)
    if old is None and settings.rescale_intrinsics:
        old = likely
    if old is None:
        is_resize = likely is not None and likely[0] != size[0] and likely[1] != size[1]
        example = list(likely) if likely and is_resize else ""
        raise DataError(
            f"{camera}'s {describe_misfit(intrinsics, size)}, so points would be misplaced. Pass "
            f"`calibrated_size={example}` if the frames were resized from that height and width, "
            "or `cropped=True` if they were cropped and the intrinsics allow for it."
        )
    return scale_intrinsics(intrinsics, old, size)


def _distance(intrinsics: Array, size: Size) -> float:
    """Of the principal point from the centre of a frame, in half frames."""
    return float(np.abs(_implied(intrinsics) / size - 1).max())


def _likely_size(intrinsics: Array, size: Size) -> Size | None:
    if _is_from_pyrep(intrinsics):
        height, width = _implied(intrinsics)
        if min(height, width) >= 1:
            return int(height), int(width)
        return None
    factors = (2, 3, 4, 5, 6, 8, 1 / 2, 1 / 4)
    multiples = [(max(round(size[0] * f), 1), max(round(size[1] * f), 1)) for f in factors]
    nearest = min([*_SENSORS, *multiples], key=lambda old: _distance(intrinsics, old))
    if _distance(intrinsics, nearest) <= _NEAR_A_SENSOR:
        return nearest
    return None
