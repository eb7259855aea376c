"""A robot file that the recordings contradict is refused, and a glitch is mended."""

import h5py
import numpy as np
import pytest

from peract2_zarr import DataError, PolicyAdapter, UsageError, draft_robot, info, open_store
from peract2_zarr.training import make_loader
from tests import rigs
from tests.conftest import ROOT
from tests.stores import assert_same, convert

STATE, COMMAND = "observations/qpos", "action"
OWN_ENDS = "open = 80, command_closed = {}, command_open = {}"


def converted(folder, change=None, old="", new="", **settings):
    """`change` is an array, an index into it, and a function of the values there."""
    root = rigs.write_hdf5(folder / "fold", episodes=1)
    if change:
        name, index, function = change
        with h5py.File(root / "episode_0.hdf5", "a") as file:
            file[name][index] = function(file[name][index])
    robot = rigs.usual_robot(folder, "hdf5")
    robot.write_text(robot.read_text().replace(old, new))
    convert(root, folder / "s.zarr", robot=robot, images="none", **settings)
    return folder / "s.zarr"


@pytest.mark.parametrize(
    ("change", "old", "new", "key"),
    [
        ((COMMAND, np.s_[:, 5], lambda told: 80 - told), "", "", "command_closed"),
        ((COMMAND, np.s_[:, 5], lambda told: told / 80), "", "", "command_closed"),
        ((COMMAND, np.s_[:, 5], lambda told: told * 0), "", "", "command_closed"),
        ((STATE, np.s_[:, 5], lambda was: was * 0), "", "", "command_columns"),
        ((COMMAND, np.s_[:, :2], np.degrees), "", "", "command_scale"),
        (None, "open = 80", "open = 8000", "open"),
        (None, "[0, 0.5, 0.1,", "[0, 500, 100,", "base"),
        ((COMMAND, np.s_[9:12, 0], lambda told: told + 9), "", "", "at step 9-11"),
    ],
)
def test_the_wrong_key_is_named(tmp_path, change, old, new, key):
    with pytest.raises((UsageError, DataError), match=key):
        converted(tmp_path, change, old, new)
    assert not (tmp_path / "s.zarr").exists()


def test_a_command_in_its_own_unit_goes_both_ways(tmp_path):
    plain = converted(tmp_path / "plain", preset="dense")
    change = (COMMAND, np.s_[:, 2::3], lambda told: 1 - told / 80)
    own = converted(tmp_path, change, "open = 80", OWN_ENDS.format(1, 0), preset="dense")
    np.testing.assert_allclose(
        open_store(own).read("action"), open_store(plain).read("action"), atol=1e-6
    )
    half_and_open = np.array([[0] * 7 + [0.25], [0] * 7 + [1]])
    assert PolicyAdapter(own).gripper_readings(half_and_open).tolist() == [0.75, 0]
    assert PolicyAdapter(plain).gripper_readings(half_and_open).tolist() == [20, 80]


def test_an_arm_may_have_no_gripper(tmp_path):
    path = converted(tmp_path, None, "gripper = { columns = [2], closed = 0, open = 80 }", "")
    assert (open_store(path).read("action")[:, 0, 0, 7] == 1).all()


@pytest.mark.parametrize("name", [STATE, COMMAND])
def test_a_glitch_is_mended_in_the_poses_and_kept_in_the_vectors(tmp_path, name):
    plain = open_store(converted(tmp_path / "plain", preset="dense"))[:]
    path = converted(tmp_path, (name, np.s_[6, 0], lambda value: value - 1.5), preset="dense")
    rows = open_store(path)[:]
    for array in ("proprioception", "action", "proprioception_joints", "action_joints"):
        np.testing.assert_allclose(rows[array], plain[array], atol=1e-3)
    vector = "state" if name == STATE else "command"
    assert rows[vector][6, 0] == pytest.approx(plain[vector][6, 0] - 1.5)
    assert "jump away" in " ".join(info(path)["mended"]).lower()


def test_a_glitch_is_no_keyframe(tmp_path):
    glitch = (STATE, np.s_[6, 0], lambda value: value - 1.5)
    assert_same(converted(tmp_path, glitch), converted(tmp_path / "plain"), ["frame_id", "action"])


def test_the_robot_file_changes_no_identity_but_is_noticed(tmp_path):
    paths = [converted(tmp_path / "a"), converted(tmp_path / "b", None, 'command = "action"', "")]
    convert(tmp_path / "a/fold", tmp_path / "c.zarr", preset="dense")
    identities = {open_store(path).episodes[0].identity for path in (*paths, tmp_path / "c.zarr")}
    assert len(identities) == 1
    robot = tmp_path / "a/robot.toml"
    robot.write_text(robot.read_text().replace("fps = 10", "fps = 50"))
    with pytest.raises((UsageError, DataError), match="rate was 10"):
        convert(tmp_path / "a/fold", paths[0], robot=robot, images="none", append=True)


def test_the_adapter_refuses_degrees(tmp_path):
    loader = make_loader(converted(tmp_path), action_space="joints")
    joints = rigs.states(0)[12].reshape(2, 3)[:, :2]
    arrays = {"poses": [[0, 0, 0, 0, 0, 0, 1]] * 2, "gripper_open": [1, 1]}
    adapter = PolicyAdapter(loader.recipe)
    adapter.encode(joint_positions=joints, **arrays)
    with pytest.raises(DataError, match="radians"):
        adapter.encode(joint_positions=np.degrees(joints), **arrays)


@pytest.mark.parametrize("name", ["aloha", "robomimic", "robotwin"])
def test_the_templates_come_with_the_package(tmp_path, cli, name):
    root = rigs.write_hdf5(tmp_path / "fold", episodes=1)
    assert cli("robot", root, "--template", name, "-o", tmp_path / "r.toml").status == 0
    assert (ROOT / f"configs/robots/{name}.toml").read_text() in (tmp_path / "r.toml").read_text()


def test_a_draft_takes_no_torques_for_joints_and_keeps_the_arms_apart(tmp_path):
    root = rigs.write_lerobot(tmp_path / "fold", episodes=1)
    names = [f"{name}_torque" for name in rigs.NAMES]
    rigs.add_feature(root, "observation.effort", {"dtype": "float32", "shape": [6], "names": names})
    effort = {"observation.effort": list(-rigs.states(0))}
    rigs.change_table(root / "data/chunk-000/episode_000000.parquet", **effort)
    left, _, right = draft_robot(root, tmp_path / "r.toml").path.read_text().partition("[right]")
    assert '\nstate = "observation.state"' in left
    assert 'columns = ["left_grip"]' in left and 'columns = ["right_grip"]' in right
