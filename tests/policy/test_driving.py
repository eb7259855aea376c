"""From a model's output to any robot, and the history that goes with it."""

from types import SimpleNamespace

import numpy as np
import pytest

from peract2_zarr import DataError, PolicyAdapter, UsageError, geometry, open_store
from peract2_zarr.training import KeyframeDataset
from peract2_zarr.transforms import SamplePoints
from tests.factories import wandering
from tests.stores import arrays, write_episodes
from tests.training.test_recipe import wandering_step


def grasping():
    episode = wandering(0, steps=13)
    episode["gripper_open"] = np.ones((13, 2))
    episode["gripper_open"][3:9, 0] = 0
    return episode


def test_steps_move_and_then_grip_from_what_was_last_sent(out):
    episode = grasping()
    adapter = PolicyAdapter(write_episodes(out, [episode], preset="dense"), action_horizon=5)
    adapter.encode(**wandering_step(episode, 0))
    output = arrays(out)["action"][:5, 0]
    output[..., 7] = 0.1 + 0.8 * output[..., 7]
    poses = adapter.decode(output)
    sent = np.array(list(adapter.steps(poses)))
    assert sent[:, 0, 7].tolist() == [1, 1, 1, 0, 0, 0] and (sent[:, 1, 7] == 1).all()
    np.testing.assert_allclose(sent[..., :7], episode["poses"][[1, 2, 3, 3, 4, 5]], atol=1e-6)
    adapter.encode(**wandering_step(episode, 5) | {"gripper_open": [0.6, 1]})  # On an object.
    assert [step[0, 7] for step in adapter.steps(poses[-1])] == [0]
    commands = [step[16] for pose in poses[::-1] for step in adapter.rlbench_steps(pose)]
    assert commands == [0, 0, 0, 0, 1, 1]


def test_only_what_the_loop_has_taken_counts_as_sent(out):
    episode = grasping()
    adapter = PolicyAdapter(write_episodes(out, [episode], preset="dense"), action_horizon=5)
    adapter.encode(**wandering_step(episode, 0))
    poses = adapter.decode(arrays(out)["action"][:5, 0])
    next(adapter.steps(poses))
    assert [step[0, 7] for step in adapter.steps(poses[-1])] == [1, 0]


def test_a_continuous_gripper_follows_and_a_swing_waits_for_the_move(out):
    episode = wandering(0)
    adapter = PolicyAdapter(write_episodes(out, [episode], preset="dense"))
    adapter.encode(**wandering_step(episode, 0) | {"gripper_open": [0.9, 0.9]})
    poses = np.repeat(arrays(out)["action"][0], 3, axis=0)
    poses[:, :, 7] = [[0.85], [0.6], [1.3]]
    sent = list(adapter.steps(poses))
    np.testing.assert_allclose([step[0, 7] for step in sent], [0.85, 0.85, 0.6, 0.6, 1])
    assert [adapter.to_rlbench(step)[7] for step in sent] == [1, 1, 0, 0, 1]


@pytest.mark.parametrize("frames", [None, 2])
@pytest.mark.parametrize("way", ["steps alone", "to_rlbench alone", "observe", "steps and observe"])
def test_a_chunk_leaves_the_history_that_was_trained_on(out, way, frames):
    episode = grasping()
    write_episodes(out, [episode], preset="dense")
    dataset = KeyframeDataset(out, action_horizon=4, frame_history=frames, normalise="range")
    adapter = PolicyAdapter(dataset.recipe)
    for start in (0, 4, 8):
        if frames and start and "alone" in way:
            with pytest.raises(UsageError, match=r"last 2 steps.*adapter\.observe"):
                adapter.encode(**wandering_step(episode, start))
            return
        for name, values in adapter.encode(**wandering_step(episode, start)).items():
            np.testing.assert_allclose(values, dataset[start][name], atol=1e-5, err_msg=name)
        poses = adapter.decode(dataset[start]["action"])
        if way == "observe":
            for step in range(start + 1, start + 4):
                adapter.observe(**wandering_step(episode, step))
        for pose in poses if way == "to_rlbench alone" else ():
            adapter.to_rlbench(pose)
        for pose in adapter.steps(poses) if "steps" in way else ():
            adapter.to_rlbench(pose)
            step = abs(episode["poses"] - pose[:, :7]).sum(axis=(1, 2)).argmin()
            if "observe" in way:
                adapter.observe(**wandering_step(episode, step) | {"gripper_open": pose[:, 7]})


def test_commands_are_not_taken_for_the_states_that_they_led_to(out):
    episode = grasping()
    episode["command"] = {"gripper_open": episode["gripper_open"], "poses": episode["poses"]}
    adapter = PolicyAdapter(write_episodes(out, [episode], preset="dense"), action_horizon=3)
    adapter.encode(**wandering_step(episode, 0))
    list(adapter.steps(adapter.decode(arrays(out)["action"][:3, 0])))
    with pytest.raises(UsageError, match=r"adapter\.observe"):
        adapter.encode(**wandering_step(episode, 3))


def test_a_path_does_not_begin_by_standing_still(out):
    episode = grasping()
    adapter = PolicyAdapter(write_episodes(out, [episode], action="path", horizon=5))
    for row, step in enumerate(open_store(out).read("frame_id")):
        item, stored = adapter.encode(**wandering_step(episode, step)), open_store(out)[row]
        np.testing.assert_array_equal(item["proprioception"], stored["proprioception"])
        poses = adapter.decode(stored["action"])
        np.testing.assert_allclose(poses, stored["action"][1:], atol=1e-6)
        list(adapter.steps(poses))


def test_joints_need_no_poses_and_are_no_quaternions(out):
    episode = grasping()
    names = ["proprioception_joints", "action_joints"]
    adapter = PolicyAdapter(write_episodes(out, [episode], preset="dense"), arrays=names)
    item = adapter.encode(joint_positions=episode["joint_positions"][2], gripper_open=[1, 1])
    target = arrays(out)["action_joints"][2]
    assert list(item) == names[:1]
    np.testing.assert_array_equal(adapter.decode(target), target)
    assert [step[0, -1] for step in adapter.steps(target)] == [1, 0]
    with pytest.raises(UsageError, match="gives joint angles"):
        adapter.to_rlbench(target[0])


def test_a_sources_depth_scale_is_not_applied_to_live_metres(out):
    episode = wandering(0)
    seen = wandering_step(episode, 0)
    metres = seen["depth"]["top"].copy()
    episode["depth"] = {"top": episode["depth"]["top"] * 1000}
    write_episodes(out, [episode], embedded_depth="scaled", depth_scale=0.001)
    for depth in (metres, np.rint(metres * 1000).astype(np.uint16)):
        item = PolicyAdapter(out).encode(**seen | {"depth": {"top": depth}})
        np.testing.assert_allclose(item["depth"][0], metres, atol=2e-3)
    with pytest.raises(DataError, match="hardly metres"):
        PolicyAdapter(out).encode(**seen | {"depth": {"top": metres * 1000}})


def test_an_observation_may_have_clouds_in_place_of_depth(sample):
    row = open_store(sample.store, cameras="front")[0]
    camera = {name: row[name][0].astype(float) for name in ("intrinsics", "extrinsics")}
    frames = {"front_depth": None}
    frames["front_point_cloud"] = geometry.depth_to_points(row["depth"][0], *camera.values())
    left, right = (
        SimpleNamespace(gripper_pose=state[:7], gripper_open=1.0)
        for state in row["proprioception"][-1]
    )
    misc = {f"front_camera_{name}": matrix for name, matrix in camera.items()}
    seen = SimpleNamespace(left=left, right=right, perception_data=frames, misc=misc)
    options = {"cameras": "front", "arrays": ["depth"], "embedded_depth": "unit"}
    adapter = PolicyAdapter(sample.store, **options)
    np.testing.assert_allclose(adapter.encode(seen)["depth"], row["depth"], rtol=2e-3)
    assert frames["front_depth"] is None
    assert adapter.to_rlbench(row["action"][0])[[8, 17]].tolist() == [1, 1]
    with pytest.raises(DataError, match="The observation has no point within"):
        PolicyAdapter(
            sample.store, augment=SamplePoints(4, [[8] * 3, [9] * 3], colour=False), **options
        ).encode(seen)


def test_what_differs_between_tasks_or_stores_has_to_be_said(tmp_path, out):
    episode = grasping()
    thresholds = {"task_keyframes": {"wide": {"gripper_threshold": 0.8}}}
    write_episodes(out, [episode], **thresholds)
    write_episodes(out, [episode], "wide", append=True)
    adapter, pose = PolicyAdapter(out), [[0, 0, 0, 0, 0, 0, 1, 0.7]] * 2
    with pytest.raises(UsageError, match=r"reset\(task=...\): wander, wide"):
        adapter.to_rlbench(pose)
    for task, is_open in (("wander", 1), ("wide", 0)):
        adapter.reset(task=task)
        assert adapter.to_rlbench(pose)[7] == is_open
    episode["gripper_open"] *= 0.08
    real = write_episodes(tmp_path / "real.zarr", [episode], gripper_range=(0, 0.08))
    with pytest.raises(UsageError, match="gripper_range="):
        PolicyAdapter([out, real])
    item = PolicyAdapter([out, real], gripper_range=(0, 0.08)).encode(**wandering_step(episode, 3))
    assert item["proprioception"][-1, :, 7].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"transform": dict}, "call it yourself"), ({"normalise": "range"}, "loader.recipe")],
)
def test_options_that_it_cannot_follow_are_refused(clean, options, message):
    with pytest.raises(UsageError, match=message):
        PolicyAdapter(clean.store, **options)
