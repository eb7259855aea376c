"""What 5e268e4 wrote, from two episodes of `rigs.write_hdf5` and from `live_episode`."""

import json

import numpy as np
import pytest

from peract2_zarr import PolicyAdapter, Recipe, StoreWriter, audit, merge, open_store, validate
from peract2_zarr.training import make_loader
from tests import rigs
from tests.factories import live_episode
from tests.released.written import unpack
from tests.stores import arrays, assert_same, convert, files

MADE_WITH = {
    "keyframes.zarr": {"exclude": ["fold/episode_1"]},
    "dense.zarr": {"preset": "dense", "keyframes": {"stride": 4}, "compact": True},
}
LOADED_WITH = {"action_space": "joints", "action_horizon": 2, "relative_actions": True}
LOADED_WITH |= {"normalise": "quantile", "seed": 2}


@pytest.fixture
def released(tmp_path):
    return lambda name: unpack("5e268e4", name, tmp_path / name)


@pytest.fixture
def robot(tmp_path):
    return rigs.usual_robot(tmp_path, "hdf5")


@pytest.mark.parametrize("name", MADE_WITH)
def test_a_store_opens_whole_and_takes_more_episodes(released, robot, tmp_path, out, name):
    path = released(name)
    assert validate(path, deep=True).ok
    assert_same(open_store(path)[:], path)
    before = files(path)
    first = rigs.write_hdf5(tmp_path / "first/fold", 2)
    assert convert(first, path, robot=robot).stores[0].status == "up to date"
    assert files(path) == before

    source = rigs.write_hdf5(tmp_path / "raw/fold", 3)
    report = convert(source, path, robot=robot, append=True)
    assert report.stores[0].added == 1 and "state, command is left out" in str(report)
    convert(source, out, robot=robot, size=4, signals="none", **MADE_WITH[name])
    for array, values in arrays(out).items():
        np.testing.assert_allclose(arrays(path)[array], values, atol=1e-7, err_msg=array)
    assert validate(path, deep=True).ok


def test_its_episodes_are_known_in_a_new_store(released, robot, tmp_path, out):
    source = rigs.write_hdf5(tmp_path / "raw/fold", 2)
    convert(source, out, robot=robot, size=4, signals="none", **MADE_WITH["dense.zarr"])
    stores = [released("dense.zarr"), out]
    assert [finding.kind for finding in audit(stores).faults].count("duplicate") == 2
    assert merge(stores, tmp_path / "both.zarr", drop_repeats=True).episodes == 2


@pytest.mark.parametrize("way", ["the same file", "no command", "no file"])
def test_its_exclude_file_excludes_whatever_the_robot_file_is(released, robot, tmp_path, out, way):
    source = rigs.write_hdf5(tmp_path / "raw/fold", 2)
    listed = released("exclude.txt")
    assert "[@" in listed.read_text()
    if way == "no command":
        robot.write_text(robot.read_text().replace('command = "action"', ""))
    options = {"preset": "dense", "robot": None if way == "no file" else robot}
    assert convert(source, out, exclude_file=listed, **options).episodes == 1
    convert(source, out, overwrite=True, **options)
    assert len(open_store(out, exclude_file=listed).episodes) == 1


def test_a_loader_goes_on_from_its_state(released):
    loader = make_loader(released("dense.zarr"), 3, **LOADED_WITH)
    loader.load_state_dict(json.loads(released("loader_state.json").read_text()))
    expected = json.loads(released("later_batches.json").read_text())
    for batch, own in zip(loader, expected, strict=True):
        np.testing.assert_allclose(batch["action"], own["action"], atol=1e-6)


def test_a_recipe_runs_a_robot_and_serves_a_loader(released):
    path = released("dense.zarr")
    recipe = Recipe.load(released("recipe.json"))
    batch = next(iter(make_loader(path, 1, shuffle=False, recipe=recipe)))
    row = open_store(path)[0]
    adapter = PolicyAdapter(recipe)
    joints = row["proprioception_joints"][0]
    item = adapter.encode(
        poses=row["proprioception"][-1, :, :7],
        joint_positions=joints[:, :-1],
        gripper_open=joints[:, -1],
        rgb={"top": rigs.frames(0)[0]},
    )
    for name in ("rgb", "proprioception_joints"):
        np.testing.assert_allclose(item[name], batch[name][0], atol=1e-6)
    np.testing.assert_allclose(adapter.decode(batch["action"])[:1], row["action_joints"], atol=1e-6)


def test_its_store_knows_the_grippers_unit(released):
    adapter = PolicyAdapter(released("dense.zarr"), action_space="joints")
    assert adapter.gripper_readings([[0, 0, 1], [0, 0, 0.25]]).tolist() == [80, 20]


def test_an_unfinished_recording_goes_on(released, out):
    path = released("live.zarr.partial").with_name("live.zarr")
    with StoreWriter(path, resume=True) as writer:
        assert writer.episodes == 2
        writer.add_arrays("wipe", **live_episode(2))
    assert len(open_store(path).episodes) == 3 and validate(path, deep=True).ok
