"""The chain from an arm's joints to its hand, as plain data that a store can hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import deflate
import numpy as np

from peract2_zarr.geometry import matrix_to_pose, pose_to_matrix, quat_xyzw_to_matrix
from peract2_zarr.schema import Array

Numbers = tuple[float, ...]

# How far a joint may be past its limits, since calibration is rough and limits are cautious.
_SPARE_RADIANS = 1.0
_SPARE_METRES = 0.2
_ENDLESS_RADIANS = 8 * np.pi
TURN = 2 * np.pi
_NEAR_A_TURN = 1.0  # No joint goes that far in one step, unless its reading wraps around.


@dataclass(frozen=True)
class Joint:
    name: str
    limits: tuple[float, float] | None = None
    slides: bool = False

    @property
    def plausible_range(self) -> tuple[float, float]:
        """Its limits with some room. What lies outside is in another unit."""
        if self.limits is None:
            return -_ENDLESS_RADIANS, _ENDLESS_RADIANS
        spare = _SPARE_METRES if self.slides else _SPARE_RADIANS
        return self.limits[0] - spare, self.limits[1] + spare


@dataclass(frozen=True)
class Link:
    """A fixed pose, and then a move by `multiplier` times one of the chain's joints."""

    pose: Numbers
    axis: Numbers
    slides: bool
    joint: int
    multiplier: float = 1.0


@dataclass(frozen=True)
class Chain:
    joints: tuple[Joint, ...]  # In the order of the arm's columns.
    links: tuple[Link, ...]  # From the model's root.
    tip: Numbers  # Its pose after the last link.

    def poses(self, positions: Array) -> Array:
        """(steps, 7) of the tip in the model's world, from (steps, joints)."""
        transforms = np.eye(4)
        for link in self.links:
            amounts = link.multiplier * positions[:, link.joint]
            fixed = pose_to_matrix(np.array(link.pose))
            transforms = transforms @ fixed @ moves(np.array(link.axis), amounts, link.slides)
        return matrix_to_pose(transforms @ pose_to_matrix(np.array(self.tip)))

    @property
    def checksum(self) -> str:
        """It changes when the chain would give other poses."""
        trials = np.eye(len(self.joints) + 1, len(self.joints))
        tenths_of_mm = np.rint(1e4 * self.poses(trials + 0.123)).astype("<i8")
        return f"{deflate.crc32(tenths_of_mm.tobytes()):08x}"


def moves(axis: Array, amounts: Array, slides: bool) -> Array:
    """(n, 4, 4) that slide along a unit axis, or turn about it, by (n,) metres or radians."""
    transforms = np.tile(np.eye(4), (len(amounts), 1, 1))
    vectors = amounts[:, None] * axis
    if slides:
        transforms[:, :3, 3] = vectors
    else:
        transforms[:, :3, :3] = quat_xyzw_to_matrix(quats_of_rotation_vectors(vectors))
    return transforms


def quats_of_rotation_vectors(vectors: Array) -> Array:
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    sine_over_angle = np.sinc(angles / (2 * np.pi)) / 2
    return np.concatenate([vectors * sine_over_angle, np.cos(angles / 2)], axis=1)


class Outside(NamedTuple):
    name: str
    values: Array  # At every step.
    steps: list[int]  # At which they are outside.

    @property
    def value(self) -> float:
        return float(self.values[self.steps[0]])


def joints_of(chain: Chain | None, count: int) -> tuple[Joint, ...]:
    """Without a chain, nothing is known of them."""
    if chain is None:
        return tuple(Joint(f"joint {at + 1}") for at in range(count))
    return chain.joints


def far_outside(positions: Array, chain: Chain | None) -> Outside | None:
    """The first joint of (steps, joints) that gets far outside its limits."""
    for joint, values in zip(joints_of(chain, positions.shape[1]), positions.T, strict=True):
        low, high = joint.plausible_range
        steps = np.flatnonzero((values < low) | (values > high)).tolist()
        if steps:
            return Outside(joint.name, values, steps)
    return None


def across_seams(changes: Array) -> Array:
    """Changes of angles, less a whole turn where a reading has wrapped around."""
    is_wrapped = np.abs(np.abs(changes) - TURN) < _NEAR_A_TURN
    return changes - np.sign(changes) * TURN * is_wrapped


def seams_of(positions: Array) -> Iterator[tuple[int, int, float]]:
    """Each hand and joint of (steps, hands, joints) that wraps around, with its lowest reading."""
    changes = np.diff(positions, axis=0)
    wraps = across_seams(changes) != changes
    for hand, joint in np.argwhere(wraps.any(axis=0)).tolist():
        step = int(wraps[:, hand, joint].argmax())
        low = float(positions[step : step + 2, hand, joint].mean()) - np.pi
        usual = round(low / np.pi) * np.pi
        yield hand, joint, usual if abs(low - usual) < _NEAR_A_TURN / 2 else low
