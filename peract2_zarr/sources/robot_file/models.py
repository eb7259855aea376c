"""Take an arm's chain out of a URDF or MJCF model. MuJoCo reads the file."""

import functools
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from peract2_zarr.geometry import matrix_to_pose, pose_to_matrix, quat_wxyz_to_xyzw
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import listing, one_line, unknown
from peract2_zarr.model.kinematics import Chain, Joint, Link, Numbers, moves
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
_URDF_JOINT_TAGS = ("parent", "child", "origin", "axis", "limit")


class Mimic(NamedTuple):
    """A joint's position is `multiplier` times its leader's, plus `offset`."""

    leader: str
    multiplier: float
    offset: float


class Model(NamedTuple):
    compiled: Any
    mimics: dict[str, Mimic]

    def names(self, kind: str) -> list[str]:
        model = self.compiled
        count = {"body": model.nbody, "site": model.nsite, "joint": model.njnt}[kind]
        names = [getattr(model, kind)(at).name for at in range(count)]
        return [name for name in names if name]

    @property
    def joints(self) -> dict[str, Joint]:
        """Those that have one number each."""
        kinds = require("mujoco").mjtJoint
        found = {}
        for joint in map(self.compiled.joint, self.names("joint")):
            if joint.type[0] in (int(kinds.mjJNT_HINGE), int(kinds.mjJNT_SLIDE)):
                low, high = joint.range.tolist()
                slides = bool(joint.type[0] == kinds.mjJNT_SLIDE)
                found[joint.name] = Joint(
                    joint.name, (low, high) if joint.limited else None, slides
                )
        return found

    @property
    def links(self) -> list[str]:
        return self.names("body")[1:]

    def bodies_to(self, body: int) -> list[Any]:
        """From the root."""
        bodies = []
        while body:
            bodies.append(self.compiled.body(body))
            body = int(self.compiled.body_parentid[body])
        return bodies[::-1]

    def joints_above(self, joint: str) -> list[str]:
        """Those that move it, and itself."""
        bodies = {link.id for link in self.bodies_to(int(self.compiled.joint(joint).bodyid[0]))}
        return [name for name in self.joints if self.compiled.joint(name).bodyid[0] in bodies]

    def links_below(self, joint: str) -> list[str]:
        """Those that are fixed to the link that it moves."""
        weld = self.compiled.joint(joint).bodyid[0]
        return [name for name in self.links if self.compiled.body(name).weldid[0] == weld]


@functools.lru_cache(8)
def _chain_of(path: Path, _changed: int, joints: tuple[str, ...], tip: str) -> Chain:
    model = load_model(path)
    movable = model.joints
    for name in joints:
        if name not in movable:
            raise UsageError(f"In {path.name}: {unknown('joint', name, movable)}")
    places = [*model.names("body"), *model.names("site")]
    if tip not in places:
        raise UsageError(f"In {path.name}: {unknown('link or site', tip, places)}")
    links, end = _links_to(tip, model, joints)
    idle = [name for at, name in enumerate(joints) if all(link.joint != at for link in links)]
    if idle:
        raise UsageError(
            f"In {path.name}, {listing(idle)} does not move {tip}. Name the link at the end of "
            "this arm, and only the joints that lead to it."
        )
    return Chain(tuple(movable[name] for name in joints), tuple(links), _numbers(end))


def chain_of(path: Path, joints: tuple[str, ...], tip: str) -> Chain:
    """Other joints stay where the model has them, unless they mimic one of these."""
    return _chain_of(path, _time_of(path), joints, tip)


def _links_to(tip: str, model: Model, joints: tuple[str, ...]) -> tuple[list[Link], Array]:
    compiled = model.compiled
    if tip in model.names("body"):
        body = compiled.body(tip).id
        end = np.eye(4)
    else:
        body = int(compiled.site(tip).bodyid[0])
        end = _transform(compiled.site(tip))
    movable = model.joints
    links = []
    fixed = np.eye(4)
    for link in model.bodies_to(body):
        fixed = fixed @ _transform(link)
        for joint in (compiled.joint(link.jntadr[0] + at) for at in range(link.jntnum[0])):
            if joint.name not in movable:
                continue
            leader, multiplier, offset = _leader_of(joint.name, model, joints)
            if leader not in joints:
                offset += multiplier * float(compiled.joint(leader).qpos0[0])
            slides = movable[joint.name].slides
            anchor = np.eye(4)
            anchor[:3, 3] = joint.pos
            fixed = fixed @ anchor @ moves(joint.axis, offset - joint.qpos0, slides)[0]
            if leader in joints:
                axis = tuple(joint.axis.tolist())
                links.append(Link(_numbers(fixed), axis, slides, joints.index(leader), multiplier))
                fixed = np.eye(4)
            fixed = fixed @ np.linalg.inv(anchor)
    return links, fixed @ end


def _leader_of(name: str, model: Model, recorded: tuple[str, ...]) -> Mimic:
    """A joint that is recorded, or that mimics none, leads itself."""
    found = Mimic(name, 1.0, 0.0)
    for _ in model.mimics:
        if found.leader in recorded or found.leader not in model.mimics:
            break
        leader, multiplier, offset = model.mimics[found.leader]
        found = Mimic(
            leader, found.multiplier * multiplier, found.offset + found.multiplier * offset
        )
    if np.isnan(found.multiplier) or found.leader not in model.joints:
        raise UsageError(
            f"The model's {name} mimics {found.leader} in a way that cannot be followed. Name it "
            "among the joints, with a column of its own."
        )
    return found


def _transform(element: Any) -> Array:
    return pose_to_matrix(np.concatenate([element.pos, quat_wxyz_to_xyzw(element.quat)]))


def _numbers(transform: Array) -> Numbers:
    return tuple(matrix_to_pose(transform).tolist())


def load_model(path: Path) -> Model:
    """Without any mesh, so that no other file is needed than those that an MJCF includes."""
    return _loaded(path, _time_of(path))


def _time_of(path: Path) -> int:
    try:
        status = path.stat()
    except OSError as error:
        raise UsageError(
            f"The model {path} cannot be read ({error.strerror}). Give the path of the robot's "
            "URDF or MJCF, relative to the robot file."
        ) from error
    if status.st_size > _MODEL_BYTES or not path.is_file():
        raise UsageError(f"The model {path} is no file of at most 20 MB. Check the path.")
    return status.st_mtime_ns


@functools.lru_cache(4)
def _loaded(path: Path, _changed: int) -> Model:
    mujoco = require("mujoco")
    earlier = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _text: None)  # It would write a log into the current folder.
    try:
        spec, mimics = _parsed(path)
        _keep_kinematics(spec)
        return Model(spec.compile(), mimics)
    except (ValueError, OSError, mujoco.FatalError) as error:
        raise UsageError(
            f"The model {path} cannot be read: {one_line(str(error).strip())}. Give a URDF with "
            "any xacro expanded, or an MJCF."
        ) from error
    finally:
        mujoco.set_mju_user_warning(earlier)


def _parsed(path: Path) -> tuple[Any, dict[str, Mimic]]:
    """Its first tag tells the format, whatever the suffix is."""
    specs = require("mujoco").MjSpec
    root = _xml_of(path)
    if root.tag == "robot":
        return specs.from_string(_bare_urdf(root)), _urdf_mimics(root)
    if path.suffix == ".xml":
        spec = specs.from_file(str(path))
    else:
        text = ElementTree.tostring(root, "unicode")
        spec = specs.from_string(text, include=_included(root, path.parent, {}))
    return spec, _mjcf_mimics(spec)


def _xml_of(path: Path) -> ElementTree.Element:
    """Without namespaces, since the tags of simulators often have prefixes that none declares."""
    builder = ElementTree.TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    try:
        parser.Parse(path.read_bytes().lstrip(), True)
    except expat.ExpatError as error:
        raise ValueError(f"it is no XML ({error})") from error
    return builder.close()


def _included(root: ElementTree.Element, folder: Path, found: dict[str, bytes]) -> dict[str, bytes]:
    for name in (element.get("file", "") for element in root.iter("include")):
        if name not in found:
            found[name] = (folder / name).read_bytes()
            _included(_xml_of(folder / name), folder, found)
    return found


def _bare_urdf(root: ElementTree.Element) -> str:
    """Its links and joints, with the first of each tag that places or limits a joint."""
    if any(element.tag.startswith("xacro:") for element in root):
        raise ValueError("it has xacro's tags")
    bare = ElementTree.Element("robot", name="robot")
    for name in dict.fromkeys(link.get("name", "") for link in root.findall("link")):
        ElementTree.SubElement(bare, "link", name=name)
    for joint in root.findall("joint"):
        own = ElementTree.SubElement(bare, "joint", joint.attrib)
        for tag in _URDF_JOINT_TAGS:
            element = joint.find(tag)
            if element is not None:
                kept = {k: v for k, v in element.attrib.items() if k not in ("effort", "velocity")}
                ElementTree.SubElement(own, tag, kept)
    return ElementTree.tostring(bare, "unicode")


def _urdf_mimics(root: ElementTree.Element) -> dict[str, Mimic]:
    found = {}
    for joint in root.findall("joint"):
        mimic = joint.find("mimic")
        if mimic is not None:
            numbers = float(mimic.get("multiplier", 1)), float(mimic.get("offset", 0))
            found[joint.get("name", "")] = Mimic(mimic.get("joint", ""), *numbers)
    return found


def _mjcf_mimics(spec: Any) -> dict[str, Mimic]:
    """From the equalities of two joints. Unless one is plainly linear, its multiplier is NaN."""
    found = {}
    references = {joint.name: joint.ref for joint in spec.joints}
    for equality in spec.equalities:
        is_of_joints = equality.type == require("mujoco").mjtEq.mjEQ_JOINT
        if is_of_joints and equality.active and equality.name2:
            offset, multiplier, *higher = equality.data[:5].tolist()
            if any(higher) or references.get(equality.name1) or references.get(equality.name2):
                multiplier = np.nan
            found[equality.name1] = Mimic(equality.name2, multiplier, offset)
    return found


def _keep_kinematics(spec: Any) -> None:
    for kind in _UNNEEDED:
        for element in list(getattr(spec, kind)):
            spec.delete(element)
    for site in spec.sites:
        site.material = ""
    for body in spec.bodies[1:]:
        body.fullinertia = np.full(6, np.nan)
        body.inertia = np.ones(3)
        body.mass = 1
    spec.compiler.fusestatic = False  # A tip is usually a fixed link.
    spec.compiler.boundmass = spec.compiler.boundinertia = 1e-6
