"""Open an edit's inputs, guard its output, and report the result."""

import os
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.options import worded
from peract2_zarr.messages.text import counted, listing, printable
from peract2_zarr.store.reading.opening import open_store
from peract2_zarr.store.reading.provenance import has_supplied_texts
from peract2_zarr.store.reading.store import Store, StoreLike

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class EditReport:
    """What an edit wrote.

    Attributes:
        path: The store.
        rows: How many rows it has.
        episodes: How many episodes it has, or None if those of the input are unknown.
        notes: What else there is to know, such as arrays that were not carried along.
    """

    path: Path
    rows: int
    episodes: int | None
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        episodes = ""
        if self.episodes is not None:
            episodes = f"{counted(self.episodes, 'episode')}, "
        head = f"Wrote {self.path}: {episodes}{counted(self.rows, 'row')}."
        return printable("\n".join([head, *map(worded, self.notes)]))


def open_input(store: StoreLike, fill_missing: bool) -> Store:
    """Refuses a store of which the edit would lose a part."""
    store = open_store(store, fill_missing=fill_missing)
    if not store.files.all_found:
        raise UsageError(
            f"{store.path} cannot be listed over HTTP, so any array that was added to it with zarr "
            "would be lost. Open it with `own_arrays='none'`, or name those arrays there."
        )
    if has_supplied_texts(store) and "instruction" in store.arrays:
        raise UsageError(
            f"{store.path} has an array called instruction, which would hide the given "
            "instructions in the new store. Select the other arrays, or replace it with `annotate`."
        )
    if not len(store):
        raise DataError(f"{store.path} has no rows. Convert it again.")
    lacking = [name for name in store.metadata.required_arrays if name not in store.arrays]
    if lacking:
        raise UsageError(f"Every store has {listing(lacking)}. Select them too, from {store.path}.")
    return store
