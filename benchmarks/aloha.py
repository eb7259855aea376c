"""Execute a store's joint targets in gym-aloha's cube transfer.

Only that package's model is used, so nothing is rendered. The recordings are ACT's HDF5 files, with
`cube_poses.json` above their folder: for each file's stem, the cube's position and wxyz quaternion.
"""

import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import mujoco
import numpy as np

import peract2_zarr
from peract2_zarr import geometry
from peract2_zarr.schema import Array

EPISODE_STEPS = 400
_FPS = 50
_FINGER_METRES = (0.01844, 0.058)  # Closed and open.
_START = (0, -0.96, 1.16, 0, -0.3, 0, 0.02239, -0.02239)  # Each arm's joints and fingers.
_ARMS = ("vx300s_left", "vx300s_right")
_GRIP_STEPS = 25


class CubeTransfer:
    def __init__(self, recordings: Path) -> None:
        package = importlib.util.find_spec("gym_aloha")
        assert package is not None and package.origin is not None
        xml = Path(package.origin).with_name("assets") / "bimanual_viperx_transfer_cube.xml"
        self._model = mujoco.MjModel.from_xml_path(str(xml))
        self._data = mujoco.MjData(self._model)
        self.cubes = json.loads((recordings / "cube_poses.json").read_text())
        self.episodes = {p.stem: self._read(p) for p in sorted(recordings.glob("*/*.hdf5"))}

    def _read(self, path: Path) -> dict[str, Any]:
        """The arguments of `add_arrays`."""
        with h5py.File(path) as file:
            names = ("observations/qpos", "observations/qvel", "action")
            measured, velocities, commanded = (file[name][:].reshape(-1, 2, 7) for name in names)
        return self._state(measured) | {
            "joint_velocities": velocities[..., :6],
            "command": self._state(commanded),
        }

    def _state(self, values: Array) -> dict[str, Array]:
        joints = values[..., :6]
        poses = np.array([self._hand_poses(angles) for angles in joints])
        return {"poses": poses, "joint_positions": joints, "gripper_open": values[..., 6]}

    def _hand_poses(self, angles: Array) -> Array:
        self._data.qpos[:16].reshape(2, 8)[:, :6] = angles
        mujoco.mj_kinematics(self._model, self._data)
        hands = [self._data.body(f"{arm}/gripper_link") for arm in _ARMS]
        quats = geometry.quat_wxyz_to_xyzw(np.array([hand.xquat for hand in hands]))
        return np.concatenate([[hand.xpos for hand in hands], quats], axis=1)

    def write_store(self, path: Path, **settings: Any) -> Path:
        with peract2_zarr.StoreWriter(
            path, overwrite=True, fps=_FPS, compact=True, **settings
        ) as w:
            for name, arrays in self.episodes.items():
                w.add_arrays("transfer_cube", origin=name, **arrays)
        return path

    def replay(self, path: Path, grips_while_moving: bool) -> int:
        """In straight lines at the recorded pace. Returns how many episodes succeed."""
        store = peract2_zarr.open_store(path)
        successes = 0
        for at, record in enumerate(store.metadata.episodes):
            rows = store.episode(at)
            durations = np.diff(rows["frame_id"], append=record.last_step or 0)
            self._reset(self.cubes[record.origin])
            now = rows["proprioception_joints"][0, 0]
            for target, steps in zip(rows["action_joints"][:, 0], durations, strict=True):
                if not grips_while_moving and steps > 1:
                    moved = np.column_stack([target[:, :6], now[:, 6]])
                    self._go(now, moved, steps)
                    now, steps = moved, _GRIP_STEPS * (np.abs(target - moved).max() > 0.01)
                self._go(now, target, steps)
                now = target
            self._go(now, now, _FPS // 2)
            successes += self._is_handed_over()
        return successes

    def try_policy(self, act: Callable[[int, Array], Array], cube: list[float]) -> bool:
        """`act` gets the step and the robot's state, and gives the commands for the next steps."""
        self._reset(cube)
        step = 0
        while step < EPISODE_STEPS:
            arms = self._data.qpos[:16].reshape(2, 8)
            grippers = (arms[:, 6] - _FINGER_METRES[0]) / np.ptp(_FINGER_METRES)
            for command in act(step, np.column_stack([arms[:, :6], grippers]).ravel()):
                self._go(command.reshape(2, 7), command.reshape(2, 7), 1)
                step += 1
        return self._is_handed_over()

    def _reset(self, cube: list[float]) -> None:
        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos = [*_START, *_START, *cube]
        self._data.ctrl = [*_START, *_START]
        mujoco.mj_forward(self._model, self._data)

    def _go(self, start: Array, end: Array, steps: int) -> None:
        for command in np.linspace(start, end, steps + 1)[1:]:
            fingers = np.interp(command[:, 6], (0, 1), _FINGER_METRES)
            self._data.ctrl = np.column_stack([command[:, :6], fingers, -fingers]).ravel()
            mujoco.mj_step(self._model, self._data, round(1 / _FPS / self._model.opt.timestep))

    def _is_handed_over(self) -> bool:
        """Whether the cube is in the left fingers, and off the table."""
        pairs = [{self._model.geom(at).name for at in pair} for pair in self._data.contact.geom]
        touching = set().union(*(pair for pair in pairs if "red_box" in pair))
        is_held = any(name.startswith(_ARMS[0]) and "finger" in name for name in touching)
        return is_held and "table" not in touching
