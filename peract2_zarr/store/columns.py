"""What all views of one opened store share: its arrays, the small ones held in memory."""

import numpy as np

from peract2_zarr.errors import DataError, EpisodesUnknownError
from peract2_zarr.schema import FIELDS, POSE_ARRAYS, REQUIRED_ARRAYS, Array, is_small
from peract2_zarr.store.episodes import recover_episode_ids
from peract2_zarr.store.group import Group
from peract2_zarr.store.metadata import EpisodeRecord
from peract2_zarr.text import listing


class Columns:
    def __init__(self, group: Group, strict: bool = False) -> None:
        if lacking := [name for name in REQUIRED_ARRAYS if name not in group.arrays]:
            raise DataError(
                f"{group.path} is not a PerAct2 store: it lacks {listing(lacking)}. "
                "Copy or convert it again."
            )
        self.group, self.strict = group, strict
        self.rows = group.arrays["action"].meta.rows
        for name, array in group.arrays.items():
            rank = 3 if name in POSE_ARRAYS else 0
            if name in REQUIRED_ARRAYS and len(array.spec.shape) != rank:
                raise DataError(
                    f"{group.path}: {name} is {array.spec}, which is not the documented shape. "
                    "Run `peract2-zarr validate` on it."
                )
            if name in FIELDS and array.meta.rows != self.rows:
                raise DataError(
                    f"{group.path}: {name} has {array.meta.rows:,} rows, but action has "
                    f"{self.rows:,}. The store was left unfinished; convert or copy it again."
                )
        self.arrays = {n: a for n, a in group.arrays.items() if a.meta.rows == self.rows}
        self._loaded: dict[str, Array] = {}
        self._recovered: Array | str | None = None

    def is_small(self, name: str) -> bool:
        return is_small(name, self.arrays[name].spec)

    def __getitem__(self, name: str) -> Array:
        """A whole small array, read on first use."""
        if name not in self._loaded:
            self._loaded[name] = self.arrays[name].read_all(self.strict)
        return self._loaded[name]

    def next_keyframes(self, name: str = "action") -> Array:
        """(rows, hands, ...) the next keyframe within each row's action."""
        return self[name][:, -1 if self.group.metadata.action == "path" else 0]

    def record(self, episode_id: int) -> EpisodeRecord | None:
        """An episode's provenance. Recovered ids have none: the records go by the stored ones."""
        records = self.group.metadata.episodes if "episode_id" in self.arrays else []
        return records[episode_id] if 0 <= episode_id < len(records) else None

    def episode_ids(self) -> Array:
        """(rows,) as stored, or recovered. Raises `DataError` if neither is possible."""
        if "episode_id" in self.arrays:
            return self["episode_id"]
        if self._recovered is None:
            labels = np.stack([self["task_id"], self["variation"]], axis=1)
            history, target = self["proprioception"], self.next_keyframes()
            try:
                self._recovered = recover_episode_ids(history, target, labels)
            except ValueError as error:
                self._recovered = str(error)
        if isinstance(self._recovered, str):
            raise EpisodesUnknownError(
                f"{self.group.path} has no episode ids, and they cannot be recovered: "
                f"{self._recovered}. Use the store in its original order, or work by rows."
            )
        return self._recovered
