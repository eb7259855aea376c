"""The settings as flags, over the defaults that `--config` gives."""

import argparse
import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from peract2_zarr.cli.parsing import parse
from peract2_zarr.config import Settings, load_settings

T = TypeVar("T")


@dataclass(frozen=True)
class _Flags(Settings):
    """What is read and what is written."""

    task_keyframes: tyro.conf.Suppress[dict[str, dict[str, Any]]] = field(default_factory=dict)


SettingsFlags = Annotated[_Flags, tyro.conf.arg(name="")]


def parse_with_settings(options: type[T], command: str, arguments: list[str]) -> T:
    """`options` has the fields `config` and `settings`."""
    early = argparse.ArgumentParser(f"peract2-zarr {command}", add_help=False, allow_abbrev=False)
    early.add_argument("--config", type=Path)
    settings = load_settings(early.parse_known_args(arguments)[0].config)
    required = {
        f.name: tyro.MISSING
        for f in dataclasses.fields(options)  # type: ignore[arg-type]
        if f.default is dataclasses.MISSING
    }
    default = options(**required | {"settings": _Flags(**vars(settings))})
    return parse(options, command, arguments, default=default)


def plain(flags: Settings) -> Settings:
    """Without the flags' own class, which workers would have to import."""
    return Settings(**vars(flags))
