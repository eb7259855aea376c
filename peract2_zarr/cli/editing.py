"""The commands that make a store of other stores, or add to one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import peract2_zarr
from peract2_zarr.cli.call import OWN_ARRAYS, TASK_NAMES, Call, named
from peract2_zarr.cli.options import options_of
from peract2_zarr.store.reading.store import StoreLike


def _edit(call: Call, command: Callable[[Call], None], function: Callable[..., Any]) -> Any:
    given = call.parse(command, options_of(function) | TASK_NAMES | OWN_ARRAYS, store="STORE")
    opening = {name: given.pop(name) for name in (*TASK_NAMES, *OWN_ARRAYS)}
    return function(peract2_zarr.open_store(given.pop("store"), **opening), **given)


def subset(call: Call) -> None:
    """Copy some tasks, episodes or cameras into a new store.

    A row is copied if it matches every filter. Task ids stay as they are.

    Example: peract2-zarr subset data/sample.zarr -o data/few.zarr --first 1
    """
    print(_edit(call, subset, peract2_zarr.subset))


def merge(call: Call) -> None:
    """Join stores into a new one.

    Example: peract2-zarr merge data/sides/train.zarr data/sides/val.zarr -o data/all.zarr
    """
    options = options_of(peract2_zarr.merge) | TASK_NAMES | OWN_ARRAYS
    given = call.parse(merge, options, stores="STORE...")
    names, arrays = given.pop("task_names"), given.pop("own_arrays")
    stores: list[StoreLike] = [
        peract2_zarr.open_store(path, own_arrays=arrays) for path in given.pop("stores")
    ]
    if names is not None:
        stores = [named(store, names, only_foreign=True) for store in stores]
    print(peract2_zarr.merge(stores, **given))


def split(call: Call) -> None:
    """Divide a store into train and val by whole episodes.

    Example: peract2-zarr split data/sample.zarr -o data/sides --val-fraction 0.2
    """
    for report in _edit(call, split, peract2_zarr.split):
        print(report)


def rechunk(call: Call) -> None:
    """Copy a store with other chunks, another order, codec or Zarr format.

    Whatever you do not name stays as it is.

    Example: peract2-zarr rechunk data/sample.zarr -o data/compact.zarr --compact
    """
    print(_edit(call, rechunk, peract2_zarr.rechunk))


def pack(call: Call) -> None:
    """Put a store into one zip file, which is read without unpacking.

    Example: peract2-zarr pack data/sample.zarr -o data/sample.zarr.zip
    """
    print(_edit(call, pack, peract2_zarr.pack))


def annotate(call: Call) -> None:
    """Add an array of your own to a store, in place.

    Example: peract2-zarr annotate data/sample.zarr reward data/rewards.npy
    """
    from peract2_zarr.edit.annotate import read_values

    options = options_of(peract2_zarr.annotate)
    options["values"] = options["values"]._replace(help="A NumPy file with one entry for each row.")
    given = call.parse(annotate, options, store="STORE", name="NAME", values="VALUES.npy")
    given["values"] = read_values(Path(given["values"]))
    print(peract2_zarr.annotate(**given))
