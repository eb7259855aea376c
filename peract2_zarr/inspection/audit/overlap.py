"""How well the depth of two cameras describes one and the same scene."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.geometry.cameras import unproject
from peract2_zarr.inspection.audit.moments import Moment, project
from peract2_zarr.rows.shots import Shot
from peract2_zarr.schema import Array

_GRID = 32  # Points a side that each camera offers to the other.
_AROUND = list(itertools.product((-1, 0, 1), repeat=2))  # Down and across.
ENOUGH = 40


class Counts(NamedTuple):
    """Of one camera's points, as another sees them. One behind a surface is only hidden."""

    on_surface: int = 0
    in_empty_space: int = 0  # In front of a surface, where they would have been seen.

    @property
    def conflict(self) -> float:
        return self.in_empty_space / max(self.on_surface + self.in_empty_space, 1)


def total(counts: Sequence[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


class Overlap(NamedTuple):
    """Two cameras, at each moment."""

    moments: list[Counts]

    @property
    def counts(self) -> Counts:
        return total(self.moments)

    @property
    def agrees(self) -> bool:
        """One clear moment counts for much, since a wrist camera is at times inside an object."""
        is_clear = any(
            moment.on_surface >= ENOUGH and moment.conflict < 0.15 for moment in self.moments
        )
        return is_clear and self.counts.conflict < 2 / 3 and not self._conflicts_from_the_start

    @property
    def conflicts(self) -> bool:
        counts = self.counts
        is_large = counts.in_empty_space > ENOUGH and counts.conflict > 0.3
        return self._conflicts_from_the_start or (is_large and not self.agrees)

    @property
    def _conflicts_from_the_start(self) -> bool:
        """In the first two moments. At the first, no hand has reached an object yet."""
        first = self.moments[:2]
        return len(first) == 2 and all(
            c.in_empty_space >= ENOUGH and c.conflict > 0.25 for c in first
        )


def overlap_of(moments: Sequence[Moment], one: str, other: str) -> Overlap:
    counts = []
    for moment in moments:
        if one in moment.shots and other in moment.shots:
            a = moment.shots[one]
            b = moment.shots[other]
            counts.append(total([_seen_by(a, b), _seen_by(b, a)]))
    return Overlap(counts)


@functools.lru_cache(32)  # Trying a remedy leaves the other cameras' shots as they are.
def points_of(shot: Shot, side: int = _GRID) -> Array:
    """(n, 3) in the world, from a grid of about `side` pixels a side."""
    assert shot.depth is not None
    stride = max(max(shot.size) // side, 1)
    depth = shot.depth[::stride, ::stride].astype(np.float64)
    intrinsics = shot.intrinsics / [[stride], [stride], [1]]
    with np.errstate(invalid="ignore", over="ignore"):
        has_depth = (depth > 0) & (depth < np.inf)
        return unproject(depth, intrinsics, shot.camera_to_world)[:, has_depth].T


def _seen_by(shot: Shot, other: Shot) -> Counts:
    """A point is held against its pixel and those around it, as calibration may be a pixel off."""
    assert other.depth is not None
    seen = project(points_of(shot), other)
    chosen = np.flatnonzero(seen.are_in_frame)
    chosen = chosen[other.depth[seen.rows[chosen], seen.columns[chosen]] > 0]
    rows = seen.rows[chosen]
    columns = seen.columns[chosen]
    depths = seen.depths[chosen]
    height, width = other.size
    down, across = np.array(_AROUND).T[..., None]
    pixels = (rows + down).clip(0, height - 1), (columns + across).clip(0, width - 1)
    surfaces = other.depth[pixels].astype(np.float64)
    surfaces = np.where(surfaces > 0, surfaces, surfaces[len(_AROUND) // 2])
    allowed = 0.01 + 0.01 * depths
    gaps = depths - surfaces
    is_slope = np.ptp(surfaces, axis=0) < 0.15 * depths  # And no edge, with empty space in it.
    is_between = is_slope & (gaps.min(axis=0) < 0) & (gaps.max(axis=0) > 0)
    on_surface = is_between | (abs(gaps) < allowed).any(axis=0)
    in_empty_space = (gaps < -allowed).all(axis=0)
    return Counts(int(on_surface.sum()), int(in_empty_space.sum()))
