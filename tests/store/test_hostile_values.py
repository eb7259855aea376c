"""Odd values in a store, a config or a name give our own error, and stay text."""

import gc
import json
import sys
import threading
import zipfile

import numpy as np
import pytest

from peract2_zarr import DataError, open_store
from peract2_zarr.sources.gc_pause import one_recording
from tests.factories import TASKS, episode_folder, make_episode, make_tree
from tests.stores import TEN, add_array, arrays, convert, open_for_writing

READERS = (
    "info {}",
    "stats {}",
    "validate {}",
    "view {} -o {}.html",
    "subset {} -o {}2 --drop-idle",
)


def statuses(cli, path):
    """`cli` lets any error but ours through, which fails the test."""
    return [cli(*command.format(path, path).split()).status for command in READERS]


@pytest.mark.parametrize(
    "change",
    [
        lambda v: {"task_id": v["task_id"].astype("f4")},
        lambda v: {"task_id": np.full(18, 70000, "i4")},
        lambda v: {"task_id": np.full(18, -1, "i1")},
        lambda v: {"variation": v["variation"].astype("U1")},
        lambda v: {"rgb": np.moveaxis(v["rgb"], 2, -1)},
        lambda v: {"rgb": v["rgb"][:, :2]},
        lambda v: {"depth": v["depth"][:, :, None].repeat(2, axis=2)},
        lambda v: {"extrinsics": v["extrinsics"][..., :3, :]},
        lambda v: {name: v[name][..., :7] for name in ("action", "proprioception")},
        lambda v: {"action": v["action"][:, :, :1]},
        lambda v: {"action": v["action"].astype("U8")},
        lambda v: {"action_joints": v["action_joints"][..., :5]},
        lambda v: {"frame_id": np.zeros((18, 2), "i4")},
        lambda v: {name: values[:0] for name, values in v.items()},
    ],
)
def test_a_misshapen_foreign_store(clean, tmp_path, cli, change):
    values = {name: rows for name, rows in arrays(clean.store).items() if name in TEN}
    group = open_for_writing(tmp_path / "f.zarr")
    group.attrs["task_names"] = list("abcd")
    for name, rows in (values | change(values)).items():
        add_array(group, name, rows)
    found = statuses(cli, tmp_path / "f.zarr")
    assert (found[2], found[3]) == (1, 1)


DEEP = json.loads("[" * 200 + "]" * 200)


@pytest.mark.parametrize(
    ("file", "change"),
    [
        *(
            (".zattrs", {key: value})
            for key, values in {
                "tasks": [None, [1], "ab"],
                "cameras": [3],
                "instructions": [[], {"a": {"0": "text"}}],
                "episodes": [[{}], [{"task": "a", "variation": "0", "rows": 1}]],
                "settings": [[], {}, {"preset": "a", "keyframes": {"gripper_threshold": "x"}}],
                "edits": [[{}], [{"command": "x", "more": DEEP}]],
                "skipped": [[{"origin": 1}]],
                "format_version": ["1"],
            }.items()
            for value in values
        ),
        *(
            ("action/.zarray", {key: value})
            for key, values in {
                "shape": [[10**15, 1, 2, 8], [-1, 1, 2, 8], [18, 10**6, 10**6, 8], [18, "a"], 5],
                "chunks": [[10**12, 1, 2, 8], [1, 0, 2, 8], []],
                "dtype": ["x", 7],
                "fill_value": ["x", [1, 2]],
                "compressor": [[1], {"id": "nothing"}, {"id": ["blosc"]}],
                "dimension_separator": [5],
            }.items()
            for value in values
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_hostile_metadata(store, cli, file, change):
    document = json.loads((store / file).read_text())
    (document["peract2_zarr"] if file == ".zattrs" else document).update(change)
    (store / file).write_text(json.dumps(document))
    with pytest.raises(DataError):
        open_store(store)[0]
    assert set(statuses(cli, store)[1:]) == {1}


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--keyframes-file", "[" * 100_000, "100 levels"),
        ("--keyframes-file", '{"a": 5}', "no list of steps"),
        ("--config", "size = " + "[" * 100_000, "100 levels"),
        ("--config", "a." * 100_000 + "a = 1", "100 levels"),
        ("--config", "size = " + "9" * 400, "whole number"),
        ("--config", "size = " + "9" * 5000, "not valid TOML|whole number"),
        ("--config", "#" * 1_000_001, "limit of 1.0 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_hostile_settings(clean, tmp_path, out, cli, flag, text, message):
    (tmp_path / "file").write_text(text)
    result = cli("convert", clean.source, "-o", out, flag, tmp_path / "file")
    assert result.status == 2 and len(result.err) < 600
    assert any(part in result.err for part in message.split("|"))


def test_a_shard_past_the_limit_is_refused(clean, out, cli):
    result = cli("rechunk", clean.store, "-o", out, "--zarr-format", 3, "--rows-per-shard", 10**9)
    assert (result.status, "the limit is 1,000,000" in result.err) == (2, True)


ODD_NAMES = ["a\x1b[2Jb", "caf\udce9", "a\rb\x9b\u202e"]


@pytest.mark.parametrize("name", ODD_NAMES)
@pytest.mark.slow
def test_names_stay_text(tmp_path, cli, caplog, name):
    raw, out = tmp_path / name, tmp_path / f"{name}.zarr"
    for number in range(2):
        make_episode(episode_folder(raw, number, name), number)
    episode_folder(raw, 2, name).mkdir()
    skip = ("--on-error", "skip")
    results = [
        cli("convert", raw, "-o", out),
        cli("convert", raw, "-o", out, *skip),
        cli("keyframes", raw, "--plot", tmp_path / "plots", *skip),
        cli("view", raw, "-o", tmp_path / f"{name}.html", *skip),
        cli("export", "replay", out, "-o", tmp_path / f"{name}-replay"),
        cli("split", out, "-o", tmp_path / f"{name}-sides"),
        *(cli(command, out) for command in ("info", "stats", "validate")),
    ]
    assert [result.status for result in results] == [1, *[0] * 8]
    assert open_store(out).task_name(0) == name
    bars_aside = "".join(r.out + r.err.replace("\r", "") for r in results) + caplog.text
    assert bars_aside.replace("\n", "").replace("█", "").isprintable()
    assert all(path.name.isprintable() for path in (tmp_path / "plots").iterdir())


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text_in_rerun(tmp_path, cli, name):
    make_episode(episode_folder(tmp_path / "raw", 0, name), 0)
    result = cli("export", "rerun", tmp_path / "raw", "-o", tmp_path / f"{name}.rrd")
    assert (result.status, result.out.strip().isprintable()) == (0, True)


def test_a_zip_member_whose_own_name_differs_from_the_index_is_damaged(tmp_path, out):
    make_tree(tmp_path / "raw", TASKS[:1], 1)
    with zipfile.ZipFile(tmp_path / "s.zip", "w") as archive:
        for file in sorted((tmp_path / "raw").rglob("*")):
            archive.write(file, file.relative_to(tmp_path / "raw"))
    data = bytearray((tmp_path / "s.zip").read_bytes())
    data[data.rindex(b"front_rgb/rgb_0005.png") + 17] ^= 1
    (tmp_path / "s.zip").write_bytes(data)
    with pytest.raises(DataError, match=r"rgb_0004\.png.*damaged.*another name"):
        convert(tmp_path / "s.zip", out)


def test_overlapping_pauses_leave_the_collector_on(monkeypatch):
    first, real = one_recording(), gc.disable
    first.__enter__()
    # The first thread's pause ends just after the second has looked at the collector.
    monkeypatch.setattr(gc, "disable", lambda: (first.__exit__(None, None, None), real()))
    with one_recording():
        pass
    monkeypatch.undo()
    first.gen.close()
    assert gc.isenabled()

    def pause_often():
        for _ in range(20_000):
            with one_recording():
                pass

    interval, threads = (
        sys.getswitchinterval(),
        [threading.Thread(target=pause_often) for _ in "abcd"],
    )
    sys.setswitchinterval(1e-6)
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    sys.setswitchinterval(interval)
    assert gc.isenabled()
