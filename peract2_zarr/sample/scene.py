"""Two arms over a table, which reach for an object, grasp it and lift it."""

from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry import pose_to_matrix
from peract2_zarr.geometry.poses import interpolate_pose
from peract2_zarr.sample.render import Box, Pinhole, frame_along, pinhole
from peract2_zarr.schema import Array

TABLE_HEIGHT = 0.75
# Each task's object: its name and size.
OBJECTS = {
    "bimanual_lift_tray": ("tray", (0.06, 0.40, 0.04)),
    "bimanual_pick_laptop": ("laptop", (0.04, 0.28, 0.14)),
}
COLOURS = {"red": (214, 64, 56), "blue": (52, 112, 222)}  # By variation.

_SHOULDERS = np.array([[-0.28, 0.34, 1.05], [-0.28, -0.34, 1.05]])
_LINK = 0.46  # Upper arm and forearm.
_HAND = 0.20  # From the wrist down to the fingertips.
_LEG_STEPS = (11, 7, 10)
_WHITE = (238, 238, 240)
_DARK = (58, 60, 66)


@dataclass(frozen=True, eq=False)
class Step:
    poses: Array  # (2, 7)
    is_open: bool
    object_to_world: Array
    waypoints: Array | None  # (2, 7), on the first step of a leg


def _downwards(position: Array, yaw: float) -> Array:
    return np.array([*position, -np.sin(yaw / 2), np.cos(yaw / 2), 0, 0])


def _placed(position: tuple[float, ...] | Array, yaw: float = 0) -> Array:
    return pose_to_matrix(np.array([*position, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)]))


def demonstrate(task: str, random: np.random.Generator) -> list[Step]:
    _, length, height = OBJECTS[task][1]
    yaw = random.uniform(-0.35, 0.35)
    centre = (random.uniform(0.18, 0.36), random.uniform(-0.07, 0.07), TABLE_HEIGHT + height / 2)
    resting = _placed(centre, yaw)
    holds = [resting @ [0, side * (length / 2 - 0.04), height / 2 - 0.02, 1] for side in (1, -1)]

    def above(metres: float) -> Array:
        return np.array([_downwards(hold[:3] + np.array([0, 0, metres]), yaw) for hold in holds])

    start = np.array([_downwards(np.array([0.16, side * 0.27, 1.08]), 0) for side in (1, -1)])
    steps = [Step(start, True, resting, None)]
    for leg, (goal, count) in enumerate(
        zip((above(0.13), above(0), above(0.2)), _LEG_STEPS, strict=True)
    ):
        origin = steps[-1].poses
        lifting = leg == 2
        if lifting:
            steps.append(Step(origin, False, resting, None))
        # The last step of a leg repeats the one before, so the arms come to rest.
        for at, time in enumerate([*np.linspace(0, 1, count)[1:], 1.0]):
            poses = interpolate_pose(origin, goal, np.full(2, time * time * (3 - 2 * time)))
            carried = _placed((0, 0, (poses[0, 2] - origin[0, 2]) * lifting)) @ resting
            steps.append(Step(poses, not lifting, carried, goal if at == 0 else None))
    return steps


def _arm(hand: int, pose: Array) -> tuple[Array, Array, Array]:
    """The elbow, the wrist and the seven joint angles that put the hand at `pose`."""
    wrist = pose[:3] + np.array([0, 0, _HAND])
    reach = wrist - _SHOULDERS[hand]
    heading = np.arctan2(reach[1], reach[0])
    slope = np.arctan2(reach[2], np.hypot(*reach[:2]))
    bend = np.arccos(np.linalg.norm(reach) / (2 * _LINK))
    rise = slope + bend
    upper = [np.cos(heading) * np.cos(rise), np.sin(heading) * np.cos(rise), np.sin(rise)]
    yaw = 2 * np.arctan2(-pose[3], pose[4])
    joints = [heading, np.pi / 2 - rise, 0, -2 * bend, 0, np.pi / 2 + slope - bend, heading - yaw]
    return _SHOULDERS[hand] + _LINK * np.array(upper), wrist, np.array(joints)


def joint_angles(step: Step) -> Array:
    return np.array([_arm(hand, pose)[2] for hand, pose in enumerate(step.poses)])


def _link(start: Array, end: Array, width: float, colour: tuple[int, int, int]) -> Box:
    frame = frame_along((start + end) / 2, end - start, (0, 1, 0.01))
    return Box(frame, (width, width, float(np.linalg.norm(end - start)) + width / 2), colour)


def boxes(step: Step, task: str, colour: str) -> list[Box]:
    size = OBJECTS[task][1]
    scene = [Box(step.object_to_world, size, COLOURS[colour])]
    for hand, pose in enumerate(step.poses):
        elbow, wrist, _ = _arm(hand, pose)
        shoulder = _SHOULDERS[hand]
        to_world = pose_to_matrix(pose)
        gap = 0.05 if step.is_open else size[0] / 2 + 0.006
        scene += [
            _link(np.array([*shoulder[:2], TABLE_HEIGHT]), shoulder, 0.11, _DARK),
            _link(shoulder, elbow, 0.075, _WHITE),
            _link(elbow, wrist, 0.06, _WHITE),
            Box(to_world @ _placed((0, 0, -0.14)), (0.05, 0.05, 0.12), _DARK),
            Box(to_world @ _placed((0, 0, -0.075)), (0.125, 0.045, 0.035), _WHITE),
            Box(to_world @ _placed((gap, 0, -0.025)), (0.012, 0.022, 0.07), _DARK),
            Box(to_world @ _placed((-gap, 0, -0.025)), (0.012, 0.022, 0.07), _DARK),
        ]
    table = Box(_placed((0.2, 0, TABLE_HEIGHT - 0.03)), (1.2, 1.4, 0.06), (222, 188, 142), 0.1)
    return [*scene, table, Box(_placed((0, 0, -0.05)), (6, 6, 0.1), (150, 156, 164), 0.5)]


def cameras(step: Step, size: int) -> dict[str, Pinhole]:
    front = frame_along((1.45, 0, 1.55), np.array([-1.25, 0, -0.58]), (0, 0, 1))
    found = {"front": Pinhole(front, pinhole(size, 40), 0.01, 4.5)}
    for name, side, pose in zip(("wrist_left", "wrist_right"), (1, -1), step.poses, strict=True):
        mount = frame_along((0, side * 0.09, -0.15), np.array([0, -side * 0.4, 1]), (0, -side, 0))
        found[name] = Pinhole(pose_to_matrix(pose) @ mount, pinhole(size, 60), 0.01, 10.0)
    return found
