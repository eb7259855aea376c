"""Read rows and batches as NumPy arrays."""

import copy
import dataclasses
import operator
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing, unknown
from peract2_zarr.schema import (
    FIELDS,
    ID_ARRAYS,
    Array,
    ArraySpec,
    is_small,
)
from peract2_zarr.store.format.metadata import StoreMetadata
from peract2_zarr.store.reading.arrays import StoredArray
from peract2_zarr.store.reading.cache import ChunkCache
from peract2_zarr.store.reading.columns import Columns

Rows = slice | Sequence[int] | Array
View = TypeVar("View", bound="RowReader")


class RowReader:
    """The part of `Store` that knows only arrays, rows and cameras."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.path = columns.group.path
        self.metadata: StoreMetadata = columns.group.metadata
        self.arrays = tuple(columns.arrays)
        self.cameras = tuple(self.metadata.cameras)
        self.hands: int = columns.arrays["action"].spec.shape[1]
        self.source_rows: Array = np.arange(columns.rows)
        """For each row, its number in the whole store."""
        group = columns.group
        self.attributes: dict[str, Any] = group.attributes
        """The group's attributes, other than this package's own."""
        self.zarr_format, self.is_foreign = group.zarr_format, group.foreign
        self.all_found = group.all_found
        """False over plain HTTP, where an array that was added with zarr cannot be seen."""
        others = {*group.arrays, *group.other_members, *group.unreadable} - {*self.arrays}
        self.other_members = tuple(sorted(others))
        """Members of the group that have no value for each row, or whose type is not read."""

    @property
    def folder(self) -> Path:
        """`path`, for those who write there."""
        if not isinstance(self.path, Path):
            raise UsageError(f"{self.path} is on a server. Copy it with subset, and use the copy.")
        return self.path

    def __len__(self) -> int:
        return len(self.source_rows)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, rows={len(self)}, arrays={self.arrays})"

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self.row(index) for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return StoreArray(self, key)
        return self.batch(key) if isinstance(key, slice) or np.ndim(key) else self.row(key)

    def row(self, index: int) -> dict[str, Any]:
        """Read one row, as a dict of arrays by name that have no row axis."""
        return {name: rows[0] for name, rows in self.batch([operator.index(index)]).items()}

    def batch(self, rows: Rows) -> dict[str, Array]:
        """Read some rows, as a dict of arrays by name, each of the shape (rows, ...)."""
        return {name: self.read(name, rows) for name in self.arrays}

    def spec(self, name: str) -> ArraySpec:
        """The shape and type of one row of an array."""
        self._among("array", [name], self._columns.arrays)
        spec = self._columns.arrays[name].spec
        if self._camera_indices(name) is None:
            return spec
        return ArraySpec((len(self.cameras), *spec.shape[1:]), spec.dtype)

    def stored(self, name: str) -> StoredArray:
        """An array as its chunks hold it: all rows and cameras, whatever is selected."""
        self._among("array", [name], self._columns.arrays)
        return self._columns.arrays[name]

    def is_as_stored(self, name: str) -> bool:
        """Whether a row of the array is read whole, with no camera left out or moved."""
        return self._camera_indices(name) is None

    def is_small(self, name: str) -> bool:
        """Whether the array is held in memory once it has been read."""
        return self._columns.is_small(name)

    def is_blank(self, name: str) -> bool:
        return name in self.metadata.blank

    def cameras_without(self, name: str) -> list[str]:
        """Those of the chosen cameras for which an array holds nothing, although others have it."""
        lacking = (self.metadata.lacking or {}).get(name, ())
        return [camera for camera in self.cameras if camera in lacking]

    def lacking(self) -> dict[str, list[str]]:
        """`cameras_without` for each of the chosen arrays that has any."""
        return {name: cameras for name in self.arrays if (cameras := self.cameras_without(name))}

    def check_for_clouds(self) -> None:
        """Raise unless each chosen camera can be made a point cloud of."""
        if blind := self.cameras_without("extrinsics"):
            others = [camera for camera in self.cameras if camera not in blind]
            raise UsageError(
                f"{self.path} has no calibration for {listing(blind)}, so that has no point cloud. "
                f"Choose `cameras={others}`, or use SamplePoints, which takes what there is."
            )

    def form(self) -> dict[str, Any]:
        """What has to be equal for two stores' rows to go together. Ids can be made to fit."""
        arrays = {name: str(self.spec(name)) for name in self.arrays if name not in ID_ARRAYS}
        for name, meta in ((name, self.stored(name).meta) for name in arrays):
            if meta.spec.dtype.kind == "O" and not meta.holds_text:
                arrays[name] += f" as {meta.codecs[0]['id'] if meta.codecs else 'they are'}"
        filmed = not self._columns.camera_wise.isdisjoint(arrays)
        return arrays | {
            "cameras": list(self.cameras) if filmed else [],
            "cameras without": self.lacking(),
            "actions": self.metadata.action,
            "commanded parts of the targets": self.metadata.commanded or [],
            "blank": [name for name in self.metadata.blank if name in arrays],
        }

    def holds(self, name: str) -> bool:
        """Whether the array can be read, even if it is not among those selected."""
        return name in self._columns.arrays

    def check_axes(self, *names: str) -> None:
        """Raise unless those of the arrays that exist have the documented axes, and agree."""
        lengths: dict[object, int] = {"camera": len(self.metadata.cameras), "hand": self.hands}
        for name in filter(self.holds, names):
            spec, field = self.stored(name).spec, FIELDS[name]
            axes = zip(field.axes, spec.shape, strict=False)
            agree = all(lengths.setdefault(axis, size) == size for axis, size in axes)
            if not (field.fits(spec.shape) and agree and spec.dtype.kind in "fiub"):
                raise DataError(
                    f"{self.path}: {name} is {spec}, which does not fit the format or the other "
                    "arrays. `peract2-zarr validate` says how."
                )

    def check_current(self) -> None:
        """Raise `DataError` if the store has been replaced or appended to since it was opened."""
        self._columns.group.check_current()

    def filling(self: View) -> View:
        """The same snapshot and selection, reading a missing chunk as its fill value."""
        view = copy.copy(self)
        view._columns = Columns(self._columns.group.filling())
        return view

    def with_cache(self: View, megabytes: float) -> View:
        """The same snapshot and selection, keeping so much of the frames' chunks in memory."""
        group, view, cache = self._columns.group, copy.copy(self), ChunkCache(megabytes)
        arrays = {
            n: a if is_small(n, a.spec) else a.caching(cache) for n, a in group.arrays.items()
        }
        view._columns = Columns(dataclasses.replace(group, arrays=arrays))
        return view

    def read(self, name: str, rows: Rows = slice(None), out: Array | None = None) -> Array:
        """Read some rows of one array.

        Args:
            name: The array's name.
            rows: A slice, row numbers or a mask.
            out: A contiguous array of the result's shape and type, into which to decompress.

        Returns:
            An array of the shape (rows, ...).
        """
        spec, wanted = self.spec(name), self._resolve(rows)
        shape = (len(wanted), *spec.shape)
        if out is None:
            out = np.empty(shape, spec.dtype)
        elif (out.shape, out.dtype) != (shape, spec.dtype) or not out.flags.c_contiguous:
            raise UsageError(f"out has to be a contiguous {spec.dtype} array of shape {shape}.")
        array, cameras = self._columns.arrays[name], self._camera_indices(name)
        if self._columns.is_small(name):
            values = self._columns.rows_of(name, wanted)
            out[...] = values if cameras is None else values[:, cameras]
        elif cameras is None:
            array.read_into(wanted.tolist(), out)
        else:
            for at in range(0, len(wanted), 8):
                out[at : at + 8] = array.read(wanted[at : at + 8].tolist())[:, cameras]
        return out

    def _resolve(self, rows: Rows) -> Array:
        if not isinstance(rows, slice):
            rows = np.asarray(rows) if len(rows) else np.zeros(0, int)
        try:
            return self.source_rows[rows]
        except IndexError as error:
            raise IndexError(f"{self.path} has {len(self):,} rows here: {error}") from None

    def _camera_indices(self, name: str) -> list[int] | None:
        if name not in self._columns.camera_wise or list(self.cameras) == self.metadata.cameras:
            return None
        return [self.metadata.cameras.index(camera) for camera in self.cameras]

    def take(self: View, rows: Rows) -> View:
        """A view of these rows, in this order."""
        return self._with_rows(self._resolve(rows))

    def _with_rows(self: View, source_rows: Array) -> View:
        view = copy.copy(self)
        vars(view).pop("episodes", None)
        view.source_rows = source_rows
        return view

    def _among(self, kind: str, wanted: list[str], known: Iterable[str]) -> tuple[str, ...]:
        if not wanted:
            raise UsageError(f"No {kind} is chosen. Those in {self.path}: {listing(known)}.")
        for name in wanted:
            if name not in known:
                reason = self.metadata.absent.get(name) if kind == "array" else None
                why = f" It is absent: {reason}." if reason else ""
                raise UsageError(f"{self.path}: {unknown(kind, name, known)}{why}")
        return tuple(dict.fromkeys(wanted))


class StoreArray:
    """One array of a store, indexed like a NumPy array."""

    def __init__(self, store: RowReader, name: str) -> None:
        spec = store.spec(name)
        self._store, self.name = store, name
        self.shape, self.dtype = (len(store), *spec.shape), spec.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        if rows is ...:
            return self._store.read(self.name)[key]
        if isinstance(rows, slice) or np.ndim(rows):
            return self._store.read(self.name, rows)[(slice(None), *rest)]
        return self._store.read(self.name, [rows])[(0, *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._store.read(self.name), dtype)
