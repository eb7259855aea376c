"""What a store's rows mean: tasks, episodes and instructions, and choosing by them."""

import copy
import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from peract2_zarr.config.episode_paths import EpisodePaths, Episodes, FilePath
from peract2_zarr.config.instructions import InstructionsLike, Label, Supplied
from peract2_zarr.config.selection import Candidates, Choice, Labels, Names, Numbers, several
from peract2_zarr.filetree.places import Url
from peract2_zarr.messages.errors import EpisodesUnknownError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.schema import (
    REQUIRED_ARRAYS,
    Array,
)
from peract2_zarr.store.format.metadata import (
    EpisodeRecord,
    Instructions,
    label_of,
    unite_instructions,
)
from peract2_zarr.store.instructions import read_instructions
from peract2_zarr.store.reading.columns import Columns
from peract2_zarr.store.reading.episodes import StoredEpisode, group_rows
from peract2_zarr.store.reading.group import open_group
from peract2_zarr.store.reading.rows import RowReader


class Store(RowReader):
    """A read-only store, or a selection from one. Use `open_store` to get one.

    `store[7]` is a row and `store[[7, 2]]` a batch, each a dict of arrays by name.
    `store["rgb"]` is one array, read when it is indexed.

    It is a snapshot: it serves the rows that were there when it was opened, also after an append.
    If the store has been replaced, a read that needs its files raises `DataError`.
    """

    _supplied: Supplied | None = None

    def episode(self, index: int) -> dict[str, Array]:
        """Read one whole episode.

        Args:
            index: Its position in `episodes`.

        Returns:
            Arrays by name, each of the shape (rows, ...), in the order of time.
        """
        return self.batch(self.episodes[index].rows)

    def with_task_names(self, names: Sequence[str]) -> "Store":
        """The same snapshot and selection, with these names by `task_id`."""
        names, needed = several(names), int(self._columns.ids("task_id").max(initial=0)) + 1
        if any(record.fingerprint for record in self.metadata.episodes):
            raise UsageError(f"{self.path} names its own tasks. Leave out `task_names=`.")
        if len(set(names)) < max(len(names), needed):
            raise UsageError(
                f"{self.path} has task ids up to {needed - 1}, so it needs {needed} different "
                f"names, but got {listing(names)}."
            )
        texts = [self.metadata.instructions]
        if not self.is_foreign:  # An edit of a store without names has left its texts behind.
            texts.append(read_instructions(self.path.parent))
        view = copy.copy(self)
        vars(view).pop("episodes", None)
        view.metadata = dataclasses.replace(
            self.metadata, tasks=names, instructions=unite_instructions(texts)
        )
        group = dataclasses.replace(self._columns.group, metadata=view.metadata)
        view._columns = Columns(group)
        return view

    @property
    def tasks(self) -> tuple[str, ...]:
        """Task names by `task_id`. An id that the store does not name is called `task_N`."""
        return self._columns.tasks

    def task_name(self, row: int) -> str:
        """The name of the task to which a row belongs."""
        return self._columns.task_of(self.source_rows[row])

    def instructions(self, row: int) -> tuple[str, ...]:
        """Every instruction for a row; empty if it has none.

        The first of these counts: those given to `open_store`, the store's array `instruction`,
        the episode's own, and those of its task and variation.
        """
        number, columns, task = self.source_rows[row], self._columns, self.task_name(row)
        variation = columns.id_of("variation", number)
        record = self.record(columns.id_of("episode_id", number)) if self.record(0) else None
        if (texts := self._supplied_texts(task, variation, record)) is not None:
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

    def _supplied_texts(
        self, task: str, variation: int, record: EpisodeRecord | None
    ) -> tuple[str, ...] | None:
        if self._supplied is None:
            return None
        return self._supplied.texts(task, variation, record.name if record else None)

    def _labels(self) -> list[Label]:
        """Of its episodes, or where those have no records, of its tasks and variations."""
        if self.record(0):
            return [label_of(record) for record in self.records()]
        pairs = np.unique(np.column_stack([self.read("task_id"), self.read("variation")]), axis=0)
        return [label_of(EpisodeRecord(self.tasks[int(t)], int(v), 0)) for t, v in pairs]

    def with_instructions(
        self, instructions: InstructionsLike, beside: Sequence["Store"] = ()
    ) -> "Store":
        """The same snapshot and selection, with these texts wherever they have an entry.

        They may also speak of the stores `beside` it.
        """
        stores = [store.whole() for store in (self, *beside)]
        others = [label for store in stores for label in store._labels()]
        others += [label_of(record) for s in stores for record in s.metadata.removed or ()]
        tasks = [task for store in stores for task in store.tasks]
        view = copy.copy(self)
        view._supplied = Supplied.read(instructions).matched(self._labels(), others, tasks)
        return view

    @property
    def has_supplied_texts(self) -> bool:
        return self._supplied is not None and bool(self._supplied.table)

    def pooled_instructions(self) -> Instructions:
        """By task and variation, with those given to `open_store` in place of the store's own."""
        if self._supplied is None:
            own = self._columns.pooled_instructions if self.is_foreign else None
            return own or self.metadata.instructions
        tables = []
        for label in self._labels():
            variation = label.variation() or 0
            texts = self._supplied.texts(label.task, variation, label.path)
            if texts is None and not self.record(0):
                texts = tuple(
                    self.metadata.instructions.get(label.task, {}).get(str(variation), ())
                )
            if texts:
                tables.append({label.task: {str(variation): list(texts)}})
        return unite_instructions(tables)

    def is_keyframe(self, episode: StoredEpisode) -> Array:
        """For each row of an episode, and its last target. Not all are, with `observe_every`."""
        record = self.record(episode.id)
        if record is None or record.keyframes is None:
            return np.ones(len(episode.rows) + 1, bool)
        return np.append(np.isin(self.read("frame_id", episode.rows), record.keyframes), True)

    def next_keyframes(self, name: str = "action") -> Array:
        """(rows, hands, ...) the next keyframe within `action` or `action_joints`."""
        return self._columns.next_keyframes(name)[self.source_rows]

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
            given = self._supplied_texts(episode.task, episode.variation, record)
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
                path=(record and record.name) or f"{self.task_name(rows[0])}/episode{number}",
            )
            for rows in group_rows(ids, frames)
        ]

    def select(
        self,
        *,
        tasks: Names = None,
        variations: Numbers = None,
        episodes: Episodes = None,
        arrays: Names = None,
        cameras: Names = None,
        exclude: Episodes = None,
        exclude_file: FilePath = None,
    ) -> "Store":
        """Make a view of the rows that match every filter. Nothing is copied.

        Args:
            tasks: Take only these tasks.
            variations: Take only these variations.
            episodes: Take only the episodes with these paths or ids.
            arrays: Take only these arrays.
            cameras: Take only these cameras, in this order.
            exclude: Leave out the episodes with these paths or ids.
            exclude_file: Leave out the episodes that this file lists, one path a line.

        Returns:
            A `Store` with those rows, arrays and cameras.
        """
        choice = Choice(self._candidates()).tasks(tasks).variations(variations).episodes(episodes)
        view = self.take(choice.exclude(exclude, exclude_file).kept[0])
        if arrays is not None:
            view.arrays = self._among("array", several(arrays), self.arrays)
        if cameras is not None:
            view.cameras = self._among("camera", several(cameras), self.cameras)
        return view

    def _candidates(self) -> Candidates:
        def labels(kind: str) -> Labels:
            if kind == "task":
                return Labels(self._columns.ids("task_id")[self.source_rows], self.tasks)
            numbers = self.episode_ids() if kind == "episode" else self.read("variation")
            values, indices = np.unique(numbers, return_inverse=True)
            return Labels(indices, values.tolist())

        return Candidates(self.path, len(self), labels, self.episode_paths)

    def episode_paths(self) -> EpisodePaths:
        """Finds the ids of the whole store's episodes by their names."""
        return EpisodePaths({e.id: e.path for e in self.whole().episodes}, self.path)

    def whole(self) -> "Store":
        """The same snapshot with nothing selected."""
        return Store(self._columns)


def select_in_each(
    stores: Sequence[Store], tasks: Names, exclude: Episodes, exclude_file: FilePath
) -> list[Store]:
    """Of several stores, those that have anything left."""
    choice = Choice(*(store._candidates() for store in stores))
    pairs = zip(stores, choice.tasks(tasks).exclude(exclude, exclude_file).kept, strict=True)
    return [store.take(kept) for store, kept in pairs if len(kept)] or list(stores[:1])


StoreLike = Store | str | os.PathLike[str] | Url


def open_store(
    path: StoreLike,
    *,
    fill_missing: bool = False,
    task_names: Sequence[str] | None = None,
    instructions: InstructionsLike | None = None,
    own_arrays: Sequence[str] | None = None,
    cache_mb: float = 0,
    **selection: Any,
) -> Store:
    """Open a store for reading, whoever wrote it.

    Args:
        path: A store in a folder, in a zip file or at a URL, or a `Store` that is already open.
        fill_missing: Read a missing frame or pose as the array's fill value, as zarr does.
            Otherwise it is an error.
        task_names: For a store that other code wrote, the names of its tasks in the order of their
            ids.
        instructions: A JSON file of instructions by task and variation. They replace the store's
            own. In Python it may also be a dict.
        own_arrays: For a store's folder on an HTTP server, which cannot be listed, the names of
            the arrays that were added with zarr, or none.
        cache_mb: Keep up to so many megabytes of compressed frames in memory, so that they are not
            read and verified again.
        **selection: Any keyword of `Store.select`.

    Returns:
        The store, or the part of it that was selected. No frame has been read yet.
    """
    if isinstance(path, Store):
        store = path
    else:
        names = None if own_arrays is None else [n for n in several(own_arrays) if n != "none"]
        group = open_group(path, names)
        store = Store(Columns(group))
        for name, cause in group.unreadable.items():
            notice(f"{group.path}: {name} is left out, since it cannot be read here: {cause}.")
    store = store if task_names is None else store.with_task_names(task_names)
    store = store.filling() if fill_missing else store
    store = store.with_cache(cache_mb) if cache_mb else store
    store = store.select(**selection) if selection else store
    return store if instructions is None else store.with_instructions(instructions)
