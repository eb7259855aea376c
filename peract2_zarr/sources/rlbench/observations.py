"""The fields of RLBench's observations, however a fork has arranged them."""

from collections.abc import Mapping, Sequence
from types import NoneType, SimpleNamespace
from typing import Any

import numpy as np

from peract2_zarr.geometry import matrix_to_pose
from peract2_zarr.geometry.cameras import is_rigid
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.rlbench.pickles.inert import PickledArray, stack_vectors

_SIDES = ("left", "right")


def with_attributes(value: Any) -> Any:
    """A dict's entries as attributes. Anything else stays as it is."""
    if not isinstance(value, Mapping):
        return value
    return SimpleNamespace(**{key: item for key, item in value.items() if isinstance(key, str)})


def mapping_of(step: Any, name: str) -> Mapping[Any, Any]:
    """A step's `misc` or `perception_data`, which may be absent."""
    value = getattr(step, name, None)
    if isinstance(value, dict):
        return value
    return {}


def steps_of(demo: Any) -> list[Any]:
    """The observations of a `Demo`, or of a plain sequence of them."""
    holder = with_attributes(demo)
    steps = getattr(holder, "_observations", getattr(holder, "observations", demo))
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
    found = [steps[i] for i in range(len(steps))]
    if isinstance(found[0], Mapping):
        return list(map(with_attributes, found))
    return found


def _spellings(name: str, side: str) -> list[str]:
    """Such as left_gripper_pose, gripper_left_pose and gripper_pose_left."""
    words = name.split("_")
    own = ["_".join([*words[:at], side, *words[at:]]) for at in range(len(words) + 1)]
    return [*own, name] if name == "ignore_collisions" else own  # One planner may serve both.


class Arms:
    """Each arm's fields: under `left` and `right`, named for their side, or one arm's alone."""

    def __init__(self, steps: Sequence[Any]) -> None:
        def has(*names: str) -> bool:
            return any(getattr(steps[0], name, None) is not None for name in names)

        self._steps = steps
        self._nested = {}
        if has(*_SIDES):
            for side in _SIDES:
                arms = [getattr(step, side, None) for step in steps]
                if isinstance(arms[0], Mapping):
                    arms = list(map(with_attributes, arms))
                self._nested[side] = arms
        posed = [
            has(*_spellings("gripper_pose", s), *_spellings("gripper_matrix", s)) for s in _SIDES
        ]
        self._sided = all(posed) or (any(posed) and not has("gripper_pose", "gripper_matrix"))

    @property
    def count(self) -> int:
        if self._nested or self._sided:
            return 2
        return 1

    def _columns(self, name: str) -> dict[str, list[Any]]:
        """For each arm, the field's name as it is recorded, and its value at every step."""
        columns = {}
        if self._nested:
            for side, arms in self._nested.items():
                columns[f"{side}.{name}"] = [getattr(arm, name, None) for arm in arms]
            return columns
        if not self._sided:
            return {name: [getattr(step, name, None) for step in self._steps]}
        for side in _SIDES:
            names = _spellings(name, side)
            own = next((n for n in names if getattr(self._steps[0], n, None) is not None), names[0])
            label = own if side in own else f"{own} ({side})"
            columns[label] = [getattr(step, own, None) for step in self._steps]
        return columns

    def optional(self, name: str) -> Array | None:
        """(steps, hands, n), or None if the field is absent at any step."""
        columns = []
        for label, values in self._columns(name).items():
            if NoneType in map(type, values):
                return None
            try:
                columns.append(stack_vectors(values).reshape(len(values), -1))
            except ValueError as error:
                raise DataError(f"{label} cannot be used: {error}. Correct it.") from error
        if len({column.shape for column in columns}) > 1:
            raise DataError(f"the arms differ in the length of {name}. Record them alike.")
        if columns[0].size:
            return np.stack(columns, axis=1)
        return None

    def required(self, name: str, width: int, remedy: str = "") -> Array:
        array = self.optional(name)
        if array is not None and array.shape[2] == width:
            return array
        remedy = remedy or "Record the episode again with it."
        for label, values in self._columns(name).items():
            absent = [i for i, value in enumerate(values) if value is None]
            if absent:
                raise DataError(
                    f"{label} is absent at step {spans(absent)}, and no row can be made without "
                    f"it. {remedy}"
                )
        found = 0 if array is None else array.shape[2]
        raise DataError(f"{name} has {found} numbers, not {width}. {remedy}")

    def matrix_poses(self) -> Array:
        """(steps, hands, 7) from `gripper_matrix`."""
        matrices = self.required("gripper_matrix", 16, "Leave out `pose_from='matrix'`.")
        matrices = matrices.reshape(*matrices.shape[:2], 4, 4)
        sound = (is_rigid(matrices) & np.isfinite(matrices).all(axis=(2, 3))).all(axis=1)
        if not sound.all():
            raise DataError(
                f"gripper_matrix is no rigid transform at step {spans(np.flatnonzero(~sound))}. "
                "Correct it, or leave out `pose_from='matrix'`."
            )
        return matrix_to_pose(matrices)
