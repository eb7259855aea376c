"""A command's options, as a library function or the settings declare them."""

import functools
import inspect
import os
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import docstring_parser

from peract2_zarr.config import Settings
from peract2_zarr.config.instructions import InstructionsLike
from peract2_zarr.config.marks import Group, Use, marks_of
from peract2_zarr.config.names import Episodes, FilePath
from peract2_zarr.config.selection import Names, Numbers
from peract2_zarr.config.settings import Range, Size

REQUIRED = inspect.Parameter.empty
Words = tuple[str, ...]

# What stands on a command line for the wider types that Python callers may pass.
_TYPED: dict[Any, Any] = {
    Names: Words | None,
    Episodes: Words | None,
    Numbers: tuple[int, ...] | None,
    Sequence[str]: Words,
    Sequence[str] | None: Words | None,
    str | os.PathLike[str]: Path,
    FilePath: Path | None,
    InstructionsLike | None: Path | None,
    Path | dict[str, Any] | None: Path | None,
    Size | dict[str, Size] | None: Size | None,
    float | dict[str, float] | None: float | None,
    tuple[Range, ...] | tuple[float, ...] | None: tuple[float, ...] | None,
}
# Which their flags cannot show.
_MAY_BE_TABLES = ("instructions", "calibrated_size", "gripper_range", "depth_scale")
_PYTHON_ONLY = ("self", "config", "rule", "progress", "batch_size")
_GROUPS = {
    **dict.fromkeys(("out", "overwrite", "append", "dry_run", "plot", "max_mb"), Group.OUTPUT),
    **dict.fromkeys(("variations", "episodes", "per_task", "first", "random"), Group.SELECTION),
    "drop_idle": Group.SELECTION,
    **dict.fromkeys(("task_names", "own_arrays", "fill_missing"), Group.SOURCE),
    "scheduler": Group.RUNNING,
}


class Option(NamedTuple):
    hint: Any
    default: Any
    help: str
    group: Group | None = None
    metavar: str | None = None
    positional: bool = False
    prefix: str = ""  # Of its flag.
    negatable: bool = False  # Whether a switch that is off has a --no- form too.


def _help_texts(declaration: Any) -> dict[str, str]:
    style = docstring_parser.DocstringStyle.GOOGLE
    parsed = docstring_parser.parse_from_object(declaration, style)
    return {param.arg_name: " ".join((param.description or "").split()) for param in parsed.params}


help_texts: Callable[[Any], dict[str, str]] = functools.cache(_help_texts)


def _group(name: str) -> Group | None:
    marks = (mark for mark in marks_of(Settings).get(name, ()) if isinstance(mark, Group))
    return next((mark for mark in marks if mark not in WRITING), _GROUPS.get(name))


def options_of(function: Callable[..., Any], *only: str) -> dict[str, Option]:
    """Its named parameters, each with the help that its docstring gives."""
    hints, texts = typing.get_type_hints(function), help_texts(function)
    return {
        name: Option(_TYPED.get(hints[name], hints[name]), p.default, texts[name], _group(name))
        for name, p in inspect.signature(function).parameters.items()
        if p.kind is not p.VAR_KEYWORD and name not in _PYTHON_ONLY and name in (only or [name])
    }


WRITING = (Group.ARRAYS, Group.STORAGE)
"""The settings that mean nothing to a command that writes no store."""


def setting_options(values: Any, prefix: str = "") -> dict[str, Option]:
    """The fields of `Settings` or `KeyframeSettings`, with `values` as their defaults."""
    kind: type = type(values)
    hints, texts = typing.get_type_hints(kind), help_texts(kind)
    return {
        name: Option(
            _TYPED.get(hints[name], hints[name]),
            None if name in _MAY_BE_TABLES else getattr(values, name),
            texts[name],
            next((mark for mark in marks if isinstance(mark, Group)), Group.KEYFRAMES),
            prefix=prefix,
            negatable=True,
        )
        for name, marks in marks_of(kind).items()
        if Use.NO_FLAG not in marks
    }
