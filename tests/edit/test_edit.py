import json
import shutil
import zipfile

import numcodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peract2_zarr import (
    DataError,
    UsageError,
    merge,
    open_store,
    pack,
    rechunk,
    split,
    stats,
    subset,
    validate,
)
from peract2_zarr.store.format.codec import ChunkCodec
from tests.factories import CAMERAS, TASKS, change_demo, episode_folder, make_tree
from tests.interruptions import interrupted
from tests.stores import (
    TEN,
    ZARR_3,
    add_array,
    arrays,
    assert_same,
    convert,
    files,
    open_for_writing,
    write_foreign,
)

few = settings(max_examples=10)


def valid(path):
    report = validate(path, deep=True)
    assert report.ok, report
    return open_store(path)


def episodes_of(path):
    store = valid(path)
    return sorted(
        (
            episode.task,
            episode.variation,
            *(store.read(name, episode.rows).tobytes() for name in TEN[:8]),
        )
        for episode in store.episodes
    )


@few
@given(fraction=st.floats(0.01, 0.99), seed=st.integers(0, 99), foreign=st.booleans())
def test_split_then_merge_gives_the_same_episodes(clean, tmp_path_factory, fraction, seed, foreign):
    folder = tmp_path_factory.mktemp("split")
    whole = write_foreign(folder / "f.zarr", clean.store) if foreign else clean.store
    train, val = (report.path for report in split(whole, folder, val_fraction=fraction, seed=seed))
    assert [e.task for e in valid(val).episodes] == sorted(TASKS * (1 if fraction < 0.5 else 2))
    assert not set(episodes_of(train)) & set(episodes_of(val))
    assert merge([val, train], folder / "m.zarr").notes == ()
    assert episodes_of(folder / "m.zarr") == episodes_of(clean.store)
    split(whole, folder / "again", val_fraction=fraction, seed=seed)
    assert files(folder / "again/val.zarr") == files(val)


@pytest.fixture(scope="module")
def three_tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    convert(make_tree(folder / "raw", [TASKS[1], "custom_a", "custom_b"], 2), folder / "all.zarr")
    return folder


@few
@given(
    tasks=st.lists(st.sampled_from([TASKS[1], "custom_a", "custom_b"]), min_size=1, unique=True),
    cameras=st.lists(st.sampled_from(CAMERAS), min_size=1, unique=True),
)
def test_a_subset_equals_converting_only_that(three_tasks, tmp_path_factory, tasks, cameras):
    folder = tmp_path_factory.mktemp("subset")
    subset(three_tasks / "all.zarr", folder / "a.zarr", tasks=tasks, cameras=cameras)
    convert(three_tasks / "raw", folder / "b.zarr", tasks=tasks, cameras=cameras)
    assert_same(folder / "a.zarr", folder / "b.zarr")
    ours, direct = valid(folder / "a.zarr").metadata, open_store(folder / "b.zarr").metadata
    assert (ours.tasks, ours.cameras, ours.instructions) == (
        direct.tasks,
        direct.cameras,
        direct.instructions,
    )
    assert [e.origin for e in ours.episodes] == [e.origin for e in direct.episodes]


@settings(max_examples=15)
@given(
    layout=st.fixed_dictionaries(
        {
            "rows_per_chunk": st.none() | st.integers(1, 20),
            "compact": st.booleans(),
            "shuffle": st.booleans(),
            "codec": st.sampled_from([None, "lz4", "zstd"]),
            "zarr_format": st.sampled_from([None, 3]),
        }
    ),
    foreign=st.booleans(),
)
def test_rechunk_and_pack_change_no_value(clean, tmp_path_factory, layout, foreign):
    folder = tmp_path_factory.mktemp("rechunk")
    whole = write_foreign(folder / "f.zarr", clean.store) if foreign else clean.store
    rechunk(whole, folder / "r.zarr", **layout)
    pack(folder / "r.zarr", folder / "r.zip")
    rechunk(folder / "r.zip", folder / "back.zarr", zarr_format=2)
    for name in ("r.zarr", "r.zip", "back.zarr"):
        assert episodes_of(folder / name) == episodes_of(clean.store)
        if ZARR_3 or name == "back.zarr" or not layout["zarr_format"]:
            assert_same(folder / name, open_store(folder / "r.zarr")[:])
    assert (
        np.array_equal(arrays(folder / "back.zarr")["action"], arrays(whole)["action"])
        != layout["shuffle"]
    )


def test_choosing_episodes(clean, out):
    def origins(**choice):
        subset(clean.store, out, overwrite=True, **choice)
        return [e.origin[9] + e.origin[-1] for e in valid(out).episodes]

    assert origins(first=2) == ["l0", "l1", "p0", "p1"]
    assert origins(variations=[0], episodes=[2, 3]) == ["l2", "p0"]
    assert origins(random=1, seed=3) == origins(random=1, seed=3)
    assert len({tuple(origins(random=1, seed=seed)) for seed in range(5)}) > 1
    with pytest.raises(UsageError, match="Those that exist: 0-1"):
        origins(variations=[4])


@pytest.mark.parametrize("options", [{}, {"action": "rows", "horizon": 3, "history": 2}])
def test_dropping_idle_rows_equals_converting_without_them(tmp_path, out, options):
    def freeze(demo):
        steps = demo._observations
        for at in (2, 3, 11):
            steps[at].left, steps[at].right = steps[at - 1].left, steps[at - 1].right

    source = make_tree(tmp_path / "raw", episodes=1)
    for path in source.rglob("low_dim_obs.pkl"):
        change_demo(path.parent, freeze)
    convert(source, tmp_path / "dense.zarr", preset="dense", **options)
    convert(source, tmp_path / "moving.zarr", rule=lambda episode: range(3, 10), **options)
    assert stats(tmp_path / "dense.zarr")["idle_share"] == pytest.approx(3 / 11)
    assert "6 idle rows" in str(subset(tmp_path / "dense.zarr", out, drop_idle=True))
    assert_same(out, tmp_path / "moving.zarr")
    assert stats(valid(out))["idle_share"] == 0


def test_unchanged_chunks_are_copied_without_decoding(clean, out, monkeypatch):
    shapes = set()

    def spied(decode):
        return lambda self, *arguments: (shapes.add(self.shape), decode(self, *arguments))[1]

    for name in ("decode", "decode_plain"):
        monkeypatch.setattr(ChunkCodec, name, spied(getattr(ChunkCodec, name)))
    subset(clean.store, out, tasks=TASKS[1])
    assert shapes == {(1,)}
    assert (out / "rgb/0.0.0.0.0").read_bytes() == (clean.store / "rgb/9.0.0.0.0").read_bytes()


def test_merging_own_recordings_into_a_published_store(clean, three_tasks, tmp_path, out):
    published = write_foreign(tmp_path / "p.zarr", clean.store)
    shutil.copy(clean.store.parent / "instructions.json", tmp_path)
    convert(
        make_tree(tmp_path / "raw", ["custom_b"], 1, seed=900),
        tmp_path / "b/b.zarr",
        id_dtype="uint16",
    )
    merge([published, tmp_path / "b/b.zarr", three_tasks / "all.zarr"], out)
    store = valid(out)
    assert store.tasks[13:] == ("custom_b", "custom_a")
    assert [e.task for e in store.episodes[6:]] == [
        "custom_b",
        *[TASKS[1]] * 2,
        *["custom_a"] * 2,
        *["custom_b"] * 2,
    ]
    assert [e.id for e in store.episodes] == list(range(13))
    assert store["frame_id"][15:21].tolist() == [-3, -2, -1, 0, 4, 7]
    assert set(store.metadata.instructions) == {*TASKS, "custom_a", "custom_b"}


def test_a_repeated_episode_is_reported(clean, tmp_path, out):
    subset(clean.store, tmp_path / "one.zarr", episodes=[4])
    report = merge([clean.store, tmp_path / "one.zarr"], out)
    assert report.episodes == 7
    assert "of one.zarr repeats bimanual_pick_plate/all_variations/episodes/episode1" in str(report)
    assert (
        merge([tmp_path / "one.zarr", clean.store], out, drop_repeats=True, overwrite=True).episodes
        == 6
    )
    assert episodes_of(out) == episodes_of(clean.store)


def test_incompatible_stores_show_each_difference(clean, tmp_path, out):
    convert(clean.source, tmp_path / "o.zarr", history=2, cameras=CAMERAS[::-1], joints=False)
    with pytest.raises(DataError) as caught:
        merge([clean.store, tmp_path / "o.zarr"], out)
    assert all(
        part in str(caught.value) for part in ("(N, 2, 2, 8)", "action_joints", "cameras: ['front'")
    )
    assert not out.exists()


def test_a_shuffled_foreign_store_is_edited_by_rows(clean, tmp_path, out):
    shuffled = write_foreign(
        tmp_path / "f.zarr", clean.store, np.random.default_rng(0).permutation(18)
    )
    assert subset(shuffled, out, tasks=TASKS[0]).episodes is None
    assert merge([clean.store, shuffled], out, overwrite=True).rows == 36
    assert not valid(out).has_episodes
    with pytest.raises(DataError, match="shuffle"):
        split(shuffled, tmp_path / "sides")


EDITS = {
    "subset": lambda store, out: subset(store, out / "val.zarr", first=3),
    "merge": lambda store, out: merge([store, store], out / "val.zarr", drop_repeats=True),
    "split": lambda store, out: split(store, out)[1],
    "rechunk": lambda store, out: rechunk(store, out / "val.zarr", shuffle=True, rows_per_chunk=4),
    "pack": lambda store, out: pack(store, out / "val.zip"),
}


@pytest.mark.parametrize("name", EDITS)
def test_every_edit_is_safe_and_carries_the_users_own(name, store, tmp_path):
    group, values = open_for_writing(store), arrays(store)
    add_array(group, "reward", values["action"][:, 0, 0, 0] * 2).attrs["unit"] = "joy"
    add_array(group, "label", values["frame_id"].astype("U2"))
    group.attrs["owner"] = "lab"
    before, folder = files(store), tmp_path / "out"
    with pytest.raises(UsageError, match="inside"):
        EDITS[name](store, store / "inner")
    with interrupted(0, only=["rename", "replace"]):
        EDITS[name](store, folder)
    assert not [*folder.glob("*.zarr"), *folder.glob("*.zip")]

    path = EDITS[name](store, folder).path
    found, edited = arrays(path), valid(path)
    np.testing.assert_array_equal(found["reward"], found["action"][:, 0, 0, 0] * 2)
    np.testing.assert_array_equal(found["label"].astype(int), found["frame_id"])
    assert (edited.metadata.edits[-1]["command"], edited.episodes[0].origin[:8]) == (
        name,
        "bimanual",
    )
    if path.is_dir():
        assert (
            open_for_writing(path).attrs["owner"],
            open_for_writing(path)["reward"].attrs["unit"],
        ) == ("lab", "joy")
    else:
        with zipfile.ZipFile(path) as archive:
            assert {entry.compress_type for entry in archive.infolist()} == {zipfile.ZIP_STORED}
    with pytest.raises(UsageError, match="overwrite=True"):
        EDITS[name](store, folder)
    assert files(store) == before

    chunk = store / "rgb/7.0.0.0.0"
    chunk.write_bytes(chunk.read_bytes()[:-1] + b"?")
    with pytest.raises(DataError, match="rgb, row 7"):
        EDITS[name](store, tmp_path / "damaged")
    assert list(tmp_path.glob("damaged/*")) == []


def test_the_commands(clean, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in (
        f"subset {clean.store} -o a.zarr --tasks {TASKS[0]} --random 2 --drop-idle",
        "split a.zarr -o sides --val-fraction 0.5",
        "merge sides/train.zarr sides/val.zarr -o m.zarr",
        "rechunk m.zarr -o r.zarr --zarr-format 3 --compact --codec zstd",
        "pack r.zarr -o r.zip",
    ):
        result = cli(*command.split())
        assert (result.status, "100%" in result.err) == (0, True)
    assert episodes_of(tmp_path / "r.zip") == episodes_of(tmp_path / "a.zarr")
    assert "subset, then split" in cli("info", "r.zip").out


@pytest.mark.parametrize("way", ["converted", "for the task", "merged", "foreign"])
def test_dropping_idle_rows_keeps_a_grasp_by_the_stores_own_threshold(tmp_path, out, way):
    def grasp_in_place(demo):
        steps = demo._observations
        for at, step in enumerate(steps):
            for side in ("left", "right"):
                arm = getattr(step, side)
                arm.gripper_open = 0.04 if at < 7 else 0.001
                arm.ignore_collisions = np.array(float(at in (2, 6, 11)))
                if at in (2, 3, 7, 11):
                    arm.gripper_pose = getattr(steps[at - 1], side).gripper_pose

    source = make_tree(tmp_path / "raw", TASKS[:1], 1)
    change_demo(episode_folder(source), grasp_in_place)
    rules = {"gripper_threshold": 0.02}
    options = (
        {"task_keyframes": {TASKS[0]: rules}} if way == "for the task" else {"keyframes": rules}
    )
    dense = tmp_path / "dense.zarr"
    as_recorded = {"ignore_collisions": True, "gripper_range": (0, 1)}
    convert(source, dense, preset="dense", **as_recorded, **options)
    convert(source, tmp_path / "moving.zarr", rule=lambda _: range(3, 10), **as_recorded)
    if way == "merged":
        convert(
            make_tree(tmp_path / "b", TASKS[1:], 1),
            tmp_path / "b.zarr",
            ignore_collisions=True,
            preset="dense",
        )
        dense = merge([dense, tmp_path / "b.zarr"], tmp_path / "m.zarr").path
    if way == "foreign":
        with pytest.raises(UsageError, match="like a width in metres"):
            subset(write_foreign(tmp_path / "f.zarr", dense), out, drop_idle=True)
        return
    subset(dense, tmp_path / "once.zarr", tasks=TASKS[0], drop_idle=True)
    subset(tmp_path / "once.zarr", out, drop_idle=True)
    assert_same(out, tmp_path / "moving.zarr")
    assert stats(out)["idle_share"] == 0


def test_fill_values_and_dimension_names_survive(store, tmp_path):
    group = open_for_writing(store)
    score = add_array(group, "score", np.float32([np.nan, 1] * 9), fill_value=np.nan)
    score.attrs["_ARRAY_DIMENSIONS"] = ["row"]
    add_array(group, "stage", np.int16([-1, 2, 0] * 6), fill_value=-1)
    add_array(group, "word", np.array(["none", "a"] * 9), fill_value="none")
    rechunk(store, tmp_path / "three.zarr", zarr_format=3)
    document = json.loads((tmp_path / "three.zarr/score/zarr.json").read_text())
    assert (document["fill_value"], document["dimension_names"]) == ("NaN", ["row"])
    del document["attributes"]["_ARRAY_DIMENSIONS"]
    (tmp_path / "three.zarr/score/zarr.json").write_text(json.dumps(document))
    subset(tmp_path / "three.zarr", tmp_path / "part.zarr", first=3)
    rechunk(tmp_path / "part.zarr", tmp_path / "two.zarr", zarr_format=2)
    back = open_for_writing(tmp_path / "two.zarr")
    assert np.isnan(back["score"].fill_value)
    assert (back["stage"].fill_value, back["score"].attrs["_ARRAY_DIMENSIONS"]) == (-1, ["row"])
    assert_same(tmp_path / "two.zarr", store, ["score", "stage"])
    assert back["word"][:].tolist() == ["none", "a"] * 9


def test_objects_that_format_3_cannot_hold_are_refused(store, tmp_path):
    codec, values = numcodecs.JSON(), np.array([{"n": n} for n in range(18)])
    (store / "info").mkdir()
    (store / "info/0").write_bytes(codec.encode(values))
    document = {"shape": [18], "chunks": [18], "dtype": "|O", "order": "C", "zarr_format": 2}
    document |= {"filters": [codec.get_config()], "compressor": None, "fill_value": None}
    (store / "info/.zarray").write_text(json.dumps(document))
    with pytest.raises(UsageError, match="info holds objects other than text"):
        rechunk(store, tmp_path / "three.zarr", zarr_format=3)
    rechunk(store, tmp_path / "two.zarr", rows_per_chunk=5, codec="zstd")
    assert open_store(tmp_path / "two.zarr").read("info").tolist() == values.tolist()
