"""An edit keeps what its inputs have, or refuses."""

import shutil

import numpy as np
import pytest

from peract2_zarr import StoreWriter, UsageError, annotate, merge, open_store, pack, subset
from tests.factories import TASKS, episode_folder, live_episode
from tests.servers import serving
from tests.stores import add_array, assert_same, convert, open_for_writing


def test_attributes_that_differ(store, tmp_path):
    other = shutil.copytree(store, tmp_path / "other.zarr")
    open_for_writing(store).attrs.update(licence="CC-BY", lab="a")
    open_for_writing(other).attrs.update(licence="internal", lab="a", day=3)
    report = merge([store, other], tmp_path / "m.zarr")
    expected = {"licence": ["CC-BY", "internal"], "lab": "a", "day": 3}
    assert (open_store(report.path).files.attributes, "licence" in str(report)) == (expected, True)
    for path, unit in ((store, "N"), (other, "kg")):
        add_array(open_for_writing(path), "force", np.ones(18)).attrs["unit"] = unit
    with pytest.raises(UsageError, match="attribute unit of the array force differs"):
        merge([store, other], tmp_path / "n.zarr")
    open_for_writing(other)["force"].attrs["unit"] = "N"
    assert merge([store, other], tmp_path / "n.zarr").rows == 36


def test_supplied_instructions(store, tmp_path):
    names = open_store(store).arrays
    with pytest.raises(UsageError, match="Write yours with subset first"):
        pack(open_store(store, instructions={TASKS[0]: "new"}), tmp_path / "a.zip")
    annotate(store, "instruction", ["old"] * 18)
    given = open_store(store, instructions={TASKS[0]: "new"})
    with pytest.raises(UsageError, match="would hide the given instructions"):
        subset(given, tmp_path / "a.zarr")
    subset(given.select(arrays=names), tmp_path / "a.zarr")
    assert open_store(tmp_path / "a.zarr").instructions(0) == ("new",)


def test_an_array_that_http_cannot_list(store, tmp_path, cli):
    add_array(open_for_writing(store), "reward", np.arange(18) + 1.0)
    with serving(tmp_path) as server:
        command = ("subset", f"{server.url}/store.zarr", "-o", tmp_path / "far.zarr")
        assert "--own-arrays none, or name those" in cli(*command).err
        assert "has no array rewards" in cli(*command, "--own-arrays", "rewards").err
        assert cli(*command, "--own-arrays", "reward").status == 0
    assert open_store(tmp_path / "far.zarr")[17]["reward"] == 18


def test_a_slow_reach_with_commands_is_thinned_out_and_not_dropped(tmp_path, out):
    poses = np.tile([0.0, 0, 0, 0, 0, 0, 1], (300, 1, 1))
    poses[:, 0, 0] = np.interp(np.arange(300), [50, 280], [0, 0.23])
    opened = np.ones((300, 1))
    command = {"gripper_open": opened, "poses": np.concatenate([poses[1:], poses[-1:]])}
    with StoreWriter(tmp_path / "s.zarr", preset="dense", compact=True) as writer:
        writer.add_arrays("reach", poses=poses, gripper_open=opened, command=command)
    kept = open_store(subset(tmp_path / "s.zarr", out, drop_idle=True).path)[:]
    places = np.concatenate([[0], kept["proprioception"][:, -1, 0, 0], [0.23]])
    assert len(places) < 50 and np.diff(places).max() < 0.0061
    np.testing.assert_allclose(kept["action"][:, 0, 0, :7], command["poses"][kept["frame_id"], 0])


def test_a_line_break_in_a_name_starts_no_line(tmp_path, out):
    with StoreWriter(tmp_path / "s.zarr") as writer:
        writer.add_arrays("wipe\nWrote", **live_episode(0) | {"origin": None})
    reports = [subset(writer.path, out, first=2), merge([writer.path] * 2, tmp_path / "m.zarr")]
    for report in reports:
        assert "wipe\\nWrote" in str(report) and "\nWrote" not in str(report)


@pytest.mark.parametrize("chosen", [None, ["wrist_left", "front"]])
def test_a_store_that_was_cut_to_some_frames_can_be_appended_to(source, tmp_path, out, chosen):
    convert(source, tmp_path / "whole.zarr", tasks=TASKS[0], cameras=chosen)
    whole = open_store(tmp_path / "whole.zarr")
    subset(whole.select(arrays=set(whole.arrays) - {"depth"}), out, cameras="front")
    assert convert(source, out, append=True).stores[0].added == 3
    assert convert(source, out).stores[0].status == "up to date"
    convert(source, tmp_path / "right.zarr", cameras=["front"], images="rgb")
    assert_same(out, tmp_path / "right.zarr")
    frame = episode_folder(source) / "front_rgb/rgb_0000.png"
    shutil.copy(frame.with_name("rgb_0001.png"), frame)
    with pytest.raises(UsageError, match="episode0: its files or keyframes have changed"):
        convert(source, out, append=True)
