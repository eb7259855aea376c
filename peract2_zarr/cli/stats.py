"""`peract2-zarr stats`."""

import json
import sys
from dataclasses import dataclass

from peract2_zarr.cli.parsing import Names, StorePath, Switch, TaskNames, parse
from peract2_zarr.inspection.statistics import format_stats, stats
from peract2_zarr.store.reading.store import open_store


@dataclass(frozen=True)
class Options:
    """Counts by task and variation, workspace bounds, and statistics for normalising."""

    store: StorePath
    """A store, in a folder or a zip file."""
    json: Switch = False
    """Print JSON, which training.Normaliser loads."""
    tasks: Names = None
    """Count only these tasks."""
    depth: bool = True
    """Read every depth frame to find the range."""
    task_names: TaskNames = None


def run(arguments: list[str]) -> None:
    options = parse(Options, "stats", arguments)
    found = stats(
        open_store(options.store, task_names=options.task_names, tasks=options.tasks),
        depth=options.depth,
        progress=sys.stderr.isatty(),
    )
    print(json.dumps(found, indent=2) if options.json else format_stats(found))
