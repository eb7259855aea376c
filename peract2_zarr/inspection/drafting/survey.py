"""What a source's arrays hold, and which of them may be the arms."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.robot.signals import by_step, named_numbers
from peract2_zarr.sources.robot.table import Table

_BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index", "compress_len")
_STATES = ("observation.state", "state", "observations/qpos")
_COMMANDS = ("action", "actions")
_GRIPPER = re.compile("grip|hand|finger|jaw", re.IGNORECASE)
_ALOHA = "observations/qpos"  # Six joints and a gripper from 0 to 1, left and then right.


@dataclass(frozen=True)
class Surveyed:
    """One array of some episodes."""

    name: str
    episodes: list[Array]  # Each is (steps, columns).
    columns: list[str | int]  # Their names, or their numbers.

    @property
    def values(self) -> Array:
        return np.concatenate(self.episodes)

    def ends(self, columns: Sequence[str | int]) -> tuple[float, float]:
        values = self.values[:, list(map(self.columns.index, columns))]
        finite = values[np.isfinite(values)]
        if len(finite):
            return finite.min(), finite.max()
        return np.nan, np.nan


def survey(tables: Sequence[Table]) -> dict[str, Surveyed]:
    found = {}
    for name in tables[0].number_arrays:
        if name in _BOOKKEEPING:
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


def state_of(arrays: dict[str, Surveyed]) -> Surveyed | None:
    return next((arrays[name] for name in _STATES if name in arrays), None)


def command_of(arrays: dict[str, Surveyed], state: Surveyed) -> tuple[str, str | None] | None:
    """The array that may hold commands, and why it does not if so."""
    command = next((arrays[name] for name in _COMMANDS if name in arrays), None)
    if command is None:
        return None
    if command.values.shape != state.values.shape:
        return command.name, "it has other columns than the state"
    pairs = zip(command.episodes, state.episodes, strict=False)
    if all(np.allclose(told[:-1], was[1:]) for told, was in pairs):
        return command.name, "it is only the next state"
    lags = np.median(np.abs(command.values - state.values), axis=0)
    if np.median(lags) > 0.25 * np.median(np.ptp(state.values, axis=0)):
        return command.name, "it is far from the state, so it may be relative"
    return command.name, None


@dataclass(frozen=True)
class ArmColumns:
    joints: list[str | int]
    gripper: list[str | int]  # Those that may be it.
    is_sure: bool  # Whether the source shows that these are this arm's.


def arms_in(state: Surveyed) -> dict[str, ArmColumns]:
    columns = state.columns
    sides = {}
    for side in ("left", "right"):
        sides[side] = [column for column in columns if side in str(column).lower()]
    if all(sides.values()):
        return {side: _split(own, True) for side, own in sides.items()}
    if len(columns) < 12:
        return {"arm": _split(columns, True)}
    half = len(columns) // 2
    is_aloha = (state.name, len(columns)) == (_ALOHA, 14)
    return {"left": _split(columns[:half], is_aloha), "right": _split(columns[half:], is_aloha)}


def _split(columns: list[str | int], is_sure: bool) -> ArmColumns:
    gripper = [column for column in columns if _GRIPPER.search(str(column))] or columns[-1:]
    return ArmColumns([column for column in columns if column not in gripper], gripper, is_sure)


def holds_poses(columns: Sequence[str | int]) -> bool:
    """Whether the first three are named as a position's."""
    ends = [re.split(r"[._ /-]", str(column).lower())[-1] for column in columns[:3]]
    return ends == ["x", "y", "z"]
