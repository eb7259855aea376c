"""`peract2-zarr convert`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from peract2_zarr.cli.parsing import Output, Switch
from peract2_zarr.cli.settings import AllFlags, Inline, Sources, parse_with_settings
from peract2_zarr.conversion.api import convert


@dataclass(frozen=True)
class Options:
    """Turn demonstrations into a keyframe store. The same command resumes an interrupted run."""

    source: Sources
    """Folders, .zip or .squashfs files, each holding splits, tasks, one task or one episode.
    An archive may also be a URL, of which only the needed parts are fetched."""
    out: Output
    """X.zarr for one store. If the source has splits, a folder gets a store for each."""
    settings: Annotated[AllFlags, Inline]
    config: Path | None = None
    """A TOML file of settings. Flags override it."""
    append: Switch = False
    """Add the episodes that an existing store lacks."""
    overwrite: Switch = False
    """Replace an existing store, once the new one is complete."""
    dry_run: Switch = False
    """Write nothing; report every problem, and the rows and size to expect."""
    scheduler: Annotated[str | None, tyro.conf.arg(metavar="ADDRESS")] = None
    """Run on the workers of this Dask scheduler."""
    quiet: Switch = False
    """Show no progress bar."""


def run(arguments: list[str]) -> int:
    options, settings = parse_with_settings(Options, AllFlags, "convert", arguments)
    report = convert(
        options.source,
        options.out,
        config=settings,
        append=options.append,
        overwrite=options.overwrite,
        dry_run=options.dry_run,
        scheduler=options.scheduler,
        progress=not options.quiet,
    )
    print(report.summary(warnings=False))
    return 0 if report.ok else 1
