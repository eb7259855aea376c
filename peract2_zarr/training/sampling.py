"""Which rows a rank gets in an epoch, and in which batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.schema import Array


@dataclass(frozen=True)
class Sampling:
    rows: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    balance_tasks: bool
    seed: int
    rank: int
    world_size: int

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
        fewest, most = self.rows // self.world_size, math.ceil(self.rows / self.world_size)
        if self.drop_last:
            return fewest // self.batch_size
        return min(math.ceil(most / self.batch_size), fewest)

    def batches(
        self, epoch: int, tasks: Callable[[], Array], weights: Array | None = None
    ) -> list[Array]:
        """`tasks` reads every row's task id, which only weights and balancing need."""
        random = np.random.default_rng([self.seed, epoch])
        order = random.permutation(self.rows) if self.shuffle else np.arange(self.rows)
        if weights is not None:
            order = self._weighted(order, tasks(), weights, random)
        mine = order[self.rank :: self.world_size]
        if self.balance_tasks and weights is None:
            mine = self._balanced(order, tasks(), len(mine), random)
        mine = mine[: len(self) * self.batch_size]
        # A rank that is one row short makes its last batch from the end of the one before.
        starts = np.minimum(
            np.arange(len(self)) * self.batch_size, len(mine) - len(self) + np.arange(len(self))
        )
        return np.split(mine, starts[1:])

    def _weighted(
        self, order: Array, task_ids: Array, weights: Array, random: np.random.Generator
    ) -> Array:
        """Each row as often as its weight says, rounded up or down by chance."""
        if self.balance_tasks:
            tasks = np.unique(task_ids, return_inverse=True)[1]
            weights = weights / np.maximum(np.bincount(tasks, weights), 1e-300)[tasks]
        order = order[weights[order] > 0]
        order = order[
            np.argsort(task_ids[order], kind="stable")
        ]  # Then each task's share is exact.
        ends = np.cumsum(weights[order])
        marks = (random.random() + np.arange(self.rows)) * (ends[-1] / self.rows)
        return random.permutation(order[np.searchsorted(ends[:-1], marks, "right")])

    def _balanced(
        self, order: Array, task_ids: Array, count: int, random: np.random.Generator
    ) -> Array:
        """Equal numbers from each task, repeating a row only when its task has run out."""
        tasks, picks = random.permutation(np.unique(task_ids)), []
        for at, task in enumerate(tasks):
            rows = order[task_ids[order] == task]
            share = rows[self.rank % len(rows) :: self.world_size]
            picks.append(np.resize(share, len(range(at, count, len(tasks)))))
        return random.permutation(np.concatenate(picks))
