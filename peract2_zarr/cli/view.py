"""`peract2-zarr view`."""

import sys
from dataclasses import dataclass

from peract2_zarr.cli.parsing import Output
from peract2_zarr.cli.settings import ReadingFlags, ShowOptions, parse_with_settings
from peract2_zarr.inspection.viewer import view


@dataclass(frozen=True, kw_only=True)
class Options(ShowOptions):
    """Write one HTML file that shows the keyframes in 2D and 3D, and works offline."""

    out: Output
    """The .html file."""
    max_mb: float = 50
    """The largest size of the file. Flagged episodes go in first, and the tasks share the rest."""
    audit: bool = True
    """Mark the audit's findings. For a source, this reads every episode."""


def run(arguments: list[str]) -> None:
    options, settings = parse_with_settings(Options, ReadingFlags, "view", arguments)
    print(
        view(
            options.input(),
            options.out,
            episodes=options.episodes,
            per_task=options.per_task,
            max_mb=options.max_mb,
            audit=options.audit,
            config=settings,
            progress=sys.stderr.isatty(),
        )
    )
