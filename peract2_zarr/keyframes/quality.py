"""Measures of how well keyframes describe a recording."""

import itertools
from collections.abc import Sequence

import numpy as np

from peract2_zarr.geometry import rotation_angle
from peract2_zarr.geometry.poses import POSITION, QUATERNION
from peract2_zarr.schema import Array

IDLE_METRES = 0.005
IDLE_DEGREES = 2.0
MOVING_METRES = 0.1  # A second, both into a step and out of it.
MOVING_DEGREES = 45.0


def motion(a: Array, b: Array) -> tuple[Array, Array]:
    """Metres and degrees, each (...), between poses (..., 7 or more)."""
    a = np.asarray(a, float)
    b = np.asarray(b, float)
    metres = np.linalg.norm(b[..., POSITION] - a[..., POSITION], axis=-1)
    return metres, np.degrees(rotation_angle(a[..., QUATERNION], b[..., QUATERNION]))


def is_idle(current: Array, target: Array, grips_move: Array) -> Array:
    """(...) whether no hand in (..., hands, 7 or more) moves, and no gripper in (..., hands)."""
    metres, degrees = motion(current, target)
    stands = (metres < IDLE_METRES) & (degrees < IDLE_DEGREES)
    return np.asarray((stands & ~grips_move).all(axis=-1))


def is_still(poses: Array) -> Array:
    """(hands,) whether a hand in (steps, hands, 7) stays within 1 mm and 0.1 degrees throughout."""
    metres, degrees = motion(poses[:1], poses)
    return (metres.max(axis=0) < 0.001) & (degrees.max(axis=0) < 0.1)


def in_flight(poses: Array, steps: Array, fps: float | None) -> Array:
    """For each of `steps`, whether a hand of (steps, hands, 7) passes through it at speed."""
    metres, degrees = motion(poses[:-1], poses[1:])
    if fps is None:
        fast = metres > np.quantile(metres.max(axis=1), 0.9) / 4
    else:
        fast = (metres * fps > MOVING_METRES) | (degrees * fps > MOVING_DEGREES)
    fast = np.pad(fast, ((1, 1), (0, 0)))
    return (fast[steps] & fast[steps + 1]).any(axis=1)


def segment_distance(point: Array, start: Array, end: Array) -> Array:
    """(...) distance of points (..., 3) from the straight segments `start` to `end`."""
    along = end - start
    offset = point - start
    squared = np.maximum(_dot(along, along), 1e-300)
    away = offset - (np.clip(_dot(offset, along), 0, squared) / squared)[..., None] * along
    return np.sqrt(_dot(away, away))


def arc_angle(quat: Array, start: Array, end: Array) -> Array:
    """(...) degrees between unit quaternions and the shortest turn from `start` to `end`."""
    cosine = _dot(start, end)
    end = np.where(cosine[..., None] < 0, -end, end)
    cosine = np.abs(cosine)
    across = end - cosine[..., None] * start
    sine = np.sqrt(_dot(across, across))
    x = _dot(quat, start)
    y = _dot(quat, across) / np.maximum(sine, 1e-9)
    # The nearest point of the great circle counts only if it lies between the two ends.
    inside = (x * y > 0) & (np.abs(y) * cosine < np.abs(x) * sine)
    nearest = np.where(inside, np.hypot(x, y), np.maximum(np.abs(x), np.abs(_dot(quat, end))))
    return np.degrees(2 * np.arccos(np.minimum(nearest, 1)))


def path_error(poses: Array, steps: Sequence[int]) -> float:
    """The furthest that a hand in (steps, hands, 7) is from the segment between its keyframes."""
    xyz = poses[..., POSITION]
    pairs = [(a, b) for a, b in itertools.pairwise(steps) if b > a + 1]
    errors = (segment_distance(xyz[a:b], xyz[a], xyz[b]).max() for a, b in pairs)
    return float(max(errors, default=0))


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)
