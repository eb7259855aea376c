"""The hands' poses, from `gripper_pose` or, where that is only a placeholder, `gripper_matrix`."""

import numpy as np

from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.episode import Findings
from peract2_zarr.schema import Array, Flaw, Mend
from peract2_zarr.sources.quaternions import with_unit_quaternions
from peract2_zarr.sources.rlbench.observations import Arms

_FROM_MATRIX = "Pass `pose_from='matrix'` to read gripper_matrix instead"


def read_poses(arms: Arms, pose_from: str, findings: Findings) -> Array:
    """(steps, hands, 7)."""
    if pose_from == "matrix":
        findings.mended.add(Mend.MATRIX_POSE)
        return arms.matrix_poses()
    poses = arms.optional("gripper_pose")
    is_usable = (
        poses is not None and poses.shape[2] == 7 and poses[..., QUATERNION].any(axis=(0, 2)).all()
    )
    if poses is None or not is_usable:
        return _without_poses(arms, pose_from, findings)
    with np.errstate(all="ignore"):  # `Episode` refuses what is not finite.
        still = is_still(poses)
    matrices = _usable_matrices(arms) if still.any() else None
    if matrices is not None and (still & ~is_still(matrices)).any():
        if pose_from == "auto":
            findings.mended.add(Mend.MATRIX_POSE)
            poses = np.where(still[:, None], matrices, poses)
        else:
            problem = "a hand never moves by its gripper_pose, but does by its gripper_matrix"
            findings.warnings[Flaw.FROZEN_POSE] = f"{problem}. {_FROM_MATRIX}"
    return with_unit_quaternions(poses, findings, "gripper_pose")


def _without_poses(arms: Arms, pose_from: str, findings: Findings) -> Array:
    matrices = _usable_matrices(arms)
    if matrices is None:
        return arms.required("gripper_pose", 7)
    if pose_from == "auto":
        findings.mended.add(Mend.MATRIX_POSE)
        return matrices
    arms.required("gripper_pose", 7, f"{_FROM_MATRIX}.")
    raise DataError(f"gripper_pose has no rotation: its quaternion is zero. {_FROM_MATRIX}.")


def _usable_matrices(arms: Arms) -> Array | None:
    try:
        return arms.matrix_poses()
    except DataError:
        return None
