"""Take the columns that a robot file names out of an episode's arrays."""

import math

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import counted, listing, spans, unknown
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.robot.form import Arrays, Signal
from peract2_zarr.sources.robot.table import MisfitError, Table

_LEAST_COLUMNS = 3
_LEAP = 2  # Times the most that a column has changed in one step.


def named_numbers(table: Table, name: str) -> Array:
    if name not in table.number_arrays:
        raise MisfitError(unknown("array", name, table.number_arrays))
    return table.numbers(name)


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


class Signals:
    """Sees to it that all arrays have the same steps, and that no column is used twice."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._arrays: dict[str, Array] = {}
        self._users: dict[tuple[str, int], str] = {}
        self.taken: list[Array] = []

    def measured(self, signal: Signal, user: str) -> Array:
        """(steps, columns)."""
        assert signal.state is not None
        places = self._places(signal.state, signal)
        for place in places:
            if place in self._users:
                raise MisfitError(
                    f"Both {self._users[place]} and {user} take {self._title(*place)}. Give each "
                    "its own columns."
                )
            self._users[place] = user
        return self._values(places)

    def commanded(self, signal: Signal) -> Array | None:
        """In the shape of what was measured."""
        if signal.command is None or signal.state is None:
            return None
        measured = self._places(signal.state, signal)
        has_names = all(self._table.column_names(name) for name in signal.command)
        if has_names or self._width(signal.command) != self._width(signal.state):
            places = self._places(signal.command, signal)
        else:  # The names of the state's columns then stand for their positions.
            every = self._every_place(signal.command)
            places = [every[self._every_place(signal.state).index(place)] for place in measured]
        if len(places) != len(measured):
            raise MisfitError(
                f"{listing(signal.command)} has {counted(len(places), 'column')}, but "
                f"{listing(signal.state)} has {len(measured)}. Name the columns that they share."
            )
        return self._values(places)

    def _array(self, name: str) -> Array:
        if name in self._arrays:
            return self._arrays[name]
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
        self._arrays[name] = values
        return values

    def _width(self, arrays: Arrays) -> int:
        return len(self._every_place(arrays))

    def _every_place(self, arrays: Arrays) -> list[tuple[str, int]]:
        places = []
        for name in arrays:
            places += [(name, at) for at in range(self._array(name).shape[1])]
        return places

    def _column_name(self, name: str, at: int) -> str | None:
        names = self._table.column_names(name)
        if names:
            return names[at]
        return None

    def _title(self, name: str, at: int) -> str:
        return f"column {self._column_name(name, at) or at} of {name}"

    def _places(self, arrays: Arrays, signal: Signal) -> list[tuple[str, int]]:
        every = self._every_place(arrays)
        if not signal.columns:
            return every
        names = [self._column_name(*place) for place in every]
        places = []
        for column in signal.columns:
            if isinstance(column, str) and names.count(column) > 1:
                raise MisfitError(
                    f"{listing(arrays)} has several columns called {column}. Give them by number."
                )
            if isinstance(column, str) and column in names:
                places.append(every[names.index(column)])
            elif str(column).isdecimal() and int(column) < len(every):
                places.append(every[int(column)])
            else:
                known = names if all(names) else range(len(every))
                why = ""
                if isinstance(column, str) and not all(names):
                    why = f" The source has no name for each of its {len(every)} columns."
                raise MisfitError(f"In {listing(arrays)}: {unknown('column', column, known)}{why}")
        return places

    def _values(self, places: list[tuple[str, int]]) -> Array:
        if len(places) > limits.VECTOR_LENGTH:
            raise MisfitError(f"{places[0][0]} has {len(places):,} columns. Name those to take.")
        columns = [self._array(name)[:, at] for name, at in places]
        for place, column in zip(places, columns, strict=True):
            bad = np.flatnonzero(~np.isfinite(column)).tolist()
            if bad:
                raise DataError(
                    f"{self._title(*place)} is NaN or infinite at step {spans(bad)}. Record the "
                    "episode again, or remove it."
                )
        self.taken.append(np.stack(columns, axis=1))
        return self.taken[-1]
