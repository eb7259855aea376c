"""`peract2-zarr annotate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from peract2_zarr.cli.parsing import StorePath, Switch, parse
from peract2_zarr.edit.annotate import annotate, read_values


@dataclass(frozen=True)
class Options:
    """Add an array of your own to a store, in place and with checksums."""

    store: StorePath
    """A store in a folder."""
    name: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="NAME")]
    """The new array's name."""
    values: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="VALUES.npy")]
    """A NumPy file with one entry for each row."""
    overwrite: Switch = False
    """Replace an array of yours that has this name."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "annotate", arguments)
    values = read_values(options.values)
    print(annotate(options.store, options.name, values, overwrite=options.overwrite))
