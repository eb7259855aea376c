"""Datasets that LeRobot's own writer and tools have made, against what its own reader gives."""

import os
import subprocess
import sys

import numpy as np
import pytest

from peract2_zarr import open_store
from peract2_zarr.export import export_lerobot
from tests import rigs
from tests.stores import convert

pytestmark = [pytest.mark.lerobot, pytest.mark.filterwarnings("ignore")]

TOP = "observation.images.top"
DEPTH = "observation.images.top_depth"
TOLD = [
    ["reach"] * 12 + ["carry"] * 18,
    ["wipe"] * 31,
    ["carry"] * 9 + ["wipe"] * 23,
    ["drop"] * 33,
]
KILLED = """
import os, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from tests.sources.test_lerobot_writer import add_episode
dataset = LeRobotDataset.resume("local/fold", root=sys.argv[1])
add_episode(dataset, 2)
add_episode(dataset, 3)
os._exit(0)
"""


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def add_episode(dataset, number):
    for step, text in enumerate(TOLD[number]):
        frame = {"observation.state": rigs.states(number)[step], "task": text}
        frame |= {"action": rigs.commands(number)[step], TOP: rigs.frames(number)[step]}
        if DEPTH in dataset.features:
            frame[DEPTH] = (600 + 9 * step + 20 * np.indices((32, 48, 1))[1]).astype(np.uint16)
        dataset.add_frame(frame)
    dataset.save_episode()


def record(root, dtype="video", episodes=4, with_depth=False):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    vector = {"dtype": "float32", "shape": (6,), "names": rigs.NAMES}
    picture = {"dtype": dtype, "shape": (*rigs.SIZE, 3), "names": ["height", "width", "channels"]}
    features = {"observation.state": vector, "action": vector, TOP: picture}
    if with_depth:
        features[DEPTH] = picture | {"shape": (*rigs.SIZE, 1), "info": {"is_depth_map": True}}
    dataset = LeRobotDataset.create(
        "local/fold", rigs.FPS, features, root=root, use_videos=dtype == "video"
    )
    for number in range(episodes):
        add_episode(dataset, number)
    dataset.finalize()
    return opened(root)


def opened(root):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    return LeRobotDataset("local/fold", root=root, video_backend="pyav", depth_output_unit="m")


def assert_as_lerobot_reads_it(root, out, robot):
    convert(root, out, robot=robot, preset="dense", overwrite=True)
    dataset, store = opened(root), open_store(out)
    assert len(store.episodes) == dataset.num_episodes
    for number, row in enumerate(store):
        first = dataset.meta.episodes[int(row["episode_id"])]["dataset_from_index"]
        item = dataset[first + int(row["frame_id"])]
        assert store.instructions(number) == (item["task"],)
        np.testing.assert_allclose(row["rgb"][0], 255 * item[TOP].numpy(), atol=1.1)
        np.testing.assert_array_equal(
            row["proprioception_joints"][0, 0, :2], item["observation.state"][:2]
        )
        if DEPTH in item:
            np.testing.assert_allclose(row["depth"], item[DEPTH].numpy(), rtol=1e-3)
    assert ("depth" in store) == (DEPTH in dataset.features)


@pytest.mark.parametrize("dtype", ["video", "image"])
def test_its_writer_with_changing_tasks_and_depth(tmp_path, out, dtype):
    record(tmp_path / "fold", dtype, with_depth=True)
    assert_as_lerobot_reads_it(tmp_path / "fold", out, rigs.usual_robot(tmp_path, "lerobot"))


def test_its_tools(tmp_path, out):
    from lerobot.datasets import dataset_tools as tools

    robot = rigs.usual_robot(tmp_path, "lerobot")
    tools.convert_image_to_video_dataset(
        record(tmp_path / "images", "image"), tmp_path / "video", "local/video"
    )
    dataset = record(tmp_path / "fold")
    sides = tools.split_dataset(dataset, {"train": [0, 1], "val": [2, 3]}, tmp_path / "sides")
    tools.merge_datasets([sides["val"], sides["train"]], "local/merged", tmp_path / "merged")
    tools.delete_episodes(dataset, [1], tmp_path / "fewer", "local/fewer")
    tools.modify_tasks(dataset, episode_tasks={1: "polish"})
    for name in ("fold", "video", "sides/train", "sides/val", "merged", "fewer"):
        assert_as_lerobot_reads_it(tmp_path / name, out, robot)
    report = convert(tmp_path / "sides", tmp_path / "stores", robot=robot)
    records = [record for store in report.stores for record in store.metadata.episodes]
    assert len({record.variation for record in records}) == 4


def test_its_recorder_is_killed_in_a_second_session(tmp_path, out):
    record(tmp_path / "fold", episodes=2)
    robot = rigs.usual_robot(tmp_path, "lerobot")
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "fold"], check=True, env=os.environ)
    report = convert(tmp_path / "fold", out, robot=robot, on_error="skip")
    assert report.episodes == 2
    assert [line[:19] for line in report.skipped] == ["fold/episode_000002", "fold/episode_000003"]


@pytest.mark.parametrize("dtype", ["video", "image"])
def test_a_round_trip_gives_it_the_same_tables(tmp_path, out, dtype):
    source = record(tmp_path / "fold", dtype)
    convert(tmp_path / "fold", out, preset="dense")
    frames = "video" if dtype == "video" else "lossless"
    back = opened(export_lerobot(out, tmp_path / "back", frames=frames))
    assert (back.fps, len(back), set(back.features)) == (
        source.fps,
        len(source),
        set(source.features),
    )
    for name in ("observation.state", "action"):
        assert back.features[name] == source.features[name]
    for at in range(len(source)):
        ours, theirs = back[at], source[at]
        assert ours.keys() == theirs.keys() and ours.pop("task") == theirs["task"]
        np.testing.assert_allclose(ours.pop(TOP), theirs[TOP], atol=(dtype == "video") * 0.03)
        for name, values in ours.items():
            np.testing.assert_array_equal(values, theirs[name], name, strict=True)
