"""An episode as the JSON that the page reads."""

import base64
import io
import json
from typing import Any

import deflate
import numpy as np

from peract2_zarr.geometry.poses import GRIPPER, POSE, POSITION
from peract2_zarr.keyframes.quality import motion
from peract2_zarr.messages.extras import require
from peract2_zarr.rows import resize
from peract2_zarr.rows.shots import Shot, shots_at
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array, hand_names

MOST_PIXELS = 320  # Longer sides are reduced to this.


def as_script(value: Any) -> str:
    """ASCII JSON in which no text can close the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _numbers(values: Array) -> Any:
    """JSON has no NaN, so such a value becomes null."""
    rounded = np.round(values, 5).astype(object)
    rounded[~np.isfinite(values)] = None
    return rounded.tolist()


def _shown(states: Array, is_open: Array) -> Any:
    """Each pose, whether its gripper is open, and the gripper's value."""
    return _numbers(np.dstack([states[..., POSE], is_open, states[..., GRIPPER]]))


def episode_payload(rows: EpisodeRows, budget: int) -> dict[str, Any]:
    """If all its frames would exceed `budget` bytes, only every n-th row gets them."""
    seen = rows.observed
    targets = rows.targets
    keys = np.union1d(seen, targets)
    is_open = rows.is_open
    now = rows.episode.states[seen]
    then = rows.target_states
    metres, degrees = motion(now, then)
    if rows.steps is None:
        times = np.arange(len(is_open))
    else:
        times = rows.steps
    changes = np.append([[True] * is_open.shape[1]], is_open[1:] != is_open[:-1], axis=0)
    marked = list(rows.keyframes)
    pairs = zip(marked, [marked[0], *marked], strict=False)
    reasons = {at: _reasons(rows, at, before, marked[-1]) for at, before in pairs}
    joints = None
    if rows.episode.joint_positions is not None:
        joints = _numbers(rows.episode.joint_positions[keys])
    payload = {
        "hands": hand_names(is_open.shape[1]),
        "instructions": rows.episode.instructions,
        "text_changes": [
            [int(seen.searchsorted(at)), text] for at, text in rows.episode.text_changes
        ],
        "path": _numbers(rows.episode.states[..., POSITION]),
        "states": _shown(rows.episode.states[keys], is_open[keys]),
        "commands": None if rows.commands is None else _shown(then, is_open[targets]),
        "pairs": np.searchsorted(keys, np.column_stack([seen, targets])).tolist(),
        "times": times[keys].tolist(),
        "has_steps": rows.steps is not None,
        "fps": rows.episode.fps,
        "lanes": [
            list(zip(times[at].tolist(), hand[at].tolist(), strict=True))
            for hand, at in zip(is_open.T, changes.T, strict=True)
        ],
        "reasons": [reasons.get(at) for at in keys.tolist()],
        "rows": None if rows.numbers is None else rows.numbers.tolist(),
        "joints": joints,
        "metres": _numbers(metres),
        "degrees": _numbers(degrees),
        "idle": rows.are_idle.tolist(),
    }
    room = budget - len(as_script(payload)) - 8 * len(keys) - 100
    return payload | _shots_within(rows, seen.tolist(), room)


def _shots_within(rows: EpisodeRows, seen: list[int], room: int) -> dict[str, Any]:
    shots: dict[int, list[dict[str, Any]]] = {}
    sizes: dict[int, int] = {}
    size = 0
    every = 1
    for row, at in enumerate(seen):
        if row % every == 0:
            shots[row] = [_shot_payload(shot) for shot in shots_at(rows, at)]
            sizes[row] = len(as_script(shots[row]))
            size += sizes[row]
        while size > room and shots:
            every *= 2
            kept = [n for n in shots if n % every == 0 and every <= 2 * len(seen)]
            shots = {n: shots[n] for n in kept}
            size = sum(sizes[n] for n in kept)
    return {"every": every, "shots": [shots.get(row) for row in range(len(seen))]}


def _reasons(rows: EpisodeRows, at: int, before: int, last: int) -> list[str]:
    """Why a step is a keyframe. Some stores know only of the grippers and of the two ends."""
    old, new = rows.is_open[[before, at]]
    names = ["gripper"] if len(new) == 1 else hand_names(len(new))
    grips = []
    for h in np.flatnonzero(old != new):
        grips.append(f"{names[h]} {'opens' if new[h] else 'closes'}")
    others = list(rows.keyframes[at])
    if not others and at in (before, last):
        others = ["first" if at == before else "last"]
    if grips and "gripper" in others:
        others.remove("gripper")
    return [*grips, *(text.replace("_", " ") for text in others)] or ["reason not recorded"]


def _shot_payload(shot: Shot) -> dict[str, Any]:
    scale = min(1.0, MOST_PIXELS / max(shot.size))
    size = (max(round(shot.size[0] * scale), 1), max(round(shot.size[1] * scale), 1))
    return {
        "camera": shot.camera,
        "height": size[0],
        "width": size[1],
        "intrinsics": _numbers(resize.scale_intrinsics(shot.intrinsics, shot.size, size)),
        "pose": _numbers(shot.camera_to_world[:3]) if shot.is_calibrated else None,
        "rgb": None if shot.rgb is None else _jpeg(resize.resize_colour(shot.rgb, size)),
        "depth": None if shot.depth is None else _depth(resize.resize_nearest(shot.depth, size)),
        "absence": shot.absence,
    }


def _jpeg(rgb: Array) -> str:
    stream = io.BytesIO()
    require("PIL.Image").fromarray(rgb).save(stream, "JPEG", quality=88, subsampling=0)
    return base64.b64encode(stream.getvalue()).decode()


def _depth(metres: Array) -> str:
    """Float16 bits as differences from the pixel before: all low bytes, then all high, deflated."""
    with np.errstate(over="ignore", invalid="ignore"):
        bits = metres.astype(np.float16).view(np.uint16).reshape(-1)
    steps = np.diff(bits, prepend=np.uint16(0)).astype("<u2")
    planes = steps.view(np.uint8).reshape(-1, 2).T.tobytes()
    return base64.b64encode(deflate.zlib_compress(planes, 6)).decode()
