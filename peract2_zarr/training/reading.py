"""Read rows as a recipe's steps get them: with their texts, chunks of actions and past frames."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.geometry.backend import floating
from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.model.signals import COMMAND, POSE_ARRAYS, STATE
from peract2_zarr.recipe.applied import AppliedRecipe
from peract2_zarr.schema import Array
from peract2_zarr.store.reading.episodes import next_keyframes
from peract2_zarr.store.reading.store import Store
from peract2_zarr.training.windows import Windows
from peract2_zarr.transforms.step import Batch

_LABELS = ("task_id", "variation")


class Draws(NamedTuple):
    """Rows that are drawn. With the seed, the three numbers decide all that is random in each."""

    rows: Array  # Within the selection.
    epochs: Array
    repeats: Array  # Tells the draws of one row within an epoch apart.

    def part(self, run: slice) -> "Draws":
        return Draws(self.rows[run], self.epochs[run], self.repeats[run])


class RowReader:
    def __init__(self, applied: AppliedRecipe) -> None:
        self._applied = applied
        store = applied.store
        self._store = store
        self._whole = store.replaced(rows=None)
        self.specs = {name: store.spec(name) for name in applied.read}
        self.large = [name for name in self.specs if not store.backend.is_small(name)]
        self.camera_wise = store.backend.camera_wise & set(self.specs)
        self.history = applied.pipeline.frame_history or 1
        self._horizon = applied.pipeline.action_horizon
        small = [
            signal
            for signal in applied.rows.signals
            if signal.name in self.specs.keys() - self.large
        ]
        self._states = [signal for signal in small if not signal.is_target and signal.dtype is None]
        self._commands = [signal for signal in small if signal.is_target and signal.dtype is None]
        self._histories = [
            signal.name for signal in small if signal.time_axis and not signal.is_target
        ]
        self._targets = [signal.name for signal in small if signal.time_axis and signal.is_target]
        self._stored_horizon = applied.rows.length("action") if applied.rows.action == "rows" else 1
        looks_ahead = self._horizon is not None or (self._commands and self._stored_horizon > 1)
        has_windows = self.history > 1 or looks_ahead
        self._windows = Windows(self._whole) if has_windows else None
        self._widened = (applied.given or applied.pipeline).widened
        self._signs = None
        if applied.reference_quaternion is not None:
            self._signs = _signs(self._whole, np.array(applied.reference_quaternion))
        self._task_ids = None
        if applied.given is not None and applied.tasks[: len(store.tasks)] != store.tasks:
            self._task_ids = np.array([applied.tasks.index(task) for task in store.tasks])
        for name in self.specs.keys() - self.large:  # Those of few files, before any fork.
            store.read(name, [])

    def read(self, draws: Draws, outs: Mapping[str, Array]) -> Batch:
        """Each row comes once for each of its frames. The `large` arrays go into `outs`."""
        numbers = self._store.row_numbers[draws.rows]
        seen = self._past(numbers).ravel()
        batch = self.small_arrays(draws.rows, [n for n in self.specs if n not in self.large])
        batch |= self._texts(draws, batch)
        if self.history > 1:
            batch = {name: _repeated(values, self.history) for name, values in batch.items()}
        for name in self.specs:
            if name in self.large or (name in self.camera_wise and self.history > 1):
                if name in self.camera_wise:
                    rows = seen
                else:
                    rows = numbers.repeat(self.history)
                batch[name] = self._whole.read(name, rows, outs.get(name))
            if name in self._widened:
                batch[name] = floating(batch[name])
        return {name: batch[name] for name in (*self.specs, *batch)}

    def small_arrays(self, rows: Array, names: Sequence[str]) -> Batch:
        numbers = self._store.row_numbers[rows]
        batch = {name: self._whole.read(name, numbers) for name in names}
        for name in self._histories:
            if name in batch and batch[name].shape[1] < self.history:
                batch[name] = self._gathered(name, self._past(numbers))[:, :, -1]
        if self._horizon is not None:
            batch |= self._chunks(numbers, [name for name in self._targets if name in batch])
        batch |= self._own_signals(numbers, batch)
        for name in POSE_ARRAYS:
            if name in batch and self._signs is not None:
                batch[name][..., QUATERNION] *= self._signs[numbers, None, :, None]
        if "task_id" in batch and self._task_ids is not None:
            dtype = np.min_scalar_type(self._task_ids.max())
            dtype = np.promote_types(batch["task_id"].dtype, dtype)
            batch["task_id"] = self._task_ids[batch["task_id"]].astype(dtype)
        return batch

    def _own_signals(self, numbers: Array, batch: Batch) -> Batch:
        """A commanded one gets the axis of the targets, and a measured one that of any history."""
        found = {}
        for signal in self._states:
            if signal.name in batch and self._applied.pipeline.frame_history is not None:
                found[signal.name] = self._gathered(signal.name, self._past(numbers))
        commands = [signal.name for signal in self._commands if signal.name in batch]
        ahead = numbers[:, None]
        if commands and self._windows is not None:
            ahead, _ = self._windows.ahead(numbers, self._horizon or self._stored_horizon)
        for name in commands:
            found[name] = self._gathered(name, ahead)
        for signal in (*self._states, *self._commands):
            if signal.name in (STATE, COMMAND) and signal.name in batch:
                found[signal.name] = (batch | found)[signal.name].astype(np.float32)
        return found

    def generators(self, draws: Draws) -> list[np.random.Generator]:
        """One for each frame. Those of one row give the same numbers."""
        if not self._applied.pipeline.augment:
            return []
        seed = self._applied.seed % 2**64
        keys = []
        for key in self._keys(draws):
            for _ in range(self.history):
                keys.append([seed, *key])
        return [np.random.default_rng(key) for key in keys]

    def _keys(self, draws: Draws) -> list[list[int]]:
        numbers = self._store.row_numbers[draws.rows]
        return np.column_stack([draws.epochs, numbers, draws.repeats]).tolist()

    def _past(self, numbers: Array) -> Array:
        if self._windows is None:
            return numbers[:, None]
        return self._windows.past(numbers, self.history)

    def _gathered(self, name: str, numbers: Array) -> Array:
        values = self._whole.read(name, numbers.ravel())
        return values.reshape(*numbers.shape, *values.shape[1:])

    def _chunks(self, numbers: Array, names: Sequence[str]) -> Batch:
        assert self._windows is not None and self._horizon is not None
        ahead, is_real = self._windows.ahead(numbers, self._horizon)
        chunks = {"action_mask": is_real}
        for name in names:
            actions = self._whole.read(name, ahead.ravel())
            targets = next_keyframes(actions, self._store.metadata.action)
            chunks[name] = targets.reshape(*ahead.shape, *targets.shape[1:]).copy()
        return chunks

    def _texts(self, draws: Draws, batch: Batch) -> Batch:
        store = self._store
        rows = draws.rows.tolist()
        for name in _LABELS:  # Together, as the lines below would ask a server for one at a time.
            if name not in batch:
                store.read(name, draws.rows)
        texts: Batch = {}
        if "task" not in self.specs:
            texts["task"] = [store.task_name(row) for row in rows]
        if "instruction" not in self.specs or self.specs["instruction"].dtype.kind in "OUS":
            pairs = zip(rows, self._keys(draws), strict=True)
            texts["instruction"] = [
                self._one_of(store.instructions(row), key) for row, key in pairs
            ]
        return texts

    def _one_of(self, texts: Sequence[str], key: list[int]) -> str:
        if not texts:
            return ""
        if len(texts) == 1:
            return texts[0]
        epoch, row, repeat = key
        words = f"{self._applied.seed} {epoch} {row}" + (f" {repeat}" if repeat else "")
        digest = hashlib.blake2b(words.encode(), digest_size=8).digest()
        return texts[int.from_bytes(digest, "big") % len(texts)]


def _repeated(values: Array | list[str], times: int) -> Array | list[str]:
    if isinstance(values, list):
        return [value for value in values for _ in range(times)]
    return values.repeat(times, axis=0)


def _signs(whole: Store, reference_quaternion: Array) -> Array | None:
    """(rows, hands) by which each episode starts on that side, unless all do already."""
    firsts = [episode.rows[0] for episode in whole.episodes]
    quats = whole.read("proprioception", firsts)[:, -1, :, QUATERNION]
    are_opposite = (quats * reference_quaternion).sum(axis=-1) < 0
    if not are_opposite.any():
        return None
    signs = np.ones((len(whole), whole.hands), np.int8)
    for episode, is_opposite in zip(whole.episodes, are_opposite, strict=True):
        signs[episode.rows] = np.where(is_opposite, -1, 1)
    return signs
