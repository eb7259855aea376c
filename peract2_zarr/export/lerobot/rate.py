"""The rate that an export declares. LeRobot knows only evenly spaced rows at a whole rate."""

from typing import NamedTuple

import numpy as np

from peract2_zarr.export.table import ExportTable
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.model.row_spec import SAME_RATE
from peract2_zarr.schema import Array

NOMINAL_FPS = 1


class Rate(NamedTuple):
    fps: int
    recorded: Array | None = None  # (episodes,) the rows a second, unless `fps` only counts rows.

    def describe(self) -> str:
        if self.recorded is None:
            return f"`fps` ({self.fps}) and `timestamp` are nominal: they only count the rows."
        ends = dict.fromkeys(f"{rate:.4g}" for rate in (min(self.recorded), max(self.recorded)))
        true = " to ".join(ends)
        if true == str(self.fps):
            return f"The rows were recorded at {true} a second."
        return f"The rows were recorded at {true} a second, and the export declares {self.fps}."


def choose_rate(rows: ExportTable, given: int | None) -> Rate:
    """Keyframes have no rate. Steps get their own, or `given`, and never a made-up one."""
    try:
        rates = _recorded_rates(rows)
    except ValueError as error:
        if given is None and rows.are_steps:
            raise UsageError(
                f"{rows.store.path} has no one rate to declare: {error}. Pass the rate at which "
                "a policy is to run as `fps=`."
            ) from None
        return Rate(int(given or NOMINAL_FPS))
    nearest = round(float(np.average(rates, weights=np.diff(rows.ends, prepend=0))))
    is_true = rows.are_steps or np.allclose(rates, nearest)
    if is_true and given in (None, nearest):
        return Rate(nearest, rates)
    return Rate(int(given or NOMINAL_FPS))


def _recorded_rates(rows: ExportTable) -> Array:
    """Each episode's rows a second. Raises `ValueError`, with the reason, unless they are one."""
    store = rows.store
    if not rows.knows_steps:
        raise ValueError("it does not know its rows' steps")
    steps = store.read("frame_id")
    gaps = np.unique(np.delete(np.diff(steps), rows.ends[:-1] - 1)).tolist() or [1]
    records = [store.record(episode.id) for episode in rows.episodes]
    recorded = [None if record is None else record.fps for record in records]
    if None in recorded:
        raise ValueError("its recordings do not say how many steps a second they have")
    rates = np.empty(len(recorded))
    for at, fps in enumerate(recorded):
        own = np.unique(np.diff(steps[rows.rows(at)])).tolist() or gaps[:1]
        if len(own) > 1 or own[0] < 1 or fps is None:
            raise ValueError(f"its rows are {own[0]} to {own[-1]} steps apart")
        rates[at] = fps / own[0]
    if rates.max() > SAME_RATE * rates.min():
        raise ValueError(f"its episodes have {rates.min():.3g} to {rates.max():.3g} rows a second")
    if rates.min() <= 0.5:
        raise ValueError(f"its rows are {1 / rates.min():.3g} seconds apart")
    return rates
