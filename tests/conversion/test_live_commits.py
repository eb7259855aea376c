"""Live episodes cannot be made again, so nothing may lose or spoil one."""

import contextlib
import itertools
import json
import os
import shutil

import pytest

from peract2_zarr import DataError, StoreWriter, UsageError, open_store, subset, validate
from peract2_zarr.store.publishing import swap
from tests.factories import live_episode
from tests.interruptions import interrupted
from tests.stores import convert, files

OPTIONS = {"joints": False, "images": "rgb"}


def record(path, numbers, close=True, **options):
    with contextlib.suppress(EOFError), StoreWriter(path, **OPTIONS | options) as writer:
        for number in numbers:
            writer.add_arrays(f"task{number % 2}", **live_episode(number))
        if not close:
            raise EOFError
    return path.with_name(f"{path.name}.partial")


def held(path):
    """The episodes' numbers, having checked that every row is its episode's own."""
    assert validate(path, deep=True).ok
    store, numbers = open_store(path), []
    for episode in store.episodes:
        numbers.append(number := int(episode.origin.removeprefix("take")))
        rows = store[episode.rows]
        assert rows["rgb"][:, 0, 0, 0, 0].tolist() == [4 * number + step for step in range(3)]
        assert set(rows["action"][:, 0, 0, 1]) == {number}
        assert episode.task == f"task{number % 2}"
    return numbers


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("how", ["full disk", "ctrl-c"])
@pytest.mark.parametrize("before", [[], [0]])
@pytest.mark.slow
def test_an_add_that_fails_at_any_point_leaves_no_trace(tmp_path, how, compact, before):
    record(tmp_path / "whole.zarr", [*before, 2], compact=compact)
    for point in itertools.count():
        path = tmp_path / f"{point}.zarr"
        with contextlib.suppress(EOFError), StoreWriter(path, compact=compact, **OPTIONS) as writer:
            for number in before:
                writer.add_arrays("task0", **live_episode(number))
            with (
                contextlib.suppress(DataError, KeyboardInterrupt),
                interrupted(point, how) as state,
            ):
                writer.add_arrays("other", **live_episode(1, steps=5, size=4 if before else 6))
                raise EOFError
            assert (state.fired, writer.episodes) == (True, len(before))
            writer.add_arrays("task0", **live_episode(2))
            if point % 2:
                raise EOFError
        if not state.fired:
            break
        if point % 2:
            record(path, [], resume=True, compact=compact)
        assert files(path) == files(tmp_path / "whole.zarr")
    assert point > 20
    assert not list(tmp_path.glob("*aside*"))


def flip(path, line, at=30):
    lines = path.read_bytes().split(b"\n")
    lines[line] = lines[line][:at] + bytes([lines[line][at] ^ 1]) + lines[line][at + 1 :]
    path.write_bytes(b"\n".join(lines))


def cut(path, lines):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:lines]))


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize(
    ("damage", "kept", "named"),
    [
        (lambda p: (p / "store/rgb/4.0.0.0.0").unlink(), [0, 2, 3], "episode 1 (take1): a chunk"),
        (lambda p: (p / "store/rgb/0.0.0.0.0").write_bytes(b""), [1, 2, 3], "episode 0 (take0)"),
        (lambda p: flip(p / "journal", 2), [0, 2, 3], "episode 1: its journal line"),
        (lambda p: flip(p / "journal", 4), [0, 1, 2], "episode 3 and any after it"),
        (lambda p: cut(p / "journal", 3), [0, 1], "episode 2 and any after it"),
        (lambda p: flip(p / "journal", 0), [0, 1, 2, 3], None),
    ],
)
def test_resuming_keeps_every_episode_that_verifies(out, caplog, compact, damage, kept, named):
    damage(partial := record(out, range(4), close=False, compact=compact))
    chunks = files(partial / "store")
    record(out, [8], resume=True, compact=compact)
    assert held(out) == [*kept, 8]
    if named:
        assert named in caplog.text
        assert files(out.with_name("store.zarr.aside-1") / "store") == chunks
    else:
        assert sorted(os.listdir(out.parent)) == ["instructions.json", "store.zarr"]


@pytest.mark.slow
def test_a_kill_at_any_point_of_a_salvage_loses_nothing(tmp_path):
    partial = record(tmp_path / "a/s.zarr", range(3), close=False, compact=True)
    (partial / "store/rgb/4.0.0.0.0").unlink()
    for point in itertools.count():
        shutil.rmtree(tmp_path / "b", ignore_errors=True)
        path = shutil.copytree(tmp_path / "a", tmp_path / "b") / "s.zarr"
        with interrupted(point) as state:
            record(path, [], close=False, resume=True, compact=True)
        record(path, [], resume=True, compact=True)
        assert held(path) == [0, 2]
        assert (tmp_path / "b/s.zarr.aside-1/store/rgb/3.0.0.0.0").exists()
        if not state.fired:
            break


def test_an_unfinished_run_of_the_first_release_resumes(out):
    partial = record(out, range(3), close=False)
    lines = [
        json.loads(line.split("\t")[0]) for line in (partial / "journal").read_text().splitlines()
    ]
    old = [{k: v for k, v in line.items() if k not in ("id", "row", "after")} for line in lines]
    (partial / "journal").write_text("".join(json.dumps(line) + "\n" for line in old))
    (partial / "journal.header").unlink()
    record(out, [3], resume=True)
    assert held(out) == [0, 1, 2, 3]


@pytest.mark.parametrize("way", ["writer", "convert", "edit"])
def test_overwriting_an_unfinished_recording_keeps_it(clean, out, caplog, way):
    partial = record(out, range(2), close=False)
    replace = {
        "writer": lambda **options: record(out, [5], **options),
        "convert": lambda **options: convert(clean.source, out, **options),
        "edit": lambda **options: subset(clean.store, out, **options),
    }[way]
    with pytest.raises(UsageError, match="unfinished"):
        replace()
    replace(overwrite=True)
    assert "store.zarr.aside-1" in caplog.text
    out.with_name("store.zarr.aside-1").rename(partial)
    record(out, [], resume=True, overwrite=True)
    assert held(out) == [0, 1]


def test_every_file_of_an_episode_is_forced_to_disk_before_its_line(out, monkeypatch):
    synced, real = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(os.fstat(fd).st_ino), real(fd)))
    partial = record(out, [0, 1], close=False)
    journal = len(synced) - 1 - synced[::-1].index((partial / "journal").stat().st_ino)
    assert {path.stat().st_ino for path in (partial / "store").rglob("*")} <= set(synced[:journal])
    record(out, [], resume=True)
    assert {path.stat().st_ino for path in (out.parent, out, *out.rglob("*"))} <= set(synced)


@pytest.mark.parametrize("exchange", [True, False])
@pytest.mark.slow
def test_a_copy_taken_after_a_kill_at_any_point_of_closing_loses_nothing(
    tmp_path, monkeypatch, exchange
):
    if not exchange:
        monkeypatch.setattr(swap, "_exchange", lambda a, b: False)
    record(tmp_path / "a/s.zarr", [0], compact=True)
    record(tmp_path / "a/s.zarr", [1], close=False, append=True, compact=True)
    options = {"append": True, "resume": True, "compact": True}
    for point in itertools.count():
        for name in "bc":
            shutil.rmtree(tmp_path / name, ignore_errors=True)
        shutil.copytree(tmp_path / "a", tmp_path / "b")
        with interrupted(point, only=["rename", "replace", "rmdir", "fsync"]) as state:
            record(tmp_path / "b/s.zarr", [], **options)
        path = shutil.copytree(tmp_path / "b", tmp_path / "c") / "s.zarr"
        record(path, [], **options)
        assert held(path) == [0, 1]
        assert sorted(os.listdir(path.parent)) == ["instructions.json", "s.zarr"]
        if not state.fired:
            break


def test_recovery_sets_aside_what_it_cannot_account_for(out, caplog):
    record(out, [0])
    partial = record(out, [1], close=False, append=True)
    (partial / "publishing").write_text("12345")  # As the first release wrote it: an inode number.
    out.rename(partial / "replaced")
    record(out, [], append=True, resume=True)
    assert (held(out), "aside-1" in caplog.text) == ([0], True)
    assert (out.with_name("store.zarr.aside-1") / "store/rgb/3.0.0.0.0").exists()


def test_instructions_are_written_again(out):
    record(out, [0])
    (out.parent / "instructions.json").unlink()
    record(out, [], append=True, resume=True)
    assert json.loads((out.parent / "instructions.json").read_text()) == {"task0": {"0": ["do 0"]}}


def test_a_store_that_appears_meanwhile_is_not_replaced(clean, out):
    writer = StoreWriter(out, **OPTIONS)
    writer.add_arrays("task0", **live_episode(0))
    shutil.copytree(clean.store, out)
    with pytest.raises(UsageError, match="already exists"):
        writer.close()
    assert files(out) == files(clean.store)
