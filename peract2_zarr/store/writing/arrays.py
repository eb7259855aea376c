"""Write arrays and the root group, file by file."""

import array
import dataclasses
import json
from pathlib import Path

import deflate
import numpy as np

from peract2_zarr.filetree.documents import Json
from peract2_zarr.schema import Array
from peract2_zarr.store.format import jpeg
from peract2_zarr.store.format.array_meta import CHECKSUM_FILE, ArrayMeta
from peract2_zarr.store.format.codec import ChunkCodec
from peract2_zarr.store.format.metadata import ATTRIBUTE, StoreMetadata
from peract2_zarr.store.writing.files import write_file


def write_documents(folder: Path, documents: dict[str, Json]) -> None:
    for name, document in documents.items():
        text = json.dumps(document, sort_keys=True, separators=(", ", ": "))
        write_file(f"{folder}/{name}", text.encode())


def finish_array(folder: Path, meta: ArrayMeta, checksums: Array) -> None:
    write_file(f"{folder}/{CHECKSUM_FILE}", checksums.astype("<u4").tobytes())
    write_documents(folder, meta.documents())


def group_documents(
    metadata: StoreMetadata | None, attributes: Json, zarr_format: int
) -> dict[str, Json]:
    attributes = attributes | ({} if metadata is None else {ATTRIBUTE: metadata.to_json()})
    if zarr_format == 3:
        return {"zarr.json": {"attributes": attributes, "node_type": "group", "zarr_format": 3}}
    return {".zattrs": attributes, ".zgroup": {"zarr_format": 2}}


def finish_group(
    folder: Path, metadata: StoreMetadata, attributes: Json, zarr_format: int = 2
) -> None:
    """The last files of a store: only now does zarr take the folder for one."""
    arrays = sorted(entry.name for entry in folder.iterdir() if entry.is_dir())
    metadata = dataclasses.replace(metadata, arrays=arrays)
    write_documents(folder, group_documents(metadata, attributes, zarr_format))


class ArrayWriter:
    """Streams rows, or chunks that are already compressed, into a new array."""

    def __init__(self, folder: Path, meta: ArrayMeta) -> None:
        folder.mkdir(parents=True)
        self._folder = folder
        self._meta = meta
        self._codec = ChunkCodec(meta)
        self._rows = 0
        self._checksums = array.array("I")
        self._waiting: list[Array] = []
        self._jpegs: list[jpeg.Bytes] = []
        self._shard_sizes: list[int] = []

    def add_rows(self, rows: Array) -> None:
        size = self._meta.chunk_rows
        while len(rows):
            room = size - self._rows % size
            self._waiting.append(rows[:room])
            self._rows += len(self._waiting[-1])
            rows = rows[room:]
            if self._rows % size == 0:
                self._flush_rows()

    def add_chunk(self, packed: bytes, rows: int) -> None:
        """`packed` has this array's codec and shape. Only the last chunk may have fewer rows."""
        self._rows += rows
        self._write(packed)

    def add_jpegs(self, files: list[jpeg.Bytes]) -> None:
        """One row of an array of JPEG frames, as they are."""
        self._jpegs += files
        self._rows += 1
        if self._rows % self._meta.chunk_rows == 0:
            self._flush_jpegs()

    def _flush_jpegs(self) -> None:
        self._write(self._codec.join_jpegs(self._jpegs))
        self._jpegs = []

    def _flush_rows(self) -> None:
        pieces = self._waiting
        self._waiting = []
        self._write(self._codec.encode(pieces[0] if len(pieces) == 1 else np.concatenate(pieces)))

    def _path(self, chunk: int) -> str:
        return f"{self._folder}/{self._meta.key(chunk // (self._meta.shard_chunks or 1))}"

    def _write(self, packed: bytes) -> None:
        write_file(self._path(len(self._checksums)), packed, append=bool(self._shard_sizes))
        self._checksums.append(deflate.crc32(packed))
        if self._meta.shard_chunks:
            self._shard_sizes.append(len(packed))
            if len(self._shard_sizes) == self._meta.shard_chunks:
                self._close_shard()

    def _close_shard(self) -> None:
        sizes = np.array(self._shard_sizes)
        self._shard_sizes = []
        index = np.full((self._meta.shard_chunks, 2), 2**64 - 1, "<u8")
        index[: len(sizes)] = np.stack([np.cumsum(sizes) - sizes, sizes], axis=1)
        write_file(self._path(len(self._checksums) - 1), index.tobytes(), append=True)

    def finish(self) -> None:
        if self._waiting:
            self._flush_rows()
        if self._jpegs:
            self._flush_jpegs()
        if self._shard_sizes:
            self._close_shard()
        meta = dataclasses.replace(self._meta, rows=self._rows)
        finish_array(self._folder, meta, np.array(self._checksums))
