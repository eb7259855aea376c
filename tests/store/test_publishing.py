"""Every output appears whole, with its companions, and in place of nothing but its like."""

import errno
import itertools
import os
import resource
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from peract2_zarr import DataError, UsageError, open_store, pack, split, subset
from peract2_zarr.store.publishing import swap
from tests.factories import TASKS, episode_folder, make_tree
from tests.interruptions import interrupted
from tests.stores import add_array, convert, files, open_for_writing

COMMANDS = {
    "convert {source} -o {}.zarr --overwrite --quiet": ".zarr",
    "subset {store} -o {}.zarr --overwrite": ".zarr",
    "pack {store} -o {}.zip --overwrite": ".zip",
    "view {store} -o {}.html": ".html",
    "export replay {store} -o {} --overwrite": "",
    "export rerun {store} -o {}.rrd": ".rrd",
}


def line(command, clean, stem):
    return command.format(stem, source=clean.source, store=clean.store).split()


@pytest.mark.parametrize("how", ["kill", "ctrl-c"])
@pytest.mark.parametrize("exchange", [True, False])
@pytest.mark.parametrize("command", ["split", "convert"])
@pytest.mark.slow
def test_a_new_train_never_stands_beside_an_old_val(tmp_path, monkeypatch, command, exchange, how):
    if not exchange:
        monkeypatch.setattr(swap, "_exchange", lambda a, b: False)
    small = {"kinds": (), "steps": 2, "cameras": ["front"]}
    options = {"compact": True, "cameras": "none", "joints": False, "overwrite": True}
    for age, name in itertools.product((0, 1), ("train", "val")):
        make_tree(tmp_path / f"raw{age}" / name, TASKS[:1], 2, 10 * age + len(name), **small)
    convert(tmp_path / "raw0", tmp_path / "all.zarr", mix_splits=True, **options)

    def write(age, folder):
        if command == "split":
            split(tmp_path / "all.zarr", folder, val_fraction=0.3 + 0.4 * age, overwrite=True)
        else:
            convert(tmp_path / f"raw{age}", folder, **options)

    def ages(folder):
        sides = [side for side in ("train.zarr", "val.zarr") if (folder / side).exists()]
        return [
            [files(tmp_path / f"{a}/{s}") for a in (0, 1)].index(files(folder / s)) for s in sides
        ]

    write(0, tmp_path / "0")
    write(1, tmp_path / "1")
    seen, folder = set(), tmp_path / "out"
    for point in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(tmp_path / "0", folder)
        try:
            with interrupted(point, how, ["rename", "replace"]) as state:
                write(1, folder)
        except KeyboardInterrupt:
            assert len(ages(folder)) == 2
        seen.add(tuple(ages(folder)))
        for side in ("train.zarr", "val.zarr"):  # Another command settles each by itself.
            with pytest.raises(UsageError, match="already exists"):
                subset(tmp_path / "all.zarr", folder / side)
            seen.add(tuple(ages(folder)))
        write(1, folder)
        assert ages(folder) == [1, 1]
        assert sorted(os.listdir(folder)) == ["instructions.json", "train.zarr", "val.zarr"]
        if not state.fired:
            break
    assert {(0, 0), (1, 1)} <= seen <= {(), (0,), (1,), (0, 0), (1, 1)}


def test_a_bad_episode_in_val_publishes_no_train_and_loses_no_work(tmp_path):
    for name in ("train", "val"):
        make_tree(tmp_path / "raw" / name, episodes=2, seed=len(name), kinds=())
    (episode_folder(tmp_path / "raw/val", 1) / "low_dim_obs.pkl").write_bytes(b"")
    with pytest.raises(DataError):
        convert(tmp_path / "raw", tmp_path / "out")
    assert not list((tmp_path / "out").glob("*.zarr"))
    report = convert(tmp_path / "raw", tmp_path / "out", on_error="skip")
    assert [(store.episodes, store.resumed) for store in report.stores] == [(4, 4), (3, 1)]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_its_own_output_with_the_same_mode_and_nothing_else(
    command, clean, tmp_path, cli
):
    path, arguments = tmp_path / f"x{COMMANDS[command]}", line(command, clean, tmp_path / "x")
    assert cli(*arguments).status == 0
    path.chmod(0o700)
    inode = path.stat().st_ino
    assert cli(*arguments).status == 0
    assert (path.stat().st_mode & 0o777, path.stat().st_ino != inode) == (0o700, True)
    if path.is_dir():
        shutil.rmtree(path)
        path.mkdir()
        (path / "manifest.json").write_text('{"name": "mine"}')
    else:
        path.write_text("<html>mine")
    before = files(tmp_path)
    result = cli(*arguments)
    assert (result.status, "never replaced" in result.err, files(tmp_path)) == (2, True, before)


def test_overwrite_spares_what_a_user_put_into_a_store_or_a_zip(clean, store, tmp_path):
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        for file in store.rglob("*"):
            archive.write(file, file.relative_to(tmp_path))
        archive.writestr("checkpoints/model.pt", "weights")
    pack(store, tmp_path / "noted.zip")
    with zipfile.ZipFile(tmp_path / "noted.zip", "a") as archive:
        archive.writestr("notes.txt", "notes")
    for name, stranger in (("run.zip", "checkpoints"), ("noted.zip", "notes.txt")):
        with pytest.raises(UsageError, match=f"{stranger}.*never replaced"):
            pack(store, tmp_path / name, overwrite=True)
    add_array(open_for_writing(store), "reward", np.ones(18))
    for _ in range(2):  # Here the array is ours to write, since the edit carries it.
        subset(store, tmp_path / "copy.zarr", overwrite=True)
        pack(store, tmp_path / "copy.zip", overwrite=True)
    (store / "action/norm.json").write_text("{}")
    with pytest.raises(UsageError, match=r"action/norm.json, reward.*never replaced"):
        convert(clean.source, store, overwrite=True)


def test_another_programs_replay_is_not_replaced(clean, tmp_path, cli):
    arguments = ("export", "replay", clean.store, "-o", tmp_path / "r", "--overwrite")
    assert cli(*arguments).status == 0
    (tmp_path / "r/ep_000002.jsonl").write_text('{"t": 0, "meta": {"ep_id": "ep_000002"}}\n')
    assert "ep_000002.jsonl" in cli(*arguments).err


@pytest.mark.parametrize("command", COMMANDS)
def test_nothing_is_written_inside_a_store(command, clean, store, cli):
    before = files(store)
    result = cli(*line(command, clean, store / "rgb/x"))
    assert (result.status, "inside the store" in result.err, files(store)) == (2, True, before)


@pytest.mark.parametrize("place", ["current folder", "mount point"])
def test_an_output_that_cannot_be_renamed_is_refused_at_once(clean, out, monkeypatch, place):
    def across_mounts(source, target):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    out.mkdir(parents=True)
    if place == "current folder":
        monkeypatch.chdir(out)
    else:
        monkeypatch.setattr(os, "rename", across_mounts)
    for write in (lambda to: convert(clean.source, to), lambda to: subset(clean.store, to)):
        with pytest.raises(UsageError, match=place):
            write("." if place == "current folder" else out)
    assert os.listdir(out.parent) == [out.name]


def test_the_current_folder_can_take_the_splits(clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    split(clean.store, ".")
    assert len(open_store("train.zarr")) == 12


def limited(arguments, size, **options):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    command = [sys.executable, "-B", "-m", "peract2_zarr", *map(str, arguments)]
    return subprocess.run(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=limit, timeout=120, **options
    )


@pytest.mark.parametrize(
    "command", [*COMMANDS, "keyframes {source} --plot {} --on-error skip", "sample {} --size 16"]
)
@pytest.mark.slow
def test_a_full_disk_gives_one_error_and_no_output(command, clean, tmp_path):
    result = limited(line(command, clean, tmp_path / "x"), 500)
    assert (result.returncode, result.stderr.count("error:")) == (1, 1)
    assert "Free some space" in result.stderr and "Traceback" not in result.stderr
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and ".partial" not in str(path)
    ]


def test_a_disk_that_fills_at_the_last_byte_of_a_rerun_file_or_a_report(clean, tmp_path, cli):
    assert cli("export", "rerun", clean.store, "-o", tmp_path / "a.rrd").status == 0
    arguments = ("export", "rerun", clean.store, "-o", tmp_path / "b.rrd")
    assert limited(arguments, (tmp_path / "a.rrd").stat().st_size - 3000).returncode == 1
    with open(tmp_path / "report.json", "w") as file:
        result = limited(("info", clean.store, "--json"), 100, stdout=file)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert sorted(os.listdir(tmp_path)) == ["a.rrd", "report.json"]
