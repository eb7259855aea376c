"""The axis of `frame_history`.

The steps see a row's frames as that many rows, which share the row's poses and its random draws.
So all its frames are augmented alike, and no step has to know of the axis.
"""

from collections.abc import Collection

from peract2_zarr.transforms.step import CLOUDS, POINTS, Batch


def with_history_axis(batch: Batch, history: int | None, filmed: Collection[str]) -> Batch:
    """From (rows * history, ...). Only what the cameras show gets the axis."""
    if history is None:
        return batch
    result = {}
    for name, values in batch.items():
        if name in filmed or name in CLOUDS or name == POINTS:
            result[name] = values.reshape(-1, history, *values.shape[1:])
        else:
            result[name] = values[history - 1 :: history]
    return result
