"""Check values against the type hints of a settings class, forgiving only what is unambiguous."""

import contextlib
import dataclasses
import functools
import numbers
import os
import re
import reprlib
import types
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from peract2_zarr.config.files import local_path
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing, unknown

T = TypeVar("T")

_hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def coerce_fields(settings: Any) -> None:
    """Bring each field of a frozen dataclass to its declared type."""
    for name, hint in _hints(type(settings)).items():
        value = getattr(settings, name)
        try:
            object.__setattr__(settings, name, _coerce(value, hint))
        except (TypeError, OverflowError):
            raise UsageError(
                f"`{name}` is {reprlib.repr(value)}, but has to be {_describe(hint)}."
            ) from None


def built(kind: type[T], table: Mapping[str, Any], place: str = "") -> T:
    """A dataclass from a file's table, with those inside it. Errors name the key in full."""
    hints, values = _hints(kind), {}
    for key, value in table.items():
        name = field_name(key)
        if name not in hints:
            raise UsageError(f"In [{place}]: " * bool(place) + unknown("key", key, hints))
        path = f"{place}.{name}".lstrip(".")
        if name in values:
            raise UsageError(f"{path} is given twice. Keep one.")
        values[name] = _built_value(value, hints[name], path)
    return kind(**values)


def _built_value(value: Any, hint: Any, path: str) -> Any:
    for option in (hint, *typing.get_args(hint)) if isinstance(value, Mapping) else ():
        if typing.get_origin(option) is dict:
            inner = typing.get_args(option)[1]
            return {key: _built_value(item, inner, f"{path}.{key}") for key, item in value.items()}
        if isinstance(option, type) and dataclasses.is_dataclass(option):
            return built(option, value, path)
    with contextlib.suppress(TypeError, OverflowError):
        if not isinstance(value, Mapping):
            return _coerce(value, hint)
    raise UsageError(f"{path} is {reprlib.repr(value)}, but has to be {_describe(hint)}.")


def field_name(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def update(settings: T, changes: Mapping[str, Any]) -> T:
    """A copy with `changes` applied. A nested table changes only the keys that it names."""
    hints = _hints(type(settings))
    known = {}
    for key, value in changes.items():
        name = field_name(key)
        if name not in hints:
            raise UsageError(_unknown_key(key, hints))
        if name in known:
            raise UsageError(f"`{name}` is given twice. Keep one.")
        nested = dataclasses.is_dataclass(hints[name]) and isinstance(value, Mapping)
        known[name] = update(getattr(settings, name), value) if nested else value
    return dataclasses.replace(settings, **known)  # type: ignore[type-var]


def _unknown_key(key: str, hints: Mapping[str, Any]) -> str:
    nested = [
        f"{name}.{inner}"
        for name, hint in hints.items()
        if dataclasses.is_dataclass(hint)
        for inner in _hints(hint)
    ]
    message = unknown("setting", key, [*hints, *nested])
    return message if nested else f"{message} Other settings go above the first [table]."


def _coerce(value: Any, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        for option in arguments:
            try:
                return _coerce(value, option)
            except TypeError:
                continue
    elif origin is Literal:
        if isinstance(value, str) and value.strip().lower() in arguments:
            return value.strip().lower()
    elif origin is tuple:
        items = [value] if isinstance(value, str | Path) else list(value)
        if arguments[-1] is ... or len(items) == len(arguments):
            return tuple(_coerce(item, arguments[0]) for item in items)
    elif origin is dict:
        if isinstance(value, Mapping):
            return {key: _coerce(item, arguments[1]) for key, item in value.items()}
    elif hint in (int, float):
        return _number(value, hint)
    elif hint is str and isinstance(value, Path):
        return str(value)
    elif hint is Path and isinstance(value, str | os.PathLike):
        return local_path(value)
    elif dataclasses.is_dataclass(hint) and isinstance(hint, type) and isinstance(value, Mapping):
        return update(hint(), value)
    elif hint is Any or isinstance(value, hint):
        return value.strip() if hint is str else value
    raise TypeError(hint)


def _number(value: Any, kind: type) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?\d+(\.\d+)?\s*", value):
        value = float(value)
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or (kind is int and not float(value).is_integer()):
        raise TypeError(kind)
    return kind(value)


def _describe(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(_describe(option) for option in arguments if option is not type(None))
    if origin is Literal:
        return f"one of {listing(arguments)}"
    if origin is tuple:
        count = "" if arguments[-1] is ... else f" of {len(arguments)}"
        return f"a list{count}, each {_describe(arguments[0])}"
    if origin is dict and arguments[1] is not Any:
        return f"a table, each entry {_describe(arguments[1])}"
    return "a path" if hint is Path else _WORDS.get(hint, "a table")
