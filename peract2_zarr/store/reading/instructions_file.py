"""Notice an `instructions.json` beside a store that says something else than the store."""

import os
from collections.abc import Iterable
from pathlib import Path

from peract2_zarr.filetree import open_tree
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.progress import notice
from peract2_zarr.store.format.metadata import Instructions, unite_instructions
from peract2_zarr.store.instructions import FILE_NAME, read_instructions
from peract2_zarr.store.reading.group import GROUP_FILES, read_own_attribute


def point_out_edits(store: Path, own: Instructions, labels: Iterable[tuple[str, str]]) -> None:
    """The file serves all stores in its folder, so it may rightly hold the others' texts too."""
    try:
        file = read_instructions(store.parent)
    except DataError:  # The store does not need it.
        return
    others = None
    for task, variation in labels:
        written = file.get(task, {}).get(variation)
        if written is None:
            continue
        held = set(own.get(task, {}).get(variation, ()))
        if held < set(written):
            if others is None:
                others = unite_instructions(filter(None, tables_in(store.parent)))
            held |= set(others.get(task, {}).get(variation, ())) & set(written)
        if held != set(written):
            path = store.parent / FILE_NAME
            notice(
                f"{path} has other texts for {task}, variation {variation}, than {store.name}, "
                f"whose own are used. To use the file's, pass `instructions={str(path)!r}`."
            )
            return


def texts_of_store(path: Path) -> Instructions | None:
    """None unless it is a store of ours, in a folder or packed."""
    try:
        metadata = read_own_attribute(open_tree(path))
    except (DataError, OSError):
        return None
    if metadata is None:
        return None
    return metadata.instructions


def tables_in(folder: Path) -> list[Instructions | None]:
    """The texts of each store in a folder, with None for one that other code wrote."""
    tables = []
    for path in folder.iterdir():
        if path.suffix == ".zip":
            table = texts_of_store(path)
            if table is not None or path.name.endswith(".zarr.zip"):
                tables.append(table)
        elif os.path.isdir(path / "task_id") and any((path / n).is_file() for n in GROUP_FILES):
            tables.append(texts_of_store(path))
    return tables
