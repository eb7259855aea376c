"""The fast path: threads decompress straight into the batches."""

import collections
import dataclasses
import functools
import hashlib
import weakref
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from typing_extensions import Unpack

from peract2_zarr.geometry.poses import RotationFormat
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, differences
from peract2_zarr.recipe import Recipe
from peract2_zarr.recipe.applied import apply_recipe
from peract2_zarr.recipe.pipeline import ActionSpace
from peract2_zarr.recipe.scaling import Mode
from peract2_zarr.schema import Array
from peract2_zarr.store.format.upgrade import upgraded_loader_state
from peract2_zarr.store.reading.joining import parts_of
from peract2_zarr.store.reading.opening import Selection
from peract2_zarr.store.reading.provenance import fingerprint_of
from peract2_zarr.store.reading.store import Store, StoresLike
from peract2_zarr.training.batches import MOST_THREADS, BatchMaker
from peract2_zarr.training.checkpoints import EpochPosition, Position, check_same_recipe
from peract2_zarr.training.dataloader import items_of, refuse_dataloader_arguments
from peract2_zarr.training.reading import Draws
from peract2_zarr.training.sampling import Sampled, Sampling, Shares, row_weights, shares_of
from peract2_zarr.training.statistics import with_statistics
from peract2_zarr.transforms.step import Augmentation, Batch
from peract2_zarr.workers.pool import usable_cores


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
        place = EpochPosition(int(state["epoch"]), int(state["batch"]))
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
                self.sampler.hand_out(EpochPosition(start.epoch, number), len(batches))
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


def make_loader(
    path: StoresLike,
    batch_size: int = 64,
    shuffle: bool = True,
    *,
    recipe: Recipe | None = None,
    augment: Augmentation | Sequence[Augmentation] | None = None,
    relative_actions: bool | None = None,
    rotation: RotationFormat | None = None,
    point_clouds: bool | None = None,
    action_space: ActionSpace | None = None,
    action_horizon: int | None = None,
    frame_history: int | None = None,
    normalise: Mode | None = None,
    relative_columns: Sequence[str | int] | Mapping[str | int, str | int] | None = None,
    normalise_arrays: Sequence[str] | None = None,
    transform: Callable[[Batch], Any] | None = None,
    seed: int = 0,
    drop_last: bool = False,
    balance_tasks: bool = False,
    weights: str | Sequence[float] | Array | None = None,
    store_weights: Sequence[float] | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    even_batches: bool = False,
    threads: int | None = None,
    prefetch: int = 1,
    pin_memory: bool | None = None,
    **selection: Unpack[Selection],
) -> Loader:
    """Make a loader whose threads decompress straight into the batches.

    Args:
        path: A store's path or an open `Store`, or a list of them.
        batch_size: How many rows a batch has.
        shuffle: Draw the rows in a new random order in each epoch.
        recipe: Another loader's, which then decides the arrays, the cameras, the task ids and the
            options from `relative_actions` to `normalise`. Of its random steps only `SamplePoints`
            runs, unless you pass `augment` too.
        augment: Random steps from `transforms`, or functions of yours. They run first.
        relative_actions: Give `action` as the motion from the current state: along the world's axes
            for poses, and as the change of each angle for joints.
        rotation: How the rotations in `proprioception` and `action` are written. A pose has 8
            numbers with xyzw, which is the default, or wxyz, and 10 with 6d.
        point_clouds: Add `point_cloud`, (cameras, 3, H, W) float32 in the world for each row.
        action_space: Whether `action` holds poses, joints, or what was recorded as the robot's
            command. The default is poses if the store has them.
        action_horizon: Give so many targets in `action`, from the following rows of the episode.
            `action_mask` is false where its last target is repeated.
        frame_history: Give so many frames, the oldest first, along a new axis before the cameras.
        normalise: Bring poses, joints and recorded vectors to about -1..1, by quantile, standard
            or range.
        relative_columns: For recorded actions, the columns that are given relative to the state's,
            by name or number. A dict says which of the state's each belongs to. The default for
            `relative_actions` is the joints of the robot file.
        normalise_arrays: Normalise just these arrays, which may be your own.
        transform: A function that is called on each item, after which the items are collated again.
        seed: Together with the epoch, it decides the order, the instructions and the augmentation.
        drop_last: Give only full batches.
        balance_tasks: Draw equally many rows from every task. The epoch keeps its length.
        weights: How often each row is drawn, in proportion. Give (rows,) numbers, or the name of an
            array such as `repeats`. The epoch keeps its length.
        store_weights: For a list of stores, each one's share of the rows that are drawn.
        rank: This process's number. The default is that of `torch.distributed` when an epoch
            starts.
        world_size: How many processes share the rows, with the same default. Pass 1 to get every
            row in one process.
        even_batches: Make all ranks' last batches equal in size, by repeating a row. Each batch
            gets `row_mask`, which is false for such a row.
        threads: How many threads decompress. The default is the usable cores, up to 8.
        prefetch: How many batches are prepared ahead.
        pin_memory: Put the batches into pinned memory. The default is to do so if CUDA is
            available.
        **selection: Any keyword of `open_store`, such as `tasks`, `cameras` or `cache_mb`.

    Returns:
        A `Loader`. Each batch is a dict of tensors by array name, of the shape (batch, ...). It
            also has `task` and `instruction` as lists of text.
    """
    if (threads is not None and threads < 1) or prefetch < 0:
        raise UsageError(f"threads is {threads} and prefetch {prefetch}; the least are 1 and 0.")
    if not shuffle and (weights is not None or store_weights is not None):
        raise UsageError("weights draw rows at random, so they need shuffle=True.")
    refuse_dataloader_arguments(selection)
    options = {
        "augment": augment,
        "relative_actions": relative_actions,
        "rotation": rotation,
        "point_clouds": point_clouds,
        "action_space": action_space,
        "action_horizon": action_horizon,
        "frame_history": frame_history,
        "normalise": normalise,
        "relative_columns": relative_columns,
        "normalise_arrays": normalise_arrays,
        "transform": transform,
    }
    applied = apply_recipe(path, recipe, options, selection, seed)
    store = applied.store
    sampling = Sampling(
        len(store), batch_size, shuffle, drop_last, balance_tasks, seed, even_batches=even_batches
    )
    by_row = None if weights is None else row_weights(store, weights)
    shares = shares_of(store, by_row, store_weights, balance_tasks)
    epoch = None
    if shares is not None:
        epoch = functools.partial(sampling.own_rows, shares=shares)
    applied = with_statistics(applied, epoch)
    running = Running(
        rank=rank,
        world_size=world_size,
        threads=threads or min(usable_cores(), MOST_THREADS),
        prefetch=prefetch,
        weights=by_row,
        store_weights=None if store_weights is None else [float(w) for w in store_weights],
        is_for_validation=recipe is not None and augment is None and not shuffle,
    )
    pinned = pin_memory is not False and torch.cuda.is_available()
    loader = Loader(BatchMaker(applied, pinned), sampling, shares, running)
    len(loader)  # Refuses a rank that cannot be.
    return loader
