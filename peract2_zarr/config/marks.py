"""What a setting's annotation says besides its type: its group, its limits and its uses."""

import enum
import functools
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from peract2_zarr.messages.errors import UsageError


class Group(enum.Enum):
    """Under which heading an option is shown, in this order."""

    OUTPUT = "output"
    SELECTION = "selection"
    KEYFRAMES = "keyframes"
    SOURCE = "source"
    ARRAYS = "array"
    STORAGE = "storage"
    RUNNING = "running"


class Use(enum.Enum):
    """Without a mark, a store records a setting, and an append has to agree with it."""

    UNRECORDED = enum.auto()  # It concerns one run, or the store's arrays show it by themselves.
    CHANGEABLE = enum.auto()  # It is recorded, but an append may give another value.
    LIVE = enum.auto()  # It decides a live observation's values, so a policy's adapter needs it.
    NO_FLAG = enum.auto()


@dataclass(frozen=True)
class Limit:
    allows: Callable[[float], bool]
    words: str


COUNT = Limit(lambda number: 1 <= number <= 8192, "from 1 to 8192")
SCALE = Limit(lambda number: 1e-9 < number < 1e9, "a number above 0")
POSITIVE = Limit(lambda number: number > 0, "above 0")
FROM_ZERO = Limit(lambda number: number >= 0, "0 or more")


@functools.cache
def marks_of(settings: type) -> dict[str, tuple[Any, ...]]:
    hints = typing.get_type_hints(settings, include_extras=True)
    return {name: getattr(hint, "__metadata__", ()) for name, hint in hints.items()}


def marked(settings: type, mark: object) -> list[str]:
    """The names of the fields that have this mark."""
    return [name for name, marks in marks_of(settings).items() if mark in marks]


def check_limits(settings: Any) -> None:
    kind: type = type(settings)
    for name, marks in marks_of(kind).items():
        value = getattr(settings, name)
        for limit in (mark for mark in marks if isinstance(mark, Limit)):
            if not all(map(limit.allows, _numbers_in(value))):
                raise UsageError(f"`{name}` is {value}, but has to be {limit.words}.")


def _numbers_in(value: Any) -> list[float]:
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return [number for item in value for number in _numbers_in(item)]
    return [] if value is None else [value]
