"""The fast path: threads decompress straight into the batches."""

import collections
import dataclasses
import functools
import weakref
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from peract2_zarr.geometry.backend import to_numpy
from peract2_zarr.geometry.poses import RotationFormat
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, differences
from peract2_zarr.schema import Array
from peract2_zarr.store.reading.joined import Stores, open_stores
from peract2_zarr.store.reading.store import StoreLike
from peract2_zarr.training.batches import BatchMaker
from peract2_zarr.training.collate import items_of
from peract2_zarr.training.dataset import MOST_THREADS, refuse_dataloader_arguments
from peract2_zarr.training.sampling import Sampling
from peract2_zarr.transforms.pipeline import Pipeline
from peract2_zarr.transforms.step import Augmentation, Batch
from peract2_zarr.workers.cores import usable_cores


class Loader:
    """Each iteration is the next epoch. Use `make_loader` to get one."""

    def __init__(
        self,
        maker: BatchMaker,
        sampling: Sampling,
        share: tuple[int | None, int | None],
        weights: Array | None,
        threads: int,
        prefetch: int,
        transform: Callable[[Batch], Any] | None,
    ) -> None:
        self.store = maker.store
        self._maker, self._alone, self._transform = maker, sampling, transform
        self._share, self._weights = share, weights
        self._saved_ranks: int | None = None  # Of a loaded state, until it can be compared.
        self._threads, self._prefetch = threads, prefetch
        self._next = (0, 0)  # The epoch and batch at which the next iteration starts.
        self._position = (0, 0)  # Those of the first batch that has not been handed out.
        self._running: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()

    @property
    def _sampling(self) -> Sampling:
        """Settled at each use: Lightning makes its loaders before the process group exists."""
        rank, world_size = self._share
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            world_size = torch.distributed.get_world_size() if world_size is None else world_size
            rank = torch.distributed.get_rank() if rank is None and world_size > 1 else rank
        if rank is None and world_size not in (None, 1):
            raise UsageError(f"world_size is {world_size}, so pass this process's rank too.")
        size = 1 if world_size is None else world_size
        return dataclasses.replace(self._alone, rank=rank or 0, world_size=size)

    def __len__(self) -> int:
        return len(self._sampling)

    def __iter__(self) -> Iterator[Any]:
        sampling, saved = self._sampling, self._saved_ranks
        if saved is not None and self._next[1]:
            self._compare({"world_size": saved}, {"world_size": sampling.world_size})
        self._saved_ranks = None
        epoch, first = self._position = self._next
        self._next = (epoch + 1, 0)
        iterator = self._epoch(sampling, epoch, first)
        self._running.add(iterator)
        return iterator

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A loaded position within that epoch is kept."""
        if epoch < 0:
            raise UsageError(f"`epoch` is {epoch}, but has to be 0 or more.")
        if epoch != self._next[0]:
            self._position = self._next = (epoch, 0)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was handed out, for a checkpoint."""
        epoch, batch = self._position
        return {
            "epoch": epoch,
            "batch": batch,
            "sampling": self._shared_settings(),
            "data": self._data,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from `state`, which may be any rank's."""
        now = self._shared_settings()
        if self._share == (None, None) and now["world_size"] == 1:  # The group may yet be made.
            now["world_size"] = self._saved_ranks = state["sampling"]["world_size"]
        self._compare(state["sampling"], now)
        # A state from the first release does not say which data it was saved for.
        if found := differences(state.get("data", self._data), self._data, ("saved", "now")):
            raise UsageError(
                f"The loader's state was saved for other data or another selection than that of "
                f"{self.store.path}:{bullets(found)}Use the same, or start an epoch afresh with "
                "set_epoch."
            )
        self._position = self._next = (int(state["epoch"]), int(state["batch"]))

    @staticmethod
    def _compare(saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        if found := differences(saved, now, ("saved", "now")):
            raise UsageError(
                f"The loader's state was saved with other settings:{bullets(found)}Use the same, "
                "or start an epoch afresh with set_epoch."
            )

    def close(self) -> None:
        """End the threads of unfinished iterators that are still held. Dropping one does too."""
        for iterator in list(self._running):
            iterator.close()

    @functools.cached_property
    def _data(self) -> dict[str, Any]:
        store = self.store
        chosen = {"arrays": sorted(store.arrays), "cameras": list(store.cameras)}
        return chosen | {"fingerprint": store.fingerprint()}

    def _shared_settings(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self._sampling).items() if name != "rank"}
        return settings | (
            {} if self._weights is None else {"weights": zlib.crc32(self._weights.data)}
        )

    def _epoch(self, sampling: Sampling, epoch: int, first: int) -> Generator[Any, None, None]:
        batches = sampling.batches(epoch, lambda: self.store.read("task_id"), self._weights)
        ahead: collections.deque[tuple[list[Future[None]], Callable[[], Batch]]]
        ahead = collections.deque()
        pool = ThreadPoolExecutor(self._threads, "peract2-zarr-loader")
        try:
            for number in range(first, len(batches)):
                for rows in batches[number + len(ahead) : number + self._prefetch + 1]:
                    jobs, finish = self._maker.begin(rows, self._threads, epoch)
                    ahead.append(([pool.submit(job) for job in jobs], finish))
                futures, finish = ahead.popleft()
                for future in futures:
                    future.result()
                batch = finish()
                if self._transform is not None:
                    batch = default_collate(list(map(self._transform, items_of(batch))))
                last = number + 1 == len(batches)
                self._position = (epoch + 1, 0) if last else (epoch, number + 1)
                yield batch
        finally:
            pool.shutdown(cancel_futures=True)


def make_loader(
    path: StoreLike | Sequence[StoreLike],
    batch_size: int = 64,
    shuffle: bool = True,
    *,
    seed: int = 0,
    drop_last: bool = False,
    balance_tasks: bool = False,
    rank: int | None = None,
    world_size: int | None = None,
    threads: int | None = None,
    prefetch: int = 1,
    pin_memory: bool | None = None,
    relative_actions: bool = False,
    rotation: RotationFormat = "xyzw",
    point_clouds: bool = False,
    transform: Callable[[Batch], Any] | None = None,
    augment: Augmentation | Sequence[Augmentation] | None = None,
    weights: str | Sequence[float] | Array | None = None,
    **selection: Any,
) -> Loader:
    """Make a loader whose threads decompress straight into the batches.

    Args:
        path: A store's path or an open `Store`, or a list of them.
        batch_size: How many rows a batch has.
        shuffle: Draw the rows in a new random order in each epoch.
        seed: Together with the epoch, it decides the order, the instructions and the augmentation.
        drop_last: Give only full batches.
        balance_tasks: Draw equally many rows from every task. The epoch keeps its length.
        weights: How often each row is drawn, in proportion. Give (rows,) numbers, or the name of an
            array such as `repeats`. The epoch keeps its length.
        rank: This process's number. The default is that of `torch.distributed` when an epoch
            starts.
        world_size: How many processes share the rows, with the same default. Pass 1 to get every
            row in one process.
        threads: How many threads decompress. The default is the usable cores, up to 8.
        prefetch: How many batches are prepared ahead.
        pin_memory: Put the batches into pinned memory. The default is to do so if CUDA is
            available.
        relative_actions: Give `action` as the motion from the current pose, along the world's axes.
            `geometry.absolute_pose` undoes it.
        rotation: How the rotations in `proprioception` and `action` are written. A pose has 8
            numbers with xyzw or wxyz, and 10 with 6d.
        point_clouds: Add `point_cloud`, (cameras, 3, H, W) float32 in the world for each row.
        augment: Random steps from `transforms`, which run before the three options above.
        transform: A function that is called on each item, after which the items are collated again.
        **selection: Any keyword of `open_store`, such as `tasks`, `cameras` or `cache_mb`.

    Returns:
        A `Loader`. Each batch is a dict of tensors by array name, of the shape (batch, ...). It
            also has `task` and `instruction` as lists of text.
    """
    if (threads is not None and threads < 1) or prefetch < 0:
        raise UsageError(f"threads is {threads} and prefetch {prefetch}; the least are 1 and 0.")
    if weights is not None and not shuffle:
        raise UsageError("weights draw rows at random, so they need shuffle=True.")
    refuse_dataloader_arguments(selection)
    store = open_stores(path, **selection)
    sampling = Sampling(len(store), batch_size, shuffle, drop_last, balance_tasks, seed, 0, 1)
    pipeline = Pipeline.of(store.cameras, augment, relative_actions, rotation, point_clouds)
    pinned = pin_memory is not False and torch.cuda.is_available()
    loader = Loader(
        BatchMaker(store, pipeline, seed, pinned),
        sampling,
        (rank, world_size),
        None if weights is None else _row_weights(store, weights),
        threads or min(usable_cores(), MOST_THREADS),
        prefetch,
        transform,
    )
    len(loader)  # Refuses a rank that cannot be.
    return loader


def _row_weights(store: Stores, weights: Any) -> Array:
    values = store.read(weights) if isinstance(weights, str) else to_numpy(weights)
    if values.shape != (len(store),) or values.dtype.kind not in "fiub":
        raise UsageError(
            f"weights is {values.dtype} {values.shape}, but has to be a number for each of the "
            f"{len(store):,} selected rows."
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise UsageError("weights have to be finite, 0 or more, and not all 0.")
    return np.ascontiguousarray(values, np.float64)
