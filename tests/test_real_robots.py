"""The teleoperated recordings in ../shared."""

import functools
import json
import re

import msgspec
import numpy as np
import pytest

from peract2_zarr import UsageError, draft_robot, geometry, open_store, subset, validate
from peract2_zarr.rows.from_store import stored_refs
from tests.conftest import ROOT
from tests.rigs import whole_video
from tests.stores import assert_same, convert


@pytest.fixture
def robots(shared):
    return shared / "data/robots"


def test_the_humanoids_poses_and_grasps(shared, robots, out):
    convert(robots / "g1", out, robot=robots / "g1.toml", images="none")
    store = open_store(out)
    expected = json.loads((shared / "expected/g1_first_poses.json").read_text())
    found = np.array([store.episode(at)["proprioception"][0, -1, :, :7] for at in range(30)])
    np.testing.assert_allclose(found, [expected[str(at)] for at in range(30)], atol=1e-5)
    grips = [record.grips for record in store.metadata.episodes]
    assert not any(left.moves for left, _ in grips)
    patterns = ["".join("o" if move.opens else "c" for move in right.moves) for _, right in grips]
    assert sum("co" in pattern for pattern in patterns) >= 29


@pytest.mark.parametrize(("name", "count"), [("g1", 3), ("cloth", 3)])
def test_frames_equal_those_of_decoding_in_order(robots, out, name, count):
    report = convert(robots / name, out, robot=robots / f"{name}.toml", on_error="skip")
    assert report.episodes == count and validate(out, deep=True).ok
    store = open_store(out)
    rows, stem = store.episode(1), store.episodes[1].path.rpartition("/")[2]
    for at, camera in enumerate(store.cameras):
        whole = whole_video(
            robots / name / f"videos/chunk-000/observation.images.{camera}/{stem}.mp4"
        )
        stored = rows["rgb"][:, at].transpose(0, 2, 3, 1)
        np.testing.assert_array_equal(stored, whole[rows["frame_id"]])


def test_the_shipped_aloha_file(robots, tmp_path, out):
    model = robots / "models/aloha/bimanual_viperx_transfer_cube.xml"
    text = (ROOT / "configs/robots/aloha.toml").read_text().replace("TODO", str(model))
    (tmp_path / "aloha.toml").write_text(text)
    convert(robots / "aloha", out, robot=tmp_path / "aloha.toml")
    convert(robots / "aloha", tmp_path / "s.zarr", robot=robots / "aloha.toml")
    assert_same(out, tmp_path / "s.zarr")
    store = open_store(out)
    assert store.spec("rgb").shape == (1, 3, 48, 64) and validate(out, deep=True).ok
    left, right = store[0]["proprioception"][-1]
    np.testing.assert_allclose(left[:3] * [-1, 1, 1], right[:3], atol=1e-3)  # They face each other.
    assert geometry.rotation_angle(left[3:7], right[3:7]) > 3


def test_a_draft_for_normalised_units(robots, tmp_path, out):
    model = robots / "models/so101.urdf"
    path = draft_robot(robots / "so101_v3", tmp_path / "so.toml", model=model).path
    text = path.read_text()
    scale = [0.0192, 0.01745, 0.0169, 0.01658, 0.02793]
    answers = {"tip": '"gripper_frame_link"', "zero": 0, "scale": scale, "closed": 0, "open": 100}
    for key, value in answers.items():
        text = text.replace(f'{key} = "TODO"', f"{key} = {value}")
    path.write_text(text)
    assert convert(robots / "so101_v3", out, robot=path).episodes == 4
    store = open_store(out)
    assert store.instructions(0) == ("Pick the orange cube and place it in the box",)
    assert all(record.grips[0].moves for record in store.metadata.episodes)


def with_changes(folder, robot, *changes):
    """A copy of a robot file in which each (old, new) is replaced."""
    text = re.sub(r'^model = "', f'model = "{robot.parent}/', robot.read_text(), flags=re.MULTILINE)
    for old, new in changes:
        assert re.search(old, text)
        text = re.sub(old, new, text)
    (folder / "robot.toml").write_text(text)
    return folder / "robot.toml"


def moves_of(path, episode, hand):
    return open_store(path).metadata.episodes[episode].grips[hand].moves


@pytest.mark.parametrize(
    "name", ["agibot", "aloha_human", "g1_dex1", "reachy2", "so101_degrees", "g1", "cloth"]
)
def test_no_real_dataset_is_refused_or_gives_an_idle_row(shared, robots, tmp_path, out, name):
    source, robot = shared / "data/public" / name / name, robots / f"{name}.toml"
    if robot.exists():
        source = robots / name
    else:
        robot = source.with_name("robot.toml")
    convert(source, out, robot=robot, images="none")
    assert validate(out, deep=True).ok
    assert subset(out, tmp_path / "s.zarr", drop_idle=True).rows == len(open_store(out))


def test_reachy_with_its_makers_model(shared, out):
    folder = shared / "data/public/reachy2"
    convert(folder / "reachy2", out, robot=folder / "robot.toml", images="none")
    grasp, release = moves_of(out, 0, 1)[-2:]
    assert not grasp.opens and grasp.start <= 58 <= grasp.end + 2
    assert release.opens and release.start <= 139 <= release.end + 2


def test_a_grasp_that_only_the_command_shows(shared, out):
    folder = shared / "data/public/aloha_human"
    convert(folder / "aloha_human", out, robot=folder / "robot.toml", images="none")
    grasp = moves_of(out, 0, 0)[-1]
    assert not grasp.opens and (grasp.start, grasp.end) == pytest.approx((287, 304), abs=4)


def test_agibot_with_its_commands(shared, tmp_path, out):
    folder = shared / "data/public/agibot"

    def both(match):
        separator = ", " if match[1] else "\n"
        return f"{match[0]}{separator}command_{match[2].replace('state/', 'action/')}"

    robot = with_changes(
        tmp_path,
        folder / "robot.toml",
        (r"(\{ )?(columns = \[\".*?\"\])", both),
        ("open = 35", "open = 35, command_closed = 1, command_open = 0"),
        ('state = "observation.state"', 'state = "observation.state"\ncommand = "action"'),
    )
    convert(folder / "agibot", out, robot=robot, preset="dense", images="none")
    rows = open_store(out)[:]
    told = rows["command"]
    np.testing.assert_allclose(rows["action"][:, 0, :, 7], 1 - told[:, :2], atol=1e-6)
    np.testing.assert_array_equal(rows["action"][:, 0, :, :3].reshape(-1, 6), told[:, 2:8])
    np.testing.assert_array_equal(
        rows["action_joints"][:, 0, :, :7].reshape(-1, 14), told[:, 16:30]
    )


def test_the_remedy_for_realmans_dead_sensors(shared, tmp_path, out):
    folder = shared / "data/public/realman"
    with pytest.raises(UsageError, match="write command_columns in place of columns"):
        convert(folder / "realman", out, robot=folder / "robot.toml", images="none")
    change = (r"gripper = \{ columns", "gripper = { command_columns")
    robot = with_changes(tmp_path, folder / "robot.toml", change)
    convert(folder / "realman", out, robot=robot, images="none")
    moves = moves_of(out, 0, 1)
    for step, move in zip((353, 822, 1206, 1731, 2119, 2641), moves, strict=True):
        assert move.start - 1 <= step <= move.end + 1


def test_a_twitch_is_no_grasp(robots, out):
    """Wherever a hand of `cloth` counts as closed, its fingers are far narrower than when open."""
    convert(robots / "cloth", out, robot=robots / "cloth.toml", preset="dense", images="none")
    for ref in stored_refs(open_store(out), has_cameras=False):
        rows = ref.recording.load_rows(ref.task)
        closes = np.diff(rows.is_open.astype(int), axis=0) < 0
        assert closes.any(axis=0).all() and (rows.episode.gripper_open[1:][closes] < 0.5).all()


DRAFTED = {
    "agibot": {"left.gripper.command_columns": ["action/left_effector/position[0]"]},
    "aloha_human": {"right.gripper.columns": ["right_gripper"], "command": "action"},
    "g1_dex1": {"left.columns": "TODO", "right.gripper.columns": "TODO"},
    "gr1_valid": {"left.columns": "TODO", "command": "action"},
    "reachy2": {"right.columns": "TODO", "left.scale": "TODO"},
    "realman": {
        "right.pose.rotation": "wxyz",
        "right.gripper.command_columns": ["RightGripper.pos"],
    },
    "so101_degrees": {"arm.scale": 0.01745329252, "arm.gripper.closed": "TODO"},
}


@pytest.mark.parametrize("name", DRAFTED)
def test_a_draft_states_only_what_is_proved(shared, tmp_path, name):
    path = draft_robot(shared / "data/public" / name / name, tmp_path / "r.toml").path
    draft = msgspec.toml.decode(path.read_text())
    for keys, value in DRAFTED[name].items():
        assert functools.reduce(dict.get, keys.split("."), draft) == value
    assert ("arm" in draft) == (name == "so101_degrees") != ("left" in draft)
