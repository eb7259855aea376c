"""Rules that each row of a small array has to meet on its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from peract2_zarr.geometry.cameras import is_camera_matrix, is_rigid
from peract2_zarr.geometry.poses import GRIPPER, QUATERNION
from peract2_zarr.messages.faults import Fault
from peract2_zarr.model.fields import CALIBRATION
from peract2_zarr.model.signals import POSE_ARRAYS
from peract2_zarr.schema import UNIT_TOLERANCE, Array
from peract2_zarr.store.reading.group import Group


class Loaded(NamedTuple):
    values: Array
    known: Array  # (rows,) false where the chunk could not be read.


def _any(mask: Array) -> Array:
    return np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))


def check_values(loaded: dict[str, Loaded], group: Group) -> Iterator[Fault]:
    for name, (values, known) in loaded.items():
        usable = known.copy()
        for bad, message in _rules(name, values, group):
            for row in np.flatnonzero(bad & usable).tolist():
                value = ""
                if values.ndim == 1:
                    value = f" (it is {values[row]})"
                yield Fault(name, message + value, row)
            usable &= ~bad


def _rules(name: str, values: Array, group: Group) -> Iterator[tuple[Array, str]]:
    metadata = group.metadata
    lacking = (metadata.lacking or {}).get(name, ())
    if lacking and name in CALIBRATION and values.shape[1:2] == (len(metadata.cameras),):
        values = values[:, [camera not in lacking for camera in metadata.cameras]]
    if values.dtype.kind == "f":
        yield _any(~np.isfinite(values)), "a value is NaN or infinite"
        values = np.nan_to_num(values, posinf=0, neginf=0).astype(np.float64)
    if name in POSE_ARRAYS:
        lengths = np.linalg.norm(values[..., QUATERNION], axis=-1)
        yield _any(np.abs(lengths - 1) > UNIT_TOLERANCE), "a quaternion is not of unit length"
        yield (
            _any((values[..., GRIPPER] < 0) | (values[..., GRIPPER] > 1)),
            "gripper_open is outside 0 to 1",
        )
    elif name == "extrinsics":
        yield _any(~is_rigid(values)), "a camera's transform is not rigid"
    elif name == "intrinsics":
        bad = ~is_camera_matrix(values)
        yield _any(bad), "it is no camera matrix: a focal length is 0, or the last row is not 0 0 1"
    elif name == "task_id" and metadata.tasks:
        count = len(metadata.tasks)
        yield (values < 0) | (values >= count), f"the id is not one of the {count} tasks"
    elif name == "episode_id" and metadata.episodes:
        count = len(metadata.episodes)
        yield (values < 0) | (values >= count), f"the id is not one of the {count} episodes"
    elif name == "variation":
        yield values < 0, "the variation is negative"
