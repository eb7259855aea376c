"""A fixed camera that no other confirms has at least to face the hands.

This finds a mistake that all cameras share, or that a single camera has.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.mistakes import MISTAKES, undone
from peract2_zarr.inspection.audit.moments import Moment, of_camera, project
from peract2_zarr.inspection.audit.overlap import points_of
from peract2_zarr.messages.text import listing
from peract2_zarr.schema import Array

_BEHIND = -0.05  # Metres along the optical axis.
_TOUCHING = 0.07  # A hand is no further from the nearest point that a camera sees of it.
_APART = 0.08
_LEAST_SIDE = 32  # Pixels, below which a hand may not show.


def wrong_directions(moments: Sequence[Moment], cameras: Sequence[str]) -> Iterator[Problem]:
    """`cameras` are fixed and calibrated. Those with one cause are told together."""
    groups: defaultdict[tuple[bool, str | None], list[str]] = defaultdict(list)
    lost = [camera for camera in cameras if _has_lost_the_hands(moments, camera)]
    causes = {camera: _causes(moments, camera) for camera in lost}
    shared = [cause for cause in MISTAKES if all(cause in found for found in causes.values())]
    for camera in lost:
        is_behind = _farthest_hand(moments, camera) < _BEHIND
        has_depth = _gaps(moments, camera) is not None
        # Without depth a wrong guess often brings the hands into a frame, but hardly into all.
        own = shared or (causes[camera] if has_depth else [])
        if is_behind or (own and (has_depth or len(lost) == len(cameras))):
            groups[is_behind, _clear_cause(moments, camera, own)].append(camera)
    for (is_behind, cause), group in groups.items():
        ahead = max(_farthest_hand(moments, camera) for camera in group)
        found = f"The hands are not where {listing(group)} sees them"
        if is_behind:
            found = f"The hands are always behind {listing(group)}, by {-ahead:.2f} m or more"
        advice = "Check the extrinsics and their axes"
        if cause:
            advice = f"They are in view if {cause}"
        yield Problem(
            "camera_direction", f"{found}. {advice}.", {"metres_ahead": ahead}, group, cause
        )


def _farthest_hand(moments: Sequence[Moment], camera: str) -> float:
    return max(float(project(*seen).depths.max()) for seen in of_camera(moments, camera))


def _gaps(moments: Sequence[Moment], camera: str) -> Array | None:
    """From each hand at each moment to the camera's nearest point. None without good depth."""
    gaps = []
    for hands, shot in of_camera(moments, camera):
        if shot.depth is None or min(shot.size) < _LEAST_SIDE:
            return None
        distances = np.linalg.norm(points_of(shot, 64)[:, None] - hands, axis=-1)
        gaps.append(distances.min(axis=0, initial=np.inf))
    return np.concatenate(gaps)


def _are_in_frame(moments: Sequence[Moment], camera: str) -> Array:
    return np.concatenate([project(*seen).are_in_frame for seen in of_camera(moments, camera)])


def _has_lost_the_hands(moments: Sequence[Moment], camera: str) -> bool:
    gaps = _gaps(moments, camera)
    if gaps is not None and np.median(gaps) > _APART:
        return True
    return not _are_in_frame(moments, camera).any()


def _causes(moments: Sequence[Moment], camera: str) -> list[str]:
    """Those without which the hands are mostly in its frame, and if it has depth at a surface."""
    before = _gaps(moments, camera)
    causes = []
    for cause in MISTAKES:
        mended = undone(moments, [camera], cause)
        are_seen = _are_in_frame(mended, camera)
        gaps = _gaps(mended, camera)
        if gaps is not None and before is not None:
            are_seen &= gaps < min(_TOUCHING, np.median(before) / 3)
        if are_seen.mean() > 0.6:
            causes.append(cause)
    return causes


def _clear_cause(moments: Sequence[Moment], camera: str, causes: Sequence[str]) -> str | None:
    """Of several, only one that brings the surfaces much nearer to the hands than the rest do."""
    if not causes:
        return None
    if len(causes) == 1:
        return causes[0]
    gaps = [_gaps(undone(moments, [camera], cause), camera) for cause in causes]
    means = sorted((float(g.mean()), c) for g, c in zip(gaps, causes, strict=True) if g is not None)
    if means and 2 * means[0][0] < means[1][0]:
        return means[0][1]
    return None
