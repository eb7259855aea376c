"""Turn a command's dataclass into its flags and help."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from peract2_zarr.filetree.places import place_of
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.store import StoreLike, open_store

T = TypeVar("T")

Output = Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="OUT")]
# Inputs stay text, since `Path` would spoil a URL.
StorePath = Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="STORE")]
Switch = tyro.conf.FlagCreatePairsOff[bool]
Names = Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="NAME [NAME ...]")]
TaskNames = Annotated[
    Names,
    tyro.conf.arg(help="For a store that others wrote: its tasks, in the order of their ids."),
]
EpisodeList = Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="EPISODE [EPISODE ...]")]
Numbers = Annotated[tuple[int, ...] | None, tyro.conf.arg(metavar="N [N ...]")]


def parse(options: type[T], command: str, arguments: list[str], **more: Any) -> T:
    return tyro.cli(
        options,
        prog=f"peract2-zarr {command}",
        args=arguments,
        config=(tyro.conf.DisallowNone,),
        **more,
    )


@dataclass(frozen=True, kw_only=True)
class EditOptions:
    out: Output
    """The new store. It appears when it is complete."""
    overwrite: Switch = False
    """Replace an existing store."""
    fill_missing: Switch = False
    """Read a missing frame or pose as the fill value, for stores that zarr 3 filled with zeros."""
    task_names: TaskNames = None

    def arguments(self) -> dict[str, Any]:
        """For the library call, which takes task names by way of an open store."""
        given = dict(vars(self))
        names = given.pop("task_names")
        if "stores" in given:
            return given | {"stores": [named(path, names, True) for path in given["stores"]]}
        return given | {"store": named(given["store"], names)}


def named(path: str, task_names: Sequence[str] | None, only_foreign: bool = False) -> StoreLike:
    """The store with these task names, or just its path if there are none."""
    if task_names is None or (only_foreign and not is_group(place_of(path))):
        return path
    store = open_store(path)
    return store if only_foreign and not store.is_foreign else store.with_task_names(task_names)
