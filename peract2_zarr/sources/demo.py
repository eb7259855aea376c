"""Turn an RLBench `Demo`, live or unpickled, into an `Episode` by reading its attributes."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.errors import DataError
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.cameras import RecordedCameras, mapping_of
from peract2_zarr.sources.frame_files import FrameFiles
from peract2_zarr.sources.inert import PickledArray, stack_vectors, to_floats, to_texts
from peract2_zarr.text import spans

_WAYPOINT_KEYS = ("left_demo_waypoint", "right_demo_waypoint", "demo_waypoint")


def steps_of(demo: Any) -> Sequence[Any]:
    """The observations of a `Demo`, or of a plain sequence of them."""
    steps = getattr(demo, "_observations", demo)
    indexable = hasattr(type(steps), "__len__") and hasattr(type(steps), "__getitem__")
    if not indexable or isinstance(steps, str | bytes | dict | PickledArray):
        raise DataError(
            "the recording is neither an RLBench Demo nor a list of observations. Check that it "
            "is the file that RLBench wrote."
        )
    if not 0 < len(steps) <= limits.STEPS:
        raise DataError(
            f"the recording has {len(steps):,} steps; it needs at least two, and the limit is "
            f"{limits.STEPS:,}. Record it again, or remove it."
        )
    return [steps[i] for i in range(len(steps))]


def whole_number(value: Any, what: str) -> int:
    with contextlib.suppress(ValueError):
        number = to_floats(value).item()
        if number.is_integer() and number >= 0:
            return int(number)
    raise DataError(f"{what} is not a whole number from 0 up. Correct it.")


def episode_from_demo(
    demo: Any,
    task: str,
    settings: Settings,
    *,
    variation: int | None = None,
    instructions: Sequence[str] = (),
    files: FrameFiles | None = None,
    checksum: int = 0,
) -> Episode:
    """`variation` and `instructions` are what is known from outside the demo, and come first."""
    steps = steps_of(demo)
    if getattr(steps[0], "left", None) is None and getattr(steps[0], "right", None) is None:
        arms = {"": steps}
    else:
        arms = {
            f"{side}.": [getattr(step, side, None) for step in steps] for side in ("left", "right")
        }
    miscs = [mapping_of(step, "misc") for step in steps]
    cameras = RecordedCameras(steps, files, settings.embedded_depth)
    joints, velocities = _optional(arms, "joint_positions"), _optional(arms, "joint_velocities")
    if velocities is not None and not np.isfinite(velocities).all():
        velocities = None
    collisions = _optional(arms, "ignore_collisions") if settings.ignore_collisions else None
    legs = [
        i for i, misc in enumerate(miscs) for key in _WAYPOINT_KEYS if misc.get(key) is not None
    ]
    if not instructions:
        with contextlib.suppress(ValueError):
            instructions = to_texts(miscs[0].get("descriptions"))

    notes = []
    if velocities is None:
        source = "hand poses" if joints is None else "joint positions"
        notes.append(f"no joint velocities are recorded, so they are derived from the {source}")
    if settings.embedded_depth == "auto" and cameras.embedded_depth_is_unit:
        notes.append(
            "the embedded depth never exceeds 1, so it is read as 0..1 between the clipping "
            "planes; pass --embedded-depth metres if it is in metres"
        )
    return Episode(
        task=task,
        variation=_variation(demo, miscs, settings) if variation is None else variation,
        poses=_required(arms, "gripper_pose", 7),
        gripper_open=_required(arms, "gripper_open", 1)[..., 0],
        cameras=cameras,
        joint_positions=joints,
        joint_velocities=velocities,
        ignore_collisions=None if collisions is None else collisions[..., 0] != 0,
        # A waypoint is noted on the first step towards it, so the step before is an arrival.
        arrivals=tuple(sorted({step - 1 for step in legs if step})) if legs else None,
        instructions=tuple(instructions),
        checksum=checksum,
        notes=tuple(notes),
    )


def _variation(demo: Any, miscs: Sequence[Any], settings: Settings) -> int:
    for misc in miscs:
        if misc.get("variation_index") is not None:
            return whole_number(misc["variation_index"], "misc['variation_index']")
    if getattr(demo, "variation_number", None) is not None:
        return whole_number(demo.variation_number, "Demo.variation_number")
    if settings.default_variation is not None:
        return whole_number(settings.default_variation, "default_variation")
    raise DataError(
        "no variation is recorded: not in variation_number.pkl, a variationN folder or the demo. "
        "Pass --default-variation 0 if the task has only one."
    )


def _optional(arms: dict[str, Sequence[Any]], name: str) -> Array | None:
    """(steps, hands, n), or None if the field is absent at any step."""
    columns = []
    for prefix, steps in arms.items():
        values = [getattr(step, name, None) for step in steps]
        if any(value is None for value in values):
            return None
        try:
            columns.append(stack_vectors(values).reshape(len(steps), -1))
        except ValueError as error:
            raise DataError(
                f"{prefix}{name} cannot be used: {error}. Download or record the episode again."
            ) from error
    if len({column.shape for column in columns}) > 1:
        raise DataError(f"the arms differ in the length of {name}. Record them alike.")
    return np.stack(columns, axis=1) if columns[0].size else None


def _required(arms: dict[str, Sequence[Any]], name: str, width: int) -> Array:
    array = _optional(arms, name)
    if array is not None and array.shape[2] == width:
        return array
    for prefix, steps in arms.items():
        if absent := [i for i, step in enumerate(steps) if getattr(step, name, None) is None]:
            raise DataError(
                f"{prefix}{name} is absent at step {spans(absent)}, and no row can be made "
                "without it. Record the episode again with it."
            )
    found = 0 if array is None else array.shape[2]
    raise DataError(f"{name} has {found} numbers, not {width}. Record the episode again.")
