"""All rows of one store's files. Every selection from it shares the small arrays in memory."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from peract2_zarr.filetree.places import Url
from peract2_zarr.messages.errors import DataError, EpisodesUnknownError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing, spans
from peract2_zarr.model.episode import texts_at
from peract2_zarr.model.fields import is_small
from peract2_zarr.schema import MOST_TASKS, Array, ArraySpec, Flaw
from peract2_zarr.store.format.metadata import EpisodeRecord, Instructions, unite_instructions
from peract2_zarr.store.format.upgrade import flaws_in_rows
from peract2_zarr.store.instructions import read_instructions
from peract2_zarr.store.reading.arrays import ChunkCache, StoredArray
from peract2_zarr.store.reading.episodes import (
    distinct_episode_ids,
    group_rows,
    next_keyframes,
    recover_episode_ids,
)
from peract2_zarr.store.reading.foreign import camera_wise
from peract2_zarr.store.reading.group import Group
from peract2_zarr.store.reading.instructions_file import point_out_edits
from peract2_zarr.store.reading.structure import check_readable

# So many chunks of an array are read in a few hundredths of a second.
_FEW_FILES = 2048
_FEW_REQUESTS = 8
_ROWS_AT_ONCE = 8  # Of frames from which cameras are picked.


@dataclass(frozen=True)
class ReadOptions:
    """As `open_store` describes them."""

    fill_missing: bool = False
    cache_mb: float = 0
    task_names: list[str] | None = None


class SingleStore:
    """Implements `Backend`."""

    def __init__(self, group: Group) -> None:
        check_readable(group)
        self.group = group
        self.path = group.path
        self.paths = [group.path]
        self.metadata = group.metadata
        self.is_foreign = group.foreign
        self.attributes = group.attributes
        self.zarr_format = group.zarr_format
        self.all_found = group.all_found
        self.rows = group.arrays["task_id"].meta.rows
        self.hands: int = group.arrays["action"].spec.shape[1] if group.has_poses else 0
        self.arrays = {n: a for n, a in group.arrays.items() if a.meta.rows == self.rows}
        self.names = tuple(self.arrays)
        metas = {name: array.meta for name, array in self.arrays.items()}
        self.camera_wise = camera_wise(metas, group.metadata.cameras)
        self._loaded: dict[str, Array] = {}
        self._partly: dict[str, tuple[Array, Array]] = {}  # The values, and which are known.
        self._sound_ids: set[str] = set()
        self._recovered: Array | str | None = None

    def reopened(self, options: ReadOptions) -> "SingleStore":
        """The same snapshot, read with these options too."""
        arrays = dict(self.group.arrays)
        cache = ChunkCache(options.cache_mb)
        for name, array in arrays.items():
            if options.fill_missing:
                array = array.filling()
            if options.cache_mb and not is_small(name, array.spec):
                array = array.caching(cache)
            arrays[name] = array
        group = dataclasses.replace(self.group, arrays=arrays)
        if options.task_names is not None:
            group = self._with_task_names(group, options.task_names)
        return SingleStore(group)

    def _with_task_names(self, group: Group, names: list[str]) -> Group:
        if any(record.fingerprint for record in self.metadata.episodes):
            raise UsageError(f"{self.path} names its own tasks. Leave out `task_names=`.")
        needed = int(self.ids("task_id").max(initial=0)) + 1
        if len(set(names)) < max(len(names), needed):
            raise UsageError(
                f"{self.path} has task ids up to {needed - 1}, so it needs {needed} different "
                f"names, but got {listing(names)}."
            )
        texts = [self.metadata.instructions]
        if not self.is_foreign:  # An edit of a store without names has left its texts behind.
            texts.append(read_instructions(self.path.parent))
        united = unite_instructions(texts)
        metadata = dataclasses.replace(self.metadata, tasks=names, instructions=united)
        return dataclasses.replace(group, metadata=metadata)

    @property
    def files(self) -> "SingleStore":
        """For those who need a store's own files, which several stores read as one do not have."""
        return self

    @property
    def folder(self) -> Path:
        """`path`, for those who write there."""
        if not isinstance(self.path, Path):
            raise UsageError(f"{self.path} is on a server. Copy it with subset, and use the copy.")
        return self.path

    @property
    def other_members(self) -> list[str]:
        """Members of the group that have no value for each row, or whose type is not read."""
        group = self.group
        return sorted({*group.arrays, *group.other_members, *group.unreadable} - {*self.arrays})

    def check_current(self) -> None:
        """Raise `DataError` if the store has been replaced or appended to since it was opened."""
        self.group.check_current()

    def stored(self, name: str) -> StoredArray:
        return self.arrays[name]

    def spec(self, name: str) -> ArraySpec:
        """Of one row, with all cameras."""
        return self.arrays[name].spec

    def is_small(self, name: str) -> bool:
        """Whether the array is held in memory once it has been read."""
        return is_small(name, self.spec(name))

    def read_into(self, name: str, rows: Array, cameras: Sequence[str], out: Array) -> None:
        array = self.arrays[name]
        places = None
        if name in self.camera_wise and list(cameras) != self.metadata.cameras:
            places = [self.metadata.cameras.index(camera) for camera in cameras]
        if self.is_small(name):
            values = self.rows_of(name, rows)
            out[...] = values if places is None else values[:, places]
        elif array.meta.jpeg_quality:
            array.read_jpegs_into(rows.tolist(), places or range(array.spec.shape[0]), out)
        elif places is None:
            array.read_into(rows.tolist(), out)
        else:
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                run = slice(start, start + _ROWS_AT_ONCE)
                out[run] = array.read(rows[run].tolist())[:, places]

    def locate(self, row: int) -> tuple["SingleStore", int]:
        """The store that holds a row, and the row's number there."""
        return self, row

    def instructions(self, row: int, looks_beside: bool = True) -> tuple[str, ...]:
        """The array `instruction` comes first, then the episode's texts, then its variation's."""
        if "instruction" in self.arrays and self.spec("instruction").dtype.kind in "OUS":
            values = self.arrays["instruction"].empty(1)
            self.read_into("instruction", np.array([row]), (), values)
            return tuple(_as_text(value) for value in values.ravel().tolist() if value)
        if looks_beside:
            pooled = self.pooled_instructions
        else:
            pooled = self.metadata.instructions
        record = self.record_at(row)
        if record is not None and record.text_changes:
            step = self.id_of("frame_id", row)
            return texts_at(step, record.instructions or (), record.text_changes)
        if record is not None and record.instructions is not None:
            return tuple(record.instructions)
        by_variation = pooled.get(self.task_of(row), {})
        return tuple(by_variation.get(str(self.id_of("variation", row)), ()))

    def record_at(self, row: int) -> EpisodeRecord | None:
        if self.record(0):
            return self.record(self.id_of("episode_id", row))
        return None

    def __getitem__(self, name: str) -> Array:
        """A whole small array, read on first use."""
        if name not in self._loaded:
            self._loaded[name] = self.arrays[name].read_all()
            self._partly.pop(name, None)
        return self._loaded[name]

    def rows_of(self, name: str, rows: Array) -> Array:
        """Some rows of a small array. If it has many files, only those needed are read, once."""
        array = self.arrays[name]
        if isinstance(self.group.path, Url):
            few = _FEW_REQUESTS
        else:
            few = _FEW_FILES
        at_once = array.meta.chunks <= few or len(rows) >= self.rows or not array.meta.direct
        if name in self._loaded or at_once:
            return self[name][rows]
        size = array.meta.chunk_rows
        partly = self._partly.get(name)
        if partly is None:
            empty = array.empty(array.meta.chunks * size), np.zeros(array.meta.chunks, bool)
            partly = self._partly.setdefault(name, empty)
        values, known = partly
        chunks = np.unique((rows // size)[~known[rows // size]])
        if len(chunks):
            found, present = array.read_chunks(chunks.tolist())
            if not present.all():  # Only the whole array shows whether that is damage.
                return self[name][rows]
            values[(chunks[:, None] * size + np.arange(size)).ravel()] = found
            known[chunks] = True
        return values[rows]

    def id_of(self, name: str, row: int) -> int:
        """One of `ids(name)`."""
        if name not in self._loaded:
            value = self.rows_of(name, np.array([row]))[0]
            if isinstance(value, np.integer) and 0 <= int(value) < MOST_TASKS:
                return int(value)
        return int(self.ids(name)[row])

    def task_of(self, row: int) -> str:
        number = self.id_of("task_id", row)
        known = self.group.metadata.tasks
        named = not self.group.foreign and number < len(known) and known[number] != f"task_{number}"
        if named:
            return known[number]
        return self.tasks[number]

    def ids(self, name: str) -> Array:
        """An array of whole numbers from 0 up, such as `task_id`."""
        values = self[name]
        most = MOST_TASKS if name == "task_id" else 2**63
        if name in self._sound_ids:
            return values
        if values.dtype.kind not in "iu" or values.ndim != 1:
            cause = f"is {self.arrays[name].spec}, but has to hold one integer a row"
        elif len(values) and not 0 <= int(values.min()) <= int(values.max()) < most:
            cause = f"runs from {values.min()} to {values.max()}, outside 0 to {most - 1}"
        else:
            self._sound_ids.add(name)
            return values
        raise DataError(f"{self.group.path}: {name} {cause}. Correct it with zarr.")

    @functools.cached_property
    def tasks(self) -> tuple[str, ...]:
        """Names by `task_id`, with a notice if some are only numbers."""
        group = self.group
        ids = np.unique(self.ids("task_id")).tolist()
        known = group.metadata.tasks
        instructed = group.metadata.instructions
        names = (*known, *(f"task_{i}" for i in range(len(known), max(ids, default=-1) + 1)))
        unnamed = [i for i in ids if names[i] == f"task_{i}"]
        if unnamed:
            theirs = ""
            if instructed:
                theirs = f" Instructions exist for {listing(instructed, 6)}."
            notice(
                f"{group.path} does not name its tasks {spans(unnamed)}, so those rows get no "
                f"instructions.{theirs} Give the names in the order of their ids, with "
                "`task_names=`."
            )
        return names

    @functools.cached_property
    def pooled_instructions(self) -> Instructions:
        """By task and variation. The first use also looks at the file beside the store."""
        table = self.group.metadata.instructions
        if self.group.texts_fault is not None:
            raise DataError(
                f"{self.group.texts_fault} {self.group.path.name} has no other instructions. "
                "Correct the file, or open the store with `instructions=`, which may be empty."
            )
        if not self.is_foreign and isinstance(self.path, Path):
            labels = {(record.task, str(record.variation)) for record in self.metadata.episodes}
            for task, by_variation in table.items():
                labels |= {(task, variation) for variation in by_variation}
            point_out_edits(self.path, table, sorted(labels))
        return table

    @functools.cached_property
    def flaws(self) -> dict[Flaw, list[int]]:
        """The ids of the episodes whose rows show each."""
        by_id = functools.cache(lambda: group_rows(self.episode_ids(), None))

        def read(episode_id: int, name: str) -> Iterator[Array]:
            if name in self.arrays and self.is_small(name):
                yield self[name][by_id()[episode_id]]
            elif name in self.arrays:
                yield from (self.arrays[name].read([row]) for row in by_id()[episode_id].tolist())

        records = self.metadata.episodes if self.record(0) else []
        if sum(record.rows for record in records) != self.rows:  # Other code has changed it.
            return {}
        return flaws_in_rows(records, self.metadata.known_settings(), read)

    def next_keyframes(self, name: str = "action") -> Array:
        """(rows, hands, ...) the next keyframe within each row's action."""
        return next_keyframes(self[name], self.group.metadata.action)

    def record(self, episode_id: int) -> EpisodeRecord | None:
        """An episode's provenance. Recovered ids have none: the records go by the stored ones."""
        records = []
        if "episode_id" in self.arrays:
            records = self.group.metadata.episodes
        if 0 <= episode_id < len(records):
            return records[episode_id]
        return None

    def episode_ids(self) -> Array:
        """(rows,) as stored, or recovered. Raises `DataError` if neither is possible."""
        if "episode_id" in self.arrays and self.group.metadata.episodes:
            return self.ids("episode_id")
        if self._recovered is None:
            labels = np.stack([self["task_id"], self["variation"]], axis=1)
            try:
                if "episode_id" in self.arrays:
                    self._recovered = distinct_episode_ids(self.ids("episode_id"), labels)
                else:
                    history = self["proprioception"]
                    target = self.next_keyframes()
                    self._recovered = recover_episode_ids(history, target, labels)
            except ValueError as error:
                self._recovered = str(error)
        if isinstance(self._recovered, str):
            raise EpisodesUnknownError(
                f"{self.group.path} has no episode ids, and they cannot be recovered: "
                f"{self._recovered}. Use the store in its original order, or work by rows."
            )
        return self._recovered


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value)
