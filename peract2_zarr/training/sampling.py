"""Which rows a rank gets in an epoch, and in which batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.geometry.backend import to_numpy
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.schema import Array
from peract2_zarr.store.reading.joining import store_numbers
from peract2_zarr.store.reading.store import Store


class Shares(NamedTuple):
    """How often each row is drawn, if not simply once in an epoch. Each is (rows,)."""

    groups: Array  # Each task of each store is one, and gets exactly its share.
    weights: Array | None  # None where the groups are only balanced.


class Sampled(NamedTuple):
    """One batch. Each is (rows,)."""

    rows: Array
    repeats: Array  # Tells the draws of one row within the epoch apart, over all ranks.
    is_real: Array  # False for a row that only makes the ranks' batches equal.


@dataclass(frozen=True)
class Sampling:
    rows: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    balance_tasks: bool
    seed: int
    rank: int = 0
    world_size: int = 1
    even_batches: bool = False

    def __post_init__(self) -> None:
        if self.batch_size < 1 or self.seed < 0 or not 0 <= self.rank < self.world_size:
            raise UsageError(
                f"batch_size is {self.batch_size}, seed {self.seed} and rank {self.rank} of "
                f"{self.world_size}. They have to be >= 1, >= 0 and from 0 to world_size - 1."
            )
        if not len(self):
            raise UsageError(
                f"{self.rows} rows over {self.world_size} ranks give no batch. Use fewer ranks, "
                "or with drop_last a smaller batch_size."
            )
        if self.balance_tasks and not self.shuffle:
            raise UsageError("balance_tasks draws rows at random, so it needs shuffle=True.")

    def __len__(self) -> int:
        """The same on every rank, or a collective operation would wait for ever."""
        fewest = self.rows // self.world_size
        if self.drop_last:
            return fewest // self.batch_size
        batches = math.ceil(self._most / self.batch_size)
        if self.even_batches:
            return batches
        return min(batches, fewest)

    @property
    def _most(self) -> int:
        """The rows of a rank that gets one of the remainder."""
        return math.ceil(self.rows / self.world_size)

    def own_rows(self, epoch: int, shares: Shares | None) -> Array:
        random = np.random.default_rng([self.seed, epoch])
        if self.shuffle:
            order = random.permutation(self.rows)
        else:
            order = np.arange(self.rows)
        if shares is not None and shares.weights is not None:
            order = self._weighted(order, shares.groups, shares.weights, random)
        own = order[self.rank :: self.world_size]
        if shares is not None and shares.weights is None:
            return self._balanced(order, shares.groups, len(own), random)
        return own

    def batches(self, epoch: int, shares: Shares | None = None) -> list[Sampled]:
        rows = self.own_rows(epoch, shares)
        real = len(rows)
        if self.even_batches:
            rows = np.resize(rows, self._most)  # A rank without any gets row 0.
        rows = rows[: len(self) * self.batch_size]
        repeats = np.zeros_like(rows)
        if shares is not None:
            repeats = _earlier_draws(rows) * self.world_size + self.rank
        # A rank that is one row short makes its last batch from the end of the one before.
        numbers = np.arange(len(self))
        starts = np.minimum(numbers * self.batch_size, len(rows) - len(self) + numbers)
        runs = np.split(np.arange(len(rows)), starts[1:])
        return [Sampled(rows[run], repeats[run], run < real) for run in runs]

    def _weighted(
        self, order: Array, groups: Array, weights: Array, random: np.random.Generator
    ) -> Array:
        """Each row as often as its weight says, rounded up or down by chance."""
        order = order[weights[order] > 0]
        order = order[np.argsort(groups[order], kind="stable")]
        ends = np.cumsum(weights[order])
        marks = (random.random() + np.arange(self.rows)) * (ends[-1] / self.rows)
        return random.permutation(order[np.searchsorted(ends[:-1], marks, "right")])

    def _balanced(
        self, order: Array, groups: Array, count: int, random: np.random.Generator
    ) -> Array:
        """Equal numbers from each task, repeating a row only when its task has run out."""
        tasks = random.permutation(np.unique(groups))
        picks = []
        for at, task in enumerate(tasks):
            rows = order[groups[order] == task]
            share = rows[self.rank % len(rows) :: self.world_size]
            picks.append(np.resize(share, len(range(at, count, len(tasks)))))
        return random.permutation(np.concatenate(picks))


def _earlier_draws(rows: Array) -> Array:
    """For each entry, how many before it are the same row."""
    order = np.argsort(rows, kind="stable")
    earlier = np.empty_like(rows)
    earlier[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return earlier


def row_weights(store: Store, weights: Any) -> Array:
    if isinstance(weights, str):
        values = store.read(weights)
    else:
        values = to_numpy(weights)
    if values.shape != (len(store),) or values.dtype.kind not in "fiub":
        raise UsageError(
            f"weights is {values.dtype} {values.shape}, but has to be a number for each of the "
            f"{len(store):,} selected rows."
        )
    return _checked("weights", values)


def _checked(name: str, values: Array) -> Array:
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise UsageError(f"{name} have to be finite, 0 or more, and not all 0.")
    return np.ascontiguousarray(values, np.float64)


def shares_of(
    store: Store, weights: Array | None, store_weights: Sequence[float] | None, balance: bool
) -> Shares | None:
    """Each store gets its share. Within that each task does, and within that each row."""
    if weights is None and store_weights is None and not balance:
        return None
    groups = store.read("task_id").astype(np.int64)
    if weights is None and store_weights is None:
        return Shares(groups, None)
    if store_weights is not None:
        groups += store_numbers(store) * len(store.tasks)
    if weights is None:
        weights = np.ones(len(store))
    if balance:
        weights = _summing_to_one(weights, groups)
    if store_weights is not None:
        weights = _by_store(store, weights, store_weights)
    return Shares(groups, weights)


def _summing_to_one(weights: Array, groups: Array) -> Array:
    numbers = np.unique(groups, return_inverse=True)[1]
    return weights / np.maximum(np.bincount(numbers, weights), 1e-300)[numbers]


def _by_store(store: Store, weights: Array, store_weights: Sequence[float]) -> Array:
    paths = store.backend.paths
    given = to_numpy(store_weights)
    if given.shape != (len(paths),) or given.dtype.kind not in "fiu":
        raise UsageError(
            f"store_weights is {store_weights}, but has to be one number for each of the "
            f"{len(paths)} stores."
        )
    numbers = store_numbers(store)
    has_rows = np.bincount(numbers, weights, len(paths)) > 0
    for path, share, has_any in zip(paths, _checked("store_weights", given), has_rows, strict=True):
        if share and not has_any:
            raise UsageError(f"No row of {path} can be drawn. Give it 0 in store_weights.")
    return _summing_to_one(weights, numbers) * given[numbers]
