"""Put a store into one uncompressed zip file."""

import dataclasses
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from peract2_zarr.edit.output import EditReport, PathLike, open_input, staged
from peract2_zarr.errors import UsageError
from peract2_zarr.filetree import Tree
from peract2_zarr.progress import progress_bar
from peract2_zarr.store.array_writer import group_documents
from peract2_zarr.store.instructions import add_instructions
from peract2_zarr.store.reader import columns_of

_PIECE_BYTES = 16 << 20


def pack(
    store: PathLike,
    out: PathLike,
    *,
    overwrite: bool = False,
    fill_missing: bool = False,
    progress: bool = True,
) -> EditReport:
    """Write the store's files into `out`, a `.zip` that `open_store` and zarr read in place."""
    if Path(out).suffix.lower() != ".zip":
        raise UsageError(f"The output {out} has to end in .zip, as in train.zarr.zip.")
    whole = open_input(store, fill_missing)
    columns = columns_of(whole)
    group = columns.group
    # A foreign store's instructions lie beside it; from here on they travel inside.
    edits = [*whole.metadata.edits, {"command": "pack"}]
    metadata = dataclasses.replace(whole.metadata, tasks=list(whole.tasks), edits=edits)
    documents = group_documents(metadata, group.attributes, group.zarr_format)
    prefix = f"{group.root}/".lstrip("/")
    with (
        staged(out, [whole], overwrite) as staging,
        progress_bar(len(group.arrays), staging.out.name, "array", progress) as bar,
        zipfile.ZipFile(staging.store, "w") as archive,
    ):
        for name, document in documents.items():
            archive.writestr(_entry(name), json.dumps(document, sort_keys=True))
        for name in [*group.arrays, *group.other_members]:
            if array := group.arrays.get(name):
                for chunk in range(array.meta.chunks):
                    if array.meta.direct:
                        array.packed(chunk)
                    else:
                        array.probe(chunk)
                bar.update()
            for member in _files(group.tree, prefix + name):
                entry = _entry(member.removeprefix(prefix))
                entry.file_size = group.tree.size(member)
                with archive.open(entry, "w") as file:
                    for start in range(0, entry.file_size, _PIECE_BYTES):
                        size = min(_PIECE_BYTES, entry.file_size - start)
                        file.write(group.tree.read_part(member, start, size))
        add_instructions(staging.out.parent, metadata.instructions)
    return EditReport(staging.out, len(whole), len(whole.episodes) if whole.has_episodes else None)


def _entry(name: str) -> zipfile.ZipInfo:
    """With a fixed date, so that equal stores give equal files."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o100644 << 16
    return entry


def _files(tree: Tree, folder: str) -> Iterator[str]:
    for name, is_folder in sorted(tree.list(folder).items(), key=lambda e: (len(e[0]), e[0])):
        if is_folder:
            yield from _files(tree, f"{folder}/{name}")
        else:
            yield f"{folder}/{name}"
