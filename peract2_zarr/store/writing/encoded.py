"""An episode's rows, compressed by a worker and ready to be committed."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import deflate

from peract2_zarr.schema import Array
from peract2_zarr.store.format.array_meta import ArrayMeta
from peract2_zarr.store.format.codec import ChunkCodec
from peract2_zarr.store.writing.files import write_file

# Larger chunks go to the committer as files, which it only has to rename.
_SPOOL_BYTES = 8192


@dataclass
class EncodedRows:
    """By array: one chunk a row, or one piece of raw rows if its chunks hold several."""

    pieces: dict[str, list[bytes | str]] = field(default_factory=dict)  # Bytes, or a spooled file.
    checksums: dict[str, list[int]] = field(default_factory=dict)
    size: int = 0


def encode_rows(
    blocks: Iterable[tuple[str, Array]],
    metas: Mapping[str, ArrayMeta],
    spool: str | None = None,
    keep: bool = True,
) -> EncodedRows:
    """Compress (array name, rows) as they come. Unless `keep`, only measure them."""
    encoded = EncodedRows()
    attempt = uuid.uuid4().hex
    codecs = {name: ChunkCodec(meta) for name, meta in metas.items()}
    for name, rows in blocks:
        pieces = encoded.pieces.setdefault(name, [])
        checksums = encoded.checksums.setdefault(name, [])
        raw = metas[name].chunk_rows > 1
        packed = [rows.tobytes()] if raw else codecs[name].encode_each(rows)
        for data in packed:
            encoded.size += len(data)
            checksums.append(deflate.crc32(data))
            if keep and spool is not None and not raw and len(data) > _SPOOL_BYTES:
                path = f"{spool}/{attempt}.{name}.{len(pieces)}"
                pieces.append(path)
                write_file(path, data)
            elif keep:
                pieces.append(data)
    return encoded
