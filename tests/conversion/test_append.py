"""A store is compared and appended to as it is now."""

import json
import os
import shutil

import numpy as np
import pytest
import zarr

from peract2_zarr import (
    DataError,
    StoreWriter,
    UsageError,
    merge,
    open_store,
    split,
    subset,
    validate,
)
from tests.factories import TASKS, episode_folder, live_episode, make_episode, make_tree
from tests.stores import add_array, arrays, assert_same, convert, files, open_for_writing, set_value

ONE_ARM = {"episodes": 1, "hands": 1, "kinds": ()}


@pytest.fixture
def half(clean, out):
    convert(clean.source, out, tasks=TASKS[0])
    return out


def origins(path):
    return sorted(episode.origin for episode in open_store(path).episodes)


def resize(path, rows):
    for name, array in open_for_writing(path).arrays():
        array.resize((rows, *array.shape[1:]))
        (path / name / ".crc32").unlink()


def renumber(path):
    set_value(path, "episode_id", slice(0, 3), 3)
    (path / "episode_id/.crc32").unlink()


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: resize(path, 6), "has 6 rows, but was written with 9"),
        (lambda path: resize(path, 12), "has 12 rows, but was written with 9"),
        (lambda path: (path / "rgb/4.0.0.0.0").write_bytes(b""), "rgb, row 4.*empty"),
        (lambda path: os.truncate(path / "depth/2.0.0.0", 40), "depth, row 2.*40 of"),
        (renumber, "episode_id no longer agrees"),
    ],
)
def test_a_store_that_other_code_changed_is_neither_up_to_date_nor_extended(
    clean, half, change, message, append
):
    change(half)
    before = files(half)
    with pytest.raises(DataError, match=f"{message}.*overwrite=True"):
        convert(clean.source, half, append=append, tasks=None if append else TASKS[0])
    with pytest.raises(DataError, match=message):
        StoreWriter(half, append=True)
    assert files(half) == before


def test_a_task_list_that_contradicts_the_store_is_refused(tmp_path, out):
    convert(source := make_tree(tmp_path / "raw", ("a", "b"), **ONE_ARM), out)
    assert convert(source, out, task_list=["a", "b", "c"]).stores[0].status == "up to date"
    with pytest.raises(UsageError, match="id 0 is b in one and a in the other"):
        convert(source, out, task_list=["b", "a"])
    convert(source, out, task_list=["b", "a"], overwrite=True)
    assert (open_store(out).tasks, convert(source, out).stores[0].status) == (
        ("b", "a"),
        "up to date",
    )


@pytest.mark.parametrize("together", [True, False])
def test_task_ids_agree_between_splits_after_an_append(tmp_path, together):
    raw, out = tmp_path / "raw", tmp_path / "out"
    make_tree(raw / "train", ("open", "push"), **ONE_ARM)
    convert(raw, out)
    make_tree(raw / "val", ("close", "open", "wipe"), seed=10, **ONE_ARM)
    if not together:
        convert(raw / "val", out / "val.zarr")
    make_tree(raw / "train", ("beat", "close"), seed=20, **ONE_ARM)
    convert(raw, out, append=True, splits=None if together else "train")
    ids = [
        {store.task_name(row): int(store["task_id"][row]) for row in range(len(store))}
        for store in map(open_store, (out / "train.zarr", out / "val.zarr"))
    ]
    assert (ids[0]["open"], ids[0]["push"]) == (0, 1)
    assert ids[0] | ids[1] == ids[1] | ids[0]
    assert sorted((ids[0] | ids[1]).values()) == [0, 1, 2, 3, 4]


def test_an_append_never_brings_back_what_an_edit_removed(source, tmp_path):
    convert(source, tmp_path / "all.zarr")
    train, val = (side.path for side in split(tmp_path / "all.zarr", tmp_path))
    few = subset(train, tmp_path / "few.zarr", first=1).path
    before = {path: origins(path) for path in (train, val, few)}
    for path in before:
        report = convert(source, path, append=True).stores[0]
        assert (report.status, "stays out" in str(report)) == ("up to date", True)

    held_out = source / before[val][0]
    shutil.copytree(held_out, held_out.with_name("episode8"))  # The same under another name.
    make_episode(episode_folder(source, 9), 9)
    for path in (train, val, few):
        convert(source, path, append=True)
    new = f"{TASKS[0]}/all_variations/episodes/episode9"
    assert origins(train) == sorted([*before[train], new])
    assert origins(few) == sorted([*before[few], new])
    assert origins(val) == [*before[val][:1], new.replace("9", "8"), *before[val][1:]]

    merge([train, val], tmp_path / "again.zarr")
    assert open_store(tmp_path / "again.zarr").metadata.removed == []


def test_a_subset_that_does_not_say_what_it_left_out_takes_only_live_episodes(clean, out):
    subset(clean.store, out, first=1)
    document = json.loads((out / ".zattrs").read_text())
    del document["peract2_zarr"]["removed"]
    (out / ".zattrs").write_text(json.dumps(document))
    with pytest.raises(UsageError, match="could bring them back"):
        convert(clean.source, out, append=True)
    StoreWriter(out, append=True).close()


def test_a_users_files_arrays_and_modes_are_kept(clean, half):
    group = open_for_writing(half)
    add_array(group, "mean", np.float32([1, 2, 3]))
    add_array(group.create_group("extras"), "table", np.eye(2))
    group["action"].attrs["unit"] = "m"
    zarr.consolidate_metadata(str(half))
    for name in ("notes.txt", "action/norm.json"):
        (half / name).write_text(name)
    (half / "latest").symlink_to("notes.txt")
    modes = {half: 0o700, half / "rgb": 0o750, half / ".zattrs": 0o600}
    for path, mode in modes.items():
        path.chmod(mode)
    own = {
        n: d for n, d in files(half).items() if n[:4] in ("mean", "extr", "note") and n[4] != "i"
    }
    assert convert(clean.source, half, tasks=TASKS[0]).stores[0].status == "up to date"
    convert(clean.source, half, append=True)
    assert own.items() <= files(half).items()
    assert (half / "action/norm.json").exists() and (half / "latest").is_symlink()
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes
    consolidated = zarr.open_consolidated(str(half), mode="r")
    assert (consolidated["rgb"].shape[0], consolidated["action"].attrs["unit"]) == (18, "m")
    assert_same(open_store(half)[:], clean.store)


def test_a_users_array_of_rows_stops_an_append_even_if_it_comes_late(tmp_path, clean, half):
    add_array(open_for_writing(half), "reward", np.ones(9))
    with pytest.raises(UsageError, match="your own reward"):
        convert(clean.source, half, append=True)
    path, options = tmp_path / "live.zarr", {"joints": False, "images": "rgb"}
    with StoreWriter(path, **options) as writer:
        writer.add_arrays("wipe", **live_episode(0))
    writer = StoreWriter(path, append=True, **options)
    writer.add_arrays("wipe", **live_episode(1))
    add_array(open_for_writing(path), "reward", np.ones(3))
    with pytest.raises(UsageError, match="your own reward"):
        writer.close()
    shutil.rmtree(path / "reward")
    open_for_writing(path).attrs["owner"] = "lab"
    StoreWriter(path, append=True, resume=True, **options).close()
    assert (origins(path), open_store(path).files.attributes) == (
        ["take0", "take1"],
        {"owner": "lab"},
    )


@pytest.mark.parametrize("compact", [False, True])
def test_the_documented_hand_edit(clean, out, tmp_path, compact):
    convert(clean.source, out, tasks=TASKS[0], compact=compact)
    set_value(out, "variation", slice(3, 6), 0)
    (out / "variation/.crc32").unlink()
    assert open_store(out).read("variation").tolist() == [0] * 9
    assert validate(out, deep=True).ok
    subset(out, tmp_path / "copy.zarr")
    convert(clean.source, out, append=True, compact=compact)
    assert arrays(out)["variation"][::3].tolist() == [0, 0, 0, 0, 1, 0]
    report = validate(out, deep=True)
    assert report.ok and validate(tmp_path / "copy.zarr", deep=True).ok
    assert [note for note in report.notes if "no task waypoints" not in note] == []
    assert convert(clean.source, out, compact=compact).stores[0].status == "up to date"
