"""A store records how it was made, and a later run goes by that."""

import pytest

from peract2_zarr import Settings, StoreWriter, UsageError, open_store, subset
from peract2_zarr.settings import settings as settings_module
from peract2_zarr.settings.marks import Use, marked
from peract2_zarr.store.format.upgrade import completed_settings
from tests.factories import TASKS, each_step, live_episode, make_tree
from tests.interruptions import interrupted
from tests.stores import convert, files, remedy

CHOSEN = {"preset": "3dfa", "history": 2, "size": 4, "cameras": "front", "images": "rgb", "fps": 30}


def test_every_setting_is_recorded_and_has_a_meaning_where_it_is_not(clean):
    expected = set(vars(Settings())) - set(marked(Settings, Use.UNRECORDED)) | {"rule"}
    assert set(Settings().recorded()) == expected == set(completed_settings({"preset": "default"}))
    assert set(completed_settings({"preset": "default"})["keyframes"]) == set(
        vars(Settings().keyframes)
    )
    rules = open_store(clean.store).metadata.settings["keyframes"]["rules"]
    assert rules == list(settings_module.PRESET_RULES["default"])


def test_a_rerun_and_an_append_need_no_settings(clean, out, tmp_path, cli):
    convert(clean.source, tmp_path / "whole.zarr", **CHOSEN)
    convert(clean.source, out, tasks=TASKS[0], **CHOSEN)
    assert "up to date" in cli("convert", clean.source, "-o", out, "--tasks", TASKS[0]).out
    assert cli("convert", clean.source, "-o", out, "--append").status == 0
    assert files(out) == files(tmp_path / "whole.zarr")
    convert(clean.source, out, overwrite=True)
    assert files(out) == files(clean.store)


@pytest.mark.parametrize(
    "flags", ["--history 3", "--history=3", "--preset default", "--keyframes.stride 1", "--joints"]
)
def test_a_flag_counts_even_if_it_repeats_the_default(clean, out, cli, flags):
    convert(clean.source, out, preset="dense", history=2, joints=False, keyframes={"stride": 4})
    result = cli("convert", clean.source, "-o", out, *flags.split())
    assert (result.status, "made in another way" in result.err) == (2, True)


def test_a_changed_default_does_not_reach_a_store(clean, out, monkeypatch):
    convert(clean.source, out, tasks=TASKS[0])
    monkeypatch.setitem(settings_module.PRESET_RULES, "default", ("stride",))
    convert(clean.source, out, append=True, preset="default")
    assert files(out) == files(clean.store)


def test_an_interrupted_run_keeps_its_settings(clean, out, tmp_path):
    convert(clean.source, tmp_path / "whole.zarr", **CHOSEN)
    with interrupted(90, only=["write"]):
        convert(clean.source, out, **CHOSEN)
    assert convert(clean.source, out).stores[0].resumed > 0
    assert files(out) == files(tmp_path / "whole.zarr")


def test_a_new_split_and_a_subset_follow_too(tmp_path):
    make_tree(tmp_path / "raw/train", episodes=1)
    convert(tmp_path / "raw", tmp_path / "out", history=2)
    make_tree(tmp_path / "raw/val", episodes=1, seed=5)
    convert(tmp_path / "raw", tmp_path / "out", append=True)
    assert open_store(tmp_path / "out/val.zarr").spec("proprioception").shape[0] == 2
    subset(tmp_path / "out/val.zarr", tmp_path / "front.zarr", cameras="front")
    more = make_tree(tmp_path / "more", ["wipe"], 1, seed=9)
    assert convert(more, tmp_path / "front.zarr", append=True).episodes == 3


def test_an_append_may_settle_what_the_store_left_open(source, out, cli):
    def crop(step):
        step.misc["front_camera_intrinsics"][0, 2] = 1

    convert(source, out, tasks=TASKS[0])
    each_step(source / TASKS[1], crop)
    result = cli("convert", source, "-o", out, "--append")
    assert (result.status, remedy(result.err)) == (1, ["--calibrated-size"])
    assert cli("convert", source, "-o", out, "--append", "--cropped").status == 0
    assert convert(source, out, pose_from="pose").stores[0].status == "up to date"
    with pytest.raises(UsageError, match="not read from PNGs as metres"):
        convert(source, out, embedded_depth="metres")


def tasks_of(path):
    store = open_store(path)
    return {episode.task: int(store["task_id"][episode.rows[0]]) for episode in store.episodes}


@pytest.mark.parametrize("names", [("train", "val"), ("mug_train", "mug_val")])
def test_splits_that_are_converted_apart_number_their_tasks_alike(tmp_path, names):
    train, val = (tmp_path / f"out/{name}.zarr" for name in names)
    one_arm = {"episodes": 1, "hands": 1, "kinds": ()}
    convert(make_tree(tmp_path / "a", ["jar", "wipe"], **one_arm), train)
    convert(make_tree(tmp_path / "b", ["drawer", "wipe"], seed=1, **one_arm), val)
    assert (tasks_of(train), tasks_of(val)) == ({"jar": 0, "wipe": 1}, {"drawer": 2, "wipe": 1})
    with pytest.raises(UsageError, match="would number the tasks differently"):
        convert(tmp_path / "b", val, overwrite=True, task_list=["wipe"])
    convert(tmp_path / "b", tmp_path / "out/other.zarr")
    assert tasks_of(tmp_path / "out/other.zarr") == {"drawer": 0, "wipe": 1}


def test_writers_that_are_open_together_number_their_tasks_alike(tmp_path):
    options = {"joints": False, "images": "rgb"}
    with (
        StoreWriter(tmp_path / "train.zarr", **options) as train,
        StoreWriter(tmp_path / "val.zarr", **options) as val,
    ):
        for writer, tasks in ((train, "ab"), (val, "ba")):
            for number, task in enumerate(tasks):
                writer.add_arrays(task, **live_episode(number))
    assert tasks_of(train.path) == tasks_of(val.path) == {"b": 0, "a": 1}
    assert [episode.task for episode in open_store(train.path).episodes] == ["a", "b"]
