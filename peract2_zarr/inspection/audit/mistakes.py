"""The usual mistakes in a camera's calibration and frames, each as the change that undoes it."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

import numpy as np

from peract2_zarr.inspection.audit.moments import Moment
from peract2_zarr.rows.shots import Shot

Undo = Callable[[Shot], Shot]

INVERTED = "the extrinsics are inverted: world to camera, not camera to world"
_OPENGL = "the extrinsics have OpenGL's axes, for a camera that looks along -z"
_MOST_METRES = 20


def _inverted(shot: Shot) -> Shot:
    return dataclasses.replace(shot, camera_to_world=np.linalg.inv(shot.camera_to_world))


def _with_axes(shot: Shot, signs: tuple[int, int, int]) -> Shot:
    return dataclasses.replace(shot, camera_to_world=shot.camera_to_world * [*signs, 1])


def _flipped(shot: Shot, axis: int) -> Shot:
    return dataclasses.replace(
        shot,
        depth=None if shot.depth is None else np.flip(shot.depth, axis),
        rgb=None if shot.rgb is None else np.flip(shot.rgb, axis),
    )


def _in_metres(shot: Shot) -> Shot:
    if shot.depth is None or not np.nanmedian(shot.depth) > _MOST_METRES:
        return shot
    return dataclasses.replace(shot, depth=shot.depth.astype(np.float64) / 1000)


def undone(moments: Sequence[Moment], cameras: Collection[str], cause: str) -> list[Moment]:
    """The moments as they would be if these cameras had not had this mistake."""
    undo = MISTAKES[cause]
    mended = []
    for moment in moments:
        shots = {}
        for name, s in moment.shots.items():
            shots[name] = undo(s) if name in cameras else s
        mended.append(moment._replace(shots=shots))
    return mended


MISTAKES: dict[str, Undo] = {
    INVERTED: _inverted,
    _OPENGL: lambda shot: _with_axes(shot, (1, -1, -1)),
    "the extrinsics are inverted, and have OpenGL's axes": lambda shot: _with_axes(
        _inverted(shot), (1, -1, -1)
    ),
    "the focal lengths have the wrong sign, or the frames are turned half round": lambda shot: (
        _with_axes(shot, (-1, -1, 1))
    ),
    "the frames are upside down": lambda shot: _flipped(shot, 0),
    "the frames are mirrored": lambda shot: _flipped(shot, 1),
    "the depth is in millimetres": _in_metres,
}
