"""What all views of one opened store share: its arrays, the small ones held in memory."""

import functools
from pathlib import Path

import numpy as np

from peract2_zarr.filetree.places import Url
from peract2_zarr.messages.errors import DataError, EpisodesUnknownError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing, spans
from peract2_zarr.schema import FIELDS, MOST_TASKS, POSE_ARRAYS, REQUIRED_ARRAYS, Array, is_small
from peract2_zarr.store.format.metadata import ATTRIBUTE, EpisodeRecord, Instructions
from peract2_zarr.store.reading.beside import point_out_edits
from peract2_zarr.store.reading.episodes import (
    distinct_episode_ids,
    next_keyframes,
    recover_episode_ids,
)
from peract2_zarr.store.reading.foreign import camera_wise
from peract2_zarr.store.reading.group import Group

# So many chunks of an array are read in a few hundredths of a second.
_FEW_FILES, _FEW_REQUESTS = 2048, 8


class Columns:
    def __init__(self, group: Group) -> None:
        if lost := [name for name in group.metadata.arrays if name not in group.arrays]:
            raise DataError(
                f"{group.path} has lost the array {listing(lost)}. Copy or convert the store "
                "again. If you deleted it on purpose, delete its name too, from `arrays` in the "
                f"group's attribute {ATTRIBUTE}."
            )
        if lacking := [name for name in REQUIRED_ARRAYS if name not in group.arrays]:
            raise DataError(
                f"{group.path} is not a PerAct2 store: it lacks {listing(lacking)}. "
                "If it should have them, copy it again."
            )
        self.group = group
        self.rows = group.arrays["action"].meta.rows
        for name, array in group.arrays.items():
            rank = 3 if name in POSE_ARRAYS else 0
            if name in REQUIRED_ARRAYS and len(array.spec.shape) != rank:
                raise DataError(
                    f"{group.path}: {name} is {array.spec}, which is not the documented shape. "
                    "Run `peract2-zarr validate` on it."
                )
            if (name in FIELDS or name in group.metadata.arrays) and array.meta.rows != self.rows:
                raise DataError(
                    f"{group.path}: {name} has {array.meta.rows:,} rows, but action has "
                    f"{self.rows:,}. The store was left unfinished; convert or copy it again."
                )
        self.arrays = {n: a for n, a in group.arrays.items() if a.meta.rows == self.rows}
        metas = {name: array.meta for name, array in self.arrays.items()}
        self.camera_wise = camera_wise(metas, group.metadata.cameras)
        self._loaded: dict[str, Array] = {}
        self._partly: dict[str, tuple[Array, Array]] = {}  # The values, and which are known.
        self._sound_ids: set[str] = set()
        self._recovered: Array | str | None = None

    def is_small(self, name: str) -> bool:
        return is_small(name, self.arrays[name].spec)

    def __getitem__(self, name: str) -> Array:
        """A whole small array, read on first use."""
        if name not in self._loaded:
            self._loaded[name] = self.arrays[name].read_all()
            self._partly.pop(name, None)
        return self._loaded[name]

    def rows_of(self, name: str, rows: Array) -> Array:
        """Some rows of a small array. If it has many files, only those needed are read, once."""
        array = self.arrays[name]
        few = _FEW_REQUESTS if isinstance(self.group.path, Url) else _FEW_FILES
        at_once = array.meta.chunks <= few or len(rows) >= self.rows or not array.meta.direct
        if name in self._loaded or at_once:
            return self[name][rows]
        size = array.meta.chunk_rows
        if (partly := self._partly.get(name)) is None:
            empty = array.empty(array.meta.chunks * size), np.zeros(array.meta.chunks, bool)
            partly = self._partly.setdefault(name, empty)
        values, known = partly
        if len(chunks := np.unique((rows // size)[~known[rows // size]])):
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
        number, known = self.id_of("task_id", row), self.group.metadata.tasks
        named = not self.group.foreign and number < len(known) and known[number] != f"task_{number}"
        return known[number] if named else self.tasks[number]

    def ids(self, name: str) -> Array:
        """An array of whole numbers from 0 up, such as `task_id`."""
        values, most = self[name], MOST_TASKS if name == "task_id" else 2**63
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
        group, ids = self.group, np.unique(self.ids("task_id")).tolist()
        known, instructed = group.metadata.tasks, group.metadata.instructions
        names = (*known, *(f"task_{i}" for i in range(len(known), max(ids, default=-1) + 1)))
        if unnamed := [i for i in ids if names[i] == f"task_{i}"]:
            theirs = f" Instructions exist for {listing(instructed, 6)}." if instructed else ""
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
        if not self.group.foreign and isinstance(path := self.group.path, Path):
            labels = {
                (record.task, str(record.variation)) for record in self.group.metadata.episodes
            }
            labels |= {(task, variation) for task, texts in table.items() for variation in texts}
            point_out_edits(path, table, sorted(labels))
        return table

    def next_keyframes(self, name: str = "action") -> Array:
        """(rows, hands, ...) the next keyframe within each row's action."""
        return next_keyframes(self[name], self.group.metadata.action)

    def record(self, episode_id: int) -> EpisodeRecord | None:
        """An episode's provenance. Recovered ids have none: the records go by the stored ones."""
        records = self.group.metadata.episodes if "episode_id" in self.arrays else []
        return records[episode_id] if 0 <= episode_id < len(records) else None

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
                    history, target = self["proprioception"], self.next_keyframes()
                    self._recovered = recover_episode_ids(history, target, labels)
            except ValueError as error:
                self._recovered = str(error)
        if isinstance(self._recovered, str):
            raise EpisodesUnknownError(
                f"{self.group.path} has no episode ids, and they cannot be recovered: "
                f"{self._recovered}. Use the store in its original order, or work by rows."
            )
        return self._recovered
