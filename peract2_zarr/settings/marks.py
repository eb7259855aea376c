"""What a setting's annotation says besides its type: its limits and its uses."""

import dataclasses
import enum
import functools
import typing
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta

Count = Annotated[int, Meta(ge=1, le=8192, description="a whole number from 1 to 8192")]
Stride = Annotated[int, Meta(ge=1, description="a whole number above 0")]
Scale = Annotated[float, Meta(gt=1e-9, lt=1e9, description="a number above 0")]
Positive = Annotated[float, Meta(gt=0, description="a number above 0")]
FromZero = Annotated[float, Meta(ge=0, description="a number, 0 or more")]
Size = tuple[Count, Count]  # Height and width.


class Use(enum.Enum):
    """Without a mark, a store records a setting, and an append has to agree with it."""

    UNRECORDED = enum.auto()  # It concerns one run, or the store's arrays show it by themselves.
    CHANGEABLE = enum.auto()  # It is recorded, but an append may give another value.
    LIVE = enum.auto()  # It decides a live observation's values, so a policy's adapter needs it.
    NO_FLAG = enum.auto()


def _hints_of(settings: Any) -> dict[str, Any]:
    return typing.get_type_hints(settings, include_extras=True)


hints_of: Callable[[Any], dict[str, Any]] = functools.cache(_hints_of)


def marked(settings: type, mark: Use) -> list[str]:
    """The names of the fields that have this mark."""
    names = []
    for name, hint in hints_of(settings).items():
        if mark in getattr(hint, "__metadata__", ()):
            names.append(name)
    return names


def names_of(*groups: Any) -> list[str]:
    """The names of all fields of these dataclasses."""
    names = []
    for group in groups:
        names += [field.name for field in dataclasses.fields(group)]
    return names
