"""What can be found and measured in one episode by itself."""

import functools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.frames import check_frames
from peract2_zarr.inspection.audit.grippers import Fingers, measure_fingers
from peract2_zarr.inspection.audit.mounts import Mount, measure_mounts
from peract2_zarr.inspection.audit.signals import Stillness
from peract2_zarr.inspection.audit.unusual import Shape, measure_shape
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.errors import DataError
from peract2_zarr.store.sameness import Contents, Traits, digest_of, keyframes_digest
from peract2_zarr.tracks.track import TooShortError, Track, TrackRef


@dataclass
class Examination:
    problems: list[Problem]
    checks: set[str] = field(default_factory=set)  # Those that could be made.
    traits: Traits = field(default_factory=lambda: Traits(None))
    shape: Shape | None = None
    mounts: dict[str, Mount] = field(default_factory=dict)
    fingers: Fingers | None = None
    stillness: Stillness = field(default_factory=lambda: Stillness({}, set()))


def examine(ref: TrackRef) -> Examination:
    try:
        track = ref.load()
        problems, stillness, checks = check_frames(track)
        mounts = measure_mounts(track)
    except TooShortError:
        return Examination(
            [Problem("length", "It has one step, so it gives no row.", {"value": 1})]
        )
    except DataError as error:
        return Examination([Problem("unreadable", str(error))])
    fingers = measure_fingers(track)
    if mounts:
        checks.add("mounts")
    if fingers is not None:
        checks.add("fingers")
    last_step = None if track.steps is None else int(track.steps[max(track.keyframes)])
    digest = keyframes_digest(track.states[list(track.keyframes)], last_step)
    return Examination(
        problems=[*problems, *_recording_problems(track)],
        checks=checks,
        traits=Traits(track.identity, track.length, digest),
        shape=measure_shape(track),
        mounts=mounts,
        fingers=fingers,
        stillness=stillness,
    )


def _recording_problems(track: Track) -> Iterator[Problem]:
    warnings = track.warnings()
    if "still" in warnings or is_still(track.states).all():
        cause = _sentence(warnings.get("still", "the poses were probably not recorded"))
        metres = np.ptp(track.states[..., :3], axis=0).max(axis=-1).min()
        yield Problem("still", f"A hand stays within 1 mm throughout. {cause}", {"metres": metres})
    if "modulo" in warnings:
        yield Problem("depth_encoding", _sentence(warnings["modulo"]))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def with_contents(traits: Traits, ref: TrackRef) -> Traits:
    """With a way to read its frames again, should another episode have its motion."""
    return Traits(
        traits.identity, traits.steps, traits.keyframes, functools.partial(_contents, ref)
    )


def _contents(ref: TrackRef) -> Contents:
    """The grippers and frames of its rows, as far as those can be read."""
    contents: dict[Hashable, object] = {}
    try:
        track = ref.load()
        for at in track.pairs[0].tolist():
            # Without steps, a row is known by where the hands are.
            place = track.states[at, :, :3].astype("f4").tobytes()
            moment = (place, at) if track.steps is None else int(track.steps[at])
            contents["grippers", moment] = track.is_open[at].tolist()
            for shot in track.shots(at):
                for frame in (own for own in (shot.rgb, shot.depth) if own is not None):
                    form, digest = digest_of(frame)
                    contents[shot.camera, moment, form] = digest
    except DataError:
        pass
    return contents
