"""`peract2-zarr export`."""

import sys
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import tyro

from peract2_zarr.cli.parsing import Output, Switch
from peract2_zarr.cli.settings import ReadingFlags, ShowOptions, parse_with_settings
from peract2_zarr.export import export_replay, export_rerun
from peract2_zarr.text import printable


@dataclass(frozen=True, kw_only=True)
class Format:
    format: Annotated[Literal["replay", "rerun"], tyro.conf.Positional]
    """replay: JSONL files for Unity and other tools. rerun: an .rrd with cameras and depth."""


@dataclass(frozen=True, kw_only=True)
class Options(ShowOptions, Format):
    """Export every step of a source, or the keyframes of a store."""

    out: Output
    """A folder for replay, an .rrd file for rerun."""
    overwrite: Switch = False
    """Replace an existing replay folder."""


def run(arguments: list[str]) -> None:
    options, settings = parse_with_settings(Options, ReadingFlags, "export", arguments)
    shared: dict[str, Any] = {
        "episodes": options.episodes,
        "per_task": options.per_task,
        "config": settings,
        "progress": sys.stderr.isatty(),
    }
    if options.format == "replay":
        path = export_replay(options.input(), options.out, overwrite=options.overwrite, **shared)
    else:
        path = export_rerun(options.input(), options.out, **shared)
    print(f"Wrote {printable(path)}.")
