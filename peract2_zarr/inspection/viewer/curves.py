"""An episode's series as curves, each with what was measured and what was commanded together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.model.signals import COMMAND, STATE, Signal
from peract2_zarr.rows.habits import MOST_COLUMNS, Habits, motion_of, namesakes, titles_of
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array, hand_names


class _Curves:
    def __init__(self) -> None:
        self.columns: list[Array] = []
        self.groups: dict[str, list[dict[str, Any]]] = {}

    def add(
        self, group: str, title: str, measured: Array | None, commanded: Array | None, *ids: str
    ) -> None:
        """`ids` are what the audit calls its columns."""
        curve: dict[str, Any] = {"title": title, "ids": ids}
        for key, values in (("measured", measured), ("commanded", commanded)):
            if values is not None:
                curve[key] = len(self.columns)
                self.columns.append(values)
        self.groups.setdefault(group, []).append(curve)


def curves_of(rows: EpisodeRows) -> tuple[Array, list[dict[str, Any]]]:
    """(steps, columns), and groups of curves that refer to those. A short column ends in NaN."""
    episode = rows.episode
    curves = _Curves()
    if STATE in episode.signals:
        _add_state(curves, rows)
    if episode.hands:
        _add_hands(curves, rows)
    declared = {signal.name: signal for signal in episode.declared}
    for name, series in episode.signals.items():
        signal = declared.get(name, Signal(name))
        is_shown = name in (STATE, COMMAND) and STATE in episode.signals
        if not is_shown and series[0].size <= MOST_COLUMNS:
            columns = series.reshape(len(series), -1).T
            for title, own in zip(titles_of(signal, len(columns)), columns, strict=True):
                pair = (None, own) if signal.is_target else (own, None)
                curves.add(name, _short(title), *pair, title)
    values = np.full((len(episode), len(curves.columns)), np.nan)
    for at, column in enumerate(curves.columns):
        values[: len(column), at] = column
    return values, [{"name": name, "curves": members} for name, members in curves.groups.items()]


def _short(title: str) -> str:
    return title.partition("[")[2][:-1] or title


def _add_state(curves: _Curves, rows: EpisodeRows) -> None:
    """A command lies with its namesake, or with the column that follows it."""
    signals = rows.episode.signals
    motion = motion_of(rows.episode)
    titles = motion.titles
    partners = namesakes(titles)
    told: Sequence[int] = ()
    if COMMAND in signals:
        told = [at for at, title in enumerate(titles) if title.partition("[")[0] == COMMAND]
        for pair in Habits.of([motion]).pairs if len(partners) < len(told) else ():
            if pair.commanded in told and pair.measured not in partners.values():
                partners.setdefault(pair.commanded, pair.measured)
    group = "state and command" if told else STATE
    leaders = {measured: commanded for commanded, measured in partners.items()}
    for at in range(motion.measured):
        ids = [titles[at]]
        commanded = None
        if at in leaders:
            commanded = signals[COMMAND][:, leaders[at] - told[0]]
            ids.append(titles[leaders[at]])
        curves.add(group, _short(titles[at]), signals[STATE][:, at], commanded, *ids)
    for at in (at for at in told if at not in partners):
        curves.add(group, _short(titles[at]), None, signals[COMMAND][:, at - told[0]], titles[at])


def _add_hands(curves: _Curves, rows: EpisodeRows) -> None:
    episode = rows.episode
    command = episode.command
    grippers = poses = joints = None
    if command is not None:
        grippers, poses, joints = command.gripper_open, command.poses, command.joint_positions
    elif rows.commands is not None:
        grippers, poses = rows.commands[..., GRIPPER], rows.commands
    for hand, name in enumerate(hand_names(episode.hands)):
        for axis, letter in enumerate("xyz"):
            told = None if poses is None else poses[:, hand, axis]
            curves.add("hands", f"{name} {letter}", episode.poses[:, hand, axis], told)
        told = None if grippers is None else grippers[:, hand]
        curves.add("hands", f"{name} gripper", episode.gripper_open[:, hand], told)
        if episode.joint_positions is not None:
            for at, angles in enumerate(episode.joint_positions[:, hand].T):
                told = None if joints is None else joints[:, hand, at]
                curves.add("joints", f"{name} joint {at + 1}", angles, told)
