"""The fast path: threads decompress straight into the batches."""

import collections
import dataclasses
import functools
import hashlib
import weakref
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, differences
from peract2_zarr.recipe import Recipe
from peract2_zarr.schema import Array
from peract2_zarr.store.format.upgrade import upgraded_loader_state
from peract2_zarr.store.reading.joining import parts_of
from peract2_zarr.store.reading.provenance import fingerprint_of
from peract2_zarr.store.reading.store import Store
from peract2_zarr.training.batches import BatchMaker
from peract2_zarr.training.checkpoints import check_same_recipe
from peract2_zarr.training.collate import items_of
from peract2_zarr.training.position import Place, Position
from peract2_zarr.training.reading import Draws
from peract2_zarr.training.sampling import Sampled, Sampling, Shares
from peract2_zarr.transforms.step import Batch


@dataclass(frozen=True)
class Running:
    """The options of `make_loader` that the loader itself follows."""

    rank: int | None
    world_size: int | None
    threads: int
    prefetch: int
    weights: Array | None
    store_weights: list[float] | None
    is_for_validation: bool  # Then every epoch has the same draws.


class Loader:
    """Each iteration is the next epoch. Use `make_loader` to get one.

    Attributes:
        store: The `Store` that it reads.
    """

    batch_sampler = None  # Lightning takes whatever has a `sampler` to have this too.

    def __init__(
        self, maker: BatchMaker, sampling: Sampling, shares: Shares | None, running: Running
    ) -> None:
        self.store = maker.applied.store
        self.sampler = Position()
        self._maker = maker
        self._alone = sampling
        self._shares = shares
        self._running = running
        self._saved_ranks: int | None = None  # Of a loaded state, until it can be compared.
        self._iterators: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterators": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _iterators=weakref.WeakSet())

    @property
    def recipe(self) -> Recipe:
        """How its rows become batches, for other loaders and for `PolicyAdapter`."""
        return self._maker.applied.recipe

    @property
    def _sampling(self) -> Sampling:
        """Settled at each use: Lightning makes its loaders before the process group exists."""
        rank = self._running.rank
        world_size = self._running.world_size
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            if world_size is None:
                world_size = torch.distributed.get_world_size()
            if rank is None and world_size > 1:
                rank = torch.distributed.get_rank()
        if rank is None and world_size not in (None, 1):
            raise UsageError(f"world_size is {world_size}, so pass this process's rank too.")
        size = 1 if world_size is None else world_size
        return dataclasses.replace(self._alone, rank=rank or 0, world_size=size)

    def __len__(self) -> int:
        return len(self._sampling)

    def __iter__(self) -> Iterator[Any]:
        sampling = self._sampling
        if self._saved_ranks is not None and self.sampler.start.batch:
            _compare({"world_size": self._saved_ranks}, {"world_size": sampling.world_size})
        self._saved_ranks = None
        iterator = self._epoch(sampling)
        self._iterators.add(iterator)
        return iterator

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A loaded position within that epoch is kept."""
        self.sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The recipe and the position after the last batch that was handed out, as plain values."""
        return {
            "epoch": self.sampler.reached.epoch,
            "batch": self.sampler.reached.batch,
            "in_last_batch": self.sampler.is_in_last_batch,
            "sampling": self._shared_settings(),
            "data": self._data,
            "recipe": self.recipe.described(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from `state`, which may be any rank's."""
        state = upgraded_loader_state(state)
        now = self._shared_settings()
        is_unsettled = self._running.rank is None and self._running.world_size is None
        if is_unsettled and now["world_size"] == 1:  # The process group may yet be made.
            now["world_size"] = self._saved_ranks = state["sampling"]["world_size"]
        _compare(state["sampling"], now)
        # A state that has no recipe counts also the arrays that augmentation drops.
        if state["recipe"] is not None:
            data = self._data
        else:
            data = _describe(self.store)
        found = differences(state.get("data", data), data, ("saved", "now"))
        if found:
            raise UsageError(
                f"The loader's state was saved for other data or another selection than that of "
                f"{self.store.path}:{bullets(found)}Use the same, or start an epoch afresh with "
                "set_epoch."
            )
        check_same_recipe(state, self.recipe)
        place = Place(int(state["epoch"]), int(state["batch"]))
        self.sampler.load(place, bool(state["in_last_batch"]))

    def close(self) -> None:
        """End the threads of unfinished iterators that are still held. Dropping one does too."""
        for iterator in list(self._iterators):
            iterator.close()

    @functools.cached_property
    def _data(self) -> dict[str, Any]:
        return _describe(self.store.replaced(arrays=self._maker.applied.arrays))

    def _shared_settings(self) -> dict[str, Any]:
        """Those that are not used are left out, since a saved state may lack them."""
        settings = dict(vars(self._sampling))
        del settings["rank"]
        if not settings["even_batches"]:
            del settings["even_batches"]
        if self._running.weights is not None:
            settings["weights"] = zlib.crc32(self._running.weights.data)
        if self._running.store_weights is not None:
            settings["store_weights"] = self._running.store_weights
        return settings

    def _epoch(self, sampling: Sampling) -> Generator[Any, None, None]:
        """The epoch is settled by the first `next`, since Lightning sets it after `iter`."""
        start = self.sampler.begin(sampling.world_size)
        if start is None:
            return
        batches = sampling.batches(start.epoch, self._shares)
        threads = self._running.threads
        prefetch = self._running.prefetch
        ahead: collections.deque[tuple[list[Future[None]], Callable[[], Batch]]]
        ahead = collections.deque()
        pool = ThreadPoolExecutor(threads, "peract2-zarr-loader")
        try:
            for number in range(start.batch, len(batches)):
                for sampled in batches[number + len(ahead) : number + prefetch + 1]:
                    jobs, finish = self._maker.begin(self._draws(sampled, start.epoch), threads)
                    ahead.append(([pool.submit(job) for job in jobs], finish))
                futures, finish = ahead.popleft()
                for future in futures:
                    future.result()
                batch = self._finished(finish(), batches[number])
                self.sampler.hand_out(Place(start.epoch, number), len(batches))
                yield batch
                self.sampler.go_on()
        finally:
            pool.shutdown(cancel_futures=True)

    def _draws(self, sampled: Sampled, epoch: int) -> Draws:
        epochs = np.full_like(sampled.rows, 0 if self._running.is_for_validation else epoch)
        return Draws(sampled.rows, epochs, sampled.repeats)

    def _finished(self, batch: Batch, sampled: Sampled) -> Any:
        if self._alone.even_batches:
            batch["row_mask"] = self._maker.tensor(sampled.is_real)
        transform = self._maker.applied.pipeline.transform
        if transform is None:
            return batch
        return default_collate([transform(item) for item in items_of(batch)])


def _describe(store: Store) -> dict[str, Any]:
    parts = parts_of(store)
    fingerprint = " ".join(fingerprint_of(part) for part in parts if len(part))
    if len(parts) > 1:
        fingerprint = hashlib.blake2b(fingerprint.encode(), digest_size=8).hexdigest()
    chosen = {"arrays": sorted(store.arrays), "cameras": list(store.cameras)}
    return chosen | {"fingerprint": fingerprint}


def _compare(saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    found = differences(saved, now, ("saved", "now"))
    if found:
        raise UsageError(
            f"The loader's state was saved with other settings:{bullets(found)}Use the same, "
            "or start an epoch afresh with set_epoch."
        )
