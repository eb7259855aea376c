"""Cameras without calibration or depth, from the writer to all that reads a store."""

import numpy as np
import pytest

from peract2_zarr import (
    DataError,
    PolicyAdapter,
    StoreWriter,
    UsageError,
    audit,
    info,
    merge,
    open_store,
    stats,
    subset,
    validate,
)
from peract2_zarr.export import export_dp3, export_lerobot
from peract2_zarr.training import make_loader
from peract2_zarr.transforms import ColourJitter, Mirror, RandomRigid, RandomZoom, SamplePoints
from tests import rigs
from tests.stores import assert_same, convert

STEPS = 8


def recording(height=0.0):
    """A calibrated head camera with depth, a side camera without depth, and a bare one."""
    poses = np.zeros((STEPS, 1, 7))
    poses[:, 0, 0], poses[..., 2], poses[..., 6] = np.linspace(0, 0.35, STEPS), 0.7 + height, 1
    intrinsics = [[40, 0, 24], [0, 40, 16], [0, 0, 1]]
    return {
        "poses": poses,
        "gripper_open": np.ones((STEPS, 1)),
        "rgb": dict.fromkeys(("head", "side", "bare"), rigs.frames(0, STEPS)),
        "depth": {"head": np.full((STEPS, *rigs.SIZE), 0.75)},
        "extrinsics": dict.fromkeys(("head", "side"), np.eye(4)),
        "intrinsics": dict.fromkeys(("head", "side"), intrinsics),
    }


def write(out, *episodes, **settings):
    with StoreWriter(out, **settings) as writer:
        for episode in episodes:
            writer.add_arrays("wipe", **episode)
    return open_store(out)


def first_step(episode):
    frames = {
        kind: {c: f[0] for c, f in episode.get(kind, {}).items()} for kind in ("rgb", "depth")
    }
    return episode | frames | {"poses": episode["poses"][0], "gripper_open": [1]}


def test_the_store_says_what_each_camera_lacks(out):
    row = write(out, recording())[0]
    assert row["depth"][:, 0, 0].tolist() == [0.75, 0, 0]
    assert np.isnan(row["extrinsics"]).all(axis=(1, 2)).tolist() == [False, False, True]
    lacking = {"depth": ["side", "bare"], "extrinsics": ["bare"], "intrinsics": ["bare"]}
    assert info(out)["lacking"] == lacking
    assert "Not recorded for bare: extrinsics, intrinsics." in info(out)["notes"]
    assert validate(out, deep=True).ok and audit(out).ok
    assert list(stats(out)["depth"]) == ["head"]
    live = PolicyAdapter(out, tensors=False).encode(**first_step(recording()))
    for name, values in live.items():
        np.testing.assert_array_equal(values, row[name])


def test_loaders_work_with_what_there_is(out):
    write(out, recording())
    with pytest.raises(UsageError, match=r"no calibration for bare.*cameras=\['head', 'side'\]"):
        make_loader(out, 1, point_clouds=True)
    batch = next(iter(make_loader(out, 1, point_clouds=True, cameras=["head", "side"])))
    assert batch["point_cloud"].isfinite().all()
    steps = [RandomRigid(0, 20), Mirror((0, 1, 0)), RandomZoom(), ColourJitter(), SamplePoints(50)]
    points = next(iter(make_loader(out, 2, augment=steps)))["points"]
    np.testing.assert_allclose(points[..., 2], 0.75, atol=1e-6)


def test_edits_and_exports_carry_it(out, tmp_path):
    write(out, recording())
    part = subset(out, tmp_path / "part.zarr", cameras=["side", "head"]).path
    assert info(part)["lacking"] == {"depth": ["side"]} and validate(part).ok
    options = {"frames": "lossless", "depth": True, "calibration": True}
    convert(export_lerobot(out, tmp_path / "e", **options), tmp_path / "back.zarr")
    assert_same(tmp_path / "back.zarr", out, ["rgb", "depth"])
    assert info(tmp_path / "back.zarr")["lacking"] == info(out)["lacking"]
    assert export_dp3(out, tmp_path / "dp3.zarr", points=16, horizon=2).exists()
    with pytest.raises(UsageError, match="not recorded for the chosen cameras"):
        export_dp3(out, tmp_path / "none.zarr", cameras=["bare"])


def test_rigs_that_differ_are_never_mixed(out, tmp_path):
    richer = recording(0.1)
    richer["depth"]["side"] = richer["depth"]["head"]
    with pytest.raises(DataError, match="has depth for side"):
        write(tmp_path / "a.zarr", recording(), richer)
    write(out, recording())
    with pytest.raises(UsageError, match="cameras without"):
        write(out, richer, append=True)
    with pytest.raises(DataError, match="cameras without"):
        merge([out, write(tmp_path / "b.zarr", richer)], tmp_path / "m.zarr")
    assert len(write(out, recording(0.2), append=True).episodes) == 2


def test_colour_alone_and_as_jpeg(out):
    files = [rigs.encoded(frame, quality=98) + b"\0\0" for frame in rigs.frames(0, STEPS)]
    episode = {name: recording()[name] for name in ("poses", "gripper_open")}
    store = write(out, episode | {"rgb": {"top": files}})
    assert {"depth", "extrinsics", "action_joints"} <= set(store.metadata.absent)
    np.testing.assert_allclose(store[0]["rgb"][0, :, 0, 0], [20, 90, 230], atol=2.9)
    live = PolicyAdapter(out, tensors=False).encode(**first_step(episode | {"rgb": {"top": files}}))
    np.testing.assert_array_equal(live["rgb"], store[0]["rgb"])
    with pytest.raises(UsageError, match="It is absent: not recorded"):
        make_loader(out, 1, point_clouds=True)
    with pytest.raises(UsageError, match=r"depth: absent before"):
        write(
            out,
            episode | {"rgb": {"top": files}, "depth": {"top": np.ones((8, 32, 48))}},
            append=True,
        )
    with pytest.raises(UsageError, match="hand_poses"):
        write(out, {"gripper_open": episode["gripper_open"]}, append=True)


def test_holes_and_a_unit_for_each_camera(out):
    episode = recording()
    episode["depth"]["head"][:, 0, :3] = np.nan, np.inf, -np.inf
    for camera, value in (("side", 500), ("bare", 2500)):
        episode["depth"][camera] = np.full((STEPS, *rigs.SIZE), value, np.uint16)
        episode["depth"][camera][:, 0, :3] = 65535
    depth = write(out, episode, depth_scale={"side": 0.001, "bare": 0.0001})[0]["depth"]
    assert depth[:, 0, :4].tolist() == [[0, 0, 0, 0.75], [0, 0, 0, 0.5], [0, 0, 0, 0.25]]
    live = PolicyAdapter(out, tensors=False).encode(**first_step(episode))
    np.testing.assert_array_equal(live["depth"], depth)


def test_a_resumed_writer_does_not_drop_the_colour_that_its_first_episodes_lacked(tmp_path):
    poses = np.tile([0.0, 0, 0, 0, 0, 0, 1], (4, 1, 1))
    poses[:, 0, 0] = [0, 0.1, 0.2, 0.3]
    episode = {"poses": poses, "gripper_open": np.ones((4, 1))}
    episode["depth"] = {"front": np.full((4, 8, 8), 1.5)}
    with pytest.raises(KeyboardInterrupt), StoreWriter(tmp_path / "a.zarr") as writer:
        writer.add_arrays("reach", **episode)
        raise KeyboardInterrupt
    colour = {"front": np.full((4, 8, 8, 3), 90, np.uint8)}
    with StoreWriter(tmp_path / "a.zarr", resume=True) as writer:
        with pytest.raises(DataError, match="it has rgb for front"):
            writer.add_arrays("reach", rgb=colour, **episode)
        assert writer.episodes == 1
