"""All the rows from which a `Store` selects: one store's, or those of several in turn."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from peract2_zarr.filetree.places import Place
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.schema import Array, ArraySpec, Flaw
from peract2_zarr.selection.instructions import SuppliedInstructions
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.reading.single import ReadOptions, SingleStore


class Backend(Protocol):
    path: Place
    paths: list[Place]
    rows: int
    hands: int
    names: tuple[str, ...]
    camera_wise: set[str]  # The arrays whose first axis after the rows runs over the cameras.
    metadata: StoreMetadata

    @property
    def tasks(self) -> tuple[str, ...]: ...

    @property
    def files(self) -> SingleStore:
        """For those who need one store's own files. Raises if there are several."""

    @property
    def flaws(self) -> dict[Flaw, list[int]]:
        """The ids of the episodes whose rows show each. It may take a read of frames."""

    def reopened(self, options: ReadOptions) -> "Backend": ...

    def spec(self, name: str) -> ArraySpec:
        """Of one row, with all cameras."""

    def is_small(self, name: str) -> bool: ...

    def read_into(self, name: str, rows: Array, cameras: Sequence[str], out: Array) -> None: ...

    def locate(self, row: int) -> tuple[SingleStore, int]: ...

    def ids(self, name: str) -> Array: ...

    def id_of(self, name: str, row: int) -> int: ...

    def task_of(self, row: int) -> str: ...

    def instructions(self, row: int, looks_beside: bool = True) -> tuple[str, ...]: ...

    def next_keyframes(self, name: str = "action") -> Array: ...

    def record(self, episode_id: int) -> EpisodeRecord | None: ...

    def record_at(self, row: int) -> EpisodeRecord | None: ...

    def episode_ids(self) -> Array: ...


def array_spec(backend: Backend, name: str, cameras: Sequence[str]) -> ArraySpec:
    """Of one row, with these cameras."""
    spec = backend.spec(name)
    if name not in backend.camera_wise or list(cameras) == backend.metadata.cameras:
        return spec
    return ArraySpec((len(cameras), *spec.shape[1:]), spec.dtype)


def read_rows(backend: Backend, name: str, rows: Array, cameras: Sequence[str]) -> Array:
    spec = array_spec(backend, name, cameras)
    out = np.empty((len(rows), *spec.shape), spec.dtype)
    backend.read_into(name, rows, cameras, out)
    return out


def row_spec_of(backend: Backend, names: Iterable[str], cameras: Sequence[str]) -> RowSpec:
    """Shapes and types come from the arrays, so edited stores and other people's work too."""
    arrays = {name: array_spec(backend, name, cameras) for name in names}
    if backend.camera_wise.isdisjoint(arrays):
        cameras = ()
    return backend.metadata.row_spec(arrays, backend.hands, cameras)


def instructions_of(
    backend: Backend, supplied: SuppliedInstructions | None, row: int
) -> tuple[str, ...]:
    """Those that were given to `open_store` come first."""
    if supplied is None:
        return backend.instructions(row)
    record = backend.record_at(row)
    name = record.name if record else None
    texts = supplied.texts(backend.task_of(row), backend.id_of("variation", row), name)
    if texts is None:
        return backend.instructions(row, looks_beside=False)
    return texts
