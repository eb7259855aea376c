"""The commands that make a store of other stores, or add to one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import peract2_zarr
from peract2_zarr.cli.call import TASK_NAMES, Call, named
from peract2_zarr.cli.options import options_of


def _edit(call: Call, command: Callable[[Call], None], function: Callable[..., Any]) -> Any:
    given = call.parse(command, options_of(function) | TASK_NAMES, store="STORE")
    return function(named(given.pop("store"), given.pop("task_names")), **given)


def subset(call: Call) -> None:
    """Copy some tasks, episodes or cameras into a new store.

    A row is copied if it matches every filter. Task ids stay as they are.

    Example: peract2-zarr subset data/sample.zarr -o data/few.zarr --first 1
    """
    call.print(_edit(call, subset, peract2_zarr.subset))


def merge(call: Call) -> None:
    """Join stores into a new one.

    Example: peract2-zarr merge data/sides/train.zarr data/sides/val.zarr -o data/all.zarr
    """
    given = call.parse(merge, options_of(peract2_zarr.merge) | TASK_NAMES, stores="STORE...")
    names = given.pop("task_names")
    stores = [named(path, names, only_foreign=True) for path in given.pop("stores")]
    call.print(peract2_zarr.merge(stores, **given))


def split(call: Call) -> None:
    """Divide a store into train and val by whole episodes.

    Example: peract2-zarr split data/sample.zarr -o data/sides --val-fraction 0.2
    """
    for report in _edit(call, split, peract2_zarr.split):
        call.print(report)


def rechunk(call: Call) -> None:
    """Copy a store with other chunks, another order, codec or Zarr format.

    Whatever you do not name stays as it is.

    Example: peract2-zarr rechunk data/sample.zarr -o data/compact.zarr --compact
    """
    call.print(_edit(call, rechunk, peract2_zarr.rechunk))


def pack(call: Call) -> None:
    """Put a store into one zip file, which is read without unpacking.

    Example: peract2-zarr pack data/sample.zarr -o data/sample.zarr.zip
    """
    call.print(_edit(call, pack, peract2_zarr.pack))


def annotate(call: Call) -> None:
    """Add an array of your own to a store, in place.

    Example: peract2-zarr annotate data/sample.zarr reward data/rewards.npy
    """
    from peract2_zarr.edit.annotate import read_values

    options = options_of(peract2_zarr.annotate)
    options["values"] = options["values"]._replace(help="A NumPy file with one entry for each row.")
    given = call.parse(annotate, options, store="STORE", name="NAME", values="VALUES.npy")
    given["values"] = read_values(Path(given["values"]))
    call.print(peract2_zarr.annotate(**given))
