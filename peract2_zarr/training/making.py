"""Make a `Loader` from its options."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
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
from peract2_zarr.training.keywords import refuse_dataloader_arguments
from peract2_zarr.training.loader import Loader, Running
from peract2_zarr.training.sampling import Sampling, row_weights, shares_of
from peract2_zarr.training.statistics import with_statistics
from peract2_zarr.transforms.step import Augmentation, Batch
from peract2_zarr.workers.pool import usable_cores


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
