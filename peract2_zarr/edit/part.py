"""The rows that one input gives to a new store."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peract2_zarr.schema import Array, ArraySpec
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.reading.provenance import records_of, without_settings
from peract2_zarr.store.reading.single import SingleStore
from peract2_zarr.store.reading.store import Store


@dataclass
class Part:
    store: Store  # A view of the chosen rows, cameras and arrays, in the order of the output.
    replaced: dict[str, Array] = field(default_factory=dict)  # New values for those rows.
    changes: dict[str, Callable[[Array], Array]] = field(default_factory=dict)  # Of large arrays.
    records: dict[int, dict[str, Any]] = field(default_factory=dict)  # New values, by episode id.
    dropped: list[EpisodeRecord] = field(default_factory=list)  # Of inputs that give no part.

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
            stored = self.store.read(name)
            if stored.dtype == values.dtype and np.array_equal(stored, values):
                self.replaced.pop(name, None)
                return
        self.replaced[name] = values

    def number_episodes(self, first: int, with_settings: bool) -> list[EpisodeRecord]:
        """Give the episodes the ids from `first` on, in their old order; return their records.

        Unless the new store keeps the settings, the records take over what is needed of them.
        """
        numbers = np.unique(self.store.episode_ids(), return_inverse=True)[1]
        self.replace("episode_id", (first + numbers).astype(np.int32))
        metadata = self.store.metadata
        pairs = zip(self.store.episodes, records_of(self.store), strict=True)
        records = []
        for e, r in pairs:
            records.append(dataclasses.replace(r, **self.records.get(e.id, {})))
        if with_settings:
            return records
        return [without_settings(record, metadata) for record in records]

    def left_out(self) -> list[EpisodeRecord] | None:
        """The named episodes that this or an earlier edit has left out, if that is known."""
        metadata = self.store.metadata
        commands = {edit["command"] for edit in metadata.edits}
        if metadata.removed is None and commands & {"subset", "split"}:
            return None
        gone = []
        if self.store.has_episodes:
            whole = self.store.whole()
            is_kept = np.isin(whole.episode_ids(), self.store.episode_ids())
            gone = records_of(whole.take(np.flatnonzero(~is_kept)))
        return [*(metadata.removed or ()), *gone, *self.dropped]

    def keep_order(self) -> None:
        """Give a store without `frame_id` negative ones, which tell only the order of its rows."""
        whole = self.store.whole()
        if "frame_id" in whole.arrays:
            if "frame_id" not in self.store.arrays:
                self.replaced["frame_id"] = self.store.read("frame_id")
            return
        order = np.empty(len(whole), np.int32)
        for episode in whole.episodes:
            order[episode.rows] = np.arange(-len(episode.rows), 0)
        self.replaced["frame_id"] = order[self.store.row_numbers]


def with_metadata(store: Store, metadata: StoreMetadata) -> Store:
    """The same rows, as if the store said this about itself."""
    group = dataclasses.replace(store.files.group, metadata=metadata)
    names = dict(zip(store.metadata.cameras, metadata.cameras, strict=True))
    cameras = [names[camera] for camera in store.cameras]
    return store.replaced(backend=SingleStore(group), cameras=cameras)
