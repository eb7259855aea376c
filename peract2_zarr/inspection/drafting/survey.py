"""What a source's arrays hold, and which of them may be the arms."""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from peract2_zarr.inspection.drafting import names
from peract2_zarr.inspection.drafting.names import Column
from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.tables.signals import BOOKKEEPING, by_step, named_numbers, usual_arrays
from peract2_zarr.sources.tables.table import Table

_MOST_JOINTS = 8  # Of one arm.
_ALOHA = "observations/qpos"  # Six joints and a gripper from 0 to 1, left and then right.


@dataclass(frozen=True)
class Surveyed:
    """One array of some episodes."""

    name: str
    episodes: list[Array]  # Each is (steps, columns).
    columns: list[str | int]  # Their names, or their numbers.

    @functools.cached_property
    def values(self) -> Array:
        return np.concatenate(self.episodes)

    def of(self, columns: Sequence[Column]) -> Array:
        return self.values[:, list(map(self.columns.index, columns))]

    def ends(self, columns: Sequence[Column]) -> tuple[float, float]:
        values = self.of(columns)
        finite = values[np.isfinite(values)]
        if len(finite):
            return finite.min(), finite.max()
        return np.nan, np.nan


def survey(tables: Sequence[Table]) -> dict[str, Surveyed]:
    found = {}
    for name in tables[0].number_arrays:
        if name in (*BOOKKEEPING, "timestamp"):
            continue
        with contextlib.suppress(DataError):  # It is not of numbers.
            episodes = [by_step(named_numbers(t, name)) for t in tables if name in t.number_arrays]
            width = episodes[0].shape[1]
            columns: list[str | int] = [*(tables[0].column_names(name) or ())]
            if len(set(columns)) != width:
                columns = list(range(width))
            if 0 < width <= limits.VECTOR_LENGTH:
                found[name] = Surveyed(name, [e for e in episodes if e.shape[1] == width], columns)
    return found


def main_array(arrays: dict[str, Surveyed], table: Table, vector: str) -> Surveyed | None:
    """The state or the command, if one array holds it."""
    found = usual_arrays(table, vector)
    return arrays.get(found[0]) if len(found) == 1 else None


def is_next_state(command: Surveyed, state: Surveyed) -> bool:
    pairs = zip(command.episodes, state.episodes, strict=False)
    return all(told.shape == was.shape and np.allclose(told[:-1], was[1:]) for told, was in pairs)


def is_followed(command: Surveyed, state: Surveyed) -> bool:
    """Whether many of its columns lie near one of the state, as no relative command's do."""
    told, was = (np.nan_to_num(vector.values) for vector in (command, state))
    if len(told) != len(was):
        return False
    moving = [column for column in told.T if np.ptp(column)]
    lags = [np.abs(was - column[:, None]).mean(axis=0).min() / column.std() for column in moving]
    return 3 * sum(lag < 0.5 for lag in lags) >= max(len(moving), 1)


def is_near(told: Array, was: Array) -> bool:
    """Whether (steps, columns) of a command are in the terms of what was measured."""
    if told.shape != was.shape or not told.size:
        return False
    lags = np.nanmedian(np.abs(told - was), axis=0)
    return bool(lags.max() <= 0.25 * np.ptp(np.nan_to_num(was), axis=0).max())


@dataclass(frozen=True)
class ArmDraft:
    """The columns that may be an arm's. Those that are not sure are only suggested."""

    joints: list[Column]
    gripper: list[Column]
    pose: list[Column] = field(default_factory=list)
    rotation: str | None = None
    why: str = ""  # What proves the joints, if anything does.
    is_gripper_sure: bool = False


def arms_in(state: Surveyed) -> tuple[dict[str, ArmDraft], bool]:
    """And whether it is sure how many there are."""
    columns = [column for column in state.columns if names.kind_of(column) != "unrelated"]
    sides = {side: [c for c in columns if names.side_of(c) == side] for side in ("left", "right")}
    sided = {names.kind_of(column) for columns in sides.values() for column in columns}
    kinds = Counter(map(names.kind_of, columns))
    are_fingers_of_one = sided <= {"gripper", "finger"} and 0 < kinds["joint"] <= _MOST_JOINTS
    if all(sides.values()) and not are_fingers_of_one:
        return {side: _by_names(columns) for side, columns in sides.items()}, True
    if (state.name, len(columns)) == (_ALOHA, 14):
        why = "ALOHA has six joints and a gripper, left and then right"
        halves = {"left": columns[:7], "right": columns[7:]}
        return {
            s: ArmDraft(half[:6], half[6:], [], None, why, True) for s, half in halves.items()
        }, True
    if (kinds["gripper"] == 1 or (sided and are_fingers_of_one)) and kinds["joint"] <= _MOST_JOINTS:
        return {"arm": _by_names(columns)}, True
    if len(columns) < 12 and kinds["gripper"] < 2:
        return {"arm": _unsure(columns)}, False
    half = len(columns) // 2
    return {"left": _unsure(columns[:half]), "right": _unsure(columns[half:])}, False


def _by_names(columns: list[Column]) -> ArmDraft:
    pose, rotation = names.pose_in(columns)
    by_kind = defaultdict(list)
    for column in columns:
        if column not in pose:
            by_kind[names.kind_of(column)].append(column)
    joints = [c for c in columns if c in by_kind["joint"] or c in by_kind["unknown"]]
    is_sure = not by_kind["unknown"] and 0 < len(joints) <= _MOST_JOINTS
    gripper = by_kind["gripper"] or by_kind["finger"]
    if not gripper:  # It may be the last of the numbered joints.
        gripper, is_sure = joints[-1:], False
    why = "they are named as joints" if is_sure else ""
    return ArmDraft(joints, gripper, pose, rotation, why, len(by_kind["gripper"]) == 1)


def _unsure(columns: list[Column]) -> ArmDraft:
    return ArmDraft(columns[:-1], columns[-1:])
