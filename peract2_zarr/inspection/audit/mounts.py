"""A wrist camera is rigid in its hand's frame. If it is not, find the mistake that explains it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.geometry import matrix_to_quat_xyzw, pose_to_matrix, rotation_angle
from peract2_zarr.geometry.poses import POSE
from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.mistakes import INVERTED
from peract2_zarr.inspection.audit.moments import is_on_a_wrist
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array

_STEPS = 12
_METRES, _DEGREES = 0.015, 6.0  # RLBench's are rigid to half a millimetre; real ones are not.
_REACH = 0.4  # No wrist camera is further from its hand.
_CAUSES = (
    "",
    "the arms are swapped",
    "the quaternions are wxyz, not xyzw",
    "the quaternions were reordered to xyzw once too often",
    INVERTED,
)


class Mount(NamedTuple):
    """One camera in its hand's frame in one episode, as it is and under each of `_CAUSES`."""

    offsets: Array  # (causes, 3)
    metres: Array  # (causes,) how far it moves within that frame
    degrees: Array

    @property
    def rigid(self) -> Array:
        near = np.linalg.norm(self.offsets, axis=1) < _REACH
        return (self.metres < _METRES) & (self.degrees < _DEGREES) & near


def measure_mounts(rows: EpisodeRows) -> dict[str, Mount]:
    if rows.numbers is not None:
        seen = rows.observed
    else:
        seen = np.arange(len(rows.episode) - 1)
    steps = seen[np.unique(np.linspace(0, len(seen) - 1, _STEPS).astype(int))]
    poses = rows.episode.states[steps, :, POSE]
    mounts = {}
    for camera in filter(_may_be_on_a_wrist, rows.cameras):
        if not rows.episode.cameras.is_calibrated(camera):
            continue
        to_world = np.array([rows.episode.cameras.calibration(camera, step)[0] for step in steps])
        if not np.isfinite(to_world).all() or not np.linalg.det(to_world).all():
            continue
        travel = np.ptp(to_world[:, :3, 3], axis=0).max()
        if camera.startswith("camera_") and travel < 0.02:
            continue  # A nameless camera counts only if it moves.
        options = [
            _mount(poses, hand, to_world) for hand in _possible_hands(camera, rows.episode.hands)
        ]
        mounts[camera] = min(options, key=_unlikeliness)
    return mounts


def _possible_hands(camera: str, hands: int) -> Sequence[int]:
    if hands == 2 and "left" in camera:
        return [0]
    if hands == 2 and "right" in camera:
        return [1]
    return range(hands)


def _unlikeliness(mount: Mount) -> tuple[bool, bool, float]:
    return not mount.rigid[0], not mount.rigid.any(), mount.metres[0]


def _may_be_on_a_wrist(camera: str) -> bool:
    return is_on_a_wrist(camera) or re.match(r"camera_\d", camera) is not None


def _mount(poses: Array, hand: int, to_world: Array) -> Mount:
    own = poses[:, hand]
    other = poses[:, hand - 1]
    as_wxyz = own[:, [0, 1, 2, 4, 5, 6, 3]]
    reordered_back = own[:, [0, 1, 2, 6, 3, 4, 5]]
    readings = [own, other, as_wxyz, reordered_back, own]
    cameras = np.stack([to_world, to_world, to_world, to_world, np.linalg.inv(to_world)])
    local = np.linalg.inv(pose_to_matrix(np.stack(readings))) @ cameras
    offsets = np.median(local[..., :3, 3], axis=1)
    away = np.linalg.norm(local[..., :3, 3] - offsets[:, None], axis=-1)
    quats = matrix_to_quat_xyzw(local[..., :3, :3])
    middle = quats[np.arange(len(quats)), away.argmin(axis=1)]
    turned = np.degrees(rotation_angle(quats, middle[:, None]))
    return Mount(offsets, *np.quantile([away, turned], 0.75, axis=2))


def judge_mounts(episodes: Sequence[dict[str, Mount]]) -> Iterator[tuple[int, Problem]]:
    """Each faulty episode's position, and the fault. If a hand hardly turns, the others tell."""
    sound = defaultdict[str, list[Array]](list)
    for mounts in episodes:
        for camera, mount in mounts.items():
            if mount.rigid[0]:
                sound[camera].append(mount.offsets[0])
    usual = {camera: np.median(found, axis=0) for camera, found in sound.items() if len(found) > 2}
    for at, mounts in enumerate(episodes):
        for camera, mount in mounts.items():
            problem = _judge(camera, mount, usual.get(camera))
            if problem is not None:
                yield at, problem


def _judge(camera: str, mount: Mount, usual: Array | None) -> Problem | None:
    reach = np.linalg.norm(mount.offsets, axis=1)
    if usual is None:
        off = np.zeros(len(reach))
    else:
        off = np.linalg.norm(mount.offsets - usual, axis=1)
    fits = mount.rigid & (off < _METRES)
    fits[1] &= reach[1] != reach[0]  # With one arm there is no other.
    nearer_the_other = fits[1] and reach[1] < reach[0] / 2
    if mount.rigid[0] and not (nearer_the_other or (fits.any() and off[0] > 2 * _METRES)):
        return None
    found = f"{camera} is {reach[0]:.2f} m from its hand, and not where it is in other episodes"
    if mount.metres[0] >= _METRES or mount.degrees[0] >= _DEGREES:
        found = (
            f"{camera} moves by {mount.metres[0]:.3f} m and {mount.degrees[0]:.0f} degrees in its "
            "hand's frame"
        )
    elif usual is None:
        found = f"{camera} is {reach[0]:.2f} m from its hand"
    explaining = fits if fits[1:].any() else mount.rigid
    candidates = np.flatnonzero(explaining[1:]) + 1
    cause = None
    advice = "No usual mistake explains it: check its calibration and its timing"
    if len(candidates):
        best = min(candidates, key=lambda at: mount.metres[at] + mount.degrees[at] / 500)
        cause = _CAUSES[best]
        advice = f"It is rigid to {mount.metres[best]:.3f} m if {cause}"
    values = {"metres": mount.metres[0], "degrees": mount.degrees[0], "metres_from_hand": reach[0]}
    return Problem("wrist_camera", f"{found}. {advice}.", values, [camera], cause)
