"""The fewest keyframes that keep a path within a tolerance of the segments between them.

This is a shortest path through the graph whose edges are the admissible segments, as in
Automatic Waypoint Extraction (Shi et al., 2023). Testing every edge against every step is
cubic, so the search is breadth first and lazy: a few probe steps reject most edges, and the
full test runs only on an edge that would reach a new step. The result is still the true minimum.
"""

import numpy as np

from peract2_zarr.geometry.backend import unit
from peract2_zarr.geometry.poses import POSITION, QUATERNION
from peract2_zarr.keyframes.quality import arc_angle, segment_distance
from peract2_zarr.schema import Array

_BATCH = 100_000  # Edges or steps that are tested at once, which bounds the memory.
_STRETCH = 500  # The most steps over which `few_keyframes` looks for the true minimum.


class _Path:
    def __init__(self, poses: Array, metres: float, degrees: float | None) -> None:
        self._positions = np.ascontiguousarray(poses[..., POSITION])
        if degrees is not None:
            self._quats = unit(poses[..., QUATERNION])
        self._metres = metres
        self._degrees = degrees

    def strays(self, step: Array, start: Array, end: Array) -> Array:
        """For each edge, whether a hand at `step` is outside the tolerance."""
        at = (step, start, end)
        bad = segment_distance(*(self._positions.take(i, 0) for i in at)) > self._metres
        if self._degrees is not None:
            bad |= arc_angle(*(self._quats.take(i, 0) for i in at)) > self._degrees
        return bad.any(axis=1) & (step > start)  # Rounding must not make a start stray.

    def is_straight(self) -> bool:
        """Whether one edge from the first step to the last is admissible, as it mostly is."""
        steps = np.arange(len(self._positions))
        return not self.strays(steps[:-1], steps[:1], steps[-1:]).any()

    def witnesses(self, start: Array, end: Array) -> Array:
        """For each edge, a step that strays from it, or -1 if it is admissible."""
        counts = end - start
        if counts.sum() > _BATCH and len(start) > 1:
            halves = zip(np.array_split(start, 2), np.array_split(end, 2), strict=True)
            return np.concatenate([self.witnesses(*half) for half in halves])
        edge = np.repeat(np.arange(len(start)), counts)
        step = np.arange(len(edge)) + np.repeat(end - np.cumsum(counts), counts)
        bad = self.strays(step, start[edge], end[edge])
        edge = edge[bad]
        step = step[bad]
        # The middle one of the strays is the likeliest to stray from similar edges too.
        edges, first, strays = np.unique(edge, return_index=True, return_counts=True)
        found = np.full(len(start), -1)
        found[edges] = step[first + strays // 2]
        return found

    def reach(self, start: int, last: int) -> int:
        """A far step to which an edge from `start` is admissible, by doubling and then halving."""

        def is_admissible(end: int) -> bool:
            return bool(self.witnesses(np.array([start]), np.array([end]))[0] < 0)

        good = start + 1
        bad = last + 1
        while bad - good > 1:
            doubled = min(start + 2 * (good - start), last)
            trial = doubled if bad > last else (good + bad) // 2
            if is_admissible(trial):
                good = trial
            else:
                bad = trial
        return good

    def connect(self, starts: Array, ends: Array, parent: Array) -> None:
        """Give each of `ends` that has an admissible edge the latest of `starts` as its parent."""
        row, column = np.nonzero(ends[:, None] > starts[::-1])
        start = starts[::-1][column]
        end = ends[row]
        for quarter in (2, 1, 3):
            keep = ~self.strays(start + (end - start) * quarter // 4, start, end)
            start = start[keep]
            end = end[keep]
        while len(end):
            _, first, group = np.unique(end, return_index=True, return_inverse=True)
            witness = self.witnesses(start[first], end[first])
            reached = first[witness < 0]
            parent[end[reached]] = start[reached]
            keep = witness[group] >= 0
            start = start[keep]
            end = end[keep]
            step = witness[group][keep]
            keep = ~self.strays(step, start, end)
            start = start[keep]
            end = end[keep]


def fewest_keyframes(poses: Array, metres: float, degrees: float | None = None) -> list[int]:
    """The steps to add between the first and the last of `poses` (steps, hands, 7)."""
    path = _Path(poses, metres, degrees)
    last = len(poses) - 1
    if path.is_straight():
        return []
    parent = np.full(last + 1, -1)
    parent[0] = 0
    frontier = np.array([0])
    while True:
        waiting = parent < 0
        path.connect(frontier, np.array([last]), parent)
        if parent[last] >= 0:
            break
        ends = np.flatnonzero(waiting[:last])
        for block in np.array_split(ends, len(ends) * len(frontier) // _BATCH + 1):
            path.connect(frontier, block, parent)
        frontier = np.flatnonzero(waiting & (parent >= 0))
    steps = [last]
    while steps[-1]:
        steps.append(int(parent[steps[-1]]))
    return steps[-2:0:-1]


def few_keyframes(poses: Array, metres: float, degrees: float | None = None) -> list[int]:
    """As `fewest_keyframes`, in a time that grows only in proportion to the steps.

    A long path is first cut into stretches at keyframes that a greedy search finds.
    """
    path = _Path(poses, metres, degrees)
    last = len(poses) - 1
    steps = []
    start = 0
    while last - start > _STRETCH:
        end = first_reach = path.reach(start, last)
        while end < last:
            further = path.reach(end, last)
            if further - start > _STRETCH:
                break
            end = further
        if end > first_reach:
            steps += [
                start + at for at in fewest_keyframes(poses[start : end + 1], metres, degrees)
            ]
        if end == last:
            return steps
        steps.append(end)
        start = end
    return steps + [start + at for at in fewest_keyframes(poses[start:], metres, degrees)]
