"""Put a store into one uncompressed zip file."""

import dataclasses
import itertools
import json
import math
import zipfile
from collections.abc import Iterator

import numpy as np

from peract2_zarr.edit.output import EditReport, PathLike, open_input
from peract2_zarr.filetree import Tree, can_list, for_each, open_tree
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.store.format.array_meta import CHECKSUM_FILE
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import PACKED_STORE
from peract2_zarr.store.reading.arrays import StoredArray
from peract2_zarr.store.reading.group import find_root
from peract2_zarr.store.reading.provenance import has_supplied_texts, pooled_instructions
from peract2_zarr.store.reading.store import StoreLike
from peract2_zarr.store.writing.arrays import group_documents

_PIECE_BYTES = 16 << 20


def pack(
    store: StoreLike,
    out: PathLike,
    *,
    overwrite: bool = False,
    fill_missing: bool = False,
    progress: bool = True,
) -> EditReport:
    """Put a store into one uncompressed zip file, which `open_store` and zarr read in place.

    Args:
        store: The store to read. It is not changed.
        out: The new .zip file.
        overwrite: Replace an existing store.
        fill_missing: Read a missing frame or pose as zeros. Use it only for a store in which zarr 3
            left out frames that were all zeros.
        progress: Show a progress bar on stderr.

    Returns:
        An `EditReport` with the new store's path, and its numbers of rows and episodes.
    """
    given = open_input(store, fill_missing)
    whole = given.whole()
    unselected = (given.arrays, given.cameras) == (whole.arrays, whole.cameras)
    if not (unselected and np.array_equal(given.row_numbers, whole.row_numbers)):
        raise UsageError(f"pack takes all of {whole.path}. Write the selection with subset first.")
    if has_supplied_texts(given):
        raise UsageError(f"pack keeps the texts of {whole.path}. Write yours with subset first.")
    whole.files.check_current()
    tree = open_tree(whole.path)
    # A foreign store's instructions lie beside it; from here on they travel inside.
    edits = [*whole.metadata.edits, {"command": "pack"}]
    metadata = dataclasses.replace(
        whole.metadata,
        tasks=list(whole.tasks),
        instructions=pooled_instructions(whole),
        edits=edits,
    )
    documents = group_documents(metadata, whole.files.attributes, whole.files.zarr_format)
    prefix = f"{find_root(tree)}/".lstrip("/")
    with (
        publishing([out], PACKED_STORE, [whole.path], overwrite) as (staging,),
        progress_bar(len(whole.arrays), staging.out.name, "array", progress) as bar,
        zipfile.ZipFile(staging.new, "w") as archive,
    ):
        staging.instructions = metadata.instructions
        for name, document in documents.items():
            archive.writestr(_entry(name), json.dumps(document, sort_keys=True))
        for name in [*whole.arrays, *whole.files.other_members]:
            if whole.holds(name):
                array = whole.files.stored(name)
                for chunk in range(array.meta.chunks):
                    if array.meta.direct:
                        array.packed(chunk)
                    else:
                        array.probe(chunk)
                bar.update()
            if can_list(tree):
                members = list(_files(tree, prefix + name))
            else:
                members = _asked(tree, whole.files.stored(name))
            for member in members:
                entry = _entry(member.removeprefix(prefix))
                entry.file_size = tree.size(member)
                with archive.open(entry, "w") as file:
                    for start in range(0, entry.file_size, _PIECE_BYTES):
                        size = min(_PIECE_BYTES, entry.file_size - start)
                        file.write(tree.read_part(member, start, size))
        whole.files.check_current()
    return EditReport(staging.out, len(whole), len(whole.episodes) if whole.has_episodes else None)


def _entry(name: str) -> zipfile.ZipInfo:
    """With a fixed date, so that equal stores give equal files."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o100644 << 16
    return entry


def _asked(tree: Tree, array: StoredArray) -> list[str]:
    """Of the files that an array can have, those that it has."""
    meta = array.meta
    names = [".zarray", ".zattrs", "zarr.json", CHECKSUM_FILE]
    for file in range(math.ceil(meta.chunks / (meta.shard_chunks or 1))):
        names += meta.file_keys(file)
    members = [f"{array.name}/{name}" for name in names]
    return list(itertools.compress(members, for_each(tree, tree.stamp, members)))


def _files(tree: Tree, folder: str) -> Iterator[str]:
    for name, is_folder in sorted(tree.list(folder).items(), key=lambda e: (len(e[0]), e[0])):
        if is_folder:
            yield from _files(tree, f"{folder}/{name}")
        else:
            yield f"{folder}/{name}"
