"""Hand users' values to msgspec, which converts and limits them, and word what it refuses."""

import contextlib
import dataclasses
import os
import reprlib
import types
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np

from peract2_zarr.filetree.user_files import local_path
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing, unknown
from peract2_zarr.settings.marks import hints_of

T = TypeVar("T")
_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    Path: "a path",
}


def coerce_fields(settings: Any) -> None:
    """Bring each field of a frozen dataclass to its declared type."""
    hints = hints_of(type(settings))
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if value is not field.default:
            value = _converted(value, hints[field.name], f"`{field.name}`")
            object.__setattr__(settings, field.name, value)


def built(kind: type[T], table: Mapping[str, Any], place: str = "") -> T:
    """A dataclass from a file's table, with those inside it. Errors name the key in full."""
    hints = hints_of(kind)
    values = {}
    for key, value in table.items():
        name = field_name(key)
        if name not in hints:
            where = f"In [{place}]: " if place else ""
            raise UsageError(where + unknown("key", key, hints))
        path = f"{place}.{name}".lstrip(".")
        if name in values:
            raise UsageError(f"{path} is given twice. Keep one.")
        values[name] = _built_value(value, hints[name], path)
    return kind(**values)


def _built_value(value: Any, hint: Any, path: str) -> Any:
    if isinstance(value, Mapping):
        for option in _options(hint):
            if isinstance(option, type) and dataclasses.is_dataclass(option):
                return built(option, value, path)
            if typing.get_origin(option) is dict:
                _, inner = typing.get_args(option)
                return {key: _built_value(value[key], inner, f"{path}.{key}") for key in value}
    return _converted(value, hint, path)


def field_name(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def update(settings: T, changes: Mapping[str, Any]) -> T:
    """A copy with `changes` applied. A nested table changes only the keys that it names."""
    hints = hints_of(type(settings))
    known = {}
    for key, value in changes.items():
        name = field_name(key)
        if name not in hints:
            raise UsageError(_unknown_key(key, settings))
        if name in known:
            raise UsageError(f"`{name}` is given twice. Keep one.")
        current = getattr(settings, name)
        if dataclasses.is_dataclass(current) and isinstance(value, Mapping):
            value = update(current, value)
        known[name] = value
    return dataclasses.replace(settings, **known)  # type: ignore[type-var]


def _unknown_key(key: str, settings: Any) -> str:
    nested = []
    for name, value in vars(settings).items():
        if dataclasses.is_dataclass(value):
            nested += [f"{name}.{inner}" for inner in vars(value)]
    message = unknown("setting", key, [*vars(settings), *nested], most=80)
    if nested:
        return message
    return f"{message} Other settings go above the first [table]."


def _converted(value: Any, hint: Any, name: str) -> Any:
    options = _options(hint)
    if Path in options and isinstance(value, str | os.PathLike):
        return local_path(value)
    for option in options:
        if dataclasses.is_dataclass(option) and isinstance(value, Mapping):
            return update(typing.cast(Any, option)(), value)
        if dataclasses.is_dataclass(option) and type(value) is option:
            return value
    for reading in _readings(_plain(value)):
        for option in options:
            with contextlib.suppress(msgspec.ValidationError):
                return msgspec.convert(reading, option, strict=False)
    raise UsageError(f"{name} is {reprlib.repr(value)}, but has to be {_describe(hint)}.")


def _plain(value: Any) -> Any:
    """With NumPy's values, paths and any collections as the built-in types that msgspec takes."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [_plain(item) for item in value]
    return value


def _readings(value: Any) -> list[Any]:
    """A choice may be typed in any case, and one name may stand for a list of it."""
    lower = _lower_case(value)
    if isinstance(value, str):
        return [value, lower, [value], [lower]]
    return [value, lower]


def _lower_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _lower_case(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_lower_case(item) for item in value]
    if isinstance(value, str):
        return value.lower()
    return value


def _options(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or else the one type. Their limits stay."""
    if typing.get_origin(hint) is Annotated:
        inner, *marks = typing.get_args(hint)
        if not isinstance(marks[0], msgspec.Meta):
            hint = inner
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return typing.get_args(hint)
    return (hint,)


def _describe(hint: Any) -> str:
    options = [option for option in _options(hint) if option is not types.NoneType]
    return " or ".join(map(_describe_option, options))


def _describe_option(hint: Any) -> str:
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin is Annotated:
        return arguments[1].description
    if origin is Literal:
        return f"one of {listing(arguments)}"
    if origin is tuple:
        count = "" if arguments[-1] is ... else f" of {len(arguments)}"
        return f"a list{count}, each {_describe(arguments[0])}"
    if origin is dict and arguments[1] is not Any:
        return f"a table, each entry {_describe(arguments[1])}"
    return _WORDS.get(hint, "a table")
