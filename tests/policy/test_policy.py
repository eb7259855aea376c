import itertools
import json
import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from peract2_zarr import DataError, PolicyAdapter, UsageError, geometry, open_store, subset
from peract2_zarr.training import KeyframeDataset
from peract2_zarr.transforms import RandomRigid, SamplePoints
from tests.factories import TASKS, change_demo, episode_folder, make_tree, unit_depth
from tests.stores import convert

NOT_OBSERVED = {"action", "action_joints", "action_mask", "task", "instruction", "task_id"}
NOT_OBSERVED |= {"variation", "episode_id", "frame_id", "ignore_collisions", "repeats"}


class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return SimpleNamespace if module.startswith("rlbench") else super().find_class(module, name)


def live(folder, step):
    """A recorded observation with its frames put back in, as the simulator gives it."""
    with open(folder / "low_dim_obs.pkl", "rb") as file:
        observation = Unpickler(file).load()._observations[step]
    frames = getattr(observation, "perception_data", vars(observation))
    for path in (*folder.glob(f"*/*_{step:04d}.png"), *folder.glob(f"*/{step}.png")):
        with Image.open(path) as image:
            pixels = np.asarray(image)
        frames[path.parent.name] = unit_depth(pixels) if "depth" in path.parent.name else pixels
    return observation


def assert_replays(source, path, **options):
    dataset = KeyframeDataset(path, **options)
    adapter = PolicyAdapter(path, embedded_depth="unit", **options)
    store = open_store(path)
    for episode in store.episodes:
        adapter.reset()
        for row in episode.rows[store.is_keyframe(episode)[:-1]]:
            item = dataset[row]
            found = adapter.encode(live(source / episode.origin, int(store["frame_id"][row])))
            assert found.keys() == item.keys() - NOT_OBSERVED
            for name, tensor in found.items():
                assert (tensor.dtype, tensor.shape) == (item[name].dtype, item[name].shape), name
                assert tensor.numpy().tobytes() == item[name].numpy().tobytes(), name
            poses, stored = adapter.decode(item["action"]), store["action"][row]
            np.testing.assert_allclose(*map(geometry.pose_to_matrix, (poses, stored)), atol=1e-5)
            np.testing.assert_array_equal(poses[..., 7], stored[..., 7])


MIXES = [
    {"relative_actions": relative, "rotation": rotation, "point_clouds": rotation == "6d"}
    for relative, rotation in itertools.product([False, True], ["xyzw", "wxyz", "6d"])
]


@pytest.mark.parametrize("options", MIXES, ids=lambda mix: str(list(mix.values())))
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"size": (5, 3), "history": 2, "action": "rows", "horizon": 2, "depth_dtype": "float32"},
        {"continuous_quaternions": True, "observe_every": 3, "observed_ignore_collisions": True},
    ],
    ids=["plain", "resized", "between"],
)
def test_observations_give_the_datasets_items_bit_for_bit(tmp_path, out, settings, options):
    def flip_signs(demo):
        for step in demo._observations[3::2]:
            step.left.gripper_pose[3:] *= -1

    source = make_tree(tmp_path / "raw", TASKS[:1], 2)
    change_demo(episode_folder(source), flip_signs)
    convert(source, out, **settings)
    assert_replays(source, out, **options)
    subset(out, tmp_path / "edited.zarr", drop_idle=True, cameras=["wrist_left"])
    assert_replays(source, tmp_path / "edited.zarr", **options)


@pytest.mark.parametrize("size", [None, 100])
@pytest.mark.parametrize("folder", ["five_frames", "single_arm"])
def test_real_observations_bit_for_bit(shared, tmp_path, out, folder, size):
    (tmp_path / "keys.json").write_text('{"episode0": [0, 1, 2, 3, 4]}')
    source = shared / "data" / folder
    convert(source, out, size=size, fingers=True, keyframes_file=tmp_path / "keys.json")
    assert_replays(source, out, **MIXES[-1])


def test_the_simulators_command(clean, tmp_path, out):
    adapter = PolicyAdapter(clean.store, embedded_depth="unit")
    adapter.encode(live(episode_folder(clean.source), 0))
    pose = torch.tensor([[1, 2, 3, 0, 2, 0, 0, 0.9], [4, 5, 6, 0, 0, 3, 4, 0.2]])
    right, left = [4, 5, 6, 0, 0, 0.6, 0.8, 0, 0], [1, 2, 3, 0, 1, 0, 0, 1, 1]
    np.testing.assert_allclose(adapter.to_rlbench(pose, [True, False]), [*right, *left])
    assert [command[[7, 16]].tolist() for command in adapter.rlbench_steps(pose)] == [
        [1, 1],
        [0, 1],
    ]
    convert(make_tree(tmp_path / "raw", ["a"], 1, hands=1), out)
    one = PolicyAdapter(out, embedded_depth="unit")
    assert (len(one.to_rlbench(pose[:1])), one.to_rlbench(pose[:1], True).tolist()) == (8, left)


def test_a_saved_adapter_needs_no_store(sample, tmp_path):
    store = shutil.copytree(sample.store, tmp_path / "s.zarr")
    augment = [RandomRigid(), SamplePoints(16, [[-1, -1, 0], [1, 1, 2]])]
    adapter = PolicyAdapter(
        store,
        embedded_depth="unit",
        augment=augment,
        arrays=["proprioception"],
        batch_size=8,
        **MIXES[4],
    )
    adapter.save(tmp_path / "adapter.json")
    torch.save(adapter.state_dict(), tmp_path / "checkpoint.pt")
    shutil.rmtree(store)
    copies = [
        pickle.loads(pickle.dumps(adapter)),
        PolicyAdapter.load(tmp_path / "adapter.json"),
        PolicyAdapter.from_state_dict(torch.load(tmp_path / "checkpoint.pt", weights_only=True)),
    ]
    observation = live(episode_folder(sample.source, 0, "bimanual_lift_tray"), 3)
    expected = adapter.encode(observation)
    assert {n: v.shape for n, v in expected.items()} == {
        "proprioception": (3, 2, 8),
        "points": (16, 6),
    }
    for copy in copies:
        torch.testing.assert_close(copy.encode(observation), expected, rtol=0, atol=0)
    with pytest.raises(UsageError, match="state_dict gives"):
        PolicyAdapter.from_state_dict(json.loads('{"inputs": 1}'))


def test_plain_arrays_give_what_the_observation_gives(clean):
    observation = live(episode_folder(clean.source), 4)
    arms, misc, frames = (
        (observation.left, observation.right),
        observation.misc,
        observation.perception_data,
    )
    adapter = PolicyAdapter(clean.store, cameras="front", embedded_depth="unit", tensors=False)
    expected = adapter.encode(observation)
    adapter.reset("lift", "lift it")
    found = adapter.encode(
        poses=[arm.gripper_pose for arm in arms],
        gripper_open=[arm.gripper_open for arm in arms],
        joint_positions=[arm.joint_positions for arm in arms],
        rgb={"front": frames["front_rgb"]},
        depth={"front": 0.01 + frames["front_depth"] * (4.5 - 0.01)},
        **{name: {"front": misc[f"front_camera_{name}"]} for name in ("extrinsics", "intrinsics")},
    )
    np.testing.assert_equal(found, expected | {"task": "lift", "instruction": "lift it"})


def test_a_camera_that_has_shown_metres_stays_metric(clean):
    adapter = PolicyAdapter(clean.store, cameras="front")
    observation = live(episode_folder(clean.source), 0)
    for metres in (1.5, 0.75):
        observation.perception_data["front_depth"] = np.full((8, 8), metres)
        assert (adapter.encode(observation)["depth"] == metres).all()


def test_what_cannot_be_right_is_refused(clean):
    adapter, observation = PolicyAdapter(clean.store), live(episode_folder(clean.source), 0)
    with pytest.raises(UsageError, match="Call encode first"):
        adapter.decode(np.ones((1, 2, 8)))
    with pytest.raises(DataError, match="front never exceeds 1"):
        adapter.encode(observation)
    adapter = PolicyAdapter.from_state_dict(adapter.state_dict(), embedded_depth="unit")
    adapter.encode(observation)
    for output, message in ((np.ones((2, 10)), "an action has"), (np.zeros((1, 1, 2, 8)), "zero")):
        with pytest.raises(UsageError, match=message):
            adapter.decode(output)
    observation.perception_data["front_depth"] += 1
    with pytest.raises(DataError, match=r"not 0\.\.1 between"):
        adapter.encode(observation)
    del observation.perception_data["wrist_left_rgb"]
    with pytest.raises(DataError, match="lacks wrist_left_rgb"):
        adapter.encode(observation)
