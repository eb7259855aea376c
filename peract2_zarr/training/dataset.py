"""A map-style dataset for a stock `DataLoader`."""

import operator
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info

from peract2_zarr.geometry.poses import RotationFormat
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.store.reading.joined import open_stores
from peract2_zarr.store.reading.store import StoreLike
from peract2_zarr.training.batches import BatchMaker
from peract2_zarr.training.collate import items_of
from peract2_zarr.transforms.pipeline import Pipeline
from peract2_zarr.transforms.step import Augmentation, Batch
from peract2_zarr.workers.cores import usable_cores

MOST_THREADS = 8
_ROWS_PER_THREAD = 4


class KeyframeDataset(Dataset[Any]):
    """A dataset for torch's own `DataLoader`.

    An item is a dict of tensors by array name, with the shapes of one row. It also has `task` and
    `instruction` as text.

    Args:
        path: A store's path or an open `Store`, or a list of them.
        relative_actions: Give `action` as the motion from the current pose, along the world's axes.
            `geometry.absolute_pose` undoes it.
        rotation: How the rotations in `proprioception` and `action` are written. A pose has 8
            numbers with xyzw or wxyz, and 10 with 6d.
        point_clouds: Add `point_cloud`, (cameras, 3, H, W) float32 in the world for each row.
        augment: Random steps from `transforms`, which run before the three options above.
        transform: A function that is called on each item. What it returns is the item.
        seed: Together with the epoch and the row, it decides the augmentation and the instruction.
        **selection: Any keyword of `open_store`, such as `tasks`, `cameras` or `cache_mb`.
    """

    def __init__(
        self,
        path: StoreLike | Sequence[StoreLike],
        *,
        relative_actions: bool = False,
        rotation: RotationFormat = "xyzw",
        point_clouds: bool = False,
        transform: Callable[[Batch], Any] | None = None,
        seed: int = 0,
        augment: Augmentation | Sequence[Augmentation] | None = None,
        **selection: Any,
    ) -> None:
        refuse_dataloader_arguments(selection)
        self.store = open_stores(path, **selection)
        self.transform = transform
        pipeline = Pipeline.of(
            self.store.cameras, augment, relative_actions, rotation, point_clouds
        )
        self._maker = BatchMaker(self.store, pipeline, seed)
        # In shared memory, so that persistent workers see it change.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def __len__(self) -> int:
        return len(self.store)

    def set_epoch(self, epoch: int) -> None:
        """Draw instructions and augmentation afresh. Call it before each epoch."""
        self._epoch.fill_(epoch)

    def __getitem__(self, index: int) -> Any:
        return self._transformed(dict(self._items([operator.index(index)])[0]))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """`DataLoader` asks for a whole batch through this."""
        if type(self).__getitem__ is not KeyframeDataset.__getitem__:  # A subclass's has to run.
            return [self[index] for index in indices]
        return list(map(self._transformed, self._items(indices)))

    def _transformed(self, item: Batch) -> Any:
        return item if self.transform is None else self.transform(item)

    def _items(self, indices: Sequence[int]) -> list[Any]:
        # Worker processes fill the cores themselves. No thread outlives the call, or meets a fork.
        threads = 1 if get_worker_info() else min(usable_cores(), MOST_THREADS)
        parts = max(1, min(threads, len(indices) // _ROWS_PER_THREAD))
        jobs, finish = self._maker.begin(np.asarray(indices, np.int64), parts, int(self._epoch))
        if len(jobs) > 1:
            with ThreadPoolExecutor(len(jobs)) as pool:
                list(pool.map(lambda job: job(), jobs))
        else:
            jobs[0]()
        return items_of(finish())


_THREADS = "make_loader uses threads, not worker processes: leave it out, or pass threads="
_ADVICE = {
    **dict.fromkeys(("num_workers", "persistent_workers", "worker_init_fn"), _THREADS),
    **dict.fromkeys(("multiprocessing_context", "timeout", "in_order"), _THREADS),
    **dict.fromkeys(("sampler", "batch_sampler"), "pass weights=, balance_tasks= or rank= instead"),
    "prefetch_factor": "pass prefetch= instead",
    "generator": "pass seed= instead",
    "collate_fn": "batches come collated; augment= and transform= can change them",
    "pin_memory_device": "pass pin_memory= alone",
}


def refuse_dataloader_arguments(names: Iterable[str]) -> None:
    for name in filter(_ADVICE.__contains__, names):
        raise UsageError(
            f"{name} is an argument of torch's DataLoader. Here, {_ADVICE[name]}. To use it as it "
            f"is, write DataLoader(KeyframeDataset(path), {name}=...)."
        )
