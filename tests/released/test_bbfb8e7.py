"""What bbfb8e7 wrote, from `make_episode(folder, 0, mounted=False)` and `live_episode`."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import xarray

from peract2_zarr import (
    DataError,
    PolicyAdapter,
    StoreWriter,
    UsageError,
    audit,
    info,
    mend,
    merge,
    open_store,
    rechunk,
    validate,
)
from peract2_zarr.training import KeyframeDataset, make_loader
from tests.factories import (
    CAMERAS,
    change_demo,
    each_step,
    episode_folder,
    live_episode,
    make_episode,
    make_tree,
)
from tests.policy.test_policy import live
from tests.released.converted_4feab90 import fingerprint
from tests.released.written import members, unpack, with_grippers_in_percent
from tests.stores import arrays, assert_same, convert, files

WRITTEN = members("bbfb8e7")
CHOSEN = {"preset": "waypoints", "history": 2, "size": 4, "cameras": ["front"], "fps": 30}
CHOSEN |= {"keyframes": {"min_distance": 0.01}}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unmounted")
    convert(make_tree(folder / "raw", mounted=False), folder / "store.zarr")
    return SimpleNamespace(source=folder / "raw", store=folder / "store.zarr")


@pytest.fixture
def released(tmp_path):
    def write(name, source=None, cameras=CAMERAS):
        unpack("bbfb8e7", name, tmp_path / name)
        if source is not None:
            attributes = json.loads(WRITTEN[name][".zattrs"])
            record = attributes["peract2_zarr"]["episodes"][0]
            record["fingerprint"] = fingerprint(episode_folder(source), cameras)
            (tmp_path / name / ".zattrs").write_text(json.dumps(attributes))
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", [name for name in WRITTEN if name.endswith(".zarr")])
def test_each_store_opens_whole(released, name, tmp_path):
    path = released(name)
    assert validate(path, deep=True).ok
    assert_same(open_store(path)[:], path)
    assert not any("waypoints" in warning for warning in info(path)["warnings"])
    copy = xarray.open_zarr(rechunk(path, tmp_path / "copy.zarr").path, consolidated=False)
    assert_same({name: array.values for name, array in copy.items()}, path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("default.zarr", {}),
        ("default.zarr", {"preset": "default", "pose_from": "pose", "depth_encoding": "standard"}),
        ("chosen.zarr", CHOSEN),
        ("chosen.zarr", {}),
    ],
)
def test_the_command_that_made_a_store_still_extends_it(released, clean, out, name, options):
    made_with = CHOSEN if name == "chosen.zarr" else {}
    path = released(name, clean.source, made_with.get("cameras", CAMERAS))
    before = files(path)
    assert convert(episode_folder(clean.source), path, **options).stores[0].status == "up to date"
    assert files(path) == before
    assert convert(clean.source, path, append=True, **options).stores[0].added == 5
    convert(clean.source, out, **made_with)
    assert_same(path, out)
    assert validate(path, deep=True).ok


def test_stale_intrinsics_are_not_mixed_with_right_ones(released, tmp_path):
    path = released("stale_intrinsics.zarr")
    source = make_episode(episode_folder(tmp_path / "raw", 1), cameras=["front"])
    message = r"holds wrong values.*principal point.*again with `overwrite=True`"
    with pytest.raises(UsageError, match=message):
        convert(source, path, append=True)
    with pytest.raises(UsageError, match=message):
        StoreWriter(path, append=True)
    assert convert(source, path, append=True, cropped=True).episodes == 2
    assert convert(source, path, overwrite=True).warnings == []


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("farthest", [65535, 60000])
def test_holes_that_were_stored_as_distances_are_not_mixed(tmp_path, monkeypatch, farthest, dtype):
    """Two things make the store like that commit's: it knew no holes, and recorded no `content`."""
    path = tmp_path / "a.zarr"
    poses = np.tile([0.0, 0, 0, 0, 0, 0, 1], (3, 1, 1))
    poses[:, 0, 0] = [0, 0.1, 0.2]
    depth = np.full((3, 8, 8), 1500, np.uint16)
    depth[1, 2, 3] = farthest

    def write(**options):
        with StoreWriter(path, depth_scale=0.001, depth_dtype=dtype, **options) as writer:
            arrays = {"poses": poses, "gripper_open": np.ones((3, 1)), "depth": {"front": depth}}
            writer.add_arrays("reach", keyframes=[0, 1, 2], **arrays)
        return writer.episodes

    with monkeypatch.context() as patch:
        patch.setattr("peract2_zarr.sources.frames.SATURATED", -1)
        write()
    attributes = json.loads((path / ".zattrs").read_text())
    del attributes["peract2_zarr"]["episodes"][0]["content"]
    (path / ".zattrs").write_text(json.dumps(attributes))

    if farthest == 65535:
        with pytest.raises(UsageError, match=r"65535 is a distance.*`overwrite=True`"):
            write(append=True)
        with pytest.raises(UsageError, match="65535 is a distance"):
            write(append=True, resume=True)
        assert len(open_store(path).episodes) == 1
        assert "65535 is a distance" in str(info(path)["warnings"]) + str(validate(path))
        mended = mend(path, tmp_path / "mended.zarr").path
        write(overwrite=True)
        assert_same(mended, path)
        assert not info(mended)["warnings"]
        assert open_store(path)[1]["depth"][0, 2, 3] == 0
    assert write(append=True) == 2


def test_a_guessed_unit_is_confirmed_or_found_wrong(released, tmp_path):
    def source(number, depth):
        folder = make_episode(episode_folder(tmp_path / "raw", number), cameras=["front"], kinds=())
        frame = np.full((8, 8), depth)
        each_step(folder, lambda step: step.perception_data.update(front_depth=frame))
        return folder

    path, near = released("guessed_unit.zarr"), source(1, 0.7)
    with pytest.raises(UsageError, match=r"must not be mixed.*`overwrite=True`"):
        convert(source(2, 1.5), path, append=True)
    with pytest.raises(UsageError, match="its unit cannot be told"):
        convert(near, path, append=True)
    with pytest.raises(UsageError, match="embedded_depth: auto before, metres now"):
        convert(near, path, append=True, embedded_depth="metres", overwrite=False)
    assert convert(near, path, append=True, depth_units={"front": "unit"}).episodes == 2


@pytest.mark.parametrize("options", [{"joints": False, "images": "rgb", "history": 2}, {}])
def test_an_unfinished_recording_goes_on(released, tmp_path, options):
    released("live.zarr.partial")
    with StoreWriter(tmp_path / "live.zarr", resume=True, **options) as writer:
        assert writer.episodes == 2
        writer.add_arrays("wipe", **live_episode(2))
    assert arrays(writer.path)["rgb"][:, 0, 0, 0, 0].tolist() == [0, 1, 2, 4, 5, 6, 8, 9, 10]
    assert validate(writer.path, deep=True).ok


def test_a_saved_adapter_gives_the_same_items(released, clean):
    adapter = PolicyAdapter.load(released("adapter.json"), embedded_depth="unit")
    options = {"relative_actions": True, "rotation": "6d", "cameras": ["front"]}
    item = KeyframeDataset(released("default.zarr"), **options)[0]
    found = adapter.encode(live(episode_folder(clean.source), 0))
    assert {"rgb", "depth", "proprioception"} < found.keys()
    assert all((found[name] == item[name]).all() for name in found)
    np.testing.assert_allclose(
        adapter.decode(item["action"]), arrays(clean.store)["action"][0], atol=1e-5
    )


def test_a_loaders_state_is_restored(released):
    loader = make_loader(released("default.zarr"), 1, seed=3, arrays=["frame_id"])
    loader.load_state_dict(json.loads(released("loader_state.json").read_text()))
    assert [int(batch["frame_id"]) for batch in loader] == [4, 0]


def test_a_store_is_extended_by_the_rules_that_made_it(released, clean, tmp_path, out):
    def swerve_and_creep(demo):
        for at, step in enumerate(demo._observations):
            step.left.gripper_pose[1] += 0.08 * (at == 2)
            for arm in (step.left, step.right):
                arm.joint_velocities *= at not in (8, 9, 10)

    folder = make_episode(episode_folder(tmp_path / "raw", 1), 1)
    change_demo(folder, swerve_and_creep)
    path = released("default.zarr", clean.source)
    convert(folder, path, append=True)
    assert open_store(path).episode(1)["frame_id"].tolist() == [0, 4, 7, 8, 9, 10]  # As bbfb8e7's.
    convert(folder, out)
    assert 2 in open_store(out).read("frame_id")


def test_its_rules_are_not_let_loose_on_a_continuous_gripper(released, tmp_path):
    released("live.zarr.partial")
    squeezing = live_episode(2) | {"gripper_open": np.array([[1], [0.8], [0.6], [0.6]])}
    with (
        StoreWriter(tmp_path / "live.zarr", resume=True) as writer,
        pytest.raises(UsageError, match="has a continuous gripper"),
    ):
        writer.add_arrays("wipe", **squeezing)
    assert len(open_store(writer.path).episodes) == 2


def test_its_episodes_have_the_identities_of_their_recordings(released, clean, tmp_path):
    path = released("default.zarr", clean.source)
    (old,), new = open_store(path).episodes, open_store(clean.store).episodes[0]
    assert old.path == new.path and new.identity.startswith(old.identity) and len(old.identity) == 8
    audit([clean.source, path], out=tmp_path / "suspects.txt", kinds="duplicate")
    assert len(open_store(clean.store, exclude_file=tmp_path / "suspects.txt").episodes) == 5


def test_grippers_in_another_unit_are_named_kept_apart_and_mended(released, clean, tmp_path, out):
    path = with_grippers_in_percent(tmp_path / "percent.zarr")
    assert "not a share of fully open" in str(info(path)["warnings"])
    assert "not a share of fully open" in str(validate(path))
    for join in (lambda stores: merge(stores, out), make_loader):
        with pytest.raises((DataError, UsageError), match="peract2-zarr mend"):
            join([path, clean.store])
    with pytest.raises(UsageError, match="peract2-zarr mend"):
        StoreWriter(path, append=True)
    with pytest.raises(UsageError, match="`gripper_range=`"):
        mend(path, out)
    mend(path, out, gripper_range=(0, 100))
    assert_same(out, released("default.zarr"))
    assert validate(out, deep=True).ok and len(make_loader([out, clean.store]))
    with pytest.raises(UsageError, match="nothing to mend"):
        mend(out, tmp_path / "again.zarr")
