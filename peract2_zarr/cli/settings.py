"""The settings as flags, over the defaults that `--config` gives."""

import argparse
import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tyro

from peract2_zarr.cli.parsing import Names, Numbers, parse
from peract2_zarr.config import KeyframeSettings, Preset, Settings, load_settings

T = TypeVar("T")


@dataclass(frozen=True)
class AllFlags(Settings):
    task_keyframes: tyro.conf.Suppress[dict[str, dict[str, Any]]] = field(default_factory=dict)


@dataclass(frozen=True)
class ReadingFlags:
    """The settings that matter to commands which write no store."""

    tasks: Names
    """Take only these tasks."""
    cameras: Names
    """Take these cameras, or `none`."""
    splits: Names
    """Take only these splits of a source."""
    preset: Preset
    """The keyframe rules for a source."""
    keyframes: KeyframeSettings
    keyframes_file: Path | None
    """JSON that maps episode paths to their exact keyframes."""
    default_variation: int | None
    """The variation of episodes that record none."""
    on_error: Literal["stop", "skip"]
    """Stop at a bad episode of a source, or leave it out."""


Inline = tyro.conf.arg(name="")
Sources = Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="SOURCE...")]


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
    episodes: Numbers = None
    """Only these episodes: ids in a store, positions in a source."""
    per_task: int | None = None
    """At most this many episodes of each task."""
