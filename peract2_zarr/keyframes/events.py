"""Steps at which something happens, whatever other keyframes there are."""

import numpy as np

from peract2_zarr.keyframes.quality import motion
from peract2_zarr.keyframes.rests import resting
from peract2_zarr.model.episode import Episode

# No arm keeps this up from step to step at a camera's rate.
_HOP_METRES = 0.06
_HOP_DEGREES = 30.0


def holds_only_keyposes(episode: Episode) -> bool:
    """Whether the steps in between were never recorded, so that most steps are a leap."""
    metres, degrees = motion(episode.poses[:-1], episode.poses[1:])
    hops = np.maximum(metres / _HOP_METRES, degrees / _HOP_DEGREES).max(axis=1)
    return episode.arrivals is None and bool((hops > 1).mean() >= 0.5)


def published(episode: Episode, rest_speed: float) -> list[tuple[int, str]]:
    """The steps, with a reason, that 3D FlowMatch Actor's rule finds between first and last."""
    last = len(episode) - 1
    changed = np.zeros(last + 1, bool)
    changed[1:] = (episode.gripper_open[1:] != episode.gripper_open[:-1]).any(axis=1)
    # A rest does not count within one step of a gripper change, nor in the last two steps.
    quiet = resting(episode, rest_speed) & ~changed
    quiet[1:] &= ~changed[:-1]
    quiet[:-1] &= ~changed[1:]
    rests: list[int] = []
    for step in np.flatnonzero(quiet[: max(last - 1, 0)]).tolist():
        if not rests or step >= rests[-1] + 5:
            rests.append(step)
    found = [(step, "gripper") for step in np.flatnonzero(changed).tolist()]
    found += [(step, "rest") for step in rests]
    return [(step, reason) for step, reason in found if step not in (0, last - 1)]
