"""Combine the rules into one list of keyframes."""

import itertools
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from peract2_zarr.config import KeyframeSettings, Settings
from peract2_zarr.config.settings import PRESET_RULES
from peract2_zarr.episode import Episode
from peract2_zarr.keyframes import events
from peract2_zarr.keyframes.bounded import fewest_keyframes
from peract2_zarr.keyframes.pose_change import next_pose_change
from peract2_zarr.keyframes.quality import motion
from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array, is_open

Rule = Callable[[Episode], Iterable[int]]
"""A user's own rule. The first and the last step are added to those that it returns."""

_Marks = defaultdict[int, list[str]]


@dataclass(frozen=True)
class Keyframe:
    """A step of the recording, and the names of the rules that chose it."""

    step: int
    reasons: tuple[str, ...]


def find_keyframes(
    episode: Episode,
    settings: Settings | None = None,
    rule: Rule | None = None,
    steps: Iterable[int] | None = None,
) -> list[Keyframe]:
    """Find the keyframes of an episode. K keyframes give K - 1 rows.

    Args:
        episode: The demonstration.
        settings: The preset and the thresholds. The default is `Settings()`.
        rule: A rule of your own. It replaces the preset's rules, or joins those that
            `settings.keyframes.rules` names.
        steps: The exact keyframes, which replace all rules.

    Returns:
        The keyframes in the order of time, each with its step and its reasons.
    """
    if len(episode) < 2:
        raise DataError(
            "the episode has one step, so it has no row to give: a row needs a later step as its "
            "target. Record at least two steps, or remove the episode."
        )
    if steps is not None:
        listed = _checked(steps, episode, "the list of keyframes")
        if len(listed) < 2:
            raise DataError("the list of keyframes has fewer than two steps. List at least two.")
        return [Keyframe(step, ("listed",)) for step in listed]

    settings = settings or Settings()
    limits = settings.keyframes_for(episode.task)
    names = rule_names(episode.task, settings, rule)
    last = len(episode) - 1

    marks = _fixed_marks(episode, names, limits, rule)
    _add_motion_marks(marks, episode, names, limits)
    if rule is None and not {"published", "stride", "bounded"} & set(names):
        _end_without_idling(marks, episode, limits)
    else:
        marks[last].append("last")
    if "bounded" in names:
        for a, b in itertools.pairwise(sorted(marks)):
            poses = episode.poses[a : b + 1]
            for step in fewest_keyframes(poses, limits.tolerance, limits.angle_tolerance):
                marks[a + step].append("bounded")
    return [Keyframe(step, tuple(dict.fromkeys(marks[step]))) for step in sorted(marks)]


def rule_names(task: str, settings: Settings, rule: Rule | None) -> tuple[str, ...]:
    """The built-in rules that apply to a task."""
    if (names := settings.keyframes_for(task).rules) is not None:
        return names
    return () if rule else PRESET_RULES[settings.preset]


def _checked(steps: Iterable[int], episode: Episode, source: str) -> list[int]:
    steps = list(steps)
    for step in steps:
        whole = isinstance(step, numbers.Integral) and not isinstance(step, bool)
        if not whole or not 0 <= step < len(episode):
            raise DataError(
                f"{source} gives step {step!r}, but the steps are the whole numbers from 0 to "
                f"{len(episode) - 1}. Correct it."
            )
    return sorted(set(map(int, steps)))


def _fixed_marks(
    episode: Episode, names: tuple[str, ...], limits: KeyframeSettings, rule: Rule | None
) -> _Marks:
    found = [(0, "first")]
    if "gripper" in names:
        changes = events.gripper_changes(episode.gripper_open, limits.gripper_threshold)
        found += [(step, "gripper") for step in changes]
    if "published" in names:
        found += events.published(episode, limits.rest_speed)
    if "stride" in names:
        found += [(step, "stride") for step in range(limits.stride, len(episode), limits.stride)]
    if rule is not None:
        found += [(step, "custom") for step in _checked(rule(episode), episode, "the rule")]
    marks: _Marks = defaultdict(list)
    for step, reason in found:
        marks[step].append(reason)
    return marks


def _has_moved(poses: Array, start: Array, limits: KeyframeSettings) -> Array:
    metres, degrees = motion(start, poses)
    return (metres.max(axis=-1) >= limits.min_distance) | (degrees.max(axis=-1) >= limits.min_angle)


def _add_motion_marks(
    marks: _Marks, episode: Episode, names: tuple[str, ...], limits: KeyframeSettings
) -> None:
    """Add the keyframes that depend on how far the hands are from the keyframe before."""
    stops: dict[str, Array] = {}
    if "waypoint" in names and episode.arrivals is not None:
        stops["waypoint"] = np.array(episode.arrivals, int)
    if "rest" in names or ("waypoint" in names and episode.arrivals is None):
        stops["rest"] = np.flatnonzero(events.resting(episode, limits.rest_speed))
    if not stops and "pose_change" not in names:
        return
    poses, at = episode.poses, 0
    for end in sorted({*marks, len(episode) - 1}):
        while at < end:
            found = []
            for reason, steps in stops.items():
                steps = steps[(steps > at) & (steps <= end)]
                if len(steps) and (moved := _has_moved(poses[steps], poses[at], limits)).any():
                    found.append((int(steps[moved.argmax()]), reason))
            if "pose_change" in names:
                until = min([end, *(step for step, _ in found)])
                if change := next_pose_change(poses[at : until + 1], limits, episode.fps):
                    found.append((at + change[0], change[1]))
            at = min((step for step, _ in found), default=end)
            for reason in (reason for step, reason in found if step == at):
                marks[at].append(reason)


def _end_without_idling(marks: _Marks, episode: Episode, limits: KeyframeSettings) -> None:
    """Add the last step, but not as the target of a row in which nothing happens."""
    last, previous = len(episode) - 1, max(marks)
    grips = is_open(episode.gripper_open[[previous, last]], limits.gripper_threshold)
    still = (grips[0] == grips[1]).all() and not _has_moved(
        episode.poses[last], episode.poses[previous], limits
    )
    if not still or previous in (0, last):
        marks[last].append("last")
    elif "gripper" not in marks[previous]:
        marks[last] = [*marks.pop(previous), "last"]
