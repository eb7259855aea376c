"""`peract2-zarr keyframes`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from peract2_zarr.cli.parsing import Switch
from peract2_zarr.cli.settings import Inline, ReadingFlags, Sources, parse_with_settings
from peract2_zarr.config import Preset
from peract2_zarr.inspection.keyframes.analyse import inspect_keyframes


@dataclass(frozen=True)
class Options:
    """List a source's keyframes, with totals by task and unusual episodes. Nothing is converted."""

    source: Sources
    """Folders or archives, as for convert."""
    settings: Annotated[ReadingFlags, Inline]
    config: Path | None = None
    """A TOML file of settings. Flags override it."""
    compare: Preset | None = None
    """A second preset to show beside the first."""
    plot: Annotated[Path | None, tyro.conf.arg(metavar="FOLDER")] = None
    """Draw each episode's speeds, grippers, paths and frames into this folder."""
    summary: Switch = False
    """Print only the totals and the unusual episodes."""
    json: Switch = False
    """Print JSON."""


def run(arguments: list[str]) -> None:
    options, settings = parse_with_settings(Options, ReadingFlags, "keyframes", arguments)
    report = inspect_keyframes(
        options.source,
        compare=options.compare,
        plot=options.plot,
        config=settings,
        progress=sys.stderr.isatty(),
    )
    if options.json:
        print(json.dumps(report.to_json(), indent=2))
    else:
        print(report.summary() if options.summary else report)
