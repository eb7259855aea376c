"""Whether each camera gives a live picture and real depth, judged by a few moments."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.moments import (
    Moment,
    cameras_in,
    can_project,
    is_fixed,
    is_on_a_wrist,
    of_camera,
    project,
)
from peract2_zarr.model.frames import thinning_stride
from peract2_zarr.rows.shots import Shot
from peract2_zarr.schema import Array

_BLACK = 8  # Of 255. A covered sensor has some noise, and video adds more.
_CHANGED = 12
_FEWEST_CHANGED = 0.0005  # As shares of a frame's pixels.
_FEWEST_WITH_DEPTH = 0.01
_FAR_MOVE = 0.1  # Metres.
_FEWEST_PIXELS = 3  # By which a hand has to move in the frame.

Seen = tuple[Array, Shot]  # The hands, and what one camera has.


@dataclass
class Stillness:
    """The cameras that may have frozen, each with its fault, which other episodes confirm."""

    unchanged: dict[str, Problem] = field(default_factory=dict)  # In the whole episode.
    stalled: dict[str, Problem] = field(default_factory=dict)  # For a long part of it.
    changing: set[str] = field(default_factory=set)


def dead_signals(moments: Sequence[Moment]) -> tuple[list[Problem], Stillness]:
    problems = []
    stillness = Stillness()
    for camera in cameras_in(moments):
        seen = of_camera(moments, camera)
        fixed = is_fixed(moments, camera)
        found = [*_black(seen, fixed), *_without_depth(seen, fixed), *_depth_buffer(seen, fixed)]
        if not found and len(moments[0].hands):
            found = list(_frozen(seen, fixed, stillness))
        problems += [problem._replace(cameras=[camera]) for problem in found]
    buffers = [problem.cameras[0] for problem in problems if problem.kind == "depth_buffer"]
    if buffers:  # One renderer has made them all.
        for camera in cameras_in(moments):
            if camera not in buffers:
                found = list(_depth_buffer(of_camera(moments, camera), False, is_likely=True))
                problems += [problem._replace(cameras=[camera]) for problem in found]
    return problems, stillness


def judge_stillness(episodes: Sequence[Stillness]) -> Iterator[tuple[int, Problem]]:
    """A fixed camera may simply not see the hands, unless it does in most other episodes."""
    changing = Counter[str]()
    unchanged = Counter[str]()
    stalled = Counter[str]()
    for episode in episodes:
        changing.update(episode.changing)
        unchanged.update(episode.unchanged.keys())
        stalled.update(episode.stalled.keys())
    for at, episode in enumerate(episodes):
        for camera, problem in episode.unchanged.items():
            if changing[camera] >= unchanged[camera]:
                yield at, problem._replace(cameras=[camera])
        for camera, problem in episode.stalled.items():
            if stalled[camera] <= max(changing[camera] / 3, 1):
                yield at, problem._replace(cameras=[camera])


def thinned(frame: Array) -> Array:
    stride = thinning_stride(*frame.shape[:2])
    return frame[::stride, ::stride]


def is_black(frame: Array) -> bool:
    return bool(np.count_nonzero(frame > _BLACK) < _FEWEST_CHANGED * frame.size)


def changed_share(one: Array, other: Array) -> float:
    """Of two frames' values, of which the first are signed. 0 if noise may account for it."""
    if one.shape != other.shape:
        return 1
    share = np.count_nonzero(np.abs(one - other) > _CHANGED) / one.size
    return share if share >= _FEWEST_CHANGED else 0


def _is_dead(are_dead: list[bool], fixed: bool) -> bool:
    """A wrist camera is at times pressed against an object, or inside one."""
    if fixed:
        return any(are_dead)
    return bool(are_dead) and all(are_dead[-2:]) and all(are_dead[1:])


def _black(seen: Sequence[Seen], fixed: bool) -> Iterator[Problem]:
    frames = [thinned(shot.rgb) for _, shot in seen if shot.rgb is not None]
    are_black = list(map(is_black, frames))
    if _is_dead(are_black, fixed):
        count = sum(are_black)
        yield Problem(
            "camera_black",
            f"{seen[0][1].camera} is black in {count} of the {len(frames)} frames that were "
            "examined. It was covered, unplugged or not yet running.",
            {"black_frames": count, "frames": len(frames)},
        )


def _without_depth(seen: Sequence[Seen], fixed: bool) -> Iterator[Problem]:
    shares = [(thinned(shot.depth) > 0).mean() for _, shot in seen if shot.depth is not None]
    are_empty = [share < _FEWEST_WITH_DEPTH for share in shares]
    if _is_dead(are_empty, fixed):
        count = sum(are_empty)
        yield Problem(
            "no_depth",
            f"{seen[0][1].camera} has no depth in {count} of the {len(shares)} frames that were "
            "examined. The sensor was off, or everything was out of its range.",
            {"frames_without_depth": count, "frames": len(shares)},
        )


def _depth_buffer(seen: Sequence[Seen], fixed: bool, is_likely: bool = False) -> Iterator[Problem]:
    """Such values never pass 1. They crowd just below it, or hide hands that are further away."""
    frames = [thinned(shot.depth).ravel() for _, shot in seen if shot.depth is not None]
    values = np.concatenate(frames or [np.zeros(0)]).astype(np.float32)
    values = values[values > 0]
    if not len(values) or values.max() > 1 or values.min() == values.max():
        return
    hands = [project(*view) for view in seen if can_project(view[1])]
    distances = []
    for hand in hands:
        distances.extend(hand.depths[hand.are_in_frame].tolist())
    hides_the_hands = fixed and bool(distances) and np.median(distances) > 1.1
    if values.min() > 0.9 or hides_the_hands or (is_likely and np.median(values) > 0.8):
        yield Problem(
            "depth_buffer",
            f"The depth of {seen[0][1].camera} lies between {values.min():.3f} and "
            f"{values.max():.3f} everywhere, as a renderer's raw z-buffer does. Convert it to "
            "metres with the clipping planes.",
            {"least": float(values.min()), "greatest": float(values.max())},
        )


def _frozen(seen: Sequence[Seen], fixed: bool, stillness: Stillness) -> Iterator[Problem]:
    """From some moment to the last, since a camera that has frozen stays so."""
    camera = seen[0][1].camera
    for kind in ("rgb", "depth"):
        own = [(hands, shot) for hands, shot in seen if getattr(shot, kind) is not None]
        frames = [thinned(getattr(shot, kind)) for _, shot in own]
        first = len(frames) - 1
        while first > 0 and _are_alike(frames[first - 1], frames[-1]):
            first -= 1
        if first > 0:
            stillness.changing.add(camera)
        pairs = list(itertools.combinations(own[max(first, 0) :], 2))
        metres = max((float(_travel(a, b).max()) for a, b in pairs), default=0)
        problem = Problem(
            "camera_frozen",
            f"The {'colour' if kind == 'rgb' else kind} of {camera} stays the same while a hand "
            f"moves by {metres:.2f} m. The camera has stopped, or its last frame was repeated.",
            {"hand_metres": metres},
        )
        if any(_has_to_change(a, b, fixed) for a, b in pairs):
            yield problem
            return
        if fixed and first == 0 and metres > _FAR_MOVE and camera not in stillness.changing:
            stillness.unchanged.setdefault(camera, problem)


def _are_alike(one: Array, other: Array) -> bool:
    if one.shape != other.shape or one.dtype != np.uint8:
        return np.array_equal(one, other, equal_nan=True)
    return not changed_share(one.astype(np.int16), other)


def _travel(one: Seen, other: Seen) -> Array:
    return np.linalg.norm(one[0] - other[0], axis=-1)


def _has_to_change(one: Seen, other: Seen, fixed: bool) -> bool:
    """Whether the recording itself proves that the camera saw something else."""
    have_moved = _travel(one, other) > _FAR_MOVE
    shot = one[1]
    if not can_project(shot):  # A wrist camera may be that of the arm which stands.
        return bool(have_moved.all() if is_on_a_wrist(shot.camera) else have_moved.any())
    if not fixed:
        shift = np.linalg.norm(shot.camera_to_world[:3, 3] - other[1].camera_to_world[:3, 3])
        return bool(shift > _FAR_MOVE / 2)
    before = project(*one)
    after = project(*other)
    pixels = np.hypot(before.columns - after.columns, before.rows - after.rows)
    have_moved = (_travel(one, other) > _FAR_MOVE / 2) & (pixels >= _FEWEST_PIXELS)
    return bool((have_moved & (_are_visible(*one) | _are_visible(*other))).any())


def _are_visible(hands: Array, shot: Shot) -> Array:
    seen = project(hands, shot)
    if shot.depth is None:
        return seen.are_in_frame
    is_hidden = shot.depth[seen.rows, seen.columns] < seen.depths - 2 * _FAR_MOVE
    return seen.are_in_frame & ~is_hidden
