import json
import os
import subprocess
import sys

import numpy as np
import pytest
import zarr

import peract2_zarr
from peract2_zarr import TASKS, UsageError, open_store
from peract2_zarr.workers.pool import usable_cores
from tests import factories
from tests.conftest import ROOT
from tests.factories import CAMERAS, FAR, NEAR, episode_folder, make_demo, make_episode, make_tree
from tests.stores import LZ4, TEN, add_array, arrays, assert_same, convert, files, open_for_writing


def test_every_value_of_an_episode(clean):
    stored, steps, keys = arrays(clean.store), make_demo(101)._observations, [0, 4, 7, 11]
    found = {name: values[stored["episode_id"] == 4] for name, values in stored.items()}

    def state(field):
        return np.float32(
            [
                [[*getattr(a, field), a.gripper_open] for a in (steps[k].left, steps[k].right)]
                for k in keys
            ]
        )

    def each_camera(value):
        return np.array([[value(camera, k) for camera in CAMERAS] for k in keys[:-1]])

    unit = each_camera(lambda c, k: factories.unit_depth(factories.pixels(101, c, "depth", k)))
    expected = {
        "rgb": each_camera(lambda c, k: factories.pixels(101, c, "rgb", k).transpose(2, 0, 1)),
        "depth": np.float16(NEAR + unit * (FAR - NEAR)),
        "extrinsics": np.float16(each_camera(lambda c, k: steps[k].misc[f"{c}_camera_extrinsics"])),
        "intrinsics": np.float16(each_camera(lambda c, k: steps[k].misc[f"{c}_camera_intrinsics"])),
        "proprioception": state("gripper_pose")[[[0, 0, 0], [0, 0, 1], [0, 1, 2]],],
        "action": state("gripper_pose")[1:, None],
        "proprioception_joints": state("joint_positions")[:-1, None],
        "action_joints": state("joint_positions")[1:, None],
        "task_id": np.uint8([3] * 3),
        "variation": np.uint8([1] * 3),
        "episode_id": np.int32([4] * 3),
        "frame_id": np.int32(keys[:-1]),
    }
    assert_same(found, expected)


def test_the_metadata_is_what_zarr_writes_for_the_documented_recipe(clean, tmp_path):
    reference = open_for_writing(tmp_path / "r.zarr")
    for name, values in arrays(clean.store).items():
        fill = np.nan if values.dtype.kind == "f" else None
        add_array(reference, name, values, codec=LZ4, fill_value=fill)
        ours, theirs = (
            json.loads((p / name / ".zarray").read_text())
            for p in (clean.store, tmp_path / "r.zarr")
        )
        theirs.pop("dimension_separator", None)
        assert ours == theirs
    group = zarr.open_group(str(clean.store), mode="r")
    assert {group[name].shape[0] for name in group} == {18}


def test_provenance_and_instructions(clean):
    metadata = open_store(clean.store).metadata
    assert (metadata.format_version, metadata.tasks, metadata.cameras) == (
        1,
        list(TASKS),
        list(CAMERAS),
    )
    assert metadata.episodes[4].origin == "bimanual_pick_plate/all_variations/episodes/episode1"
    assert str(clean.source) not in (clean.store / ".zattrs").read_text()
    beside = json.loads((clean.store.parent / "instructions.json").read_text())
    assert beside == metadata.instructions
    assert beside["bimanual_lift_ball"]["1"] == ["do it 1", "please do it 1"]


def test_instructions_of_a_neighbouring_store_are_kept(clean, out):
    out.parent.mkdir()
    (out.parent / "instructions.json").write_text('{"other": {"0": ["keep me"]}}')
    convert(clean.source, out)
    assert set(json.loads((out.parent / "instructions.json").read_text())) == {
        "other",
        *factories.TASKS,
    }


@pytest.mark.parametrize("compact", [False, True])
def test_the_bytes_do_not_depend_on_the_workers(sample, tmp_path, compact):
    for workers in (1, 3):
        convert(sample.source, tmp_path / f"{workers}.zarr", workers=workers, compact=compact)
    assert files(tmp_path / "1.zarr") == files(tmp_path / "3.zarr")
    assert_same(tmp_path / "3.zarr", sample.store)


def test_affinity_limits_the_cores(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda count: count)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 4, 9}, raising=False)
    assert usable_cores() == 3


@pytest.mark.parametrize(("preset", "order"), [("default", [1, 2, 10]), ("3dfa", [1, 10, 2])])
def test_row_order(tmp_path, out, preset, order):
    for task in ("a_custom_task", TASKS[1], TASKS[0]):
        for number in (1, 2, 10):
            make_episode(episode_folder(tmp_path / "raw", number, task), kinds=())
    convert(tmp_path / "raw", out, preset=preset)
    origins = [episode.origin.split("/") for episode in open_store(out).episodes]
    assert [(o[0], o[-1]) for o in origins] == [
        (task, f"episode{number}") for task in (*TASKS[:2], "a_custom_task") for number in order
    ]
    assert np.unique(arrays(out)["task_id"]).tolist() == [0, 1, 13]


@pytest.mark.parametrize(
    ("below", "episodes"),
    [
        ("", 3),
        ("all_variations", 3),
        ("all_variations/episodes/episode1", 1),
        ("all_variations/episodes/episode1/low_dim_obs.pkl", 1),
    ],
)
def test_any_level_is_a_source(clean, out, below, episodes):
    assert convert(clean.source / "bimanual_pick_plate" / below, out).episodes == episodes
    assert set(arrays(out)["task_id"]) == {3}


def test_splits_are_never_mixed_unasked(tmp_path, out):
    make_tree(tmp_path / "raw/train", [*factories.TASKS, "zz"], 2, kinds=())
    make_tree(tmp_path / "raw/val", ["aa", "zz"], 1, kinds=(), seed=50)
    with pytest.raises(UsageError, match="train, val"):
        convert(tmp_path / "raw", out)
    convert(tmp_path / "raw", tmp_path / "both")
    assert sorted(os.listdir(tmp_path / "both")) == ["instructions.json", "train.zarr", "val.zarr"]
    train, val = (open_store(tmp_path / f"both/{name}.zarr") for name in ("train", "val"))
    assert (len(train.episodes), len(val.episodes), train.tasks) == (6, 2, val.tasks)
    assert convert(tmp_path / "raw", out, splits="val").episodes == 2
    with pytest.raises(UsageError, match="holds the split val"):
        convert(tmp_path / "raw", out, splits="train", append=True)
    assert convert(tmp_path / "raw", out, mix_splits=True, overwrite=True).episodes == 8
    with pytest.raises(UsageError, match="train, val"):
        convert([tmp_path / "raw/train", tmp_path / "raw/val"], tmp_path / "x.zarr")


def test_splits_with_unusual_names_are_noticed(tmp_path):
    for seed, name in enumerate(("seen", "unseen")):
        make_tree(tmp_path / "raw" / name, episodes=1, kinds=(), seed=seed)
    report = convert(tmp_path / "raw", tmp_path / "out")
    assert [store.path.name for store in report.stores] == ["seen.zarr", "unseen.zarr"]


def test_the_drop_in_script(tmp_path):
    for split in ("train", "val", "test"):
        make_tree(tmp_path / "raw" / split, episodes=1)
    script = [sys.executable, ROOT / "scripts/peract2_to_zarr.py"]
    subprocess.run([*script, "--root", tmp_path / "raw", "--tgt", tmp_path / "out"], check=True)
    assert sorted(os.listdir(tmp_path / "out")) == ["instructions.json", "train.zarr", "val.zarr"]
    assert open_store(tmp_path / "out/val.zarr").metadata.settings["preset"] == "3dfa"


def test_the_order_of_trust_in_the_variation(tmp_path):
    def variation(folder, **options):
        convert(folder, tmp_path / "out.zarr", overwrite=True, **options)
        return arrays(tmp_path / "out.zarr")["variation"][0]

    folder = make_episode(
        tmp_path / "task/variation2/episodes/episode0", variation=3, kinds=(), extras=False
    )
    factories.change_demo(folder, lambda demo: setattr(demo, "variation_number", 4))
    (folder / "variation_number.pkl").write_bytes(factories.dumps(np.int64(1)))
    assert variation(folder) == 1
    (folder / "variation_number.pkl").unlink()
    (folder.parents[1] / "variation_descriptions.pkl").write_bytes(factories.dumps(["from above"]))
    assert variation(folder) == 2
    assert open_store(tmp_path / "out.zarr").instructions(0) == ("from above",)
    task = folder.parents[1].rename(tmp_path / "task/all_variations")
    folder = task / "episodes/episode0"
    assert variation(folder) == 3

    def forget(demo):
        for step in demo._observations:
            del step.misc["variation_index"]

    factories.change_demo(folder, forget)
    assert variation(folder) == 4
    factories.change_demo(folder, lambda demo: demo._observations)
    with pytest.raises(peract2_zarr.DataError, match="default_variation=0"):
        variation(folder)
    assert variation(folder, default_variation=5) == 5


def test_a_source_without_images(tmp_path, clean, out):
    source = make_tree(tmp_path / "raw", kinds=(), size=(256, 256))
    assert "rgb, depth (the source has no camera frames)" in str(convert(source, out))
    assert set(arrays(out)) == {*TEN[2:], "episode_id", "frame_id"}
    with pytest.raises(UsageError, match="no camera frames"):
        open_store(out)["rgb"]
    convert(source, out, blank_images=True, overwrite=True)
    blank = arrays(out)
    assert (blank["rgb"].shape, blank["depth"].shape) == ((18, 3, 3, 256, 256), (18, 3, 256, 256))
    assert not blank["rgb"].any()
    assert peract2_zarr.info(out)["blank"] == ["rgb", "depth"]
    convert(clean.source, out, blank_images=True, overwrite=True)
    assert_same(out, clean.store)


@pytest.mark.parametrize("metres", [False, True])
def test_embedded_frames_give_the_same_store(tmp_path, clean, out, metres):
    folder = make_episode(episode_folder(tmp_path / "raw"), kinds=())

    def embed(demo):
        for at, step in enumerate(demo._observations):
            for camera in CAMERAS:
                unit = factories.unit_depth(factories.pixels(0, camera, "depth", at))
                step.perception_data[f"{camera}_rgb"] = factories.pixels(0, camera, "rgb", at)
                step.perception_data[f"{camera}_depth"] = (
                    NEAR + unit * (FAR - NEAR) if metres else unit
                )

    factories.change_demo(folder, embed)
    convert(folder, out, embedded_depth=None if metres else "unit")
    assert_same(out, {name: values[:3] for name, values in arrays(clean.store).items()})


def test_only_the_keyframes_are_decoded_and_the_source_is_untouched(source, clean, out):
    for path in source.rglob("*_0005.png"):
        path.write_bytes(b"never read")
    before = files(source)
    convert(source, out)
    assert files(source) == before
    assert files(out) == files(clean.store)


def test_summary_bar_and_info(clean, out, cli):
    result = cli("convert", clean.source, "-o", out)
    assert (result.status, "6/6" in result.err) == (0, True)
    assert ["bimanual_pick_plate", "3", "9"] in [line.split() for line in result.out.splitlines()]
    assert "6 episodes, 18 rows" in result.out
    assert "(18, 3, 3, 8, 8)" in cli("info", out).out
    found = json.loads(cli("info", out, "--json").out)
    assert found["tasks"]["bimanual_pick_plate"] == {"id": 3, "episodes": 3, "rows": 9}
