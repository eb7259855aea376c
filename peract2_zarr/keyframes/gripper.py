"""The one definition of a gripper's moves, and with them of when it is open."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.keyframes.quality import motion
from peract2_zarr.keyframes.swings import find_swings
from peract2_zarr.model.episode import Episode, Grip, Move
from peract2_zarr.schema import Array, is_open
from peract2_zarr.settings import KeyframeSettings

WIDEST_METRES = 0.15  # No gripper opens further, and none is used only so little of its range.
LEAST_METRES = 0.015
# The seconds and the metres that may lie between two stairs of one move.
_STAIRS = ((0.3, np.inf), (1.0, 0.05), (np.inf, 0.02))
_DEGREES_PER_METRE = 500
_USUAL_FPS = 30.0


class GripStates(NamedTuple):
    """Each is (n, hands)."""

    is_open: Array
    progress: Array  # It rises during a move, and stays the same otherwise.


def has_two_values(values: Array) -> bool:
    return len(values) == 0 or bool(((values == values.min()) | (values == values.max())).all())


def looks_like_a_width(values: Array) -> bool:
    """Whether (steps,) clearly move, and yet never leave the closed end. One that idles is fine."""
    top = values.max()
    if top >= WIDEST_METRES or top < LEAST_METRES or np.ptp(values) < LEAST_METRES:
        return False
    return has_two_values(values) or bool(find_swings(values / top, LEAST_METRES / top))


def grips_of(episode: Episode, limits: KeyframeSettings) -> list[Grip]:
    """By hand. They go by what was commanded, if that was recorded."""
    measured = episode.gripper_open.T
    if limits.version == 1:
        return [_flips(is_open(values, limits.gripper_threshold)) for values in measured]
    grips = [find_grip(values, limits) for values in measured]
    if episode.command is not None:
        commanded = [find_grip(values, limits) for values in episode.command.gripper_open.T]
        grips = [_until_settled(*pair) for pair in zip(commanded, grips, strict=True)]
    if limits.version == 2:
        return grips
    hands = zip(grips, episode.poses.swapaxes(0, 1), strict=True)
    return [_without_stairs(grip, poses, episode.fps or _USUAL_FPS) for grip, poses in hands]


def _without_stairs(grip: Grip, poses: Array, fps: float) -> Grip:
    """Moves in one direction are one, unless the hand goes elsewhere between them."""
    moves = grip.moves[:1]
    for move in grip.moves[1:]:
        before = moves[-1]
        seconds = (move.start - before.end) / fps
        metres, degrees = motion(poses[before.end], poses[move.start])
        is_near = [metres <= most and degrees <= _DEGREES_PER_METRE * most for _, most in _STAIRS]
        is_soon = [seconds <= most for most, _ in _STAIRS]
        if move.opens == before.opens and any(np.logical_and(is_near, is_soon)):
            moves[-1] = Move(before.start, move.end, move.opens, is_flip=False)
        else:
            moves.append(move)
    return Grip(grip.starts_open, moves)


def find_grip(values: Array, limits: KeyframeSettings, is_dense: bool = True) -> Grip:
    """From one hand's (steps,) values."""
    above = is_open(values, limits.gripper_threshold)
    is_slight = np.ptp(values) < limits.gripper_swing
    if has_two_values(values):
        tells_apart = above.any() and not above.all()
        return _flips(above if tells_apart or is_slight else values == values.max())
    if is_slight and limits.gripper_threshold < limits.gripper_swing:  # A store in other units.
        return _flips(above)
    spans = find_swings(values, limits.gripper_swing, is_dense)
    moves = [Move(a, b, bool(values[b] > values[a]), is_flip=b == a + 1) for a, b in spans]
    if not moves:
        return Grip(bool(is_open(np.median(values), limits.gripper_threshold)), [])
    return Grip(not moves[0].opens, moves)


def _flips(states: Array) -> Grip:
    steps = np.flatnonzero(states[1:] != states[:-1]).tolist()
    return Grip(bool(states[0]), [Move(at, at + 1, bool(states[at + 1]), True) for at in steps])


def _until_settled(commanded: Grip, measured: Grip) -> Grip:
    """A command that flips starts a move, which lasts until the fingers have followed."""
    moves = list(commanded.moves)
    for at, move in enumerate(moves):
        limit = moves[at + 1].start if at + 1 < len(moves) else np.inf
        if move.is_flip:
            for followed in measured.moves:
                is_its_own = followed.opens == move.opens and followed.start < limit
                if is_its_own and followed.end > move.end:
                    moves[at] = move._replace(end=int(min(followed.end, limit)))
                    break
    return Grip(commanded.starts_open, moves)


def keyframes_of(grips: Sequence[Grip]) -> list[int]:
    """Both ends of each move. A flip starts at the step that has the new value."""
    steps = set()
    for grip in grips:
        for move in grip.moves:
            steps.add(move.start + 1 if move.is_flip else move.start)
            steps.add(move.end)
    return sorted(steps)


def states_at(grips: Sequence[Grip], steps: Array) -> GripStates:
    """A gripper is open once it has opened, and stays so until it has finished closing."""
    opened = []
    progress = []
    for grip in grips:
        switches = []
        for move in grip.moves:
            switches.append(move.start + 1 if move.is_flip else move.end)
        states = np.array([grip.starts_open, *(move.opens for move in grip.moves)])
        states[1:-1] |= ~states[2:].copy()  # It goes on closing.
        opened.append(states[np.searchsorted(switches, steps, "right")])
        ends = [0]
        done = [0]
        for number, move in enumerate(grip.moves):
            ends += [move.start, move.end]
            done += [number, number + 1]
        progress.append(np.interp(steps, ends, done))
    shape = len(grips), len(steps)
    return GripStates(np.array(opened, bool).reshape(shape).T, np.reshape(progress, shape).T)


def differ(now: Array, later: Array, limits: KeyframeSettings) -> Array:
    """Whether a gripper has moved between two values, where nothing else is known of it."""
    before = is_open(now, limits.gripper_threshold)
    after = is_open(later, limits.gripper_threshold)
    return (before != after) | (np.abs(later - now) >= limits.gripper_swing)


class GripFollower:
    """The same definition for values that come one at a time, as a policy's do.

    Those do not show whether a hand has finished closing, so `closed_below` says where it has.
    """

    def __init__(self, values: Array, limits: KeyframeSettings, closed_below: Array) -> None:
        self.is_open = is_open(values, limits.gripper_threshold)
        self._closed_below = closed_below
        self._extreme = np.array(values, float)
        self._swing = limits.gripper_swing

    def follow(self, values: Array) -> Array:
        """(hands,) whether each gripper is open once it has reached `values`."""
        onward = np.where(self.is_open, values - self._extreme, self._extreme - values)
        turns = (onward <= -self._swing) & ~(self.is_open & (values > self._closed_below))
        self._extreme = np.where(turns | (onward > 0), values, self._extreme)
        self.is_open = self.is_open ^ turns
        return self.is_open
