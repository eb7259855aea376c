"""The few rows of an episode whose frames are examined."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.geometry import points_to_pixels
from peract2_zarr.geometry.poses import POSITION
from peract2_zarr.rows.shots import Shot, shots_at
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array

_MOMENTS = 3


class Moment(NamedTuple):
    hands: Array  # (hands, 3)
    shots: dict[str, Shot]  # By camera.


def moments_of(rows: EpisodeRows) -> list[Moment]:
    """Its first row, its last, and one between."""
    seen = rows.observed
    places = np.unique(np.linspace(0, len(seen) - 1, _MOMENTS).astype(int))
    moments = []
    for at in seen[places].tolist():
        shots = {shot.camera: shot for shot in shots_at(rows, at, for_audit=True)}
        moments.append(Moment(rows.episode.states[at, :, POSITION], shots))
    return moments


def only(moments: Sequence[Moment], is_kept: Callable[[Shot], bool]) -> list[Moment]:
    kept = []
    for moment in moments:
        shots = {name: shot for name, shot in moment.shots.items() if is_kept(shot)}
        kept.append(moment._replace(shots=shots))
    return kept


def cameras_in(moments: Sequence[Moment]) -> list[str]:
    shots: dict[str, Shot] = {}
    for moment in moments:
        shots |= moment.shots
    return list(shots)


def of_camera(moments: Sequence[Moment], camera: str) -> list[tuple[Array, Shot]]:
    """The hands and the camera's shot, for each moment that has one."""
    return [(moment.hands, moment.shots[camera]) for moment in moments if camera in moment.shots]


def is_on_a_wrist(camera: str) -> bool:
    return re.search("wrist|hand|gripper", camera) is not None


def has_moved(one: Shot, other: Shot) -> bool:
    """By more than a centimetre, or a degree or two."""
    change = abs(one.camera_to_world - other.camera_to_world)[:3]
    return bool((change > [0.03, 0.03, 0.03, 0.01]).any())


def is_fixed(moments: Sequence[Moment], camera: str) -> bool:
    shots = [shot for _, shot in of_camera(moments, camera)]
    return not is_on_a_wrist(camera) and not any(has_moved(shots[0], shot) for shot in shots)


def can_project(shot: Shot) -> bool:
    matrices = shot.camera_to_world, shot.intrinsics
    return all(np.isfinite(matrix).all() and np.linalg.det(matrix) for matrix in matrices)


class Projection(NamedTuple):
    """Points as a camera has them. Each is (points,)."""

    columns: Array
    rows: Array
    depths: Array
    are_in_frame: Array


def project(points: Array, shot: Shot) -> Projection:
    with np.errstate(invalid="ignore", over="ignore"):
        pixels, depths = points_to_pixels(points, shot.intrinsics, shot.camera_to_world)
        pixels = np.rint(pixels)
        are_within = ((pixels >= 0) & (pixels < shot.size[::-1])).all(axis=1)
    are_in_frame = are_within & (depths > 0.02)
    columns, rows = np.where(are_in_frame[:, None], pixels, 0).astype(int).T
    return Projection(columns, rows, depths, are_in_frame)
