"""What the names of columns and of a model's joints say."""

import re
from collections.abc import Iterable, Sequence

Column = str | int

_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_UNRELATED = {
    "vel",
    "velocity",
    "speed",
    "acc",
    "torque",
    "tau",
    "effort",
    "eff",
    "current",
    "load",
}
_UNRELATED |= {
    "force",
    "wrench",
    "temperature",
    "temp",
    "voltage",
    "qvel",
    "extrinsic",
    "intrinsic",
}
_GRIPPERS = {"grip", "gripper", "jaw", "claw", "carriage", "effector"}
_FINGERS = {"hand", "finger", "thumb", "pinky"}
_JOINTS = {"joint", "j", "shoulder", "elbow", "wrist", "waist", "forearm"}
_BODY = {"head", "neck", "torso", "leg", "hip", "knee", "ankle", "wheel", "antenna"}
_PLACES = {"x", "y", "z", "qx", "qy", "qz", "qw", "rx", "ry", "rz", "quat", "rot", "euler", "ee"}
_PLACES |= {"eef", "tcp", "orientation", "pose"}
# Words that do not tell one joint from another.
_FILLERS = {"k", "pos", "position", "joint", "leader", "follower", "state", "action", "command"}
_ROTATIONS = {
    ("qx", "qy", "qz", "qw"): "xyzw",
    ("qw", "qx", "qy", "qz"): "wxyz",
    ("roll", "pitch", "yaw"): "rpy",
}


def words(name: Column) -> list[str]:
    """The same for kLeftElbow, left_elbow and l/elbow."""
    found = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", str(name))
    return [_SIDES.get(word.lower(), word.lower()) for word in found]


def side_of(name: Column) -> str | None:
    """The first that it names: right_left_carriage is the right arm's."""
    return next((word for word in words(name) if word in ("left", "right")), None)


def kind_of(name: Column) -> str:
    """One of unrelated (such as a torque), pose, gripper, finger, body, joint and unknown."""
    own = set(words(name))
    kinds = {"unrelated": _UNRELATED, "pose": _PLACES, "gripper": _GRIPPERS, "finger": _FINGERS}
    kinds |= {"body": _BODY, "joint": _JOINTS}
    return next((kind for kind, known in kinds.items() if own & known), "unknown")


def key_of(name: Column) -> tuple[str, ...]:
    return tuple(word for word in words(name) if word not in _FILLERS)


def pose_in(columns: Sequence[Column]) -> tuple[list[Column], str | None]:
    """Columns that begin with x, y and z, and their rotation if their names tell it."""
    ends = [next(reversed(key_of(column)), "") for column in columns]
    starts = [at for at in range(len(ends)) if ends[at : at + 3] == ["x", "y", "z"]]
    if not starts:
        return [], None
    first = starts[0]
    for parts, rotation in _ROTATIONS.items():
        if tuple(ends[first + 3 : first + 3 + len(parts)]) == parts and len(starts) == 1:
            return list(columns[first : first + 3 + len(parts)]), rotation
    return [column for column in columns[first:] if kind_of(column) in ("pose", "unknown")], None


def namesake(name: Column, others: Iterable[Column]) -> Column | None:
    """The one with the same words, or else with all its words and some before them."""
    key = key_of(name)
    keys = {other: key_of(other) for other in others}
    for found in (
        [other for other, other_key in keys.items() if other_key == key],
        [other for other, other_key in keys.items() if other_key[-len(key) :] == key],
    ):
        if found and isinstance(name, str) and key:
            return found[0] if len(found) == 1 else None
    return None


def joint_in_model(name: Column, joints: Sequence[str]) -> str | None:
    """A model of one arm serves both, so its joints name no side."""
    found = namesake(name, joints)
    if found is None and not any(map(side_of, joints)):
        found = namesake("_".join(w for w in words(name) if w != side_of(name)), joints)
    return None if found is None else str(found)
