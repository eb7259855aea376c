"""Checks that need frames: the intrinsics fit them, and the cameras see one and the same scene."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from peract2_zarr.geometry import points_to_pixels
from peract2_zarr.geometry.cameras import unproject
from peract2_zarr.messages.text import listing
from peract2_zarr.rows.intrinsics import describe_misfit, intrinsics_fit
from peract2_zarr.tracks.track import Shot, Track

_GRID = 32  # Points a side that each camera offers to the others.
_ENOUGH, _CONVINCING = 40, 150

Moment = dict[str, Shot]


def _with_depth(shot: Shot, change: Callable[[np.ndarray], np.ndarray]) -> Shot:
    assert shot.depth is not None
    return dataclasses.replace(shot, depth=change(shot.depth.astype(np.float64)))


def _turned(signs: list[int]) -> Callable[[Shot], Shot]:
    return lambda shot: dataclasses.replace(shot, camera_to_world=shot.camera_to_world * signs)


_MISTAKES: dict[str, Callable[[Shot], Shot]] = {
    "the extrinsics are inverted: world to camera, not camera to world": lambda shot: (
        dataclasses.replace(shot, camera_to_world=np.linalg.inv(shot.camera_to_world))
    ),
    "the focal lengths have the wrong sign for the camera's axes": _turned([-1, -1, 1, 1]),
    "the extrinsics are for a camera that looks along -z": _turned([1, -1, -1, 1]),
    "the depth is in millimetres": lambda shot: _with_depth(
        shot, lambda depth: depth / 1000 if np.median(depth) > 20 else depth
    ),
    "the depth is upside down": lambda shot: _with_depth(shot, lambda depth: depth[::-1]),
}


def check_frames(track: Track) -> tuple[list[tuple[str, str]], set[str]]:
    """The kind and message of each fault in three of the rows, and the checks that were made."""
    seen = track.pairs[0]
    rows = [track.shots(at) for at in seen[np.unique(np.linspace(0, len(seen) - 1, 3).astype(int))]]
    rows = [[shot for shot in row if shot.is_calibrated] for row in rows]
    filmed = {s.camera: s for row in rows for s in row if s.rgb is not None or s.depth is not None}
    misfits = [shot for shot in filmed.values() if not intrinsics_fit(shot.intrinsics, shot.size)]
    misfits = [] if track.cropped else misfits
    faults = []
    if misfits:
        found = "; ".join(f"{s.camera}'s {describe_misfit(s.intrinsics, s.size)}" for s in misfits)
        cause = "Convert with `calibrated_size=` if they were resized, or else `cropped=True`."
        faults.append(("intrinsics", f"{found}. {cause}"))
    sound = filmed.keys() - {shot.camera for shot in misfits}
    moments = [{s.camera: s for s in row if s.camera in sound and _is_usable(s)} for row in rows]
    moments = [moment for moment in moments if len(moment) > 1]
    if found := " ".join(_disagreements(moments)):
        faults.append(("cameras_disagree", found))
    return faults, {name for name, done in (("intrinsics", filmed), ("depth", moments)) if done}


def _is_usable(shot: Shot) -> bool:
    matrices = shot.camera_to_world, shot.intrinsics
    invertible = all(np.isfinite(matrix).all() and np.linalg.det(matrix) for matrix in matrices)
    return invertible and shot.depth is not None and min(shot.size) >= 16


def _seen_by(shot: Shot, other: Shot) -> np.ndarray:
    """Of one camera's points, how many lie on the other's surfaces, and how many in front of them.

    A point behind a surface is only hidden. One in front would have been seen.
    """
    assert shot.depth is not None and other.depth is not None
    stride = max(max(shot.size) // _GRID, 1)
    depth = shot.depth[::stride, ::stride].astype(np.float64)
    intrinsics = shot.intrinsics / [[stride], [stride], [1]]
    with np.errstate(invalid="ignore", over="ignore"):
        points = unproject(depth, intrinsics, shot.camera_to_world)[
            :, (depth > 0) & (depth < np.inf)
        ]
        pixels, far = points_to_pixels(points.T, other.intrinsics, other.camera_to_world)
        pixels = np.rint(pixels)
        inside = (far > 0.02) & (pixels >= 0).all(axis=1) & (pixels < other.size[::-1]).all(axis=1)
        u, v = pixels[inside].astype(int).T
        surface, far = other.depth[v, u].astype(np.float64), far[inside]
        gap, allowed = (far - surface)[surface > 0], (0.01 + 0.01 * far)[surface > 0]
    return np.array([(np.abs(gap) < allowed).sum(), (gap < -allowed).sum()])


def _compare(moments: Sequence[Moment], a: str, b: str) -> tuple[int, float | None]:
    """On how many points two cameras agree; or, if they disagree, their share of conflicts.

    One clear moment counts for much, since a wrist camera is at times inside an object.
    """
    counts = [_seen_by(m[a], m[b]) + _seen_by(m[b], m[a]) for m in moments if a in m and b in m]
    same, conflicts = np.sum(counts, axis=0) if counts else (0, 0)
    if conflicts < 2 * same and any(s >= _ENOUGH and 3 * c < s for s, c in counts):
        return int(same), None
    return 0, conflicts / (same + conflicts) if conflicts > max(same, _ENOUGH) else None


def _disagreements(moments: Sequence[Moment]) -> Iterator[str]:
    cameras = list(dict.fromkeys(camera for moment in moments for camera in moment))
    agreeing, conflicts = set[str](), defaultdict[str, list[float]](list)
    for pair in itertools.combinations(cameras, 2):
        if not agreeing >= set(pair):
            same, share = _compare(moments, *pair)
            agreeing |= set(pair) if same else set()
            for camera in pair:
                conflicts[camera] += [] if share is None else [share]
    alone = [camera for camera in cameras if camera not in agreeing]
    most = max((len(conflicts[camera]) for camera in alone), default=0)
    if not (agreeing or most or len(cameras) > 2):
        return  # Two cameras may simply look at different things.
    # With no two cameras that agree, the mistake may be in any one or in all of them.
    for group in [*([camera] for camera in alone), *([] if agreeing else [alone])]:
        if set(group) <= set(alone) and (cause := _cause(moments, group, cameras)):
            alone = [camera for camera in alone if camera not in group] if agreeing else []
            yield f"{_found(group, conflicts)}. The cameras agree if {cause}."
    if unexplained := [c for c in alone if len(conflicts[c]) >= (1 if agreeing else max(most, 1))]:
        yield (
            f"{_found(unexplained, conflicts)}. Check the extrinsics, the depth's unit and "
            "clipping planes, and that the frames are that camera's."
        )


def _found(cameras: list[str], conflicts: dict[str, list[float]]) -> str:
    shares = [share for camera in cameras for share in conflicts[camera]]
    if not shares:
        return f"No surface of {listing(cameras)} is where another camera sees it"
    return (
        f"The depth of {listing(cameras)} disagrees with the other cameras: {max(shares):.0%} of "
        "the points that can be compared lie in space that a camera sees as empty"
    )


def _cause(moments: Sequence[Moment], group: list[str], cameras: list[str]) -> str | None:
    for cause, mend in _MISTAKES.items():
        mended = [{c: mend(s) if c in group else s for c, s in m.items()} for m in moments]
        # A wrong guess can put a few points on the table by chance.
        best = (max(_compare(mended, a, b)[0] for b in cameras if b != a) for a in group)
        if all(same >= _CONVINCING * len(moments) for same in best):
            return cause
    return None
