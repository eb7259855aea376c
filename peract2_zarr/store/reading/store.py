"""Read rows, batches and episodes as NumPy arrays."""

import copy
import dataclasses
import functools
import hashlib
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from peract2_zarr.config.instructions import Given, Supplied
from peract2_zarr.errors import DataError, EpisodesUnknownError, UsageError
from peract2_zarr.progress import notice
from peract2_zarr.schema import (
    FIELDS,
    GRIPPER_THRESHOLD,
    ID_ARRAYS,
    POSE_ARRAYS,
    REQUIRED_ARRAYS,
    Array,
    ArraySpec,
    is_open,
)
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata, unite_instructions
from peract2_zarr.store.instructions import read_instructions
from peract2_zarr.store.reading.arrays import StoredArray
from peract2_zarr.store.reading.columns import Columns
from peract2_zarr.store.reading.episodes import StoredEpisode, group_rows
from peract2_zarr.store.reading.group import open_group
from peract2_zarr.tasks import current_name
from peract2_zarr.text import listing, spans, unknown

Rows = slice | Sequence[int] | Array
Names = str | Iterable[str] | None
Numbers = int | Iterable[int] | None


class Store:
    """A read-only store, or a selection from one. Use `open_store` to get one.

    `store[7]` is a row and `store[[7, 2]]` a batch, each a dict of arrays by name.
    `store["rgb"]` is one array, read when it is indexed.

    It is a snapshot: it serves the rows that were there when it was opened, also after an append.
    If the store has been replaced, a read that needs its files raises `DataError`.
    """

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.path = columns.group.path
        self.metadata: StoreMetadata = columns.group.metadata
        self.arrays = tuple(columns.arrays)
        self.cameras = tuple(self.metadata.cameras)
        self.hands: int = columns.arrays["action"].spec.shape[1]
        self.source_rows: Array = np.arange(columns.rows)
        """For each row, its number in the whole store."""
        self._supplied: Supplied | None = None
        group = columns.group
        self.attributes: dict[str, Any] = group.attributes
        """The group's attributes, other than this package's own."""
        self.zarr_format, self.is_foreign = group.zarr_format, group.foreign
        others = {*group.arrays, *group.other_members, *group.unreadable} - {*self.arrays}
        self.other_members = tuple(sorted(others))
        """Members of the group that have no value for each row, or whose type is not read."""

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
        return {name: rows[0] for name, rows in self.batch([operator.index(index)]).items()}

    def batch(self, rows: Rows) -> dict[str, Array]:
        return {name: self.read(name, rows) for name in self.arrays}

    def episode(self, index: int) -> dict[str, Array]:
        """All rows of `episodes[index]`, in the order of time."""
        return self.batch(self.episodes[index].rows)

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

    def form(self) -> dict[str, Any]:
        """What has to be equal for two stores' rows to go together. Ids can be made to fit."""
        arrays = {name: str(self.spec(name)) for name in self.arrays if name not in ID_ARRAYS}
        for name, meta in ((name, self.stored(name).meta) for name in arrays):
            if meta.spec.dtype.kind == "O" and not meta.holds_text:
                arrays[name] += f" as {meta.codecs[0]['id'] if meta.codecs else 'they are'}"
        filmed = not self._columns.camera_wise.isdisjoint(arrays)
        return arrays | {
            "cameras": list(self.cameras) if filmed else [],
            "actions": self.metadata.action,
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

    def reopened(self, *, fill_missing: bool = False, strict: bool = False) -> "Store":
        """The same snapshot and selection. If `strict`, any changed checksum is an error."""
        group, view = self._columns.group, copy.copy(self)
        view._columns = Columns(group.filling() if fill_missing else group, strict)
        return view

    def with_task_names(self, names: Sequence[str]) -> "Store":
        """The same snapshot and selection, with these names by `task_id`."""
        names, needed = _several(names), int(self._columns.ids("task_id").max(initial=0)) + 1
        if any(record.fingerprint for record in self.metadata.episodes):
            raise UsageError(f"{self.path} names its own tasks. Leave out --task-names.")
        if len(set(names)) < max(len(names), needed):
            raise UsageError(
                f"{self.path} has task ids up to {needed - 1}, so it needs {needed} different "
                f"names, but got {listing(names)}."
            )
        texts = [self.metadata.instructions, read_instructions(self.path.parent) or {}]
        view = copy.copy(self)
        vars(view).pop("episodes", None)
        view.metadata = dataclasses.replace(
            self.metadata, tasks=names, instructions=unite_instructions(texts)
        )
        group = dataclasses.replace(self._columns.group, metadata=view.metadata)
        view._columns = Columns(group, self._columns.strict)
        return view

    def read(self, name: str, rows: Rows = slice(None), out: Array | None = None) -> Array:
        """Rows of one array, decompressed straight into `out` if that is given."""
        spec, wanted = self.spec(name), self._resolve(rows)
        shape = (len(wanted), *spec.shape)
        if out is None:
            out = np.empty(shape, spec.dtype)
        elif (out.shape, out.dtype) != (shape, spec.dtype) or not out.flags.c_contiguous:
            raise UsageError(f"out has to be a contiguous {spec.dtype} array of shape {shape}.")
        array, cameras = self._columns.arrays[name], self._camera_indices(name)
        if self._columns.is_small(name):
            values = self._columns[name][wanted]
            out[...] = values if cameras is None else values[:, cameras]
        elif cameras is None:
            array.read_into(wanted.tolist(), out)
        else:
            for at, row in enumerate(wanted.tolist()):
                out[at] = array.read([row])[0, cameras]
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

    @property
    def tasks(self) -> tuple[str, ...]:
        """Task names by `task_id`. An id that the store does not name is called `task_N`."""
        return self._columns.tasks

    def task_name(self, row: int) -> str:
        return self.tasks[int(self._columns["task_id"][self.source_rows[row]])]

    def instructions(self, row: int) -> tuple[str, ...]:
        """Every instruction for a row; empty if it has none.

        The first of these counts: those given to `open_store`, the store's array `instruction`,
        the episode's own, and those of its task and variation.
        """
        number, columns, task = self.source_rows[row], self._columns, self.task_name(row)
        variation = int(columns.ids("variation")[number])
        record = self.record(int(columns.episode_ids()[number])) if self.record(0) else None
        if self._supplied is not None:
            paths = (record.name, record.origin) if record else ()
            if (texts := self._supplied.texts(task, variation, *paths)) is not None:
                return texts
        if self.holds("instruction") and self.spec("instruction").dtype.kind in "OUS":
            values = self.read("instruction", [row]).reshape(-1).tolist()
            return tuple(
                v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values if v
            )
        pooled = self.metadata.instructions if self._supplied else columns.pooled_instructions
        if record is not None and record.instructions is not None:
            return tuple(record.instructions)
        return tuple(pooled.get(task, {}).get(str(variation), ()))

    def with_instructions(self, instructions: Given) -> "Store":
        """The same snapshot and selection, with these texts wherever they have an entry."""
        view = copy.copy(self)
        view._supplied = Supplied.read(instructions)
        tasks = [self.tasks[i] for i in np.unique(self.read("task_id"))]
        paths = [path for record in self.metadata.episodes for path in (record.name, record.origin)]
        view._supplied.check_names(tasks, paths)
        return view

    def is_keyframe(self, episode: StoredEpisode) -> Array:
        """For each row of an episode, and its last target. Not all are, with `observe_every`."""
        record = self.record(episode.id)
        if record is None or record.keyframes is None:
            return np.ones(len(episode.rows) + 1, bool)
        return np.append(np.isin(self.read("frame_id", episode.rows), record.keyframes), True)

    def next_keyframes(self, name: str = "action") -> Array:
        """(rows, hands, ...) the next keyframe within `action` or `action_joints`."""
        return self._columns.next_keyframes(name)[self.source_rows]

    def gripper_thresholds(self) -> Array:
        """(rows,) above which value a gripper is open: as it was converted, or else 0.5.

        If 0.5 would not tell any two values apart, as with finger widths in metres, it is the
        middle of their range.
        """
        self.check_axes(*POSE_ARRAYS)
        values = np.concatenate([self._columns[name][..., 7].reshape(-1) for name in POSE_ARRAYS])
        usual, states = GRIPPER_THRESHOLD, is_open(values)
        low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        if (states.all() or not states.any()) and high - low > abs(high) / 4:
            usual = (low + high) / 2
        labels = self.episode_ids() if self.record(0) else self.read("task_id")
        _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
        known = [
            self.metadata.gripper_threshold(self.task_name(row), self.record(int(labels[row])))
            for row in firsts
        ]
        return np.array([usual if t in (None, GRIPPER_THRESHOLD) else t for t in known])[inverse]

    def fingerprint(self) -> str:
        """Tells this selection of this data from any other, wherever and however it is stored.

        It covers the poses and ids, the recordings' own fingerprints, and one row of all the rest.
        """
        digest = hashlib.blake2b(self.source_rows.astype("<i8").tobytes(), digest_size=8)
        used = np.unique(self.episode_ids()).tolist() if self.record(0) else []
        recordings = [record.fingerprint for n in used if (record := self.record(n))]
        digest.update(ascii((self.cameras, sorted(self.arrays), recordings)).encode())
        for name in sorted({*self.arrays, *REQUIRED_ARRAYS}):
            values = self.read(name, slice(None if name in REQUIRED_ARRAYS else 1))
            text = values.dtype.kind in "OU"
            digest.update(ascii(values.tolist()).encode() if text else values.tobytes())
        return digest.hexdigest()

    def episode_ids(self) -> Array:
        """(rows,) as stored, or recovered. Raises `EpisodesUnknownError` unless `has_episodes`."""
        return self._columns.episode_ids()[self.source_rows]

    def record(self, episode_id: int) -> EpisodeRecord | None:
        """An episode's provenance as it was written, if the store has it."""
        return self._columns.record(episode_id)

    def records(self) -> list[EpisodeRecord]:
        """The provenance of each of `episodes`, with the labels and rows that it has now."""
        records = []
        for episode in self.episodes:
            now = {"task": episode.task, "variation": episode.variation, "rows": len(episode.rows)}
            record = self.record(episode.id) or EpisodeRecord(episode.task, episode.variation, 0)
            texts = record.instructions
            if texts is None:  # So that they are not pooled with those of episodes yet to come.
                pooled = self.metadata.instructions.get(episode.task, {})
                texts = pooled.get(str(episode.variation), [] if record.fingerprint else None)
            if self._supplied is not None:
                given = self._supplied.texts(
                    episode.task, episode.variation, record.name, record.origin
                )
                texts = texts if given is None else list(given)
            records.append(dataclasses.replace(record, instructions=texts, **now))  # type: ignore[arg-type]
        return records

    @property
    def has_episodes(self) -> bool:
        """Whether episode ids are stored or can be recovered."""
        try:
            self._columns.episode_ids()
        except EpisodesUnknownError:
            return False
        return True

    @functools.cached_property
    def episodes(self) -> list[StoredEpisode]:
        """The episodes by ascending id. Raises `EpisodesUnknownError` unless `has_episodes`."""
        self.check_axes("frame_id")
        ids = self.episode_ids()
        frames = self.read("frame_id") if "frame_id" in self._columns.arrays else None
        variations = self._columns.ids("variation")[self.source_rows]
        return [
            StoredEpisode(
                id=(number := int(ids[rows[0]])),
                task=self.task_name(rows[0]),
                variation=int(variations[rows[0]]),
                rows=rows,
                origin=record.origin if (record := self._columns.record(number)) else None,
            )
            for rows in group_rows(ids, frames)
        ]

    def select(
        self,
        *,
        tasks: Names = None,
        variations: Numbers = None,
        episodes: Numbers = None,
        arrays: Names = None,
        cameras: Names = None,
    ) -> "Store":
        """A view of the rows that match every filter; `episodes` are ids. Nothing is copied."""
        rows = self.source_rows
        if tasks is not None:
            ids = self._columns["task_id"][rows]
            present = {self.tasks[i]: i for i in np.unique(ids).tolist()}
            names = [name if name in present else current_name(name) for name in _several(tasks)]
            rows = rows[np.isin(ids, [present[n] for n in self._among("task", names, present)])]
        if variations is not None:
            rows = self._keep(rows, "variation", self._columns["variation"], _several(variations))
        if episodes is not None:
            rows = self._keep(rows, "episode", self._columns.episode_ids(), _several(episodes))
        view = self._with_rows(rows)
        if arrays is not None:
            view.arrays = self._among("array", _several(arrays), self.arrays)
        if cameras is not None:
            view.cameras = self._among("camera", _several(cameras), self.cameras)
        return view

    def take(self, rows: Rows) -> "Store":
        """A view of these rows, in this order."""
        return self._with_rows(self._resolve(rows))

    def whole(self) -> "Store":
        """The same snapshot with nothing selected."""
        return Store(self._columns)

    def _with_rows(self, source_rows: Array) -> "Store":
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

    def _keep(self, rows: Array, kind: str, values: Array, wanted: list[int]) -> Array:
        present = set(np.unique(values[rows]).tolist())
        absent = sorted(set(wanted) - present)
        if absent or not wanted:
            raise UsageError(
                f"{self.path}: the selection has no {kind} {listing(absent)}. "
                f"Those that exist: {spans(present, 30)}."
            )
        return rows[np.isin(values[rows], wanted)]


class StoreArray:
    """One array of a store, indexed like a NumPy array."""

    def __init__(self, store: Store, name: str) -> None:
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


def _several(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | int | np.integer) else list(value)


StoreLike = Store | str | os.PathLike[str]


def open_store(
    path: StoreLike,
    *,
    fill_missing: bool = False,
    task_names: Sequence[str] | None = None,
    instructions: Given | None = None,
    **selection: Any,
) -> Store:
    """Open a store in a folder or a zip file, whoever wrote it.

    `selection` is passed to `Store.select`. A missing frame or pose is an error unless
    `fill_missing`, which reads it as zarr does: as the array's fill value. `task_names`, in the
    order of their ids, name the tasks of a store that others wrote. `instructions` is a JSON
    file or a dict, as for `convert`.
    """
    if isinstance(path, Store):
        store = path
    else:
        store = Store(Columns(group := open_group(path)))
        for name, cause in group.unreadable.items():
            notice(f"{group.path}: {name} is left out, since it cannot be read here: {cause}.")
    store = store if task_names is None else store.with_task_names(task_names)
    store = store.reopened(fill_missing=True) if fill_missing else store
    store = store.select(**selection) if selection else store
    return store if instructions is None else store.with_instructions(instructions)
