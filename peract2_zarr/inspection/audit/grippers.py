"""The gripper's label against the fingers' positions, whatever their unit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.schema import Array, hand_names
from peract2_zarr.tracks.track import Track

_NARROW, _WIDE = 0.2, 0.97  # Shares of the fingers' range. A thick object keeps them at 0.9.
_MOST_WRONG = 0.15  # Of the steps, since fingers take a moment to follow.


class Grip(NamedTuple):
    widths: Array  # (n, hands)
    is_open: Array


def measure_grip(track: Track) -> Grip | None:
    if track.fingers is None or not np.isfinite(track.fingers).all():
        return None
    widths = np.abs(track.fingers).mean(axis=2).astype(np.float32)
    return Grip(widths, track.is_open[: len(widths)])


def judge_grips(grips: Sequence[Grip | None]) -> Iterator[tuple[int, str]]:
    """The fingers' range is taken from all episodes, since in one a hand may never close."""
    known = [grip.widths for grip in grips if grip is not None]
    low = float(min((widths.min() for widths in known), default=0))
    high = float(np.median([widths.max() for widths in known])) if known else 0
    if high - low <= high / 4:
        return
    for at, grip in enumerate(grips):
        if grip is not None and (faults := list(_judge(grip, low, high))):
            yield at, " ".join(faults)


def _judge(grip: Grip, low: float, high: float) -> Iterator[str]:
    shares = (grip.widths - low) / (high - low)

    def wrong(hand: int, is_open: Array) -> float:
        own = shares[:, hand]
        contradicted = float(np.where(is_open, own < _NARROW, own > _WIDE).mean())
        both = is_open.any() and not is_open.all()
        reversed_ = both and np.median(own[~is_open]) > np.median(own[is_open]) + 0.1
        return max(contradicted, float(reversed_))

    for hand, name in enumerate(hand_names(shares.shape[1])):
        labels = grip.is_open[:, hand]
        if wrong(hand, labels) <= _MOST_WRONG:
            continue
        cause = "The labels are stuck, or out of step with the recording."
        if wrong(hand, ~labels) <= _MOST_WRONG:
            cause = "The labels are inverted, unless these fingers count how far they are closed."
        elif wrong(hand, grip.is_open[:, hand - 1]) <= _MOST_WRONG:
            cause = "The other hand's labels fit, so the two are swapped."
        medians = [
            f"{np.median(grip.widths[labels == label, hand]):.3g} while labelled {word}"
            for label, word in ((True, "open"), (False, "closed"))
            if (labels == label).any()
        ]
        yield (
            f"The {name} fingers are at {' and '.join(medians)}, of a range from {low:.3g} to "
            f"{high:.3g}. {cause}"
        ).replace("The arm fingers", "The fingers")
