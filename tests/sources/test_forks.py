"""Recordings as other projects write them give the right values, or a remedy that does."""

import collections
import re
import shutil
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest

from peract2_zarr import DataError, StoreWriter, info, open_store
from peract2_zarr.export import export_replay, open_replay
from tests import factories
from tests.factories import (
    TASKS,
    dumps,
    each_step,
    episode_folder,
    live_episode,
    make_episode,
    make_tree,
)
from tests.stores import assert_same, convert, remedy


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


def test_frames_of_only_one_presets_keyframes(source, tmp_path, out, cli):
    def stretch(step):
        step.left.gripper_pose[:3] *= 9

    each_step(source, stretch)
    convert(source, tmp_path / "whole.zarr", preset="3dfa")
    for path in list(source.rglob("*.png")):
        if int(path.stem[-4:]) not in (0, 7, 11):
            path.unlink()
    result = cli("convert", source, "-o", out)
    assert (remedy(result.err), "npack" in result.err) == (["--preset", "3dfa"], False)
    assert cli("convert", source, "-o", out, *remedy(result.err)).status == 0
    assert_same(out, tmp_path / "whole.zarr")


@pytest.mark.parametrize("content", [dumps(factories.make_demo()), dumps([1]), b"\x80\x04", b""])
def test_an_unusable_file_of_instructions_has_to_be_replaced(source, clean, out, content):
    for name in ("variation_descriptions.pkl", "variation_number.pkl"):
        (episode_folder(source, 1) / name).write_bytes(content if "desc" in name else b"?")
    with pytest.raises(DataError, match=r"episode1: variation_descriptions.*`instructions=`"):
        convert(source, out)
    texts = {f"{TASKS[0]}/all_variations/episodes/episode1": "lift"}
    assert "taken from elsewhere" in str(convert(source, out, instructions=texts))
    assert_same(out, clean.store)
    assert open_store(out).instructions(3) == ("lift",)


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
