"""The settings as flags, over the defaults that `--config` gives."""

import argparse
import copy
import dataclasses
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import tyro

from peract2_zarr.cli.parsing import EpisodeList, TaskNames, named, parse
from peract2_zarr.config import Settings, load_settings
from peract2_zarr.sources.protocol import Source
from peract2_zarr.store.reading.store import Store

T = TypeVar("T")


_READING = (
    *("tasks", "cameras", "splits", "preset", "keyframes", "keyframes_file", "default_variation"),
    *("on_error", "fps", "task_level", "pose_from", "embedded_depth", "depth_units"),
    *("depth_scale", "depth_encoding", "rescale_intrinsics", "instructions", "observe_every"),
    *("exclude", "exclude_file"),
)


_INSTRUCTIONS = "Instructions by task and variation. They replace any that were recorded."


def _showing(name: str, shown: Callable[[str], bool]) -> Any:
    """`Settings`, with flags for some of its fields. The others come only from a config file."""
    hints = typing.get_type_hints(Settings)
    suppressed: Any = tyro.conf.Suppress
    hidden: list[Any] = [
        (f.name, suppressed[hints[f.name]], copy.copy(f))
        for f in dataclasses.fields(Settings)
        if not shown(f.name)
    ]
    as_file = tyro.conf.arg(metavar="FILE.json", help=_INSTRUCTIONS)  # A flag takes no table.
    hidden.append(
        ("instructions", Annotated[Path | None, as_file], dataclasses.field(default=None))
    )
    return dataclasses.make_dataclass(
        name, hidden, bases=(Settings,), frozen=True, namespace={"__doc__": " "}
    )


if TYPE_CHECKING:
    AllFlags = Settings
    ReadingFlags = Settings
else:
    AllFlags = _showing("AllFlags", lambda name: name != "task_keyframes")
    ReadingFlags = _showing("ReadingFlags", _READING.__contains__)  # Where no store is written.

Inline = tyro.conf.arg(name="")
Sources = Annotated[tuple[str, ...], tyro.conf.Positional, tyro.conf.arg(metavar="SOURCE...")]


def parse_with_settings(
    options: type[T], flags: type[Any], command: str, arguments: list[str]
) -> tuple[T, Settings]:
    """`options` has the field `config`, and the field `settings` of the type `flags`."""
    early = argparse.ArgumentParser(f"peract2-zarr {command}", add_help=False, allow_abbrev=False)
    early.add_argument("--config", type=Path)
    base = load_settings(early.parse_known_args(arguments)[0].config)
    defaults: dict[str, Any] = {
        f.name: tyro.MISSING
        for f in dataclasses.fields(options)  # type: ignore[arg-type]
        if f.default is dataclasses.MISSING
    }
    defaults["settings"] = flags(
        **{f.name: getattr(base, f.name) for f in dataclasses.fields(flags)}
    )
    parsed: Any = parse(options, command, arguments, default=options(**defaults))
    return parsed, load_settings(base, **vars(parsed.settings))


@dataclass(frozen=True, kw_only=True)
class ShowOptions:
    source: Annotated[Sources, tyro.conf.arg(metavar="STORE|SOURCE")]
    """A store, or folders or archives as for convert."""
    settings: Annotated[ReadingFlags, Inline]
    config: Path | None = None
    """A TOML file of settings. Flags override it."""
    episodes: EpisodeList = None
    """Only these episodes: their paths, or ids in a store and positions in a source."""
    per_task: int | None = None
    """At most this many episodes of each task."""
    task_names: TaskNames = None

    def input(self) -> Source | Store:
        return named(self.source[0], self.task_names) if self.task_names else self.source
