"""Let torch's default collate skip its copy when the items already lie in one batch.

Stacking 64 rows into fresh memory takes longer than decompressing them. `default_collate_fn_map`
is torch's documented hook for this, and only our own item type is registered in it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import default_collate, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map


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
