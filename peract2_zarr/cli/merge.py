"""`peract2-zarr merge`."""

from dataclasses import dataclass
from typing import Annotated

import tyro

from peract2_zarr.cli.parsing import EditOptions, Switch, parse
from peract2_zarr.edit import merge


@dataclass(frozen=True, kw_only=True)
class Options(EditOptions):
    """Join stores into a new one. Tasks are matched by name."""

    stores: Annotated[tuple[str, ...], tyro.conf.Positional, tyro.conf.arg(metavar="STORE...")]
    """The inputs, which are not changed."""
    drop_repeats: Switch = False
    """Leave out an episode that an earlier store has too."""


def run(arguments: list[str]) -> None:
    print(merge(**parse(Options, "merge", arguments).arguments()))
