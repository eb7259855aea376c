"""The simulator, with the few calls that a robot's driver would have too."""

from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from peract2_zarr import geometry

Array = NDArray[Any]

HANDS = ("left", "right")
FPS = 25
OPEN_WIDTH = 0.09  # Metres between the fingers.
GRASP_HEIGHT = 0.06
_LIFTED_HEIGHT = 0.08


def pointing_down(positions: Array, yaws: Array) -> Array:
    """(..., 7) poses with xyzw quaternions, from (..., 3) positions and (...) radians."""
    zero = np.zeros_like(yaws)
    quats = np.stack([np.cos(yaws / 2), np.sin(yaws / 2), zero, zero], axis=-1)
    return np.concatenate([positions, quats], axis=-1)


class Scene:
    """The hands start beside the handles. Going straight there, a finger pushes the pot away."""

    def __init__(self) -> None:
        self.model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("scene.xml")))
        self.data = mujoco.MjData(self.model)
        self._substeps = round(1 / FPS / self.model.opt.timestep)

    def reset(self, placement: int) -> None:
        """Each number gives another place for the pot, and another start for the hands."""
        random = np.random.default_rng([placement, 0])
        mujoco.mj_resetData(self.model, self.data)
        x, y = random.uniform(-0.04, 0.04, 2)
        self.yaw = random.uniform(-0.2, 0.2)
        self.data.joint("pot").qpos = [x, y, 0, np.cos(self.yaw / 2), 0, 0, np.sin(self.yaw / 2)]
        starts = np.array([[-0.18, 0.15, 0.07], [-0.18, -0.15, 0.07]])
        starts += random.uniform(-0.015, 0.015, (2, 3))
        self._aim(pointing_down(starts, np.zeros(2)), np.full(2, OPEN_WIDTH))
        driven = self.model.jnt_qposadr[self.model.actuator_trnid[:, 0]]
        self.data.qpos[driven] = self.data.ctrl
        mujoco.mj_forward(self.model, self.data)

    def _aim(self, poses: Array, widths: Array) -> None:
        rotations = geometry.quat_xyzw_to_matrix(poses[:, 3:7])
        yaws = np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0])
        self.data.ctrl = np.column_stack([poses[:, :3], yaws, widths / 2, widths / 2]).ravel()
        self.commanded_poses, self.commanded_widths = poses, widths

    def step(self, poses: Array, widths: Array) -> None:
        """Command (hands, 7) poses and (hands,) metres between the fingers, for one step."""
        self._aim(poses, widths)
        mujoco.mj_step(self.model, self.data, self._substeps)
        mujoco.mj_kinematics(self.model, self.data)

    def poses(self) -> Array:
        """(hands, 7) as measured."""
        sites = [self.data.site(hand) for hand in HANDS]
        positions = np.array([site.xpos for site in sites])
        quats = geometry.matrix_to_quat_xyzw(np.array([site.xmat.reshape(3, 3) for site in sites]))
        return np.concatenate([positions, quats], axis=1)

    def widths(self) -> Array:
        """(hands,) as measured. Fingers that hold a handle stay 24 mm apart."""
        joint = self.data.joint
        return np.array([joint(f"{h}_finger").qpos[0] + joint(f"{h}_thumb").qpos[0] for h in HANDS])

    def handles(self) -> Array:
        """(hands, 3) where each hand has to be to grasp."""
        positions = np.array([self.data.geom(f"{hand}_handle").xpos for hand in HANDS])
        positions[:, 2] = GRASP_HEIGHT
        return positions

    def is_lifted(self) -> bool:
        """Whether the pot is level and well off the table."""
        pot = self.data.body("pot")
        is_level = pot.xmat.reshape(3, 3)[2, 2] > 0.95
        return bool(is_level and pot.xpos[2] > _LIFTED_HEIGHT)
