"""Meet torch's `DataLoader`: spare its collate a copy, and tell its keywords from ours."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.utils.data import default_collate, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from peract2_zarr.messages.errors import UsageError


class Item(dict[str, Any]):
    """One row, whose tensors are views of a batch."""


def items_of(batch: dict[str, Any]) -> list[dict[str, Any]]:
    # A worker has to copy into shared memory anyway, which the default collate does as it stacks.
    kind = dict if get_worker_info() else Item
    return [kind(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]


def _stacked(values: list[Any]) -> Any:
    """The tensor whose rows are exactly `values`, if there is one; otherwise a new one."""
    whole: Any = getattr(values[0], "_base", None)
    if whole is None or whole.shape[:1] != (len(values),):
        return default_collate(values)
    if not whole.is_contiguous():
        return default_collate(values)
    for at, value in enumerate(values):
        if not _is_row_of(whole, at, value):
            return default_collate(values)
    return whole


def _is_row_of(whole: torch.Tensor, at: int, value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or value._base is not whole:
        return False
    row = (whole.dtype, whole.shape[1:], whole.stride()[1:])
    start = whole.storage_offset() + at * whole.stride(0)
    return (value.dtype, value.shape, value.stride()) == row and value.storage_offset() == start


def _collate(items: Sequence[Item], **_options: Any) -> dict[str, Any]:
    batch = {}
    for name in items[0]:
        batch[name] = _stacked([item[name] for item in items])
    return batch


default_collate_fn_map[Item] = _collate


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


def refuse_sampling_arguments(names: Iterable[str]) -> None:
    for name in names:
        if name in ("weights", "store_weights", "balance_tasks"):
            raise UsageError(
                f"{name} decides which rows are drawn, which a dataset does not. Pass it to "
                "make_loader, or give your DataLoader a WeightedRandomSampler."
            )
