"""Waists, mimic joints and general rotations, held against SciPy."""

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from peract2_zarr import PolicyAdapter, open_store
from peract2_zarr.training import make_loader
from tests import rigs
from tests.stores import convert

BASE = Rotation.from_euler("xyz", [0.3, -0.5, 0.9])
BASE_POSE = [0.2, -0.1, 0.4, *BASE.as_quat().tolist()]
TILT = [0.4, -0.2, 0.7]
STEPS = 40


def joint(name, parent, child, xyz, axis, more=""):
    return f"""<link name="{child}"/><joint name="{name}" type="revolute">
    <parent link="{parent}"/><child link="{child}"/><axis xyz="{axis}"/>{more}
    <origin xyz="{xyz}" rpy="{" ".join(map(str, TILT))}"/>
    <limit lower="-3" upper="3" effort="1" velocity="1"/></joint>"""


def humanoid():
    parts = [joint("waist", "base", "torso", "0 0 0.3", "0 0 1")]
    for side, y in (("left", 0.2), ("right", -0.2)):
        mimic = f'<mimic joint="{side}_shoulder" multiplier="-0.5" offset="0.1"/>'
        parts += [
            joint(f"{side}_shoulder", "torso", f"{side}_upper", f"0 {y} 0.2", "0 1 0"),
            joint(f"{side}_coupled", f"{side}_upper", f"{side}_lower", "0.3 0 0", "1 0 0", mimic),
            joint(f"{side}_wrist", f"{side}_lower", f"{side}_hand", "0.1 0.2 0", "0 1 0"),
        ]
    return f'<robot name="humanoid"><link name="base"/>{"".join(parts)}</robot>'


def by_hand(waist, shoulder, wrist, y):
    position, rotation = np.array(BASE_POSE[:3]), BASE
    for offset, turn in (
        ([0, 0, 0.3], [0, 0, waist]),
        ([0, y, 0.2], [0, shoulder, 0]),
        ([0.3, 0, 0], [0.1 - 0.5 * shoulder, 0, 0]),
        ([0.1, 0.2, 0], [0, wrist, 0]),
    ):
        position = position + rotation.apply(offset)
        rotation = rotation * Rotation.from_euler("xyz", TILT) * Rotation.from_rotvec(turn)
    return position, rotation


def assert_pose(found, position, rotation):
    np.testing.assert_allclose(found[:3], position, atol=1e-5)
    assert (Rotation.from_quat(found[3:7]) * rotation.inv()).magnitude() < 1e-5


def waves(columns, lead=0.0):
    times = np.linspace(0, 2, STEPS)[:, None] + lead
    return 0.6 * np.sin(times * np.linspace(0.7, 1.3, columns) + np.arange(columns))


def recorded(folder, text, **arrays):
    (folder / "task").mkdir()
    with h5py.File(folder / "task/episode_0.hdf5", "w") as file:
        file.update(arrays)
    (folder / "robot.toml").write_text(f"fps = 20\n{text}")
    out = folder / "s.zarr"
    convert(folder / "task", out, robot=folder / "robot.toml", preset="dense")
    return out


def test_a_waist_carries_both_arms_and_a_mimic_joint_follows(tmp_path):
    (tmp_path / "h.urdf").write_text(humanoid())
    state, command = waves(5), waves(5, 0.05)
    text = 'model = "h.urdf"\nstate = "q"\ncommand = "told"\n'
    for side, columns in (("left", [0, 1, 2]), ("right", [0, 3, 4])):
        text += f"""[{side}]
        tip = "{side}_hand"
        base = {BASE_POSE}
        joints = ["waist", "{side}_shoulder", "{side}_wrist"]
        columns = {columns}
        command_columns = {[4 - at for at in columns]}
        command_scale = {np.pi / 180}
        """
    out = recorded(tmp_path, text, q=state, told=np.degrees(command[:, ::-1]))
    loader = make_loader(out, STEPS, False, action_space="joints")
    rows, adapter = open_store(out)[:], PolicyAdapter(loader.recipe)
    for step in (0, 17, 38):
        for hand, (columns, y) in enumerate((([0, 1, 2], 0.2), ([0, 3, 4], -0.2))):
            assert_pose(rows["proprioception"][step, -1, hand], *by_hand(*state[step, columns], y))
            assert_pose(rows["action"][step, 0, hand], *by_hand(*command[step, columns], y))
    told = adapter.commands(rows["action_joints"][17])
    np.testing.assert_allclose(told[0], np.degrees(command[17, ::-1]), atol=1e-3)


@pytest.mark.parametrize("kind", ["rpy", "rotation_vector", "wxyz"])
def test_recorded_poses_and_their_commands_stand_on_the_base(tmp_path, kind):
    def columns(values):
        turns = Rotation.from_euler("xyz", values[:, 3:])
        forms = {"rpy": values[:, 3:], "rotation_vector": turns.as_rotvec()}
        return np.hstack([values[:, :3], forms.get(kind, np.roll(turns.as_quat(), 1, axis=1))])

    state, command = waves(6), waves(6, 0.05)
    text = f"""[arm]
    base = {BASE_POSE}
    pose = {{ state = "pose", command = "told", rotation = "{kind}" }}"""
    rows = open_store(recorded(tmp_path, text, pose=columns(state), told=columns(command)))[:]
    for name, values in (("proprioception", state[17]), ("action", command[17])):
        position = BASE_POSE[:3] + BASE.apply(values[:3])
        assert_pose(rows[name][17, -1, 0], position, BASE * Rotation.from_euler("xyz", values[3:]))


ARM = """[arm]
columns = [0, 1]
state = "q"
command = "told"
pose = { state = "pose", rotation = "rpy" }
"""


def test_an_opengl_camera_given_from_the_world(tmp_path):
    camera_to_world = np.eye(4)
    camera_to_world[:3] = np.column_stack([BASE.as_matrix(), BASE_POSE[:3]])
    given = np.linalg.inv(camera_to_world @ np.diag([1, -1, -1, 1]))
    text = f"""{ARM}[cameras.top]
    rgb = "top"
    intrinsics = [[40, 0, 24], [0, 40, 16], [0, 0, 1]]
    extrinsics = {given.tolist()}
    direction = "world_to_camera"
    axes = "opengl"
    """
    frames = rigs.frames(0, STEPS)
    out = recorded(tmp_path, text, q=waves(2), told=waves(2, 0.05), pose=waves(6), top=frames)
    np.testing.assert_allclose(open_store(out)[3]["extrinsics"][0], camera_to_world, atol=1e-3)


@pytest.mark.parametrize(
    ("keys", "turn"),
    [
        ("rotate = 90", lambda frame: np.rot90(frame, -1)),
        ("rotate = 180", lambda frame: frame[::-1, ::-1]),
        ('flip = "vertical"\nrotate = 270', lambda frame: np.rot90(frame[::-1])),
        ('flip = "horizontal"', lambda frame: frame[:, ::-1]),
    ],
)
def test_frames_are_turned_in_the_store_and_live(tmp_path, keys, turn):
    frames = np.random.default_rng(0).integers(0, 256, (STEPS, 32, 48, 3), np.uint8)
    text = f'state = "q"\n[cameras.top]\nrgb = "top"\n{keys}'
    out = recorded(tmp_path, text, q=waves(2), top=frames)
    stored = open_store(out)[3]["rgb"]
    np.testing.assert_array_equal(stored[0].transpose(1, 2, 0), turn(frames[3]))
    for live in (frames[3], rigs.encoded(frames[3], "PNG")):
        item = PolicyAdapter(out).encode(state=waves(2)[3], rgb={"top": live})
        np.testing.assert_array_equal(item["rgb"], stored)


def test_relative_joints_start_from_the_newest_state_and_go_the_short_way(tmp_path):
    state, command = (waves(2, lead) + np.array([0, np.pi - 0.4]) for lead in (0, 0.05))
    wrapped = {"q": state, "told": command}
    wrapped = {name: (values + np.pi) % (2 * np.pi) - np.pi for name, values in wrapped.items()}
    assert np.ptp(wrapped["q"][:, 1]) > 6
    out = recorded(tmp_path, ARM, pose=waves(6), **wrapped)
    options = {"action_space": "joints", "frame_history": 3, "action_horizon": 4}
    options["arrays"] = ["proprioception_joints", "action_joints"]
    loader = make_loader(out, 30, False, relative_actions=True, **options)
    batch, adapter = next(iter(loader)), PolicyAdapter(loader.recipe)
    for step in range(30):
        expected = command[step : step + 4] - state[step]
        np.testing.assert_allclose(batch["action"][step, :, 0, :2], expected, atol=1e-5)
        adapter.encode(joint_positions=wrapped["q"][step, None], gripper_open=[1])
        found = adapter.decode(batch["action"][step])[:, 0, :2]
        np.testing.assert_allclose(np.exp(1j * found), np.exp(1j * command[step : step + 4]), 1e-4)
