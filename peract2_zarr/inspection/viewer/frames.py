"""The frames of a page: which episodes get how many, and each as JSON."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.inspection.viewer.payload import as_script, deflated
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.extras import require
from peract2_zarr.rows import resize
from peract2_zarr.rows.collection import EpisodeCollection
from peract2_zarr.rows.shots import Shot, shots_at
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array
from peract2_zarr.selection.filters import spread

MOST_PIXELS = 320  # Longer sides are reduced to this.
_FEWEST_ROWS = 12  # With fewer frames, an episode does not show what happens.
_MANY_ROWS = 50  # Frames are then watched as a film, and need less quality.
_SPARE = 1.15  # Other rows may be so much larger than the one that was measured.
_FLAGGED = 3  # An episode with a finding gets so many shares.


class Wish(NamedTuple):
    rows: int
    row_bytes: int
    is_flagged: bool


class Frames(NamedTuple):
    script: str  # By row, its shots.
    rows: int  # How many have any.
    fault: str | None = None


def row_bytes(rows: EpisodeRows) -> int:
    return round(_SPARE * len(_row_script(rows, len(rows.observed) // 2)))


def shares_of(wishes: Sequence[Wish], room: int) -> list[int]:
    """The bytes for each episode. If not all can have a few rows, the first ones come first."""
    shares = []
    for wish in wishes:
        least = min(wish.rows, _FEWEST_ROWS) * wish.row_bytes
        shares.append(least if least <= room else room if room >= wish.row_bytes else 0)
        room -= shares[-1]
    lacking = [
        wish.rows * wish.row_bytes - share for wish, share in zip(wishes, shares, strict=True)
    ]
    weights = [
        lack * (_FLAGGED if wish.is_flagged else 1)
        for lack, wish in zip(lacking, wishes, strict=True)
    ]
    left = sum(weights)
    for at in sorted(range(len(wishes)), key=lambda at: not wishes[at].is_flagged):
        if weights[at]:
            more = min(lacking[at], room * weights[at] // left)
            shares[at] += more
            room -= more
            left -= weights[at]
    return [share + room // len(shares) if share else 0 for share in shares]


def frames_within(collection: EpisodeCollection, job: tuple[int, int]) -> Frames:
    """`job` is an episode's position and its bytes. The rows that get frames are evenly spread."""
    position, room = job
    scripts: dict[int, str] = {}
    fault = None
    try:
        rows = collection.load(collection.refs[position])
        every = range(len(rows.observed))
        count = room // row_bytes(rows)
        for row in spread(every, len(every) if len(every) <= _FEWEST_ROWS else max(count, 1)):
            scripts[row] = _row_script(rows, row)
    except DataError as error:
        if not collection.skips_bad_episodes:
            raise
        fault = str(error)
    kept = list(scripts)
    while sum(len(scripts[row]) + 1 for row in kept) > room:
        kept = spread(list(scripts), len(kept) - 1 - len(kept) // 20)
    return Frames("{" + ",".join(scripts[row] for row in kept) + "}", len(kept), fault)


def _row_script(rows: EpisodeRows, row: int) -> str:
    is_a_film = len(rows.observed) > _MANY_ROWS
    shots = [_shot_payload(shot, is_a_film) for shot in shots_at(rows, int(rows.observed[row]))]
    return f'"{row}":{as_script(shots)}'


def _numbers(values: Array) -> Any:
    """JSON has no NaN, so such a value becomes null."""
    rounded = np.round(values, 5).astype(object)
    rounded[~np.isfinite(values)] = None
    return rounded.tolist()


def _shot_payload(shot: Shot, is_a_film: bool) -> dict[str, Any]:
    scale = min(1.0, MOST_PIXELS / max(shot.size))
    size = (max(round(shot.size[0] * scale), 1), max(round(shot.size[1] * scale), 1))
    payload: dict[str, Any] = {"camera": shot.camera, "height": size[0], "width": size[1]}
    if shot.is_calibrated:
        payload["intrinsics"] = _numbers(resize.scale_intrinsics(shot.intrinsics, shot.size, size))
        payload["pose"] = _numbers(shot.camera_to_world[:3])
    if shot.rgb is None:
        payload["absence"] = shot.absence
    else:
        payload["rgb"] = _jpeg(shot, size, is_a_film)
    if shot.depth is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            payload["depth"] = deflated(resize.resize_nearest(shot.depth, size).astype(np.float16))
    return payload


def _jpeg(shot: Shot, size: resize.Size, is_a_film: bool) -> str:
    """Pillow resizes faster, but half a pixel apart from the intrinsics."""
    image = require("PIL.Image")
    assert shot.rgb is not None
    if shot.is_calibrated:
        picture = image.fromarray(resize.resize_colour(shot.rgb, size))
    else:
        picture = image.fromarray(np.ascontiguousarray(shot.rgb)).resize(size[::-1], image.BOX)
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=70 if is_a_film else 88, subsampling=2 if is_a_film else 0)
    return base64.b64encode(stream.getvalue()).decode()
