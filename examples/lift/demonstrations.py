"""Scripted demonstrations, from a planner's clean ones to a person's noisy ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

import peract2_zarr
from examples.lift import camera
from examples.lift.scene import FPS, OPEN_WIDTH, Array, Scene, pointing_down

Style = Literal["clean", "smooth", "noisy"]
Gripper = Literal["binary", "continuous"]

_ABOVE = np.array([0, 0, 0.15])
_LEG_STEPS = (18, 24, 26, 16, 26, 8)  # Up, across, down, close, lift and hold.
_CLOSING = 3
_STOP_STEPS = 6
_BLEND_STEPS = 5.0


@dataclass(frozen=True)
class Demonstration:
    placement: int
    arrays: dict[str, Any]  # The arguments of `add_arrays`, without any camera.
    states: Array  # The simulator's at each step, from which frames can be rendered.
    succeeded: bool


def _blurred(values: Array, steps: float) -> Array:
    """Along the first axis, with a Gaussian."""
    times = np.arange(len(values))
    weights = np.exp(-0.5 * ((times[:, None] - times) / steps) ** 2)
    return np.tensordot(weights / weights.sum(axis=1, keepdims=True), values, 1)


def _script(scene: Scene, style: Style, random: np.random.Generator) -> tuple[Array, Array]:
    """For each step, the hands' x, y, z and yaw (steps, hands, 4), and how open they are."""
    start, handles = scene.poses()[:, :3], scene.handles()
    places = [start, start + _ABOVE, handles + _ABOVE, handles, handles, *[handles + _ABOVE] * 2]
    yaws = [0, 0, *[scene.yaw] * 5]
    corners = np.dstack([places, np.repeat(yaws, 2).reshape(-1, 2)])
    path, opening = [], []
    for leg, steps in enumerate(_LEG_STEPS):
        pace = random.uniform(0.8, 1.3) if style == "noisy" else 1
        shares = np.linspace(0, 1, round(steps * pace))
        if style == "clean":
            shares = np.append((1 - np.cos(np.pi * shares)) / 2, np.ones(_STOP_STEPS))
        path.append(corners[leg] + shares[:, None, None] * (corners[leg + 1] - corners[leg]))
        opening.append(1 - shares if leg == _CLOSING else np.full(len(shares), leg < _CLOSING))
    poses, is_open = np.concatenate(path), np.concatenate(opening)
    if style != "clean":
        poses = _blurred(poses, _BLEND_STEPS)
    if style == "noisy":
        # A person is careless in the air, and careful near the handles and while holding them.
        freedom = np.linalg.norm(poses[..., :3] - handles, axis=-1) / 0.12 * is_open[:, None]
        wander = _blurred(random.normal(0, 0.035, poses.shape), 4)
        poses += wander * np.clip(freedom, 0.15, 1)[..., None]
        poses += random.normal(0, 0.0007, poses.shape)
    return poses, is_open


def demonstrate(scene: Scene, placement: int, style: Style, gripper: Gripper) -> Demonstration:
    scene.reset(placement)
    random = np.random.default_rng([placement, 1])
    script, opening = _script(scene, style, random)
    poses = pointing_down(script[..., :3], script[..., 3])
    shares = np.column_stack([opening, opening])
    if gripper == "binary":
        shares = (shares > 0.5).astype(float)
    elif style == "noisy":
        shares = np.clip(shares + random.normal(0, 0.01, shares.shape), 0, 1)
    widths = shares * OPEN_WIDTH

    measured_poses, measured_widths, states = [], [], []
    for step in range(len(poses)):
        measured_poses.append(scene.poses())
        measured_widths.append(scene.widths())
        states.append(scene.data.qpos.copy())
        scene.step(poses[step], widths[step])

    arrays: dict[str, Any] = {"poses": np.array(measured_poses)}
    if gripper == "binary":  # As in RLBench, which records only whether a gripper is open.
        arrays["gripper_open"] = widths
    else:
        arrays["gripper_open"] = np.array(measured_widths)
        arrays["command"] = {"gripper_open": widths, "poses": poses}
    return Demonstration(placement, arrays, np.array(states), scene.is_lifted())


def write_store(
    scene: Scene,
    demonstrations: Iterable[Demonstration],
    path: Path,
    with_frames: bool = True,
    **settings: Any,
) -> Path:
    """`settings` are the package's, such as `preset`."""
    settings |= {"fps": FPS, "gripper_range": (0, OPEN_WIDTH), "joints": False, "compact": True}
    with peract2_zarr.StoreWriter(path, overwrite=True, **settings) as writer:
        for demonstration in demonstrations:
            arrays = dict(demonstration.arrays)
            if with_frames:
                arrays |= camera.calibration(scene)
                for kind in ("rgb", "depth"):
                    arrays[kind] = {
                        camera.NAME: camera.RenderedFrames(scene, demonstration.states, kind)
                    }
            writer.add_arrays("lift_pot", origin=f"placement{demonstration.placement}", **arrays)
    return path
