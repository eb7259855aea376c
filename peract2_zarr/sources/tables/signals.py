"""An episode's numeric series as signals, among them the two main vectors."""

import contextlib
import math
import re
from collections.abc import Sequence

import deflate
import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing, spans, unknown
from peract2_zarr.model.robot import Column
from peract2_zarr.model.signals import COMMAND, STATE, Moment, Signal
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.robot_file.keys import Arrays
from peract2_zarr.sources.robot_file.load import RobotFile
from peract2_zarr.sources.signals import signal_name
from peract2_zarr.sources.tables.table import MisfitError, Table

# A store has its own numbers for these. ACT's compress_len only says how its frames are padded.
BOOKKEEPING = ("index", "episode_index", "frame_index", "task_index", "compress_len")
# For each vector, the arrays that hold it whole, and then those that hold a part of it.
_USUAL = {
    STATE: (
        ("observation.state", "observation/state", "observations/qpos", "state", "qpos"),
        r"(observation[./])?states?[./].+|obs/robot\d_(eef_pos|eef_quat|gripper_qpos)",
    ),
    COMMAND: (("action", "actions", "command"), r"actions?[./].+"),
}
_IS_COMMANDED = re.compile(r"(actions?|command)([./_].*)?|.*[./_](actions?|command)")
_LEAST_COLUMNS = 3
_LEAP = 2  # Times the most that a column has changed in one step.


def named_numbers(table: Table, name: str) -> Array:
    """As float64."""
    if name not in table.number_arrays:
        raise MisfitError(unknown("array", name, table.number_arrays))
    with np.errstate(invalid="ignore"):
        return table.numbers(name).astype(np.float64)


def by_step(values: Array) -> Array:
    """(steps, columns)."""
    values = np.atleast_1d(values)
    return values.reshape(len(values), math.prod(values.shape[1:]))


def steps_before_zeros(values: Array) -> int | None:
    """Where (steps, columns) leap to zeros that last to the end, as no robot moves. Or None."""
    if values.shape[1] < _LEAST_COLUMNS or not len(values) or values[-1].any() or not values.any():
        return None
    count = int(np.flatnonzero(values.any(axis=1))[-1]) + 1
    usual = np.abs(np.diff(values[:count], axis=0)).max(axis=0, initial=0)
    leaps = np.abs(values[count - 1]) > _LEAP * usual
    if count > 1 and leaps.sum() > 1:
        return count
    return None


def usual_arrays(table: Table, vector: str) -> Arrays:
    """Those that hold the state or the command in the layouts that are known."""
    wholes, parts = _USUAL[vector]
    for name in wholes:
        if name in table.number_arrays:
            return (name,)
    return tuple(name for name in table.number_arrays if re.fullmatch(parts, name))


class Series:
    """Every array of a table that has one entry for each step.

    Attributes:
        signals: By name, with `state` and `command` first.
        values: By a signal's name, in the recorded type.
        left_out: By array, why it is no signal.
    """

    def __init__(self, table: Table, file: RobotFile) -> None:
        self._table = table
        self.signals: dict[str, Signal] = {}
        self.values: dict[str, Array] = {}
        self.left_out: dict[str, str] = {}
        self._arrays: dict[str, Array] = {}
        self._starts: dict[str, Column] = {}  # By array, where its columns begin.
        named = {vector: file.arrays_of(vector) for vector in (STATE, COMMAND)}
        needed = [*named[STATE], *named[COMMAND]]
        if not file.arms and not file.form.state:
            needed += usual_arrays(table, STATE)
        if not needed:
            raise MisfitError(_describe_no_state(table, file))
        if not file.arms and not file.form.command:
            needed += usual_arrays(table, COMMAND)
        for name in needed:
            self._take_needed(name)
        self.steps = len(self._arrays[needed[0]])
        for name in table.number_arrays:
            if name not in self._arrays and name not in BOOKKEEPING:
                self._take_other(name)
        for vector in (STATE, COMMAND):
            usual = [name for name in usual_arrays(table, vector) if name in self._arrays]
            self._add_vector(vector, getattr(file.form, vector) or usual or named[vector])
        whole = [signal.recorded_as for signal in self.signals.values()]
        for name in table.number_arrays:
            if name in self._arrays and (name,) not in whole:
                is_commanded = name in named[COMMAND] or bool(_IS_COMMANDED.fullmatch(name))
                self._add_own(name, is_commanded and name not in named[STATE])

    def _take_needed(self, name: str) -> None:
        values = by_step(named_numbers(self._table, name))
        if not 0 < len(values) <= limits.STEPS:
            raise DataError(
                f"{name} has {len(values):,} steps, but needs from 1 to {limits.STEPS:,}. Leave "
                "the episode out, or cut it into shorter ones."
            )
        for other, known in self._arrays.items():
            if len(known) != len(values):
                raise DataError(
                    f"{name} has {len(values)} steps, but {other} has {len(known)}, so it is not "
                    "known which belong together. Record the episode again."
                )
        written = steps_before_zeros(values)
        if written is not None:
            raise DataError(
                f"{name} jumps to all zeros at step {written}, and stays there, so the steps from "
                "there on were never written. Cut them off."
            )
        self._arrays[name] = np.atleast_1d(self._table.numbers(name))

    def _take_other(self, name: str) -> None:
        try:
            values = self._table.numbers(name)
        except DataError as error:
            self.left_out[name] = str(error).partition(". ")[0]
            return
        if values.shape[:1] == (self.steps,) and values.size:
            self._arrays[name] = values
        else:
            self.left_out[name] = "it does not have one entry for each step"

    def _add_vector(self, vector: str, arrays: Sequence[str]) -> None:
        if not arrays:
            return
        parts = [by_step(self._arrays[name]) for name in arrays]
        columns: list[str] = []
        for name, part in zip(arrays, parts, strict=True):
            self._starts.setdefault(name, (vector, len(columns)))
            columns += [
                f"{name}.{column}" for column in self.names_in(name) or range(part.shape[1])
            ]
        moment: Moment = "commanded" if vector == COMMAND else "observed"
        if len(arrays) == 1:
            self.signals[vector] = self._signal(vector, arrays[0], moment)
        else:  # Each part is a signal of its own too.
            self.signals[vector] = Signal(vector, moment, tuple(columns), tuple(arrays))
        self.values[vector] = np.concatenate(parts, axis=1)

    def _add_own(self, array: str, is_commanded: bool) -> None:
        name = signal_name(array)
        taken = {other.lower() for other in self.signals}
        while name.lower() in taken:
            name += "_"
        self.signals[name] = self._signal(name, array, "commanded" if is_commanded else "observed")
        self.values[name] = self._arrays[array]
        self._starts.setdefault(array, (name, 0))

    def _signal(self, name: str, array: str, moment: Moment) -> Signal:
        table = self._table
        columns = self.names_in(array)
        return Signal(name, moment, columns, (array,), table.feature(array), table.labels(array))

    def names_in(self, array: str) -> tuple[str, ...] | None:
        return tuple(self._table.column_names(array) or ()) or None

    def columns_of(self, arrays: Arrays) -> list[Column]:
        """Where each column of these arrays lies among the signals."""
        columns = []
        for array in arrays:
            signal, first = self._starts[array]
            width = by_step(self._arrays[array]).shape[1]
            columns += [(signal, at) for at in range(first, first + width)]
        return columns

    def title(self, column: Column) -> str:
        """In the source's own words."""
        name, at = column
        for array, (signal, first) in self._starts.items():
            if signal == name and first <= at < first + by_step(self._arrays[array]).shape[1]:
                names = self.names_in(array)
                return f"column {names[at - first] if names else at - first} of {array}"
        return f"column {at} of {name}"

    def check_finite(self, columns: Sequence[Column]) -> None:
        for name, at in columns:
            bad = np.flatnonzero(~np.isfinite(by_step(self.values[name])[:, at])).tolist()
            if bad:
                raise DataError(
                    f"{self.title((name, at))} is NaN or infinite at step {spans(bad)}. Record the "
                    "episode again, or remove it."
                )

    def motion(self) -> Array:
        """(steps, columns) that tell the recording from others, whatever a robot file names."""
        usual = [*usual_arrays(self._table, STATE), *usual_arrays(self._table, COMMAND)]
        parts = [by_step(self._arrays[name]) for name in usual if name in self._arrays]
        if not usual_arrays(self._table, STATE) or not any((p != p[0]).any() for p in parts):
            parts = [by_step(self._arrays[name]) for name in sorted(self._arrays)]
        return np.concatenate(parts, axis=1, dtype=np.float64)

    def checksum(self) -> int:
        """Of all its numbers, also of those that are no series, such as a calibration."""
        checksum = 0
        for name in sorted(set(self._table.number_arrays) - set(BOOKKEEPING)):
            with contextlib.suppress(DataError):
                checksum = deflate.crc32(named_numbers(self._table, name).tobytes(), checksum)
        return checksum


def _describe_no_state(table: Table, file: RobotFile) -> str:
    arrays = [name for name in table.number_arrays if name not in BOOKKEEPING]
    remedy = "Name it there" if file.path else "Name it in a robot file, and pass that as `robot=`"
    return (
        f"It is not known which array holds the robot's state (there are: {listing(arrays, 12)}). "
        f'{remedy}: state = "NAME", and command = "NAME" for what was commanded.'
    )
