"""Make a command of its arguments, with tyro."""

import dataclasses
import json
import sys
import typing
from collections import defaultdict
from typing import Any, Protocol

import tyro

from peract2_zarr.filetree.places import as_url
from peract2_zarr.messages.options import flags_of
from peract2_zarr.settings.groups.keyframes import KeyframeSettings
from peract2_zarr.settings.marks import names_of
from peract2_zarr.settings.settings import SETTING_FLAGS


class Subcommand(Protocol):
    """A dataclass, whose docstring heads its help. A field's comment is that argument's help."""

    def run(self) -> int | None:
        """Gives the exit status, if that may be other than 0."""


def parse(kind: type[Subcommand], name: str, arguments: list[str]) -> Subcommand:
    secrets = _Secrets()
    command = tyro.cli(
        kind,
        prog=f"peract2-zarr {name}",
        args=[secrets.hide(argument) for argument in arguments],
        config=(tyro.conf.DisallowNone,),
    )
    for field, value in vars(command).items():
        setattr(command, field, secrets.restore(value))
    return command


def flags_in(command: object) -> dict[str, str]:
    """By keyword of the library, the flag that messages show in its place."""
    hints = typing.get_type_hints(type(command), include_extras=True)
    names: list[str] = []
    for name, value in vars(command).items():
        if dataclasses.is_dataclass(value):
            names += vars(value)
        elif tyro.conf.Positional not in typing.get_args(hints[name]):
            names.append(name)
    rules = {name: SETTING_FLAGS[name] for name in names_of(KeyframeSettings)}
    return SETTING_FLAGS | flags_of(names) | rules


def shows_progress() -> bool:
    return sys.stderr.isatty()


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


class _Secrets:
    """The parser quotes what it rejects, so it sees no URL's login and no query."""

    def __init__(self) -> None:
        self._whole_urls: defaultdict[str, list[str]] = defaultdict(list)

    def hide(self, argument: str) -> str:
        value = argument
        if argument.startswith("-"):
            value = argument.partition("=")[2]
        url = as_url(value)
        if url is None or not (url.login or url.query):
            return argument
        self._whole_urls[str(url)].append(value)
        return f"{argument.removesuffix(value)}{url}"

    def restore(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.restore, value))
        if isinstance(value, str) and self._whole_urls[value]:
            return self._whole_urls[value].pop(0)
        return value
