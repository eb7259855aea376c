"""What a user gives is kept, or refused by name. Each refusal's remedy is followed."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from peract2_zarr import DataError, StoreWriter, UsageError, audit, open_store, view
from tests.factories import (
    CAMERAS,
    TASKS,
    change_demo,
    each_step,
    episode_folder,
    live_episode,
    make_episode,
    make_tree,
)
from tests.stores import assert_same, convert, remedy

SECOND = f"{TASKS[0]}/all_variations/episodes/episode1"


def filmed_by(*cameras):
    episode = live_episode(0)
    episode["poses"], episode["gripper_open"] = episode["poses"].repeat(2, 1), np.ones((4, 2))
    for name in ("extrinsics", "intrinsics", "rgb"):
        episode[name] = dict.fromkeys(cameras, episode[name]["top"])
    return episode


def test_every_camera_that_add_arrays_is_given(out):
    options = {"joints": False, "images": "rgb"}
    with StoreWriter(out, **options) as writer:
        writer.add_arrays("a", **filmed_by("top", *CAMERAS))
        with pytest.raises(DataError, match="camera side, which the other episodes lack"):
            writer.add_arrays("a", **filmed_by("top", "side", *CAMERAS))
    assert open_store(out).cameras == (*CAMERAS, "top")
    with StoreWriter(out, append=True) as writer, pytest.raises(DataError, match="camera side"):
        writer.add_arrays("a", **filmed_by("top", "side", *CAMERAS))
    for cameras in ([*CAMERAS, "top"], None):  # The store then remembers the choice.
        with StoreWriter(out, append=True, cameras=cameras) as writer:
            writer.add_arrays("a", **filmed_by("top", "side", *CAMERAS))
    assert len(open_store(out).episodes) == 3


def test_a_camera_that_only_one_episode_has(tmp_path, out, cli):
    source = make_tree(tmp_path / "raw", ["a"], 4, hands=1, cameras=["front"])
    make_episode(episode_folder(source, 4, "a"), hands=1, cameras=["front", "wrist"])
    result = cli("convert", source, "-o", out)
    assert (result.status, "episode4: it has the camera wrist" in result.err) == (1, True)
    assert cli("convert", source, "-o", out, *remedy(result.err)).status == 0


@pytest.mark.parametrize("lost", ["", "variation_descriptions.pkl"])
def test_a_zip_beside_a_half_unpacked_folder(source, clean, out, tmp_path, lost):
    zipped = shutil.move(shutil.make_archive(tmp_path / "all", "zip", source), source)
    shutil.rmtree(source / TASKS[1])
    convert(source, out)
    assert_same(out, clean.store)
    shutil.move(source / SECOND / lost, tmp_path / "lost")
    with pytest.raises(DataError, match=rf"all\.zip is only partly unpacked.*{SECOND}"):
        convert(source, out, overwrite=True)
    convert(zipped, out, overwrite=True)
    assert_same(out, clean.store)


@pytest.mark.parametrize("name", ["wipe", "wipe.train", "wipe.train.squashfs"])
def test_a_task_behind_a_dead_link(source, clean, out, cli, tmp_path, name):
    (source / name).symlink_to(tmp_path / "unmounted")
    result = cli("convert", source, "-o", out)
    assert (result.status, f"{name} is a link to {tmp_path}/unmounted" in result.err) == (1, True)
    for flags in (remedy(result.err), ["--tasks", *TASKS]):
        assert cli("convert", source, "-o", out, "--overwrite", *flags).status == 0
        assert_same(out, clean.store)


def test_a_misspelt_split(tmp_path):
    for seed, split in enumerate(["train", "val"]):
        make_tree(tmp_path / "raw" / split, episodes=1, seed=seed, kinds=())
    with pytest.raises(UsageError, match=r"Unknown split 'vall'\. Did you mean 'val'"):
        convert(tmp_path / "raw", tmp_path / "out", splits=["train", "vall"])
    assert len(convert(tmp_path / "raw", tmp_path / "out", splits=["train", "val"]).stores) == 2


def test_frames_that_outnumber_the_steps(source, clean, out, cli):
    frames = episode_folder(source, 1) / "wrist_left_depth"
    for step in (12, 13, 14):
        shutil.copy(frames / "depth_0000.png", frames / f"depth_{step:04d}.png")
    result = cli("convert", source, "-o", out)
    assert "wrist_left_depth has frames for 15 steps, but the recording has 12" in result.err
    assert cli("convert", source, "-o", out, *remedy(result.err)).status == 0
    assert_same(out, clean.store)


def test_the_variation_that_the_bimanual_generator_always_writes(tmp_path, out, cli):
    source = make_tree(tmp_path / "raw", episodes=1, extras=False, kinds=())
    each_step(source, lambda step: step.misc.update(variation_index=None))
    result = cli("convert", source, "-o", out)
    assert (result.status, cli("convert", source, "-o", out, *remedy(result.err)).status) == (1, 0)
    change_demo(episode_folder(source), lambda demo: setattr(demo, "variation_number", 4))
    convert(source, out, overwrite=True, tasks=TASKS[0])
    assert open_store(out)[0]["variation"] == 4


def test_groups_of_tasks_or_tasks_of_groups(tmp_path, out, cli):
    for seed, folder in enumerate(["jar/G1", "drawer/G2"]):
        make_episode(tmp_path / "raw" / folder / "episode_0", seed, hands=1, kinds=())
    result = cli("convert", tmp_path / "raw", "-o", out)
    assert cli("convert", tmp_path / "raw", "-o", out, *remedy(result.err)).status == 0
    assert open_store(out).tasks == ("drawer", "jar")


def test_a_folder_of_tarballs(source, out, tmp_path):
    shutil.make_archive(tmp_path / "in/seed100", "gztar", source)
    with pytest.raises(DataError, match=r"seed100\.tar\.gz.*Unpack them"):
        convert(tmp_path / "in", out)


@pytest.mark.parametrize("offset", [3, 22, -28, -27, -5])
def test_a_flipped_bit_in_a_zips_index_hides_no_instructions(source, out, tmp_path, offset):
    data = bytearray(Path(shutil.make_archive(tmp_path / "a", "zip", source)).read_bytes())
    name = f"{SECOND}/variation_descriptions.pkl".encode()
    data[data.rindex(name) + offset % len(name)] ^= 1
    (tmp_path / "b.zip").write_bytes(data)
    assert zipfile.is_zipfile(tmp_path / "b.zip")
    with pytest.raises(DataError, match="zip file is damaged"):
        convert(tmp_path / "b.zip", out)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"TASK": "a", "bimanual_pick_plat": "b"}', "Did you mean 'bimanual_pick_plate'"),
        ('{"TASK": "a", "PATHx": "b"}', "Unknown key '.*episode1x'"),
        ('{"TASK": {"0": "a", "7": "b"}}', "variation 7 of bimanual_lift_ball"),
        ('{"TASK": {"0": "a"}, "TASK": {"1": "b"}}', "comes twice"),
        ('{"TASK": {"0": "a", "variation0": "b"}}', "comes twice"),
        ('{"PATH": "a", "raw/PATH": "b"}', "are one episode"),
        ('{"episode1": "a"}', "Give the whole path"),
    ],
)
def test_an_instructions_key_that_means_nothing_or_two_things(clean, out, tmp_path, text, message):
    (file := tmp_path / "texts.json").write_text(
        text.replace("TASK", TASKS[0]).replace("PATH", SECOND)
    )
    with pytest.raises(UsageError, match=message):
        convert(clean.source, out, instructions=file)
    with pytest.raises(UsageError, match=message):
        open_store(clean.store, instructions=file)


def test_one_file_of_instructions_serves_any_part_of_a_dataset(clean, out):
    table = {f"raw/{SECOND}": "own", TASKS[1]: {0: "a", 1: "b", 7: "c"}, "bimanual_push_box": "d"}
    convert(clean.source, out, instructions=table, tasks=TASKS[1])
    assert open_store(out).instructions(3) == ("b",)
    assert open_store(clean.store, instructions=table).instructions(3) == ("own",)


@pytest.mark.parametrize(("text", "page"), [("把球举起来", "gbk"), ("подними мяч", "cp1251")])
def test_instructions_in_a_code_page(clean, tmp_path, text, page):
    file, content = tmp_path / "texts.json", json.dumps({TASKS[0]: text}, ensure_ascii=False)
    file.write_text(content, page)
    with pytest.raises(UsageError, match="Save it again as UTF-8"):
        open_store(clean.store, instructions=file)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        file.write_text(content, encoding)
        assert open_store(clean.store, instructions=file).instructions(0) == (text,)


def test_a_writers_instructions_that_match_nothing_cost_no_episode(out):
    writer = StoreWriter(out, joints=False, images="rgb", instructions={"wip": "wipe it"})
    writer.add_arrays("wipe", **live_episode(0))
    with pytest.raises(UsageError, match=r"is written, but.*Did you mean 'wipe'"):
        writer.close()
    assert open_store(out, instructions={"wipe": "wipe it"}).instructions(0) == ("wipe it",)


def test_a_keyframes_key_that_matches_nothing(clean, out, tmp_path):
    (file := tmp_path / "keys.json").write_text(json.dumps({SECOND: [0, 9], "a/episode7": [0, 2]}))
    with pytest.raises(UsageError, match="Unknown key 'a/episode7'"):
        convert(clean.source, out, keyframes_file=file)
    file.write_text(json.dumps({SECOND: [0, 9]}))
    assert convert(clean.source, out, keyframes_file=file, tasks=TASKS[1]).rows == 9


@pytest.mark.parametrize(
    "setting",
    [
        {"tasks": "a"},
        {"exclude": "a"},
        {"keyframes_file": "a"},
        {"on_error": "skip"},
        {"workers": 2},
    ],
    ids=str,
)
def test_settings_that_a_writer_cannot_follow(out, setting):
    with pytest.raises(UsageError, match=f"`{next(iter(setting))}` would have no effect"):
        StoreWriter(out, **setting)


def test_settings_that_looking_cannot_follow(clean, tmp_path, cli):
    for given, setting in ((clean.store, "fps"), (clean.source, "size")):
        with pytest.raises(UsageError, match=f"`{setting}` would have no effect"):
            audit(given, **{setting: 4})
    with pytest.raises(UsageError, match="A rule would have no effect"):
        view(clean.store, tmp_path / "a.html", rule=lambda episode: [])
    result = cli("audit", clean.store, "--splits", "val")
    assert (result.status, "--splits would have no effect" in result.err) == (2, True)
    (tmp_path / "made_with.toml").write_text('preset = "dense"\nsize = 4')
    assert audit(clean.store, config=tmp_path / "made_with.toml").episodes == 6
