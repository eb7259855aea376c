"""`peract2-zarr validate`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from peract2_zarr.cli.parsing import Switch, parse
from peract2_zarr.validation import validate


@dataclass(frozen=True)
class Options:
    """Check a store or a replay folder. The exit status is 1 if there is a fault."""

    path: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="STORE|REPLAY_FOLDER")]
    """What to check."""
    deep: Switch = False
    """Also decode every frame, and compare the checksums recorded at writing."""


def run(arguments: list[str]) -> int:
    report = validate(**vars(parse(Options, "validate", arguments)), progress=sys.stderr.isatty())
    print(report)
    return 0 if report.ok else 1
