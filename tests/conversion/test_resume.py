import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from peract2_zarr import DataError, StoreWriter, UsageError, open_store, validate
from peract2_zarr.store.publishing import swap
from tests.factories import TASKS, episode_folder, make_episode, make_tree
from tests.interruptions import interrupted
from tests.stores import add_array, arrays, convert, files, open_for_writing


def stop_midway(source, out, **options):
    with interrupted(110, only=["write"]) as state:
        convert(source, out, **options)
    assert state.fired


@pytest.mark.parametrize(
    ("mode", "compact", "exchange"),
    [
        ("new", False, True),
        ("new", True, True),
        ("append", False, True),
        ("append", True, False),
        ("overwrite", True, True),
        ("overwrite", True, False),
    ],
)
@pytest.mark.slow
def test_resuming_from_every_change_to_the_disk(tmp_path, monkeypatch, mode, compact, exchange):
    if not exchange:
        monkeypatch.setattr(swap, "_exchange", lambda a, b: False)
    source = make_tree(tmp_path / "raw", episodes=1, steps=6, cameras=["front"])
    shape = {"compact": compact, "cameras": ["front"], "joints": False}
    options = shape | {"append": mode == "append", "overwrite": mode == "overwrite"}
    convert(source, tmp_path / "whole/s.zarr", **shape)
    convert(source, tmp_path / "old/s.zarr", tasks=TASKS[0], **shape)
    whole, old, out = (
        files(tmp_path / "whole/s.zarr"),
        files(tmp_path / "old/s.zarr"),
        tmp_path / "out/s.zarr",
    )
    resumed = set()
    for point in itertools.count():
        shutil.rmtree(out.parent, ignore_errors=True)
        if mode != "new":
            shutil.copytree(tmp_path / "old", out.parent)
        with interrupted(point) as state:
            convert(source, out, **options)
        if not state.fired:
            break
        if out.exists():
            assert files(out) in (whole, old)
        elif mode != "new":
            assert not exchange
            assert files(out.with_name("s.zarr.partial") / "replaced") == old
        resumed.add(convert(source, out, **options).stores[0].resumed)
        assert files(out) == whole
        assert {name for name in os.listdir(out.parent) if name[0] != "."} == {
            "instructions.json",
            "s.zarr",
        }
    assert resumed == ({0, 1} if mode == "append" else {0, 1, 2})


def test_a_full_disk_is_named_and_the_run_resumes(clean, out):
    with (
        interrupted(110, "full disk", only=["write"]),
        pytest.raises(DataError, match=r"No space left.*Free some"),
    ):
        convert(clean.source, out, on_error="skip")
    assert convert(clean.source, out).stores[0].resumed == 2
    assert files(out) == files(clean.store)


def test_a_chunk_lost_with_the_power_is_made_again(clean, out):
    stop_midway(clean.source, out)
    (out.with_name("store.zarr.partial") / "store/rgb/4.0.0.0.0").write_bytes(b"")
    assert convert(clean.source, out).stores[0].resumed == 1
    assert files(out) == files(clean.store)


def swap_frame(source):
    folder = episode_folder(source) / "front_rgb"
    shutil.copy(folder / "rgb_0001.png", folder / "rgb_0004.png")


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"preset": "3dfa"}, "preset: default before, 3dfa now"),
        (None, {"keyframes": {"max_angle": 45}}, "keyframes.max_angle: 90.0 before, 45.0 now"),
        (None, {"cameras": ["front"]}, "cameras"),
        (swap_frame, {}, "episode0: its files or keyframes have changed"),
        (
            lambda s: shutil.rmtree(episode_folder(s, 2, TASKS[1])),
            {},
            "episode2: no.* in the source",
        ),
        (
            lambda s: make_episode(episode_folder(s, 7)),
            {},
            "episode7: (new in the source|not in the store)",
        ),
    ],
)
def test_a_change_is_refused_and_shown(source, out, tmp_path, finished, change, options, message):
    (convert if finished else stop_midway)(source, out)
    before = files(out.parent)
    if change:
        change(source)
    with pytest.raises(UsageError, match=f"(?s){message}.*overwrite=True"):
        convert(source, out, **options)
    assert files(out.parent) == before
    convert(source, out, overwrite=True, **options)
    convert(source, tmp_path / "fresh.zarr", **options)
    assert files(out) == files(tmp_path / "fresh.zarr")


def test_a_repaired_source_resumes(source, clean, out):
    path = episode_folder(source, 2) / "low_dim_obs.pkl"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    with pytest.raises(DataError):
        convert(source, out)
    path.write_bytes(whole)
    assert convert(source, out).stores[0].resumed == 2
    assert files(out) == files(clean.store)


def test_a_finished_run_is_up_to_date_unless_it_has_lost_a_chunk(clean, store, cli):
    result = cli("convert", clean.source, "-o", store)
    assert (result.status, "is up to date" in result.out) == (0, True)
    (store / "depth/3.0.0.0").unlink()
    assert "depth, row 3" in cli("convert", clean.source, "-o", store).err


def test_a_second_writer_is_refused(clean, out):
    with StoreWriter(out), pytest.raises(DataError, match="being written by another"):
        convert(clean.source, out, overwrite=True)
    assert convert(clean.source, out).episodes == 6


def test_overwrite_removes_nothing_but_a_store(clean, store, tmp_path):
    (store / "thesis.tex").write_text("mine")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/thesis.tex").write_text("mine")
    (tmp_path / "file.zarr").write_text("mine")
    shutil.copytree(tmp_path / "folder", tmp_path / "x.zarr.partial")
    add_array(open_for_writing(tmp_path / "other.zarr"), "weather", arrays(clean.store)["action"])
    before = files(tmp_path)
    for name in ("store.zarr", "folder", "file.zarr", "x.zarr", "other.zarr"):
        with pytest.raises(UsageError, match=r"never replaced|in the way"):
            convert(clean.source, tmp_path / name, overwrite=True)
    assert files(tmp_path) == before


def test_append_keeps_ids_and_the_users_attributes(tmp_path, out):
    convert(make_tree(tmp_path / "a", ["zebra"], 1), out)
    open_for_writing(out).attrs["mine"] = 1
    report = convert(
        make_tree(tmp_path / "b", ["aardvark", TASKS[0], "zebra"], 1, seed=800),
        out,
        append=True,
        tasks=["aardvark", TASKS[0]],
    )
    assert (report.stores[0].added, open_store(out).tasks[13:]) == (2, ("zebra", "aardvark"))
    assert arrays(out)["task_id"][::3].tolist() == [13, 1, 14]
    assert open_for_writing(out).attrs["mine"] == 1
    with pytest.raises(UsageError, match="other recordings under these names"):
        convert(tmp_path / "b", out, append=True)
    assert validate(out, deep=True).ok


def start(source, out):
    """A real run, once it has committed something."""
    journal = out.with_name("store.zarr.partial") / "journal"
    size = journal.stat().st_size if journal.exists() else 0
    command = [
        sys.executable,
        "-m",
        "peract2_zarr",
        "convert",
        source,
        "-o",
        out,
        "--preset",
        "dense",
        "--workers",
        "2",
        "--quiet",
    ]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell makes its background jobs ignore Ctrl-C, and children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not (
        journal.exists() and journal.stat().st_size > size + 8000
    ):
        time.sleep(0.002)
    children = psutil.Process(process.pid).children()  # With the helper that tracks locks, if any.
    return process, [child for child in children if "convert" in child.cmdline()]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_real_signals_at_random_moments(sample, tmp_path, out):
    for number in range(60):
        original = episode_folder(sample.source, number % 2, "bimanual_lift_tray")
        shutil.copytree(original, episode_folder(tmp_path / "raw", number), copy_function=os.link)
    chance = random.Random(0)
    for victim in ("parent", "worker", "ctrl-c", "all", "parent", "all"):
        process, workers = start(tmp_path / "raw", out)
        assert len(workers) == 2
        time.sleep(chance.uniform(0, 0.05))
        if victim in ("all", "ctrl-c"):
            os.killpg(process.pid, signal.SIGKILL if victim == "all" else signal.SIGINT)
        else:
            (process if victim == "parent" else workers[0]).kill()
        errors = process.communicate(timeout=60)[1]  # Ends when the last worker has let go of it.
        assert process.returncode == {"worker": 1, "ctrl-c": 130}.get(victim, -9)
        assert "Traceback" not in errors
        assert victim not in ("worker", "ctrl-c") or "same command" in errors
        deadline = time.monotonic() + 10
        while any(map(is_alive, workers)):
            assert time.monotonic() < deadline
        assert not out.exists()
    assert convert(tmp_path / "raw", out, preset="dense", workers=2).stores[0].resumed >= 6
    convert(tmp_path / "raw", tmp_path / "whole.zarr", preset="dense", workers=2)
    assert files(out) == files(tmp_path / "whole.zarr")
