"""Cameras that stall, go black or repeat frames, at any step."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from peract2_zarr.inspection.audit.dead_cameras import Stillness, changed_share, is_black, thinned
from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.moments import is_on_a_wrist
from peract2_zarr.inspection.audit.steps import Run, Steps, runs_of
from peract2_zarr.schema import Array

_STALL_SECONDS = 0.4
_FEWEST_STALLED = 5
_FAR = 10  # Tolerances, and so a tenth of a column's span.
_OFTEN = 0.05  # Of the frames.
_SEES_ALL = re.compile("top|high|head|front|ego")  # By its name, a camera that sees both arms.
_LEAST_TO_SMOOTH = 80
_REFRESH = 0.01  # The share of a picture that a codec may change, although it was given the same.
_AROUND = 5  # Steps before and after a run, with which its ends are compared.


@dataclass
class _Track:
    """What one camera's frames do, step by step."""

    changes: list[float] = field(default_factory=list)  # The share of pixels, from the one before.
    is_black: list[bool] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # Of each run of frames that are alike.
    _last: Array | None = None
    _first_of_run: Array | None = None
    _largest: float = 0

    def add(self, frame: Array) -> None:
        small = _smoothed(thinned(frame))
        change = 0.0 if self._last is None else changed_share(self._last, small)
        slight = min(self._largest / 10, _REFRESH)
        self._largest = max(self._largest, change)
        first = self._first_of_run
        if change > slight or first is None or changed_share(first, small) > slight:
            self.starts.append(len(self.changes))
            self._first_of_run = small
        self.changes.append(change)
        self.is_black.append(is_black(small))
        self._last = small


def _smoothed(frame: Array) -> Array:
    """Means of four pixels, in which the noise of a video's codec does not count as a change."""
    planes = frame.transpose(2, 0, 1).astype(np.int16, order="C")  # Long lines add up faster.
    if min(frame.shape[:2]) < _LEAST_TO_SMOOTH:
        return planes
    lines = planes[:, :-1:2] + planes[:, 1::2]
    return (lines[..., :-1:2] + lines[..., 1::2]) >> 2


def check_every_frame(steps: Steps, stillness: Stillness) -> list[Problem]:
    """What only other episodes can confirm goes into `stillness`."""
    cameras = steps.rows.episode.cameras
    every = range(len(steps))
    whole = [c for c in steps.rows.cameras if cameras.has_frames(c, "rgb")]
    tracks = {c: _Track() for c in whole if not cameras.describe_missing(c, "rgb", every)}
    for step in every:
        for camera, track in tracks.items():
            track.add(cameras.frame(camera, "rgb", step, rough=True))
    progress = steps.habits.progress(steps.motion)
    problems = []
    for camera, track in tracks.items():
        found = [*_black(camera, track, steps), *_stalls(camera, track, steps, progress, stillness)]
        found = found or list(_repeats(camera, track, steps))
        problems += [problem._replace(cameras=[camera]) for problem in found]
    return problems


def _black(camera: str, track: _Track, steps: Steps) -> Iterator[Problem]:
    """A wrist camera is at times pressed against an object, but then it darkens by degrees."""
    runs = runs_of(np.array(track.is_black))
    if is_on_a_wrist(camera):
        shortest = steps.motion.steps_in(_STALL_SECONDS)
        runs = [(a, b) for a, b in runs if b - a >= shortest and (not a or track.changes[a] > 0.5)]
    if runs:
        count = sum(stop - first for first, stop in runs)
        yield Problem(
            "camera_black",
            f"{camera} is black at {steps.describe(runs)}. It was covered, unplugged or not yet "
            "running.",
            {"black_frames": count, "frames": len(steps)},
            steps=steps.spans(runs),
        )


def _stalls(
    camera: str, track: _Track, steps: Steps, progress: Array, stillness: Stillness
) -> Iterator[Problem]:
    changes = np.array(track.changes)
    shortest = max(steps.motion.steps_in(_STALL_SECONDS), _FEWEST_STALLED)
    proved: list[Run] = []
    likely: list[Run] = []
    for first, stop in itertools.pairwise([*track.starts, len(changes)]):
        if stop - first < shortest or track.is_black[stop - 1]:
            continue
        travel = np.ptp(progress[first:stop], axis=0)
        if travel.max(initial=0) < _FAR:
            continue
        if stop - first == len(changes):  # A wrist camera may be that of an arm which stands.
            is_proved = not is_on_a_wrist(camera) and not steps.rows.episode.hands
            (proved if is_proved else likely).append((first, stop))
        elif _ends_in_a_jump(changes, stop, track):
            proved.append((first, stop))
        else:
            is_explained = _is_explained(changes, progress, travel < _FAR / 3, first)
            is_long = stop - first > len(changes) / 5 and travel.max() > 3 * _FAR
            if _stops_at_once(changes, first) and not is_explained:
                proved.append((first, stop))
            elif is_long and (not is_explained or _SEES_ALL.search(camera)):
                likely.append((first, stop))
    runs = proved or likely
    problem = Problem(
        "camera_frozen",
        f"{camera} shows the same picture at {steps.describe(runs)}, while the robot moves. The "
        "camera has stopped, or its last frame was repeated.",
        {"steps": sum(stop - first for first, stop in runs)},
        steps=steps.spans(runs),
    )
    if proved:
        yield problem
    elif likely:
        (stillness.stalled if len(track.starts) > 1 else stillness.unchanged)[camera] = problem
    if len(track.starts) > 1:
        stillness.changing.add(camera)


def _ends_in_a_jump(changes: Array, stop: int, track: _Track) -> bool:
    """A hand that comes into view does so by degrees."""
    after = changes[stop + 1 : stop + 1 + _AROUND]
    if stop == len(changes) or track.is_black[stop]:
        return False
    usual = max(after.max(initial=0), np.quantile(changes, 0.75))
    return bool(changes[stop] > max(1.5 * usual, 0.005))


def _stops_at_once(changes: Array, first: int) -> bool:
    """A hand that leaves the view changes less and less of it."""
    before = changes[max(first - _AROUND + 1, 1) : first + 1]
    if len(before) < _AROUND:
        return False
    is_steady = before[-1] >= 0.6 * before.max()
    return bool(is_steady and np.median(before) >= 0.5 * np.median(changes[changes > 0]))


def _is_explained(changes: Array, progress: Array, stand: Array, first: int) -> bool:
    """Whether the picture changes only when one of the columns moves that stand from `first`."""
    padded = np.pad(progress[:, stand], ((_AROUND, _AROUND), (0, 0)), mode="edge")
    moves = (np.abs(padded[2 * _AROUND :] - padded[: -2 * _AROUND]) > 1).any(axis=1)
    lately = slice(max(first - 4 * _AROUND, 0), first + 1)
    return all(
        (changes * moves)[part].sum() >= 0.95 * changes[part].sum()
        for part in (slice(None), lately)
    )


def _repeats(camera: str, track: _Track, steps: Steps) -> Iterator[Problem]:
    """Frames that hardly change, between ones that do."""
    changes = np.array(track.changes)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(changes, 2), 5)
    around = np.minimum(windows[:, :2].max(axis=1), windows[:, 3:].max(axis=1))
    is_moving = around > 0.002
    repeats = is_moving & (changes < 0.1 * around)
    share = repeats.sum() / max(is_moving.sum(), 1)
    if share >= _OFTEN and repeats.sum() >= 2 * _FEWEST_STALLED:
        yield Problem(
            "repeated_frames",
            f"While its picture moves, {share:.0%} of {camera}'s frames nearly repeat the one "
            "before. The camera is slower than the recorder.",
            {"share": share},
            steps=steps.spans(
                [(int(repeats.argmax()), len(repeats) - int(repeats[::-1].argmax()))]
            ),
        )
