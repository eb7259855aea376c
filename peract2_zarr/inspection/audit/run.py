"""Examine each episode by itself, and then judge them together."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peract2_zarr.config.load import Config, Given
from peract2_zarr.inspection.audit.findings import AuditReport, Finding
from peract2_zarr.inspection.audit.frames import check_frames
from peract2_zarr.inspection.audit.grippers import Grip, judge_grips, measure_grip
from peract2_zarr.inspection.audit.mounts import Mount, judge_mounts, measure_mounts
from peract2_zarr.inspection.audit.unusual import Shape, judge_shapes, measure_shape
from peract2_zarr.keyframes import Rule
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.tracks.opening import StoresOrSources, open_each
from peract2_zarr.tracks.track import TooShortError, TrackRef, Tracks
from peract2_zarr.workers.pool import in_parallel

_CHECKS = {
    "mounts": "the wrist cameras (it has none with calibration)",
    "grip": "the gripper labels (it has no finger positions; a store needs `fingers=True`)",
    "intrinsics": "the intrinsics (it has no frames with calibration)",
    "depth": "the cameras against each other (it has no two with depth)",
}


@dataclass
class _Examined:
    faults: list[tuple[str, str]] = field(default_factory=list)
    too_short: bool = False
    shape: Shape | None = None
    mounts: dict[str, Mount] = field(default_factory=dict)
    grip: Grip | None = None
    identities: list[object] = field(default_factory=list)
    checks: set[str] = field(default_factory=set)


def audit(
    source: StoresOrSources,
    *,
    out: str | os.PathLike[str] | None = None,
    config: Config = None,
    rule: Rule | None = None,
    progress: bool = False,
    **settings: Any,
) -> AuditReport:
    """Check that the data makes sense, and find the episodes that are unusual for their task.

    It needs no images, and uses them where they exist.

    Args:
        source: One or more stores, folders or archives. Give train and val together to find
            episodes that are in both.
        out: Write the suspects to this text file, in the form that `exclude_file` takes.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        progress: Show a progress bar on stderr.
        **settings: The fields of `Settings` that choose episodes, and for a source those that say
            how it is read.

    Returns:
        An `AuditReport` with `findings`, `suspects` and `ok`.
    """
    given = Given.read(config, settings)
    inputs = open_each(source, given, rule, thorough=True)
    report, _ = audit_tracks(inputs, given.settings.workers, progress)
    if out is not None:
        report.write_suspects(out)
    return report


def audit_tracks(
    inputs: Sequence[Tracks], workers: int | None, progress: bool
) -> tuple[AuditReport, list[int]]:
    """The report, and for each finding the position of its episode among all the inputs'."""
    refs = [ref for tracks in inputs for ref in tracks.refs]
    examined, found, notes = list[_Examined](), list[tuple[int, str, str]](), []
    with progress_bar(len(refs), "audit", "episode", progress) as bar:
        for tracks in inputs:
            first = len(examined)
            job = functools.partial(_examine_at, tracks.refs)
            with in_parallel(job, range(len(tracks.refs)), workers) as results:
                for result in results:
                    examined.append(result)
                    bar.update()
            own = examined[first:]
            found += [
                (first + at, "wrist_camera", text)
                for at, text in judge_mounts([e.mounts for e in own])
            ]
            found += [
                (first + at, "gripper_labels", text)
                for at, text in judge_grips([e.grip for e in own])
            ]
            if not any(e.shape for e in own):
                notes.append(f"Nothing could be checked in {tracks.title}, since it gives no row.")
            elif undone := [
                text for name, text in _CHECKS.items() if not any(name in e.checks for e in own)
            ]:
                notes.append(f"Not checked in {tracks.title}: {listing(undone)}.")
            if not tracks.has_episodes:
                notes.append(
                    f"The episodes of {tracks.title} are unknown, so each row stands alone."
                )
                examined[first:] = [dataclasses.replace(e, shape=None, identities=[]) for e in own]
    found += [(at, *fault) for at, result in enumerate(examined) for fault in result.faults]
    found += _repeats(inputs, examined)
    if not all(tracks.has_episodes for tracks in inputs):  # One row in which nothing moves is idle.
        found = [fault for fault in found if fault[1] != "still" or examined[fault[0]].shape]
    oddities, milder = judge_shapes([result.shape for result in examined])
    if milder:
        notes.append(f"Not listed, to keep it short: {counted(milder, 'episode')} mildly unusual.")
    short = "It has one step, so it gives no row."
    findings = [
        *((at, Finding(refs[at].name, kind, "fault", text)) for at, kind, text in sorted(found)),
        *(
            (at, Finding(refs[at].name, "length", "unusual", short))
            for at, e in enumerate(examined)
            if e.too_short
        ),
        *(
            (odd.at, Finding(refs[odd.at].name, odd.kind, "unusual", odd.message))
            for odd in oddities
        ),
    ]
    return AuditReport(len(refs), [f for _, f in findings], notes), [at for at, _ in findings]


def _examine_at(refs: Sequence[TrackRef], at: int) -> _Examined:
    try:
        track = refs[at].load()
        faults, checks = check_frames(track)
        mounts, grip = measure_mounts(track), measure_grip(track)
    except TooShortError:
        return _Examined(too_short=True)
    except DataError as error:
        return _Examined([("unreadable", str(error))])
    warnings = track.warnings()
    if "still" in warnings or is_still(track.states).all():
        cause = warnings.get("still", "The poses were probably not recorded")
        faults.append(
            ("still", f"A hand stays within 1 mm throughout. {cause[0].upper()}{cause[1:]}.")
        )
    if modulo := warnings.get("modulo"):
        faults.append(("depth_encoding", f"{modulo[0].upper()}{modulo[1:]}."))
    keyframes = track.states[list(track.keyframes)].astype(np.float32)
    steps = None if track.steps is None else int(track.steps[-1])
    identities: list[object] = [
        (hashlib.blake2b(keyframes.tobytes()).digest(), len(keyframes) > 2 or steps)
    ]
    identities += [(track.checksum, track.states[0].astype(np.float32).tobytes())] * bool(
        track.checksum
    )
    checks |= {name for name, done in (("mounts", mounts), ("grip", grip)) if done}
    return _Examined(faults, False, measure_shape(track), mounts, grip, identities, checks)


def _repeats(
    inputs: Sequence[Tracks], examined: Sequence[_Examined]
) -> Iterator[tuple[int, str, str]]:
    refs = [(ref, tracks) for tracks in inputs for ref in tracks.refs]
    first: dict[object, int] = {}
    for at, result in enumerate(examined):
        if (twin := min((first.setdefault(key, at) for key in result.identities), default=at)) < at:
            (ref, tracks), (other, theirs) = refs[at], refs[twin]
            where = "" if tracks is theirs else f" in {theirs.title}"
            apart = tracks is not theirs or ref.split != other.split
            cause = "Whatever is trained on it is also tested on it" if apart else "It was copied"
            yield at, "duplicate", f"Every pose equals that of {other.name}{where}. {cause}."
