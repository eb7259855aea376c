"""Several stores read as one, without merging them on disk."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, listing
from peract2_zarr.model.fields import ID_ARRAYS
from peract2_zarr.model.row_spec import RowSpec, row_differences
from peract2_zarr.schema import Array, ArraySpec, Flaw
from peract2_zarr.selection.instructions import SuppliedInstructions
from peract2_zarr.selection.tasks import extend_tasks
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.reading.backend import array_spec, instructions_of, read_rows, row_spec_of
from peract2_zarr.store.reading.episodes import next_keyframes
from peract2_zarr.store.reading.single import ReadOptions, SingleStore


class Member(NamedTuple):
    files: SingleStore
    cameras: tuple[str, ...]
    supplied: SuppliedInstructions | None


def check_alike(paths: Sequence[Place], specs: Sequence[RowSpec]) -> None:
    for path, spec in zip(paths[1:], specs[1:], strict=True):
        found = row_differences(specs[0], spec, (f"in {paths[0]}", f"in {path}"))
        if found:
            raise UsageError(
                f"The stores cannot be loaded together:{bullets(found)}Choose what they share "
                "with arrays= and cameras=, or convert them alike: with one preset, and dense "
                "stores with a `keyframes.stride` that gives one rate."
            )


class JoinedStores:
    """Implements `Backend`: each store's rows in turn, with tasks and cameras matched by name."""

    def __init__(self, members: Sequence[Member], metadata: StoreMetadata) -> None:
        self.members = list(members)
        parts = [member.files for member in members]
        self.starts = np.cumsum([0, *(part.rows for part in parts)])
        self.path: Place = parts[0].path
        self.paths: list[Place] = [part.path for part in parts]
        self.rows = int(self.starts[-1])
        self.hands = parts[0].hands
        self.names = tuple(n for n in parts[0].names if all(n in part.names for part in parts))
        self.camera_wise = parts[0].camera_wise
        tasks: list[str] = []
        for part in parts:
            tasks = extend_tasks(tasks, part.tasks)
        self.tasks = tuple(tasks)
        self.metadata = dataclasses.replace(metadata, tasks=tasks)
        self._specs: dict[str, ArraySpec] = {}
        self._loaded: dict[str, Array] = {}

    def reopened(self, options: ReadOptions) -> "JoinedStores":
        shared = dataclasses.replace(options, cache_mb=options.cache_mb / len(self.members))
        members = [member._replace(files=member.files.reopened(shared)) for member in self.members]
        return JoinedStores(members, self.metadata)

    @property
    def files(self) -> NoReturn:
        raise UsageError(
            f"This needs one store, and got {listing(self.paths)}. Take them one at a time, or "
            "join them with `peract2-zarr merge`."
        )

    @property
    def flaws(self) -> dict[Flaw, list[int]]:
        found: dict[Flaw, list[int]] = {}
        for member, start in zip(self.members, self.starts, strict=False):
            for flaw, ids in member.files.flaws.items():
                first = int(self.episode_ids()[start : start + member.files.rows].min())
                found.setdefault(flaw, []).extend(first + numbers for numbers in ids)
        return found

    def spec(self, name: str) -> ArraySpec:
        """An array that was not selected is compared when it is first needed."""
        if name in ID_ARRAYS:
            return ArraySpec((), np.dtype(np.int64))
        if name not in self._specs:
            check_alike(self.paths, [row_spec_of(m.files, [name], m.cameras) for m in self.members])
            self._specs[name] = array_spec(self.members[0].files, name, self.members[0].cameras)
        return self._specs[name]

    def is_small(self, name: str) -> bool:
        return all(member.files.is_small(name) for member in self.members)

    def member_numbers(self, rows: Array) -> Array:
        return np.searchsorted(self.starts, rows, "right") - 1

    def _place(self, row: int) -> tuple[Member, int]:
        number = int(self.member_numbers(np.array(row)))
        return self.members[number], int(row - self.starts[number])

    def locate(self, row: int) -> tuple[SingleStore, int]:
        member, own = self._place(row)
        return member.files, own

    def read_into(self, name: str, rows: Array, cameras: Sequence[str], out: Array) -> None:
        if name == "episode_id":
            out[...] = self.episode_ids()[rows]
            return
        numbers = self.member_numbers(rows)
        for number, (part, *_) in enumerate(self.members):
            places = np.flatnonzero(numbers == number)
            own = rows[places] - self.starts[number]
            if self.is_small(name):
                values = read_rows(part, name, own, cameras)
                out[places] = self._task_ids(part)[values] if name == "task_id" else values
                continue
            for at, place in enumerate(places.tolist()):
                part.read_into(name, own[at : at + 1], cameras, out[place : place + 1])

    def _task_ids(self, part: SingleStore) -> Array:
        """By the part's own id."""
        return np.array([self.tasks.index(task) for task in part.tasks], int)

    def _all_rows(self, name: str) -> Array:
        if name not in self._loaded:
            self._loaded[name] = read_rows(self, name, np.arange(self.rows), self.metadata.cameras)
        return self._loaded[name]

    def ids(self, name: str) -> Array:
        for member in self.members:
            member.files.ids(name)  # Refuses those that cannot be ids.
        return self._all_rows(name)

    def id_of(self, name: str, row: int) -> int:
        return int(self.ids(name)[row])

    def task_of(self, row: int) -> str:
        part, own = self.locate(row)
        return part.task_of(own)

    def instructions(self, row: int, looks_beside: bool = True) -> tuple[str, ...]:
        member, own = self._place(row)
        if member.supplied is None:
            return member.files.instructions(own, looks_beside)
        return instructions_of(member.files, member.supplied, own)

    def next_keyframes(self, name: str = "action") -> Array:
        return next_keyframes(self._all_rows(name), self.metadata.action)

    def record(self, episode_id: int) -> EpisodeRecord | None:
        records = self.metadata.episodes
        if 0 <= episode_id < len(records):
            return records[episode_id]
        return None

    def record_at(self, row: int) -> EpisodeRecord | None:
        if self.record(0):
            return self.record(int(self.episode_ids()[row]))
        return None

    def episode_ids(self) -> Array:
        return self._episode_ids

    @functools.cached_property
    def _episode_ids(self) -> Array:
        """Each part's follow those of the part before."""
        ids = []
        first = 0
        for part, *_ in self.members:
            own = part.episode_ids().astype(np.int64)
            count = len(part.metadata.episodes)
            if not part.record(0):
                distinct, own = np.unique(own, return_inverse=True)
                count = len(distinct)
            ids.append(first + own)
            first += count
        return np.concatenate(ids)
