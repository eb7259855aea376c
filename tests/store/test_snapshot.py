"""An opened store serves what was opened, or says that it cannot."""

import json
import pickle
import shutil
import threading
import time

import numpy as np
import pytest

import peract2_zarr
from peract2_zarr import DataError, UsageError, open_store, pack, rechunk, subset
from peract2_zarr.export import export_replay
from peract2_zarr.training import make_loader
from tests.factories import TASKS, make_tree
from tests.stores import TEN, arrays, assert_same, convert, files, write_foreign

REVERSED = np.arange(18)[::-1]


def halves(shape):
    return (1, *[max(side // 2, 1) for side in shape[1:]])


WRITERS = {
    "ours": lambda like, path, shuffle: rechunk(like, path, shuffle=shuffle, overwrite=True),
    "compact": lambda like, path, shuffle: rechunk(
        like, path, shuffle=shuffle, compact=True, overwrite=True
    ),
    "shards": lambda like, path, shuffle: rechunk(
        like, path, shuffle=shuffle, zarr_format=3, overwrite=True
    ),
    "foreign": lambda like, path, shuffle: write_foreign(
        path, like, REVERSED if shuffle else slice(None)
    ),
    "cut across": lambda like, path, shuffle: write_foreign(
        path, like, REVERSED if shuffle else slice(None), halves
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("fate", ["replaced", "removed"])
def test_a_replaced_store_gives_no_row_of_the_new_one(clean, out, kind, fate):
    WRITERS[kind](clean.store, out, False)
    store, unread = open_store(out), open_store(out, fill_missing=True)
    store.read("action")
    loader, sent = make_loader(store, 18, False), pickle.dumps(store)
    WRITERS[kind](clean.store, out, True) if fate == "replaced" else shutil.rmtree(out)
    for read in (
        lambda: store[:],
        lambda: unread.read("variation"),
        lambda: unread.read("rgb"),
        lambda: list(loader),
        lambda: pickle.loads(sent)[:],
        lambda: peract2_zarr.validate(store),
        lambda: subset(store, out.with_name("copy.zarr")),
    ):
        with pytest.raises(DataError, match=r"replaced or removed.*Open it again"):
            read()


@pytest.mark.parametrize("foreign", [False, True])
def test_a_replaced_zip_is_still_served_but_never_mixed(clean, tmp_path, foreign):
    for name, shuffle in (("a.zarr", False), ("b.zarr", True)):
        WRITERS["foreign" if foreign else "ours"](clean.store, tmp_path / name, shuffle)
    store = open_store(pack(tmp_path / "a.zarr", tmp_path / "s.zip").path)
    sent = pickle.dumps(store)
    pack(tmp_path / "b.zarr", tmp_path / "s.zip", overwrite=True)
    assert_same(store[:], clean.store, TEN)
    with pytest.raises(DataError, match="Open it again"):
        pickle.loads(sent)[:]


@pytest.mark.parametrize("compact", [False, True])
def test_an_append_leaves_readers_working(clean, out, compact):
    convert(clean.source, out, tasks=TASKS[0], compact=compact)
    before, unread = arrays(out), open_store(out)
    batches = iter(make_loader(out, 3, False, prefetch=0))
    first = next(batches)
    convert(clean.source, out, append=True, compact=compact)
    assert_same(unread[:], before)
    found = np.concatenate([batch["rgb"] for batch in (first, *batches)])
    np.testing.assert_array_equal(found, before["rgb"])
    assert len(open_store(out)) == 18


def test_a_reader_waits_out_the_moment_between_two_renames(store):
    opened, partial = open_store(store), store.with_name("store.zarr.partial")
    expected = opened.read("rgb")
    partial.mkdir()
    (partial / "publishing").touch()
    store.rename(partial / "replaced")
    timer = threading.Thread(target=lambda: (time.sleep(0.1), (partial / "replaced").rename(store)))
    timer.start()
    np.testing.assert_array_equal(opened.read("rgb"), expected)
    timer.join()


@pytest.mark.parametrize("lose", [shutil.rmtree, lambda folder: (folder / ".zarray").unlink()])
def test_a_lost_array_is_an_error_in_every_command(clean, store, tmp_path, cli, lose):
    lose(store / "depth")
    for command in (
        "info {}",
        "stats {}",
        "validate {}",
        "view {} -o {to}.html",
        "export replay {} -o {to}",
        "subset {} -o {to}",
        "split {} -o {to}",
        "merge {} {other} -o {to}",
        "rechunk {} -o {to}",
        "pack {} -o {to}.zip",
        "convert {source} -o {}",
        "convert {source} -o {} --append",
    ):
        line = command.format(store, to=tmp_path / "to", other=clean.store, source=clean.source)
        result = cli(*line.split())
        assert (result.status, "depth" in result.out + result.err) == (1, True), line
    convert(clean.source, store, overwrite=True)
    assert files(store) == files(clean.store)


def test_a_checkpoint_fits_only_its_own_data(clean, tmp_path):
    def state(path, **selection):
        return json.loads(json.dumps(make_loader(path, 3, **selection).state_dict()))

    saved = state(clean.store, tasks=TASKS[0])
    rechunk(clean.store, tmp_path / "same.zarr", compact=True, codec="zstd")
    pack(tmp_path / "same.zarr", tmp_path / "same.zip")
    loader = make_loader(tmp_path / "same.zip", 3, tasks=TASKS[0])
    loader.load_state_dict(saved)
    loader.load_state_dict({key: saved[key] for key in ("epoch", "batch", "sampling")})

    rechunk(clean.store, tmp_path / "shuffled.zarr", shuffle=True)
    convert(make_tree(tmp_path / "raw", seed=7), tmp_path / "other.zarr")
    shutil.copytree(clean.source, tmp_path / "refilmed")
    frames = next((tmp_path / "refilmed").glob(f"{TASKS[0]}/*/*/episode2/front_rgb"))
    shutil.copy(frames / "rgb_0001.png", frames / "rgb_0004.png")
    convert(tmp_path / "refilmed", tmp_path / "refilmed.zarr")
    for other in (
        state(clean.store, tasks=TASKS[1]),
        state(clean.store, tasks=TASKS[0], cameras="front"),
        *(state(tmp_path / f"{n}.zarr", tasks=TASKS[0]) for n in ("shuffled", "other", "refilmed")),
    ):
        with pytest.raises(UsageError, match="other data or another selection"):
            loader.load_state_dict(other)


def test_every_call_takes_an_open_store_with_its_selection(clean, tmp_path):
    whole = open_store(clean.store)
    chosen = whole.select(tasks=TASKS[1], cameras=["wrist_left"])
    subset(clean.store, tmp_path / "expected.zarr", tasks=TASKS[1], cameras=["wrist_left"])
    subset(chosen, tmp_path / "subset.zarr")
    rechunk(chosen, tmp_path / "rechunk.zarr", rows_per_chunk=2)
    peract2_zarr.merge(
        [chosen.select(episodes=[3]), chosen.select(episodes=[4, 5])], tmp_path / "m"
    )
    for name in ("subset.zarr", "rechunk.zarr", "m"):
        assert_same(tmp_path / name, tmp_path / "expected.zarr")
        assert peract2_zarr.validate(open_store(tmp_path / name), deep=True).ok
    assert [side.episodes for side in peract2_zarr.split(chosen, tmp_path / "sides")] == [2, 1]
    assert peract2_zarr.view(chosen, tmp_path / "v.html").episodes == 3
    assert len(list(export_replay(chosen, tmp_path / "replay").glob("*.jsonl"))) == 3
    assert pack(whole, tmp_path / "p.zip").rows == 18
    with pytest.raises(UsageError, match="subset first"):
        pack(chosen, tmp_path / "q.zip")
    with pytest.raises(UsageError, match="Every store has"):
        subset(whole.select(arrays=["rgb", "action"]), tmp_path / "bad.zarr")
    poses = ["proprioception", "action", "task_id", "variation"]
    subset(whole.select(arrays=poses), tmp_path / "poses.zarr")
    assert_same(tmp_path / "poses.zarr", clean.store, [*poses, "episode_id"])
    assert peract2_zarr.validate(tmp_path / "poses.zarr").ok
