"""Chunks of actions and past frames, chosen when loading."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from peract2_zarr import DataError, UsageError, open_store, rechunk, subset
from peract2_zarr.training import KeyframeDataset, make_loader
from peract2_zarr.transforms import ColourJitter, RandomRigid, RandomZoom, SamplePoints
from tests.factories import wandering
from tests.stores import arrays, convert, write_episodes, write_foreign
from tests.training.test_recipe import everything

ACTIONS = ("action", "action_joints", "action_mask")


@pytest.mark.parametrize("settings", [{}, {"preset": "dense"}, {"observe_every": 3}])
def test_they_equal_what_converting_would_have_stored(clean, tmp_path, settings):
    convert(clean.source, plain := tmp_path / "plain.zarr", history=2, **settings)
    convert(
        clean.source,
        long := tmp_path / "long.zarr",
        history=4,
        action="rows",
        horizon=5,
        **settings,
    )
    expected = arrays(long)
    shuffled = rechunk(plain, tmp_path / "shuffled.zarr", shuffle=True).path
    batch = everything(shuffled, action_horizon=5, frame_history=4)
    order = np.lexsort((batch["frame_id"], batch["episode_id"]))
    for name in (*ACTIONS, "proprioception"):
        np.testing.assert_array_equal(batch[name][order], expected[name], name, strict=True)
    shorter = everything(long, action_horizon=2)
    for name in ACTIONS:
        np.testing.assert_array_equal(shorter[name], expected[name][:, :2], name, strict=True)
    # The row of a past frame is the one whose current pose is that of the history.
    current = expected["proprioception"][:, -1]
    for row, slot in np.ndindex(len(order), 4):
        same = (current == expected["proprioception"][row, slot]).all(axis=(1, 2))
        same &= expected["episode_id"] == expected["episode_id"][row]
        for name in ("rgb", "depth", "extrinsics", "proprioception_joints"):
            found = batch[name][order[row], slot].numpy()
            assert any((found == values).all() for values in expected[name][same]), name


def test_a_selection_of_rows_keeps_its_neighbours_and_other_codes_stores_work(clean, tmp_path):
    options = {"action_horizon": 3, "frame_history": 2}
    whole = everything(clean.store, **options)
    assert whole["rgb"].shape == (18, 2, 3, 3, 8, 8) and whole["action_mask"][:3].tolist() == [
        [True, True, True],
        [True, True, False],
        [True, False, False],
    ]
    (some,) = DataLoader(KeyframeDataset(open_store(clean.store).take([4, 2]), **options), 2)
    foreign = everything(write_foreign(tmp_path / "f.zarr", clean.store), **options)
    for name in ("rgb", *ACTIONS):
        assert torch.equal(some[name], whole[name][[4, 2]]) and torch.equal(
            foreign[name], whole[name]
        )


def test_a_rows_frames_are_augmented_alike(out):
    episode = wandering(0)
    for name in ("rgb", "depth"):
        episode[name]["top"][:] = episode[name]["top"][0]
    write_episodes(out, [episode], preset="dense")
    steps = [SamplePoints(5), RandomRigid(), RandomZoom(0.5, 2), ColourJitter()]
    alone = everything(out, augment=steps, point_clouds=True)
    batch = everything(out, augment=steps, point_clouds=True, frame_history=3)
    assert len({bytes(frame.numpy()) for frame in alone["rgb"]}) == 29
    for name in ("rgb", "depth", "extrinsics", "intrinsics", "point_cloud", "points"):
        assert all(torch.equal(batch[name][:, slot], alone[name]) for slot in range(3)), name
    assert torch.equal(batch["action"], alone["action"]) and batch["task"] == alone["task"]


def test_relative_joints_are_changes_from_the_current_angles(out):
    episode = wandering(0, filmed=False)
    write_episodes(out, [episode], preset="dense")
    batch = everything(
        out, action_space="joints", relative_actions=True, action_horizon=4, arrays="task_id"
    )
    angles = episode["joint_positions"]
    np.testing.assert_allclose(batch["action"][5, ..., :7], angles[6:10] - angles[5], atol=1e-6)
    np.testing.assert_allclose(batch["action"][5, ..., 7], episode["gripper_open"][6:10], atol=1e-6)
    assert batch.keys() == {"action", "action_mask", "task_id", "task", "instruction"}


def test_what_has_no_chunks_is_refused(clean, tmp_path, out):
    convert(clean.source, out, action="path", horizon=3, joints=False)
    with pytest.raises(UsageError, match="holds paths as actions"):
        make_loader(out, action_horizon=2)
    with pytest.raises(UsageError, match=r"action_joints.*joints is off"):
        make_loader(out, action_space="joints")
    with pytest.raises(UsageError, match="`frame_history` is 0"):
        make_loader(out, frame_history=0)
    gappy = subset(open_store(clean.store).take([0, 2, 3]), tmp_path / "gappy.zarr").path
    with pytest.raises(DataError, match=r"row 1 of .* does not follow"):
        make_loader(gappy, action_horizon=2)
