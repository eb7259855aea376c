"""One array's Zarr metadata, in format 2 or 3.

It is read and written here rather than through zarr, so that the bytes of a store do not depend
on which zarr is installed, and so that no command pays for importing it.
"""

import base64
import dataclasses
import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peract2_zarr.filetree import Tree
from peract2_zarr.filetree.documents import JSON_BYTES, Json, parse_json
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import byte_size
from peract2_zarr.schema import Array, ArraySpec

CHECKSUM_FILE = ".crc32"  # In the array's folder: zarr 3 warns of strange files in a group's.
COMPACT_ROWS = 4096
MOST_ROWS = 20_000_000
MOST_CHUNK_BYTES = 2_000_000_000  # Also Blosc's limit.
MOST_SHARD_CHUNKS = 1_000_000
DIMENSIONS = "_ARRAY_DIMENSIONS"  # The attribute that holds the axes' names in format 2.
JPEG = "peract2_jpeg"  # The name of our codec for colour frames.
COMPRESSORS = ("blosc", "zstd", "gzip", "zlib", "lz4", "bz2", "lzma", JPEG)

_SHUFFLES = ("noshuffle", "shuffle", "bitshuffle")
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


def blosc(codec: str) -> Json:
    level = {"lz4": 1, "zstd": 3}[codec]
    return {"blocksize": 0, "clevel": level, "cname": codec, "id": "blosc", "shuffle": 1}


def jpeg(quality: int, spec: ArraySpec) -> Json:
    return {"height": spec.shape[-2], "id": JPEG, "quality": quality, "width": spec.shape[-1]}


def unmasked_fill(spec: ArraySpec) -> Any:
    """A fill value that no data has, since xarray takes every value that equals it for missing.

    Floats do not get null, with which zarr 2 reads an absent chunk as uninitialised memory.
    """
    return {"f": "NaN", "i": None, "u": None, "b": None}.get(spec.dtype.kind, 0)


@dataclass(frozen=True)
class ArrayMeta:
    spec: ArraySpec
    rows: int = 0
    chunk_rows: int = 1
    codecs: tuple[Json, ...] = ()  # As numcodecs configs, in the order of encoding.
    fill_value: Any = 0  # As format 2 writes it.
    zarr_format: int = 2
    shard_chunks: int = 0  # Chunks in a shard; 0 without shards.
    attributes: Json = field(default_factory=dict)
    dimension_names: tuple[str | None, ...] | None = None
    # The rest matters only for arrays that others wrote.
    key_prefix: str = ""
    separator: str = "."
    grid: tuple[int, ...] = ()  # Files across each axis of a row, if any has more than one.
    direct: bool = True  # Whether numcodecs alone can read it; otherwise zarr does.
    has_channel: bool = False  # Its files have an axis of length 1 after the cameras. `spec` not.

    @property
    def chunks(self) -> int:
        return math.ceil(self.rows / self.chunk_rows)

    @property
    def jpeg_quality(self) -> int | None:
        """None unless each chunk is the JPEG files of whole rows."""
        if self.direct and [codec["id"] for codec in self.codecs] == [JPEG]:
            return int(self.codecs[0]["quality"])
        return None

    @property
    def fill(self) -> Array:
        """What a chunk that was left out holds."""
        dtype = self.spec.dtype
        value = self.fill_value
        if dtype.kind == "O":
            boxed = np.empty((), object)
            boxed[()] = (value or "") if self.holds_text else value
            return boxed
        if not value:
            return np.zeros((), dtype)
        if dtype.kind in "SV":
            data = base64.b64decode(value).ljust(dtype.itemsize, b"\0")
            return np.frombuffer(data, dtype).reshape(())
        if dtype.kind == "c":
            return np.array(complex(*map(float, value)), dtype)
        with np.errstate(over="ignore"):
            return np.array(float(value) if dtype.kind == "f" else value, dtype).reshape(())

    @property
    def holds_text(self) -> bool:
        """Whether its objects are all strings."""
        return self.spec.dtype.kind == "O" and (
            self.zarr_format == 3 or any(codec["id"] == "vlen-utf8" for codec in self.codecs)
        )

    @property
    def _rank(self) -> int:
        return len(self.spec.shape) + self.has_channel

    def without_channel(self) -> "ArrayMeta":
        """For depth of the shape (cameras, 1, H, W), which has the same bytes without that axis."""
        shape = self.spec.shape
        if len(shape) != 4 or shape[1] != 1:
            return self
        return dataclasses.replace(
            self,
            spec=ArraySpec((shape[0], *shape[2:]), self.spec.dtype),
            attributes={key: value for key, value in self.attributes.items() if key != DIMENSIONS},
            dimension_names=None,
            has_channel=True,
        )

    def key(self, index: int, within: tuple[int, ...] | None = None) -> str:
        """The name of the file that is `index`-th along the rows."""
        if within is None:
            return f"{self.key_prefix}{index}{f'{self.separator}0' * self._rank}"
        return self.key_prefix + self.separator.join(map(str, (index, *within)))

    def keys(self, indices: range) -> list[str]:
        """The `key` of each."""
        tail = self.key(0).removeprefix(f"{self.key_prefix}0")
        return [f"{self.key_prefix}{index}{tail}" for index in indices]

    def file_keys(self, index: int) -> list[str]:
        """The names of all files that are `index`-th along the rows, however they cut a row."""
        grid = map(range, self.grid or (1,) * self._rank)
        return [self.key(index, within) for within in itertools.product(*grid)]

    def documents(self) -> dict[str, Json]:
        """The metadata files, by name."""
        if self.zarr_format == 3:
            return {"zarr.json": self._format_3()}
        dtype = self.spec.dtype
        filters = list(self.codecs)
        compressor = None
        if filters and filters[-1]["id"] in COMPRESSORS:
            compressor = filters.pop()
        array = {
            "chunks": [self.chunk_rows, *self.spec.shape],
            "compressor": compressor,
            "dtype": dtype.descr if dtype.names else dtype.str,
            "fill_value": None if self.fill_value is None else self._written_fill(),
            "filters": filters or None,
            "order": "C",
            "shape": [self.rows, *self.spec.shape],
            "zarr_format": 2,
        }
        named = {}
        if self.dimension_names:
            named = {DIMENSIONS: list(self.dimension_names)}
        attributes = named | self.attributes
        return {".zarray": array} | ({".zattrs": attributes} if attributes else {})

    def _written_fill(self) -> Any:
        dtype = self.spec.dtype
        if self.fill_value or (dtype.kind == "O" and not self.holds_text):
            return self.fill_value
        return _zero(dtype)

    def _codecs_3(self) -> list[Json]:
        dtype = self.spec.dtype
        config = self.codecs[-1]
        text = dtype.kind == "O"
        if self.jpeg_quality:
            return [{"name": JPEG, "configuration": {k: v for k, v in config.items() if k != "id"}}]
        options = {key: config[key] for key in ("blocksize", "clevel", "cname")} | {
            "shuffle": _SHUFFLES[config["shuffle"]],
            "typesize": 1 if text else dtype.itemsize,
        }
        return [
            {"name": "vlen-utf8", "configuration": {}} if text else _BYTES,
            {"name": "blosc", "configuration": options},
        ]

    def _format_3(self) -> Json:
        dtype = self.spec.dtype
        text = dtype.kind == "O"
        codecs = self._codecs_3()
        shape = [self.chunk_rows, *self.spec.shape]
        if self.shard_chunks:
            inner = {"chunk_shape": shape, "codecs": codecs, "index_codecs": [_BYTES]}
            codecs = [{"name": "sharding_indexed", "configuration": inner}]
            shape = [self.chunk_rows * self.shard_chunks, *self.spec.shape]
        return {
            "attributes": self.attributes,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}},
            "chunk_key_encoding": {"name": "v2", "configuration": {"separator": "."}},
            "codecs": codecs,
            "data_type": "string" if text else dtype.name,
            **({"dimension_names": list(self.dimension_names)} if self.dimension_names else {}),
            "fill_value": self._written_fill(),
            "node_type": "array",
            "shape": [self.rows, *self.spec.shape],
            "zarr_format": 3,
        }


def _zero(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "V":
        return base64.b64encode(bytes(dtype.itemsize)).decode()
    zeros = {"b": False, "f": 0.0, "c": [0.0, 0.0], "O": "", "U": "", "S": ""}
    return zeros.get(dtype.kind, 0)


def read_json(tree: Tree, member: str) -> Json | None:
    """A metadata file, or None if there is none."""
    try:
        document = parse_json(tree.read(member, JSON_BYTES))
        if not isinstance(document, dict):
            raise ValueError("it is no JSON object")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise DataError(
            f"{tree.path / member} cannot be read ({error}). Copy the store again."
        ) from error
    return document


def read_array_meta(tree: Tree, folder: str) -> ArrayMeta | None:
    """None if `folder` holds no array with rows."""
    try:
        document = read_json(tree, f"{folder}/.zarray")
        if document is not None:
            attributes = read_json(tree, f"{folder}/.zattrs") or {}
            if document["shape"]:
                return _checked(_from_format_2(document, attributes))
            return None
        document = read_json(tree, f"{folder}/zarr.json")
        if document and document.get("shape"):
            return _checked(_from_format_3(document))
        return None
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
        raise DataError(
            f"{tree.path / folder} has damaged metadata ({error!r}). Copy the store again."
        ) from error


def _checked(meta: ArrayMeta) -> ArrayMeta:
    """Raises for sizes that would be allocated on the metadata's word alone."""
    sizes = (meta.rows, meta.chunk_rows - 1, meta.shard_chunks, *meta.spec.shape, *meta.grid)
    if not all(type(size) is int and size >= 0 for size in sizes) or len(meta.spec.shape) > 30:
        raise ValueError("its shape or chunks are malformed")
    if meta.rows > MOST_ROWS:
        raise ValueError(f"it has {meta.rows:,} rows; the limit is {MOST_ROWS:,}")
    if meta.chunk_rows * meta.spec.row_bytes > MOST_CHUNK_BYTES:
        raise ValueError(f"a chunk's rows are over the limit of {byte_size(MOST_CHUNK_BYTES)}")
    if max(meta.shard_chunks, math.prod(meta.grid)) > MOST_SHARD_CHUNKS:
        raise ValueError(f"a shard or a row has over {MOST_SHARD_CHUNKS:,} chunks")
    if not isinstance(meta.attributes, dict) or meta.separator not in (".", "/") or meta.fill.ndim:
        raise ValueError("its attributes, separator or fill value are malformed")
    return meta


def _names(names: Any) -> tuple[str | None, ...] | None:
    if isinstance(names, list):
        return tuple(names)
    return None


def _grid(shape: list[int], chunks: list[int]) -> tuple[int, ...]:
    counts = tuple(math.ceil(a / b) for a, b in zip(shape[1:], chunks[1:], strict=True))
    if any(count > 1 for count in counts):
        return counts
    return ()


def _from_format_2(document: Json, attributes: Json) -> ArrayMeta:
    shape = document["shape"]
    chunks = document["chunks"]
    dtype = document["dtype"]
    codecs = (*(document.get("filters") or ()), *filter(None, [document["compressor"]]))
    if any(codec["id"] == "pickle" for codec in codecs):
        raise ValueError("its codec is pickle, which could run code")
    if not isinstance(dtype, str):
        dtype = [tuple(part) for part in dtype]
    dtype = np.dtype(dtype)
    return ArrayMeta(
        spec=ArraySpec(tuple(shape[1:]), dtype.newbyteorder("=")),
        rows=int(shape[0]),
        chunk_rows=max(int(chunks[0]), 1),
        codecs=codecs,
        fill_value=document.get("fill_value"),
        attributes=attributes,
        dimension_names=_names(attributes.get(DIMENSIONS)),
        separator=document.get("dimension_separator") or ".",
        grid=_grid(shape, chunks),
        direct=chunks[1:] == shape[1:] and document["order"] == "C" and dtype.isnative,
    )


def _from_format_3(document: Json) -> ArrayMeta:
    shape = document["shape"]
    outer = document["chunk_grid"]["configuration"]["chunk_shape"]
    # Checksums of shards and storage transformers are left to zarr.
    chain = document["codecs"]
    inner = outer
    plain = not document.get("storage_transformers")
    sharded = len(chain) == 1 and chain[0]["name"] == "sharding_indexed"
    if sharded:
        shard = chain[0]["configuration"]
        chain = shard["codecs"]
        inner = shard["chunk_shape"]
        plain &= shard.get("index_location", "end") == "end" and shard["index_codecs"] == [_BYTES]
    codecs = [_as_numcodecs(codec) for codec in chain]
    dtype = _dtype_3(document["data_type"])
    direct = plain and None not in codecs and inner[1:] == outer[1:] == shape[1:]
    if None in codecs or (sharded and not direct):
        codecs = []  # They would not describe the files.
    keys = document["chunk_key_encoding"]
    default = keys["name"] == "default"
    separator = keys.get("configuration", {}).get("separator", "/" if default else ".")
    return ArrayMeta(
        spec=ArraySpec(tuple(shape[1:]), dtype),
        rows=int(shape[0]),
        chunk_rows=inner[0] if direct else outer[0],
        codecs=tuple(codec for codec in codecs if codec),
        fill_value=_fill_3(document.get("fill_value"), dtype),
        zarr_format=3,
        shard_chunks=outer[0] // inner[0] if sharded and direct else 0,
        attributes=document.get("attributes", {}),
        dimension_names=_names(document.get("dimension_names")),
        key_prefix=f"c{separator}" if default else "",
        separator=separator,
        grid=_grid(shape, outer),
        direct=direct,
    )


def _fill_3(value: Any, dtype: np.dtype[Any]) -> Any:
    """Format 3 may also give a float by its bits, and the missing time by its name."""
    if dtype.kind == "f" and str(value).startswith("0x"):
        number = np.array(int(value, 16), f"u{dtype.itemsize}").view(dtype).item()
        if math.isnan(number):
            return "NaN"
        return number
    if dtype.kind in "mM" and value == "NaT":
        return -(2**63)
    return value


def _dtype_3(data_type: Any) -> np.dtype[Any]:
    if isinstance(data_type, str):
        return np.dtype(object if data_type == "string" else data_type)
    options = data_type["configuration"]
    if data_type["name"] == "fixed_length_utf32":
        return np.dtype(f"U{options['length_bytes'] // 4}")
    if data_type["name"] == "null_terminated_bytes":
        return np.dtype(f"S{options['length_bytes']}")
    kind = data_type["name"].removeprefix("numpy.")
    if kind not in ("datetime64", "timedelta64"):
        raise ValueError(f"its data type is {kind}")
    return np.dtype(f"{kind}[{options['scale_factor']}{options['unit']}]")


def _as_numcodecs(codec: Json) -> Json | None:
    """A format 3 codec as a numcodecs config: empty if it does nothing, None if there is none."""
    name = codec["name"]
    options = codec.get("configuration", {})
    if name == "bytes":
        if options.get("endian", "little") == "little":
            return {}
        return None
    if name == "blosc":
        same = {key: options[key] for key in ("blocksize", "clevel", "cname")}
        return {"id": name, "shuffle": _SHUFFLES.index(options["shuffle"]), **same}
    if name == JPEG:
        return {"id": name, **options}
    if name in ("zstd", "gzip", "vlen-utf8"):
        return {"id": name}
    return None
