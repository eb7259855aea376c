"""Carry a store's files over into the longer one that replaces it. The old one is never changed."""

import json
import os
import shutil
from pathlib import Path

import deflate
import numpy as np

from peract2_zarr.schema import Array
from peract2_zarr.store.format.array_meta import CHECKSUM_FILE, ArrayMeta
from peract2_zarr.store.format.codec import ChunkCodec
from peract2_zarr.store.reading.arrays import StoredArray
from peract2_zarr.store.writing.files import share_file, write_file

_DOCUMENTS = (".zgroup", ".zattrs", ".zarray")
_CONSOLIDATED = ".zmetadata"


def carry_chunks(array: StoredArray, old: Path, new: Path) -> Array:
    """Share the files of an array with one row a chunk, and return their checksums."""
    unchecked = []
    for row in range(array.meta.rows):
        key = array.meta.key(row)
        if row >= len(array.checksums):  # Edited by hand, so it may also be left out.
            packed = array.packed(row)
            unchecked.append(deflate.crc32(packed or array.codec.encode(array.read([row]))))
            if packed is None:
                write_file(f"{new}/{key}", array.codec.encode(array.read([row])))
                continue
        try:
            share_file(f"{old}/{key}", f"{new}/{key}")
        except FileNotFoundError:
            raise array.missing(row) from None
    return np.concatenate([array.checksums[: array.meta.rows], np.array(unchecked, np.uint32)])


def carry_widened(array: StoredArray, meta: ArrayMeta, new: Path) -> Array:
    """As `carry_chunks`, for ids that have outgrown their type."""
    codec = ChunkCodec(meta)
    checksums = []
    for row, value in enumerate(array.read_all().astype(meta.spec.dtype)):
        packed = codec.encode(value[None])
        write_file(f"{new}/{meta.key(row)}", packed)
        checksums.append(deflate.crc32(packed))
    return np.array(checksums, np.uint32)


def carry_users_files(old: Path, new: Path, replaced: str | None = None) -> None:
    """Share whatever `old` has that `new` lacks, apart from the array `replaced`."""
    for name in sorted(os.listdir(old)):
        if name in (_CONSOLIDATED, *_DOCUMENTS, "zarr.json", replaced):
            continue
        if not (new / name).exists():
            _share(old / name, new / name)
            continue
        written = {*os.listdir(new / name), *_DOCUMENTS, CHECKSUM_FILE}
        for inner in sorted(set(os.listdir(old / name)) - written):
            _share(old / name / inner, new / name / inner)
    if (old / _CONSOLIDATED).exists():
        _consolidate(new)


def _share(source: Path, target: Path) -> None:
    if source.is_symlink():
        target.symlink_to(os.readlink(source))
    elif source.is_dir():
        shutil.copytree(source, target, symlinks=True, copy_function=share_file)
    else:
        share_file(source, target)


def _consolidate(store: Path) -> None:
    """The user's consolidated metadata, which would still give the old number of rows."""
    files = sorted(path for path in store.rglob(".z*") if path.name in _DOCUMENTS)
    documents = {str(path.relative_to(store)): json.loads(path.read_bytes()) for path in files}
    consolidated = {"metadata": documents, "zarr_consolidated_format": 1}
    write_file(str(store / _CONSOLIDATED), json.dumps(consolidated).encode())
