"""Add an array of the user's own to a store."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.edit.chunking import Chunking
from peract2_zarr.edit.output import EditReport
from peract2_zarr.filetree.user_files import local_path
from peract2_zarr.geometry.backend import to_numpy
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.model.fields import FIELDS, is_small
from peract2_zarr.schema import Array, ArraySpec
from peract2_zarr.store.format.array_meta import ArrayMeta, blosc
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import Kind
from peract2_zarr.store.reading.opening import open_store
from peract2_zarr.store.reading.store import Store, StoreLike
from peract2_zarr.store.writing.arrays import ArrayWriter, group_documents, write_documents
from peract2_zarr.store.writing.carry import carry_users_files
from peract2_zarr.store.writing.files import force_to_disk

_KEPT_WHOLE = Kind("a store", lambda _path: [], durable=True)  # All that it holds is carried over.
_RESERVED = (*FIELDS, "point_cloud", "points", "task")
_SMALL_CHUNK_BYTES = 1 << 20


def annotate(
    store: StoreLike,
    name: str,
    values: Any | Callable[[dict[str, Array]], Any],
    *,
    batch_size: int = 64,
    overwrite: bool = False,
    progress: bool = True,
) -> EditReport:
    """Add an array with a value for each row to a store, in place and with checksums.

    The store gains the array in one step or not at all. Loaders that are running go on undisturbed.

    Args:
        store: A store in a folder.
        name: The array's name, made of letters, digits and underscores. An array of texts that is
            called instruction replaces the recorded instructions.
        values: An array, a tensor or a list of the shape (rows, ...). It may also be a function
            from a batch of the store's rows to their values, so that they need not all fit into
            memory.
        batch_size: How many rows such a function gets at a time.
        overwrite: Replace an array of yours that has this name.
        progress: Show a progress bar on stderr.

    Returns:
        An `EditReport` for the store.
    """
    store = open_store(store)
    whole = _check(store, name, overwrite, batch_size)
    with publishing([store.files.folder], _KEPT_WHOLE) as (staging,):
        store.files.check_current()
        writer = None
        with progress_bar(len(store), name, "row", progress) as bar:
            for block in _blocks(store, values, batch_size):
                spec = ArraySpec(block.shape[1:], block.dtype)
                if writer is None:
                    first = spec
                    writer = ArrayWriter(staging.new / name, _meta(whole, name, spec))
                if spec != first:
                    raise UsageError(f"{name} was {first} at first, and is now {spec}.")
                writer.add_rows(block)
                bar.update(len(block))
        assert writer is not None
        writer.finish()
        store.files.check_current()
        metadata = dataclasses.replace(
            whole.metadata,
            arrays=sorted({*whole.metadata.arrays, name}),
            edits=[*whole.metadata.edits, {"command": "annotate", "array": name}],
        )
        own = None if whole.files.is_foreign else metadata
        write_documents(
            staging.new, group_documents(own, whole.files.attributes, whole.files.zarr_format)
        )
        force_to_disk(*staging.new.rglob("*"))
        carry_users_files(staging.out, staging.new, replaced=name)
        force_to_disk(*filter(lambda path: path.is_dir(), staging.new.iterdir()), staging.new)
    episodes = len(whole.episodes) if whole.has_episodes else None
    return EditReport(store.files.folder, len(store), episodes, (f"It now has {name}, {first}.",))


def read_values(path: Path) -> Array:
    """A `.npy` file, mapped rather than read, so that it may be larger than memory."""
    path = local_path(path)
    try:
        return np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(
            f"{path} is no readable .npy file ({error}). Save it with np.save."
        ) from error


def _check(store: Store, name: str, overwrite: bool, batch_size: int) -> Store:
    whole = open_store(store.path)
    if not store.files.folder.is_dir():
        raise UsageError(f"{store.path} is packed. Annotate the folder, and then pack it again.")
    if not len(store) or not np.array_equal(store.row_numbers, whole.row_numbers):
        raise UsageError(f"annotate needs a value for every row of {store.path}, not a selection.")
    if not re.fullmatch(r"[^\W_]\w{0,99}", name) or name in _RESERVED:
        raise UsageError(f"{name!r} is reserved or is no plain name. Choose another.")
    if (store.files.folder / name).exists() and not (overwrite and whole.holds(name)):
        raise UsageError(
            f"{store.path} already has {name}. Pass `overwrite=True` to replace an array."
        )
    if batch_size < 1:
        raise UsageError(f"`batch_size` is {batch_size}, but has to be 1 or more.")
    return whole


def _blocks(store: Store, values: Any, batch_size: int) -> Iterator[Array]:
    if not callable(values):
        values = _as_rows(values, len(store))
    for start in range(0, len(store), batch_size):
        rows = slice(start, start + batch_size)
        count = len(range(len(store))[rows])
        yield _as_rows(values(store[rows]), count) if callable(values) else values[rows]


def _as_rows(values: Any, count: int) -> Array:
    try:
        array = to_numpy(values)
    except ValueError as error:
        raise UsageError(f"The values have to be of one shape in every row: {error}") from error
    if array.shape[:1] != (count,) or not array.size:
        raise UsageError(
            f"The values have the shape {array.shape}, where {count:,} rows are needed."
        )
    if array.dtype.kind in "UO" and all(isinstance(item, str) for item in array.flat):
        return array.astype(object)
    if array.dtype.kind not in "fiubc":
        raise UsageError(f"The values are {array.dtype}, but have to be numbers or texts.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _meta(store: Store, name: str, spec: ArraySpec) -> ArrayMeta:
    """Large rows get a chunk each, as frames do. Small ones are read whole, so they share."""
    rows = 1
    if is_small(name, spec):
        rows = min(_SMALL_CHUNK_BYTES // spec.row_bytes, len(store))
    like = ArrayMeta(spec, codecs=(blosc("lz4"),), zarr_format=3)
    return Chunking(rows, codec="lz4").meta(name, spec, like, store.files.zarr_format)
