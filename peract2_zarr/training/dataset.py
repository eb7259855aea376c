"""A map-style dataset for a stock `DataLoader`."""

import operator
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info
from typing_extensions import Unpack

from peract2_zarr.geometry.poses import RotationFormat
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.recipe import Recipe
from peract2_zarr.recipe.applied import apply_recipe
from peract2_zarr.recipe.pipeline import ActionSpace
from peract2_zarr.recipe.scaling import Mode
from peract2_zarr.schema import Array
from peract2_zarr.store.reading.opening import Selection
from peract2_zarr.store.reading.store import StoresLike
from peract2_zarr.training.batches import MOST_THREADS, BatchMaker
from peract2_zarr.training.checkpoints import check_same_recipe
from peract2_zarr.training.dataloader import (
    items_of,
    refuse_dataloader_arguments,
    refuse_sampling_arguments,
)
from peract2_zarr.training.reading import Draws
from peract2_zarr.training.statistics import with_statistics
from peract2_zarr.transforms.step import Augmentation, Batch
from peract2_zarr.workers.pool import usable_cores

_ROWS_PER_THREAD = 4
_NO_EPOCH = -1


class KeyframeDataset(Dataset[Any]):
    """A dataset for torch's own `DataLoader`.

    An item is a dict of tensors by array name, with the shapes of one row. It also has `task` and
    `instruction` as text. Each draw of a row has its own augmentation and instruction.

    The keywords are those of `make_loader`, less the ones that decide which rows are drawn.

    Attributes:
        store: The `Store` that it reads.
    """

    def __init__(
        self,
        path: StoresLike,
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
        **selection: Unpack[Selection],
    ) -> None:
        refuse_dataloader_arguments(selection)
        refuse_sampling_arguments(selection)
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
        applied = with_statistics(apply_recipe(path, recipe, options, selection, seed))
        self.store = applied.store
        self.transform = applied.pipeline.transform
        self._maker = BatchMaker(applied)
        self._is_for_validation = recipe is not None and augment is None
        # In shared memory, so that workers see them change, and their counts outlive them.
        self._epoch = torch.tensor(_NO_EPOCH).share_memory_()
        self._times_drawn = torch.zeros(len(self.store), dtype=torch.int32).share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._epoch.share_memory_()
        self._times_drawn.share_memory_()

    def __len__(self) -> int:
        return len(self.store)

    @property
    def recipe(self) -> Recipe:
        """How its rows become items, for other loaders and for `PolicyAdapter`."""
        return self._maker.applied.recipe

    def set_epoch(self, epoch: int) -> None:
        """Make the draws depend on the seed, this epoch and the row alone, so that they repeat."""
        if epoch < 0:
            raise UsageError(f"`epoch` is {epoch}, but has to be 0 or more.")
        self._epoch.fill_(epoch)
        self._times_drawn.zero_()

    def state_dict(self) -> dict[str, Any]:
        """The recipe and how often each row has been drawn, for a checkpoint."""
        return {
            "recipe": self.recipe.described(),
            "epoch": int(self._epoch),
            "times_drawn": self._times_drawn.tolist(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state`. It is refused if the model would get other inputs than before."""
        check_same_recipe(state, self.recipe)
        if len(state["times_drawn"]) != len(self):
            raise UsageError(
                f"The state was saved for {len(state['times_drawn']):,} rows, but "
                f"{self.store.path} has {len(self):,} here. Use the same data and selection."
            )
        self._epoch.fill_(state["epoch"])
        self._times_drawn.copy_(torch.tensor(state["times_drawn"]))

    def __getitem__(self, index: int) -> Any:
        # Once an epoch is set, a look at an item is no draw, so it shows the same each time.
        is_look = int(self._epoch) != _NO_EPOCH and get_worker_info() is None
        (item,) = self._items([operator.index(index)], is_look)
        return self._transformed(dict(item))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """`DataLoader` asks for a whole batch through this."""
        if type(self).__getitem__ is not KeyframeDataset.__getitem__:  # A subclass's has to run.
            return [self[index] for index in indices]
        return list(map(self._transformed, self._items(indices, is_look=False)))

    def _transformed(self, item: Batch) -> Any:
        if self.transform is None:
            return item
        return self.transform(item)

    def _items(self, indices: Sequence[int], is_look: bool) -> list[Any]:
        rows = np.asarray(indices, np.int64)
        self.store.resolve(rows)  # Refuses a row that is not there.
        # Worker processes fill the cores themselves. No thread outlives the call, or meets a fork.
        threads = 1
        if not get_worker_info():
            threads = min(usable_cores(), MOST_THREADS)
        parts = max(1, min(threads, len(rows) // _ROWS_PER_THREAD))
        jobs, finish = self._maker.begin(self._draws(rows, is_look), parts)
        if len(jobs) > 1:
            with ThreadPoolExecutor(len(jobs)) as pool:
                list(pool.map(lambda job: job(), jobs))
        else:
            jobs[0]()
        return items_of(finish())

    def _draws(self, rows: Array, is_look: bool) -> Draws:
        zeros = np.zeros_like(rows)
        if self._is_for_validation:
            return Draws(rows, zeros, zeros)
        epoch = int(self._epoch)
        if is_look:
            return Draws(rows, zeros + epoch, zeros)
        if epoch != _NO_EPOCH:  # Another pass over all rows gives that epoch again.
            passes = self._times_drawn.numpy().sum() // len(self)
            return Draws(rows, zeros + epoch, (self._count(rows) - passes) % 2**32)
        # Another rank, or a run that was started again, counts from 0 too, but has other batches.
        company = zlib.crc32(rows.tobytes()) if len(rows) > 1 else 0
        return Draws(rows, self._count(rows), zeros + company)

    def _count(self, rows: Array) -> Array:
        """How often each has been drawn before."""
        times = self._times_drawn.numpy()
        earlier = np.empty_like(rows)
        for at, row in enumerate(rows.tolist()):
            earlier[at] = times[row]
            times[row] += 1
        return earlier
