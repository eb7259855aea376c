"""A MuJoCo camera as this package takes it. The frames are cast as rays, so no OpenGL is needed."""

from typing import Any

import mujoco
import numpy as np

from examples.lift.scene import Array, Scene

NAME = "front"
SIZE = 64


def camera_to_world(scene: Scene) -> Array:
    """MuJoCo's cameras look along -z with y up. Ours look along z with y down."""
    camera = scene.data.camera(NAME)
    transform = np.eye(4)
    transform[:3, :3] = camera.xmat.reshape(3, 3) * [1, -1, -1]
    transform[:3, 3] = camera.xpos
    return transform


def intrinsics(scene: Scene) -> Array:
    """A pixel's coordinates are those of its centre, so the middle is at (size - 1) / 2."""
    field_of_view = np.radians(scene.model.camera(NAME).fovy[0])
    focal, middle = SIZE / 2 / np.tan(field_of_view / 2), (SIZE - 1) / 2
    return np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]])


def render(scene: Scene) -> tuple[Array, Array]:
    """Flat colour (H, W, 3), and depth (H, W) in metres along the optical axis."""
    rows, columns = np.indices((SIZE, SIZE)).reshape(2, -1)
    rays = np.column_stack([columns, rows, np.ones(SIZE**2)]) @ np.linalg.inv(intrinsics(scene)).T
    transform = camera_to_world(scene)
    # A ray's length along the optical axis is 1, so its distance to a hit is the depth.
    hits, depth = np.empty(SIZE**2, np.int32), np.empty(SIZE**2)
    mujoco.mj_multiRay(
        m=scene.model,
        d=scene.data,
        pnt=transform[:3, 3].copy(),
        vec=(rays @ transform[:3, :3].T).ravel(),
        geomgroup=None,
        flg_static=1,
        bodyexclude=-1,
        geomid=hits,
        dist=depth,
        normal=None,
        nray=SIZE**2,
        cutoff=10,
    )
    is_hit = hits >= 0
    colour = np.rint(255 * scene.model.geom_rgba[hits, :3] * is_hit[:, None]).astype(np.uint8)
    return colour.reshape(SIZE, SIZE, 3), np.where(is_hit, depth, 0).reshape(SIZE, SIZE)


def calibration(scene: Scene) -> dict[str, Any]:
    """As `StoreWriter.add_arrays` and `PolicyAdapter.encode` take it."""
    return {"extrinsics": {NAME: camera_to_world(scene)}, "intrinsics": {NAME: intrinsics(scene)}}


class RenderedFrames:
    """One kind of frame for each step of a recording, rendered only when a row needs it."""

    def __init__(self, scene: Scene, states: Array, kind: str) -> None:
        self._scene, self._states, self._part = scene, states, ("rgb", "depth").index(kind)

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, step: int) -> Array:
        self._scene.data.qpos = self._states[step]
        mujoco.mj_kinematics(self._scene.model, self._scene.data)
        return render(self._scene)[self._part]
