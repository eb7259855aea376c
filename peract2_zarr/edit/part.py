"""The rows that one input gives to a new store."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from peract2_zarr.schema import Array, ArraySpec
from peract2_zarr.store.metadata import EpisodeRecord
from peract2_zarr.store.reader import Store, columns_of


@dataclass
class Part:
    store: Store  # The whole store, but for a choice of cameras.
    rows: Array  # In the order of the output.
    replaced: dict[str, Array] = field(default_factory=dict)  # New values for those rows.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.store.arrays, *self.replaced]))

    def spec(self, name: str) -> ArraySpec:
        if name in self.replaced:
            return ArraySpec(self.replaced[name].shape[1:], self.replaced[name].dtype)
        return self.store.spec(name)

    def replace(self, name: str, values: Array) -> None:
        """Values that equal the stored ones are not kept, so that their chunks can be copied."""
        if name in self.store.arrays:
            stored = self.store.read(name, self.rows)
            if stored.dtype == values.dtype and np.array_equal(stored, values):
                self.replaced.pop(name, None)
                return
        self.replaced[name] = values

    def number_episodes(self, first: int) -> list[EpisodeRecord]:
        """Give the episodes the ids from `first` on, in their old order; return their records."""
        store = self.store
        old, starts, new, counts = np.unique(
            columns_of(store).episode_ids()[self.rows], True, True, True
        )
        self.replace("episode_id", (first + new).astype(np.int32))
        rows = self.rows[starts]
        labels = zip(old.tolist(), rows, store.read("variation", rows), counts, strict=True)
        records = []
        for number, row, variation, count in labels:
            found = EpisodeRecord(store.task_name(row), int(variation), int(count))
            known = columns_of(store).record(number) or found
            records.append(
                dataclasses.replace(
                    known, task=found.task, variation=found.variation, rows=found.rows
                )
            )
        return records

    def keep_order(self) -> None:
        """Give a store without `frame_id` negative ones, which tell only the order of its rows."""
        if "frame_id" not in self.store.arrays:
            order = np.empty(len(self.store), np.int32)
            for episode in self.store.episodes:
                order[episode.rows] = np.arange(-len(episode.rows), 0)
            self.replaced["frame_id"] = order[self.rows]
