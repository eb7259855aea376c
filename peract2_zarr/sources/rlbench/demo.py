"""Turn an RLBench `Demo`, live or unpickled, into an `Episode` by reading its attributes."""

import contextlib
from collections.abc import Sequence
from typing import Any

import deflate
import numpy as np

from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.episode import Episode, Findings, identity_of
from peract2_zarr.schema import RLBENCH_FPS, Array, Flaw, Mend
from peract2_zarr.settings import Settings
from peract2_zarr.sources.grippers import as_shares
from peract2_zarr.sources.quaternions import with_unit_quaternions
from peract2_zarr.sources.rlbench.cameras import RecordedCameras
from peract2_zarr.sources.rlbench.frame_files import FrameFiles
from peract2_zarr.sources.rlbench.observations import Arms, steps_of, with_attributes
from peract2_zarr.sources.rlbench.pickles.inert import to_texts, to_whole_number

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


_WAYPOINT_KEYS = ("left_demo_waypoint", "right_demo_waypoint", "demo_waypoint")


def episode_from_demo(
    demo: Any,
    task: str,
    settings: Settings,
    *,
    variation: int | None = None,
    instructions: Sequence[str] = (),
    files: FrameFiles | None = None,
    checksum: int | None = None,
    notes: Sequence[str] = (),
) -> Episode:
    """`variation` and `instructions` are what is known from outside the demo, and come first."""
    steps = steps_of(demo)
    arms = Arms(steps)
    notes = list(notes)
    cameras = RecordedCameras(steps, files, settings)
    miscs = cameras.miscs
    joints = arms.optional("joint_positions")
    velocities = arms.optional("joint_velocities")
    if velocities is not None and not np.isfinite(velocities).all():
        velocities = None
    flagged = settings.ignore_collisions or settings.observed_ignore_collisions
    collisions = arms.optional("ignore_collisions") if flagged else None
    legs = []
    for i, misc in enumerate(miscs):
        for key in _WAYPOINT_KEYS:
            if misc.get(key) is not None:
                legs.append(i)
    if not instructions:
        with contextlib.suppress(ValueError):
            instructions = to_texts(miscs[0].get("descriptions"))
    if velocities is None:
        source = "hand poses" if joints is None else "joint positions"
        notes.append(f"no joint velocities are recorded, so they are derived from the {source}")
    blind = cameras.uncalibrated
    if settings.cameras is None and blind:
        notes.append(f"{', '.join(blind)} has frames but no calibration, so it is left out")
    if variation is None:
        variation = _variation(demo, miscs, settings, arms)
    arrivals = None
    if legs:  # A waypoint is noted on the first step towards it, so the step before is an arrival.
        arrivals = tuple(sorted({step - 1 for step in legs if step}))
    signals = {"ignore_collisions": None if collisions is None else collisions[..., 0] != 0}
    if settings.fingers:
        signals["finger_positions"] = arms.optional("gripper_joint_positions")
    poses = read_poses(arms, settings.pose_from, cameras.findings)
    if checksum is None:
        checksum = deflate.crc32(poses.tobytes())
    return Episode(
        task=task,
        variation=variation,
        poses=poses,
        gripper_open=as_shares(arms.required("gripper_open", 1)[..., 0], settings, "gripper_open"),
        cameras=cameras.cameras(arms.count),
        findings=cameras.findings,
        identity=identity_of(checksum, poses),
        joint_positions=joints,
        joint_velocities=velocities,
        arrivals=arrivals,
        instructions=tuple(instructions),
        checksum=checksum,
        notes=tuple(notes),
        fps=settings.fps or RLBENCH_FPS,
        signals={name: values for name, values in signals.items() if values is not None},
    )


def _variation(demo: Any, miscs: Sequence[Any], settings: Settings, arms: Arms) -> int:
    recorded = variation_in(miscs)
    if recorded is not None:
        return recorded
    number = getattr(with_attributes(demo), "variation_number", None)
    if number is not None:
        number = to_whole_number(number, "Demo.variation_number")
        if number or arms.count == 1:  # The bimanual generator writes 0 whatever the variation.
            return number
    if settings.default_variation is not None:
        return to_whole_number(settings.default_variation, "default_variation")
    raise DataError(
        "no variation is recorded: not in variation_number.pkl, a variationN folder or the demo. "
        "Pass `default_variation=0` if the task has only one."
    )


def variation_in(miscs: Sequence[Any]) -> int | None:
    for misc in miscs:
        if misc.get("variation_index") is not None:
            return to_whole_number(misc["variation_index"], "misc['variation_index']")
    return None
