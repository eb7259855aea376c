"""One sign for an export's quaternions, since its readers subtract them by component."""

import numpy as np

from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.rows.states import make_continuous, on_the_side_of
from peract2_zarr.schema import Array

_CLEAR_MAJORITY = 0.5  # As the mean of signs, so three in four.
_TIE_BREAKER = np.array([0.71, 0.53, 0.41, 0.23])  # At right angles to no usual orientation.


def usual_first_side(firsts: Array) -> Array:
    """(hands, 4) from each episode's first state, with the sign in which most were recorded."""
    usual = np.zeros((firsts.shape[1], 4))
    for hand, quats in enumerate(firsts[..., QUATERNION].swapaxes(0, 1).astype(np.float64)):
        mean = np.linalg.eigh(quats.T @ quats)[1][:, -1]
        vote = np.sign(quats @ mean).mean()
        if abs(vote) > _CLEAR_MAJORITY:
            side = vote
        else:
            side = mean @ _TIE_BREAKER
        usual[hand] = mean if side >= 0 else -mean
    return usual


def with_continuous_signs(
    states: Array, actions: Array, ends: Array, usual: Array
) -> tuple[Array, Array]:
    """Both are (rows, hands, 8). Each episode starts on the side of `usual`, and never flips."""
    episodes = []
    for own in np.split(states, ends[:-1]):
        first = on_the_side_of(own[:1], usual)
        episodes.append(make_continuous(np.concatenate([first, own[1:]])))
    states = np.concatenate(episodes)
    return states, on_the_side_of(actions, states[..., QUATERNION])
