"""LeRobot's own reader on our exports, in whichever format the installed release reads."""

import importlib.metadata
import logging
import warnings

import numpy as np
import pytest

from peract2_zarr import StoreWriter, open_store
from peract2_zarr.export import export_lerobot
from tests.factories import live_episode, make_tree
from tests.stores import assert_same_poses, convert

pytestmark = pytest.mark.lerobot


@pytest.fixture
def exported(tmp_path, monkeypatch, caplog):
    """Exports a store and opens it. Nothing may be warned of, or logged as a warning."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with warnings.catch_warnings(action="ignore"):  # Of their imports, which no dataset causes.
        import datasets
        from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")

    def export(store, reading=None, **options):
        out = export_lerobot(store, tmp_path / "out", version=CODEBASE_VERSION[1:], **options)
        caplog.clear()
        return LeRobotDataset("local/test", root=out, video_backend="pyav", **reading or {})

    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "The video decoding and encoding capabilities of torchvision"
        )
        warnings.filterwarnings("ignore", ".*use of fork")
        yield export
    assert [r.message for r in caplog.get_records("call") if r.levelno >= logging.WARNING] == []


def colour(item, camera):
    return np.rint(255 * item[f"observation.images.{camera}"].numpy())


def assert_rows(dataset, store):
    assert (len(dataset), dataset.num_episodes) == (len(store), len(store.episodes))
    for at, row in enumerate(store):
        item = dataset[at]
        state, action = row["proprioception"][-1].ravel(), row["action"][0].ravel()
        assert_same_poses(item["observation.state"].numpy(), state)
        assert_same_poses(item["action"].numpy(), action)
        assert (item["step"], item["variation"]) == (row["frame_id"], row["variation"])
        assert item["task"] == [*store.instructions(at), store.task_name(at)][0]
        yield item, row


def test_lossless_frames_depth_and_calibration_are_exact(exported, sample):
    has_depth = importlib.metadata.version("lerobot") > "0.6"
    reading = {"depth_output_unit": "m"} if has_depth else {}
    dataset = exported(sample.store, reading, frames="lossless", depth=has_depth, calibration=True)
    store = open_store(sample.store)
    if has_depth:
        assert "observation.depth.front" in dataset.meta.camera_keys
        plain = type(dataset)("local/test", root=dataset.root, video_backend="pyav")
        plain = plain[0]["observation.depth.front"]
        np.testing.assert_allclose(plain[0], 1000 * store[0]["depth"][0].astype(float), atol=1)
    for item, row in assert_rows(dataset, store):
        for at, camera in enumerate(store.cameras):
            np.testing.assert_array_equal(colour(item, camera), row["rgb"][at])
            for name in ("extrinsics", "intrinsics"):
                np.testing.assert_array_equal(
                    item[f"{name}.{camera}"].numpy(), row[name][at].ravel()
                )
            if has_depth:
                depth = item[f"observation.depth.{camera}"].numpy()
                np.testing.assert_array_equal(depth[0], row["depth"][at])


@pytest.mark.parametrize(("size", "fps"), [(32, None), (33, 30)])
def test_video_frames_belong_to_their_rows_across_files(exported, tmp_path, size, fps):
    with StoreWriter(tmp_path / "s.zarr", preset="dense", images="rgb", fps=20) as writer:
        for number in range(5):
            episode = live_episode(number, steps=60 + number, size=size)
            episode["rgb"]["top"] = episode["rgb"]["top"] % 13 * 20
            writer.add_arrays("push", **episode)
    dataset = exported(tmp_path / "s.zarr", fps=fps)
    assert len(list(dataset.root.rglob("*.mp4"))) > 1 and dataset.fps == (fps or 20)
    for item, row in assert_rows(dataset, open_store(tmp_path / "s.zarr")):
        assert np.abs(colour(item, "top") - row["rgb"][0]).max() < 6


def test_video_keeps_colours_and_cameras(exported, sample):
    store = open_store(sample.store)
    for item, row in assert_rows(exported(sample.store), store):
        for at, camera in enumerate(store.cameras):
            assert np.abs(colour(item, camera) - row["rgb"][at]).mean() < 4


def test_chunks_are_padded_at_an_episodes_end(exported, clean):
    reading = {"delta_timestamps": {"action": [0, 1, 2], "observation.images.front": [-1, 0]}}
    dataset, actions = exported(clean.store, reading), open_store(clean.store)["action"][:]
    for row, rows in ((3, [3, 4, 5]), (4, [4, 5, 5]), (17, [17, 17, 17])):
        item = dataset[row]
        assert_same_poses(item["action"].numpy(), actions[rows])
        assert item["action_is_pad"].tolist() == [row + n > rows[-1] for n in range(3)]
        assert item["observation.images.front_is_pad"].tolist() == [row == 3, False]


def test_one_arm_without_images_or_instructions(exported, tmp_path):
    source = make_tree(
        tmp_path / "raw", ["open_drawer", "ouvrir_é"], 2, hands=1, kinds=(), extras=False
    )
    convert(source, tmp_path / "s.zarr", ignore_collisions=True, observe_every=2)
    dataset = exported(tmp_path / "s.zarr")
    for item, row in assert_rows(dataset, open_store(tmp_path / "s.zarr")):
        assert (item["ignore_collisions"], item["repeats"]) == (
            row["ignore_collisions"][0],
            row["repeats"],
        )
    assert dataset.meta.camera_keys == [] and dataset.meta.stats["action"]["mean"].shape == (8,)
