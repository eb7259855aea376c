"""The checks that need frames, each on the cameras that the earlier ones have found sound."""

from collections.abc import Sequence
from typing import NamedTuple

from peract2_zarr.inspection.audit.agreement import Rig, disagreements
from peract2_zarr.inspection.audit.dead_cameras import Stillness, dead_signals
from peract2_zarr.inspection.audit.direction import wrong_directions
from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.moments import (
    Moment,
    cameras_in,
    can_project,
    is_fixed,
    moments_of,
    only,
)
from peract2_zarr.rows.intrinsics import describe_misfit, intrinsics_fit
from peract2_zarr.rows.shots import Shot
from peract2_zarr.rows.view import EpisodeRows

_LEAST_SIDE = 16  # Pixels, for comparing depth.


class Examined(NamedTuple):
    problems: list[Problem]
    stillness: Stillness
    checks: set[str]  # Those that could be made.


def check_frames(rows: EpisodeRows) -> Examined:
    moments = only(moments_of(rows), lambda shot: shot.rgb is not None or shot.depth is not None)
    checks = {"signals"} if cameras_in(moments) else set()
    problems, stillness = dead_signals(moments)
    moments = only(moments, can_project)
    if cameras_in(moments):
        checks.add("intrinsics")
    if not rows.cropped:
        problems += _misfits(moments)

    sound = _without(moments, [problem for problem in problems if problem.kind != "camera_black"])
    rig = Rig(only(sound, _has_depth))
    if rig.pairs:
        checks.add("depth")
    problems += disagreements(rig)
    sound = _without(sound, problems)
    unconfirmed = [c for c in cameras_in(sound) if is_fixed(sound, c) and not rig.agrees(c)]
    problems += wrong_directions(sound, unconfirmed)
    return Examined(problems, stillness, checks)


def _has_depth(shot: Shot) -> bool:
    return shot.depth is not None and min(shot.size) >= _LEAST_SIDE


def _without(moments: Sequence[Moment], problems: Sequence[Problem]) -> list[Moment]:
    faulty: set[str] = set()
    for problem in problems:
        faulty.update(problem.cameras)
    return only(moments, lambda shot: shot.camera not in faulty)


def _misfits(moments: Sequence[Moment]) -> list[Problem]:
    shots: dict[str, Shot] = {}
    for moment in moments:
        shots |= moment.shots
    misfits = [shot for shot in shots.values() if not intrinsics_fit(shot.intrinsics, shot.size)]
    if not misfits:
        return []
    found = "; ".join(f"{s.camera}'s {describe_misfit(s.intrinsics, s.size)}" for s in misfits)
    advice = "Convert with `calibrated_size=` if they were resized, or else `cropped=True`."
    first = misfits[0]
    values = {"cx": first.intrinsics[0, 2], "cy": first.intrinsics[1, 2]}
    values |= {"height": first.size[0], "width": first.size[1]}
    return [Problem("intrinsics", f"{found}. {advice}", values, [s.camera for s in misfits])]
