"""What cannot be right is named with a remedy, and the remedy works."""

import shutil

import numpy as np
import pytest
from PIL import Image

from peract2_zarr import open_store, validate
from tests.factories import TASKS, change_demo, dumps, episode_folder, make_episode, make_tree
from tests.stores import arrays, assert_same, convert, files

SKIP = ["--on-error", "skip"]


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-20])


def remade(**options):
    return lambda folder: (shutil.rmtree(folder), make_episode(folder, **options))


def at_step_4(change):
    return lambda folder: change_demo(folder, lambda demo: change(demo._observations[4]))


def resized(name):
    return lambda folder: Image.new("RGB", (4, 4)).save(folder / name)


CASES = {
    "truncated pickle": (
        cut("low_dim_obs.pkl"),
        "low_dim_obs.pkl is not a readable pickle: it is truncated",
        SKIP,
    ),
    "no pickle": (lambda f: (f / "low_dim_obs.pkl").unlink(), "low_dim_obs.pkl is missing", SKIP),
    "other pickle": (
        lambda f: (f / "low_dim_obs.pkl").write_bytes(dumps({})),
        "neither an RLBench Demo",
        SKIP,
    ),
    "truncated png": (
        cut("front_rgb/rgb_0004.png"),
        "front_rgb/rgb_0004.png cannot be decoded: it is truncated",
        SKIP,
    ),
    "missing frame": (
        lambda f: (f / "front_depth/depth_0007.png").unlink(),
        "front_depth/depth_0007.png is missing (the folder has 11 of 12 frames)",
        ["--cameras", "wrist_left", "wrist_right"],
    ),
    "no depth": (remade(kinds=["rgb"]), "the folder front_depth is missing", ["--images", "rgb"]),
    "no frames": (remade(kinds=()), "the folder front_rgb is missing", ["--images", "none"]),
    "16-bit depth": (
        lambda f: Image.fromarray(np.ones((8, 8), np.uint16)).save(
            f / "front_depth/depth_0000.png"
        ),
        "uint16 numbers, whose unit is not recorded",
        ["--depth-scale", "0.001"],
    ),
    "8-bit grey depth": (
        lambda f: Image.new("L", (8, 8)).save(f / "front_depth/depth_0000.png"),
        "not supported: it is 8-bit grey",
        ["--images", "none"],
    ),
    "jpeg frames": (
        lambda f: [p.rename(p.with_suffix(".jpg")) for p in list(f.glob("front_rgb/*"))],
        "front_rgb holds .jpg files, a format that is not supported",
        ["--images", "none"],
    ),
    "variation 300": (remade(variation=300), "variation is 300", ["--id-dtype", "uint16"]),
    "variation -1": (remade(variation=-1), "variation_number.pkl is not a whole number", SKIP),
    "nan pose": (
        at_step_4(lambda s: s.left.gripper_pose.fill(np.nan)),
        "NaN or infinite at step 4",
        SKIP,
    ),
    "no pose": (
        at_step_4(lambda s: setattr(s.right, "gripper_pose", None)),
        "right.gripper_pose is absent at step 4",
        SKIP,
    ),
    "nan joints": (
        at_step_4(lambda s: s.left.joint_positions.fill(np.nan)),
        "joint_positions is NaN",
        SKIP,
    ),
    "no joints": (
        at_step_4(lambda s: setattr(s.left, "joint_positions", None)),
        "has no joint_positions",
        ["--no-joints"],
    ),
    "far depth": (
        at_step_4(lambda s: s.misc.update(front_camera_far=1e6)),
        "beyond float16",
        ["--depth-dtype", "float32"],
    ),
    "long lens": (
        at_step_4(lambda s: s.misc["front_camera_intrinsics"].put(0, 7e4)),
        "beyond float16",
        ["--calibration-dtype", "float32"],
    ),
    "other size": (remade(size=(6, 6)), "is 6x6, but other frames are 8x8", ["--size", "6"]),
    "one odd frame": (
        resized("front_rgb/rgb_0004.png"),
        "front_rgb at step 4 is 4x4",
        ["--images", "none"],
    ),
    "one step": (remade(steps=1), "one step, so it has no row to give", SKIP),
    "one camera": (
        remade(cameras=["front"]),
        "no camera wrist_left, wrist_right",
        ["--cameras", "front"],
    ),
    "one arm": (remade(hands=1), "it has 1 arm", SKIP),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("number", [0, 2])
def test_a_bad_episode_is_named_and_the_remedy_works(case, number, source, out, cli):
    damage, message, remedy = CASES[case]
    damage(episode_folder(source, number))
    command = ("convert", source, "-o", out, "--workers", 1, "--quiet")
    result = cli(*command)
    assert result.status == 1
    assert f"{episode_folder(source, number)}: " in result.err
    assert message in result.err
    assert " ".join(remedy) in result.err
    assert ("ownload" in result.err) == (case in ("truncated pickle", "no pickle", "truncated png"))
    assert not out.exists()
    assert not list(out.parent.rglob(".zgroup"))

    assert cli(*command, *remedy).status == 0
    assert len(open_store(out).episodes) == (5 if remedy is SKIP else 6)
    assert validate(out, deep=True).ok


def test_skipping_leaves_out_whole_episodes_and_lists_them(source, out, tmp_path):
    cut("wrist_right_depth/depth_0007.png")(episode_folder(source, 1))
    report = convert(source, out, on_error="skip", workers=2)
    assert "episode1: wrist_right_depth/depth_0007.png" in str(report)
    assert [entry["origin"][-8:] for entry in open_store(out).metadata.skipped] == ["episode1"]
    assert convert(source, out, on_error="skip").stores[0].status == "up to date"
    shutil.rmtree(episode_folder(source, 1))
    convert(source, tmp_path / "without.zarr")
    assert_same(out, tmp_path / "without.zarr")
    make_episode(episode_folder(source, 1), 1)
    assert convert(source, out, on_error="skip", append=True).skipped == []


def test_a_dry_run_reports_everything_and_writes_nothing(source, clean, out, cli):
    report = convert(source, out, dry_run=True)
    chunks = files(clean.store).items()
    ids = ("task_id/", "episode_id/")  # Only the committer makes these.
    size = sum(
        len(data) for name, data in chunks if "/." not in f"/{name}" and not name.startswith(ids)
    )
    assert (report.ok, report.rows, report.stores[0].size) == (True, 18, size)
    for number, case in enumerate(("truncated pickle", "truncated png", "nan pose")):
        CASES[case][0](episode_folder(source, number, TASKS[number % 2]))
    result = cli("convert", source, "-o", out, "--dry-run")
    assert result.status == 1
    assert all(
        text in result.out
        for text in ("Problems in 3", "3 episodes, 9 rows", "NaN", "rgb_0004.png")
    )
    assert cli("convert", source, "-o", out, "--dry-run", *SKIP).status == 0
    assert not out.parent.exists()


def test_more_tasks_than_a_byte_holds(tmp_path, out, cli):
    make_tree(tmp_path / "raw", ["last"], 1, kinds=())
    command = ("convert", tmp_path / "raw", "-o", out, "--task-list", *map(str, range(250)))
    assert cli(*command).status == 0
    assert set(arrays(out)["task_id"]) == {263}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["--tasks", "bimanual_lift_bal"],
            "Those that exist: bimanual_lift_ball, bimanual_pick_plate",
        ),
        (["--cameras", "frnt"], "front, wrist_left, wrist_right"),
        (["--splits", "train"], "Unknown split"),
        (["--config", "nowhere.toml"], "nowhere.toml cannot be read"),
        (["--workers", "0"], "workers is 0"),
        (["--append", "--overwrite"], "exclude each other"),
        (["--nonsense"], "--nonsense"),
    ],
)
def test_a_wrong_call(clean, out, cli, arguments, message):
    result = cli("convert", clean.source, "-o", out, *arguments)
    assert (result.status, message in result.err, out.parent.exists()) == (2, True, False)


def test_a_wrong_path_an_empty_tree_and_nothing_good(tmp_path, out, cli):
    result = cli("convert", tmp_path / "nowhere", "-o", out)
    assert (result.status, "nowhere does not exist" in result.err) == (2, True)
    episode_folder(tmp_path / "raw").parent.mkdir(parents=True)
    result = cli("convert", tmp_path / "raw", "-o", out)
    assert (result.status, "holds no episode" in result.err) == (1, True)
    make_episode(episode_folder(tmp_path / "raw"), steps=1)
    result = cli("convert", tmp_path / "raw", "-o", out, *SKIP)
    assert (result.status, "No episode could be converted" in result.err) == (1, True)
    assert list(out.parent.iterdir()) == []


def test_the_output_may_not_hold_the_source_or_lie_in_an_episode(source, cli):
    before = files(source)
    for out in (source, source.parent, episode_folder(source) / "x.zarr"):
        assert cli("convert", source, "-o", out, "--overwrite").status == 2
    assert files(source) == before
