"""Find single readings that jump away and straight back, and put the path in their place."""

from collections.abc import Callable

import numpy as np

from peract2_zarr import geometry
from peract2_zarr.geometry.poses import POSITION, QUATERNION, interpolate_pose
from peract2_zarr.model.kinematics import across_seams
from peract2_zarr.schema import Array

Distance = Callable[[Array, Array], Array]

LEAST_RADIANS = 0.25
_LEAST_METRES = 0.05
_LEAST_SHARE = 0.3
_STANDS_OUT = 5  # Times the steps around it, and the usual fast step.
_LEAST_STEPS = 10


def find_glitches(
    values: Array, least: float | Array, distance: Distance = lambda a, b: np.abs(a - b)
) -> Array:
    """Flags in the shape of `distance`, for (steps, ...). No glitch is smaller than `least`."""
    steps = distance(values[1:], values[:-1])
    found = np.zeros((len(values), *steps.shape[1:]), bool)
    if len(values) < _LEAST_STEPS:
        return found
    jump = np.minimum(steps[:-1], steps[1:])
    if not (jump > least).any():
        return found
    padded = np.concatenate([0 * steps[:1], steps, 0 * steps[:1]])
    around = np.maximum.reduce([distance(values[2:], values[:-2]), padded[:-3], padded[3:]])
    usual = np.quantile(steps, 0.75, axis=0)
    found[1:-1] = (jump > least) & (jump > _STANDS_OUT * np.maximum(around, usual))
    return found


def without_joint_glitches(joints: Array) -> tuple[Array, Array]:
    """(steps, joints) and the steps that were mended. A reading that wraps around is none."""
    found = find_glitches(joints, LEAST_RADIANS, lambda a, b: np.abs(across_seams(a - b)))
    steps = np.flatnonzero(found.any(axis=1))
    mended = joints.copy()
    between = joints[steps - 1] + across_seams(joints[steps + 1] - joints[steps - 1]) / 2
    # In a row of zeros, the joints that happen to be near zero are wrong too.
    is_wrong = found[steps] | ~joints[steps].any(axis=1, keepdims=True)
    mended[steps] = np.where(is_wrong, between, joints[steps])
    return mended, steps


def without_pose_glitches(poses: Array) -> tuple[Array, Array]:
    """(steps, 7) and the steps that were mended."""
    found = find_glitches(
        poses[:, POSITION], _LEAST_METRES, lambda a, b: np.linalg.norm(a - b, axis=1)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        found |= find_glitches(poses[:, QUATERNION], LEAST_RADIANS, geometry.rotation_angle)
    steps = np.flatnonzero(found)
    mended = poses.copy()
    if len(steps):
        mended[steps] = interpolate_pose(
            poses[steps - 1], poses[steps + 1], np.full(len(steps), 0.5)
        )
    return mended, steps


def without_gripper_glitches(shares: Array) -> tuple[Array, Array]:
    """(steps,) as measured, and the steps that were mended."""
    steps = np.flatnonzero(find_glitches(shares, _LEAST_SHARE))
    mended = shares.copy()
    mended[steps] = (shares[steps - 1] + shares[steps + 1]) / 2
    return mended, steps
