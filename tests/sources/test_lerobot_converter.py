"""A dataset that LeRobot's own converter has brought from 2.1 to 3.0."""

import shutil
import warnings

import numpy as np
import pytest

from peract2_zarr import open_store
from peract2_zarr.export import export_lerobot
from tests.rigs import whole_video
from tests.stores import assert_same, convert

pytestmark = pytest.mark.lerobot

ARM = """
[{side}]
pose = {{ columns = {pose}, rotation = "xyzw" }}
gripper = {{ columns = ["{side}_gripper_open"], closed = 0, open = 1 }}
"""


def test_both_formats_give_the_same_arrays(sample, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    convert(sample.source, tmp_path / "dense.zarr", preset="dense", images="rgb")
    old = export_lerobot(tmp_path / "dense.zarr", tmp_path / "old/lift", version="2.1")
    new = shutil.copytree(old, tmp_path / "new/lift")
    with warnings.catch_warnings(action="ignore"):
        import datasets
        from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

        monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
        convert_dataset("local/lift", root=new, push_to_hub=False)

    text = 'state = "observation.state"\n'
    for side, first in (("left", 0), ("right", 8)):
        text += ARM.format(side=side, pose=list(range(first, first + 7)))
    (robot := tmp_path / "robot.toml").write_text(text)
    convert(old, tmp_path / "old.zarr", robot=robot, workers=1)
    convert(new, tmp_path / "new.zarr", robot=robot, workers=1)
    assert_same(tmp_path / "new.zarr", tmp_path / "old.zarr")

    store = open_store(tmp_path / "new.zarr", cameras=["front"])
    whole = whole_video(new / "videos/observation.images.front/chunk-000/file-000.mp4")
    starts = np.cumsum([0, *(record.steps for record in store.metadata.episodes)])
    places = starts[store.read("episode_id")] + store.read("frame_id")
    assert len(store.episodes) == 4
    np.testing.assert_array_equal(store.read("rgb")[:, 0].transpose(0, 2, 3, 1), whole[places])
