"""The files of a LeRobot export. `test_lerobot_reader.py` opens them with LeRobot itself."""

import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from peract2_zarr import DataError, UsageError, open_store, rechunk
from peract2_zarr.export import export_lerobot
from tests.factories import TASKS, make_tree
from tests.stores import convert, files, set_value, write_foreign


def document(folder, name):
    return json.loads((folder / f"meta/{name}.json").read_text())


def column(folder, name):
    return np.array(pq.read_table(folder / "data", partitioning=None)[name].to_pylist())


def test_states_actions_and_steps_are_the_stores_in_the_order_of_time(clean, tmp_path, cli):
    store = open_store(clean.store)
    rechunk(clean.store, tmp_path / "shuffled.zarr", shuffle=True)
    for flags, suffix in (((), ""), (("--joints",), "_joints")):
        out = tmp_path / f"out{suffix}"
        assert cli("export", "lerobot", tmp_path / "shuffled.zarr", "-o", out, *flags).status == 0
        state, action = store[f"proprioception{suffix}"][:, -1], store[f"action{suffix}"][:, 0]
        np.testing.assert_array_equal(column(out, "observation.state"), state.reshape(18, 16))
        np.testing.assert_array_equal(column(out, "action"), action.reshape(18, 16))
        assert column(out, "step").tolist() == [0, 4, 7] * 6
    names = document(tmp_path / "out", "info")["features"]["action"]["names"]
    assert names[2:9] == [
        *(f"left_{n}" for n in ["z", "qx", "qy", "qz", "qw", "gripper_open"]),
        "right_x",
    ]


def test_a_longer_action_gives_its_next_keyframe(clean, tmp_path):
    convert(clean.source, tmp_path / "s.zarr", action="path", horizon=4)
    expected = open_store(clean.store)["action"][:].reshape(18, 16)
    found = column(export_lerobot(tmp_path / "s.zarr", tmp_path / "out"), "action")
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("options", "fps", "timing"),
    [({}, 1, "nominal"), ({"preset": "dense", "fps": 30}, 30, "recorded")],
)
def test_the_rate_is_true_or_said_to_be_nominal(clean, tmp_path, options, fps, timing):
    convert(clean.source, tmp_path / "s.zarr", **options)
    out = export_lerobot(tmp_path / "s.zarr", tmp_path / "out", cameras="none")
    assert document(out, "info")["fps"] == fps and not (out / "videos").exists()
    assert document(out, "peract2_zarr")["peract2_zarr_export"]["timing"] == timing
    assert ("nominal" in (out / "README.md").read_text()) == (timing == "nominal")


def test_the_statistics(sample, tmp_path):
    store = open_store(sample.store)
    stats = document(export_lerobot(sample.store, tmp_path / "out", depth=True), "stats")
    action = store["action"][:].reshape(len(store), -1).astype(float)
    np.testing.assert_allclose(stats["action"]["q01"], np.quantile(action, 0.01, axis=0))
    np.testing.assert_allclose(stats["action"]["std"], action.std(axis=0))
    colour, depth = store["rgb"][:, 1, :, ::4, ::4] / 255, store["depth"][:, 1:2, ::4, ::4]
    for key, values in (("images", colour), ("depth", depth.astype(float))):
        found = stats[f"observation.{key}.wrist_left"]
        for name in ("min", "max", "mean", "std"):
            expected = getattr(values, name)(axis=(0, 2, 3)).reshape(-1, 1, 1)
            np.testing.assert_allclose(found[name], expected)
        q90 = np.quantile(values, 0.9, axis=(0, 2, 3), method="inverted_cdf")
        np.testing.assert_allclose(np.ravel(found["q90"]), q90)


def test_the_files_do_not_depend_on_the_workers(clean, tmp_path):
    outs = [
        export_lerobot(clean.store, tmp_path / str(n), version="2.1", workers=n) for n in (1, 2)
    ]
    assert files(outs[0]) == files(outs[1])


def test_selections_and_a_foreign_store(clean, tmp_path, cli):
    store = write_foreign(tmp_path / "f.zarr", clean.store)
    flags = ("--tasks", TASKS[1], "--exclude", "3", "--per-task", 1, "--cameras", "wrist_left")
    result = cli("export", "lerobot", store, "-o", tmp_path / "out", *flags)
    assert result.status == 0, result.err
    assert column(tmp_path / "out", "action").tolist() == (
        open_store(store, episodes=4)["action"][:].reshape(3, 16).tolist()
    )
    features = document(tmp_path / "out", "info")["features"]
    assert [key for key in features if "image" in key or key == "step"] == [
        "observation.images.wrist_left"
    ]
    assert pq.read_table(tmp_path / "out/meta/tasks.parquet")["task"].to_pylist() == [TASKS[1]]


def test_blank_frames_are_not_exported(tmp_path):
    convert(make_tree(tmp_path / "raw", kinds=()), tmp_path / "s.zarr", blank_images=True)
    assert not (export_lerobot(tmp_path / "s.zarr", tmp_path / "out") / "videos").exists()
    with pytest.raises(UsageError, match="needs depth, but it is blank"):
        export_lerobot(tmp_path / "s.zarr", tmp_path / "other", depth=True)


def test_only_an_earlier_export_is_replaced_and_a_failure_leaves_it(store, tmp_path):
    out = export_lerobot(store, tmp_path / "out")
    with pytest.raises(UsageError, match="overwrite"):
        export_lerobot(store, out)
    before = files(export_lerobot(store, out, overwrite=True, frames="lossless"))
    (store / "rgb/17.0.0.0.0").unlink()
    with pytest.raises(DataError, match="row 17"):
        export_lerobot(store, out, overwrite=True)
    assert files(out) == before
    (out / "meta/modality.json").write_text("{}")
    with pytest.raises(UsageError, match=r"modality\.json"):
        export_lerobot(store, out, overwrite=True)


def test_bad_calls_and_bad_values(clean, store, tmp_path):
    for given, options, message in (
        (clean.source, {}, "Convert it first"),
        (store, {"version": "2"}, r"2\.1"),
        (store, {"version": "2.1", "depth": True}, "no depth"),
        (store, {"fps": 2.5}, "whole number"),
        (store, {"workers": 0}, "1 or more"),
        (store, {"cameras": "none", "calibration": True}, "no cameras"),
    ):
        with pytest.raises((UsageError, DataError), match=message):
            export_lerobot(given, tmp_path / "out", **options)
    set_value(store, "action", (4, 0, 0, 0), np.nan)
    (store / "action/.crc32").unlink()
    with pytest.raises(DataError, match="NaN or infinite in row 4"):
        export_lerobot(store, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_it_needs_neither_torch_nor_lerobot(clean, tmp_path):
    code = (
        "import sys; from peract2_zarr.export import export_lerobot; export_lerobot(*sys.argv[1:]);"
        "sys.exit('torch' in sys.modules or 'lerobot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, clean.store, tmp_path / "out"], check=True)
