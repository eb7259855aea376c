"""`peract2-zarr audit`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from peract2_zarr.cli.parsing import Switch, TaskNames, named
from peract2_zarr.cli.settings import Inline, ReadingFlags, Sources, parse_with_settings
from peract2_zarr.inspection.audit.run import audit


@dataclass(frozen=True)
class Options:
    """Check what the data means, and list unusual episodes. The exit status is 1 on a fault."""

    source: Annotated[Sources, tyro.conf.arg(metavar="STORE|SOURCE...")]
    """Stores, folders or archives. Give train and val together to find episodes in both."""
    settings: Annotated[ReadingFlags, Inline]
    out: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="SUSPECTS.txt")] = None
    """Write the suspects here, one path a line, for --exclude-file."""
    json: Switch = False
    """Print JSON."""
    config: Path | None = None
    """A TOML file of settings. Flags override it."""
    task_names: TaskNames = None


def run(arguments: list[str]) -> int:
    options, settings = parse_with_settings(Options, ReadingFlags, "audit", arguments)
    inputs = [named(path, options.task_names, only_foreign=True) for path in options.source]
    report = audit(inputs, out=options.out, config=settings, progress=sys.stderr.isatty())
    print(json.dumps(report.to_json(), indent=2) if options.json else report)
    return 0 if report.ok else 1
