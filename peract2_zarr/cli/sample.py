"""`peract2-zarr sample`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from peract2_zarr.cli.parsing import parse
from peract2_zarr.messages.text import printable
from peract2_zarr.sample import make_sample


@dataclass(frozen=True)
class Options:
    """Write a small synthetic source: two arms that reach, grasp and lift, and three cameras."""

    out: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="OUT")]
    """A new folder."""
    episodes: int = 3
    """Episodes in each of the two tasks."""
    splits: tuple[str, ...] = ()
    """Write a tree for each of these, such as train val."""
    size: int = 256
    """Side of the frames in pixels."""
    seed: int = 0
    """Decides where the objects lie."""


def run(arguments: list[str]) -> None:
    path = make_sample(**vars(parse(Options, "sample", arguments)))
    print(f"The sample is in {printable(path)}.")
