"""The gripper's label against the fingers' positions, whatever their unit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import RLBENCH_FPS, Array, hand_names

_NARROW, _WIDE = 0.2, 0.97  # Shares of the fingers' range. A thick object keeps them at 0.9.
_MOST_WRONG = 0.15  # Of the moments at which the fingers have had time to follow.
_SECONDS_TO_FOLLOW = 0.5
_ADVICE = {
    "the labels are inverted": "The labels are inverted, unless these fingers count how far they "
    "are closed.",
    "the hands' labels are swapped": "The other hand's labels fit, so the two are swapped.",
    None: "The labels are stuck, or out of step with the recording.",
}


class Fingers(NamedTuple):
    """Each is (n, hands)."""

    widths: Array
    is_open: Array
    is_settled: Array  # False while the fingers may still be on their way.


def measure_fingers(rows: EpisodeRows) -> Fingers | None:
    if (
        rows.episode.finger_positions is None
        or not np.isfinite(rows.episode.finger_positions).all()
    ):
        return None
    widths = np.abs(rows.episode.finger_positions).mean(axis=2).astype(np.float32)
    count = len(widths)
    is_open = rows.is_open[:count]
    is_changing = np.zeros_like(is_open)
    is_changing[1:] = (is_open[1:] != is_open[:-1]) | (
        np.diff(rows.grip_progress[:count], axis=0) > 0
    )
    is_settled = ~is_changing
    if rows.steps is not None:
        steps = rows.steps[:count, None]
        last_change = np.maximum.accumulate(np.where(is_changing, steps, -np.inf), axis=0)
        is_settled = steps - last_change >= _SECONDS_TO_FOLLOW * (rows.episode.fps or RLBENCH_FPS)
    return Fingers(widths, is_open, is_settled)


def judge_fingers(episodes: Sequence[Fingers | None]) -> Iterator[tuple[int, Problem]]:
    """The fingers' range is taken from all episodes, since in one a hand may never close."""
    known = [fingers.widths for fingers in episodes if fingers is not None]
    if not known:
        return
    low = float(min(widths.min() for widths in known))
    high = float(np.median([widths.max() for widths in known]))
    if high - low <= high / 4:
        return
    for at, fingers in enumerate(episodes):
        if fingers is not None:
            for problem in _judge(fingers, low, high):
                yield at, problem


def _share_wrong(shares: Array, is_open: Array) -> float:
    """Of one hand's moments. All are, if its fingers are wider while closed than while open."""
    if not len(shares):
        return 0
    has_both = is_open.any() and not is_open.all()
    if has_both and np.median(shares[~is_open]) > np.median(shares[is_open]) + 0.1:
        return 1
    return float(np.where(is_open, shares < _NARROW, shares > _WIDE).mean())


def _judge(fingers: Fingers, low: float, high: float) -> Iterator[Problem]:
    names = hand_names(fingers.widths.shape[1])
    for hand, name in enumerate(names):
        settled = fingers.is_settled[:, hand]
        widths = fingers.widths[settled, hand]
        labels = fingers.is_open[settled, hand]
        shares = (widths - low) / (high - low)
        wrong = _share_wrong(shares, labels)
        if wrong <= _MOST_WRONG:
            continue
        cause = None
        if _share_wrong(shares, ~labels) <= _MOST_WRONG:
            cause = "the labels are inverted"
        elif _share_wrong(shares, fingers.is_open[settled, hand - 1]) <= _MOST_WRONG:
            cause = "the hands' labels are swapped"
        values = {f"{name}_share_wrong": wrong, "narrowest": low, "widest": high}
        medians = []
        for label, word in ((True, "open"), (False, "closed")):
            if (labels == label).any():
                values[f"{name}_while_{word}"] = median = float(np.median(widths[labels == label]))
                medians.append(f"{median:.3g} while labelled {word}")
        whose = "The" if len(names) == 1 else f"The {name}"
        found = f"{whose} fingers are at {' and '.join(medians)}"
        message = f"{found}, of a range from {low:.3g} to {high:.3g}. {_ADVICE[cause]}"
        yield Problem("gripper_labels", message, values, cause=cause)
