"""Several stores read as one, without merging them on disk."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from peract2_zarr.config.recorded import binding
from peract2_zarr.config.tasks import extend_tasks
from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, differences, listing
from peract2_zarr.schema import ID_ARRAYS, Array, ArraySpec
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata, unite_instructions
from peract2_zarr.store.reading.episodes import next_keyframes
from peract2_zarr.store.reading.forms import (
    ACTION_ARRAYS,
    describe_spacings,
    form_of,
    have_one_spacing,
    spacings_of,
)
from peract2_zarr.store.reading.provenance import records_of, still_removed, without_settings
from peract2_zarr.store.reading.store import Store
from peract2_zarr.store.reading.table import ReadOptions, Table


class JoinedTable:
    """Serves as a `Table`: each store's rows in turn, with tasks and cameras matched by name."""

    path: Place
    rows: int
    hands: int
    names: tuple[str, ...]
    camera_wise: set[str]
    metadata: StoreMetadata

    def __init__(self, parts: Sequence[Store]) -> None:
        """Each part has all the rows of one store."""
        first = parts[0]
        self.parts: list[Store] = [_in_order_of(first, part) for part in parts]
        self.starts = np.cumsum([0, *map(len, parts)])
        self.path = first.path
        self.paths = [part.path for part in parts]
        self.rows = int(self.starts[-1])
        self.hands = first.hands
        names = first._table.names
        tasks: list[str] = []
        for part in parts:
            names = tuple(filter(part._holds, names))
            tasks = extend_tasks(tasks, part.tasks)
        self.names = names
        self.camera_wise = first._table.camera_wise
        self.tasks = tuple(tasks)
        self._specs: dict[str, ArraySpec] = {}
        self._loaded: dict[str, Array] = {}
        self.metadata = self._joined_metadata()

    def reopened(self, options: ReadOptions) -> "JoinedTable":
        shared = dataclasses.replace(options, cache_mb=options.cache_mb / len(self.parts))
        return JoinedTable([part._with(table=part._table.reopened(shared)) for part in self.parts])

    @property
    def files(self) -> NoReturn:
        raise UsageError(
            f"This needs one store, and got {listing(self.paths)}. Take them one at a time, or "
            "join them with `peract2-zarr merge`."
        )

    def check_alike(self, names: Sequence[Sequence[str]]) -> None:
        """Raise unless these arrays of each part go together."""
        first = self.parts[0]
        for part, own in zip(self.parts[1:], names[1:], strict=True):
            places = f"in {first.path}", f"in {part.path}"
            found = differences(form_of(first, names[0]), form_of(part, own), places)
            if found:
                raise UsageError(
                    f"The stores cannot be loaded together:{bullets(found)}Choose what they share "
                    "with arrays= and cameras=, or convert them alike."
                )
        if set(ACTION_ARRAYS) & set(names[0]):
            self._check_spacings()

    def _check_spacings(self) -> None:
        spacings = [(part.path, spacings_of(part.metadata)) for part in self.parts]
        known = [(path, own) for path, own in spacings if own]
        pairs = itertools.combinations([own for _, own in known], 2)
        if all(have_one_spacing(*pair) for pair in pairs):
            return
        lines = [f"{path}: {describe_spacings(own)}" for path, own in known]
        raise UsageError(
            f"The stores cannot be loaded together, since their actions mean different things:"
            f"{bullets(lines)}Convert them with one preset, and for dense stores with a "
            "`keyframes.stride` that gives one rate."
        )

    def spec(self, name: str) -> ArraySpec:
        """An array that was not selected is compared when it is first needed."""
        if name in ID_ARRAYS:
            return ArraySpec((), np.dtype(np.int64))
        if name not in self._specs:
            self.check_alike([[name]] * len(self.parts))
            self._specs[name] = self.parts[0].spec(name)
        return self._specs[name]

    def is_small(self, name: str) -> bool:
        return all(part._table.is_small(name) for part in self.parts)

    def part_numbers(self, rows: Array) -> Array:
        return np.searchsorted(self.starts, rows, "right") - 1

    def _place(self, row: int) -> tuple[Store, int]:
        number = int(self.part_numbers(np.array(row)))
        return self.parts[number], int(row - self.starts[number])

    def locate(self, row: int) -> tuple[Table, int]:
        part, own = self._place(row)
        return part._files, own

    def read_into(self, name: str, rows: Array, cameras: Sequence[str], out: Array) -> None:
        if name == "episode_id":
            out[...] = self.episode_ids()[rows]
            return
        numbers = self.part_numbers(rows)
        for number, part in enumerate(self.parts):
            places = np.flatnonzero(numbers == number)
            own = rows[places] - self.starts[number]
            if self.is_small(name):
                values = part._with(cameras=cameras).read(name, own)
                out[places] = self._task_ids(part)[values] if name == "task_id" else values
                continue
            for at, place in enumerate(places.tolist()):
                part._table.read_into(name, own[at : at + 1], cameras, out[place : place + 1])

    def _task_ids(self, part: Store) -> Array:
        """By the part's own id."""
        return np.array([self.tasks.index(task) for task in part.tasks], int)

    def _all_rows(self, name: str) -> Array:
        if name not in self._loaded:
            self._loaded[name] = Store(self).read(name)
        return self._loaded[name]

    def ids(self, name: str) -> Array:
        for part in self.parts:
            part._table.ids(name)  # Refuses those that cannot be ids.
        return self._all_rows(name)

    def id_of(self, name: str, row: int) -> int:
        return int(self.ids(name)[row])

    def task_of(self, row: int) -> str:
        part, own = self._place(row)
        return part.task_name(own)

    def instructions(self, row: int, looks_beside: bool = True) -> tuple[str, ...]:
        part, own = self._place(row)
        if part._supplied is None:
            return part._table.instructions(own, looks_beside)
        return part.instructions(own)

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
        for part in self.parts:
            own = part.episode_ids().astype(np.int64)
            if not part.record(0):
                own = np.unique(own, return_inverse=True)[1]
            ids.append(first + own)
            first += len(_records(part))
        return np.concatenate(ids)

    def _joined_metadata(self) -> StoreMetadata:
        """As a merge of the parts would have it."""
        known = [part.metadata for part in self.parts]
        records = []
        if all(part.record(0) or part.has_episodes for part in self.parts):
            for part in self.parts:
                records += [without_settings(record, part.metadata) for record in _records(part)]
        inputs = []
        removed: list[EpisodeRecord] = []
        skipped = []
        left_out: list[str] = []
        for own in known:
            inputs += [{"settings": settings} for settings in own.known_settings()]
            removed += own.removed or ()
            skipped += own.skipped
            left_out += own.left_out or ()
        are_alike = all(binding(own.settings) == binding(known[0].settings) for own in known)
        joined = dataclasses.replace(
            known[0],
            tasks=list(self.tasks),
            cameras=list(self.parts[0].cameras),
            settings=known[0].settings if are_alike else None,
            instructions=unite_instructions(own.instructions for own in known),
            episodes=records,
            removed=still_removed(removed, records),
            skipped=skipped,
            left_out=left_out,
            edits=[{"command": "merge", "inputs": inputs}],
        )
        return joined.with_names()


def _in_order_of(first: Store, part: Store) -> Store:
    has_the_same = set(part.cameras) == set(first.cameras)
    if has_the_same:
        return part._with(cameras=first.cameras)
    return part


def _records(part: Store) -> list[EpisodeRecord]:
    if part.record(0):
        return part.metadata.episodes
    return records_of(part)


def join(stores: Sequence[Store]) -> Store:
    """The selected rows of each store in turn. Any of them may be joined itself."""
    stores = list(itertools.chain.from_iterable(map(parts_of, stores)))
    table = JoinedTable([store._with(rows=None) for store in stores])
    table.check_alike([store.arrays for store in stores])
    rows = [s._source_rows + start for s, start in zip(stores, table.starts, strict=False)]
    arrays = []
    for name in stores[0].arrays:
        if all(name in store for store in stores):
            arrays.append(name)
    return Store(table, np.concatenate(rows), arrays)


def describe_row(store: Store, row: int) -> str:
    """Such as `row 7 of train.zarr (lift/episode2)`, with its number in its own store."""
    table, number = store._table.locate(int(store._source_rows[row]))
    record = table.record_at(number)
    if record and record.name:
        episode = record.name
    else:
        episode = table.task_of(number)
    return f"row {number} of {table.path} ({episode})"


def store_numbers(store: Store) -> Array:
    """(rows,) from which of the joined stores each row comes."""
    if isinstance(store._table, JoinedTable):
        return store._table.part_numbers(store._source_rows)
    return np.zeros(len(store), int)


def parts_of(store: Store) -> list[Store]:
    """For each of the joined stores, what is selected of it."""
    table = store._table
    if not isinstance(table, JoinedTable):
        return [store]
    numbers = store_numbers(store)
    parts = []
    for number, part in enumerate(table.parts):
        rows = store._source_rows[numbers == number] - table.starts[number]
        own_ids = [name for name in part.arrays if name not in table.names]
        if set(store.cameras) <= set(part.cameras):
            cameras = store.cameras
        else:
            cameras = part.cameras
        arrays = [*store.arrays, *own_ids]
        supplied = store._supplied or part._supplied
        parts.append(part._with(rows=rows, arrays=arrays, cameras=cameras, supplied=supplied))
    return parts
