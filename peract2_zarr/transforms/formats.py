"""Steps that only rewrite a batch. A model's output goes back through their inverses."""

from collections.abc import Sequence
from dataclasses import dataclass

from peract2_zarr.geometry import absolute_pose, convert_pose, relative_pose
from peract2_zarr.geometry.backend import Tensor, floating, like
from peract2_zarr.geometry.cameras import unproject
from peract2_zarr.geometry.poses import ROTATION_WIDTHS, RotationFormat
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.signals import POSE_ARRAYS
from peract2_zarr.schema import Array
from peract2_zarr.transforms.step import POINT_CLOUD, Batch


@dataclass(frozen=True)
class RelativeActions:
    """Give `action` as the motion from the current pose along the world's axes. Both are xyzw."""

    def __call__(self, batch: Batch) -> Batch:
        if "action" not in batch:
            return batch
        return batch | {"action": relative_pose(batch["action"], batch["proprioception"][:, -1:])}

    def inverse(self, batch: Batch) -> Batch:
        """Turn `action` back into poses in the world."""
        current = batch["proprioception"][:, -1:]
        return batch | {"action": absolute_pose(batch["action"], current, "xyzw")}


def shifted(
    targets: Tensor, current: Tensor, pairs: Sequence[tuple[int, int]], sign: int
) -> Tensor:
    """(rows, horizon, ..., columns) plus or minus (rows, ..., columns of the state).

    `pairs` are a column of the targets and that of the state. The other columns stay as they are.
    """
    own, theirs = (list(columns) for columns in zip(*pairs, strict=True))
    result = floating(targets) + 0
    result[..., own] += sign * like(current, result)[:, None][..., theirs]
    return result


@dataclass(frozen=True)
class ConvertRotation:
    """Write the rotations of `proprioception` and `action`, which are xyzw, in another format.

    Args:
        rotation: With wxyz a pose keeps its 8 numbers, and with 6d it gets 10.
    """

    rotation: RotationFormat

    def __post_init__(self) -> None:
        if self.rotation not in ROTATION_WIDTHS:
            raise UsageError(unknown("rotation format", self.rotation, ROTATION_WIDTHS))

    def __call__(self, batch: Batch) -> Batch:
        return _converted(batch, "xyzw", self.rotation)

    def inverse(self, batch: Batch) -> Batch:
        """Write the rotations as xyzw again."""
        return _converted(batch, self.rotation, "xyzw")


def _converted(batch: Batch, source: RotationFormat, target: RotationFormat) -> Batch:
    return batch | {n: convert_pose(batch[n], source, target) for n in POSE_ARRAYS if n in batch}


@dataclass(frozen=True)
class PointClouds:
    """Add `point_cloud`, (rows, cameras, 3, H, W) float32 in the world, from depth."""

    def __call__(self, batch: Batch, out: Array | None = None) -> Batch:
        cloud = unproject(batch["depth"], batch["intrinsics"], batch["extrinsics"], out)
        return batch | {POINT_CLOUD: cloud}

    def inverse(self, batch: Batch) -> Batch:
        """Take `point_cloud` out again."""
        return {name: values for name, values in batch.items() if name != POINT_CLOUD}
