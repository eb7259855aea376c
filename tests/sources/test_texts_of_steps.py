"""Each row is told what its own step was told, and a variation means one text."""

import json
import shutil

import h5py
import numpy as np
import pytest

from peract2_zarr import DataError, UsageError, info, merge, open_store, rechunk, subset, validate
from peract2_zarr.export import export_lerobot, export_replay, open_replay
from peract2_zarr.training import make_loader
from tests import rigs
from tests.stores import convert

TEXTS = ["reach", "valid", "carry", "let go"]
THIRDS = np.repeat([0, 2, 3], [7, 15, 8])


@pytest.fixture
def robot(tmp_path):
    return rigs.usual_robot(tmp_path, "lerobot")


@pytest.fixture
def root(tmp_path):
    """Its list of episodes still has the texts that the table of tasks no longer does."""
    return rigs.tell(rigs.write_lerobot(tmp_path / "fold", episodes=2), TEXTS, [THIRDS, 2])


def texts(store):
    store = open_store(store)
    return [store.instructions(row) for row in range(len(store))]


def assert_told_by_step(path):
    store = open_store(path).whole()
    places = zip(store.read("episode_id"), store.read("frame_id"), strict=True)
    right = [(TEXTS[THIRDS[step]] if episode % 2 == 0 else "carry",) for episode, step in places]
    assert texts(store) == right


@pytest.mark.parametrize("preset", ["default", "dense", "bounded"])
def test_a_row_has_its_own_steps_text_and_a_change_is_a_keyframe(root, robot, out, preset):
    convert(root, out, robot=robot, preset=preset)
    assert_told_by_step(out)
    store = open_store(out)
    assert {7, 22} <= set(store.episode(0)["frame_id"])
    assert [episode.variation for episode in store.episodes] == [0, 2]
    pooled = json.loads(out.with_name("instructions.json").read_text())
    assert pooled == {"fold": {"0": ["reach"], "2": ["carry"]}}
    (batch,) = make_loader(out, 100, shuffle=False)
    assert [(text,) for text in batch["instruction"]] == texts(out)
    assert validate(out).ok and info(out)["format_version"] == 2


def test_edits_and_exports_keep_each_rows_text(root, robot, out, tmp_path):
    convert(root, out, robot=robot, preset="dense")
    few = open_store(out, arrays=["proprioception", "action", "task_id", "variation"])
    for report in (
        rechunk(out, tmp_path / "shuffled.zarr", shuffle=True),
        subset(out, tmp_path / "moving.zarr", drop_idle=True),
        subset(few, tmp_path / "few.zarr"),
        merge([out, out], tmp_path / "twice.zarr"),
    ):
        assert_told_by_step(report.path)
    convert(export_lerobot(out, tmp_path / "e"), tmp_path / "back.zarr", preset="dense")
    assert texts(tmp_path / "back.zarr") == texts(out)
    replay = next(iter(open_replay(export_replay(out, tmp_path / "replay")).values()))
    events = [(at, event) for at, record in enumerate(replay) for event in record["events"]]
    told = [(at, event["text"]) for at, event in events if event["type"] == "instruction"]
    assert told == [(7, "carry"), (22, "let go")]


def test_given_texts_replace_those_of_all_steps(root, robot, out, tmp_path):
    given = {"fold": ["fold"]}
    convert(root, out, robot=robot)
    edited = subset(open_store(out, instructions=given), tmp_path / "edited.zarr").path
    convert(root, tmp_path / "given.zarr", robot=robot, instructions=given)
    assert set(texts(edited)) == set(texts(tmp_path / "given.zarr")) == {("fold",)}
    assert info(edited)["format_version"] == 1


def test_an_index_without_a_text_is_refused(root, robot, out):
    rigs.tell(root, TEXTS[:3], [THIRDS])
    with pytest.raises(DataError, match=r"step 22 has the task_index 3.*`instructions=`"):
        convert(root, out, robot=robot)
    assert convert(root, out, robot=robot, instructions={"fold": "fold"}).episodes == 2


def test_a_corrected_text_is_not_up_to_date(root, robot, out):
    convert(root, out, robot=robot)
    rigs.tell(root, [*TEXTS[:3], "drop"], [])
    with pytest.raises(UsageError, match="episode_000000: its instructions differ"):
        convert(root, out, robot=robot, append=True)


def test_corrected_texts_of_our_export_count(sample, tmp_path, out):
    exported = export_lerobot(sample.store, tmp_path / "e", version="2.1", cameras="none")
    tasks = exported / "meta/tasks.jsonl"
    old = open_store(sample.store).instructions(0)[0]
    tasks.write_text(tasks.read_text().replace(old, "something else"))
    convert(exported, out)
    right = [("something else",) if own[0] == old else own for own in texts(sample.store)]
    assert texts(out) == right and len(set(right)) > 1


@pytest.mark.parametrize("order", [None, ["train", "val"], ["val", "train"]])
def test_a_variation_is_one_text_in_every_split(tmp_path, robot, order):
    source = tmp_path / "buttons"
    rigs.tell(rigs.write_lerobot(source / "train", episodes=2), ["red", "blue"], [0, 1])
    rigs.tell(rigs.write_lerobot(source / "val", episodes=4), ["blue", "green"], [0, 0, 0, 1])
    (tmp_path / "repeats.txt").write_text("val/buttons/episode_000000\nval/buttons/episode_000001")
    options = {"robot": robot, "images": "none", "exclude_file": tmp_path / "repeats.txt"}
    if order is None:
        convert(source, tmp_path / "out", **options)
    for split in order or ():
        convert(source / split, tmp_path / f"out/{split}.zarr", **options)
    pooled = json.loads((tmp_path / "out/instructions.json").read_text())["buttons"]
    assert sorted(pooled.values()) == [["blue"], ["green"], ["red"]]
    assert {s.status for s in convert(source, tmp_path / "out", **options).stores} == {"up to date"}


@pytest.mark.parametrize("compact", [False, True])
def test_ids_grow_with_the_texts_also_in_an_append(tmp_path, robot, out, compact):
    many = [f"wording {number}" for number in range(300)]
    root = rigs.tell(rigs.write_lerobot(tmp_path / "fold", episodes=1), many, [3])
    convert(root, out, robot=robot, compact=compact)
    assert open_store(out).spec("variation").dtype == np.uint8
    shutil.rmtree(root)
    rigs.tell(rigs.write_lerobot(root, episodes=2), many, [3, 299])
    convert(root, out, robot=robot, append=True)
    store = open_store(out)
    assert [(e.variation, store.instructions(e.rows[0])) for e in store.episodes] == [
        (3, ("wording 3",)),
        (299, ("wording 299",)),
    ]
    assert validate(out, deep=True).ok
    assert convert(root, out, robot=robot).stores[0].status == "up to date"


def test_an_hdf5_array_with_a_text_for_each_step(tmp_path, out):
    folder = rigs.write_hdf5(tmp_path / "fold", 2)
    for number, indices in enumerate([THIRDS, [2] * 31]):
        with h5py.File(folder / f"episode_{number}.hdf5", "a") as file:
            file["told"] = [TEXTS[at] for at in indices]
    robot = rigs.usual_robot(tmp_path, "hdf5", 'instructions = { key = "told" }\n')
    convert(folder, out, robot=robot)
    assert_told_by_step(out)


def test_groots_label_is_no_instruction(shared, out):
    source = shared / "data/public/gr1_valid/gr1_valid"
    convert(source, out, preset="dense")
    assert set(texts(out)) == {
        (f"pick the {food} from the counter and place it in the plate",)
        for food in ("pear", "sweet potato")
    }
