import functools

import numpy as np
import pytest
import zarr

from peract2_zarr import DataError, PolicyAdapter, UsageError, export, geometry, open_store, split
from tests.factories import make_tree
from tests.stores import assert_same_poses, convert, files

export_dp3 = functools.partial(export.export_dp3, horizon=2)


@pytest.fixture(params=["sample", "real"])
def filmed(request, tmp_path):
    if request.param == "sample":
        return request.getfixturevalue("sample").store
    convert(request.getfixturevalue("shared") / "data/single_arm", tmp_path / "real.zarr")
    return tmp_path / "real.zarr"


def test_clouds_lie_in_the_box_and_on_the_depth(filmed, tmp_path):
    store = open_store(filmed)
    root = zarr.open(
        str(export_dp3(filmed, tmp_path / "b.zarr", points=256, colour_scale=255)), mode="r"
    )
    data, (low, high) = root["data"], np.array(root.attrs["peract2_zarr_export"]["box"])
    assert root["meta/episode_ends"].dtype == np.int64
    assert root["meta/episode_ends"][:].tolist() == [e.rows[-1] + 1 for e in store.episodes]
    assert (data["point_cloud"].shape, data["img"].chunks[0]) == ((len(store), 256, 6), 100)
    np.testing.assert_array_equal(data["img"][:], store["rgb"][:, 0].transpose(0, 2, 3, 1))
    for name, values in (("state", store["proprioception"][:, -1]), ("action", store["action"][:])):
        assert_same_poses(data[name][:], values)
        assert (values[..., :3] > low + 0.249).all() and (values[..., :3] < high - 0.249).all()
    for at in range(0, len(store), 5):
        cloud, row = data["point_cloud"][at], store[at]
        assert (cloud[:, :3] > low).all() and (cloud[:, :3] < high).all()
        points = geometry.depth_to_points(row["depth"], row["intrinsics"], row["extrinsics"])
        whole = np.column_stack(
            [points.reshape(-1, 3), np.moveaxis(row["rgb"], 1, 3).reshape(-1, 3)]
        )
        assert max(np.abs(whole - point).max(axis=1).min() for point in cloud[::8]) < 1e-5
        gaps = np.linalg.norm(cloud[:, None, :3] - cloud[:, :3], axis=-1) + np.eye(256)
        assert gaps.min() > 0.02  # Random points would crowd together near the wrist cameras.


def test_a_rows_cloud_depends_on_neither_workers_nor_selection(sample, tmp_path, cli):
    flags = ("--points", 32, "--horizon", 2)
    for name, more in (("a", ("--workers", 1)), ("b", ("--workers", 2)), ("c", ("--episodes", 3))):
        assert cli("export", "dp3", sample.store, "-o", tmp_path / name, *flags, *more).status == 0
    assert files(tmp_path / "a") == files(tmp_path / "b")
    whole, part = (zarr.open(str(tmp_path / n), mode="r")["data/point_cloud"][:] for n in "ac")
    np.testing.assert_array_equal(part, whole[-3:])
    assert 0.5 < whole[..., 3:].max() <= 1


def test_without_depth_clouds_are_refused_not_invented(tmp_path):
    convert(make_tree(tmp_path / "raw", kinds=()), tmp_path / "s.zarr")
    with pytest.raises(UsageError, match=r"no camera frames.*points=0"):
        export_dp3(tmp_path / "s.zarr", tmp_path / "b.zarr")
    out = export_dp3(tmp_path / "s.zarr", tmp_path / "b.zarr", points=0, joints=True)
    assert sorted(zarr.open(str(out), mode="r")["data"]) == ["action", "state"]
    export_dp3(tmp_path / "s.zarr", out, points=0, overwrite=True)


def test_an_empty_box_names_the_row_and_no_store_is_replaced(sample, store, tmp_path):
    with pytest.raises(DataError, match=r"row 0, of .*episode0, has no point"):
        export_dp3(sample.store, tmp_path / "b.zarr", box=[(8, 8, 8), (9, 9, 9)])
    assert not (tmp_path / "b.zarr").exists()
    with pytest.raises(UsageError, match="replay buffer"):
        export_dp3(sample.store, store, overwrite=True)


def test_a_store_that_would_go_mostly_unseen_is_refused(clean, tmp_path, cli, caplog):
    command = ("export", "dp3", clean.store, "-o", tmp_path / "b.zarr", "--points", 0)
    result = cli(*command)
    assert result.status == 2 and not (tmp_path / "b.zarr").exists()
    assert "last 7 rows, which are 18 of the 18 rows" in result.err
    assert "--preset dense" in result.err and "--horizon 4 --action-steps 3" in result.err
    assert "last 2 rows, which are 12 of" in cli(*command, "--horizon", 6).err
    assert cli(*command, "--horizon", 4, "--action-steps", 3).status == 0
    convert(clean.source, tmp_path / "dense.zarr", preset="dense")
    result = cli("export", "dp3", tmp_path / "dense.zarr", "-o", tmp_path / "d", "--points", 0)
    assert (result.status, "42 of the 66 rows" in caplog.text) == (0, True)


def test_train_and_val_share_a_crop_and_the_recipe_gives_their_clouds(sample, tmp_path):
    split(sample.store, tmp_path / "s", progress=False)
    options = {"points": 64, "colour_scale": 255, "workers": 1}
    train, val = (
        export_dp3(tmp_path / f"s/{name}.zarr", tmp_path / name, **options)
        for name in ("train", "val")
    )
    assert (train / "recipe.json").read_text() == (val / "recipe.json").read_text()
    store, data = open_store(tmp_path / "s/val.zarr"), zarr.open(str(val), mode="r")["data"]
    adapter = PolicyAdapter.load(train / "recipe.json", tensors=False)
    for at in store.episodes[0].rows:
        row = store[at]
        row["rgb"], now = row["rgb"].transpose(0, 2, 3, 1), row["proprioception"][-1]
        names = ("rgb", "depth", "extrinsics", "intrinsics")
        cameras = {name: dict(zip(store.cameras, row[name], strict=True)) for name in names}
        flipped = now[:, :7] * [1, 1, 1, -1, -1, -1, -1]
        item = adapter.encode(poses=flipped, gripper_open=now[:, 7], **cameras)
        np.testing.assert_array_equal(item["points"], data["point_cloud"][at])
        np.testing.assert_array_equal(item["proprioception"][-1].ravel(), data["state"][at])
    assert item["points"][:, 3:].max() > 100
