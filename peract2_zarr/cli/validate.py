"""`peract2-zarr validate`."""

import sys
from dataclasses import dataclass
from typing import Annotated

import tyro

from peract2_zarr.cli.parsing import Switch, TaskNames, named, parse
from peract2_zarr.inspection.validation import validate


@dataclass(frozen=True)
class Options:
    """Check a store or a replay folder. The exit status is 1 if there is a fault."""

    path: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="STORE|REPLAY_FOLDER")]
    """What to check."""
    deep: Switch = False
    """Also decode every frame, and compare the checksums recorded at writing."""
    task_names: TaskNames = None


def run(arguments: list[str]) -> int:
    options = parse(Options, "validate", arguments)
    report = validate(
        named(options.path, options.task_names), deep=options.deep, progress=sys.stderr.isatty()
    )
    print(report)
    return 0 if report.ok else 1
