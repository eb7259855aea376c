"""What is particular to LeRobot datasets, and to our own export."""

import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow
import pyarrow.parquet as parquet
import pytest

from peract2_zarr import DataError, UsageError, open_store, view
from peract2_zarr.export import export_lerobot
from tests import rigs
from tests.rigs import change_info
from tests.stores import assert_same, convert

VIDEO = "videos/chunk-000/observation.images.top/episode_000001.mp4"
SHARED_VIDEO = "videos/observation.images.top/chunk-000/file-000.mp4"


@pytest.fixture
def robot(tmp_path):
    return rigs.usual_robot(tmp_path, "lerobot")


@pytest.fixture
def root(tmp_path):
    return rigs.write_lerobot(tmp_path / "fold")


def noise(count):
    base = np.random.default_rng(0).integers(0, 255, (rigs.SIZE[0], 200, 3), np.uint8)
    return np.array([base[:, at : at + rigs.SIZE[1]] for at in range(count)])


@pytest.mark.parametrize("preset", ["default", "dense"])
@pytest.mark.parametrize(
    ("codec", "options"),
    [("libx264", {}), ("libx264", {"x264-params": "open-gop=1:b-adapt=0"}), ("mpeg4", {"g": "12"})],
)
def test_frames_equal_those_of_decoding_in_order(tmp_path, robot, out, codec, options, preset):
    root = rigs.write_lerobot(tmp_path / "fold", "3.0")
    rigs.write_video(root / SHARED_VIDEO, noise(93), codec, **options)
    convert(root, out, robot=robot, preset=preset, workers=1)
    store, whole = open_store(out), rigs.whole_video(root / SHARED_VIDEO)
    places = np.array([0, 30, 61])[store.read("episode_id")] + store.read("frame_id")
    np.testing.assert_array_equal(store.read("rgb")[:, 0].transpose(0, 2, 3, 1), whole[places])


def test_texts_become_instructions_and_variations(root, robot, out):
    convert(root, out, robot=robot)
    store = open_store(out)
    found = [(e.path, e.variation, store.instructions(e.rows[0])) for e in store.episodes[:2]]
    assert found == [
        ("fold/episode_000000", 0, ("fold it",)),
        ("fold/episode_000001", 1, ("plie-le à moitié",)),
    ]


@pytest.mark.parametrize("count", [30, 32])
def test_a_video_of_the_wrong_length_is_a_bad_episode(root, robot, out, count):
    rigs.write_video(root / VIDEO, rigs.frames(1, count))
    (skipped,) = convert(root, out, robot=robot, on_error="skip").skipped
    assert f"episode_000001: observation.images.top has {count} frames for 31 steps" in skipped
    if count > 31:
        assert "`ignore_extra_frames=True`" in skipped
        assert (
            convert(root, out, robot=robot, overwrite=True, ignore_extra_frames=True).episodes == 3
        )


def test_a_frame_lost_in_a_shared_video_shifts_no_episode(tmp_path, robot, out):
    root = rigs.write_lerobot(tmp_path / "fold", "3.0")
    rigs.write_video(root / SHARED_VIDEO, noise(92))
    with pytest.raises(DataError, match="has 92 frames, but its episodes need 93"):
        convert(root, out, robot=robot, on_error="skip")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"), (b"x" * 500, "damaged")],
)
def test_a_file_that_is_no_video(root, robot, out, content, message):
    (root / VIDEO).write_bytes(content)
    with pytest.raises(DataError, match=f"episode_000001.mp4 is .*{message}"):
        convert(root, out, robot=robot)


def test_damage_within_a_frame_is_not_painted_over(root, robot, out):
    rigs.write_video(root / VIDEO, noise(31))
    data = bytearray((root / VIDEO).read_bytes())
    middle = data.index(b"mdat") + 1500
    data[middle : middle + 300] = bytes(300)
    (root / VIDEO).write_bytes(data)
    with pytest.raises(DataError, match=r"episode_000001\.mp4 is damaged"):
        convert(root, out, robot=robot)


def test_one_missing_video_is_an_error_and_none_at_all_an_absence(root, robot, out):
    (root / VIDEO).unlink()
    with pytest.raises(DataError, match=r"episode_000001\.mp4 is missing") as error:
        convert(root, out, robot=robot)
    assert "`images='none'`" in str(error.value)
    assert convert(root, out, robot=robot, images="none").episodes == 3
    shutil.rmtree(root / "videos")
    assert "no camera frames" in str(convert(root, out, robot=robot, overwrite=True))
    assert "rgb" not in open_store(out)


def test_the_timestamps_decide_the_rate_and_the_order_decides_the_frame(root, robot, out):
    for path in root.glob("data/*/*.parquet"):
        table = parquet.read_table(path)
        times = pyarrow.array(np.arange(len(table)) / 8.5)
        table = table.set_column(2, "timestamp", times)
        parquet.write_table(table.take(np.arange(len(table))[::-1]), path)
    convert(root, out, robot=robot)
    store = open_store(out)
    rows = store.episode(0)
    assert store.metadata.episodes[0].fps == 8.5
    np.testing.assert_allclose(rows["rgb"][:, 0, 0, 0, 0], 20 + 6 * rows["frame_id"], atol=2.9)


def test_its_splits_stay_apart(root, robot, tmp_path):
    change_info(root, splits={"train": "0:2", "val": "2:3"})
    report = convert(root, tmp_path / "stores", robot=robot)
    assert {s.path.name: s.episodes for s in report.stores} == {"train.zarr": 2, "val.zarr": 1}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codebase_version": "v1.6"}, "only 2.0, 2.1, 3.0"),
        ({"total_episodes": 4}, "lists 3 episodes"),
        ({"data_path": "../{episode_index}.parquet"}, "cannot be used"),
        ({"fps": "fast"}, r"\$\.fps"),
    ],
)
def test_wrong_metadata(root, robot, out, changes, message):
    change_info(root, **changes)
    with pytest.raises(DataError, match=message):
        convert(root, out, robot=robot)


def test_without_a_robot_file_both_ways_on_are_named(root, out, cli):
    result = cli("convert", root, "-o", out)
    assert result.status == 2
    assert "--preset dense" in result.err and "peract2-zarr robot SOURCE -o" in result.err
    assert cli("convert", root, "-o", out, "--preset", "dense").status == 0


def test_options_of_another_reader_are_refused(root, robot, clean, out):
    with pytest.raises(UsageError, match="`gripper_range` would have no effect"):
        convert(root, out, robot=robot, gripper_range=(0, 80))
    with pytest.raises(UsageError, match="`robot` would have no effect"):
        convert(clean.source, out, robot=robot)


def test_a_store_that_cannot_fit_is_refused_before_it_starts(tmp_path, robot, out, monkeypatch):
    root = rigs.write_lerobot(tmp_path / "fold", "3.0")
    rigs.write_video(root / SHARED_VIDEO, noise(93))
    options = {"robot": robot, "preset": "dense", "workers": 1}
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1e9, free=300_000))
    assert not convert(root, out, dry_run=True, **options).ok
    with pytest.raises(DataError, match=r"needs about 4\d\d\.\d kB.*`size=\[16, 24\]`"):
        convert(root, out, **options)
    assert not list(out.parent.glob("**/rgb"))
    assert convert(root, out, **options, size=[16, 24]).stores[0].size < 300_000


@pytest.mark.parametrize("version", ["2.1", "3.0"])
def test_our_export_converts_back(sample, tmp_path, out, version):
    with_depth = version == "3.0"
    options = {"frames": "lossless", "calibration": True, "depth": with_depth}
    exported = export_lerobot(sample.store, tmp_path / "e", version=version, **options)
    convert(exported, out)
    names = ["rgb", "extrinsics", "intrinsics", "proprioception", "action", "task_id", "variation"]
    assert_same(out, sample.store, names + ["depth"] * with_depth)
    back, store = open_store(out), open_store(sample.store)
    assert [e.path for e in back.episodes] == [e.path for e in store.episodes]
    assert back.instructions(0) == store.instructions(0)
    assert view(exported, tmp_path / "v.html").episodes == 4


@pytest.mark.parametrize("preset", ["default", "dense"])
def test_so_do_its_commands(root, robot, tmp_path, out, preset):
    convert(root, store := tmp_path / "s.zarr", robot=robot, preset=preset)
    convert(export_lerobot(store, tmp_path / "e", frames="lossless"), out, preset=preset)
    assert_same(out, store, ["rgb", "proprioception", "action"])
