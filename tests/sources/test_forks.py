"""Recordings as other projects write them give the right values, or a remedy that does."""

import collections
import re
import shutil
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from peract2_zarr import DataError, StoreWriter, UsageError, info, make_sample, open_store, subset
from peract2_zarr.config.settings import SETTING_FLAGS
from peract2_zarr.export import export_replay, open_replay
from peract2_zarr.geometry import pose_to_matrix
from peract2_zarr.messages.options import as_flags
from tests import factories
from tests.factories import (
    FAR,
    NEAR,
    TASKS,
    change_demo,
    dumps,
    episode_folder,
    live_episode,
    make_episode,
    make_tree,
)
from tests.stores import arrays, assert_same, convert


def each_step(source, change):
    def whole(demo):
        demo._observations = [change(step) or step for step in demo._observations]

    for path in source.rglob("low_dim_obs.pkl"):
        change_demo(path.parent, whole)


def remedy(text):
    """The first flag that a message says to pass, with its values."""
    return re.search(r"[Pp]ass (--[\w-]+(?: (?!if|to|or)[\w.]*\w)*)", text)[1].split()


def flattened(spell):
    def change(step):
        fields = {
            spell(name, side): value
            for side in ("left", "right")
            for name, value in vars(getattr(step, side)).items()
        }
        return factories.Observation(misc=step.misc, **fields)

    return change


@pytest.mark.parametrize(
    "change",
    [
        lambda step: vars(step) | {"left": vars(step.left), "right": vars(step.right)},
        lambda step: collections.OrderedDict(vars(step)),
        lambda step: types.SimpleNamespace(**vars(step)),
        flattened(lambda name, side: f"{side}_{name}"),
        flattened(lambda name, side: f"{name}_{side}"),
        flattened(lambda name, side: name.replace("_", f"_{side}_", 1)),
        lambda step: vars(flattened(lambda name, side: f"{side}_{name}")(step)),
    ],
)
def test_observations_in_any_arrangement(source, clean, out, change):
    each_step(source, change)
    convert(source, out)
    assert_same(out, clean.store)


@pytest.mark.parametrize("pose", [np.array([1.0, 1, 1, 0, 0, 0, 1]), None, np.zeros(7)])
def test_the_pose_comes_from_the_matrix_on_request(source, clean, out, cli, caplog, pose):
    def change(step):
        for arm in (step.left, step.right):
            arm.gripper_matrix, arm.gripper_pose = pose_to_matrix(arm.gripper_pose), pose

    each_step(source, change)
    said = cli("convert", source, "-o", out).err + caplog.text
    assert said.count("--pose-from matrix") == 1
    assert cli("convert", source, "-o", out, "--overwrite", *remedy(said)).status == 0
    found, expected = (pose_to_matrix(arrays(path)["action"]) for path in (out, clean.store))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert info(out)["warnings"] == info(clean.store)["warnings"]


def test_hands_that_never_move_are_recorded_but_one_idle_arm_is_fine(source, out, tmp_path):
    def freeze(*sides):
        for side in sides:
            pose = np.array([0.0, 0, 1, 0, 1, 0, 0])
            each_step(source, lambda step: setattr(getattr(step, side), "gripper_pose", pose))  # noqa: B023

    freeze("left")
    assert convert(source, out, preset="3dfa").warnings == []
    freeze("right")
    (warning,) = convert(source, out, preset="3dfa", overwrite=True).warnings
    assert "6 episodes" in warning and "no hand ever moves" in warning
    subset(out, tmp_path / "few.zarr", first=1)
    assert "2 episodes" in info(tmp_path / "few.zarr")["warnings"][0]


def test_rests_in_place_of_waypoints_are_told_once(clean, sample, out, cli, caplog):
    result = cli("convert", clean.source, "-o", out)
    assert (result.out + caplog.text).count("no task waypoints") == 1
    assert "no task waypoints" in cli("info", out).out
    assert info(sample.store)["warnings"] == []


def test_two_arms_without_the_usual_cameras_keep_their_own(tmp_path, out):
    convert(make_tree(tmp_path / "raw", cameras=["wrist2", "front", "wrist"]), out)
    assert open_store(out).cameras == ("front", "wrist2", "wrist")


def rewrite_depth(source, write):
    """`write` gets each frame's path, camera and depth as 0..1, and saves it in another way."""
    for path in list(source.rglob("depth_*.png")):
        with Image.open(path) as image:
            unit = factories.unit_depth(np.asarray(image))
        path.unlink()
        write(path, path.parent.name.removesuffix("_depth"), unit)


def metres(unit):
    return NEAR + unit * (FAR - NEAR)


def as_millimetres(unit):
    return np.rint(1000 * metres(unit)).astype(np.uint16)


@pytest.mark.parametrize(
    "write",
    [
        lambda path, _, unit: np.save(path.with_suffix(".npy"), unit),
        lambda path, _, unit: np.save(path.with_suffix(".npy"), metres(unit)[..., None]),
        lambda path, _, unit: np.save(path.with_suffix(".npy"), np.asfortranarray(unit, ">f4")),
        lambda path, c, unit: np.save(
            path.with_suffix(".npy"), metres(unit) if c == "front" else unit
        ),
        lambda path, _, unit: np.save(path.with_suffix(".npy"), as_millimetres(unit)),
        lambda path, _, unit: np.save(path.with_suffix(".npy"), 1000 * metres(unit)),
        lambda path, _, unit: Image.fromarray(as_millimetres(unit)).save(path),
    ],
)
def test_depth_as_forks_write_it(source, clean, out, cli, caplog, write):
    rewrite_depth(source, write)
    command = ("convert", source, "-o", out, "--keyframes.rules", "gripper", "rest", "--overwrite")
    result = cli(*command)
    if result.status or caplog.text:
        flags = remedy((result.err + caplog.text).replace("scaled and", "scaled"))
        assert cli(*command, *flags, *(["--depth-scale", 0.001] * ("scaled" in flags))).status == 0
    np.testing.assert_allclose(arrays(out)["depth"], arrays(clean.store)["depth"], atol=0.004)


def test_embedded_depth_has_a_unit_for_each_camera(tmp_path, out):
    def embed(wrist):
        def change(step):
            step.front_depth, step.wrist_depth = np.full((8, 8), 1.5), np.full((8, 8), wrist)

        return change

    source = make_tree(tmp_path / "raw", ["a"], 2, hands=1, cameras=["front", "wrist"], kinds=())
    options = {"images": "depth", "preset": "3dfa", "overwrite": True}
    each_step(source, embed(0.18))
    assert "depth_units={'wrist': 'unit'}" in convert(source, out, **options).warnings[0]
    assert arrays(out)["depth"][0, :, 0, 0].tolist() == np.float16([1.5, metres(0.18)]).tolist()
    assert convert(source, out, depth_units={"wrist": "metres"}, **options).warnings == []
    assert arrays(out)["depth"][0, :, 0, 0].tolist() == np.float16([1.5, 0.18]).tolist()
    each_step(episode_folder(source, 1, "a"), embed(1.2))
    warnings = convert(source, out, cameras="wrist", **options).warnings
    assert remedy(as_flags(warnings[0], SETTING_FLAGS)) == ["--depth-units", "wrist", "metres"]
    with pytest.raises(DataError, match=r"reaches 1\.5.*depth_units={'front': 'metres'}"):
        convert(source, out, embedded_depth="unit", **options)
    with pytest.raises(UsageError, match="Did you mean 'wrist'"):
        convert(source, out, depth_units={"wirst": "unit"}, **options)


def test_depth_written_modulo_255_is_noticed_and_recovered(sample, tmp_path, out, cli, caplog):
    def write(path, _, unit):
        levels = np.rint(unit * (2**24 - 1)).astype(int)
        pixels = np.stack([levels >> 16, (levels >> 8) % 255, levels % 255], axis=-1)
        Image.fromarray(pixels.astype(np.uint8)).save(path)

    source = shutil.copytree(sample.source / "bimanual_lift_tray", tmp_path / "bimanual_lift_tray")
    command = ("convert", source, "--depth-dtype", "float32", "--overwrite", "-o")
    assert cli(*command, tmp_path / "sound.zarr").status == 0
    assert "not written modulo 255" in cli(*command, out, "--depth-encoding", "mod255").err
    rewrite_depth(source, write)
    assert cli(*command, out).status == 0
    assert cli(*command, out, *remedy(caplog.text)).status == 0
    error = np.abs(arrays(out)["depth"] - arrays(tmp_path / "sound.zarr")["depth"])
    assert ((error < 1e-4).mean() > 0.999, info(out)["warnings"]) == (True, [])


@pytest.mark.parametrize("size", [8, 9, 12, 16, 23, 32, 48])
def test_no_sample_draws_a_warning(tmp_path, out, size):
    make_sample(tmp_path / "raw", size=size, episodes=2, seed=size, progress=False)
    assert convert(tmp_path / "raw", out).warnings == []


@pytest.mark.parametrize(
    ("recorded", "size", "expected"),
    [
        ([[-18, 0, 8], [0, -18, 8]], None, [[-9, 0, 4], [0, -9, 4]]),
        ([[-18, 0, 5], [0, -18, 5]], 4, [[-7.2, 0, 2], [0, -7.2, 2]]),
        ([[600, 0, 325], [0, 600, 252]], None, [[7.5, 0, 4.0625], [0, 10, 4.2]]),
    ],
)
def test_intrinsics_of_another_size(source, out, cli, caplog, recorded, size, expected):
    matrix = np.array([*recorded, [0, 0, 1]], float)
    each_step(source, lambda step: step.misc.update(front_camera_intrinsics=matrix))
    command = ("convert", source, "-o", out, "--preset", "3dfa", *(["--size", size] * bool(size)))
    assert (cli(*command).status, caplog.text.count("principal point")) == (0, 1)
    untouched = arrays(out)["intrinsics"][:, 1:]
    assert cli(*command, "--overwrite", *remedy(caplog.text)).status == 0
    np.testing.assert_allclose(arrays(out)["intrinsics"][0, 0, :2], expected, rtol=1e-3)
    np.testing.assert_array_equal(arrays(out)["intrinsics"][:, 1:], untouched)
    assert info(out)["warnings"] == []


def test_frames_of_only_one_presets_keyframes(source, tmp_path, out, cli):
    each_step(source, lambda step: setattr(step.left, "gripper_pose", step.left.gripper_pose * 9))
    convert(source, tmp_path / "whole.zarr", preset="3dfa")
    for path in list(source.rglob("*.png")):
        if int(path.stem[-4:]) not in (0, 7, 11):
            path.unlink()
    result = cli("convert", source, "-o", out)
    assert (remedy(result.err), "npack" in result.err) == (["--preset", "3dfa"], False)
    assert cli("convert", source, "-o", out, *remedy(result.err)).status == 0
    assert_same(out, tmp_path / "whole.zarr")


@pytest.mark.parametrize("content", [dumps(factories.make_demo()), dumps([1]), b"\x80\x04", b""])
def test_an_unusable_optional_file_does_not_stop_the_job(source, clean, out, content):
    for name in ("variation_descriptions.pkl", "variation_number.pkl"):
        (episode_folder(source, 1) / name).write_bytes(content if "desc" in name else b"?")
    summary = str(convert(source, out))
    assert "without that file's instructions" in summary and "taken from elsewhere" in summary
    assert_same(out, clean.store)
    assert open_store(out).instructions(3) == ()


def link_episodes(source):
    for folder in list(source.glob("*/all_variations/episodes/*")):
        (place := folder.parents[2] / "variation7/episodes").mkdir(parents=True, exist_ok=True)
        (place / folder.name).symlink_to(folder)


def link_files(source):
    (copy := episode_folder(source, 0, "a_copy")).mkdir(parents=True)
    for path in episode_folder(source).iterdir():
        (copy / path.name).symlink_to(path)


def link_from_outside(source):
    moved = shutil.move(source / TASKS[0], source.parent / "disk" / TASKS[0])
    for name in ("a_latest", TASKS[0]):
        (source / name).symlink_to(moved)


@pytest.mark.parametrize(
    "link", [link_episodes, link_files, link_from_outside, lambda s: (s / "a").symlink_to(TASKS[1])]
)
def test_a_recording_behind_several_paths_is_taken_once(source, clean, out, caplog, link):
    link(source)
    convert(source, out)
    assert_same(out, clean.store)
    assert caplog.text.count("each is taken once") == 1


def test_folders_that_link_to_each_other_are_each_listed_once(source, clean, out, monkeypatch):
    from peract2_zarr.filetree import FolderTree

    for i in range(12):
        (source / f"d{i}").mkdir()
        for j in set(range(12)) - {i}:
            (source / f"d{i}/l{j}").symlink_to(f"../d{j}")
    listed, real = [], FolderTree.list
    monkeypatch.setattr(FolderTree, "list", lambda s, f: listed.append(f) or real(s, f))
    assert convert(source, out, dry_run=True).episodes == 6
    assert sum(folder.startswith("d") for folder in listed) == 12


@pytest.mark.parametrize(
    ("below", "variation"),
    [
        ("variation2_aug/episodes", 2),
        ("variation_blue", 0),
        ("variations/variation3/episodes", 3),
        ("squashfs-root/all_variations/episodes", 0),
        ("squashfs-root/train/episodes/episodes", 0),
    ],
)
def test_some_folders_are_never_a_task(tmp_path, out, below, variation):
    make_episode(tmp_path / "raw/wipe" / below / "episode0", extras=False, kinds=())
    convert(tmp_path / "raw", out)
    assert [(e.task, e.variation) for e in open_store(out).episodes] == [("wipe", variation)]


@pytest.mark.parametrize("output", ["x.zarr", "stores"])
def test_an_ambiguous_tree_asks_for_the_tasks_level(tmp_path, cli, output):
    for seed, folder in enumerate(["jar/G1", "jar/G2", "drawer/G1", "drawer/G2"]):
        make_episode(tmp_path / "raw" / folder / "episode_0", seed, hands=1, kinds=())
    command = ("convert", tmp_path / "raw", "-o", tmp_path / output)
    result = cli(*command)
    assert (result.status, cli(*command, *remedy(result.err)).status) == (2, 0)
    store = open_store(tmp_path / output)
    assert (store.tasks, store.episodes[1].origin) == (("drawer", "jar"), "drawer/G2/episode_0")
    assert "level 1 is G1, 2 is drawer" in cli(*command, "--task-level", 99).err


def test_a_task_that_one_split_lacks_gets_a_notice(tmp_path, caplog):
    make_tree(tmp_path / "raw/train", episodes=1, kinds=())
    make_tree(tmp_path / "raw/val", TASKS[:1], 1, seed=5, kinds=())
    convert(tmp_path / "raw", tmp_path / "out")
    assert f"The split val has no episode of {TASKS[1]}" in caplog.text


def test_the_step_length_reaches_rules_store_and_replay(tmp_path):
    def record(fps):
        episode = live_episode(0, steps=9)
        episode["poses"][:, 0, 0] = np.cumsum([0, *[0.01] * 3, 0.0008, *[0.01] * 4])
        with StoreWriter(tmp_path / f"{fps}.zarr", fps=fps, joints=False, images="rgb") as writer:
            writer.add_arrays("wipe", **episode)
        return open_store(writer.path)

    slow, fast = record(20), record(50)  # At step 4 the hand moves at 1.6 cm/s, or at 4 cm/s.
    assert (slow.read("frame_id").tolist(), fast.read("frame_id").tolist()) == ([0, 4], [0])
    assert info(fast)["fps"] == [50]
    (replay,) = open_replay(export_replay(fast, tmp_path / "replay")).values()
    assert ([record["t"] for record in replay], replay.header["meta"]["dt_nominal"]) == (
        [0, 0.16],
        0.02,
    )


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_other_zip_methods_do_not_parse_the_index_again(clean, tmp_path, out, monkeypatch, method):
    with zipfile.ZipFile(tmp_path / "s.zip", "w", method) as archive:
        for file in sorted(clean.source.rglob("*")):
            archive.write(file, file.relative_to(clean.source))
    opened, real = [], zipfile.ZipFile
    monkeypatch.setattr(zipfile, "ZipFile", lambda *a: opened.append(a) or real(*a))
    convert(tmp_path / "s.zip", out)
    assert_same(out, clean.store)
    assert len(opened) == 1


def deflate64(path, source):
    data = Path(shutil.make_archive(path, "zip", source)).read_bytes()
    path.write_bytes(re.sub(rb"(?s)(PK\x01\x02.{6})\x08", rb"\1" + b"\x09", data))


def replay_buffer(path, source):
    for name in ("data/action", "meta/episode_ends"):
        (path / name).mkdir(parents=True)
    (path / ".zgroup").write_text('{"zarr_format": 2}')


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (deflate64, "Deflate64"),
        (replay_buffer, "Diffusion Policy replay buffer"),
        (lambda path, _: path.write_bytes(b"\x89HDF\r\n\x1a\n"), "HDF5"),
        (lambda path, _: (path.mkdir(), (path / "episode_0.hdf5").touch()), "HDF5"),
        (
            lambda path, source: shutil.move(shutil.make_archive(path, "gztar", source), path),
            "gzip",
        ),
    ],
)
def test_an_unsupported_format_is_named_and_is_no_damage(clean, tmp_path, out, cli, make, name):
    make(path := tmp_path / "input", clean.source)
    commands = [("convert", path, "-o", out), *[("info", path)] * (make is replay_buffer)]
    for result in (cli(*command) for command in commands):
        assert (result.status, name in result.err, "not supported" in result.err) == (1, True, True)
        assert "again" not in result.err
