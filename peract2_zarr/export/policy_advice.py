"""Which policies suit an export's rows."""

import numpy as np

from peract2_zarr.export.table import ExportTable

UNSAMPLED_ROWS = 7  # At each episode's end, by DP3 and Diffusion Policy with their defaults.


def unsampled(rows: ExportTable, at_each_end: int) -> int:
    return int(np.minimum(np.diff(rows.ends, prepend=0), at_each_end).sum())


def describe_policies(rows: ExportTable) -> str:
    lost = f"{unsampled(rows, UNSAMPLED_ROWS):,} of these {len(rows.store):,} rows"
    diffusion = (
        f"With its default horizon, Diffusion Policy never starts a sample in an episode's last "
        f"{UNSAMPLED_ROWS} rows, which are {lost}."
    )
    if rows.are_steps:
        return (
            f"The rows are steps, which suits ACT, pi0, SmolVLA and Diffusion Policy. {diffusion}"
        )
    return (
        "The rows are keyframes, which suits a policy that predicts one target or a few. For ACT, "
        f"pi0 or SmolVLA with their usual chunks, convert with `preset='dense'`. {diffusion}"
    )
