"""The robot file's keys, its mistakes, its draft, and the files in configs/robots."""

import json
import re
import shutil

import h5py
import numpy as np
import pytest

from peract2_zarr import DataError, UsageError, draft_robot, geometry, hand_poses, open_store
from tests import rigs
from tests.conftest import ROOT
from tests.stores import assert_same, convert

STEPS = 20
TRAVEL = np.column_stack([np.linspace(0, 0.5, STEPS), np.zeros(STEPS), np.ones(STEPS)])
# A quarter turn about x and then one about z takes x to y, y to z and z to x.
TURN = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])


@pytest.fixture
def source(tmp_path):
    return rigs.write_hdf5(tmp_path / "raw/fold")


def changed(folder, old, new):
    robot = rigs.usual_robot(folder, "hdf5")
    assert old in robot.read_text()
    robot.write_text(robot.read_text().replace(old, new, 1))
    return robot


def write_episode(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"observations/qpos"', '"qpos"', "Unknown array 'qpos'.*action, observations/qpos"),
        ("columns = [0, 1]", "columns = [0, 9]", "Unknown column 9.*0, 1, 2, 3, 4, 5"),
        ("columns = [0, 1]", "colums = [0, 1]", r"In \[left\].*Did you mean 'columns'"),
        ("columns = [0, 1]", "columns = [0]", "2 joints, but 1 columns"),
        ("columns = [0, 1]", "columns = [3, 4]", "Both left's joints and right's joints"),
        ("columns = [0, 1]", "columns = [0, 1]\nscale = 57.3", "far outside its limits"),
        ('tip = "tool"', 'tip = "tol"', "Did you mean 'tool'"),
        ('tip = "tool"', 'tip = "upper"', "elbow does not move upper"),
        ('"elbow"]', '"knee"]', "Unknown joint 'knee'.*shoulder, elbow"),
        ("open = 80", "open = 1", "runs from 80 to 80, which does not fit"),
        ("open = 80", 'open = "wide"', "left.gripper.open is 'wide'"),
        ("fps = 10", 'cameras.top.rgb = "action"', "Unknown array of frames 'action'"),
        ("open = 80", 'open = "TODO"', "still has"),
        ("0.1, 0, 0, 0, 1]", "0.1]", "needs a base"),
        ("planar.urdf", "absent.urdf", "absent.urdf cannot be read"),
        ("planar.urdf", "robot.toml", "cannot be read: it is no XML"),
        ('model = "planar.urdf"', "", "has no poses"),
        ("fps = 10", 'episodes = "demo_*"', "matches no group"),
        ("fps = 10", 'cameras.top.rgb = "top"', "observations/images/top"),
        ("fps = 10", 'cameras.top = { depth = "top", depth_scale = 0 }', "needs a depth_scale"),
    ],
)
def test_a_mistake_is_named_before_any_work(source, tmp_path, out, monkeypatch, old, new, message):
    monkeypatch.chdir(source)
    with pytest.raises(UsageError, match=f"(?s)robot.toml.*{message}"):
        convert(source, out, robot=changed(tmp_path, old, new), on_error="skip")
    assert not out.parent.exists() and len(list(source.iterdir())) == 3


def test_ticks_become_radians_and_radians_are_not_scaled_again(source, tmp_path, out):
    convert(source, tmp_path / "plain.zarr", robot=rigs.usual_robot(tmp_path, "hdf5"))
    robot = tmp_path / "robot.toml"
    robot.write_text(robot.read_text().replace("tip =", "scale = [0.01, -0.01]\ntip ="))
    with pytest.raises(UsageError, match="radians already"):
        convert(source, out, robot=robot)
    for path in source.iterdir():
        with h5py.File(path, "a") as file:
            for name in ("observations/qpos", "action"):
                ticks = file[name][()] * [100, -100, 1, 100, -100, 1] + [500, 500, 0, 500, 500, 0]
                file[name][...] = ticks
    robot.write_text(robot.read_text().replace("tip =", "zero = 500\ntip ="))
    convert(source, out, robot=robot)
    plain = open_store(tmp_path / "plain.zarr").read("action")
    np.testing.assert_allclose(open_store(out).read("action"), plain, atol=1e-5)


def test_a_range_that_would_hide_every_grasp_is_refused_and_an_idle_hand_is_not(
    source, tmp_path, out
):
    robot = rigs.usual_robot(tmp_path, "hdf5")
    robot.write_text(robot.read_text().replace("open = 80", "open = 800", 1))
    assert convert(source, out, robot=robot).episodes == 3
    robot.write_text(robot.read_text().replace("open = 80 ", "open = 800 "))
    with pytest.raises(UsageError, match=r"\[right\]: The gripper moves, but opens only to 10%"):
        convert(source, out, robot=robot, overwrite=True)


def test_a_task_behind_a_dead_link_is_not_left_out(source, tmp_path, out):
    (source.parent / "wipe").symlink_to(tmp_path / "unmounted")
    with pytest.raises(DataError, match="wipe is a link"):
        convert(source.parent, out, robot=rigs.usual_robot(tmp_path, "hdf5"))


def test_a_relative_command_is_refused(source, tmp_path, out):
    for path in source.iterdir():
        with h5py.File(path, "a") as file:
            file["action"][:, :2] = 0.01
    with pytest.raises(UsageError, match="relative or in other terms"):
        convert(source, out, robot=rigs.usual_robot(tmp_path, "hdf5"))


def test_an_append_has_to_agree_with_the_robot_file(source, tmp_path, out):
    convert(source / "episode_0.hdf5", out, robot=rigs.usual_robot(tmp_path, "hdf5"))
    moved = changed(tmp_path, "[0, 0.5, 0.1,", "[0, 0.6, 0.1,")
    with pytest.raises(UsageError, match=r"robot_file\.left\.base"):
        convert(source / "episode_1.hdf5", out, robot=moved, append=True)


def test_hand_poses_are_those_of_a_conversion(tmp_path):
    robot, values = rigs.usual_robot(tmp_path, "hdf5"), rigs.states(0)
    joints = values.reshape(-1, 2, 3)[..., :2]
    poses = hand_poses(robot, joints)
    np.testing.assert_allclose(poses[..., :3], rigs.positions(values), atol=1e-7)
    yaws = joints.sum(axis=-1) + np.array([0, np.pi])
    x_axes = geometry.quat_xyzw_to_matrix(poses[..., 3:])[..., :2, 0]
    np.testing.assert_allclose(x_axes, np.dstack([np.cos(yaws), np.sin(yaws)]), atol=1e-6)
    np.testing.assert_array_equal(hand_poses(robot, joints[3]), poses[3])
    with pytest.raises(DataError, match="radians"):
        hand_poses(robot, np.degrees(joints))


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        ('"xyzw"', [0.5, 0.5, 0.5, 0.5]),
        ('"rpy"', [np.pi / 2, 0, np.pi / 2]),
        ('"rpy", rotation_scale = 0.01745329252', [90, 0, 90]),
        ('"rotation_vector"', [2 * np.pi / 3 / 3**0.5] * 3),
        ('"6d"', [0, 1, 0, 0, 0, 1]),
        ('"matrix"', TURN.ravel()),
    ],
)
def test_recorded_poses(tmp_path, out, keys, values):
    arrays = {"p": 1000 * TRAVEL, "r": np.tile(values, (STEPS, 1)), "g": np.ones(STEPS)}
    path = write_episode(tmp_path / "wipe/episode_0.hdf5", arrays)
    text = '[arm]\ngripper = { state = "g", closed = 1, open = -1 }\n'
    text += f'pose = {{ state = ["p", "r"], rotation = {keys} }}\n'
    with pytest.raises(UsageError, match="hardly metres"):
        convert(path, out, robot=rigs.robot_file(tmp_path, text))
    text = text.replace("rotation =", "position_scale = 0.001, rotation =")
    convert(path, out, robot=rigs.robot_file(tmp_path, text))
    store = open_store(out)
    last = store.read("action")[-1, 0, 0]
    np.testing.assert_allclose(last[[0, 1, 2, 7]], [0.5, 0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(geometry.quat_xyzw_to_matrix(last[3:7]), TURN, atol=1e-6)
    assert store.metadata.absent["action_joints"] == "not recorded"


def test_a_wrist_camera_with_opengl_axes(source, tmp_path, out):
    camera = """[cameras.wrist]
rgb = "observations/images/top"
intrinsics = [[40, 0, 24], [0, 40, 16], [0, 0, 1]]
extrinsics = [[1, 0, 0, 0.1], [0, 1, 0, 0], [0, 0, 1, 0.2]]
direction = "camera_to_world"
axes = "opengl"
mounted_on = "left"
"""
    convert(source, out, robot=rigs.usual_robot(tmp_path, "hdf5", camera))
    yaw = rigs.states(0)[0, :2].sum()
    place = rigs.positions(rigs.states(0))[0, 0] + [0.1 * np.cos(yaw), 0.1 * np.sin(yaw), 0.2]
    extrinsics = open_store(out)[0]["extrinsics"][0]
    np.testing.assert_allclose(extrinsics[:3, 2:], np.column_stack([[0, 0, -1], place]), atol=1e-3)


def test_jpegs_need_their_colour_order_and_all_their_bytes(tmp_path, out):
    source = rigs.write_hdf5(tmp_path / "fold", as_jpeg=True)
    with pytest.raises(UsageError, match="swap red and blue"):
        convert(source, out, robot=rigs.usual_robot(tmp_path, "hdf5"))
    camera = 'cameras.top = { rgb = "observations/images/top", colour_order = "bgr" }\n'
    with h5py.File(source / "episode_1.hdf5", "a") as file:
        file["observations/images/top"][0, 625:] = 0
    with pytest.raises(DataError, match=r"episode_1\.hdf5: .* at step 0 is a JPEG that is cut"):
        convert(source, out, robot=rigs.usual_robot(tmp_path, "hdf5", camera))


def test_frames_that_were_never_written_are_not_black(source, tmp_path, out):
    with h5py.File(source / "episode_1.hdf5", "a") as file:
        del file[name := "observations/images/top"]
        file.create_dataset(name, (31, *rigs.SIZE, 3), np.uint8, chunks=(1, *rigs.SIZE, 3))[:9] = 7
    with pytest.raises(DataError, match="was not written to its end"):
        convert(source, out, robot=rigs.usual_robot(tmp_path, "hdf5"))


def test_folders_name_the_task_and_the_split(source, tmp_path):
    shutil.copytree(source, tmp_path / "all/train/fold")
    shutil.copytree(source, tmp_path / "all/wipe/val")
    robot = rigs.usual_robot(tmp_path, "hdf5")
    with pytest.raises(DataError, match="share 3 recordings"):
        convert(tmp_path / "all", tmp_path / "s", robot=robot)
    copies = ["train/fold/episode_1", "train/fold/episode_2", "val/wipe/episode_0"]
    report = convert(tmp_path / "all", tmp_path / "s", robot=robot, exclude=copies)
    paths = [open_store(store.path).episodes[0].path for store in report.stores]
    assert paths == ["train/fold/episode_0", "val/wipe/episode_1"]


def test_robotwin(tmp_path, out):
    to_camera = np.tile([[1.0, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 2]], (STEPS, 1, 1))
    pictures, arrays = rigs.frames(0, STEPS), {}
    for side in ("left", "right"):
        arrays[f"endpose/{side}_endpose"] = np.hstack([TRAVEL, np.tile([0, 1, 0, 0], (STEPS, 1))])
        arrays[f"endpose/{side}_gripper"] = np.ones(STEPS)
        arrays[f"joint_action/{side}_arm"] = np.hstack([TRAVEL, TRAVEL])
    marked = rigs.padded_jpegs(pictures[..., ::-1], comment="XPL-RGB1")
    for camera in ("head_camera", "left_camera", "right_camera"):
        rows = marked if camera == "left_camera" else rigs.padded_jpegs(pictures)
        arrays[f"observation/{camera}/rgb"] = rows.view("S2000")[:, 0]
        arrays[f"observation/{camera}/depth"] = np.full((STEPS, *rigs.SIZE), 1500.0)
        arrays[f"observation/{camera}/extrinsic_cv"] = to_camera + np.array([0, 0, 0, 0.25])
        intrinsics = [[40, 0, 24], [0, 40, 16], [0, 0, 1]]
        arrays[f"observation/{camera}/intrinsic_cv"] = np.tile(intrinsics, (STEPS, 1, 1))
    write_episode(tmp_path / "raw/lift_pot/clean/data/episode0.hdf5", arrays)
    (folder := tmp_path / "raw/lift_pot/clean/instructions").mkdir()
    (folder / "episode0.json").write_text(json.dumps({"seen": ["lift"], "unseen": ["raise"]}))
    text = (ROOT / "configs/robots/robotwin.toml").read_text().replace("# depth", "depth")
    convert(tmp_path / "raw", out, robot=rigs.robot_file(tmp_path, text))
    store = open_store(out)
    row = store[0]
    assert (store.task_name(0), store.instructions(0)) == ("lift_pot", ("lift",))
    assert row["proprioception"][-1, 0].tolist() == [0, 0, 1, 1, 0, 0, 0, 1]
    np.testing.assert_allclose(row["rgb"][:, :, 3, 3], [[20, 90, 230]] * 3, atol=2.9)
    cloud = geometry.depth_to_points(row["depth"], row["intrinsics"], row["extrinsics"])
    np.testing.assert_allclose(cloud[0, 16, 24], [-0.25, 0.25, 0.75], atol=1e-3)


def test_robomimic(tmp_path):
    arrays = {
        "mask/train": [b"demo_0", b"demo_10"],
        "mask/valid": [b"demo_2"],
        "mask/better": [b""],
    }
    for number in (0, 2, 10):
        for robot in (0, 1):
            prefix = f"data/demo_{number}/obs/robot{robot}"
            arrays[f"{prefix}_eef_pos"] = TRAVEL + np.array([0, robot, number / 10])
            arrays[f"{prefix}_eef_quat"] = np.tile([1.0, 0, 0, 0], (STEPS, 1))
            arrays[f"{prefix}_gripper_qpos"] = np.tile([0.03, -0.03], (STEPS, 1))
        arrays[f"data/demo_{number}/obs/agentview_image"] = rigs.frames(0, STEPS)
    path = write_episode(tmp_path / "two_arm_lift.hdf5", arrays)
    convert(path, tmp_path / "s", robot=ROOT / "configs/robots/robomimic.toml")
    train, valid = (open_store(tmp_path / f"s/{name}.zarr") for name in ("train", "valid"))
    assert [e.path for e in train.episodes] == [f"train/two_arm_lift/demo_{n}" for n in (0, 10)]
    assert (valid.cameras, len(valid.episodes)) == (("agentview",), 1)
    np.testing.assert_allclose(train[0]["proprioception"][-1, :, [1, 7]], [[1, 0], [0.75, 0.75]])
    assert 'episodes = "data/demo_*"' in draft_robot(path, tmp_path / "d.toml").path.read_text()


def test_a_finished_draft_gives_the_same_store(tmp_path, out, cli):
    root, robot = rigs.write_lerobot(tmp_path / "fold"), rigs.usual_robot(tmp_path, "lerobot")
    draft = tmp_path / "draft.toml"
    assert "9 values" in cli("robot", root, "-o", draft).out
    text = draft.read_text()
    assert re.search(r"right_grip +40 +80", text)
    assert "left.tip, left.joints" in cli("convert", root, "-o", out, "--robot", draft).err
    answers = {"model": '"planar.urdf"', "tip": '"tool"', "joints": '["shoulder", "elbow"]'}
    for key, value in (answers | {"closed": 0, "open": 80}).items():
        text = text.replace(f'{key} = "TODO"', f"{key} = {value}")
    for base in re.findall("base = .*", rigs.ARMS):
        text = re.sub("# base = .*", base, text, count=1)
    draft.write_text(text)
    assert cli("convert", root, "-o", out, "--robot", draft).status == 0
    convert(root, tmp_path / "s.zarr", robot=robot)
    assert_same(out, tmp_path / "s.zarr")
    assert cli("robot", root, "-o", draft).status == 2
    assert draft.read_text() == text
