"""Make an `Episode` from a user's plain arrays."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import deflate
import numpy as np

from peract2_zarr.episode import Episode
from peract2_zarr.errors import UsageError
from peract2_zarr.schema import Array
from peract2_zarr.sources.cameras import RecordedCameras
from peract2_zarr.sources.demo import whole_number
from peract2_zarr.sources.inert import to_texts

ByCamera = Mapping[str, Any] | None


def episode_from_arrays(
    *,
    task: str,
    variation: int,
    poses: Any,
    gripper_open: Any,
    joint_positions: Any = None,
    joint_velocities: Any = None,
    ignore_collisions: Any = None,
    extrinsics: ByCamera = None,
    intrinsics: ByCamera = None,
    rgb: ByCamera = None,
    depth: ByCamera = None,
    mask: ByCamera = None,
    arrivals: Sequence[int] | None = None,
    instructions: Sequence[str] | str = (),
) -> Episode:
    """Shapes are given in `StoreWriter.add_arrays`."""
    poses = _shaped("poses", poses, ("steps", "hands", 7))
    steps, hands, _ = poses.shape
    if hands not in (1, 2) or not steps:
        raise UsageError(f"poses has the shape {poses.shape}, but needs steps and 1 or 2 hands.")

    def optional(name: str, value: Any, *last: str) -> Array | None:
        return None if value is None else _shaped(name, value, (steps, hands, *last))

    observations = [SimpleNamespace(misc={}, perception_data={}) for _ in range(steps)]
    for name, side, matrices in (("extrinsics", 4, extrinsics), ("intrinsics", 3, intrinsics)):
        for camera, value in (matrices or {}).items():
            moving = np.repeat([value], steps, axis=0) if np.ndim(value) == 2 else value
            moving = _shaped(f"{name}[{camera!r}]", moving, (steps, side, side))
            for observation, matrix in zip(observations, moving, strict=True):
                observation.misc[f"{camera}_camera_{name}"] = matrix
    for kind, videos in (("rgb", rgb), ("depth", depth), ("mask", mask)):
        for camera, frames in (videos or {}).items():
            if camera not in (extrinsics or {}) or len(frames) != steps:
                raise UsageError(
                    f"{kind}[{camera!r}] needs {steps} frames (it has {len(frames)}), and "
                    "extrinsics and intrinsics under the same name."
                )
            for observation, frame in zip(observations, frames, strict=True):
                observation.perception_data[f"{camera}_{kind}"] = frame

    collisions = optional("ignore_collisions", ignore_collisions)
    return Episode(
        task=task,
        variation=whole_number(variation, "variation"),
        poses=poses,
        gripper_open=_shaped("gripper_open", gripper_open, (steps, hands)),
        cameras=RecordedCameras(observations, None, "metres"),
        joint_positions=optional("joint_positions", joint_positions, "joints"),
        joint_velocities=optional("joint_velocities", joint_velocities, "joints"),
        ignore_collisions=None if collisions is None else collisions != 0,
        arrivals=None if arrivals is None else tuple(sorted(map(int, arrivals))),
        instructions=tuple(to_texts(instructions)),
        checksum=deflate.crc32(poses.tobytes()),
    )


def _shaped(name: str, value: Any, shape: tuple[int | str, ...]) -> Array:
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} is not an array of numbers: {error}") from error
    if array.ndim != len(shape) or any(
        isinstance(want, int) and want != have
        for want, have in zip(shape, array.shape, strict=True)
    ):
        expected = ", ".join(map(str, shape))
        raise UsageError(f"{name} has the shape {array.shape}, but has to be ({expected}).")
    return array
