"""Move the whole scene: everything in a batch that has a place in the world."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from peract2_zarr.geometry import quat_xyzw_to_matrix
from peract2_zarr.geometry.backend import Tensor, floating, join, like, namespace, product, to_numpy
from peract2_zarr.geometry.poses import GRIPPER, POSITION, QUATERNION
from peract2_zarr.geometry.rotations import compose
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.model.signals import JOINT_ARRAYS, POSE_ARRAYS
from peract2_zarr.schema import Array
from peract2_zarr.transforms.step import (
    CLOUDS,
    POINTS,
    Batch,
    RandomStep,
    as_box,
    check_range,
    draw,
)

_TRIES = 32


@dataclass(frozen=True)
class RandomRigid(RandomStep):
    """Shift and turn poses, extrinsics and clouds by one transform a row. No pixel changes.

    The joint arrays would no longer match, and are dropped.

    Args:
        shift: The most that the scene moves along each axis, in metres: one number, or three.
        yaw_degrees: The most that it turns about the vertical, either way.
        bounds: Two corners, `((x, y, z), (x, y, z))`, between which every target has to stay. A
            row for which none of 32 draws fits is left where it is.
        centre: The point to turn about. Default: midway between the hands.
    """

    shift: float | Sequence[float] = 0.1
    yaw_degrees: float = 45.0
    bounds: Any = None
    centre: Sequence[float] | None = None

    drops = JOINT_ARRAYS
    widens = ("extrinsics",)
    moves_the_hands = True

    def __post_init__(self) -> None:
        if np.size(self.shift) not in (1, 3) or (self.centre is not None and len(self.centre) != 3):
            raise UsageError("shift is one number or three, and centre is three.")
        check_range("shift", self.shift, 0, 1000)
        check_range("yaw_degrees", self.yaw_degrees, 0, 180)
        if self.bounds is not None:
            as_box("bounds", self.bounds)

    @property
    def needs(self) -> tuple[str, ...]:
        names = []
        if self.centre is None:
            names.append("proprioception")
        if self.bounds is not None:
            names.append("action")
        return tuple(names)

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        quats, world = self._transforms(batch, generators)
        for name in filter(batch.__contains__, POSE_ARRAYS):
            pose = floating(batch[name])
            turned = compose(like(quats[:, None, None], pose), pose[..., QUATERNION])
            batch[name] = join(
                moved_points(pose[..., POSITION], world), turned, pose[..., GRIPPER:]
            )
        move_scene(batch, world)
        return batch

    def _transforms(
        self, batch: Batch, generators: list[np.random.Generator]
    ) -> tuple[Array, Array]:
        """(rows, 4) and (rows, 4, 4)."""
        rows = len(generators)
        tries = 1 if self.bounds is None else _TRIES
        draws = np.concatenate([draw(generators, tries, 4), np.zeros((rows, 1, 4))], axis=1)
        half = draws[..., 3] * np.radians(self.yaw_degrees) / 2
        quats = np.stack([0 * half, 0 * half, np.sin(half), np.cos(half)], axis=-1)
        centre = np.broadcast_to(self.centre if self.centre is not None else 0.0, (rows, 3))
        if self.centre is None:
            centre = to_numpy(batch["proprioception"])[:, -1, :, :3].astype(float).mean(axis=1)
        world = np.tile(np.eye(4), (rows, tries + 1, 1, 1))
        world[..., :3, :3] = quat_xyzw_to_matrix(quats)
        turned = (world[..., :3, :3] * centre[:, None, None]).sum(axis=-1)
        world[..., :3, 3] = centre[:, None] - turned + draws[..., :3] * self.shift
        first = np.zeros(rows, int)
        if self.bounds is not None:
            low, high = as_box("bounds", self.bounds)
            targets = to_numpy(batch["action"])[..., :3].reshape(rows, 1, -1, 3).astype(float)
            moved = targets @ world[..., :3, :3].swapaxes(-1, -2) + world[..., None, :3, 3]
            inside = ((low + 1e-6 <= moved) & (moved <= high - 1e-6)).all(axis=(2, 3))
            inside[:, -1] = True
            first = inside.argmax(axis=1)
        return quats[np.arange(rows), first], world[np.arange(rows), first]


def moved_points(points: Tensor, world: Array) -> Tensor:
    """(rows, ..., 3) under each row's (4, 4), worked out in the same order for any batch size."""
    matrix = like(world, points).reshape(len(world), *[1] * (points.ndim - 2), 4, 4)
    x, y, z = (points[..., axis : axis + 1] * matrix[..., :3, axis] for axis in range(3))
    return x + y + z + matrix[..., :3, 3]


def move_scene(batch: Batch, world: Array) -> None:
    """Replace the cameras and clouds. Calibration becomes float32, as float16 is too coarse."""
    if "extrinsics" in batch:
        extrinsics = floating(batch["extrinsics"])
        batch["extrinsics"] = product(like(world[:, None], extrinsics), extrinsics)
    for name in filter(batch.__contains__, CLOUDS):
        cloud = floating(batch[name])
        move = namespace(cloud).moveaxis
        batch[name] = move(moved_points(move(cloud, 2, -1), world), -1, 2)
    if POINTS in batch:
        points = batch[POINTS]
        batch[POINTS] = join(moved_points(points[..., :3], world), points[..., 3:])
