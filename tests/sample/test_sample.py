import pickletools

import numpy as np
import pytest

from peract2_zarr import UsageError, inspect_keyframes, make_sample, open_store
from peract2_zarr.geometry import depth_to_points
from tests.stores import convert, files


def test_depth_calibration_and_poses_agree(sample, out):
    convert(sample.source, out, masks=True)
    store = open_store(out)
    row = store[store.episodes[0].rows[-1]]  # At the grasp.
    points = depth_to_points(row["depth"], row["intrinsics"], row["extrinsics"])
    hands, table, thing = row["proprioception"][-1], row["mask"] == 16, row["mask"] == 1
    for camera in range(3):
        assert np.median(points[camera][table[camera]][:, 2]) == pytest.approx(0.75, abs=0.003)
    assert not hands[:, 7].any()
    for camera, hand in ((0, 0), (0, 1), (1, 0), (2, 1)):
        assert (
            np.linalg.norm(points[camera][thing[camera]] - hands[hand, :3], axis=-1).min() < 0.025
        )


def test_it_has_the_real_classes_and_waypoints(sample):
    data = next(sample.source.rglob("low_dim_obs.pkl")).read_bytes()
    names = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    assert {"rlbench.demo", "Demo", "BimanualObservation", "UnimanualObservationData"} <= names
    assert not any("peract2" in name for name in names)
    reasons = {
        r
        for e in inspect_keyframes(sample.source).episodes
        for k in e["keyframes"]
        for r in k["reasons"]
    }
    assert {"waypoint", "gripper"} <= reasons


def test_it_is_repeatable_and_replaces_nothing(tmp_path, cli):
    options = ("--size", 16, "--episodes", 1, "--splits", "train", "val")
    assert [cli("sample", tmp_path / name, *options).status for name in "aab"] == [0, 0, 0]
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert files(tmp_path / "a/train") != files(tmp_path / "a/val")
    with pytest.raises(UsageError, match="already exists"):
        make_sample(tmp_path / "a")
