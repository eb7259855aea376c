"""Find where a continuous gripper really moves, wherever its values lie and however it trembles.

The signal is cut into legs at each extreme from which it swings back far enough. Within a leg, the
moves are its steep parts, so that a move starts and ends where the fingers do and not at the peak
of some tremor. Nothing here needs the recording's rate.
"""

import itertools

import numpy as np

from peract2_zarr.schema import Array

Span = tuple[int, int]

_FIT = 0.03  # How closely straight pieces follow a leg, as a share of the gripper's range.
_SLOW = 0.2  # A piece with less than this share of a move's speed is no part of it.
_HELD_STEPS = 4  # A slow sensor repeats its reading for so many steps.
_SHORTEST_TO_FILTER = 12


def find_swings(values: Array, swing: float, is_dense: bool = True) -> list[Span]:
    """The first and the last step of each move in (steps,).

    Unless `is_dense`, the values are those of keyframes, in which a single one counts.
    """
    tremor = 0.0
    if is_dense and len(values) >= _SHORTEST_TO_FILTER:
        tremor = _tremor(values)
        values = without_spikes(values)
    swing = max(swing, 7 * tremor)
    fit = max(_FIT, 3 * tremor)
    spans = []
    for first, last in itertools.pairwise(_extremes(values, swing)):
        direction = np.sign(values[last] - values[first])
        reached = np.maximum.accumulate(direction * values[first : last + 1])
        moves = _moves(reached, _corners(reached, fit), swing, fit)
        spans += [(first + start, first + end) for start, end in moves]
    return spans


def _tremor(values: Array) -> float:
    """The standard deviation of white noise, from how much most steps bend the signal."""
    return float(np.median(np.abs(np.diff(values, 2)))) / (0.6745 * 6**0.5)


def without_spikes(values: Array) -> Array:
    """A median of three, which leaves ramps and steps as they are."""
    padded = np.concatenate([values[:1], values, values[-1:]])
    return np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)


def _extremes(values: Array, swing: float) -> list[int]:
    """Highs and lows in turn, each at least `swing` from the next."""
    levels = values.tolist()
    found: list[int] = []
    low = high = direction = 0
    for step, level in enumerate(levels):
        if level < levels[low]:
            low = step
        if level > levels[high]:
            high = step
        if direction <= 0 and level - levels[low] >= swing:
            found.append(low)
            high = step
            direction = 1
        elif direction >= 0 and levels[high] - level >= swing:
            found.append(high)
            low = step
            direction = -1
    if direction:
        found.append(high if direction > 0 else low)
    return found


def _corners(values: Array, fit: float) -> list[int]:
    """The ends of straight pieces that stay within `fit`, as Douglas and Peucker find them."""
    corners = {0, len(values) - 1}
    waiting = [(0, len(values) - 1)]
    while waiting:
        a, b = waiting.pop()
        errors = np.abs(values[a : b + 1] - np.linspace(values[a], values[b], b - a + 1))
        if errors.max() > fit:
            corner = a + int(errors.argmax())
            corners.add(corner)
            waiting += [(a, corner), (corner, b)]
    return sorted(corners)


def _middle_speed(reached: Array, corners: list[int]) -> float:
    """Over the middle half of the way from the first corner to the last."""
    way = reached[corners[0] : corners[-1] + 1]
    half = (way[-1] - way[0]) / 2
    first, last = np.searchsorted(way, [way[0] + half / 2, way[-1] - half / 2])
    return float(half / max(last - first, 1))


def _steep_runs(reached: Array, corners: list[int]) -> list[Span]:
    durations = np.diff(corners)
    slopes = np.diff(reached[corners]) / durations
    # One jolt must not make the rest of its move look slow.
    is_steep = slopes >= _SLOW * min(slopes.max(), 1.5 * _middle_speed(reached, corners))
    is_held = durations <= _HELD_STEPS
    is_steep[1:-1] |= is_held[1:-1] & is_steep[:-2] & is_steep[2:]
    edges = np.flatnonzero(np.diff(is_steep, prepend=False, append=False))
    return [(corners[first], corners[stop]) for first, stop in edges.reshape(-1, 2)]


def _moves(reached: Array, corners: list[int], swing: float, fit: float) -> list[Span]:
    """The largest steep run, and any others where a whole swing is left. `reached` never falls."""
    if len(corners) < 2 or reached[corners[-1]] - reached[corners[0]] < swing:
        return []
    start, end = max(_steep_runs(reached, corners), key=lambda run: np.ptp(reached[list(run)]))
    if reached[end] - reached[start] < swing:  # It goes in small stages, which make one move.
        margin = min(fit, swing / 3)
        start = max(at for at in corners if reached[at] <= reached[corners[0]] + margin)
        end = min(at for at in corners if reached[at] >= reached[corners[-1]] - margin)
        return [(start, end)]
    before = _moves(reached, [at for at in corners if at <= start], swing, fit)
    after = _moves(reached, [at for at in corners if at >= end], swing, fit)
    return [*before, (start, end), *after]
