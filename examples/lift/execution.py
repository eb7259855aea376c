"""Carry out targets as a simple robot does: in a straight line, and then the grippers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import peract2_zarr
from examples.lift.scene import FPS, OPEN_WIDTH, Array, Scene
from peract2_zarr import geometry

_METRES_A_SECOND = 0.25
_GRIP_STEPS = 6
_NOTICEABLE_WIDTH = 0.02

# The default before it bounded the path and followed a gripper's moves, for comparison.
EARLIER_RULES = {"rules": ["gripper", "waypoint", "pose_change"], "version": 1}


def go_to(scene: Scene, poses: Array, widths: Array, steps: int | None = None) -> None:
    """To (hands, 7) poses and (hands,) widths. By default at a steady speed."""
    start, held = scene.commanded_poses, scene.commanded_widths
    if steps is None:
        metres = np.linalg.norm(poses[:, :3] - start[:, :3], axis=1).max()
        steps = 1 + int(metres / _METRES_A_SECOND * FPS)
    for share in np.arange(1, steps + 1) / steps:
        positions = start[:, :3] + share * (poses[:, :3] - start[:, :3])
        quats = geometry.slerp(start[:, 3:], poses[:, 3:], np.full(2, share))
        scene.step(np.concatenate([positions, quats], axis=1), held if steps > 1 else widths)
    if steps > 1:
        is_grip = np.abs(widths - held).max() > _NOTICEABLE_WIDTH
        hold(scene, widths, _GRIP_STEPS if is_grip else 1)


def hold(scene: Scene, widths: Array, steps: int) -> None:
    for _ in range(steps):
        scene.step(scene.commanded_poses, widths)


def succeeds(scene: Scene) -> bool:
    """Whether the pot is still up half a second later."""
    hold(scene, scene.commanded_widths, FPS // 2)
    return scene.is_lifted()


def replay(scene: Scene, path: Path, placements: Sequence[int]) -> int:
    """Execute only a store's targets, at the recorded pace. Returns how many episodes succeed."""
    store = peract2_zarr.open_store(path, arrays=["action", "frame_id"])
    successes = 0
    for at, placement in enumerate(placements):
        rows = store.episode(at)
        durations = np.diff(rows["frame_id"], append=store.metadata.episodes[at].last_step or 0)
        scene.reset(placement)
        for target, steps in zip(rows["action"][:, 0].astype(float), durations, strict=True):
            go_to(scene, target[:, :7], target[:, 7] * OPEN_WIDTH, steps)
        successes += succeeds(scene)
    return successes
