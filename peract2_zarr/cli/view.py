"""`peract2-zarr view`."""

import sys
from dataclasses import dataclass

from peract2_zarr.cli.parsing import Output
from peract2_zarr.cli.settings import ReadingFlags, ShowOptions, parse_with_settings
from peract2_zarr.viewer import view


@dataclass(frozen=True, kw_only=True)
class Options(ShowOptions):
    """Write one HTML file that shows the keyframes in 2D and 3D, and works offline."""

    out: Output
    """The .html file."""
    max_mb: float = 50
    """The tasks give their first episodes in turn until the file would be larger than this."""


def run(arguments: list[str]) -> None:
    options, settings = parse_with_settings(Options, ReadingFlags, "view", arguments)
    print(
        view(
            options.input(),
            options.out,
            episodes=options.episodes,
            per_task=options.per_task,
            max_mb=options.max_mb,
            config=settings,
            progress=sys.stderr.isatty(),
        )
    )
