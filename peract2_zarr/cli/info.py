"""`peract2-zarr info`."""

import json
from dataclasses import dataclass

from peract2_zarr.cli.parsing import StorePath, Switch, TaskNames, named, parse
from peract2_zarr.inspection.summary import format_info, info


@dataclass(frozen=True)
class Options:
    """Show a store's arrays, tasks and provenance."""

    store: StorePath
    """A store, in a folder or a zip file."""
    json: Switch = False
    """Print JSON."""
    episodes: Switch = False
    """List the episodes with their ids and paths."""
    task_names: TaskNames = None


def run(arguments: list[str]) -> None:
    options = parse(Options, "info", arguments)
    found = info(named(options.store, options.task_names), episodes=options.episodes)
    print(json.dumps(found, indent=2) if options.json else format_info(found))
