"""Turn an RLBench `Demo`, live or unpickled, into an `Episode` by reading its attributes."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array
from peract2_zarr.sources.pickles.inert import to_texts, whole_number
from peract2_zarr.sources.rlbench.cameras import RecordedCameras
from peract2_zarr.sources.rlbench.frame_files import FrameFiles
from peract2_zarr.sources.rlbench.observations import Arms, steps_of, with_attributes

_WAYPOINT_KEYS = ("left_demo_waypoint", "right_demo_waypoint", "demo_waypoint")
_FROM_MATRIX = "Pass `pose_from='matrix'` to read gripper_matrix instead"


def episode_from_demo(
    demo: Any,
    task: str,
    settings: Settings,
    *,
    variation: int | None = None,
    instructions: Sequence[str] = (),
    files: FrameFiles | None = None,
    checksum: int = 0,
    notes: Sequence[str] = (),
) -> Episode:
    """`variation` and `instructions` are what is known from outside the demo, and come first."""
    steps = steps_of(demo)
    arms, notes = Arms(steps), list(notes)
    cameras = RecordedCameras(steps, files, settings)
    miscs = cameras.miscs
    joints, velocities = arms.optional("joint_positions"), arms.optional("joint_velocities")
    if velocities is not None and not np.isfinite(velocities).all():
        velocities = None
    flagged = settings.ignore_collisions or settings.observed_ignore_collisions
    collisions = arms.optional("ignore_collisions") if flagged else None
    legs = [
        i for i, misc in enumerate(miscs) for key in _WAYPOINT_KEYS if misc.get(key) is not None
    ]
    if not instructions:
        with contextlib.suppress(ValueError):
            instructions = to_texts(miscs[0].get("descriptions"))
    if velocities is None:
        source = "hand poses" if joints is None else "joint positions"
        notes.append(f"no joint velocities are recorded, so they are derived from the {source}")
    if settings.cameras is None and (blind := cameras.uncalibrated):
        notes.append(f"{', '.join(blind)} has frames but no calibration, so it is left out")
    episode = Episode(
        task=task,
        variation=_variation(demo, miscs, settings) if variation is None else variation,
        poses=read_poses(arms, settings),
        gripper_open=arms.required("gripper_open", 1)[..., 0],
        cameras=cameras,
        joint_positions=joints,
        joint_velocities=velocities,
        ignore_collisions=None if collisions is None else collisions[..., 0] != 0,
        # A waypoint is noted on the first step towards it, so the step before is an arrival.
        arrivals=tuple(sorted({step - 1 for step in legs if step})) if legs else None,
        instructions=tuple(instructions),
        checksum=checksum,
        notes=tuple(notes),
        fps=settings.fps,
        finger_positions=arms.optional("gripper_joint_positions") if settings.fingers else None,
    )
    if (still := is_still(episode.poses)).any() and settings.pose_from == "pose":
        matrices = _usable_matrices(arms)
        if matrices is not None and (still & ~is_still(matrices)).any():
            problem = "a hand never moves by its gripper_pose, but does by its gripper_matrix"
            cameras.findings.warnings["still"] = f"{problem}. {_FROM_MATRIX}"
    return episode


def _usable_matrices(arms: Arms) -> Array | None:
    try:
        return arms.matrix_poses()
    except DataError:
        return None


def read_poses(arms: Arms, settings: Settings) -> Array:
    """(steps, hands, 7)."""
    if settings.pose_from == "matrix":
        return arms.matrix_poses()
    poses = arms.optional("gripper_pose")
    if poses is not None and poses.shape[2] == 7 and poses[..., 3:].any():
        return poses
    if _usable_matrices(arms) is None:
        return arms.required("gripper_pose", 7)
    arms.required("gripper_pose", 7, f"{_FROM_MATRIX}.")
    raise DataError(f"gripper_pose has no rotation: its quaternion is zero. {_FROM_MATRIX}.")


def _variation(demo: Any, miscs: Sequence[Any], settings: Settings) -> int:
    if (recorded := variation_in(miscs)) is not None:
        return recorded
    if (number := getattr(with_attributes(demo), "variation_number", None)) is not None:
        return whole_number(number, "Demo.variation_number")
    if settings.default_variation is not None:
        return whole_number(settings.default_variation, "default_variation")
    raise DataError(
        "no variation is recorded: not in variation_number.pkl, a variationN folder or the demo. "
        "Pass `default_variation=0` if the task has only one."
    )


def variation_in(miscs: Sequence[Any]) -> int | None:
    for misc in miscs:
        if misc.get("variation_index") is not None:
            return whole_number(misc["variation_index"], "misc['variation_index']")
    return None
