"""An episode's numbers as the JSON that the page reads."""

import base64
import json
from collections.abc import Iterator
from typing import Any

import deflate
import numpy as np

from peract2_zarr.geometry.poses import GRIPPER, POSE, POSITION
from peract2_zarr.inspection.audit.steps import every_step_of
from peract2_zarr.inspection.drafting.names import kind_of
from peract2_zarr.inspection.viewer.curves import curves_of
from peract2_zarr.keyframes.gripper import has_two_values
from peract2_zarr.keyframes.quality import motion
from peract2_zarr.keyframes.swings import find_swings
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import GRIPPER_SWING, Array, hand_names

_ABSENT = -(2**31)  # In place of NaN.


def as_script(value: Any) -> str:
    """ASCII JSON in which no text can close the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def deflated(numbers: Array) -> str:
    """Differences from the number before: all lowest bytes, then all of the next, and so on."""
    unsigned = numbers.reshape(-1).view(f"u{numbers.itemsize}")
    steps = np.diff(unsigned, prepend=unsigned[:1] * 0).astype(f"<u{numbers.itemsize}")
    planes = steps.view(np.uint8).reshape(-1, numbers.itemsize).T.tobytes()
    return base64.b64encode(deflate.zlib_compress(planes, 6)).decode()


def _packed(values: Array) -> dict[str, Any]:
    """(steps, ...) column by column, each to five or six digits of its largest value."""
    columns = values.reshape(len(values), -1).T.astype(np.float64)
    is_finite = np.isfinite(columns)
    largest = np.abs(columns).max(axis=1, initial=1e-3, where=is_finite)
    exponents = np.ceil(np.log10(largest)).astype(int) - 5
    whole = np.rint(np.where(is_finite, columns, 0) / 10.0 ** exponents[:, None])
    numbers = np.where(is_finite, whole, _ABSENT).astype(np.int32, order="C")
    return {"packed": deflated(numbers), "shape": values.shape, "exponents": exponents.tolist()}


def episode_payload(rows: EpisodeRows) -> dict[str, Any]:
    """A row is a pair of places among the states that rows observe or aim at."""
    episode = rows.episode
    seen = rows.observed
    targets = rows.targets
    keys = np.union1d(seen, targets)
    times = np.arange(len(episode)) if rows.steps is None else rows.steps
    values, groups = curves_of(rows)
    directions = _directions(rows)
    is_dense = every_step_of(rows) is not None and len(seen) > np.ptp(times) / 6
    payload = {
        "hands": hand_names(episode.hands),
        "instructions": episode.instructions,
        "text_changes": [[int(seen.searchsorted(at)), text] for at, text in episode.text_changes],
        "pairs": _packed(np.searchsorted(keys, np.column_stack([seen, targets]))),
        "times": _packed(times[keys]),
        "has_steps": rows.steps is not None,
        "is_dense": bool(is_dense),
        "fps": episode.fps,
        "reasons": _reasons(rows, keys, directions),
        "rows": None if rows.numbers is None else _runs_from(rows.numbers),
        "idle": _packed(rows.are_idle),
        "groups": groups,
        "curves": _packed(values),
        "curve_times": _packed(times[: len(values)]),
        "lanes": [],
    }
    if episode.hands:
        payload |= _hands(rows, keys, times, directions)
    else:
        payload["gripper_steps"] = times[_gripper_moves(values, groups[0]["curves"])].tolist()
    return payload


def _gripper_moves(values: Array, curves: list[dict[str, Any]]) -> list[int]:
    """Without a robot file, both ends of each move of the columns that are named as grippers."""
    found: set[int] = set()
    for curve in curves:
        column = values[:, curve.get("commanded", curve.get("measured"))]
        if kind_of(curve["title"]) == "gripper" and np.ptp(column) > 0:
            found.update(*find_swings(column / np.ptp(column), 2 * GRIPPER_SWING))
    return sorted(found)


def _runs_from(numbers: Array) -> list[tuple[int, int]]:
    """Each position at which the numbers do not simply go on, with its number."""
    starts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
    return list(zip(starts.tolist(), numbers[starts].tolist(), strict=True))


def _hands(rows: EpisodeRows, keys: Array, times: Array, directions: Array) -> dict[str, Any]:
    episode = rows.episode
    is_open = rows.is_open
    under_way = directions * (rows.grip_progress % 1 > 0)
    metres, degrees = motion(episode.states[rows.observed], rows.target_states)
    changes = np.append([[True] * episode.hands], is_open[1:] != is_open[:-1], axis=0)

    def shown(states: Array, places: Array) -> dict[str, Any]:
        """Each pose, whether its gripper is open, its value, and which way that is going."""
        parts = [states[..., POSE], is_open[places], states[..., GRIPPER], under_way[places]]
        return _packed(np.dstack(parts))

    joints = episode.joint_positions
    return {
        "path": _packed(episode.states[..., POSITION]),
        "states": shown(episode.states[keys], keys),
        "commands": None if rows.commands is None else shown(rows.commands, rows.targets),
        "lanes": [
            list(zip(times[at].tolist(), hand[at].tolist(), strict=True))
            for hand, at in zip(is_open.T, changes.T, strict=True)
        ],
        "joints": None if joints is None else _packed(joints[keys]),
        "metres": _packed(metres),
        "degrees": _packed(degrees),
    }


def _directions(rows: EpisodeRows) -> Array:
    """(states, hands) 1 where a gripper is about to open further, -1 to close, and otherwise 0."""
    episode = rows.episode
    values = episode.gripper_open if episode.command is None else episode.command.gripper_open
    if rows.numbers is not None and rows.commands is not None:
        values = np.concatenate([values[:1], rows.commands[..., GRIPPER]])
    directions = np.zeros(values.shape)
    for hand, progress in enumerate(rows.grip_progress.T):
        for move in range(int(np.ceil(progress[-1]))):
            first = max(int(progress.searchsorted(move, "right")) - 1, 0)
            last = min(int(progress.searchsorted(move + 1)), len(progress) - 1)
            directions[first:last, hand] = np.sign(values[last, hand] - values[first, hand])
    return directions


def _reasons(rows: EpisodeRows, keys: Array, directions: Array) -> dict[int, list[str]]:
    """By place, why it is a keyframe. Some stores know only of the grippers and of the two ends."""
    marked = list(rows.keyframes)
    found = {}
    for at, before in zip(marked, [marked[0], *marked], strict=False):
        grips = list(_grip_words(rows, directions, before, at))
        others = [reason.replace("_", " ") for reason in rows.keyframes[at]]
        if not others and at in (marked[0], marked[-1]):
            others = ["first" if at == before else "last"]
        words = [*grips, *(other for other in others if other != "gripper" or not grips)]
        words = [word for word in words or ["reason not recorded"] if word != "stride"]
        if words:
            found[int(keys.searchsorted(at))] = words
    return found


def _grip_words(rows: EpisodeRows, directions: Array, before: int, at: int) -> Iterator[str]:
    hands = rows.episode.hands
    progress = rows.grip_progress
    for hand, name in enumerate(["gripper"] if hands == 1 else hand_names(hands)):
        is_between_moves = not progress[at, hand] % 1
        has_arrived = is_between_moves and progress[at, hand] > progress[before, hand]
        if rows.is_open[before, hand] != rows.is_open[at, hand]:
            yield f"{name} {'opens' if rows.is_open[at, hand] else 'closes'}"
        elif has_arrived and directions[at - 1, hand]:
            yield f"{name} has {'opened further' if directions[at - 1, hand] > 0 else 'narrowed'}"
        is_ramp = (
            rows.keyframes[at] == ("stride",)
            and at + 1 < len(progress)
            and progress[at + 1, hand] % 1
        )
        if (
            is_between_moves
            and directions[at, hand]
            and (is_ramp or _starts_a_move(rows, at, hand))
        ):
            yield f"{name} starts to {'open' if directions[at, hand] > 0 else 'close'}"


def _starts_a_move(rows: EpisodeRows, at: int, hand: int) -> bool:
    """A gripper of two values has one keyframe for each move, at which it has its new value."""
    is_continuous = rows.episode.command is not None or rows.commands is not None
    is_continuous = is_continuous or not has_two_values(rows.episode.gripper_open[:, hand])
    return is_continuous and "gripper" in rows.keyframes[at]
