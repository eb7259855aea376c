"""Turn joint positions into a hand's poses, through a URDF or MJCF model."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import deflate
import numpy as np

from peract2_zarr.geometry import matrix_to_quat_xyzw
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import listing, one_line, unknown
from peract2_zarr.schema import Array

_MODEL_BYTES = 20_000_000
# What kinematics does not need, and what may name files or each other. Geoms go last.
_UNNEEDED = (
    "keys",
    "sensors",
    "actuators",
    "equalities",
    "tendons",
    "pairs",
    "excludes",
    "skins",
    "lights",
    "cameras",
    "geoms",
    "meshes",
    "hfields",
    "materials",
    "textures",
)
# How far a joint may be past its limits, since calibration is rough and limits are cautious.
_SPARE_RADIANS = 1.0
_SPARE_METRES = 0.2
ENDLESS_RADIANS = 8 * np.pi


@dataclass(frozen=True, eq=False)
class Chain:
    """Joints that are not among `joints` stay where the model has them."""

    model: Any
    joints: tuple[str, ...]
    tip: str
    is_site: bool

    def poses(self, positions: Array) -> Array:
        """(steps, 7) of the tip in the model's world, from (steps, joints)."""
        mujoco = require("mujoco")
        data = mujoco.MjData(self.model)
        addresses = [int(self.model.joint(name).qposadr[0]) for name in self.joints]
        if self.is_site:
            tip = data.site(self.tip)
        else:
            tip = data.body(self.tip)
        places = np.empty((len(positions), 3))
        rotations = np.empty((len(positions), 9))
        for step, values in enumerate(positions):
            data.qpos[addresses] = values
            mujoco.mj_kinematics(self.model, data)
            places[step] = tip.xpos
            rotations[step] = tip.xmat
        quats = matrix_to_quat_xyzw(rotations.reshape(-1, 3, 3))
        return np.concatenate([places, quats], axis=1)

    def plausible_range(self, name: str) -> tuple[float, float]:
        """A joint's limits with some room. What lies outside is in another unit."""
        joint = self.model.joint(name)
        if not joint.limited[0]:
            return -ENDLESS_RADIANS, ENDLESS_RADIANS
        slides = joint.type[0] == require("mujoco").mjtJoint.mjJNT_SLIDE
        spare = _SPARE_METRES if slides else _SPARE_RADIANS
        return float(joint.range[0] - spare), float(joint.range[1] + spare)

    @property
    def checksum(self) -> str:
        """It changes when the model would give other poses."""
        trials = np.eye(len(self.joints) + 1, len(self.joints))
        tenths_of_mm = np.rint(1e4 * self.poses(trials + 0.123)).astype("<i8")
        return f"{deflate.crc32(tenths_of_mm.tobytes()):08x}"


def chain_of(path: Path, joints: tuple[str, ...], tip: str) -> Chain:
    model = load_model(path)
    movable = joint_names(model)
    bodies = _names(model, "body")
    sites = _names(model, "site")
    for name in joints:
        if name not in movable:
            raise UsageError(f"In {path.name}: {unknown('joint', name, movable)}")
    if tip not in bodies and tip not in sites:
        raise UsageError(f"In {path.name}: {unknown('link or site', tip, [*bodies, *sites])}")
    is_site = tip not in bodies
    if is_site:
        body = int(model.site(tip).bodyid[0])
    else:
        body = model.body(tip).id
    carrying = _bodies_above(model, body)
    idle = [name for name in joints if model.joint(name).bodyid[0] not in carrying]
    if idle:
        raise UsageError(
            f"In {path.name}, {listing(idle)} does not move {tip}. Name the link at the end of "
            "this arm, and only the joints that lead to it."
        )
    return Chain(model, joints, tip, is_site)


def _bodies_above(model: Any, body: int) -> set[int]:
    bodies = set()
    while body:
        bodies.add(body)
        body = int(model.body_parentid[body])
    return bodies


def _names(model: Any, kind: str) -> list[str]:
    count = {"body": model.nbody, "site": model.nsite, "joint": model.njnt}[kind]
    names = [getattr(model, kind)(at).name for at in range(count)]
    return [name for name in names if name]


def joint_names(model: Any) -> list[str]:
    """Those that have one number each."""
    kinds = require("mujoco").mjtJoint
    simple = (int(kinds.mjJNT_HINGE), int(kinds.mjJNT_SLIDE))
    return [name for name in _names(model, "joint") if model.joint(name).type[0] in simple]


def link_names(model: Any) -> list[str]:
    return _names(model, "body")[1:]


def load_model(path: Path) -> Any:
    """Without any mesh, so that no other file is needed than those that an MJCF includes."""
    try:
        status = path.stat()
    except OSError as error:
        raise UsageError(
            f"The model {path} cannot be read ({error.strerror}). Give the path of the robot's "
            "URDF or MJCF, relative to the robot file."
        ) from error
    if status.st_size > _MODEL_BYTES or not path.is_file():
        raise UsageError(f"The model {path} is no file of at most 20 MB. Check the path.")
    return _compiled(path, status.st_mtime_ns)


@functools.lru_cache(4)
def _compiled(path: Path, _changed: int) -> Any:
    mujoco = require("mujoco")
    earlier = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _text: None)  # It would write a log into the current folder.
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        for kind in _UNNEEDED:
            for element in list(getattr(spec, kind)):
                spec.delete(element)
        spec.compiler.fusestatic = False  # A tip is usually a fixed link.
        spec.compiler.balanceinertia = True
        spec.compiler.boundmass = spec.compiler.boundinertia = 1e-6
        return spec.compile()
    except (ValueError, mujoco.FatalError) as error:
        raise UsageError(
            f"MuJoCo cannot read the model {path}: {one_line(str(error).strip())}. Give a .urdf "
            "file with any xacro expanded, or an MJCF .xml file."
        ) from error
    finally:
        mujoco.set_mju_user_warning(earlier)
