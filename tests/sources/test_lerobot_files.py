"""LeRobot datasets whose list, tables and videos disagree, and where such datasets lie."""

import shutil
from fractions import Fraction

import av
import numpy as np
import pyarrow.parquet as parquet
import pytest

from peract2_zarr import DataError, UsageError, open_store
from peract2_zarr.sources.lerobot import parquet as our_parquet
from peract2_zarr.sources.lerobot.video import Clip, Video
from peract2_zarr.sources.robot_file.keys import CameraKeys
from peract2_zarr.sources.tables.frames import WantedFrames
from tests import rigs
from tests.stores import assert_same, convert

KEY = "observation.images.top"
LIST = "meta/episodes/chunk-000/file-000.parquet"
DATA = "data/chunk-000/file-000.parquet"
VIDEO = f"videos/{KEY}/chunk-000/file-000.mp4"
STARTS = np.array([0, 30, 61, 93])
ALL_FRAMES = np.concatenate([rigs.frames(number) for number in range(3)])


@pytest.fixture
def robot(tmp_path):
    return rigs.usual_robot(tmp_path, "lerobot")


@pytest.fixture
def root(tmp_path):
    return rigs.write_lerobot(tmp_path / "fold", "3.0")


def cut_in_two(root, member, row):
    table = parquet.read_table(root / member)
    parquet.write_table(table[:row], root / member)
    second = root / member.replace("file-000", "file-001")
    parquet.write_table(table[row:], second)
    return second


def claim(root, starts, ends):
    times = {"from_timestamp": starts, "to_timestamp": ends}
    rigs.change_table(
        root / LIST, **{f"videos/{KEY}/{k}": np.divide(v, 10) for k, v in times.items()}
    )


def assert_own_frames(path, episodes):
    store = open_store(path)
    assert [int(episode.path[-1]) for episode in store.episodes] == episodes
    for at, number in enumerate(episodes):
        rows = store.episode(at)
        red, _, blue = rows["rgb"][:, 0, :, 0, 0].T.astype(int)
        np.testing.assert_array_equal(np.rint((red - 20) / 6), rows["frame_id"])
        np.testing.assert_allclose(blue, 230 - 40 * number, atol=5)


@pytest.mark.parametrize("row", [61, 45], ids=["between episodes", "within one"])
def test_rows_are_found_in_whichever_file_they_lie(root, robot, tmp_path, out, row):
    convert(root, tmp_path / "right.zarr", robot=robot)
    cut_in_two(root, DATA, row)
    convert(root, out, robot=robot)
    assert_same(out, tmp_path / "right.zarr")


def test_a_clip_may_end_at_its_last_frame(root, robot, out):
    claim(root, STARTS[:-1], STARTS[1:] - 1)
    convert(root, out, robot=robot, preset="dense")
    assert_own_frames(out, [0, 1, 2])


def test_a_clip_that_is_a_frame_short_does_not_take_the_next_ones(root, robot, out):
    rigs.write_video(root / VIDEO, np.delete(ALL_FRAMES, 3, axis=0))
    claim(root, [0, 29, 60], [29, 60, 92])
    (skipped,) = convert(root, out, robot=robot, preset="dense", on_error="skip").skipped
    assert "29 frames for 30 steps" in skipped
    assert_own_frames(out, [1, 2])


@pytest.mark.parametrize("fragmented", [False, True])
@pytest.mark.parametrize("extra", [0, 1, 12, 40])
def test_extra_frames_in_front_shift_no_episode(root, robot, out, extra, fragmented):
    pictures = np.concatenate([ALL_FRAMES[:extra], ALL_FRAMES])
    options = {"movflags": "frag_keyframe+empty_moov"} if fragmented else {}
    with av.open(str(root / VIDEO), "w", options=options) as container:
        stream = container.add_stream("libx264", 10, {"g": "7", "bf": "2", "crf": "8"})
        stream.codec_context.height, stream.codec_context.width = rigs.SIZE
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    if extra:
        with pytest.raises(DataError, match=f"has {93 + extra} frames, but its episodes need 93"):
            convert(root, out, robot=robot, on_error="skip")
    else:
        convert(root, out, robot=robot, preset="dense")
        assert_own_frames(out, [0, 1, 2])


def test_left_overs_at_the_end_can_be_waived(root, robot, out):
    rigs.write_video(root / VIDEO, np.concatenate([ALL_FRAMES, ALL_FRAMES[:15]]))
    with pytest.raises(DataError, match="`ignore_extra_frames=True`"):
        convert(root, out, robot=robot)
    convert(root, out, robot=robot, ignore_extra_frames=True)
    assert_own_frames(out, [0, 1, 2])


def test_two_episodes_that_claim_one_stretch_are_both_bad(root, robot, out):
    claim(root, [0, 20, 61], [30, 51, 93])
    skipped = convert(root, out, robot=robot, on_error="skip").skipped
    assert ["some of the same frames" in line for line in skipped] == [True, True]
    assert_own_frames(out, [2])


@pytest.mark.parametrize("with_images", [False, True])
@pytest.mark.parametrize("killed", [[LIST, DATA], [DATA], [LIST]], ids=["both", "data", "list"])
def test_a_killed_recorder_costs_only_what_it_left_open(tmp_path, robot, out, with_images, killed):
    root = rigs.write_lerobot(tmp_path / "fold", "3.0", with_images=with_images)
    rigs.change_table(root / LIST, **{"data/file_index": [0, 0, 1]})
    for member, row in ((LIST, 2), (DATA, 61)):
        second = cut_in_two(root, member, row)
        if member in killed:
            second.write_bytes(second.read_bytes()[:-200])
    if with_images and killed == [LIST]:  # Nothing is lost.
        convert(root, out, robot=robot)
        assert_own_frames(out, [0, 1, 2])
        return
    with pytest.raises(
        DataError, match=r"file-001\.parquet has no end.*`on_error='skip'`"
    ) as error:
        convert(root, out, robot=robot)
    assert "download" not in str(error.value).lower()
    assert "fold/episode_000002" in str(convert(root, out, robot=robot, on_error="skip"))
    assert_own_frames(out, [0, 1])


@pytest.mark.parametrize("version", ["2.1", "3.0"])
def test_a_table_that_the_list_lacks_is_an_error(tmp_path, robot, out, version):
    root = rigs.write_lerobot(tmp_path / "fold", version)
    rigs.change_info(root, total_episodes=2)
    if version == "3.0":
        cut_in_two(root, LIST, 2).unlink()
    else:
        listed = root / "meta/episodes.jsonl"
        listed.write_text("\n".join(listed.read_text().splitlines()[:2]))
    with pytest.raises(
        DataError, match=r"episode_000002: .* the list of episodes in meta lacks it"
    ):
        convert(root, out, robot=robot)
    convert(root, out, robot=robot, exclude="episode_000002")
    assert_own_frames(out, [0, 1])


@pytest.mark.parametrize("extra_at", [6, 0])
def test_rows_that_are_wider_than_their_names(root, robot, tmp_path, out, extra_at):
    convert(root, tmp_path / "right.zarr", robot=robot)
    states = np.concatenate([rigs.states(number) for number in range(3)])
    rigs.change_table(root / DATA, **{"observation.state": list(np.insert(states, extra_at, 7, 1))})
    robot.write_text(robot.read_text().replace("[0, 1]", '["left_shoulder", "left_elbow"]'))
    if extra_at:
        convert(root, out, robot=robot)
        assert_same(out, tmp_path / "right.zarr", ["proprioception", "action_joints", "command"])
    else:
        with pytest.raises(UsageError, match="no name for each of its 7 columns"):
            convert(root, out, robot=robot)


def test_a_named_camera_without_any_video_is_an_error(root, tmp_path, out):
    robot = rigs.usual_robot(tmp_path, "lerobot", f'cameras.top.rgb = "{KEY}"\n')
    shutil.rmtree(root / "videos")
    with pytest.raises(UsageError, match=r"names the camera top.*`images='none'`"):
        convert(root, out, robot=robot, on_error="skip")
    assert convert(root, out, robot=robot, images="none").episodes == 3


@pytest.mark.parametrize("given", ["", "..", "../..", "../../.."])
def test_a_dataset_in_the_hubs_cache_is_named_for_itself(tmp_path, robot, out, given):
    cached = tmp_path / "hub/datasets--some-one--fold--it"
    rigs.write_lerobot(cached / "snapshots" / ("0" * 40), episodes=1)
    root = rigs.write_lerobot(cached / "snapshots" / ("a" * 40), episodes=2)
    if given:
        with pytest.raises(UsageError, match="has the versions"):
            convert(root / given, out, robot=robot)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    convert(root / given, out, robot=robot)
    assert [e.path for e in open_store(out).episodes] == [
        f"fold--it/episode_00000{n}" for n in (0, 1)
    ]


def test_a_folder_called_test_is_a_split_only_beside_another(tmp_path, robot, out):
    rigs.write_lerobot(tmp_path / "me/test", episodes=1)
    convert(tmp_path / "me", out, robot=robot)
    assert [(e.task, e.path) for e in open_store(out).episodes] == [("test", "test/episode_000000")]
    rigs.write_lerobot(tmp_path / "me/train", episodes=2)
    report = convert(
        tmp_path / "me", tmp_path / "s", robot=robot, exclude="train/me/episode_000000"
    )
    assert [store.path.name for store in report.stores] == ["test.zarr", "train.zarr"]


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize(
    ("tag", "red", "blue"), [(2, 0.299, 0.114), (1, 0.2126, 0.0722), (9, 0.2627, 0.0593)]
)
@pytest.mark.parametrize("codec", ["libx264", "libvpx-vp9"])
def test_colours_follow_the_videos_tags(root, robot, out, codec, tag, red, blue, is_full):
    r, g, b = colour = np.array([220, 20, 20])
    luma = red * r + (1 - red - blue) * g + blue * b
    chroma = np.array([(b - luma) / (2 - 2 * blue), (r - luma) / (2 - 2 * red)])
    if not is_full:
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255
    planes = np.repeat(np.rint([luma, *128 + chroma]), [1536, 384, 384]).astype(np.uint8)
    with av.open(str(root / VIDEO), "w") as container:
        stream = container.add_stream(codec, Fraction(10), {"crf": "2"})
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *rigs.SIZE, "yuv420p"
        context.colorspace, context.color_range = tag, 1 + is_full
        for _ in range(93):
            frame = av.VideoFrame.from_ndarray(planes.reshape(48, 48), "yuv420p")
            frame.colorspace, frame.color_range = tag, 1 + is_full
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    convert(root, out, robot=robot)
    np.testing.assert_allclose(open_store(out)[0]["rgb"][0, :, 9, 9], colour, atol=2.5)


@pytest.mark.parametrize("with_images", [False, True])
def test_a_shared_file_is_not_read_anew_for_each_episode(tmp_path, robot, monkeypatch, with_images):
    opened = []
    for owner, name in (
        (av, "open"),
        (our_parquet, "_batches_of"),
        (our_parquet.DataFile, "__init__"),
    ):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, _f=real, **k: opened.append(a) or _f(*a, **k))
    counts = []
    for episodes in (4, 6):
        root = rigs.write_lerobot(tmp_path / f"fold{episodes}", "3.0", episodes, with_images)
        rigs.change_table(root / DATA)  # Into one row group.
        opened.clear()
        convert(root, tmp_path / f"{episodes}.zarr", robot=robot)
        counts.append(len(opened))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(("height", "width", "stride"), [(480, 640, 5), (270, 394, 3), (32, 48, 1)])
def test_a_rough_frame_shows_the_same_picture(tmp_path, height, width, stride):
    lines, columns = np.mgrid[:height, :width]
    picture = np.stack([200 * lines / height, 200 * columns / width, 0 * lines + 60], axis=-1)
    rigs.write_video(tmp_path / "a.mp4", [picture.astype(np.uint8)] * 3)
    wanted = WantedFrames(KEY, "rgb", CameraKeys(), steps=3)
    video = Video(wanted, tmp_path, Clip("a.mp4"), rigs.FPS, None)
    rough = video.frame(1, rough=True)
    assert rough.shape == (height // stride // 2 * 2, width // stride // 2 * 2, 3)
    expected = picture[::stride, ::stride][: len(rough), : rough.shape[1]]
    assert np.abs(rough - expected).max() < 12
