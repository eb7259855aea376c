"""One contract for every kind of store that the reader opens."""

import json
import pickle
import shutil

import numcodecs
import numpy as np
import pytest

import peract2_zarr
from peract2_zarr import DataError, EpisodesUnknownError, UsageError, open_store, validate
from tests.factories import TASKS, change_demo, make_tree
from tests.stores import (
    TEN,
    arrays,
    assert_same,
    convert,
    open_for_writing,
    set_value,
    write_foreign,
)


def zipped(path, like, **options):
    folder = write_foreign(path, like, **options)
    return path.parent / shutil.make_archive(str(path), "zip", folder.parent, folder.name)


def foreign(**options):
    return lambda path, like: write_foreign(path, like, **options)


def edited(name, **options):
    return lambda path, like: (
        getattr(peract2_zarr, name)(
            like, path.with_suffix(".zip" if name == "pack" else ".zarr"), progress=False, **options
        ).path
    )


def split_rows(shape):
    return (4, *[max(side // 2, 1) for side in shape[1:]])


def rows_of(count):
    return lambda shape: (count, *shape[1:])


zarr3 = pytest.mark.zarr3
KINDS = [
    pytest.param(lambda path, like: like, id="ours"),
    pytest.param(edited("pack"), id="packed"),
    pytest.param(edited("rechunk", compact=True, codec="zstd"), id="compact"),
    pytest.param(
        edited("rechunk", zarr_format=3, rows_per_chunk=2, rows_per_shard=8), id="our shards"
    ),
    pytest.param(foreign(), id="recipe"),
    pytest.param(foreign(chunks=rows_of(5), codec=numcodecs.Zlib()), id="rechunked"),
    pytest.param(foreign(codec=None), id="uncompressed"),
    pytest.param(foreign(chunks=split_rows), id="rows cut across"),
    pytest.param(zipped, id="zip with a wrapping folder"),
    pytest.param(lambda path, like: zipped(path, like, chunks=split_rows), id="zip cut across"),
    pytest.param(foreign(zarr_format=3, codec="auto"), id="format 3", marks=zarr3),
    pytest.param(
        foreign(zarr_format=3, codec="auto", chunks=split_rows),
        id="format 3 cut across",
        marks=zarr3,
    ),
]


@pytest.mark.parametrize("make", KINDS)
def test_it_reads_what_plain_zarr_reads(make, clean, tmp_path):
    path, expected = make(tmp_path / "s.zarr", clean.store), arrays(clean.store)
    store = pickle.loads(pickle.dumps(open_store(path)))
    rows = [17, 3, 3, -2, 0]
    assert_same(store[:], expected, TEN)
    assert_same(store[rows], {name: values[rows] for name, values in expected.items()}, TEN)
    assert_same(store[-1], {name: values[-1] for name, values in expected.items()}, TEN)
    assert_same(store.episode(4), {name: values[12:15] for name, values in expected.items()}, TEN)
    assert [(e.id, e.task, e.variation) for e in store.episodes][3:5] == [
        (3, TASKS[1], 0),
        (4, TASKS[1], 1),
    ]
    chosen = store.select(
        tasks=TASKS[1], variations=0, cameras=["wrist_right", "front"], arrays=["rgb", "intrinsics"]
    )
    rows = [9, 10, 11, 15, 16, 17]
    assert_same(
        chosen[:], {name: expected[name][rows][:, [2, 0]] for name in ("rgb", "intrinsics")}
    )
    assert validate(path, deep=True).ok
    assert peract2_zarr.stats(path) == peract2_zarr.stats(clean.store)


@zarr3
def test_shards_that_zarr_wrote_and_a_frame_it_left_out(clean, tmp_path):
    group, values = open_for_writing(tmp_path / "s.zarr", 3), arrays(clean.store)
    values["rgb"][5] = 0
    for name in TEN:
        row = values[name].shape[1:]
        group.create_array(name, data=values[name], chunks=(1, *row), shards=(4, *row))
    with pytest.raises(DataError, match=r"rgb, row 4-7.*missing.*fill_missing"):
        open_store(tmp_path / "s.zarr")[5]
    assert_same(open_store(tmp_path / "s.zarr", fill_missing=True)[:], values, TEN)


@pytest.mark.parametrize("damage", ["delete", "empty", "truncate", "overwrite"])
@pytest.mark.parametrize("kind", ["ours", "recipe", "cut across"])
def test_a_bad_image_chunk_is_an_error_that_names_array_and_row(kind, damage, store, tmp_path):
    if kind != "ours":
        store = write_foreign(
            tmp_path / "f.zarr",
            store,
            chunks=(lambda s: (1, *split_rows(s)[1:])) if kind == "cut across" else rows_of(1),
        )
    path = store / "depth/7.0.0.0"
    data = path.read_bytes()
    path.unlink()
    if damage != "delete":
        path.write_bytes(
            {"empty": b"", "truncate": data[:-9], "overwrite": b"x" * len(data)}[damage]
        )
    opened = open_store(store)
    assert opened[6]["depth"].any()
    with pytest.raises(DataError, match="depth, row 7"):
        opened[5:9]


def test_left_out_ids_are_zeros_only_where_a_writer_leaves_zeros_out(store, tmp_path):
    other = write_foreign(tmp_path / "f.zarr", store)
    assert not (other / "variation/0").exists()
    assert open_store(other)["variation"][:4].tolist() == [0, 0, 0, 1]
    shutil.copy(store / "variation/0", other / "variation/0")
    with pytest.raises(DataError, match="variation, row 1"):
        open_store(other)[0]
    (store / "variation/0").unlink()
    with pytest.raises(DataError, match="variation, row 0"):
        open_store(store)[0]


@pytest.mark.parametrize("name", ["variation", "action", "extrinsics", "action_joints"])
def test_a_changed_chunk_is_an_error_until_its_checksums_are_deleted(store, name):
    set_value(store, name, 0, 9)
    with pytest.raises(DataError, match=rf"row 0.*checksum differs.*delete {name}/\.crc32"):
        open_store(store)[0]
    (store / name / ".crc32").unlink()
    assert (open_store(store)[0][name] == 9).all()


def test_after_a_shuffle_it_says_that_episodes_are_unknown(clean, tmp_path, cli):
    path = write_foreign(tmp_path / "s.zarr", clean.store, np.random.default_rng(0).permutation(18))
    store = open_store(path)
    assert (store.has_episodes, len(store.select(tasks=TASKS[0]))) == (False, 9)
    with pytest.raises(EpisodesUnknownError, match="shuffle"):
        store.episode(0)
    assert "episodes unknown" in cli("info", path).out
    assert json.loads(cli("stats", path, "--json").out)["episodes"] is None


def test_standing_still_starts_no_episode(tmp_path, out):
    def freeze(demo):
        for step in demo._observations[3:7]:
            step.left, step.right = demo._observations[2].left, demo._observations[2].right

    source = make_tree(tmp_path / "raw", episodes=1, kinds=())
    for path in source.rglob("low_dim_obs.pkl"):
        change_demo(path.parent, freeze)
    convert(source, out, preset="dense")
    assert [len(e.rows) for e in open_store(write_foreign(tmp_path / "f.zarr", out)).episodes] == [
        11,
        11,
    ]


def test_names_instructions_and_views(clean, tmp_path):
    view = open_store(clean.store, episodes=[4, 1]).select(tasks="bimanual_pick_plate")
    assert (view.row_numbers.tolist(), view.task_name(0)) == ([12, 13, 14], TASKS[1])
    assert view.instructions(0) == ("do it 1", "please do it 1")
    np.testing.assert_array_equal(view["rgb"][1:, 2, 0], arrays(clean.store)["rgb"][13:15, 2, 0])
    assert (len(list(view)), view["rgb"].shape, view[[]]["rgb"].shape[0]) == (3, (3, 3, 3, 8, 8), 0)
    with pytest.raises(IndexError, match="3 rows"):
        view[3]
    other = write_foreign(tmp_path / "f.zarr", clean.store)
    assert open_store(other).instructions(0) == ()
    shutil.copy(clean.store.parent / "instructions.json", tmp_path)
    assert open_store(other).instructions(12) == view.instructions(0)


@pytest.mark.parametrize(
    ("selection", "known"),
    [
        ({"tasks": "x"}, "bimanual_lift_ball, bimanual_pick_plate"),
        ({"variations": 7}, "0-1"),
        ({"episodes": [6]}, "0-5"),
        ({"cameras": "x"}, "front"),
        ({"arrays": "x"}, "rgb, depth"),
    ],
)
def test_a_filter_that_matches_nothing_lists_what_exists(clean, selection, known):
    with pytest.raises(UsageError, match=f"Those that exist: {known}"):
        open_store(clean.store, **selection)


def test_what_is_no_whole_store(store, tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        open_store(tmp_path / "nowhere")
    with pytest.raises(DataError, match=r"Stores in it: store\.zarr"):
        open_store(tmp_path)
    open_for_writing(store)["depth"].resize((17, 3, 8, 8))
    with pytest.raises(DataError, match="depth has 17 rows"):
        open_store(store)
    text = (store / ".zattrs").read_text()
    for changed, message in (
        (text.replace('"format_version": 1', '"format_version": 3'), "Upgrade"),
        (text[:50], "cannot be read"),
    ):
        (store / ".zattrs").write_text(changed)
        with pytest.raises(DataError, match=message):
            open_store(store)


def test_stats(clean, cli):
    found, values = json.loads(cli("stats", clean.store, "--json").out), arrays(clean.store)
    action = values["action"][:, 0].astype(float)
    np.testing.assert_allclose(found["arrays"]["action"]["std"], action.std(axis=0))
    np.testing.assert_allclose(
        found["arrays"]["action_joints"]["q99"],
        np.quantile(values["action_joints"][:, 0], 0.99, axis=0),
        1e-6,
    )
    assert (
        found["workspace"]["right"]["min"]
        == values["proprioception"][:, -1, 1, :3].min(axis=0).tolist()
    )
    assert found["depth"]["wrist_left"] == {
        "min": values["depth"][:, 1].min(),
        "max": values["depth"][:, 1].max(),
    }
    assert found["tasks"][TASKS[0]]["variations"]["0"] == {
        "rows": 6,
        "episodes": 2,
        "idle_share": 0,
    }
    assert "right qw" in cli("stats", clean.store).out
