"""Reflect the whole scene."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry.backend import Tensor, floating, join, like, namespace
from peract2_zarr.geometry.poses import GRIPPER, POSITION, QUATERNION
from peract2_zarr.geometry.rotations import compose
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing, unknown
from peract2_zarr.model.fields import CALIBRATION, FIELDS, IMAGE_ARRAYS
from peract2_zarr.model.signals import JOINT_ARRAYS, POSE_ARRAYS
from peract2_zarr.schema import Array
from peract2_zarr.transforms.rigid import move_scene, moved_points
from peract2_zarr.transforms.step import (
    CLOUDS,
    POINTS,
    Batch,
    RandomStep,
    check_range,
    draw,
)

_SIDE = re.compile(r"(?<![a-z])(left|right)(?=most|ward|[^a-z]|$)", re.IGNORECASE)


def other_side(text: str) -> str:
    """`text` with the words left and right exchanged."""

    def swap(match: re.Match[str]) -> str:
        word = "right" if match[0].lower() == "left" else "left"
        if match[0].isupper():
            return word.upper()
        if match[0].istitle():
            return word.title()
        return word

    return _SIDE.sub(swap, text)


@dataclass(frozen=True)
class Mirror(RandomStep):
    """Reflect rows across a plane: poses, cameras and clouds, with the frames flipped to match.

    The hands change places, and so do cameras whose names differ by left and right, and those two
    words in the instruction. The joint arrays are dropped. It suits one arm, or two side by side.
    PerAct2's own rig is not symmetric: its arms face each other from different distances.

    Args:
        normal: A direction at right angles to the plane, such as `(0, 1, 0)`.
        point: Any point on the plane.
        probability: The share of rows that are mirrored.
        swap: The pairs of cameras that change places, if their names do not tell.
        cameras: The batch's cameras in order. A loader fills this in.
    """

    normal: Sequence[float]
    point: Sequence[float] = (0.0, 0.0, 0.0)
    probability: float = 0.5
    swap: Sequence[tuple[str, str]] | None = None
    cameras: Sequence[str] = ()

    drops = JOINT_ARRAYS
    widens = CALIBRATION
    moves_the_hands = True

    def __post_init__(self) -> None:
        shaped = np.shape(self.normal) == np.shape(self.point) == (3,)
        if not (shaped and np.isfinite([self.normal, self.point]).all() and np.any(self.normal)):
            raise UsageError("normal and point have to be three numbers each, and normal not zero.")
        check_range("probability", self.probability, 0, 1)

    def for_cameras(self, cameras: Sequence[str]) -> "Mirror":
        return dataclasses.replace(self, cameras=tuple(cameras))

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        chosen = (draw(generators) + 1) / 2 < self.probability
        for name, mirrored in self._mirrored(batch, len(generators)).items():
            xp = namespace(mirrored)
            mask = chosen.reshape(-1, *[1] * (mirrored.ndim - 1))
            batch[name] = xp.where(like(mask, mirrored) > 0, mirrored, like(batch[name], mirrored))
        texts = batch.get("instruction")
        if isinstance(texts, list):
            batch["instruction"] = list(texts)
            for row in np.flatnonzero(chosen):
                batch["instruction"][row] = other_side(texts[row])
        return batch

    def _mirrored(self, batch: Batch, rows: int) -> Batch:
        """The arrays that change, with every row mirrored."""
        normal = np.array(self.normal, float) / np.linalg.norm(self.normal)
        world = np.eye(4)
        world[:3, :3] -= 2 * np.outer(normal, normal)
        world[:3, 3] = 2 * np.dot(self.point, normal) * normal
        worlds = np.broadcast_to(world, (rows, 4, 4)).copy()
        camera_wise = [
            name for name in (*FIELDS, *CLOUDS) if name in batch and _is_camera_wise(name)
        ]
        new = {name: batch[name] for name in (*camera_wise, POINTS) if name in batch}
        move_scene(new, worlds)
        for name in filter(batch.__contains__, POSE_ARRAYS):
            new[name] = _mirrored_pose(floating(batch[name]), worlds, normal)
        hands = 2
        for name, field in FIELDS.items():
            if name in batch and "hand" in field.axes:
                values = (batch | new)[name]
                axis = 1 + field.axes.index("hand")
                new[name] = _flipped(values, axis)
                hands = values.shape[axis]
        pictures = [name for name in camera_wise if name in (*IMAGE_ARRAYS, *CLOUDS)]
        new |= {name: _flipped(new[name], -1) for name in pictures}
        if "extrinsics" in new:  # Flipping the frame makes the camera right-handed again.
            new["extrinsics"] = new["extrinsics"] * like([-1, 1, 1, 1], new["extrinsics"])
        if "intrinsics" in new:
            matrix = floating(new["intrinsics"])
            if pictures:
                last = new[pictures[0]].shape[-1] - 1
            else:
                last = 2 * matrix[..., :1, 2:] - 1
            flip = like([[1, -1, -1], [-1, 1, 1], [-1, 1, 1]], matrix)
            new["intrinsics"] = matrix * flip + last * like([[0, 0, 1], [0] * 3, [0] * 3], matrix)
        order = []
        if camera_wise:
            order = self._camera_order(new[camera_wise[0]].shape[1], hands)
        return new | {name: new[name][:, order] for name in camera_wise}

    def _camera_order(self, count: int, hands: int) -> list[int]:
        names = list(self.cameras)
        if len(names) != count:
            if hands == 1 or self.swap == ():
                return list(range(count))
            raise UsageError(f"Mirror needs the names of the {count} cameras: pass cameras=.")
        partner = {name: other_side(name) for name in names if other_side(name) in names}
        if self.swap is not None:
            partner = {}
            for one, other in self.swap:
                partner[one] = other
                partner[other] = one
            strange = [name for name in partner if name not in names]
            if strange:
                raise UsageError(f"In Mirror's swap: {unknown('camera', strange[0], names)}")
        alone = [n for n in names if partner.get(n, n) == n and re.search("wrist|hand|^camera_", n)]
        if alone and hands == 2 and self.swap is None:
            raise UsageError(
                f"Mirror finds no partner for {listing(alone)}, but a wrist camera changes places "
                "with its hand. Select both wrist cameras, or name the pairs with swap=."
            )
        return [names.index(partner.get(name, name)) for name in names]


def _is_camera_wise(name: str) -> bool:
    return name in CLOUDS or "camera" in FIELDS[name].axes


def _flipped(values: Tensor, axis: int) -> Tensor:
    return namespace(values).flip(values, (axis,))


def _mirrored_pose(pose: Tensor, worlds: Array, normal: Array) -> Tensor:
    """The hand's own y is flipped too, so that it stays a rotation and still approaches along z.

    Each of the two reflections is a half turn about its normal and a change of sign.
    """
    first = like([*normal, 0], pose)
    last = like([0, 1, 0, 0], pose)
    quat = compose(first, compose(pose[..., QUATERNION], last))
    return join(moved_points(pose[..., POSITION], worlds), quat, pose[..., GRIPPER:])
