"""`observe_every`: the rows that PerAct trains on."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from peract2_zarr import merge, open_store, rechunk, split, subset, validate
from peract2_zarr.rows.states import Timeline
from tests.factories import TASKS, change_demo, episode_folder, make_demo, make_tree, pixels
from tests.stores import arrays, assert_same, convert, set_value

OPTIONS = {"observe_every": 3, "ignore_collisions": True, "action": "rows", "horizon": 2}


@given(st.sets(st.integers(1, 60), min_size=1), st.integers(1, 20))
def test_rows_and_repeats_are_those_of_demo_augmentation(later, every):
    keys, emitted = sorted(later), Counter()
    for start in range(0, keys[-1], every):
        chain = [start, *(key for key in keys if key > start)]
        emitted.update(chain[:-1])
    timeline = Timeline.of([0, *keys], every)
    assert dict(zip(timeline.seen, timeline.repeats(every).tolist(), strict=True)) == emitted


def test_every_value_of_a_row_between_keyframes(source, out):
    def add_fingers(demo):
        for at, step in enumerate(demo._observations):
            step.left.gripper_joint_positions = step.right.gripper_joint_positions = np.full(2, at)

    change_demo(episode_folder(source), add_fingers)
    convert(episode_folder(source), out, fingers=True, observed_ignore_collisions=True, **OPTIONS)
    rows, steps = arrays(out), make_demo(0)._observations
    assert (
        rows["frame_id"].tolist()
        == rows["finger_positions"][:, 1, 0].tolist()
        == [0, 3, 4, 6, 7, 9]
    )
    assert rows["repeats"].tolist() == [1, 1, 2, 1, 3, 1]
    x = np.float32([step.left.gripper_pose[0] for step in steps])
    assert rows["proprioception"][3, :, 0, 0].tolist() == x[[0, 4, 6]].tolist()
    assert rows["action"][[3, 5], :, 0, 0].tolist() == x[[[7, 11], [11, 11]]].tolist()
    assert rows["action_mask"][:, 1].tolist() == [True] * 4 + [False] * 2
    assert rows["observed_ignore_collisions"][:, 0].tolist() == [False] * 3 + [True] * 3
    assert rows["ignore_collisions"][:, 0].tolist() == [False] * 2 + [True] * 4
    assert (rows["rgb"][3, 0].transpose(1, 2, 0) == pixels(0, "front", "rgb", 6)).all()


def test_edits_keep_such_a_store_valid(clean, out, tmp_path):
    convert(clean.source, out, **OPTIONS)
    sides = split(rechunk(out, tmp_path / "r.zarr", shuffle=True).path, tmp_path)
    merged = merge([side.path for side in sides], tmp_path / "m.zarr").path
    assert validate(merged, deep=True).ok and open_store(merged).read("repeats").sum() == 54


@pytest.mark.parametrize("name", ["action", "proprioception", "repeats", "action_joints"])
def test_the_validator_names_a_wrong_row_between_keyframes(clean, out, name):
    convert(clean.source, out, **OPTIONS)
    (out / name / ".crc32").unlink()
    set_value(out, name, (9, 0, 0, 0) if name != "repeats" else 9, 5)
    assert [(fault.place, fault.row) for fault in validate(out).faults] == [(name, 9)]


def test_dropping_idle_rows_equals_converting_without_those_keyframes(tmp_path, out):
    def freeze(demo):
        steps = demo._observations
        steps[5].left, steps[5].right = steps[4].left, steps[4].right

    change_demo(episode_folder(source := make_tree(tmp_path / "raw", TASKS[:1], 1)), freeze)
    convert(source, tmp_path / "idle.zarr", rule=lambda _: [4, 5, 7], **OPTIONS)
    convert(source, tmp_path / "moving.zarr", rule=lambda _: [5, 7], **OPTIONS)
    subset(tmp_path / "idle.zarr", out, drop_idle=True)
    assert_same(out, tmp_path / "moving.zarr")
    assert validate(out).ok


def test_the_counts_of_the_real_test_set(shared, out):
    convert(shared / "data/peract2_test", out, preset="3dfa", observe_every=10, compact=True)
    store = open_store(out)
    assert (len(store), store.read("repeats").sum(), validate(store).ok) == (801, 3322, True)
